"""Small simulators whose mesh or time step is a fidelity. A run costs its elements or steps.

Each function takes one point per row, of real or complex numbers, so that complex steps give exact
gradients (Squire and Trapp, 1998). `instance` draws the loads, the targets and the data.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from common.cost_problem import CostProblem, Evaluation
from common.problem import Vector, build_box

SIZES = (10, 40, 400)
FULL_RUNS_PER_DIM = {False: 10, True: 4}  # the budget, without and with gradients
COMPLEX_STEP = 1e-30
Simulator = Callable[[Any, int], Any]


def interpolate(knots: Any, size: int) -> Any:
    """The piecewise linear function of each row of `knots`, at the centers of `size` cells."""
    centers, count = (np.arange(size) + 0.5) / size, knots.shape[1]
    basis = [np.interp(centers, np.linspace(0, 1, count), unit) for unit in np.eye(count)]
    return knots @ np.array(basis)


def simulate_beam(data: Vector, x: Any, size: int) -> Any:
    """The compliance plus the mass of a tapered cantilever under a tip and a distributed load."""
    height, arm = 0.1 + interpolate(x, size), 1 - (np.arange(size) + 0.5) / size
    moment = 0.3 * data[0] * arm + 0.5 * data[1] * arm**2
    return np.mean(moment**2 / height**3 + 2 * data[2] * height, axis=1)


def simulate_fin(data: Vector, x: Any, size: int) -> Any:
    """The thermal resistance plus the mass of a cooling fin, as a ladder of conductances."""
    thickness, conductance = 0.02 + interpolate(x, size) ** 2, 0
    for cell in thickness.T[::-1]:
        conductance = 1 / (1 / (conductance + 2 * data[0] / size) + 1 / (cell * size))
    return 1 / conductance + data[1] * np.mean(thickness, axis=1)


def simulate_oscillator(data: Vector, x: Any, size: int) -> Any:
    """The tracking error and the effort of a force on a Duffing oscillator, by symplectic Euler."""
    forces, step = 6 * (interpolate(x, size) - 0.5), 4 / size
    position, velocity, loss = data[0], 0, 0
    for force in forces.T:
        velocity = velocity + step * (force - 0.3 * velocity - position - 0.2 * position**3)
        position = position + step * velocity
        loss = loss + step * ((position + 0.5 * data[1]) ** 2 + 0.1 * force**2)
    return loss


def integrate_epidemic(x: Any, size: int) -> Any:
    """The infected fraction of an SEIR model at ten times, by Euler's method."""
    contact, onset, recovery, initial = (0.5 + x.T) * np.array([[1.2], [0.6], [0.3], [0.03]])
    susceptible, exposed, infected, step, samples = 1 - initial, 0, initial, 10 / size, []
    for index in range(1, size + 1):
        infections, onsets = step * contact * susceptible * infected, step * onset * exposed
        susceptible, exposed = susceptible - infections, exposed + infections - onsets
        infected = infected + onsets - step * recovery * infected
        samples += [infected] if index % (size // 10) == 0 else []
    return np.array(samples).T


def build_epidemic(data: Vector) -> Simulator:
    truth = integrate_epidemic(data[None, :4] - 0.5, SIZES[-1])
    measured = truth * (1 + 0.1 * (data[4:] - 1))
    return lambda x, size: np.sum((integrate_epidemic(x, size) - measured) ** 2, axis=1)


def evaluate(simulate: Simulator, has_gradient: bool, x: Vector, level: int) -> Evaluation:
    steps = 1j * COMPLEX_STEP * np.eye(len(x)) if has_gradient else np.zeros((1, len(x)))
    values = simulate(x + steps, SIZES[level])
    gradient = values.imag / COMPLEX_STEP if has_gradient else None
    return Evaluation(float(values[0].real), SIZES[level] / SIZES[0], gradient)


def build_problems(instance: int) -> list[CostProblem]:
    rng, costs = np.random.default_rng(instance), [size / SIZES[0] for size in SIZES]
    simulators = [
        (function.__name__.removeprefix("simulate_"), dim, partial(function, data))
        for function in (simulate_beam, simulate_fin, simulate_oscillator)
        for dim, data in ((3, rng.uniform(0.5, 1.5, 3)), (8, rng.uniform(0.5, 1.5, 3)))
    ]
    simulators.append(("epidemic", 4, build_epidemic(rng.uniform(0.6, 1.4, 14))))
    return [
        CostProblem(
            f"{name}-{dim}d{'-gradient' * has_gradient}",
            build_box(0, 1, dim),
            round(FULL_RUNS_PER_DIM[has_gradient] * (dim + 1) * costs[-1]),
            partial(evaluate, simulate, has_gradient),
            costs,
        )
        for has_gradient in (False, True)
        for name, dim, simulate in simulators
    ]

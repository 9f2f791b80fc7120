"""Design problems with 20 to 64 variables and gradients, on the simulators of `simulators.py`.

Derivatives are central differences, about as accurate as an adjoint solver's. data/reference.json
holds each instance's best known value.
"""

import json
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from common.design_problem import DesignProblem, Evaluation
from common.problem import Vector

from suites import simulators
from suites.simulators import Simulator

Family = tuple[Callable[[np.random.Generator], Simulator], int]  # a builder and its budget

REFERENCE_PATH = Path(__file__).parents[1] / "data" / "reference.json"
RELATIVE_STEP = 1e-6
FAMILIES: dict[str, Family] = {
    "beam-20": (partial(simulators.build_beam, element_count=20), 120),
    "beam-60": (partial(simulators.build_beam, element_count=60), 120),
    "truss-20": (partial(simulators.build_truss, bay_count=4), 80),
    "truss-50": (partial(simulators.build_truss, bay_count=10), 80),
    "heat-sink-64": (partial(simulators.build_heat_sink, side=8), 150),
    "oscillator-25": (partial(simulators.build_oscillator, interval_count=25), 80),
    "wind-farm-20": (partial(simulators.build_wind_farm, turbine_count=10), 150),
    "cluster-39": (partial(simulators.build_cluster, atom_count=13), 600),
}


def differentiate(simulator: Simulator, x: Vector) -> tuple[Vector, Vector]:
    steps = RELATIVE_STEP * (simulator.high - simulator.low)
    with np.errstate(all="ignore"):
        outputs = simulator.simulate(np.vstack([x, x + np.diag(steps), x - np.diag(steps)]))
        upper, lower = np.split(outputs[1:], 2)
        return outputs[0], (upper - lower).T / (2 * steps)


def build_problem(name: str, family: Family, best_value: float) -> DesignProblem:
    build, budget = family
    simulator = build(np.random.default_rng(zlib.crc32(name.encode())))
    is_least_squares = simulator.true_parameters is not None
    widths, empty = simulator.high - simulator.low, (np.empty(0), np.empty((0, len(simulator.x0))))
    scales = np.linalg.norm(differentiate(simulator, simulator.x0)[1][1:] * widths, axis=1)
    scales = np.maximum(scales, 1.0)

    def evaluate(x: Vector) -> Evaluation:
        values, jacobian = differentiate(simulator, x)
        if is_least_squares:
            gradient = 2 * values @ jacobian
            return Evaluation(float(values @ values), gradient, *empty, values, jacobian)
        constraints = values[1:] / scales, jacobian[1:] / scales[:, None]
        return Evaluation(float(values[0]), jacobian[0], *constraints, *empty)

    first = evaluate(simulator.x0)
    scale = min(abs(first.value - best_value), 100 * best_value if is_least_squares else np.inf)
    is_equality = np.arange(len(first.constraints)) < simulator.equality_count
    box = simulator.low, simulator.high, simulator.x0
    return DesignProblem(name, *box, is_equality, evaluate, best_value, scale or 1.0, budget)


def list_names(families: dict[str, Family], instance: int, count: int) -> dict[str, Family]:
    return {f"{k}/{instance}.{i}": family for k, family in families.items() for i in range(count)}


def load_problems(named: dict[str, Family], path: Path = REFERENCE_PATH) -> list[DesignProblem]:
    best_values = json.loads(path.read_text())
    return [build_problem(name, family, best_values[name]) for name, family in named.items()]


def build_problems(instance: int) -> list[DesignProblem]:
    return load_problems(list_names(FAMILIES, instance, 2))

"""Small simulators of the kinds that supply gradients. Each takes a batch of points, one per row.

A builder draws the loads, data or geometry of an instance from `rng`.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from common.problem import Vector

Rng = np.random.Generator


@dataclass(frozen=True)
class Simulator:
    """Each output row is the value and then the constraints, or else the residuals."""

    simulate: Callable[[Vector], Vector]
    low: Vector
    high: Vector
    x0: Vector
    equality_count: int = 0  # the first constraints are the equalities
    true_parameters: Vector | None = None  # set for least-squares problems


def integrate(rate: Callable, state: Vector, duration: float, step_count: int) -> Vector:
    """Classical Runge-Kutta."""
    step = duration / step_count
    for _ in range(step_count):
        k1 = rate(state)
        k2 = rate(state + step / 2 * k1)
        k3 = rate(state + step / 2 * k2)
        state = state + step / 6 * (k1 + 2 * k2 + 2 * k3 + rate(state + step * k3))
    return state


def build_beam(rng: Rng, element_count: int) -> Simulator:
    """Compliance of a stepped cantilever under three loads, at a fixed volume."""
    centres = (np.arange(element_count) + 0.5) / element_count
    positions, forces = np.append(rng.uniform(0.2, 0.9, 2), 1.0), rng.uniform(0.3, 2, 3)
    moments = np.maximum(positions - centres[:, None], 0) @ forces

    def simulate(heights: Vector) -> Vector:
        return np.column_stack([(moments**2 / heights**3).mean(1), heights.mean(1) - 1])

    ones = np.ones(element_count)
    return Simulator(simulate, 0.1 * ones, rng.uniform(4, 10) * ones, ones, equality_count=1)


def build_truss(rng: Rng, bay_count: int) -> Simulator:
    """Mass of a cross-braced cantilever under a stress limit per bar and one on deflection."""
    nodes = np.array([(i, j) for i in range(bay_count + 1) for j in (0, 1)], dtype=float)
    nodes[2:] += rng.uniform(-0.15, 0.15, nodes[2:].shape)
    offsets = [(0, 2), (1, 3), (0, 3), (1, 2), (2, 3)]
    bars = np.array([(2 * i + a, 2 * i + b) for i in range(bay_count) for a, b in offsets])
    spans = nodes[bars[:, 1]] - nodes[bars[:, 0]]
    lengths = np.linalg.norm(spans, axis=1)
    strain = np.zeros((len(bars), len(nodes), 2))
    for sign, ends in zip((-1, 1), bars.T, strict=True):
        strain[np.arange(len(bars)), ends] = sign * spans / lengths[:, None] ** 2
    strain = strain[:, 2:].reshape(len(bars), -1)
    load = np.tile([0.0, -1.0], 2 * bay_count) * rng.uniform(0, 1, 4 * bay_count)

    def solve(areas: Vector) -> Vector:
        stiffness = (strain.T * (areas * lengths)[:, None]) @ strain
        return np.linalg.solve(stiffness, load[:, None])[..., 0]

    ones = np.ones(len(bars))
    initial = solve(ones[None])[0]
    max_stress, max_deflection = np.abs(strain @ initial).max(), 1.6 * abs(initial[-1])

    def simulate(areas: Vector) -> Vector:
        displacements = solve(areas)
        stresses = (displacements @ strain.T / max_stress) ** 2 - 1
        deflection = -displacements[:, -1] / max_deflection - 1
        return np.column_stack([areas @ lengths, stresses, deflection])

    return Simulator(simulate, 0.02 * ones, 4 * ones, 1.5 * ones)


def build_heat_sink(rng: Rng, side: int) -> Simulator:
    """Topology optimization: penalized densities conduct heat to one cell, within a volume."""
    cell_count = side * side
    grid = np.arange(cell_count).reshape(side, side)
    first = np.concatenate([grid[:, :-1].ravel(), grid[:-1].ravel()])
    second = np.concatenate([grid[:, 1:].ravel(), grid[1:].ravel()])
    incidence = np.eye(cell_count)[first] - np.eye(cell_count)[second]
    sources, sink = rng.uniform(0.2, 1, cell_count), rng.integers(side)

    def simulate(densities: Vector) -> Vector:
        conductances = 0.01 + ((densities[:, first] + densities[:, second]) / 2) ** 3
        matrix = (incidence.T * conductances[:, None]) @ incidence
        matrix[:, sink, sink] += 10
        temperatures = np.linalg.solve(matrix, sources[:, None])[..., 0]
        return np.column_stack([temperatures @ sources, densities.mean(1) - 0.4])

    ones = np.ones(cell_count)
    return Simulator(simulate, 0 * ones, ones, 0.4 * ones)


def build_oscillator(rng: Rng, interval_count: int) -> Simulator:
    """Optimal control of a Van der Pol oscillator to rest, with a bound on its velocity."""
    damping, start = rng.uniform(0.7, 1.3), rng.uniform(0.8, 1.2)

    def simulate(controls: Vector) -> Vector:
        state, limits = np.outer([start, 0, 0], np.ones(len(controls))), []
        for control in controls.T:

            def rate(s: Vector, u: Vector = control) -> Vector:
                acceleration = damping * (1 - s[0] ** 2) * s[1] - s[0] + u
                return np.array([s[1], acceleration, s[0] ** 2 + s[1] ** 2 + u**2])

            state = integrate(rate, state, 5 / interval_count, 1)
            limits.append(-0.4 - state[1])
        return np.column_stack([state[2], state[0], state[1], *limits[:-1]])

    ones = np.ones(interval_count)
    return Simulator(simulate, -ones, 2 * ones, 0 * ones, equality_count=2)


def build_wind_farm(rng: Rng, turbine_count: int) -> Simulator:
    """Power lost to Gaussian wakes, inside a disc and with a minimum spacing. Many local minima."""
    angles = np.linspace(0, 2 * np.pi, 12, endpoint=False)
    frequencies = rng.dirichlet(np.full(12, 2.0))
    first, second = np.array(list(itertools.combinations(range(turbine_count), 2))).T

    def simulate(points: Vector) -> Vector:
        sites = points[:, ::2] + 1j * points[:, 1::2]
        offsets = (sites[:, :, None] - sites[:, None])[..., None] * np.exp(-1j * angles)
        onset = np.maximum(offsets.real, 0) ** 2
        widths = 0.07 + 0.06 * np.abs(offsets.real)
        wakes = onset / (onset + 0.002) * 0.002 / widths**2
        deficits = (wakes * np.exp(-0.5 * (offsets.imag / widths) ** 2)).sum(2)
        loss = 1 - (1 / (1 + deficits) ** 3 @ frequencies).mean(1)
        spacing = 0.09 - np.abs(sites[:, first] - sites[:, second]) ** 2
        return np.column_stack([loss, np.abs(sites) ** 2 - 1, spacing])

    ring = 0.7 * np.exp(2j * np.pi * (np.arange(turbine_count) + rng.random()) / turbine_count)
    ones = np.ones(2 * turbine_count)
    return Simulator(simulate, -ones, ones, np.column_stack([ring.real, ring.imag]).ravel())


def build_cluster(rng: Rng, atom_count: int) -> Simulator:
    """Lennard-Jones energy. Random points are useless, since atoms overlap."""
    first, second = np.array(list(itertools.combinations(range(atom_count), 2))).T

    def simulate(points: Vector) -> Vector:
        atoms = points.reshape(len(points), -1, 3)
        inverse_sixth = ((atoms[:, first] - atoms[:, second]) ** 2).sum(2) ** -3
        return 4 * (inverse_sixth**2 - inverse_sixth).sum(1, keepdims=True)

    lattice = 1.1 * np.array(list(itertools.product((-1, 0, 1), repeat=3)))
    x0 = rng.permutation(lattice)[:atom_count].ravel() + rng.normal(0, 0.04, 3 * atom_count)
    return Simulator(simulate, np.full(len(x0), -2.2), np.full(len(x0), 2.2), x0)


def add_measurements(
    rng: Rng, predict: Callable[[Vector], Vector], low: Vector, high: Vector, noise: float
) -> Simulator:
    """Residuals against noisy data from random true parameters, with a start at random."""
    true_parameters, x0 = low + (high - low) * rng.uniform(0.15, 0.85, (2, len(low)))
    exact = predict(true_parameters[None])[0]
    data = exact + noise * rng.normal(size=len(exact))
    return Simulator(lambda x: (predict(x) - data) / noise, low, high, x0, 0, true_parameters)


def build_predator_prey(rng: Rng) -> Simulator:
    """Log rates and log initial populations of a Lotka-Volterra model over several periods."""

    def predict(logs: Vector) -> Vector:
        growth, predation, death, conversion = np.exp(logs[:, :4].T)

        def rate(s: Vector) -> Vector:
            prey, predators = np.exp(np.minimum(s, 5))
            return np.array([growth - predation * predators, conversion * prey - death])

        states = [logs[:, 4:].T]
        for _ in range(24):
            states.append(integrate(rate, states[-1], 0.8, 2))
        return np.concatenate(states).T

    return add_measurements(rng, predict, np.full(6, -0.8), np.full(6, 0.8), 0.05)


def build_spectrum(rng: Rng, peak_count: int) -> Simulator:
    """Centres, widths and heights of overlapping Lorentzian peaks."""
    frequencies = np.linspace(0, 1, 120)

    def predict(points: Vector) -> Vector:
        centres, widths, heights = np.split(points[..., None], 3, axis=1)
        return (heights / (1 + ((frequencies - centres) / widths) ** 2)).sum(1)

    low, high = np.repeat([[-0.1, 0.005, 0.1], [1.1, 0.06, 2]], peak_count, axis=1)
    return add_measurements(rng, predict, low, high, 0.01)


def build_coating(rng: Rng, layer_count: int) -> Simulator:
    """Layer thicknesses in nanometres of a thin-film stack, from its reflectance spectrum."""
    wavelengths = np.linspace(400, 800, 60)

    def predict(thicknesses: Vector) -> Vector:
        admittance = np.full((len(thicknesses), len(wavelengths)), 1.52 + 0j)
        for thickness, index in zip(thicknesses.T, itertools.cycle((2.3, 1.45))):
            phase = 2 * np.pi * index * thickness[:, None] / wavelengths
            cosine, sine = np.cos(phase), 1j * np.sin(phase)
            admittance = (admittance * cosine + index * sine) / (cosine + admittance * sine / index)
        return np.abs((1 - admittance) / (1 + admittance)) ** 2

    ones = np.ones(layer_count)
    return add_measurements(rng, predict, 20 * ones, 200 * ones, 0.003)

"""Shifted test functions with a known optimum, to which any set of features can be added.

`instance` draws the optimum, the rotation, the constraints and the order of the choice's levels.
"""

import zlib
from collections.abc import Callable, Collection

import numpy as np
from common.multi_output_problem import MultiOutputProblem
from common.problem import Vector

import fobo

FEATURES = ("discrete", "noise", "constraints", "objectives", "gradients", "dimension")
BUDGET = 60
LOW_DIMENSION, HIGH_DIMENSION = 6, 48
NOISE = 0.02  # of the median value at random points
MAX_INTEGER = 1000
CHOICE_COUNT = 4
CONSTRAINT_COUNT = 2
MULTIPLIER = 0.5  # of each constraint at the optimum
REFERENCE_COORDINATE = 3.0  # of the hypervolume; most random points dominate it
OPTIMAL_HYPERVOLUME = REFERENCE_COORDINATE**2 - 1 / 3  # of the front (t, (1 - t)²), t in [0, 1]
COMPLEX_STEP = 1e-30


def ellipsoid(z: Vector, rotation: Vector) -> Vector:
    return (z @ rotation) ** 2 @ np.logspace(0, 2, len(rotation))


def rosenbrock(z: Vector, rotation: Vector) -> Vector:
    x = 1 + 2 * z
    return np.sum(100 * (x[:, 1:] - x[:, :-1] ** 2) ** 2 + (1 - x[:, :-1]) ** 2, axis=1)


def rastrigin(z: Vector, rotation: Vector) -> Vector:
    x = 4 * z @ rotation
    return np.sum(x**2 + 1 - np.cos(2 * np.pi * x), axis=1)


FUNCTIONS = (ellipsoid, rosenbrock, rastrigin)  # of a batch of offsets z, with minimum 0 at z = 0


def get_optimal_value(problem: MultiOutputProblem) -> float:
    return 0.0 if problem.reference_point is None else -OPTIMAL_HYPERVOLUME


def build_problem(
    function: Callable[[Vector, Vector], Vector], features: Collection[str], instance: int
) -> MultiOutputProblem:
    """Problems of one function, instance and dimension share their random draws."""
    dim = HIGH_DIMENSION if "dimension" in features else LOW_DIMENSION
    rng = np.random.default_rng([instance, dim, zlib.crc32(function.__name__.encode())])
    optimum = rng.integers(0.15 * MAX_INTEGER, 0.85 * MAX_INTEGER, dim) / MAX_INTEGER
    rotation = np.linalg.qr(rng.normal(size=(dim, dim)))[0]
    # Orthogonal to each other and to the centre's offset, so about 15% of the box is feasible.
    basis = np.linalg.qr(np.c_[optimum - 0.5, rng.normal(size=(dim, CONSTRAINT_COUNT))])[0]
    normals = basis[:, 1:]
    levels = rng.permutation(np.append(rng.uniform(size=CHOICE_COUNT - 1), optimum[-1]))
    scale = np.median(function(rng.uniform(size=(101, dim)) - optimum, rotation))

    space: dict[str, object] = {f"x{i}": fobo.Float(0, 1) for i in range(dim)}
    if "discrete" in features:
        space[f"x{dim - 2}"] = fobo.Int(0, MAX_INTEGER)
        space[f"x{dim - 1}"] = fobo.Choice(range(CHOICE_COUNT))
    if "objectives" in features:
        space["position"] = fobo.Float(0, 1)  # along the Pareto front
    is_continuous = [isinstance(param, fobo.Float) for param in space.values()]

    def to_unit_cube(point: dict[str, float]) -> Vector:
        x = np.array([point[name] for name in space], dtype=float)
        if "discrete" in features:
            x[dim - 2 : dim] = x[dim - 2] / MAX_INTEGER, levels[int(x[dim - 1])]
        return x

    def compute_outputs(points: Vector) -> Vector:
        z = points[:, :dim] - optimum
        value, constraints = function(z, rotation) / scale, np.empty((len(z), 0))
        if "constraints" in features:
            # Both are active at z = 0, which stays optimal: the added term is >= 0 where feasible.
            constraints = z @ normals + 0.5 * np.mean(z**2, axis=1, keepdims=True)
            value = value - MULTIPLIER * constraints.sum(axis=1)
        if "objectives" in features:
            position = points[:, dim]
            return np.column_stack([value + position, value + (1 - position) ** 2, constraints])
        return np.column_stack([value, constraints])

    def compute_jacobian(point: dict[str, float]) -> Vector:
        steps = 1j * COMPLEX_STEP * np.eye(len(space))[is_continuous]
        return compute_outputs(to_unit_cube(point) + steps).imag.T / COMPLEX_STEP

    return MultiOutputProblem(
        name=function.__name__,
        space=space,
        budget=BUDGET,
        evaluate=lambda point: compute_outputs(to_unit_cube(point)[None])[0],
        compute_jacobian=compute_jacobian if "gradients" in features else None,
        reference_point=np.full(2, REFERENCE_COORDINATE) if "objectives" in features else None,
        noise=NOISE if "noise" in features else 0.0,
    )

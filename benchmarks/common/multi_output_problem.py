"""A black-box problem with measured constraints, several objectives or a conditional space."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from common.problem import GRADIENT_NOISE_FACTOR, BaseRecorder, Vector

# SLSQP and COBYQA approach a constraint from the infeasible side, so every solver gets this much.
FEASIBILITY_TOLERANCE = 1e-6


@dataclass(frozen=True)
class MultiOutputProblem:
    """`evaluate` returns the objectives, then the constraints, which hold at <= 0."""

    name: str
    space: Any  # an array of (low, high) rows, or a dict of fobo's parameters
    budget: int
    evaluate: Callable[[Any], Vector]
    compute_jacobian: Callable[[Any], Vector] | None = None
    reference_point: Vector | None = None  # of the hypervolume, with several objectives
    is_held_out: bool = False  # no constant of fobo may be tuned on it
    noise: float = 0.0  # standard deviation added to what the solver sees, not to what is scored

    @property
    def objective_count(self) -> int:
        return 1 if self.reference_point is None else len(self.reference_point)

    def create_recorder(self, seed: int) -> "MultiOutputRecorder":
        return MultiOutputRecorder(self, seed)


def shift_bounds(bounds: list[tuple[float, float]], rng: np.random.Generator) -> Vector:
    """Translates each interval by up to a quarter of its width."""
    box = np.array(bounds, dtype=float)
    return box + np.ptp(box, axis=1, keepdims=True) * rng.uniform(-0.25, 0.25, (len(box), 1))


def expand_bounds(bounds: list[tuple[float, float]], rng: np.random.Generator) -> Vector:
    """Moves each bound outwards by up to a quarter of the width, but never across zero.

    This moves the centre where a shift would lose the feasible set, or make a length negative.
    """
    low, high = np.array(bounds, dtype=float).T
    down, up = rng.uniform(0, 0.25, (2, len(low)))
    return np.c_[low - down * np.minimum(high - low, abs(low)), high + up * (high - low)]


class MultiOutputRecorder(BaseRecorder):
    """Records feasible improvements: with several objectives, of the negative hypervolume."""

    def __init__(self, problem: MultiOutputProblem, seed: int) -> None:
        super().__init__(problem)
        self.rng = np.random.default_rng([seed, 1])
        self.feasible_values: list[Vector] = []

    def evaluate(self, point: Any) -> list[Vector]:
        """The objectives and the constraints at `point`."""
        self.check_budget()
        self.count += 1
        with self.time_objective():
            outputs = self.problem.evaluate(point)
            values, constraints = np.split(outputs, [self.problem.objective_count])
            if np.all(constraints <= FEASIBILITY_TOLERANCE) and np.all(np.isfinite(values)):
                self.feasible_values.append(values)
                self.record_value(float(f"{self._compute_score():.10g}"))
        return np.split(self._add_noise(outputs), [self.problem.objective_count])

    def compute_jacobian(self, point: Any) -> Vector:
        """The gradient of each output, at no extra cost. Noise assumes parameters of unit range."""
        with self.time_objective():
            return self._add_noise(self.problem.compute_jacobian(point), GRADIENT_NOISE_FACTOR)

    def _add_noise(self, array: Vector, factor: float = 1.0) -> Vector:
        return self.rng.normal(array, factor * self.problem.noise) if self.problem.noise else array

    def _compute_score(self) -> float:
        if self.problem.reference_point is None:
            return self.feasible_values[-1][0]
        import moocore

        return -moocore.hypervolume(self.feasible_values, ref=self.problem.reference_point)

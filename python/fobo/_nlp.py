"""What the SciPy method and the OpenMDAO driver share: a nonlinear program in its usual form."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fobo._outcome import Constraint
from fobo._study import Result
from fobo._trial import Trial

Array: TypeAlias = NDArray[np.float64]

# An equality's default tolerance, as a fraction of the constraint's variation around x0.
RELATIVE_TOLERANCE = 1e-6
# A run has failed if the gradients put the nearest stationary point farther than this fraction of
# the variables' widths. Nearer, the objective is within about 1e-4 of its range over those widths.
MAX_RELATIVE_OPTIMALITY = 1e-2
# A gradient that has fallen to this fraction of the first one is rounding error, as is then the
# curvature from which `relative_optimality` is estimated.
NEGLIGIBLE_GRADIENT_RATIO = 1e-8
# Models written for other solvers use 1e19, 1e20 or 1e30 for a missing bound.
INFINITE_BOUND = 1e19


def get_default_budget(dimension: int) -> int:
    """Returns the number of trials for a caller that sets no limit."""
    return max(100, 50 * dimension)


def normalize_limits(limits: Any, default: float) -> Array:
    """Returns `limits` as an array, with `default` for None and for a stand-in for infinity."""
    array = np.array(limits, dtype=float).ravel()
    return np.where(np.abs(array) < INFINITE_BOUND, array, default)


def compute_widths(x0: Array, low: Array, high: Array) -> Array:
    """Returns the distance over which each variable is expected to move."""
    # Very wide bounds often stand for none, so `x0` limits a finite width too.
    bounded = np.minimum(high - low, 2 * np.maximum(np.abs(x0), 1))
    return np.where(np.isfinite(high - low), bounded, np.where(x0 == 0, 2, 2 * np.abs(x0)))


def compute_tolerances(residuals: Array, variations: Array) -> Array:
    """Returns equalities' default tolerances from their residuals at x0 and their variation."""
    scales = np.fmax(np.abs(residuals), variations)
    return RELATIVE_TOLERANCE * np.where(np.isfinite(scales) & (scales > 0), scales, 1)


def get_row_masks(size: int, low: Any, high: Any) -> tuple[Any, Any, Any]:
    """Returns which components are equalities, and which others have a lower or an upper limit."""
    low, high = np.broadcast_to(low, size), np.broadcast_to(high, size)
    return low == high, (low != high) & (low > -np.inf), (low != high) & (high < np.inf)


def create_constraints(
    values: Array, jacobian: Array | None, low: Any, high: Any, tolerance: Any
) -> list[Constraint]:
    """Converts `low <= values <= high`: first the equalities, then the lower and upper limits."""
    is_equality, has_low, has_high = get_row_masks(len(values), low, high)
    sides = (is_equality, high, 1, tolerance), (has_low, low, -1, None), (has_high, high, 1, None)
    return [
        Constraint(
            sign * (values[mask] - np.broadcast_to(limit, len(values))[mask]),
            None if jacobian is None else sign * jacobian[mask],
            tolerance=None if slack is None else np.broadcast_to(slack, len(values))[mask],
        )
        for mask, limit, sign, slack in sides
        if mask.any()
    ]


def find_final_trial(result: Result) -> Trial:
    """Returns the best trial, or if none is feasible the one with the smallest violation."""
    return result.study.least_infeasible or result.study.get_trial(0)


def compute_max_violation(trial: Trial) -> float:
    """Returns the largest violation of a measured constraint, or infinity without a result."""
    return np.inf if trial.violation is None else trial.violation


def is_converged(result: Result, low: Array, high: Array, ftol: Any, gtol: Any) -> bool:
    """Whether the given tolerances were met, and no gradient contradicts a solution."""
    if result.ending in ("target", "exhausted"):
        return True
    if (stationarity := result.stationarity) is None:
        # `gtol` cannot be checked without gradients.
        return result.ending == "converged" or ftol is None
    if result.ending != "converged" and not (ftol is None and gtol is None):
        return False
    # `relative_optimality` is a fraction of the bounds, which may be far wider than the solution.
    x = _flatten(result.x)
    is_bounded = np.isfinite(high - low) & (high > low)
    fractions = compute_widths(x, low, high)[is_bounded] / (high - low)[is_bounded]
    limit = MAX_RELATIVE_OPTIMALITY * fractions.min(initial=1)
    first = next(trial.gradient for trial in result.study.trials if trial.gradient is not None)
    negligible = NEGLIGIBLE_GRADIENT_RATIO * np.abs(_flatten(first)).max()
    is_small = stationarity.optimality <= max(gtol or 0, negligible)
    return bool(is_small or stationarity.relative_optimality <= limit)


def _flatten(point: Any) -> Array:
    return np.concatenate([*point.values()]) if isinstance(point, dict) else np.asarray(point)

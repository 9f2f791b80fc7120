"""Converts SciPy's constraints to fobo's, and fobo's multipliers to SciPy's."""

import contextlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Self

import numpy as np
from scipy.optimize import LinearConstraint, NonlinearConstraint
from scipy.sparse import csr_array, issparse

from fobo._nlp import Array, compute_tolerances, compute_widths, get_row_masks
from fobo._numbers import to_numbers
from fobo._params import Linear

# The scale of an equality is estimated from this many steps, each this fraction of the widths.
PROBE_COUNT = 2
PROBE_STEP = 1e-3
# The relative violation of a linear constraint that is attributed to rounding.
ROUNDING_TOLERANCE = 1e-12


@dataclass(frozen=True)
class MeasuredConstraint:
    """`low <= fun(x, *args) <= high`, in a form that an executor can pickle."""

    fun: Callable[..., Any]
    jac: Callable[..., Any] | None
    args: tuple[Any, ...]
    low: Any
    high: Any
    keep_feasible: Any = False
    tolerance: Any = None
    """The absolute tolerance of each component that is an equality."""

    def compute_values(self, x: Array) -> Array:
        return np.array(to_numbers(self.fun(x.copy(), *self.args), "a constraint"))

    def compute_jacobian(self, x: Array, values: Array) -> Array | None:
        if self.jac is None or np.isnan(values).any():
            return None
        jacobian = self.jac(x.copy(), *self.args)
        dense = jacobian.toarray() if issparse(jacobian) else jacobian
        return np.reshape(to_numbers(dense, "a constraint's `jac`"), (len(values), len(x)))

    def is_kept_feasible(self, x: Array) -> bool:
        """Whether the components with `keep_feasible` hold. As in SciPy, equalities are exempt."""
        values = self.compute_values(x)
        is_exempt = np.logical_not(self.keep_feasible) | np.equal(self.low, self.high)
        return bool(np.all(is_exempt | ((values >= self.low) & (values <= self.high))))

    def set_tolerance(self, tolerance: float | None, x0: Array, box: Array, catch: Any) -> Self:
        """Returns a copy with `tolerance`, or by default with one in proportion to its scale."""
        if tolerance is not None or not np.any(np.equal(self.low, self.high)):
            return replace(self, tolerance=tolerance)
        low, high = box.T
        steps = np.random.default_rng(0).normal(0, PROBE_STEP, (PROBE_COUNT, len(x0)))
        steps *= compute_widths(x0, low, high)
        steps[(x0 + steps < low) | (x0 + steps > high)] *= -1
        residuals = variations = np.array(np.nan)
        with contextlib.suppress(catch), np.errstate(invalid="ignore"):
            residuals = (values := self.compute_values(x0)) - self.high
            changes = [self.compute_values(np.clip(x0 + s, low, high)) - values for s in steps]
            variations = np.abs(changes).max(axis=0) / PROBE_STEP
        return replace(self, tolerance=compute_tolerances(residuals, variations))


@dataclass(frozen=True)
class KnownConstraint:
    """`low <= matrix @ x <= high`."""

    matrix: Array
    low: Array
    high: Array

    def __post_init__(self) -> None:
        is_violated = ~self.matrix.any(axis=1) & ((self.low > 0) | (self.high < 0))
        for index in np.flatnonzero(is_violated):
            raise ValueError(
                f"row {index} of a LinearConstraint is all zeros, so it cannot be in "
                f"[{self.low[index]}, {self.high[index]}]"
            )

    def is_violated(self, x: Array) -> bool:
        values = self.matrix @ x
        excess = np.maximum(self.low - values, values - self.high)
        return bool(np.any(excess > ROUNDING_TOLERANCE * (np.abs(self.matrix) @ np.abs(x))))

    def get_effective_mask(self) -> Any:
        """Returns which rows restrict `x`."""
        return self.matrix.any(axis=1) & ((self.low > -np.inf) | (self.high < np.inf))

    def create_rows(self) -> list[Linear]:
        indices = np.flatnonzero(self.get_effective_mask())
        return [Linear(self.matrix[i], low=self.low[i], high=self.high[i]) for i in indices]


def convert_constraints(constraints: Any) -> list[KnownConstraint | MeasuredConstraint]:
    """Accepts one constraint or several, in each form that SciPy does."""
    if isinstance(constraints, dict | LinearConstraint | NonlinearConstraint):
        constraints = [constraints]
    return [] if constraints is None else list(map(_convert_constraint, constraints))


def convert_multipliers(
    constraints: list[KnownConstraint | MeasuredConstraint],
    measured_sizes: Iterable[int],
    measured_multipliers: Iterable[float],
    linear_multipliers: Iterable[float],
) -> Array:
    """Returns the multipliers with the order and signs of SLSQP, whose Lagrangian is f - λᵀc."""
    sizes, measured, linear = map(iter, (measured_sizes, measured_multipliers, linear_multipliers))
    equalities: list[float] = []
    inequalities: list[float] = []
    # SciPy splits a constraint that has rows of both kinds, and moves its inequalities to the end.
    trailing: list[float] = []
    for constraint in constraints:
        size = len(constraint.low) if isinstance(constraint, KnownConstraint) else next(sizes)
        masks = get_row_masks(int(size), constraint.low, constraint.high)
        if isinstance(constraint, KnownConstraint):
            signed, is_effective = np.zeros(len(constraint.low)), constraint.get_effective_mask()
            signed[is_effective] = list(islice(linear, is_effective.sum()))
            sides = signed, np.maximum(-signed, 0), np.maximum(signed, 0)
            equal, lower, upper = (list(x[mask]) for x, mask in zip(sides, masks, strict=True))
        else:
            equal, lower, upper = (list(islice(measured, mask.sum())) for mask in masks)
        equalities += [-multiplier for multiplier in equal]
        (trailing if equal else inequalities).extend(lower + upper)
    return np.array(equalities + inequalities + trailing)


def _convert_constraint(constraint: Any) -> KnownConstraint | MeasuredConstraint:
    if isinstance(constraint, LinearConstraint):
        return KnownConstraint(csr_array(constraint.A).toarray(), constraint.lb, constraint.ub)
    if isinstance(constraint, NonlinearConstraint):
        jac = constraint.jac if callable(constraint.jac) else None
        limits = constraint.lb, constraint.ub, constraint.keep_feasible
        return MeasuredConstraint(constraint.fun, jac, (), *limits)
    if not isinstance(constraint, dict):
        raise TypeError(
            "a constraint must be a dict, a LinearConstraint or a NonlinearConstraint, "
            f"got {constraint!r}"
        )
    high = {"eq": 0.0, "ineq": np.inf}.get(str(constraint.get("type")).lower())
    if high is None or "fun" not in constraint:
        raise ValueError("a constraint needs a 'fun', and a 'type' of 'eq' or 'ineq'")
    jac = constraint["jac"] if callable(constraint.get("jac")) else None
    return MeasuredConstraint(constraint["fun"], jac, constraint.get("args", ()), 0.0, high)

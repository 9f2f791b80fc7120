"""The function that `scipy.optimize.minimize` calls."""

import inspect
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.optimize import Bounds, OptimizeResult, OptimizeWarning
from scipy.optimize._optimize import MemoizeJac

from fobo import _nlp
from fobo._minimize import Options, minimize
from fobo._nlp import Array
from fobo._numbers import to_number, to_numbers
from fobo._outcome import Outcome
from fobo._params import Linear
from fobo._study import Study
from fobo._trial import Trial
from fobo.scipy._constraints import (
    KnownConstraint,
    MeasuredConstraint,
    convert_constraints,
    convert_multipliers,
)

# The values of `status`. The last two are those of SciPy's own methods.
SUCCESS, INFEASIBLE, NOT_CONVERGED, STOPPED_BY_CALLBACK = 0, 1, 9, 99
# Options of SLSQP that control only its printing and its finite differences.
IGNORED_OPTIONS = {"eps", "finite_diff_rel_step", "iprint"}
# The key in a trial's info under which it records the length of each nonlinear constraint.
SIZES_KEY = "constraint_sizes"


def method(
    fun: Callable[..., Any],
    x0: Array,
    args: tuple[Any, ...] = (),
    *,
    jac: Callable[..., Any] | None = None,
    hess: Any = None,
    hessp: Any = None,
    bounds: Any = None,
    constraints: Any = (),
    callback: Callable[..., Any] | None = None,
    tol: float | None = None,
    budget: float | None = None,
    maxfev: float | None = None,
    maxiter: float | None = None,
    disp: bool = False,
    **options: Any,
) -> OptimizeResult:
    """Minimizes `fun`. SciPy calls this, and passes `options` as keywords.

    `x0` is the first trial, after projection onto the bounds and the `LinearConstraint`s. No trial
    violates those, or a constraint with `keep_feasible`. Other constraints are measured at each
    trial. The result also has `maxcv` and fobo's `study`, and with all gradients `optimality` and
    `multipliers`.

    Args:
        callback: Called after each trial with the best point so far.
        tol: The default of `ftol`, and the absolute tolerance of a nonlinear equality. Without it,
            that tolerance is 1e-6 of the equality's variation around `x0`.
        budget: The number of trials: 50 for each dimension, and at least 100, unless it or
            `maxfev` or `maxiter` is given.
        disp: Shows a progress bar.
        options: Any other keyword of `fobo.minimize`, such as `seed`, `ftol` or `gtol`.
    """
    for unknown in sorted(options.keys() - Options.__annotations__.keys()):
        if unknown not in IGNORED_OPTIONS:
            warnings.warn(f"fobo has no option {unknown!r}", OptimizeWarning, stacklevel=3)
        del options[unknown]
    box = _convert_bounds(bounds, len(x0))
    x0 = np.clip(x0, *box.T)
    limits = [x for x in (budget, maxfev, maxiter) if x is not None and x != np.inf]
    budget = int(min(limits, default=_nlp.get_default_budget(len(box))))

    converted = convert_constraints(constraints)
    measured = [
        constraint.set_tolerance(tol or None, x0, box, options.get("catch", ()))
        for constraint in converted
        if isinstance(constraint, MeasuredConstraint)
    ]
    given = options.get("subject_to", ())
    known = [row for c in converted if isinstance(c, KnownConstraint) for row in c.create_rows()]
    known += given if isinstance(given, Iterable) else [given]
    predicates: list[Any] = [c.is_kept_feasible for c in measured if np.any(c.keep_feasible)]
    predicates += [constraint for constraint in known if not isinstance(constraint, Linear)]
    linear = [constraint for constraint in known if isinstance(constraint, Linear)]
    # SciPy requires an `x0`, so it may be arbitrary. Only open bounds cannot do without it.
    is_projected = any(isinstance(c, KnownConstraint) and c.is_violated(x0) for c in converted)
    is_accepted = all(not is_projected and predicate(x0.copy()) for predicate in predicates)
    if is_accepted or not np.isfinite(box).all():
        options["x0"] = x0

    # For `jac=True` SciPy wraps `fun` in a cache of one point, which concurrent trials would share.
    objective = _Objective(fun, jac, args, measured)
    if isinstance(fun, MemoizeJac):
        objective = replace(objective, fun=fun.fun, jac=True)
    adapter = _CallbackAdapter(callback) if callback else None
    options.setdefault("progress", disp)
    options.setdefault("ftol", tol)
    options.update(subject_to=[*linear, *predicates], callback=adapter)
    run = minimize(objective, box, budget=budget, **options)

    best = _nlp.find_final_trial(run)
    status, message = SUCCESS, run.message
    if adapter and adapter.is_stopped:
        status = STOPPED_BY_CALLBACK
    elif not best.feasible:
        status = INFEASIBLE
    elif not _nlp.is_converged(run, box[:, 0], box[:, 1], options["ftol"], options.get("gtol")):
        status, message = NOT_CONVERGED, f"not converged: {message}"
    result = OptimizeResult(x=best.params, fun=best.value, nfev=run.nfev, nit=run.nfev)
    result.update(success=status == SUCCESS, status=status, message=message)
    result.update(maxcv=_nlp.compute_max_violation(best), study=run.study)
    if stationarity := run.stationarity:
        sizes = best.info.get(SIZES_KEY, ())
        multipliers = stationarity.multipliers, stationarity.linear_multipliers
        result.update(multipliers=convert_multipliers(converted, sizes, *multipliers))
        result.update(optimality=run.optimality)
    if jac is not None:
        result.update(jac=best.gradient, njev=run.nfev)
    return result


@dataclass(frozen=True)
class _Objective:
    """Evaluates one trial. An executor may pickle it."""

    fun: Callable[..., Any]
    jac: Callable[..., Any] | bool | None
    args: tuple[Any, ...]
    constraints: list[MeasuredConstraint]

    def __call__(self, x: Array) -> Outcome:
        value, gradient = self.fun(x.copy(), *self.args), None
        if self.jac is True:
            value, gradient = value[0], value[1]
        if not np.isfinite(value := to_number(value, "the objective's value")):
            return Outcome(value)
        if callable(self.jac):
            gradient = self.jac(x.copy(), *self.args)
        # A copy, since the function may reuse its array at the next call.
        gradient = None if gradient is None else to_numbers(gradient, "the gradient")
        rows, sizes = [], []
        for constraint in self.constraints:
            values = constraint.compute_values(x)
            limits = constraint.low, constraint.high, constraint.tolerance
            rows += _nlp.create_constraints(values, constraint.compute_jacobian(x, values), *limits)
            sizes.append(len(values))
        return Outcome(value, gradient, constraints=rows, info={SIZES_KEY: sizes} if sizes else {})


class _CallbackAdapter:
    """Calls a SciPy callback of either signature."""

    def __init__(self, callback: Callable[..., Any]) -> None:
        self._callback, self.is_stopped = callback, False

    def __call__(self, study: Study, trial: Trial) -> bool:
        best = study.best or trial
        try:
            if set(inspect.signature(self._callback).parameters) == {"intermediate_result"}:
                value = np.nan if best.value is None else best.value
                self._callback(intermediate_result=OptimizeResult(x=best.params, fun=value))
            else:
                self._callback(best.params)
        except StopIteration:
            self.is_stopped = True
        return self.is_stopped


def _convert_bounds(bounds: Any, dimension: int) -> Array:
    """Returns a row (low, high) for each variable, with an infinity for an open bound."""
    if isinstance(bounds, Bounds):
        bounds = np.column_stack(np.broadcast_arrays(bounds.lb, bounds.ub))
    pairs = [] if bounds is None else list(bounds)
    if len(pairs) not in (0, 1, dimension) or any(len(pair) != 2 for pair in pairs):
        raise ValueError(
            f"`bounds` must be {dimension} (low, high) pairs to match `x0`, got {pairs}"
        )
    box = [
        [*_nlp.normalize_limits(low, -np.inf), *_nlp.normalize_limits(high, np.inf)]
        for low, high in pairs or [(None, None)]
    ]
    return np.broadcast_to(box, (dimension, 2))

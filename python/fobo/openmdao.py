"""fobo as an OpenMDAO driver: `problem.driver = fobo.openmdao.FoboDriver()`."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from openmdao.core.analysis_error import AnalysisError
from openmdao.core.driver import Driver, RecordingDebugging

from fobo import _nlp
from fobo._core import NoResult
from fobo._minimize import maximize, minimize
from fobo._nlp import Array
from fobo._outcome import Outcome
from fobo._params import Float, Linear
from fobo._study import Result, Study
from fobo._trial import Trial

__all__ = ["FoboDriver"]

# OpenMDAO's direct solver raises a plain RuntimeError for a matrix that it cannot factorize.
FACTORIZATION_MESSAGES = "Singular entry found", "NaN entries found", "is not full rank"
# A nonlinear solver that misses its own tolerances, as by rounding or by a few iterations, still
# gives a usable analysis if it reduced its residual norm by this factor.
MAX_RESIDUAL_RATIO = 1e-3


@dataclass(frozen=True)
class _Analysis:
    """The responses at one design, with the constraints concatenated."""

    objective: float
    values: Array
    jacobian: Array | None
    """The objective's gradient, followed by a row for each of `values`."""


class FoboDriver(Driver):  # type: ignore[misc]
    """Optimizes a model with its total derivatives. A failed analysis is a failed trial.

    The search works in the model's units, so it needs no `ref` or `scaler`.

    Attributes:
        fobo_result: fobo's `Result` of the last run, or None if no analysis succeeded.
    """

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        for feature in "inequality", "equality", "two_sided", "linear":
            self.supports[f"{feature}_constraints"] = True
        for feature in "optimization", "gradients", "simultaneous_derivatives":
            self.supports[feature] = True
        for feature in "integer_design_vars", "distributed_design_vars":
            self.supports[feature] = False
        self.supports._read_only = True
        self.fobo_result: Result | None = None
        self.fail = False
        self._total_jac_format = "array"

    def _declare_options(self) -> None:
        descriptions = {
            "budget": "The number of trials. By default 50 for each variable, and at least 100.",
            "maxiter": "Another limit on the number of trials, as in ScipyOptimizeDriver.",
            "tol": "The default of ftol.",
            "ftol": "Ends the run once local steps improve the objective by at most this fraction.",
            "gtol": "Ends the run once the first-order optimality is at most this.",
            "time_limit": "Seconds after which no trial begins.",
            "seed": "Makes the run repeatable.",
            "store": "An SQLite file, which is created or resumed.",
        }
        for name, description in descriptions.items():
            self.options.declare(name, default=None, desc=description)
        self.options.declare("use_gradients", True, types=bool, desc="Computes total derivatives.")
        self.options.declare("disp", True, types=(bool, int), desc="Prints how the run ended.")

    def _get_name(self) -> str:
        return "Fobo"

    def _setup_driver(self, problem: Any) -> None:
        super()._setup_driver(problem)
        if (count := sum(meta["size"] for meta in self._objs.values())) > 1:
            raise RuntimeError(f"{self.msginfo} supports one scalar objective, got {count}")
        if problem.comm.size > 1:
            raise RuntimeError(f"{self.msginfo} supports one MPI process, got {problem.comm.size}")

    def run(self) -> bool:
        """Leaves the model at the best design, and returns whether the optimization failed."""
        self.result.reset()
        self.iter_count, self.fobo_result, self.fail = 0, None, True
        self._total_jac: Any = None
        self._total_jac_linear: Any = None
        self._check_for_missing_objective()
        self._check_for_invalid_desvar_values()
        if not self._designvars:
            raise RuntimeError(f"{self.msginfo}: the model has no design variables")
        run = _DriverRun(self)
        try:
            result = self.fobo_result = run.optimize()
        except NoResult as error:
            run.restore_state()
            message = str(error)
        else:
            run.analyze(_nlp.find_final_trial(result).params, with_gradients=False)
            is_converged = _nlp.is_converged(
                result, *_get_limits(self._designvars), run.ftol, self.options["gtol"]
            )
            self.fail = not (result.success and is_converged)
            message = result.message
        if self.fail or self.options["disp"]:
            print(f"Optimization {'FAILED' if self.fail else 'complete'}: {message}")
        return self.fail


class _DriverRun:
    """The state of one call of `FoboDriver.run`."""

    def __init__(self, driver: FoboDriver) -> None:
        self._driver, self._model = driver, driver._problem().model
        self._use_gradients = driver.options["use_gradients"] and self._model._use_derivatives
        self._state = self._model._outputs.asarray(copy=True)
        self._constraints = dict(driver._cons)
        self._has_coloring = False
        self.ftol = driver.options["tol" if driver.options["ftol"] is None else "ftol"]

    def optimize(self) -> Result:
        driver, options = self._driver, self._driver.options
        space, x0 = {}, {}
        for name, values in driver.get_design_var_values(driver_scaling=False).items():
            low, high = _get_limits({name: driver._designvars[name]})
            space[name] = Float(low, high, shape=len(low))
            x0[name] = np.clip(np.ravel(values), low, high)
        widths = _nlp.compute_widths(
            np.concatenate([*x0.values()]), *_get_limits(driver._designvars)
        )

        # The first analysis shows the linear constraints and the equalities' scales.
        first: _Analysis | AnalysisError
        try:
            linear = self._extract_linear_constraints(x0)
            first = self._read_responses(self._use_gradients)
        except AnalysisError as error:
            linear, first = [], error
        low, high = _get_limits(self._constraints)
        tolerances = _compute_tolerances(first, high, widths)
        unused = [first]

        def evaluate(params: dict[str, Array]) -> Outcome:
            is_x0 = unused and all(np.array_equal(params[name], x0[name]) for name in x0)
            analysis = unused.pop() if is_x0 else self.analyze(params, self._use_gradients)
            if isinstance(analysis, AnalysisError):
                raise analysis
            gradient, jacobian = None, analysis.jacobian
            if jacobian is not None:
                gradient, jacobian = jacobian[0], jacobian[1:]
            constraints = _nlp.create_constraints(analysis.values, jacobian, low, high, tolerances)
            return Outcome(analysis.objective, gradient, constraints=constraints)

        [objective] = driver._objs.values()
        limits = [options[key] for key in ("budget", "maxiter") if options[key] is not None]
        return (maximize if np.any(np.less(objective["total_scaler"] or 1, 0)) else minimize)(
            evaluate,
            space,
            budget=int(min(limits, default=_nlp.get_default_budget(len(widths)))),
            x0=x0,
            subject_to=linear,
            ftol=self.ftol,
            gtol=options["gtol"],
            time_limit=options["time_limit"],
            seed=options["seed"],
            store=options["store"],
            catch=AnalysisError,
            callback=self._save_state,
            progress=False,
        )

    def analyze(self, params: dict[str, Array], with_gradients: bool) -> _Analysis:
        """Runs the model at `params`. Raises AnalysisError if that fails."""
        self._run_model(params)
        return self._read_responses(with_gradients)

    def restore_state(self) -> None:
        """Resets the outputs to those of the best design, which the solvers then start from."""
        self._model._outputs.set_val(self._state)

    def _save_state(self, study: Study, trial: Trial) -> None:
        if trial.state == "complete" and (study.best or trial).number == trial.number:
            self._state = self._model._outputs.asarray(copy=True)

    def _run_model(self, params: dict[str, Array]) -> None:
        # A failed analysis may leave NaN in the outputs, from which no solver would recover.
        self.restore_state()
        driver = self._driver
        for name, values in params.items():
            driver._set_design_var(name, values)
        with RecordingDebugging(driver._get_name(), driver.iter_count, driver):
            driver.iter_count += 1
            with (
                _convert_factorization_errors(),
                _require_convergence(self._model),
                self._model._relevance.nonlinear_active("iter"),
            ):
                driver._run_solve_nonlinear()

    def _read_responses(self, with_gradients: bool) -> _Analysis:
        driver, jacobian = self._driver, None
        [objective] = driver.get_objective_values(driver_scaling=False).values()
        objective = float(np.ravel(objective)[0])
        if with_gradients and math.isfinite(objective):
            # The values are still valid if only the derivatives fail.
            with contextlib.suppress(AnalysisError), _convert_factorization_errors():
                if not self._has_coloring:
                    driver._problem().get_total_coloring(driver._coloring_info, run_model=False)
                    self._has_coloring = True
                jacobian = self._compute_totals([*driver._objs, *self._constraints])
        return _Analysis(objective, self._get_constraint_values(self._constraints), jacobian)

    def _extract_linear_constraints(self, x0: dict[str, Array]) -> list[Linear]:
        """Runs the model at `x0`, and converts the constraints that are declared linear."""
        self._run_model(x0)
        linear = {name: meta for name, meta in self._constraints.items() if meta["linear"]}
        if not (linear and self._use_gradients):
            return []
        with _convert_factorization_errors():
            matrix = self._compute_totals(list(linear))
        offsets = self._get_constraint_values(linear) - matrix @ np.concatenate([*x0.values()])
        if not (np.isfinite(offsets).all() and matrix.any(axis=1).all()):
            return []
        self._constraints = {k: meta for k, meta in self._constraints.items() if k not in linear}
        rows = zip(matrix, *(limit - offsets for limit in _get_limits(linear)), strict=True)
        return [
            Linear(a, low=low, high=high) for a, low, high in rows if np.isfinite([low, high]).any()
        ]

    def _compute_totals(self, names: list[str]) -> Array:
        driver = self._driver
        totals = driver._compute_totals(
            names, list(driver._designvars), "array", driver_scaling=False
        )
        if any(driver._cons[name]["linear"] for name in names if name in driver._cons):
            # OpenMDAO 3.46 omits the conversion to declared `units` for linear constraints.
            driver._total_jac_linear._identify_unit_active_vars()
            totals = driver._total_jac_linear.compute_totals()
        return np.array(totals, dtype=float)

    def _get_constraint_values(self, constraints: dict[str, Any]) -> Array:
        values = self._driver.get_constraint_values(driver_scaling=False)
        return np.concatenate([[], *(np.ravel(values[name]) for name in constraints)])


def _get_limits(variables: dict[str, Any]) -> tuple[Array, Array]:
    """Returns the concatenated lower and upper limits, with an infinity where there is none."""
    lows, highs = [np.zeros(0)], [np.zeros(0)]
    for meta in variables.values():
        for limits, key, default in (lows, "lower", -np.inf), (highs, "upper", np.inf):
            limit = meta[key] if meta.get("equals") is None else meta["equals"]
            limits.append(np.broadcast_to(_nlp.normalize_limits(limit, default), meta["size"]))
    return np.concatenate(lows), np.concatenate(highs)


def _compute_tolerances(first: _Analysis | AnalysisError, targets: Array, widths: Array) -> Array:
    if isinstance(first, AnalysisError):
        return _nlp.compute_tolerances(targets, np.zeros_like(targets))
    variations = np.abs(targets)
    if first.jacobian is not None:
        variations = np.linalg.norm(first.jacobian[1:] * widths, axis=1)
    return _nlp.compute_tolerances(first.values - targets, variations)


@contextlib.contextmanager
def _convert_factorization_errors() -> Iterator[None]:
    """Treats a singular matrix as a failed analysis, since it depends on the design."""
    try:
        yield
    except (RuntimeError, np.linalg.LinAlgError) as error:
        is_singular = any(message in str(error) for message in FACTORIZATION_MESSAGES)
        if is_singular or isinstance(error, np.linalg.LinAlgError):
            raise AnalysisError(str(error)) from error
        raise


@contextlib.contextmanager
def _require_convergence(model: Any) -> Iterator[None]:
    """Raises AnalysisError where OpenMDAO would by default return an unconverged state."""

    def solve_and_check(solver: Any) -> None:
        type(solver).solve(solver)
        norm, options = solver._iter_get_norm(), solver.options
        limit = max(options["atol"], max(options["rtol"], MAX_RESIDUAL_RATIO) * solver._norm0)
        if not norm <= limit:
            raise AnalysisError(f"{solver.msginfo} did not converge: its residual norm is {norm}")

    solvers = list(_find_outermost_solvers(model))
    for solver in solvers:
        solver.solve = partial(solve_and_check, solver)
    try:
        yield
    finally:
        for solver in solvers:
            del solver.solve


def _find_outermost_solvers(system: Any) -> Iterator[Any]:
    """Yields iterative nonlinear solvers, except nested ones, which may stop early by design."""
    solver = system.nonlinear_solver
    if solver is not None and "maxiter" in solver.options and solver.options["maxiter"] > 1:
        yield solver
    else:
        for subsystem in system._subsystems_myproc:
            yield from _find_outermost_solvers(subsystem)

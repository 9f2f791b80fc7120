"""A study: ask for trials, tell their results, and read what they show."""

import contextlib
import importlib
import json
import logging
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal, Self, TypeAlias

import numpy as np

from fobo import _core, _table
from fobo._analysis import Advantage, Model, Recommendation, Report, Stationarity
from fobo._arguments import to_int, to_optional_int
from fobo._numbers import Array, describe, to_number, to_numbers
from fobo._objective import Jac, Objective
from fobo._outcome import Outcome
from fobo._params import Known, Params, SpaceLike
from fobo._progress import is_stderr_interactive, show_progress_bar
from fobo._space import Space
from fobo._trial import StudyLink, Trial

if TYPE_CHECKING:
    from matplotlib.figure import Figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Method: TypeAlias = Literal["auto", "bo", "hbo", "random", "sobol"]
Goal: TypeAlias = Literal["minimize", "maximize"]
Kernel: TypeAlias = Literal["matern", "squared-exponential", "rational-quadratic"]
Derivatives: TypeAlias = Literal["full", "along-gradient", "random-direction"]
Path: TypeAlias = str | PathLike[str]
Source: TypeAlias = "Study | Result | Path"

# Stands for an omitted value, since None is an objective's mistake that deserves an error.
_BEST_REPORT: Any = ...


class Study:
    """A search of one space. Threads may share it, and processes may share its store.

    A pickled study comes back as a copy in memory.

    Args:
        space: A dict of `Float`, `Int`, `Choice`, `Fidelity` and constants, a box of (low, high)
            pairs, or `Candidates`. On a store it may differ from the stored one.
        method: How trials are chosen.
        seed: Drawn, and kept by the study, if None.
        store: An SQLite file, which is created or resumed.
        goals: "minimize" or "maximize" for each objective, up to four.
        subject_to: `Linear` constraints and cheap predicates, which every proposal obeys.
        x0: A point or a list of points, which `optimize` evaluates first. Open bounds need one as
            the centre of the starting box, and a predicate with a tiny region needs a feasible one.
        max_steps: The number of steps of a full learning curve.
        time_as_cost: Whether a trial's cost is its duration in seconds, unless it is told one.
        warm_start: Earlier studies, results or paths of stores, whose spaces may differ. They shape
            the search as far as they predict this study's trials, and never become its trials.
        fixed: The values at which to hold parameters, by name.
        directional: Whether each trial comes with a direction in which to measure the slope.
        repeats: Whether to try points again once a finite space is used up.
        share: The guaranteed share of exploration: by default 0.1 for "auto" and 0.5 for "hbo".
        kernel: The kernel of the global model.
        derivatives: What "bo" and "hbo" keep of a gradient.
    """

    def __init__(
        self,
        space: SpaceLike,
        *,
        method: Method = "auto",
        seed: int | None = None,
        store: Path | None = None,
        goals: Goal | Sequence[str] = "minimize",
        subject_to: Known | Iterable[Known] = (),
        x0: Params | None = None,
        max_steps: int | None = None,
        time_as_cost: bool = False,
        warm_start: "Source | Iterable[Source] | None" = None,
        fixed: Mapping[str, Any] | None = None,
        directional: bool = False,
        repeats: bool = False,
        share: float | None = None,
        kernel: Kernel | None = None,
        derivatives: Derivatives = "full",
        _is_deferred: bool = False,
    ) -> None:
        settings = {
            "method": method,
            "seed": to_optional_int(seed, "`seed`", minimum=0),
            "max_steps": to_optional_int(max_steps, "`max_steps`", minimum=1),
            "time_as_cost": bool(time_as_cost),
            "goals": [goals] if isinstance(goals, str) else list(goals),
            "directional": bool(directional),
            "repeats": bool(repeats),
            "share": None if share is None else float(share),
            "kernel": kernel,
            "derivatives": derivatives,
        }
        checked = Space.from_declaration(space, subject_to, x0, fixed)
        # If `_is_deferred`, a changed space reaches the store only with the first accepted write.
        sources = [s._core if isinstance(s, Study) else s for s in list_sources(warm_start)]
        core = _core.Study(checked.core, json.dumps(settings), store, _is_deferred, sources)
        self._attach(core, checked)
        if resumed := self._core.resumed:
            logging.getLogger("fobo").warning("fobo: resuming %s with %d trials", store, resumed)

    @classmethod
    def load(cls, store: Path) -> Self:
        """Opens a store with the space that it holds.

        Options that are Python literals or NumPy scalars keep their values. Other objects, and all
        options in a store of format 1, become their labels.
        """
        study, core = cls.__new__(cls), _core.Study.load(store)
        study._attach(core, Space.from_core(core.space()))
        return study

    def ask(self, at: Params | None = None) -> Trial:
        """Begins a trial at the most useful point, or at the one given.

        Running trials steer later proposals away. A trial may be told at any later time, also by
        another process on the same store.

        Args:
            at: A point. The parameters that it omits take their defaults, or else are proposed.

        Raises:
            Exhausted: If every point of a finite space has been tried.
        """
        trial = self._core.ask() if at is None else self._core.ask_at(self._codec.encode_point(at))
        self._link.emit_warnings()
        return self._link.decode_trial(trial)

    def tell(
        self, trial: Trial | int, value: Any = _BEST_REPORT, gradient: Any = None, **more: Any
    ) -> Trial:
        """Ends a trial with its result, which a store has on disk when this returns.

        Args:
            value: A number, `Residuals` or an `Outcome`. If it is omitted, the result is the best
                report, and the trial is pruned if `should_prune` is true.
            gradient, more: Fields of the `Outcome`.
        """
        number = self._get_number(trial)
        if value is not _BEST_REPORT:
            ended = self._core.tell(number, self._encode(value, gradient, more))
        elif gradient is not None or more:
            raise TypeError("tell() needs a `value` with a gradient or other fields of an Outcome")
        else:
            ended = self._core.tell_best_report(number)
        return self._link.decode_trial(ended)

    def prune(self, trial: Trial | int, value: Any = None) -> Trial:
        """Ends a trial as pruned.

        Args:
            value: A number or an `Outcome`, as for constraints that are measured only at the end.
                By default it is the best report, and the trial fails if none was finite.
        """
        outcome = None if value is None else self._encode(value, None, {})
        return self._link.decode_trial(self._core.prune(self._get_number(trial), outcome))

    def fail(self, trial: Trial | int, reason: str = "marked as failed by Study.fail()") -> Trial:
        """Ends a trial that has no result. The search learns to stay away from such points."""
        return self._link.decode_trial(self._core.fail(self._get_number(trial), reason))

    def add(self, params: Params, value: Any, gradient: Any = None, **more: Any) -> Trial:
        """Records a result from elsewhere, given as in `tell`."""
        point = self._codec.encode_point(params)
        return self._link.decode_trial(self._core.add(point, self._encode(value, gradient, more)))

    def add_all(self, rows: Iterable[tuple[Params, Any]]) -> None:
        """Records all of these results or none, in one write to a store.

        A row is a point with a number or an `Outcome`, as from `zip(points, values)`.
        """

        def encoded() -> "Iterator[tuple[list[float], _core.Outcome[Array]]]":
            for index, row in enumerate(rows):
                try:
                    params, value = row
                    yield self._codec.encode_point(params), self._encode(value, None, {})
                except (TypeError, ValueError) as error:
                    raise type(error)(f"row {index}: {error}") from None

        self._core.add_all(encoded())

    def optimize(
        self,
        fun: Callable[..., Any],
        *,
        budget: int | None = None,
        cost_budget: float | None = None,
        max_paused: int = 0,
        jac: Jac = False,
        x0: Params | None = None,
        time_limit: float | None = None,
        target: float | None = None,
        gtol: float | None = None,
        ftol: float | None = None,
        workers: int | None = None,
        executor: Any = None,
        catch: type[Exception] | tuple[type[Exception], ...] = (),
        callback: Callable[["Study", Trial], object] | None = None,
        progress: bool = True,
    ) -> "Result":
        """Evaluates `fun` until a limit is reached. The arguments are those of `minimize`."""
        from fobo._run import Loop

        link, constant_names = self._link, self._codec.constant_names
        is_directional = self._settings["directional"]
        objective = Objective(fun, jac, is_directional, link.objective_count, constant_names)
        workers = to_optional_int(workers, "`workers`", minimum=1, maximum=_core.MAX_WORKERS)
        rules: _core.Rules = {
            "budget": to_optional_int(budget, "`budget`", minimum=1),
            "cost_budget": _to_limit(cost_budget, "`cost_budget`"),
            "time_limit": _to_limit(time_limit, "`time_limit`"),
            "max_paused": to_int(max_paused, "`max_paused`", minimum=0),
            "x0": link.space.x0 if x0 is None else self._codec.encode_points(x0),
            "target": target,
            "gtol": gtol,
            "ftol": ftol,
        }
        run = _core.Run(self._core, rules)
        caught = tuple(catch) if isinstance(catch, Iterable) else (catch,)
        notify = None if callback is None else partial(callback, self)
        has_bar = progress and is_stderr_interactive()
        with show_progress_bar(run) if has_bar else contextlib.nullcontext(lambda: None) as update:
            loop = Loop(link, run, notify, update, executor, workers)
            try:
                ending, message = loop.run_trials(objective, caught, can_pause=max_paused > 0)
            except BaseException:
                self._core.release_claimed()
                raise
        return self._build_result(ending, message)

    def get_trial(self, number: int) -> Trial:
        """The trial with this number, as it is now."""
        return self._link.decode_trial(self._core.get_trial(self._get_number(number)))

    def commit(self) -> None:
        """Writes the results whose write has failed. Every call that writes does so too."""
        self._core.commit()

    def save_as(self, path: Path) -> None:
        """Copies the study, with any unsaved results, into a new store and continues there."""
        self._core.save_as(path)
        self._link.update_directory_root()

    @property
    def unsaved_trials(self) -> list[int]:
        """The numbers of the trials whose results are only in memory, because a write failed."""
        return self._core.list_unsaved_trials()

    @property
    def damage(self) -> list[str]:
        """What is missing from a damaged store, which is read-only. Empty for an intact one."""
        return self._core.list_damage()

    @property
    def starting_box(self) -> dict[str, tuple[float, float]]:
        """The range that exploration covers for each numeric parameter: around `x0` if open."""
        ranges = zip(self._codec.names, self._link.space.core.get_starting_box(), strict=True)
        return {name: bounds for name, bounds in ranges if name not in self._codec.choices}

    @property
    def trials(self) -> list[Trial]:
        """Every trial, in the order of their numbers."""
        trials = self._core.trials()
        self._link.emit_warnings()
        return [self._link.decode_trial(trial) for trial in trials]

    @property
    def best(self) -> Trial | None:
        """The feasible trial at full fidelity with the best first objective. Noise biases it."""
        best = self._core.best()
        self._link.emit_warnings()
        return None if best is None else self._link.decode_trial(best)

    @property
    def least_infeasible(self) -> Trial | None:
        """`best`, or if no trial is feasible the one with the smallest `Trial.violation`."""
        trial = self._core.get_least_infeasible()
        return None if trial is None else self._link.decode_trial(trial)

    @property
    def spent_cost(self) -> float:
        """The total cost of the trials, which `cost_budget` limits."""
        return self._core.get_spent_cost()

    @property
    def recommendation(self) -> Recommendation | None:
        """The feasible trial with the best posterior mean, from a model fitted at each call."""
        if found := self._core.recommendation():
            trial = self._link.decode_trial(found[0])
            return Recommendation(trial.params, *found[1], trial)
        return None

    @property
    def stationarity(self) -> Stationarity | None:
        """The first-order optimality of the best trial. None without its gradients."""
        if (found := self._core.compute_stationarity()) is None:
            return None
        return Stationarity(*found[:3], *(np.frombuffer(buffer) for buffer in found[3:]))

    @property
    def covariance(self) -> Array | None:
        """The parameters' covariance at the best trial, as in SciPy's `curve_fit`.

        It has a row for each scalar parameter: NaN if that is discrete, and infinite if it is not
        identifiable. None without `Residuals`, or if the trials do not determine their Jacobian.
        """
        if (buffer := self._core.compute_covariance()) is None:
            return None
        matrix = np.frombuffer(buffer)
        return matrix.reshape(-1, math.isqrt(matrix.size))

    @property
    def pareto_front(self) -> list[Trial]:
        """The feasible trials that no other trial dominates."""
        front = self._core.pareto_front()
        self._link.emit_warnings()
        return [self._link.decode_trial(trial) for trial in front]

    def hypervolume(self, reference: Any = None) -> float:
        """The volume that the front dominates, up to a reference point.

        The default lies beyond each objective's worst feasible value by a tenth of its range, so
        give one to compare studies.
        """
        point = None if reference is None else to_numbers(reference, "the reference point")
        return self._core.hypervolume(point)

    def model(self, objective: int = 0) -> Model:
        """Fits a model of one objective to the trials so far, for predictions and importances."""
        return Model(self._core.model(objective), self._codec)

    @property
    def believes_gradients(self) -> bool | None:
        """Whether the gradients agree with the values, or None if none was told."""
        return self._core.believes_gradients()

    @property
    def seed(self) -> int:
        """The seed that was given or drawn."""
        return int(self._settings["seed"])

    @property
    def goals(self) -> tuple[Goal, ...]:
        """The direction of each objective."""
        return tuple(self._settings["goals"])

    def advantage(self, objective: int = 0) -> Advantage:
        """Whether the model beat random search, as estimated from the exploration trials."""
        return Advantage._parse(*self._core.advantage(objective))

    def report(self, path: Path | None = None) -> Report:
        """One self-contained HTML page on the trials so far, also written to `path` if given."""
        page = Report(self._core.report())
        if path is not None:
            _core.check_output_path(path)
            with open(path, "w", encoding="utf-8") as file:
                file.write(page)
        return page

    def plot(self, kind: str = "history") -> "Figure":
        """A chart of the report as a matplotlib figure.

        Args:
            kind: "history", "curves", "early-values", "residuals", "random-search",
                "cross-validation", "importances", "slices", "contour", "parallel-coordinates",
                "front", "warm-start" or "timeline".

        Raises:
            ValueError: If the study has nothing to draw for `kind`.
        """
        from fobo import _plot

        return _plot.draw_figure(self._core.serialize_charts(kind))

    def to_optuna(self, storage: Any = None, *, study_name: str | None = None) -> Any:
        """A copy of the trials as an Optuna study. See `fobo.optuna.to_optuna`."""
        return importlib.import_module("fobo.optuna").to_optuna(
            self, storage, study_name=study_name
        )

    def to_pandas(self) -> Any:
        """A `DataFrame` with a row for each trial."""
        return _table.to_pandas(self._core, self._codec)

    def __repr__(self) -> str:
        ended, best = self._core.progress()
        return f"<Study of {len(self._codec.names)} parameters, {ended} trials, best {best}>"

    def __getstate__(self) -> tuple[Space, str]:
        return self._link.space, self._core.snapshot()

    def __setstate__(self, state: tuple[Space, str]) -> None:
        space, snapshot = state
        self._attach(_core.Study.restore(space.core, snapshot), space)

    def _attach(self, core: _core.Study, space: Space) -> None:
        self._core, self._codec, self._settings = core, space.codec, json.loads(core.settings())
        self._link = StudyLink(core, space, len(self._settings["goals"]))
        self._link.emit_warnings()

    def _get_number(self, trial: Trial | int) -> int:
        if isinstance(trial, Trial):
            return self._link.get_number(trial)
        return to_int(trial, "a trial's number", minimum=0)

    def _encode(self, value: Any, gradient: Any, more: dict[str, Any]) -> "_core.Outcome[Array]":
        if gradient is not None:
            more["gradient"] = gradient
        outcome = replace(value, **more) if isinstance(value, Outcome) else Outcome(value, **more)
        return self._link.encode_outcome(outcome)

    def _build_result(self, ending: str, message: str) -> "Result":
        fun: Any
        x, fun, best = None, None, self.best
        if best and self._link.objective_count > 1:
            front = self.pareto_front
            x, fun = [trial.params for trial in front], np.array([trial.values for trial in front])
        elif best:
            x, fun = best.params, best.value
        trial_count, analyses = self._core.progress()[0], (self.stationarity, self.covariance)
        return Result(x, fun, trial_count, bool(best), ending, message, self, *analyses)


@dataclass(frozen=True, eq=False)
class Result:
    """What a run found.

    Attributes:
        x: The best feasible point, or None if there is none. With several objectives, a list of
            the points of the Pareto front.
        fun: Its value, which noise biases optimistically: see `recommendation`. With several
            objectives, an array with a row for each point of the front.
        nfev: How many trials count against the budget, those of earlier runs included.
        success: Whether there is a feasible trial.
        ending: The rule that ended the run: "budget" (of trials or cost), "time-limit", "target",
            "converged", "exhausted" or "callback".
        message: The same as a sentence.
        study: Every trial, and the means to resume.
        stationarity, covariance: Those of the study when the run ended.
    """

    x: Params
    fun: Any
    nfev: int
    success: bool
    ending: str
    message: str
    study: Study = field(repr=False)
    stationarity: Stationarity | None = field(repr=False)
    covariance: Array | None = field(repr=False)

    @property
    def optimality(self) -> float | None:
        """The first-order optimality at `x`, which `gtol` limits. None without gradients."""
        return self.stationarity.optimality if self.stationarity else None

    @property
    def is_stationary(self) -> bool | None:
        """Whether `x` is a stationary point. None without gradients."""
        return self.stationarity.is_stationary if self.stationarity else None

    @property
    def multipliers(self) -> Array | None:
        """The Lagrange multipliers of the measured constraints, then of the `Linear` ones."""
        if self.stationarity is None:
            return None
        return np.concatenate([self.stationarity.multipliers, self.stationarity.linear_multipliers])

    @property
    def recommendation(self) -> Recommendation | None:
        """The trial with the best posterior mean, and an interval for its true value."""
        return self.study.recommendation


def _to_limit(value: Any, name: str) -> float | None:
    """None for no limit, which infinity also means."""
    limit = math.inf if value is None else to_number(value, name)
    return None if limit == math.inf else limit


def list_sources(warm_start: Any) -> list[Study | Path]:
    """The studies and the paths of stores that a `warm_start` argument names."""
    is_one = isinstance(warm_start, str | bytes) or not isinstance(warm_start, Iterable)
    sources = []
    for source in [] if warm_start is None else [warm_start] if is_one else warm_start:
        source = source.study if isinstance(source, Result) else source
        if not isinstance(source, Study | str | PathLike):
            raise TypeError(
                f"`warm_start` takes studies and paths of stores, not {describe(source)}"
            )
        sources.append(source)
    return sources

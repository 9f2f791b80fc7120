"""A whole run in one call."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypedDict, Unpack

from fobo._core import StoreError
from fobo._objective import Jac
from fobo._params import Known, Params, SpaceLike
from fobo._study import Derivatives, Goal, Kernel, Method, Path, Result, Source, Study
from fobo._trial import Trial


class RunOptions(TypedDict, total=False):
    """The keywords that go to `Study.optimize`."""

    cost_budget: float | None
    max_paused: int
    jac: Jac
    time_limit: float | None
    target: float | None
    gtol: float | None
    ftol: float | None
    workers: int | None
    executor: Any
    catch: type[Exception] | tuple[type[Exception], ...]
    callback: Callable[[Study, Trial], object] | None
    progress: bool


class Options(RunOptions, total=False):
    """The keywords of `minimize` and `maximize`."""

    x0: Params
    jvp: bool
    objectives: int
    method: Method
    seed: int | None
    store: Path | None
    subject_to: Known | Iterable[Known]
    max_steps: int | None
    time_as_cost: bool
    warm_start: "Source | Iterable[Source] | None"
    fixed: Mapping[str, Any] | None
    repeats: bool
    share: float | None
    kernel: Kernel | None
    derivatives: Derivatives


_interrupted_studies: list[Study] = []


def minimize(
    fun: Callable[..., Any],
    space: SpaceLike,
    *,
    budget: int | None = None,
    **options: Unpack[Options],
) -> Result:
    """Finds the lowest value of `fun`.

    An exception or Ctrl-C ends the run at once. The finished trials are then in `last_study()`,
    and a run that resumes from them retries the unfinished ones.

    Args:
        fun: Takes a point, and returns a number, `Residuals` or an `Outcome`. NaN makes a failed
            trial. A generator yields such a value after each step, and is closed early if it is
            unpromising. Its result is what it returns, or else the best value that it yielded.
        space: A box of (low, high) pairs, in which a point is an array. Or a dict of `Float`,
            `Int`, `Choice`, `Fidelity` and constants, or `Candidates`, in which it is a dict.
        budget: How many trials the study should hold in all. A run needs `budget`, `cost_budget`
            or `time_limit`, and ends at the first that it reaches.
        cost_budget: The total cost of the study's trials. A trial costs what its `Outcome` says,
            or its seconds with `time_as_cost`, or else its steps times its fidelity's cost.
        max_paused: How many unpromising trials may wait to be resumed, instead of being pruned at
            once. A paused generator holds its model in memory.
        jac: True if `fun` returns `(value, gradient)`, or a function that returns the gradient.
        jvp: True if `fun(x, direction)` returns `(value, slope)`.
        objectives: How many values `fun` returns, up to four.
        x0: A point to try first, or a list of them. Open bounds need one, and so does a predicate
            with a tiny region. One that violates a `Linear` constraint is projected onto it.
            The parameters that it omits take their defaults, or else are proposed.
        time_limit: Seconds after which no trial begins.
        target: A value that is good enough to stop at.
        gtol: Stop once `Result.optimality` is at most this. It needs gradients.
        ftol: Stop once local steps change the best value by at most this fraction.
        workers: How many trials run at once: on threads, unless there is an executor.
        executor: A `concurrent.futures` executor, a Dask `Client` or the module `ray`. It is kept
            full, unless `workers` is given.
        catch: Exceptions of `fun` that make a failed trial and do not end the run.
        callback: Called as `callback(study, trial)` after each trial. Returning True ends the run.
        progress: Whether to show a progress bar, in a terminal or a notebook.
        max_steps, time_as_cost, warm_start, fixed: As in `Study`.
        method, seed, store, subject_to, repeats, share, kernel, derivatives: As in `Study`.

    Raises:
        NoResult: If no trial succeeded.
    """
    return _optimize("minimize", fun, space, budget, dict(options))


def maximize(
    fun: Callable[..., Any],
    space: SpaceLike,
    *,
    budget: int | None = None,
    **options: Unpack[Options],
) -> Result:
    """Finds the highest value of `fun`. The arguments are those of `minimize`."""
    return _optimize("maximize", fun, space, budget, dict(options))


def last_study() -> Study:
    """The study of the latest `minimize` or `maximize` that an exception or Ctrl-C ended."""
    if not _interrupted_studies:
        raise LookupError("no run has been ended by an exception")
    return _interrupted_studies[0]


def _optimize(
    goal: Goal,
    fun: Callable[..., Any],
    space: SpaceLike,
    budget: int | None,
    options: dict[str, Any],
) -> Result:
    if unknown := options.keys() - Options.__annotations__.keys():
        raise TypeError(f"{goal}() got an unexpected keyword argument {unknown.pop()!r}")
    run = {key: options.pop(key) for key in RunOptions.__annotations__ if key in options}
    goals, directional = [goal] * options.pop("objectives", 1), options.pop("jvp", False)
    study = Study(space, goals=goals, directional=directional, _is_deferred=True, **options)
    try:
        return study.optimize(fun, budget=budget, **run)
    except BaseException as error:
        _interrupted_studies[:] = [study]
        error.add_note("The trials that finished are in fobo.last_study().")
        if isinstance(error, StoreError):
            error.add_note("Its commit() retries the write, and save_as(path) makes a new store.")
        raise

"""Evaluates trials where the objective runs, step by step if it is a generator."""

import contextlib
from collections.abc import Callable, Generator, Iterator
from contextvars import ContextVar, copy_context
from dataclasses import replace
from typing import Any, Literal, NamedTuple, TypeAlias

from fobo import _core
from fobo._objective import CONSTANT_NAMES, Objective
from fobo._outcome import Outcome
from fobo._trial import Trial, TrialLink

Reporter: TypeAlias = Callable[[int, int, float | Outcome], "_core.Decision"]
"""Takes a trial's number, a step and its value to the run, and returns the run's decision."""
Catch: TypeAlias = tuple[type[Exception], ...]


class Completion(NamedTuple):
    """How a call of the objective ended. "suspended" keeps a generator, and "paused" does not."""

    kind: Literal["returned", "finished", "stopped", "suspended", "paused", "failed", "lost"]
    outcome: Outcome | None = None
    failure: str = ""


_CURRENT_EVALUATION: ContextVar["_Evaluation"] = ContextVar("CURRENT_EVALUATION")


def get_current_trial() -> Trial:
    """The trial that the calling objective evaluates, also on a worker in another process.

    It has the trial's `number`, `seed` and `directory`, and its `report` and `should_prune`. A
    thread that the objective starts needs the trial passed to it.

    Raises:
        LookupError: If no objective is running on this thread.
    """
    if (evaluation := _CURRENT_EVALUATION.get(None)) is None:
        raise LookupError("get_current_trial() must be called inside an objective that fobo runs")
    return replace(evaluation.trial, _link=evaluation)


class Evaluator:
    """Evaluates the trials of one run in this process, and holds their paused generators."""

    def __init__(self, objective: Objective, catch: Catch, report: Reporter) -> None:
        self._objective, self._catch, self._report = objective, catch, report
        self._suspended: dict[int, _Evaluation] = {}
        self._is_closed = False

    @property
    def has_generators(self) -> bool:
        """Whether it holds a paused generator."""
        return bool(self._suspended)

    def evaluate(self, trial: Trial) -> Completion:
        """Continues the trial's generator if it is here, and otherwise calls the objective."""
        evaluation = self._suspended.pop(trial.number, None)
        evaluation = evaluation or _Evaluation(self._objective, trial, self._report)
        try:
            completion = evaluation.context.run(evaluation.run)
        except self._catch as error:
            if error is evaluation.report_error:
                raise
            return Completion("failed", failure=f"{type(error).__name__}: {error}")
        if completion.kind == "suspended":
            self._suspended[trial.number] = evaluation
            if self._is_closed:
                self.discard(trial.number)
        return completion

    def discard(self, number: int) -> None:
        """Closes the paused generator of a trial that has ended, if it is here."""
        if evaluation := self._suspended.pop(number, None):
            with contextlib.suppress(*self._catch):
                evaluation.context.run(evaluation.close)

    def close(self) -> None:
        """Closes every paused generator, even if one of them raises."""
        self._is_closed = True
        with contextlib.ExitStack() as stack:
            for number in list(self._suspended):
                stack.callback(self.discard, number)


class _Evaluation(TrialLink):
    """One call of the objective. Its methods run in its own `context`, on any thread."""

    def __init__(self, objective: Objective, trial: Trial, report: Reporter) -> None:
        self._objective, self.trial, self._report = objective, trial, report
        self.context = copy_context()
        self.report_error: Exception | None = None
        """An error of the run inside a report, to which `catch` does not apply."""
        self._values: Iterator[Any] | None = None
        self._last_step: int | None = None
        self._decision: _core.Decision = "continue"
        self._is_told_to_stop = self._is_closed = False

    def run(self) -> Completion:
        token = _CURRENT_EVALUATION.set(self)
        CONSTANT_NAMES.set(self._objective.constant_names)
        try:
            completion = self._call_objective() if self._values is None else self._iterate()
            if completion.kind != "suspended":
                self.close()
            return completion
        except BaseException:
            self.close()
            raise
        finally:
            # The context would otherwise form a cycle with this object.
            _CURRENT_EVALUATION.reset(token)

    def close(self) -> None:
        self._is_closed = True
        if isinstance(self._values, Generator):
            token = _CURRENT_EVALUATION.set(self)
            try:
                self._values.close()
            finally:
                _CURRENT_EVALUATION.reset(token)

    def report(self, trial: Trial, value: Any, step: int | None) -> None:
        if self._is_closed:  # as in the `finally` block of a pruned generator
            return
        step = (self._last_step or 0) + 1 if step is None else step
        try:
            self._decision = self._report(trial.number, step, self._objective.parse_report(value))
        except Exception as error:
            self.report_error = error
            raise
        self._last_step, self._is_told_to_stop = step, False

    def should_prune(self, trial: Trial) -> bool:
        self._is_told_to_stop = self._decision != "continue"
        return self._is_told_to_stop

    def _call_objective(self) -> Completion:
        returned = self._objective.call(self.trial.params, self.trial.direction)
        if not isinstance(returned, Iterator):
            return self._complete(returned)
        self._values = returned
        return self._iterate()

    def _iterate(self) -> Completion:
        assert self._values is not None
        while True:
            try:
                value = next(self._values)
            except StopIteration as end:
                if end.value is None and self._last_step is None:
                    return Completion("failed", failure="the generator yielded no value")
                return self._complete(end.value)
            self.report(self.trial, value, None)
            if self._decision != "continue":
                return Completion("suspended" if self._decision == "pause" else "stopped")

    def _complete(self, returned: Any) -> Completion:
        if self._is_told_to_stop:
            return Completion("paused" if self._decision == "pause" else "stopped")
        if returned is None and self._last_step is not None:
            return Completion("finished")
        return Completion("returned", self._objective.parse_result(returned, self.trial.params))

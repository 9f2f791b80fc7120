"""Connects the core's run, which decides what happens next, to the workers that do it."""

import contextlib
from collections.abc import Callable
from concurrent.futures import CancelledError
from typing import Any

from fobo import _core
from fobo._evaluation import Catch, Completion, Evaluator, Reporter
from fobo._executors import create_pool
from fobo._objective import Objective
from fobo._outcome import Outcome
from fobo._pool import MAX_PLACEHOLDER_COUNT
from fobo._trial import StudyLink, Trial
from fobo._workers import InlineWorker, ThreadWorkers, Workers


class Loop:
    """Evaluates the trials of one run, and records their results.

    Args:
        callback: Called with each trial that has ended. A true value stops the run.
        update_progress: Called whenever the progress may have changed.
    """

    def __init__(
        self,
        link: StudyLink,
        run: _core.Run,
        callback: Callable[[Trial], object] | None,
        update_progress: Callable[[], None],
        executor: Any,
        worker_count: int | None,
    ) -> None:
        self._link, self._run, self._callback = link, run, callback
        self._update_progress, self._worker_count = update_progress, worker_count
        self._is_inline = executor is None and worker_count in (None, 1)
        self._pool = create_pool(executor)
        self._running: set[int] = set()
        self._is_stopping = self._is_closed = False

    def run_trials(self, objective: Objective, catch: Catch, can_pause: bool) -> tuple[str, str]:
        """Runs to the end, and returns the name of the ending with a sentence on it."""
        workers = self._create_workers(objective, catch, can_pause)
        try:
            while not (ending := self._start_trials(workers)):
                for event in workers.take_events(_core.POLL_INTERVAL):
                    self._notify_end(self._record_event(*event))
                self._update_progress()
        except BaseException as error:
            # The exception that is propagating is the one to report.
            with contextlib.suppress(Exception):
                self._collect_results(workers, should_wait=isinstance(error, _core.StoreError))
            with contextlib.suppress(Exception):
                self._close_workers(workers)
            raise
        self._close_workers(workers)
        for event in workers.take_events(0):  # the exception of a late `finally` block
            self._record_event(*event)
        return ending

    def _create_workers(self, objective: Objective, catch: Catch, can_pause: bool) -> Workers:
        if not self._pool.is_local:
            from fobo._remote import RemoteWorkers

            return RemoteWorkers(self._pool, objective, catch, self._report_step, can_pause)
        report: Reporter = self._report_inline if self._is_inline else self._report_step
        evaluator = Evaluator(objective, catch, report)
        return InlineWorker(evaluator) if self._is_inline else ThreadWorkers(evaluator, self._pool)

    def _start_trials(self, workers: Workers) -> tuple[str, str] | None:
        """Gives each free worker a trial. Returns the ending once the run is done."""
        # Called also with a `worker_count`, because it detects a disconnected cluster.
        capacity = self._pool.get_capacity()
        capacity = self._worker_count or max(1, capacity)
        while has_free_worker := len(self._running) - workers.count_waiting_trials() < capacity:
            match self._run.step():
                case ("evaluate", trial):
                    workers.start(self._link.decode_trial(trial))
                    self._running.add(trial["number"])
                case ("discard", trial):
                    workers.discard(trial["number"])
                    self._notify_end(trial)
                case ("done", ending):
                    return ending
                case _:
                    break
        if not self._pool.is_local:
            can_grow = self._worker_count is None and not (has_free_worker or self._is_stopping)
            self._pool.set_demand(self._count_unclaimed_trials() if can_grow else 0)
        return None

    def _count_unclaimed_trials(self) -> int:
        done, total, unit, _ = self._run.get_progress()
        if unit != "trials" or total is None:
            return MAX_PLACEHOLDER_COUNT
        return max(0, int(total - done) - len(self._running))

    def _report_step(self, number: int, step: int, value: float | Outcome) -> "_core.Decision":
        """Runs on any thread."""
        if self._is_closed:
            raise CancelledError("the run has ended")
        return self._run.report(number, step, self._link.encode_report(value))

    def _report_inline(self, number: int, step: int, value: float | Outcome) -> "_core.Decision":
        self._update_progress()
        return self._report_step(number, step, value)

    def _record_event(self, number: int, result: Completion | BaseException) -> "_core.Trial":
        self._running.discard(number)
        if isinstance(result, BaseException):
            raise result
        kind, outcome, failure = result
        encoded = None if outcome is None else self._link.encode_outcome(outcome)
        return self._run.finish(number, kind, encoded, failure)

    def _notify_end(self, trial: "_core.Trial") -> None:
        self._link.emit_warnings()
        has_ended = trial["state"] != "running"
        if has_ended and self._callback and self._callback(self._link.decode_trial(trial)):
            self._is_stopping = True
            self._run.stop()

    def _collect_results(self, workers: Workers, should_wait: bool) -> None:
        """Records the results that are ready when an exception ends the run.

        After a failed write it waits for the running trials, whose results the study keeps.
        """
        self._pool.set_demand(0)
        while True:
            should_wait = should_wait and bool(self._running)
            for event in workers.take_events(_core.POLL_INTERVAL if should_wait else 0):
                with contextlib.suppress(BaseException):
                    self._record_event(*event)
            if not should_wait:
                return
            self._pool.get_capacity()

    def _close_workers(self, workers: Workers) -> None:
        self._is_closed = True
        with contextlib.closing(workers):
            self._pool.set_demand(0)

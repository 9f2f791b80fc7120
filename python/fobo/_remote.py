"""Workers in other processes, which send their reports to the run through a channel.

A task evaluates one trial and returns its completion. A task that holds a paused generator stays
alive, since a generator cannot move: it requests further trials until it holds none. It also takes
over the trials of tasks that have not started, since those may be waiting for its worker.
"""

import contextlib
import itertools
import pickle
import threading
import uuid
from collections import deque
from concurrent.futures import CancelledError, Future, wait
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from fobo import _core
from fobo._channel import Endpoint
from fobo._evaluation import Catch, Completion, Evaluator, Reporter
from fobo._objective import Objective
from fobo._outcome import Outcome
from fobo._pool import Pool
from fobo._trial import Trial
from fobo._workers import Workers


@dataclass(eq=False)
class _TaskState:
    """What the run knows of a task."""

    trials: deque[Trial]
    """The first is running or is the next to be sent. The others wait to be resumed."""
    future: "Future[Completion | None] | None" = None
    suspended: set[int] = field(default_factory=set)
    discards: list[int] = field(default_factory=list)
    """The generators to close, which go with the next response."""
    execution_id: str | None = None
    """Set by its first request."""


class RemoteWorkers(Workers):
    """The tasks of an executor."""

    def __init__(
        self, pool: Pool, objective: Objective, catch: Catch, report: Reporter, can_pause: bool
    ) -> None:
        super().__init__()
        self._pool, self._objective, self._catch, self._report = pool, objective, catch, report
        self._can_pause = can_pause
        self._tasks: dict[int, _TaskState] = {}
        self._task_ids = itertools.count()
        self._condition = threading.Condition()
        self._channel = pool.open_channel(self._handle_request)

    def count_waiting_trials(self) -> int:
        with self._condition:
            return sum(len(task.trials) - 1 for task in self._tasks.values() if task.trials)

    def start(self, trial: Trial) -> None:
        with self._condition:
            tasks = self._tasks.values()
            holders = (task for task in tasks if trial.number in task.suspended)
            idle_tasks = (task for task in tasks if task.suspended and not task.trials)
            if task := next(itertools.chain(holders, idle_tasks), None):
                task.suspended.discard(trial.number)
                task.trials.append(trial)
                self._condition.notify_all()
                return
            task_id, task = next(self._task_ids), _TaskState(deque([trial]))
            self._tasks[task_id] = task
        # A task that requests its first trial too leaves that free to be taken over.
        first_trial = None if self._can_pause else trial
        arguments = self._channel.endpoint, task_id, self._objective, self._catch, first_trial
        task.future = self._pool.submit(partial(_run_task, *arguments))
        task.future.add_done_callback(partial(self._end_task, task_id))

    def discard(self, number: int) -> None:
        with self._condition:
            for task in self._tasks.values():
                if number in task.suspended:
                    task.suspended.remove(number)
                    task.discards.append(number)
                    self._condition.notify_all()

    def close(self) -> None:
        with self._condition:
            tasks = self._tasks.values()
            futures = [(t.future, bool(t.trials) or not t.execution_id) for t in tasks if t.future]
            for task in tasks:
                task.discards += task.suspended
                task.suspended.clear()
            self._condition.notify_all()
        try:
            for future, is_busy in futures:
                if is_busy:
                    future.cancel()
            # An idle task only runs the `finally` blocks of its generators.
            idle_futures = [future for future, is_busy in futures if not is_busy]
            while wait(idle_futures, _core.POLL_INTERVAL).not_done:
                self._pool.get_capacity()
                idle_futures = [future for future in idle_futures if not future.done()]
        finally:
            with self._condition:
                self._tasks.clear()
                self._condition.notify_all()
            self._channel.close()

    def _end_task(self, task_id: int, future: "Future[Completion | None]") -> None:
        with self._condition:
            task = self._tasks.pop(task_id, None)
            self._condition.notify_all()
        if task is None:
            return
        numbers = [trial.number for trial in task.trials]
        if self._pool.is_task_lost(future):
            for number in numbers:
                self._events.put((number, Completion("lost")))
        elif (error := future.exception()) is not None:
            # A task without trials has raised in a `finally` block.
            for number in numbers or [-1]:
                self._events.put((number, error))
        elif completion := future.result():
            self._events.put((numbers[0], completion))

    def _handle_request(self, request: bytes) -> bytes:
        """Runs on a thread of the channel, and may block. An exception is the response too."""
        try:
            return self._channel.endpoint.serialize(self._respond(*pickle.loads(request)))
        except Exception as error:
            return self._channel.endpoint.serialize(error)

    def _respond(
        self, task_id: int, execution_id: str, message: Any
    ) -> "tuple[_core.Decision | Trial | None, list[int]]":
        with self._condition:
            task = self._tasks.get(task_id)
            # Dask reruns the task of a dead worker, which has lost its generators.
            if task is None or task.execution_id not in (None, execution_id):
                raise CancelledError("the run no longer expects this task")
            task.execution_id = execution_id
            if message is None or isinstance(message, Completion):
                return self._wait_for_trial(task_id, task, message)
            discards, task.discards = task.discards, []
        return self._report(*message), discards

    def _wait_for_trial(
        self, task_id: int, task: _TaskState, completion: Completion | None
    ) -> tuple[Trial | None, list[int]]:
        if completion is not None:
            number = task.trials.popleft().number
            if completion.kind == "suspended":
                task.suspended.add(number)
            self._events.put((number, completion))
        for other in self._tasks.values():
            if task.suspended and not task.trials and other.execution_id is None:
                task.trials, other.trials = other.trials, task.trials
        self._condition.wait_for(
            lambda: task.trials or task.discards or not task.suspended or task_id not in self._tasks
        )
        if task_id not in self._tasks:
            raise CancelledError("the run no longer expects this task")
        discards, task.discards = task.discards, []
        return (task.trials[0] if task.trials else None), discards


def _run_task(
    endpoint: Endpoint, task_id: int, objective: Objective, catch: Catch, first_trial: Trial | None
) -> Completion | None:
    """Runs on the worker, so that `catch` never applies to an error of the executor."""
    execution_id, lock = uuid.uuid4().hex, threading.Lock()

    def send_request(message: Any) -> Any:
        with lock:
            response = pickle.loads(call(endpoint.serialize((task_id, execution_id, message))))
        if isinstance(response, Exception):
            raise response
        for number in response[1]:
            evaluator.discard(number)
        return response[0]

    def report(number: int, step: int, value: float | Outcome) -> Any:
        return send_request((number, step, value))

    evaluator = Evaluator(objective, catch, report)
    with endpoint.connect() as call, contextlib.closing(evaluator):
        trial = first_trial or send_request(None)
        completion = evaluator.evaluate(trial) if trial else None
        while evaluator.has_generators:
            trial = send_request(completion)
            completion = evaluator.evaluate(trial) if trial else None
        return completion

"""The workers of a run: this thread, other threads, or other processes."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import partial
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, TypeAlias

from fobo._evaluation import Completion, Evaluator
from fobo._trial import Trial

if TYPE_CHECKING:
    from concurrent.futures import Future

    from fobo._pool import Pool

Event: TypeAlias = tuple[int, Completion | BaseException]
"""A trial's number with its completion, or with an exception that ends the run."""


class Workers(ABC):
    """Evaluates trials, and queues their completions for the run's loop."""

    def __init__(self) -> None:
        self._events: SimpleQueue[Event] = SimpleQueue()

    @abstractmethod
    def start(self, trial: Trial) -> None:
        """Begins or resumes the evaluation of `trial`."""

    @abstractmethod
    def discard(self, number: int) -> None:
        """Closes the paused generator of a trial that has ended."""

    @abstractmethod
    def close(self) -> None:
        """Cancels the running trials without waiting, and closes the paused generators."""

    def count_waiting_trials(self) -> int:
        """How many started trials occupy no worker, because theirs is busy with another."""
        return 0

    def take_events(self, timeout: float) -> Iterator[Event]:
        """Yields the queued events, after waiting up to `timeout` seconds for the first."""
        with contextlib.suppress(Empty):
            yield self._events.get(timeout=timeout)
        # Bounded, so that quick workers cannot keep the loop from its other work.
        for _ in range(self._events.qsize()):
            yield self._events.get_nowait()


class InlineWorker(Workers):
    """The calling thread."""

    def __init__(self, evaluator: Evaluator) -> None:
        super().__init__()
        self._evaluator = evaluator

    def start(self, trial: Trial) -> None:
        self._events.put((trial.number, self._evaluator.evaluate(trial)))

    def discard(self, number: int) -> None:
        self._evaluator.discard(number)

    def close(self) -> None:
        self._evaluator.close()


class ThreadWorkers(InlineWorker):
    """Threads of this process. Any of them may continue a paused generator."""

    def __init__(self, evaluator: Evaluator, pool: "Pool") -> None:
        super().__init__(evaluator)
        self._pool = pool
        self._tasks: dict[int, Future[Completion]] = {}

    def start(self, trial: Trial) -> None:
        task = self._pool.submit(partial(self._evaluator.evaluate, trial))
        self._tasks[trial.number] = task
        task.add_done_callback(partial(self._queue_result, trial.number))

    def close(self) -> None:
        for task in self._tasks.copy().values():
            task.cancel()
        super().close()

    def _queue_result(self, number: int, task: "Future[Completion]") -> None:
        del self._tasks[number]
        result = Completion("lost") if self._pool.is_task_lost(task) else task.exception()
        self._events.put((number, task.result() if result is None else result))

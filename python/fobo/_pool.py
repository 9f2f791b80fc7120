"""Where parallel trials run: on threads, or on the user's executor."""

import os
import threading
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fobo._channel import Channel, Handler

Task = Callable[[], Any]

# The most placeholder tasks in a cluster's queue. A cluster grows by at most this many slots at a
# time, so it does not start far more workers than the trials in progress can occupy.
MAX_PLACEHOLDER_COUNT = 16


class Pool(ABC):
    """What the run loop needs of an executor."""

    is_local = True
    """Whether its tasks run on threads of this process."""

    @abstractmethod
    def submit(self, task: Task) -> Future[Any]:
        """Starts `task`."""

    @abstractmethod
    def get_capacity(self) -> int:
        """Returns the number of tasks that can run now. Raises if the cluster is disconnected."""

    def is_worker_lost(self, error: BaseException) -> bool:
        """Whether `error` means that the task was interrupted and the pool can retry it."""
        return isinstance(error, CancelledError)

    def is_task_lost(self, task: Future[Any]) -> bool:
        """Whether a task that is done was cancelled or lost its worker."""
        error = CancelledError() if task.cancelled() else task.exception()
        return error is not None and self.is_worker_lost(error)

    def open_channel(self, handle: "Handler") -> "Channel":
        """Opens the channel through which tasks in other processes call `handle`."""
        from fobo._channel import SocketChannel

        return SocketChannel(handle)

    def set_demand(self, task_count: int) -> None:  # noqa: B027
        """Tells an autoscaler that `task_count` more tasks could run.

        Autoscalers react to queued tasks. A queued trial would be stale when it starts, and could
        start after the time limit, so clusters queue placeholders that evaluate nothing.
        """


class ThreadPool(Pool):
    """A daemon thread for each task, since `ThreadPoolExecutor` would outlive a Ctrl-C."""

    def submit(self, task: Task) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_running_or_notify_cancel()

        def resolve_future() -> None:
            try:
                future.set_result(task())
            except BaseException as error:
                future.set_exception(error)

        threading.Thread(target=resolve_future, daemon=True).start()
        return future

    def get_capacity(self) -> int:
        return 1


class ExecutorPool(Pool):
    """A `concurrent.futures.Executor`."""

    def __init__(self, executor: Executor) -> None:
        self._executor, self.is_local = executor, isinstance(executor, ThreadPoolExecutor)

    def submit(self, task: Task) -> Future[Any]:
        future = self._executor.submit(evaluate_trial, task, uuid.uuid4().hex)
        if not isinstance(future, Future):
            raise TypeError(f"`executor.submit` must return a Future, got {future!r}")
        return future

    def get_capacity(self) -> int:
        # The standard library's executors have no public accessor for their size.
        return getattr(self._executor, "_max_workers", None) or os.cpu_count() or 1


def evaluate_trial(task: Task, call_id: str) -> Any:
    """Runs on the worker. A unique `call_id` keeps a caching executor from merging equal calls."""
    return task()

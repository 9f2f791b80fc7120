"""A Dask `Client` as the pool of a run."""

import contextlib
import uuid
from collections.abc import Iterator
from concurrent.futures import CancelledError
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import Any

import cloudpickle
from distributed import Client, KilledWorker, Status, get_worker

from fobo._channel import Channel, Endpoint, Handler, start_daemon_thread
from fobo._pool import MAX_PLACEHOLDER_COUNT, ExecutorPool, evaluate_trial

# The seconds between a waiting task's checks of whether it has been cancelled.
CANCELLATION_POLL_INTERVAL = 0.2

_response_queues: dict[str, SimpleQueue[bytes]] = {}
"""On a worker, where each of its tasks waits for responses."""


class DaskPool(ExecutorPool):
    """A Dask `Client`."""

    def __init__(self, client: Client) -> None:
        if client.asynchronous:
            raise TypeError("`executor` must be a synchronous Dask Client, got an asynchronous one")
        super().__init__(client.get_executor(pure=False))
        self._client = client
        self._placeholders: list[Any] = []

    def get_capacity(self) -> int:
        return sum(self._client.nthreads().values())

    def is_worker_lost(self, error: BaseException) -> bool:
        return isinstance(error, KilledWorker) or super().is_worker_lost(error)

    def open_channel(self, handle: Handler) -> Channel:
        return _DaskChannel(self._client, handle)

    def set_demand(self, task_count: int) -> None:
        # No worker has this resource, so a placeholder never runs. It shares the trials' function,
        # so the scheduler assigns it their duration. Dropping its future removes it.
        options = {"resources": {"fobo-placeholder": 1}, "pure": False}
        task_count = min(task_count, MAX_PLACEHOLDER_COUNT)
        self._placeholders = [f for f in self._placeholders[:task_count] if not f.done()]
        while len(self._placeholders) < task_count:
            self._placeholders.append(self._client.submit(evaluate_trial, None, "", **options))


class _DaskChannel(Channel):
    """Requests are events of a topic, and responses are calls on the worker.

    Both go through the scheduler, so workers need no route to the client.
    """

    def __init__(self, client: Client, handle: Handler) -> None:
        self._client, self._handle, self._topic = client, handle, f"fobo-{uuid.uuid4().hex}"
        self.endpoint = _DaskEndpoint(self._topic)
        # The subscriber runs on the client's event loop, which must not block.
        client.subscribe_topic(self._topic, lambda e: start_daemon_thread(self._respond, *e[1]))

    def close(self) -> None:
        if self._client.status == "running":
            self._client.unsubscribe_topic(self._topic)

    def _respond(self, worker_address: str, queue_id: str, request: bytes) -> None:
        response = self._handle(request)
        # The run learns of a dead worker or a closed client from its futures.
        with contextlib.suppress(Exception):
            self._client.run(_deliver_response, queue_id, response, workers=[worker_address])


@dataclass(frozen=True)
class _DaskEndpoint(Endpoint):
    topic: str

    @contextlib.contextmanager
    def connect(self) -> Iterator[Handler]:
        worker, queue_id = get_worker(), uuid.uuid4().hex
        key, queue = worker.get_current_task(), _response_queues.setdefault(queue_id, SimpleQueue())

        def is_task_executing() -> bool:
            task = worker.state.tasks.get(key)
            is_closed = worker.status in (Status.closing, Status.closed, Status.failed)
            return task is not None and task.state != "cancelled" and not is_closed

        def call(request: bytes) -> bytes:
            worker.log_event(self.topic, (worker.address, queue_id, request))
            while is_task_executing():
                with contextlib.suppress(Empty):
                    return queue.get(timeout=CANCELLATION_POLL_INTERVAL)
            raise CancelledError("the task was cancelled")

        try:
            yield call
        finally:
            del _response_queues[queue_id]

    def serialize(self, message: Any) -> bytes:
        return bytes(cloudpickle.dumps(message))


def _deliver_response(queue_id: str, response: bytes) -> None:
    if queue := _response_queues.get(queue_id):
        queue.put(response)

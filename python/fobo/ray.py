"""Ray behind the interface of `concurrent.futures`."""

import asyncio
import contextlib
import functools
import itertools
import time
import uuid
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import CancelledError, Executor, Future
from dataclasses import dataclass
from typing import Any

import ray
from ray import cloudpickle, exceptions
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from fobo._channel import Channel, Endpoint, Handler, start_daemon_thread
from fobo._pool import MAX_PLACEHOLDER_COUNT, ExecutorPool

__all__ = ["RayExecutor"]

WORKER_LOST_ERRORS = (
    exceptions.LocalRayletDiedError,
    exceptions.NodeDiedError,
    exceptions.ObjectLostError,
    exceptions.OutOfMemoryError,
    exceptions.TaskCancelledError,
    exceptions.WorkerCrashedError,
)
# Placeholders finish whenever a slot is free. Renewing them at this interval in seconds costs
# little, and is more frequent than the autoscaler's polls, which come every 5 s.
PLACEHOLDER_INTERVAL = 1.0


class RayExecutor(Executor):
    """Runs each trial as a Ray task. `executor=ray` is short for one without options.

    Args:
        options: Those of `ray.remote`, such as `num_gpus=1`.
    """

    def __init__(self, **options: Any) -> None:
        # fobo retries a trial whose worker died, so Ray need not.
        self._options = {"max_retries": 0, **options}
        self._task = ray.remote(**self._options)(_call_function)

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        """Starts `fn`. Cancelling the future interrupts the task."""
        task, connection_id = self._task.remote(fn, args, kwargs), _get_connection_id()
        future: Future[Any] = Future()

        def copy_result(done: Future[Any]) -> None:
            if not future.set_running_or_notify_cancel():
                return
            if error := done.exception():
                future.set_exception(error)
            else:
                future.set_result(done.result())

        def cancel_task(_: Future[Any]) -> None:
            if future.cancelled() and connection_id == _get_connection_id():
                ray.cancel(task)

        future.add_done_callback(cancel_task)
        task.future().add_done_callback(copy_result)
        return future


class _RayPool(ExecutorPool):
    """A `RayExecutor` for the duration of one run."""

    def __init__(self, executor: RayExecutor) -> None:
        super().__init__(executor)
        options, self._connection_id = executor._options, _get_connection_id()
        if self._connection_id is None:
            raise RuntimeError("call ray.init() before passing Ray as `executor`")
        self._requirements = {
            "CPU": options.get("num_cpus", 1),
            "GPU": options.get("num_gpus"),
            "memory": options.get("memory"),
            **(options.get("resources") or {}),
        }
        # By default Ray would start a new process for each placeholder that requests a GPU.
        self._placeholder = ray.remote(**options | {"max_calls": 0})(_do_nothing)
        self._placeholders: list[Any] = []
        self._next_renewal_time = 0.0

    def get_capacity(self) -> int:
        # Ray never resolves the futures of a closed connection, so the run would wait forever.
        if self._connection_id != _get_connection_id():
            raise RuntimeError("Ray was shut down or restarted during the run")
        available, requirements = ray.cluster_resources(), self._requirements.items()
        return min((int(available.get(k, 0) / x) for k, x in requirements if x), default=1)

    def is_worker_lost(self, error: BaseException) -> bool:
        return isinstance(error, WORKER_LOST_ERRORS) or super().is_worker_lost(error)

    def open_channel(self, handle: Handler) -> Channel:
        return _RayChannel(handle)

    def set_demand(self, task_count: int) -> None:
        if self._connection_id != _get_connection_id():
            return
        task_count = min(task_count, MAX_PLACEHOLDER_COUNT)
        # Ray can abort the driver if a task is cancelled just as it is dispatched. Surplus
        # placeholders therefore finish once a slot is free, unless no node can run them.
        while len(self._placeholders) > task_count and self.get_capacity() == 0:
            ray.cancel(self._placeholders.pop())
        if task_count and time.monotonic() >= self._next_renewal_time:
            self._next_renewal_time = time.monotonic() + PLACEHOLDER_INTERVAL
            pending = self._placeholders
            if pending:
                pending = ray.wait(pending, num_returns=len(pending), timeout=0)[1]
            pending += [self._placeholder.remote() for _ in range(task_count - len(pending))]
            self._placeholders = pending


class _Relay:
    """The actor that passes requests from tasks to their runs, since a driver cannot be called."""

    def __init__(self) -> None:
        self._requests: dict[str, asyncio.Queue[tuple[int, bytes] | None]]
        self._requests = defaultdict(asyncio.Queue)
        self._responses: dict[int, asyncio.Future[bytes]] = {}
        self._closed_run_ids: set[str] = set()
        self._call_ids = itertools.count()

    async def call(self, run_id: str, request: bytes) -> bytes | None:
        """Returns the response, or None if the run has ended."""
        if run_id in self._closed_run_ids:
            return None
        call_id = next(self._call_ids)
        self._responses[call_id] = asyncio.get_running_loop().create_future()
        self._requests[run_id].put_nowait((call_id, request))
        return await self._responses[call_id]

    async def receive(self, run_id: str) -> tuple[int, bytes] | None:
        if (request := await self._requests[run_id].get()) is None:
            del self._requests[run_id]
        return request

    async def respond(self, call_id: int, response: bytes) -> None:
        if not (future := self._responses.pop(call_id)).done():
            future.set_result(response)

    async def close(self, run_id: str) -> None:
        self._closed_run_ids.add(run_id)
        self._requests[run_id].put_nowait(None)


@functools.lru_cache(maxsize=1)
def _get_relay(connection_id: tuple[str, str]) -> Any:
    """One relay for all runs of a connection. It dies with the driver, which ends waiting tasks."""
    driver_node = NodeAffinitySchedulingStrategy(connection_id[0], soft=True)
    options = {"num_cpus": 0, "max_concurrency": 10_000, "scheduling_strategy": driver_node}
    return ray.remote(**options)(_Relay).remote()


class _RayChannel(Channel):
    def __init__(self, handle: Handler) -> None:
        self._handle, self._run_id = handle, uuid.uuid4().hex
        self._connection_id = _get_connection_id()
        self._relay = _get_relay(self._connection_id)
        self.endpoint = _RayEndpoint(self._relay, self._run_id)
        self._receive_request()

    def close(self) -> None:
        self._call_relay("close", self._run_id)

    def _call_relay(self, method: str, *args: Any) -> Any:
        # After a shutdown, the call would start Ray again.
        is_connected = self._connection_id == _get_connection_id()
        return getattr(self._relay, method).remote(*args) if is_connected else None

    def _receive_request(self) -> None:
        if (request := self._call_relay("receive", self._run_id)) is not None:
            request.future().add_done_callback(lambda f: start_daemon_thread(self._respond, f))

    def _respond(self, received: Future[Any]) -> None:
        if received.exception():
            # The relay has died, which the tasks report. The next run starts another.
            _get_relay.cache_clear()
        elif call := received.result():
            self._receive_request()
            self._call_relay("respond", call[0], self._handle(call[1]))


@dataclass(frozen=True)
class _RayEndpoint(Endpoint):
    relay: Any
    run_id: str

    def connect(self) -> contextlib.AbstractContextManager[Handler]:
        return contextlib.nullcontext(self._call)

    def serialize(self, message: Any) -> bytes:
        return bytes(cloudpickle.dumps(message))

    def _call(self, request: bytes) -> bytes:
        # `ray.get` would release this task's CPU, for which Ray starts another worker process.
        response: bytes | None = self.relay.call.remote(self.run_id, request).future().result()
        if response is None:
            raise CancelledError("the run has ended")
        return response


def _get_connection_id() -> tuple[str, str] | None:
    if not ray.is_initialized():
        return None
    context = ray.get_runtime_context()
    return context.get_node_id(), context.get_job_id()


def _call_function(fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return fn(*args, **kwargs)


def _do_nothing() -> None:
    pass

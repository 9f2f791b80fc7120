"""Carries requests from a run's tasks to the run, and its responses back."""

import contextlib
import os
import pickle
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client, Listener
from typing import Any, TypeAlias

Handler: TypeAlias = Callable[[bytes], bytes]
"""Maps a request to its response, and may block."""


class Endpoint(ABC):
    """The tasks' end of a channel. It is pickled with each task."""

    @abstractmethod
    def connect(self) -> contextlib.AbstractContextManager[Handler]:
        """Provides the function that sends a request. A task that sends none costs nothing."""

    def serialize(self, message: Any) -> bytes:
        """Pickles `message` as the executor pickles its tasks."""
        return pickle.dumps(message)


class Channel(ABC):
    """The run's end, which calls its handler on other threads."""

    endpoint: Endpoint

    @abstractmethod
    def close(self) -> None:
        """Accepts no more requests."""


def start_daemon_thread(target: Callable[..., object], *args: Any) -> None:
    """Runs `target` on a thread that does not keep the program alive."""
    threading.Thread(target=target, args=args, daemon=True).start()


class SocketChannel(Channel):
    """An authenticated Unix socket or named pipe, for processes on this machine."""

    def __init__(self, handle: Handler) -> None:
        self._handle, self._key, self._is_closed = handle, os.urandom(32), False
        self._listener: Listener | None = None
        try:
            self._listener = Listener(backlog=128, authkey=self._key)
        except OSError as error:
            # As when TMPDIR is too long for a socket. An objective without reports needs none.
            self.endpoint = _SocketEndpoint(error, self._key)
        else:
            self.endpoint = _SocketEndpoint(self._listener.address, self._key)
            start_daemon_thread(self._accept_connections, self._listener)

    def close(self) -> None:
        self._is_closed = True
        if self._listener is not None:
            # Only a connection ends a blocked `accept`.
            with contextlib.suppress(OSError):
                Client(self._listener.address).close()
            self._listener.close()

    def _accept_connections(self, listener: Listener) -> None:
        while not self._is_closed:
            with contextlib.suppress(AuthenticationError, EOFError, OSError):
                start_daemon_thread(self._serve_connection, listener.accept())

    def _serve_connection(self, connection: Any) -> None:
        with connection, contextlib.suppress(EOFError, OSError):
            while True:
                connection.send_bytes(self._handle(connection.recv_bytes()))


@dataclass(frozen=True)
class _SocketEndpoint(Endpoint):
    address: Any
    """The listener's address, or the error that kept it from listening."""
    key: bytes

    @contextlib.contextmanager
    def connect(self) -> Iterator[Handler]:
        with contextlib.ExitStack() as stack:
            connection = None

            def call(request: bytes) -> bytes:
                nonlocal connection
                connection = connection or stack.enter_context(self._open_connection())
                connection.send_bytes(request)
                response: bytes = connection.recv_bytes()
                return response

            yield call

    def _open_connection(self) -> Any:
        try:
            if isinstance(self.address, OSError):
                raise self.address
            return Client(self.address, authkey=self.key)
        except OSError as error:
            raise ConnectionError(
                f"a worker cannot send its report to the run ({error}). For workers on other "
                "machines, `executor` must be a Dask Client or Ray"
            ) from error

"""Runs jobs in forked processes, so that a job's function may be a closure."""

import multiprocessing
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import Any

_worker_function: Callable


def parallel_map(function: Callable, jobs: Iterable[tuple], process_count: int) -> Iterator[Any]:
    """Yields `function(*job)` for each job, in order."""
    context = multiprocessing.get_context("fork")
    with ProcessPoolExecutor(process_count, context, _set_worker_function, (function,)) as pool:
        yield from pool.map(_run_job, jobs)


def run_in_subprocess(function: Callable, *args: object) -> Any:
    """Calls `function(*args)` in a new process, which isolates its memory and resource limits."""
    (result,) = parallel_map(function, [args], 1)
    return result


def _set_worker_function(function: Callable) -> None:
    global _worker_function
    _worker_function = function


def _run_job(job: tuple) -> Any:
    return _worker_function(*job)

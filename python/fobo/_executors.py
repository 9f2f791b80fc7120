"""Selects the pool for the `executor` argument."""

import sys
from concurrent.futures import Executor
from typing import Any

from fobo._pool import ExecutorPool, Pool, ThreadPool


def create_pool(executor: Any) -> Pool:
    """Wraps `executor`, or rejects it before any task is submitted."""
    # An object of an optional library exists only if that has been imported.
    distributed, ray = sys.modules.get("distributed"), sys.modules.get("ray")
    if executor is None:
        return ThreadPool()
    if distributed and isinstance(executor, distributed.Client):
        from fobo._dask import DaskPool

        return DaskPool(executor)
    if ray:
        from fobo.ray import RayExecutor, _RayPool

        if executor is ray or isinstance(executor, RayExecutor):
            return _RayPool(executor if isinstance(executor, RayExecutor) else RayExecutor())
    if isinstance(executor, Executor):
        return ExecutorPool(executor)
    # A `submit` method is not enough: submitit's returns jobs that cannot be awaited as futures.
    raise TypeError(
        "`executor` must be a concurrent.futures.Executor, a Dask Client or the module ray, "
        f"got {executor!r}"
    )

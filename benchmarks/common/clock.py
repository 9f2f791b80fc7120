"""Measures wall-clock time, which includes waits for the disk and for other processes."""

import time
from collections.abc import Callable


def measure_seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start

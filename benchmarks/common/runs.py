"""Runs a solver on problems of any type, and records its traces."""

import contextlib
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from common import traces
from common.problem import BaseRecorder, BudgetExhausted
from common.processes import parallel_map

SAVE_INTERVAL_SECONDS = 10  # compressing a large file takes longer than a cheap run


@dataclass(frozen=True)
class RunResult:
    improvements: traces.Run
    evaluation_count: int
    solver_seconds: float  # CPU time, excluding the objective's


def run_solver(problem: Any, solver: Callable, seed: int) -> RunResult:
    recorder: BaseRecorder = problem.create_recorder(seed)
    start = time.process_time()
    with contextlib.suppress(BudgetExhausted), warnings.catch_warnings(action="ignore"):
        solver(recorder, seed)
    solver_seconds = time.process_time() - start - recorder.objective_seconds
    return RunResult(recorder.improvements, recorder.count, solver_seconds)


def record_traces(
    problems: Sequence[Any],
    solver: Callable,
    seed_count: int,
    process_count: int,
    path: Path | None = None,
) -> traces.Traces:
    """One run per problem and seed. With `path`, adds the runs that this file lacks to it."""
    recorded = traces.load_traces(path) if path else {}
    jobs = [
        (index, seed)
        for seed in range(seed_count)
        for index, problem in enumerate(problems)
        if seed >= len(recorded.get(problem.name, []))
    ]
    results = parallel_map(
        lambda i, seed: run_solver(problems[i], solver, seed), jobs, process_count
    )
    saved_at = time.monotonic()
    try:
        for (index, _), result in zip(jobs, results, strict=True):
            recorded.setdefault(problems[index].name, []).append(result.improvements)
            if path and time.monotonic() - saved_at > SAVE_INTERVAL_SECONDS:
                traces.save_traces(path, recorded)
                saved_at = time.monotonic()
    finally:
        if path and jobs:
            traces.save_traces(path, recorded)
    return recorded

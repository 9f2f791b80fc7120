"""Checks the report's estimate against real random runs, and times the report.

python benchmarks/report_estimate.py calibration
python benchmarks/report_estimate.py cost
"""

import importlib
import itertools
import math
import time
import warnings
from collections.abc import Iterator
from typing import NamedTuple
from unittest import mock

import numpy as np
from common import tables, traces
from common.arguments import create_parser
from solvers.single_output import run_fobo, run_random

import fobo

SEEDS = {"gradient": 1, "bbob": 1, "tuning": 2, "tables": 5, "rough": 8, "yahpo": 2}
MAX_PARAMS = 10  # larger problems would take most of the time
RANDOM_RUN_COUNT = 101
CHANCES = (0, 0.25, 0.5, 0.75, 0.95, math.inf)
SIZES = ((60, 2), (10_000, 2), (10_000, 50), (500, 1000))


class Comparison(NamedTuple):
    """An estimate, beside what the recorded random runs say of the same study."""

    estimate: fobo.Advantage
    speedup: float
    needs: float


def run_study(task, seed: int) -> fobo.Study:
    """Runs the benchmarks' adapter, which does not return the study."""
    results, minimize = [], fobo.minimize
    with (
        mock.patch(
            "fobo.minimize", lambda *args, **options: results.append(minimize(*args, **options))
        ),
        warnings.catch_warnings(action="ignore"),
    ):
        run_fobo(task.create_recorder(seed), seed)
    return results[0].study


def compare_with_random(study: fobo.Study, random_runs: list) -> Comparison:
    values = [math.inf if trial.value is None else trial.value for trial in study.trials]
    study_curve, budget = np.minimum.accumulate(values), len(values)
    random = traces.compute_median_curve(random_runs, budget)

    def count_trials_to_reach(curve, level: float) -> int:
        return int(np.argmax(curve <= level)) + 1

    if study_curve[-1] < random[-1]:
        speedup = (
            count_trials_to_reach(random, random[-1])
            if is_plateau(random_runs, random[-1])
            else budget
        )
        speedup /= count_trials_to_reach(study_curve, random[-1])
    else:
        charged = (
            count_trials_to_reach(study_curve, study_curve[-1])
            if study_curve[-1] == random[-1]
            else budget
        )
        speedup = count_trials_to_reach(random, study_curve[-1]) / charged
    # Waits are geometric, so runs that never match the best still count towards their rate.
    waits = [next((n for n, value in run if value <= study_curve[-1]), None) for run in random_runs]
    hits = len(waits) - waits.count(None)
    needs = math.log(2) * sum(wait or budget for wait in waits) / hits if hits else math.inf
    return Comparison(study.advantage(), speedup, max(needs, 1))


def is_plateau(runs: list, level: float) -> bool:
    """Whether the level is a plateau, on which many runs end."""
    return sum(run[-1][1] == level for run in runs) > len(runs) / 10


def run_random_search(task, seed: int) -> list:
    recorder = task.create_recorder(seed)
    run_random(recorder, seed)
    return recorder.improvements


def run_suite(suite: str, instance: int, first_seed: int) -> Iterator[Comparison]:
    path = traces.PEER_DIRECTORY / f"{suite}-{instance}" / f"random{traces.SUFFIX}"
    recorded = traces.load_traces(path)
    for task in importlib.import_module(f"suites.{suite}").build_problems(instance):
        if len(task.params) <= MAX_PARAMS:
            random_runs = recorded.get(task.name) or [
                run_random_search(task, seed) for seed in range(RANDOM_RUN_COUNT)
            ]
            for seed in range(first_seed, first_seed + SEEDS[suite]):
                yield compare_with_random(run_study(task, seed), random_runs)


def format_fraction(flags: list[bool]) -> str:
    return f"{np.mean(flags):.0%}" if flags else ""


def summarize(name: str, runs: list[Comparison]) -> list[object]:
    estimated = [run for run in runs if run.estimate.speedup]
    ahead = [run for run in estimated if run.estimate.verdict == "ahead"]
    bounded = [run for run in runs if run.estimate.random_needs]
    return [
        name,
        len(runs),
        len(runs) - len(estimated),
        format_fraction(
            [r.estimate.speedup.low <= r.speedup <= r.estimate.speedup.high for r in estimated]
        ),
        format_fraction([run.speedup < run.estimate.speedup.low for run in estimated]),
        format_fraction([run.speedup > run.estimate.speedup.high for run in estimated]),
        traces.compute_geometric_mean(
            [run.estimate.speedup.median / run.speedup for run in estimated]
        ),
        float(np.median([r.estimate.speedup.high / r.estimate.speedup.low for r in estimated])),
        sum(run.speedup > 1 for run in estimated),
        len(ahead),
        sum(run.speedup <= 1 for run in ahead),
        format_fraction([run.needs >= run.estimate.random_needs for run in bounded]),
    ]


def measure_calibration(names: list[str], instance: int, first_seed: int) -> None:
    suites = {name: list(run_suite(name, instance, first_seed)) for name in names}
    all_runs = [run for runs in suites.values() for run in runs]
    header = ["Suite", "Runs", "Too few", "Covered", "Truth below", "Truth above"]
    header += [
        "Estimate / truth",
        "High / low",
        "Truly ahead",
        "Said ahead",
        "Wrongly",
        "Bound holds",
    ]
    tables.print_table(header, (summarize(*entry) for entry in {**suites, "all": all_runs}.items()))

    rows = []
    for low, high in itertools.pairwise(CHANCES):
        estimated = (run for run in all_runs if run.estimate.speedup)
        wins = [run.speedup > 1 for run in estimated if low <= run.estimate.chance < high]
        rows.append([f"{low:.0%} to {min(high, 1):.0%}", len(wins), format_fraction(wins)])
    tables.print_table(["Stated chance", "Runs", "Truly ahead"], rows)


def measure_cost() -> None:
    rows = []
    for trials, dim in SIZES:
        options = {"method": "sobol", "budget": trials, "seed": 0, "progress": False}
        study = fobo.minimize(np.linalg.norm, [(-1, 2)] * dim, **options).study
        start = time.process_time()
        size = len(study.report().encode())
        rows.append([trials, dim, tables.format_duration(time.process_time() - start), size / 1e6])
    tables.print_table(["Trials", "Parameters", "CPU time", "MB"], rows)


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("part", choices=["calibration", "cost"])
    parser.add_argument("--suites", nargs="+", choices=SEEDS, default=list(SEEDS))
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument(
        "--instance", type=int, default=1, help="other instances run random search anew"
    )
    arguments = parser.parse_args()
    if arguments.part == "cost":
        measure_cost()
    else:
        measure_calibration(arguments.suites, arguments.instance, arguments.first_seed)


if __name__ == "__main__":
    main()

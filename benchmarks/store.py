"""Times trials and reports beside Optuna's, on a store and in memory, and opens large stores.

Run it as `python benchmarks/store.py [DIRECTORY]`. The directory selects which disk is measured.
"""

import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import optuna
from common.clock import measure_seconds

import fobo

NAMES = [f"x{i}" for i in range(5)]
SPACE = {name: fobo.Float(0, 1) for name in NAMES}
ROUND_COUNT = 100
LARGE_TRIAL_COUNT = 10_000
EARLIER_CURVE_COUNT = 20
STEP_COUNT = 50

Action = Callable[[], object]


def create_fobo_study(path: Path | None) -> fobo.Study:
    return fobo.Study(SPACE, method="random", seed=0, store=path)


def create_optuna_study(path: Path | None) -> optuna.Study:
    """A study with Optuna's default pruner, the median rule."""
    sampler = optuna.samplers.RandomSampler(seed=0)
    return optuna.create_study(storage=path and f"sqlite:///{path}", sampler=sampler)


def ask_trial(study: fobo.Study | optuna.Study) -> tuple[Any, float]:
    """Returns a new trial and the value of its objective."""
    trial = study.ask()
    if isinstance(trial, optuna.Trial):
        return trial, sum(trial.suggest_float(name, 0, 1) for name in NAMES)
    return trial, sum(trial.params.values())


def run_trial(study: fobo.Study | optuna.Study, step_count: int = 0) -> None:
    trial, value = ask_trial(study)
    for step in range(1, step_count + 1):
        trial.report(value + 1 / step, step)
    study.tell(trial, value)


def prepare_trial(study: fobo.Study | optuna.Study, trial_count: int) -> Action:
    """One ask and one tell, on a study that already holds `trial_count` trials."""
    for _ in range(trial_count):
        run_trial(study)
    return partial(run_trial, study)


def measure_report(study: fobo.Study | optuna.Study) -> tuple[float, float]:
    """The mean wall and CPU seconds of `report` plus `should_prune` over one curve."""
    trial, value = ask_trial(study)

    def report_curve() -> None:
        for step in range(1, STEP_COUNT + 1):
            trial.report(value + 1 / step, step)
            trial.should_prune()

    wall, cpu = measure_times(report_curve)
    study.tell(trial, value)
    return wall / STEP_COUNT, cpu / STEP_COUNT


def measure_times(action: Action) -> tuple[float, float]:
    """The wall and CPU seconds of one call."""
    start = time.process_time()
    return measure_seconds(action), time.process_time() - start


def print_medians(cases: dict[str, Callable[[], tuple[float, float]]], round_count: int) -> None:
    """The cases are interleaved, so that they run under the same load."""
    rounds = [[case() for case in cases.values()] for _ in range(round_count)]
    for name, times in zip(cases, zip(*rounds, strict=True), strict=True):
        wall, cpu = (1000 * statistics.median(column) for column in zip(*times, strict=True))
        print(f"{name:58} {wall:9.3f} ms, {cpu:9.3f} ms of CPU", flush=True)


def compare_trials(directory: Path) -> None:
    large = create_fobo_study(directory / "large.db")
    points = [dict.fromkeys(NAMES, i / LARGE_TRIAL_COUNT) for i in range(LARGE_TRIAL_COUNT)]
    large.add_all((point, sum(point.values())) for point in points)
    actions = {
        "Optuna, ask and tell": prepare_trial(create_optuna_study(directory / "optuna.db"), 10),
        "fobo, ask and tell": prepare_trial(create_fobo_study(directory / "small.db"), 10),
        f"fobo, ask and tell after {LARGE_TRIAL_COUNT:,} trials": prepare_trial(large, 0),
    }
    print_medians({name: partial(measure_times, a) for name, a in actions.items()}, ROUND_COUNT)


def compare_reports(directory: Path) -> None:
    create_with_model = partial(fobo.Study, SPACE, seed=0, max_steps=STEP_COUNT)
    studies: dict[str, fobo.Study | optuna.Study] = {
        "Optuna, in memory": create_optuna_study(None),
        "fobo, in memory": create_with_model(),
        "Optuna, on a store": create_optuna_study(directory / "optuna-curves.db"),
        "fobo, on a store": create_with_model(store=directory / "curves.db"),
    }
    for study in studies.values():
        for _ in range(EARLIER_CURVE_COUNT):
            run_trial(study, STEP_COUNT)
    cases = {f"{name}, report and should_prune": study for name, study in studies.items()}
    print_medians({name: partial(measure_report, study) for name, study in cases.items()}, 5)


def compare_opening(directory: Path) -> None:
    """Opens a store with many trials, and one with a million reports."""
    study = create_fobo_study(directory / "reports.db")
    for _ in range(100):
        run_trial(study, 10_000)
    paths = {
        f"fobo, opening {LARGE_TRIAL_COUNT:,} trials": directory / "large.db",
        "fobo, opening 100 trials with 1,000,000 reports": directory / "reports.db",
    }
    actions: dict[str, Action] = {name: partial(create_fobo_study, p) for name, p in paths.items()}
    actions["fobo, ask and tell after 1,000,000 reports"] = prepare_trial(study, 0)
    print_medians({name: partial(measure_times, a) for name, a in actions.items()}, 5)


def main() -> None:
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    with tempfile.TemporaryDirectory(dir=sys.argv[1] if sys.argv[1:] else None) as directory:
        for compare in (compare_trials, compare_reports, compare_opening):
            compare(Path(directory))


if __name__ == "__main__":
    main()

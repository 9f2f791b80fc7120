"""Times every feature through Rust, Python and the command line, at a size and at ten times it.

cargo build --release --bin fobo --example features && python benchmarks/features.py

Each interface opens a copy of the same store and does the same job on it, in wall-clock time. The
objective is nearly free, but the command line starts `awk` for each trial.
"""

import argparse
import math
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
from common import tables
from common.clock import measure_seconds

import fobo
from fobo import Choice, Fidelity, Float, Int

RELEASE_DIRECTORY = Path(__file__).resolve().parents[1] / "target" / "release"
BOX = {f"p{i}": Float(-1, 1) for i in range(6)}
MIXED = BOX | {"rate": Float(1e-4, 1, log=True), "depth": Int(1, 12), "kind": Choice(range(5))}
CONDITIONAL = {"kind": Choice(range(4))} | {
    f"x{i}": Float(-1, 1, when={"kind": i % 4}) for i in range(12)
}
AWK = r"""
function wave(phase,  name, sum, count) {
    for (name in ENVIRON)
        if (name ~ /^FOBO_PARAM_/ && ENVIRON[name] != "") {
            sum += cos(3 * ENVIRON[name] + phase); count++
        }
    return sum / count
}
function list(first, count, offset,  j, text) {
    for (j = 0; j < count; j++)
        text = text (j ? "," : "") sprintf("%.17g", wave(first + j) - offset)
    return "[" text "]"
}
BEGIN {
    limit = wave(0)
    for (step = 1; step <= s; step++) {
        printf "{\"step\":%d,\"value\":%.17g}\n", step, limit + 1 / step; fflush()
    }
    if (!s) print "{\"values\":" list(0, m, 0) ",\"constraints\":" list(m, c, 0.3) "}"
}
"""


@dataclass(frozen=True)
class Job:
    """`count` trials to run, to ask for or to import, or a report, after `history` trials."""

    kind: str
    count: int = 0
    space: dict | fobo.Candidates = field(default_factory=BOX.copy)
    history: int = 0
    objectives: int = 1
    constraints: int = 0
    method: str = "auto"
    max_steps: int | None = None
    source_count: int = 0
    """How many earlier studies of 1,000 trials it starts from."""


FEATURES: list[tuple[str, int, Callable[[int], Job]]] = [  # what the size counts, and the size
    ("trials in a mixed space", 100, lambda n: Job("run", n, MIXED)),
    ("trials in a conditional space", 100, lambda n: Job("run", n, CONDITIONAL)),
    (
        "levels of a choice, 50 trials",
        10_000,
        lambda n: Job("run", 50, BOX | {"c": Choice(range(n))}),
    ),
    ("constraints, 50 trials", 20, lambda n: Job("run", 50, constraints=n)),
    ("trials with 4 objectives", 50, lambda n: Job("run", n, objectives=4)),
    ("pending trials, after 100", 64, lambda n: Job("ask", n, history=100)),
    ("random trials into a store", 1000, lambda n: Job("run", n, method="random")),
    ("trials to resume, and one ask", 10_000, lambda n: Job("ask", 1, history=n)),
    ("rows to import", 100_000, lambda n: Job("import", n)),
    ("trials in a report", 1000, lambda n: Job("report", history=n)),
    ("trials with curves of 50 steps", 100, lambda n: Job("run", n, max_steps=50)),
    ("steps of a curve, 10 trials", 10_000, lambda n: Job("run", 10, max_steps=n)),
    ("trials with a fidelity", 100, lambda n: Job("run", n, BOX | {"mesh": Fidelity([1, 3, 9])})),
    (
        "trials with defaults",
        100,
        lambda n: Job("run", n, dict.fromkeys(BOX, Float(-1, 1, default=0.5))),
    ),
    ("earlier studies, 50 trials", 5, lambda n: Job("run", 50, source_count=n)),
    ("candidate rows, 50 trials", 10_000, lambda n: Job("run", 50, create_candidates(n))),
]


def compute_wave(numbers, phase: int = 0) -> float:
    return sum(math.cos(3 * float(x) + phase) for x in numbers) / len(numbers)


def generate_rows(count: int, seed: int = 0) -> np.ndarray:
    """Random points of the box, each followed by its value."""
    points = np.random.default_rng(seed).uniform(-1, 1, (count, len(BOX)))
    return np.c_[points, np.cos(3 * points).mean(axis=1)]


def create_candidates(row_count: int) -> fobo.Candidates:
    return fobo.Candidates(dict(zip(BOX, generate_rows(row_count).T, strict=False)))


def create_source(seed: int) -> fobo.Study:
    study, table = fobo.Study(BOX), generate_rows(1000, seed)
    study.add_all(zip(table[:, :-1], table[:, -1], strict=True))
    return study


def generate_curve(params: dict, step_count: int = 50) -> Iterator[float]:
    limit = compute_wave(params.values())
    return (limit + 1 / step for step in range(1, step_count + 1))


def write_table(store: Path, count: int) -> Path:
    path = store.with_suffix(".csv")
    np.savetxt(
        path, generate_rows(count), "%.17g", ",", header=",".join([*BOX, "value"]), comments=""
    )
    return path


def run_command(*command: object) -> str:
    process = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if process.returncode > 1:  # 1 only says that no trial is feasible
        raise RuntimeError(process.stderr)
    return process.stdout


def time_rust(job: Job, store: Path, args: argparse.Namespace) -> float:
    return float(run_command(args.rust, job.kind, store, job.count, job.constraints))


def time_python(job: Job, store: Path, args: argparse.Namespace) -> float:
    def objective(params: dict) -> fobo.Outcome:
        waves = [compute_wave(params.values(), j) for j in range(job.objectives + job.constraints)]
        values, constraints = waves[: job.objectives], [w - 0.3 for w in waves[job.objectives :]]
        return fobo.Outcome(values if job.objectives > 1 else values[0], constraints=constraints)

    def run_job() -> None:
        study = fobo.Study.load(store)
        if job.max_steps:
            train = partial(generate_curve, step_count=job.max_steps)
            study.optimize(train, budget=job.count, progress=False)
        elif job.kind == "run":
            study.optimize(objective, budget=job.count, progress=False)
        elif job.kind == "import":
            table = generate_rows(job.count)
            study.add_all(zip(table[:, :-1], table[:, -1], strict=True))
        elif job.kind == "report":
            study.report(store.with_suffix(".html"))
        else:
            for _ in range(job.count):
                study.ask()

    return measure_seconds(run_job)


def time_command_line(job: Job, store: Path, args: argparse.Namespace) -> float:
    match job.kind:
        case "run":
            awk = ["awk", "-v", f"m={job.objectives}", "-v", f"c={job.constraints}"]
            awk += ["-v", f"s={job.max_steps or 0}", AWK]
            arguments = ["--quiet", "--budget", job.count, "--", *awk]
        case "ask":
            arguments = ["--count", job.count]
        case "import":
            arguments = [write_table(store, job.count)]
        case _:
            arguments = ["--output", store.with_suffix(".html")]
    return measure_seconds(lambda: run_command(args.cli, job.kind, "--store", store, *arguments))


INTERFACES = {"Rust": time_rust, "Python": time_python, "command line": time_command_line}


def time_job(job: Job, args: argparse.Namespace) -> Iterator[float]:
    """The time of the job through each interface."""
    with tempfile.TemporaryDirectory() as directory:
        original, goals = Path(directory, "original.db"), ["minimize"] * job.objectives
        options = {"goals": goals, "method": job.method, "max_steps": job.max_steps}
        sources = map(create_source, range(job.source_count))
        fobo.Study(job.space, warm_start=sources, seed=0, store=original, **options)
        if job.history:
            run_command(args.cli, "import", write_table(original, job.history), "--store", original)
        for name in args.interfaces:
            yield INTERFACES[name](job, shutil.copy(original, Path(directory, f"{name}.db")), args)


def run_through_optuna(trial_count: int) -> None:
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=fobo.optuna.FoboSampler(seed=0))
    study.optimize(
        lambda trial: compute_wave([trial.suggest_float(x, -1, 1) for x in BOX]), trial_count
    )


def run_through_scipy(trial_count: int) -> None:
    from scipy.optimize import minimize

    bounds, options = [(-1, 1)] * len(BOX), {"budget": trial_count, "seed": 0}
    minimize(
        compute_wave, np.zeros(len(BOX)), bounds=bounds, method=fobo.scipy.method, options=options
    )


def run_through_sklearn(trial_count: int) -> None:
    from sklearn.linear_model import ElasticNet

    space, table = {"alpha": Float(1e-3, 1, log=True), "l1_ratio": Float(0.1, 1)}, generate_rows(50)
    search = fobo.sklearn.FoboSearchCV(
        ElasticNet(), space, n_iter=trial_count, cv=2, random_state=0
    )
    search.fit(table[:, :-1], table[:, -1])


def run_with_pausing(trial_count: int) -> None:
    options = {"max_steps": 50, "max_paused": trial_count, "progress": False}
    fobo.minimize(generate_curve, BOX, budget=trial_count, seed=0, **options)


def run_with_cost(trial_count: int) -> None:
    def objective(params: dict) -> fobo.Outcome:
        return fobo.Outcome(compute_wave(params.values()), cost=10 ** params["p0"])

    fobo.minimize(objective, BOX, budget=trial_count, seed=0, progress=False)


def run_with_residuals(residual_count: int) -> None:
    matrix = generate_rows(residual_count)[:, :-1]

    def objective(x: np.ndarray) -> fobo.Residuals:
        phases = matrix @ (x - 0.3)
        return fobo.Residuals(np.sin(phases), np.cos(phases)[:, None] * matrix)

    fobo.minimize(objective, Float(-1, 1, shape=len(BOX)), budget=50, seed=0, progress=False)


def run_with_gradients(size: int) -> None:
    def objective(x: np.ndarray) -> tuple[float, np.ndarray]:
        return np.cos(3 * x + 1).sum(), -3 * np.sin(3 * x + 1)

    fobo.minimize(objective, Float(-1, 1, shape=size), budget=50, jac=True, seed=0, progress=False)


def convert_to_pandas(trial_count: int) -> None:
    study, table = fobo.Study(BOX), generate_rows(trial_count)
    study.add_all(zip(table[:, :-1], table[:, -1], strict=True))
    study.to_pandas()


PYTHON_FEATURES: list[tuple[str, int, Callable[[int], None]]] = [
    ("trials that may pause", 100, run_with_pausing),
    ("trials with a told cost", 100, run_with_cost),
    ("residuals, 50 trials", 1000, run_with_residuals),
    ("elements with a gradient, 50 trials", 100, run_with_gradients),
    ("rows to add and give to pandas", 10_000, convert_to_pandas),
    ("trials through Optuna", 100, run_through_optuna),
    ("trials through SciPy", 100, run_through_scipy),
    ("trials through scikit-learn", 100, run_through_sklearn),
]


def time_reports(study, trial_count: int) -> float:
    """The seconds of one `report` with `should_prune`, on a study of fobo or of Optuna."""
    seconds, step_count = 0.0, 50

    def report_curve(trial, limit: float) -> None:
        for step in range(1, step_count + 1):
            trial.report(limit + 1 / step, step)
            trial.should_prune()

    for limit in generate_rows(trial_count)[:, -1].tolist():
        trial = study.ask()
        seconds += measure_seconds(partial(report_curve, trial, limit))
        study.tell(trial, limit)
    return seconds / (trial_count * step_count)


def compare_reports(trial_count: int) -> Iterator[list[str]]:
    """Rows with the time of a report in fobo and in Optuna with its default pruner."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    with tempfile.TemporaryDirectory() as directory:
        stores = Path(directory, "fobo.db"), f"sqlite:///{directory}/optuna.db"
        for name, (store, storage) in {"memory": (None, None), "a store": stores}.items():
            own = time_reports(fobo.Study(BOX, max_steps=50, seed=0, store=store), trial_count)
            other = time_reports(optuna.create_study(storage=storage), trial_count)
            yield [name, *map(tables.format_duration, (own, other)), f"{other / own:.0f}×"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", default="", help="features whose name contains this")
    parser.add_argument("--interfaces", nargs="+", choices=INTERFACES, default=list(INTERFACES))
    parser.add_argument("--shrink", type=int, default=1, help="divides the sizes, for a quick run")
    parser.add_argument("--cli", type=Path, default=RELEASE_DIRECTORY / "fobo")
    parser.add_argument("--rust", type=Path, default=RELEASE_DIRECTORY / "examples" / "features")
    args = parser.parse_args()

    def get_sizes(size: int) -> tuple[int, int]:
        small = max(size // args.shrink, 1)
        return small, 10 * small

    def format_pair(entries, format_entry=tables.format_duration) -> str:
        return " → ".join(map(format_entry, entries))

    lines = []
    for name, size, job in FEATURES:
        if args.only in name:
            times = zip(*(list(time_job(job(n), args)) for n in get_sizes(size)), strict=True)
            lines.append(
                [name, format_pair(get_sizes(size), "{:,}".format), *map(format_pair, times)]
            )
            print(*lines[-1], sep=" | ", file=sys.stderr)  # the table takes minutes
    for name, size, action in PYTHON_FEATURES:
        if args.only in name and "Python" in args.interfaces:
            action(10)  # excludes imports from the measurement
            times = format_pair(measure_seconds(partial(action, n)) for n in get_sizes(size))
            cells = [times if interface == "Python" else None for interface in args.interfaces]
            lines.append([name, format_pair(get_sizes(size), "{:,}".format), *cells])
    if lines:
        tables.print_table(["what grows", "size", *args.interfaces], lines)
    if args.only in "report and should_prune" and "Python" in args.interfaces:
        rows = list(compare_reports(get_sizes(30)[0]))
        tables.print_table(["report and should_prune in", "fobo", "Optuna", "ratio"], rows)


if __name__ == "__main__":
    main()

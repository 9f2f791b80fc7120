"""What 8 workers buy on BBOB in 5 and 10 dimensions, on a simulated clock.

Durations are log-normal, and each worker is refilled as its trial ends. A sequential run of the
problem's budget sets a value, and the parallel run is timed until its median reaches that value.
A time of `inf` means that it had not by `--horizon`.

python benchmarks/parallel.py
python benchmarks/parallel.py --solvers fobo optuna-gp --only f01-5d f10-5d f21-5d --seeds 1 --each
"""

import heapq
import math
import warnings

import numpy as np
from common import tables
from common.arguments import add_process_count, create_parser
from common.processes import parallel_map
from suites import bbob

import fobo

LOG_DURATION_SD = 1.0  # the standard deviation of the logarithm of a duration, whose mean is 1
TIE_TOLERANCE = 1e-5  # relative to the total improvement of the sequential run
TIME_GRID = np.linspace(0, 1, 401)[1:]  # as a fraction of the time that the sequential run takes


def create_fobo_callbacks(problem, seed: int):
    study = fobo.Study(problem.bounds, seed=seed)
    return study.ask, lambda trial: trial.params, study.tell


def create_optuna_callbacks(problem, seed: int):
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    distribution = optuna.distributions.FloatDistribution
    space = {f"x{i}": distribution(*bounds) for i, bounds in enumerate(problem.bounds)}
    study = optuna.create_study(sampler=optuna.samplers.GPSampler(seed=seed))
    return lambda: study.ask(space), lambda trial: [trial.params[x] for x in space], study.tell


SOLVERS = {"fobo": create_fobo_callbacks, "optuna-gp": create_optuna_callbacks}


def simulate_run(problem, solver: str, seed: int, worker_count: int, horizon: float) -> np.ndarray:
    """The best value at each time of TIME_GRID. No trial that ends after `horizon` is told."""
    ask, get_point, tell = SOLVERS[solver](problem, seed)
    durations = np.random.default_rng(seed).lognormal(
        0, LOG_DURATION_SD, 10 * worker_count * problem.budget
    )
    durations /= durations[: problem.budget].sum() * (1 + 1e-9)
    running, best, now = [], np.full(len(TIME_GRID), np.inf), 0.0
    for number, duration in enumerate(durations):
        heapq.heappush(running, (now + duration, number, ask()))
        if len(running) == worker_count:
            now, _, trial = heapq.heappop(running)
            if now > horizon:
                break
            tell(trial, value := problem.value(get_point(trial)))
            best[now <= TIME_GRID] = np.minimum(best[now <= TIME_GRID], value)
    return best


def find_first_time(curve: np.ndarray, target: float) -> float:
    return min(TIME_GRID[curve <= target], default=math.inf)


def compare_runs(problem, solver: str, args) -> list[float]:
    """The sequential value, the parallel one at a quarter of the time, and when each reaches it."""
    warnings.simplefilter("ignore")
    sequential, parallel = (
        np.median(
            [simulate_run(problem, solver, s, worker_count, end) for s in range(args.seeds)],
            axis=0,
        )
        for worker_count, end in ((1, 1.0), (args.workers, args.horizon))
    )
    target = sequential[-1] + TIE_TOLERANCE * (
        sequential[np.isfinite(sequential)][0] - sequential[-1]
    )
    quarter = parallel[len(TIME_GRID) // 4 - 1]
    return [
        sequential[-1],
        quarter,
        find_first_time(sequential, target),
        find_first_time(parallel, target),
    ]


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--solvers", nargs="+", choices=SOLVERS, default=["fobo"])
    parser.add_argument("--only", nargs="+", metavar="PROBLEM", help="such as f01-5d")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--workers", type=int, default=8)
    parser.add_argument("--horizon", type=float, default=0.5, help="the time allowed in parallel")
    parser.add_argument("--each", action="store_true", help="print a row for every problem")
    add_process_count(parser)
    args = parser.parse_args()

    problems = {p.name: p for p in bbob.build_problems(1) if len(p.params) > 2}
    names, summary = args.only or list(problems), []
    for solver in args.solvers:
        jobs = [(name, solver) for name in names]
        rows = list(
            parallel_map(
                lambda name, s: compare_runs(problems[name], s, args), jobs, args.processes
            )
        )
        if args.each:
            header = ["sequential", "parallel at 0.25", "sequential time", "parallel time"]
            cells = [[f"{a:.6g}", f"{b:.6g}", *times] for a, b, *times in rows]
            tables.print_table(
                [solver, *header], [[n, *c] for n, c in zip(names, cells, strict=True)]
            )
        *_, sequential, parallel = np.transpose(rows)
        within = f"{np.sum(parallel <= 0.25)} of {len(rows)}"
        summary.append([solver, np.median(parallel), within, np.median(parallel / sequential)])
    header = ["median fraction of the time", "within a quarter", "of the time to that value"]
    tables.print_table([f"{args.workers} workers", *header], summary)


if __name__ == "__main__":
    main()

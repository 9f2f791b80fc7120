"""Many trials and many dimensions. Times are CPU times, excluding the objective's.

python benchmarks/scale.py                          # every part
python benchmarks/scale.py trials stalls            # some of them
python benchmarks/scale.py --shrink 10              # a tenth of the trials and dimensions
"""

import argparse
import importlib
import resource
import time
from collections.abc import Callable

import autograd
import numpy as np
from common import tables, traces
from common.arguments import add_process_count, create_parser
from common.problem import Problem, build_box
from common.processes import run_in_subprocess
from common.runs import record_traces, run_solver
from common.scores import compute_speedups
from solvers.single_output import SOLVERS, evaluate_unit_point, generate_starts

import fobo


def get_peak_megabytes() -> float:
    """The peak resident memory of this process (Linux reports kilobytes)."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def measure_step_times(study: fobo.Study, evaluate: Callable, step_count: int) -> np.ndarray:
    """The time of each ask plus tell. `evaluate` gives the arguments of `tell`."""
    times = np.zeros(step_count)
    for step in range(step_count):
        start = time.process_time()
        trial = study.ask()
        asked = time.process_time()
        result = evaluate(trial.params)
        evaluated = time.process_time()
        study.tell(trial, *result)
        times[step] = asked - start + time.process_time() - evaluated
    return times


def build_quadratic(dim: int) -> Callable:
    """A quadratic on [-1, 1] with weights from 1 to 1,000, as a value and a gradient."""
    weights, centre = np.logspace(0, 3, dim), np.random.default_rng(0).uniform(-0.8, 0.8, dim)
    return lambda x: (weights @ (x - centre) ** 2, 2 * weights * (x - centre))


def build_bbob_problems(budget: int) -> dict:
    from suites import bbob  # not at the top, where it would count towards every part's memory

    return {p.name: p for p in bbob.build_problems(1, {10: budget})}


def time_long_runs(args: argparse.Namespace) -> None:
    """The time per trial over 1,000 and over 10,000 trials in 10 dimensions, and the memory."""
    budget = 10_000 // args.shrink

    def measure_row(name: str) -> list:
        problem = build_bbob_problems(budget)[name]
        times = measure_step_times(
            fobo.Study(problem.bounds, seed=0), lambda x: [problem.value(x)], budget
        )
        early_mean, mean = times[: budget // 10].mean(), times.mean()
        return [
            name,
            *map(tables.format_duration, (early_mean, mean, times.max())),
            mean / early_mean,
            get_peak_megabytes(),
        ]

    header = [f"over {budget // 10:,}", f"over {budget:,}", "slowest", "growth", "peak MB"]
    tables.print_table(
        ["time per trial", *header],
        [run_in_subprocess(measure_row, f"f{n}-10d") for n in ("08", "15", "21")],
    )


def run_restarted_cma(run, seed: int) -> None:
    """CMA-ES with a population that doubles at each restart."""
    import cma

    starts = generate_starts(run, np.random.default_rng(seed))
    options = {"bounds": [0, 1], "seed": seed + 1, "verbose": -9}
    cma.fmin2(
        lambda u: evaluate_unit_point(run, u), lambda: next(starts), 0.25, options, restarts=20
    )


def record_runs(problems: list, solver: Callable, args: argparse.Namespace) -> dict[str, list]:
    return record_traces(problems, solver, args.seeds, args.processes)


def print_comparison(
    problems: list, peer: str, theirs: dict, args, optimum=lambda problem: 0.0
) -> None:
    """Prints the median gap at a tenth of the budget and at its end, and fobo's speed-up."""
    ours, random = (record_runs(problems, SOLVERS[name], args) for name in ("fobo", "random"))
    ratios, rows = compute_speedups(problems, ours, {peer: theirs, "random": random})[peer], []
    for problem in problems:
        our_curve, peer_curve = (
            traces.compute_median_curve(t[problem.name], problem.budget) for t in (ours, theirs)
        )
        gaps = np.array([our_curve[problem.budget // 10], our_curve[-1], peer_curve[-1]]) - optimum(
            problem
        )
        rows.append([problem.name, f"{problem.budget:,}", *gaps, ratios[problem.name]])
    rows.append(["**all**", *[None] * 4, traces.compute_geometric_mean(list(ratios.values()))])
    tables.print_table(["problem", "trials", "fobo at a tenth", "fobo", peer, "speed-up"], rows)


def compare_multimodal(args: argparse.Namespace) -> None:
    """Long runs on BBOB's multimodal functions, beside CMA-ES with restarts."""
    problems = list(build_bbob_problems(10_000 // args.shrink).values())[14:]
    theirs = record_runs(problems, run_restarted_cma, args)
    print_comparison(
        problems, "CMA-ES", theirs, args, optimum=lambda problem: problem.value.optimum.y
    )


def time_dimensions(args: argparse.Namespace) -> None:
    """The time and the memory of `auto` with gradients, and its trials to 0.01 on a quadratic."""

    def measure_row(dim: int) -> list:
        function, box, before = build_quadratic(dim), build_box(-1, 1, dim), get_peak_megabytes()
        study = fobo.Study([(-1, 1)] * dim, seed=0)
        times = measure_step_times(study, function, 150)
        added_megabytes = get_peak_megabytes() - before
        problem = Problem("quadratic", box, 150, lambda x: function(x)[0], function)
        ours = [(trial.number + 1, trial.value) for trial in study.trials]
        theirs = run_solver(problem, SOLVERS["lbfgsb"], seed=0).improvements
        trial_counts = [next((n for n, y in run if y < 1e-2), "over 150") for run in (ours, theirs)]
        return [
            dim,
            *map(tables.format_duration, (times.mean(), times.max())),
            added_megabytes,
            *trial_counts,
        ]

    header = ["dimensions", "mean step", "slowest", "MB added", "trials to 0.01", "L-BFGS-B's"]
    tables.print_table(
        header, [run_in_subprocess(measure_row, dim // args.shrink) for dim in (30, 100, 300, 1000)]
    )


def compare_gradients(args: argparse.Namespace) -> None:
    """Rosenbrock, Levy and Ackley in 100 and 1,000 dimensions, beside restarted L-BFGS-B."""
    from suites import gradient as suite

    rng = np.random.default_rng(0)
    bounds = {"rosenbrock": (-2, 2), "levy": (-10, 10), "ackley": (-10, 20)}
    problems = [
        suite.build_shifted_problem(
            name, getattr(suite, name), low, high, dim // args.shrink, 300, rng
        )
        for name, (low, high) in bounds.items()
        for dim in (100, 1000)
    ]
    print_comparison(problems, "L-BFGS-B", record_runs(problems, SOLVERS["lbfgsb"], args), args)


def compare_sparse(args: argparse.Namespace) -> None:
    """Values alone in 100 dimensions of which 10 matter, beside one recorded run of Optuna's GP."""
    from suites import gradient as suite

    rng = np.random.default_rng(0)
    dim, budget = 100, 200

    def build_embedded_problem(name: str, low: float, high: float):
        function, active = getattr(suite, name), rng.choice(dim, 10, replace=False)
        params = suite.build_shifted_problem(name, function, low, high, dim, budget, rng).params
        return Problem(name, params, budget, lambda x: function(x[active]))

    problems = [
        build_embedded_problem("rosenbrock", -2, 2),
        build_embedded_problem("levy", -10, 10),
        build_embedded_problem("ackley", -10, 20),
    ]
    path = traces.PEER_DIRECTORY / "sparse-1" / f"optuna-gp{traces.SUFFIX}"
    theirs = record_traces(problems, SOLVERS["optuna-gp"], 1, 1, path)  # minutes for a missing run
    print_comparison(problems, "Optuna GP", theirs, args)


def measure_after_history(
    method: str, count: int, dim: int, jac: bool, step_count: int
) -> np.ndarray:
    """The time of each step on Levy's function after a random history, as in overhead.py."""
    from suites.gradient import levy

    evaluate = autograd.value_and_grad(levy) if jac else lambda x: [levy(x)]
    study = fobo.Study([(-10, 10)] * dim, method=method, seed=0)
    for x in np.random.default_rng(0).uniform(-10, 10, (count, dim)):
        study.add(x, *evaluate(x))
    return measure_step_times(study, evaluate, step_count)


def time_fallback(args: argparse.Namespace) -> None:
    """First-order `bo` in 50 dimensions, on either side of its switch to one derivative a point."""

    def measure_row(count: int) -> list:
        importlib.import_module("suites.gradient")  # so that its import does not count as growth
        before = get_peak_megabytes()
        mean = measure_after_history("bo", count, 50, jac=True, step_count=5).mean()
        return [
            count,
            f"{51 * count:,}",
            tables.format_duration(mean),
            get_peak_megabytes() - before,
        ]

    counts = [count // args.shrink for count in (20, 50, 100, 1000, 5000)]
    header = ["trials", "values and derivatives", "mean step", "MB added"]
    tables.print_table(header, [run_in_subprocess(measure_row, count) for count in counts])


def time_slowest_steps(args: argparse.Namespace) -> None:
    """The slowest step beside the mean, on the cases of overhead.py."""
    import overhead

    rows = []
    for case, (count, dim, peers) in overhead.CASES.items():
        rows.append([case])
        for method in "auto", "bo":
            jac = peers is overhead.GRADIENT_SOLVERS
            times = measure_after_history(
                method, count // args.shrink, dim, jac, overhead.STEP_COUNT
            )
            rows[-1] += map(tables.format_duration, (times.mean(), times.max()))
    tables.print_table(["case", "auto, mean", "auto, slowest", "bo, mean", "bo, slowest"], rows)


def check_limits(_: argparse.Namespace) -> None:
    """Inputs past the limits, in a process that may take 2 GB more memory and 20 seconds."""
    unit_interval = [(0, 1)]
    attempts = {
        "100,000 parameters": lambda: fobo.Study(unit_interval * 100_000),
        "5 objectives": lambda: fobo.Study(unit_interval, goals=["minimize"] * 5),
        "100,000 constraints": lambda: fobo.Study(unit_interval).add(
            [0], 0, constraints=[0] * 100_000
        ),
    }

    def measure_row(name: str) -> list:
        memory_limit = int(get_peak_megabytes() + 2048) << 20
        resource.setrlimit(resource.RLIMIT_DATA, (memory_limit, memory_limit))
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
        start, response = time.process_time(), "accepted"
        try:
            attempts[name]()
        except ValueError as error:
            response = str(error)
        return [name, tables.format_duration(time.process_time() - start), response]

    tables.print_table(
        ["input", "time", "response"], [run_in_subprocess(measure_row, name) for name in attempts]
    )


def main() -> None:
    parts = {
        "trials": time_long_runs,
        "multimodal": compare_multimodal,
        "dimensions": time_dimensions,
        "gradients": compare_gradients,
        "sparse": compare_sparse,
        "fallback": time_fallback,
        "stalls": time_slowest_steps,
        "limits": check_limits,
    }
    parser = create_parser(__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--shrink", type=int, default=1, help="divides the sizes, for a quick run")
    add_process_count(parser)
    args = parser.parse_args()
    for name in args.parts:
        print(parts[name].__doc__, end="\n\n")
        parts[name](args)


if __name__ == "__main__":
    main()

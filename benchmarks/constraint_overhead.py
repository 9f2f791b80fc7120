"""CPU time per suggestion with constraints, objectives or residuals, beside peers in the same run.

The times include each solver's Python adapter, and exclude the objective.

python benchmarks/constraint_overhead.py engineering large
"""

import argparse
import math
import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from common import tables, traces
from common.arguments import create_parser
from common.design_problem import DesignProblem, Evaluation
from common.multi_output_problem import MultiOutputProblem
from common.problem import Vector
from common.runs import run_solver
from solvers import design, multi_output
from solvers.single_output import create_optuna_study
from suites import engineering

LARGE_BUDGET = 30
BLACK_BOX_STEP_COUNT = 10


def time_engineering(args: argparse.Namespace) -> None:
    """Whole runs of the `engineering` suite, beside SLSQP."""
    problems = [p for p in engineering.build_problems(args.instance) if args.only in p.name]
    solvers = [design.SOLVERS["slsqp"], design.SOLVERS["fobo"]]
    for solver in solvers:  # excludes imports from the measurement
        run_solver(replace(problems[0], budget=3), solver, seed=0)
    rows, ratios = [], []
    for problem in problems:
        results = [run_solver(problem, solver, seed=0) for solver in solvers]
        slsqp, ours = (result.solver_seconds / result.evaluation_count for result in results)
        ratios.append(ours / slsqp)
        rows.append([problem.name, *map(tables.format_duration, (slsqp, ours)), ratios[-1]])
    rows.append(["geometric mean", None, None, traces.compute_geometric_mean(ratios)])
    tables.print_table(["time per suggestion", "SLSQP", "fobo", "fobo / SLSQP"], rows)


def build_unit_box_problem(
    dim: int, constraint_count: int, evaluate: Callable[[Vector], Evaluation]
) -> DesignProblem:
    """A problem on [-1, 1] without a known optimum, so that each run uses its whole budget."""
    ones, is_equality = np.ones(dim), np.zeros(constraint_count, dtype=bool)
    return DesignProblem(
        "", -ones, ones, 0 * ones, is_equality, evaluate, -math.inf, 1, LARGE_BUDGET
    )


def build_constrained_problem(dim: int, constraint_count: int) -> DesignProblem:
    """The projection of a point onto an intersection of dense, convex, nonlinear constraints."""
    rng = np.random.default_rng(0)
    target, matrix = rng.uniform(-0.8, 0.8, dim), rng.normal(size=(constraint_count, dim))
    matrix /= np.sqrt(dim)

    def evaluate(x: Vector) -> Evaluation:
        exponentials, offset = np.exp(matrix @ x - 0.3), x - target
        constraints = exponentials - 1, exponentials[:, None] * matrix
        return Evaluation(offset @ offset, 2 * offset, *constraints, np.empty(0), np.empty(0))

    return build_unit_box_problem(dim, constraint_count, evaluate)


def build_regression_problem(dim: int, residual_count: int) -> DesignProblem:
    """A least-squares fit of tanh(Ax) to noisy data."""
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(residual_count, dim))
    data = rng.normal(np.tanh(matrix @ rng.uniform(-0.8, 0.8, dim)), 0.1)

    def evaluate(x: Vector) -> Evaluation:
        prediction = np.tanh(matrix @ x)
        residuals, jacobian = prediction - data, (1 - prediction**2)[:, None] * matrix
        value, gradient = residuals @ residuals, 2 * residuals @ jacobian
        return Evaluation(value, gradient, np.empty(0), np.empty(0), residuals, jacobian)

    return build_unit_box_problem(dim, 0, evaluate)


def measure_step_seconds(problem: DesignProblem, solver: str) -> Vector:
    """The CPU time between consecutive evaluations."""
    timestamps = []

    def evaluate(x: Vector) -> Evaluation:
        timestamps.append(time.process_time())
        evaluation = problem.evaluate(x)
        timestamps.append(time.process_time())
        return evaluation

    run_solver(replace(problem, evaluate=evaluate), design.SOLVERS[solver], seed=0)
    return np.diff(timestamps)[1::2]


def time_large(args: argparse.Namespace) -> None:
    """Many constraints beside SLSQP, and many residuals beside TRF, each also at a tenth."""
    constrained = "constraints", build_constrained_problem, "fobo-vector", "slsqp"
    regression = "residuals", build_regression_problem, "fobo-residuals", "trf"
    cases = [(20, 200, *constrained), (200, 200, *constrained), (200, 2000, *constrained)]
    cases += [(20, 10_000, *regression), (20, 100_000, *regression)]
    rows = []
    for dim, output_count, noun, build_problem, *solvers in cases:
        if args.only in (name := f"{dim} variables, {output_count:,} {noun}"):
            problem = build_problem(dim, output_count)
            ours, peer = (measure_step_seconds(problem, solver) for solver in solvers)
            rows.append(
                [name, *map(tables.format_duration, (ours.mean(), ours.max(), peer.mean()))]
            )
    tables.print_table(["time per suggestion", "fobo, mean", "fobo, slowest", "SciPy, mean"], rows)


def measure_after_history(problem: MultiOutputProblem, trial_count: int) -> list[float]:
    """The time per step of Optuna's GP sampler and of fobo, from the same random history."""
    rng = np.random.default_rng(0)
    run = replace(problem, budget=math.inf).create_recorder(seed=0)
    peer = create_optuna_study("GPSampler", 0, problem.objective_count)
    ours = multi_output.create_fobo_study(problem, seed=0)
    for x in rng.uniform(*problem.space.T, (trial_count, len(problem.space))):
        peer.enqueue_trial({f"x{i}": entry for i, entry in enumerate(x)})
        multi_output.run_optuna_trial(peer, run)
        ours.add(x, multi_output.evaluate_outcome(run, x))

    def measure_mean(run_trial: Callable, study: object) -> float:
        start = time.process_time()
        for _ in range(BLACK_BOX_STEP_COUNT):
            run_trial(study, run)
        return (time.process_time() - start) / BLACK_BOX_STEP_COUNT

    return [
        measure_mean(multi_output.run_optuna_trial, peer),
        measure_mean(multi_output.run_fobo_trial, ours),
    ]


def time_black_box(args: argparse.Namespace) -> None:
    """Constraints or several objectives without gradients, beside Optuna's GP sampler."""
    from suites import classic_constrained, pareto

    problems = {
        p.name: p for suite in (classic_constrained, pareto) for p in suite.build_problems(1)
    }
    measure_after_history(problems["gramacy"], 12)  # excludes imports from the measurement
    rows = []
    for name in "gramacy", "welded-beam", "g9", "zdt1", "dtlz2":
        if args.only in name:
            peer, ours = measure_after_history(problems[name], args.trials)
            rows.append([name, *map(tables.format_duration, (peer, ours)), peer / ours])
    tables.print_table([f"after {args.trials} trials", "Optuna GP", "fobo", "ratio"], rows)


def main() -> None:
    parts = {"engineering": time_engineering, "large": time_large, "black-box": time_black_box}
    parser = create_parser(__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--only", default="", help="problems whose name contains this")
    parser.add_argument("--instance", type=int, default=1, help="of `engineering`")
    parser.add_argument("--trials", type=int, default=100, help="the history of `black-box`")
    args = parser.parse_args()
    for part in args.parts:
        parts[part](args)


if __name__ == "__main__":
    main()

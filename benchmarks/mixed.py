"""Scores `auto` against random search when the last parameter of each problem is made discrete.

python benchmarks/mixed.py --each
python benchmarks/mixed.py rough --instance 2 --seeds 11
"""

import importlib
from dataclasses import replace
from itertools import cycle

import numpy as np
from common.arguments import parse_suite_arguments
from common.problem import Param, Problem, Vector
from common.runs import record_traces
from common.scores import compute_speedups, print_speedups
from solvers.single_output import SOLVERS

SEED_COUNTS = {"rough": 31, "bbob": 3, "noisy": 3}
RANDOM_SEED_COUNT = 101
DISCRETE_PARAMS = [Param(0, 8, "int"), Param(0, 40, "int"), Param(0, 4, "choice")]


def discretize_last_param(problem: Problem, discrete: Param) -> Problem:
    """The levels of `discrete` map to the midpoints of equal subintervals of the last range."""
    *others, last = problem.params

    def evaluate(x: Vector) -> float:
        return problem.value(np.append(x[:-1], last.from_unit((x[-1] + 0.5) / (discrete.high + 1))))

    return replace(problem, params=[*others, discrete], value=evaluate, value_and_gradient=None)


def main() -> None:
    args = parse_suite_arguments(__doc__, SEED_COUNTS, None)
    scores = {}
    for suite in args.suites:
        continuous = importlib.import_module(f"suites.{suite}").build_problems(args.instance)
        problems = list(map(discretize_last_param, continuous, cycle(DISCRETE_PARAMS)))
        seed_count = args.seeds or SEED_COUNTS[suite]
        ours = record_traces(problems, SOLVERS["fobo-values"], seed_count, args.processes)
        random = record_traces(problems, SOLVERS["random"], RANDOM_SEED_COUNT, args.processes)
        scores[suite, "random"] = compute_speedups(problems, ours, {"random": random})["random"]
    print_speedups(scores, per_problem=args.each)


if __name__ == "__main__":
    main()

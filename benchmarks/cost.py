"""Scores fidelities and told costs in cost, against fobo without them.

python benchmarks/cost.py --each
python benchmarks/cost.py seconds --instance 2 --seeds 3

trainsize   YAHPO's XGBoost and rpart tasks on 4%, 20% or all of the data, against all of it
meshes      the simulators of suites/meshes.py, against their finest mesh
misleading  both, where the lower fidelities give the negated value
seconds     YAHPO with its training seconds as the cost, against fobo that is told no cost
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from common.arguments import parse_suite_arguments
from common.cost_problem import CostProblem, CostRecorder, Evaluation
from common.problem import Vector
from common.runs import record_traces
from common.scores import compute_speedups, print_speedups
from solvers.single_output import build_fobo_space, to_vector
from suites import meshes, yahpo

TRAIN_SIZES = (0.04, 0.2, 1.0)
FULL_RUN_COUNT = 30  # the budget on YAHPO, in runs of mean cost at full fidelity
COST_RESOLUTION = 25  # the units of cost in one such run
MAX_TRIALS = 600
RANDOM_SEED_COUNT = 5


def build_trainsize_problems(instance: int) -> list[CostProblem]:
    def evaluate(name: str, task: str, x: Vector, level: int) -> Evaluation:
        return Evaluation(yahpo.predict(name, task, x, [TRAIN_SIZES[level]])[0][0], costs[level])

    costs, budget = [COST_RESOLUTION * s for s in TRAIN_SIZES], FULL_RUN_COUNT * COST_RESOLUTION
    return [
        CostProblem(f"{n}/{task}", yahpo.get_params(n), budget, partial(evaluate, n, task), costs)
        for n in ("rbv2_xgboost", "rbv2_rpart")
        for task in yahpo.get_tasks(n, instance)
    ]


def build_misleading_problems(instance: int) -> list[CostProblem]:
    def evaluate(problem: CostProblem, x: Vector, level: int) -> Evaluation:
        result = problem.evaluate(x, level)
        sign = 1 if level == len(problem.level_costs) - 1 else -1
        gradient = None if result.gradient is None else sign * result.gradient
        return Evaluation(sign * result.value, result.cost, gradient)

    problems = (build_trainsize_problems(instance) + meshes.build_problems(instance))[::2]
    return [replace(problem, evaluate=partial(evaluate, problem)) for problem in problems]


def build_timed_problem(name: str, task: str) -> CostProblem:
    def evaluate(unit_cost: float, x: Vector, level: int) -> Evaluation:
        (value,), (seconds,) = yahpo.predict(name, task, x, [full_fidelity])
        return Evaluation(value, max(seconds / unit_cost, 1e-6))

    scenario, budget = yahpo.SCENARIOS[name], FULL_RUN_COUNT * COST_RESOLUTION
    full_fidelity = scenario.full_fidelity[scenario.fidelity_key]
    problem = CostProblem(f"{name}/{task}", yahpo.get_params(name), budget, partial(evaluate, 1))
    points = np.random.default_rng(0).uniform(size=(200, len(problem.params)))
    mean_seconds = np.mean([problem.evaluate(problem.from_unit(u), 0).cost for u in points])
    return replace(problem, evaluate=partial(evaluate, float(mean_seconds) / COST_RESOLUTION))


SUITES: dict[str, Callable[[int], list[CostProblem]]] = {
    "trainsize": build_trainsize_problems,
    "meshes": meshes.build_problems,
    "misleading": build_misleading_problems,
    "seconds": lambda instance: [
        build_timed_problem(name, task)
        for name in yahpo.SCENARIOS
        for task in yahpo.get_tasks(name, instance)
    ],
}


def run_fobo(run: CostRecorder, seed: int, *, is_cost_unaware: bool = False) -> None:
    import fobo

    def evaluate(named: dict[str, Any]) -> fobo.Outcome:
        result = run.evaluate(to_vector(named, params), named.get("level", len(costs) - 1))
        return fobo.Outcome(
            result.value, result.gradient, cost=None if is_cost_unaware else result.cost
        )

    params, costs = run.problem.params, run.problem.level_costs
    space = build_fobo_space(params)
    if len(costs) > 1 and not is_cost_unaware:
        space["level"] = fobo.Fidelity(list(range(len(costs))), costs=list(costs))
    fobo.minimize(evaluate, space, budget=MAX_TRIALS, seed=seed, progress=False)


def run_random(run: CostRecorder, seed: int) -> None:
    rng, problem = np.random.default_rng(seed), run.problem
    while True:
        x = problem.from_unit(rng.uniform(size=len(problem.params)))
        run.evaluate(x, len(problem.level_costs) - 1)


def main() -> None:
    args = parse_suite_arguments(__doc__, SUITES, 5)
    scores = {}
    for suite in args.suites:
        problems = SUITES[suite](args.instance)
        record = partial(record_traces, problems, process_count=args.processes)
        peers = {
            "baseline": record(partial(run_fobo, is_cost_unaware=True), args.seeds),
            "random": record(run_random, RANDOM_SEED_COUNT),
        }
        speedups = compute_speedups(problems, record(run_fobo, args.seeds), peers)
        scores[suite, "fobo without"] = speedups["baseline"]
    print_speedups(scores, per_problem=args.each)


if __name__ == "__main__":
    main()

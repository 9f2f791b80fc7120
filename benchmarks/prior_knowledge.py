"""Scores what a user knows beforehand, against fobo without it.

python benchmarks/prior_knowledge.py --each
python benchmarks/prior_knowledge.py good-default --instance 2 --seeds 3

shifted-space  YAHPO; the related tasks were tuned in a box that lies a fifth of each range aside,
               without one of the parameters
shifted-bbob   BBOB in 5-D; four earlier studies had other scales, and optima a twentieth of each
               range aside (one standard deviation)
good-default   YAHPO; the defaults lie a tenth of each range from the best of 1,000 random points,
               against that point as x0
bad-default    the same, at the point that nine tenths of them beat
new-parameter  YAHPO; 30 earlier trials, which are not charged, held one parameter at its center
"""

import logging
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from common.arguments import parse_suite_arguments
from common.problem import Param, Problem, Recorder, Vector
from common.runs import record_traces
from common.scores import compute_speedups, print_speedups
from solvers.single_output import SOLVERS, Solver, build_fobo_space, run_fobo, to_vector
from suites import bbob, yahpo

EARLIER_BUDGET = 60
EVOLVED_TRIAL_COUNT = 30
SAMPLE_SIZE = 1000
RANDOM_SEED_COUNT = 5


def minimize(objective: Callable, space: dict[str, Any], **options: Any) -> Any:
    import fobo

    logging.getLogger("fobo").setLevel(logging.ERROR)  # each resume would log a warning
    return fobo.minimize(objective, space, progress=False, **options)


def bind_names(function: Callable, problem: Problem, held: dict[str, float]) -> Callable:
    return lambda named: function(np.array(to_vector(held | named, problem.params)))


def select_numeric_param(problem: Problem, seed: int) -> tuple[str, float]:
    """The name and the center of an unconditional number. The seeds take them in turn."""
    numeric = [(i, p) for i, p in enumerate(problem.params) if p.kind != "choice"]
    unconditional = [(i, p) for i, p in numeric if p.condition is None]
    index, param = unconditional[seed % len(unconditional)]
    return f"x{index}", param.from_unit(0.5)


def run_with_shifted_space(run: Recorder, seed: int) -> None:
    """The earlier boxes are cut off at the bounds, beyond which the surrogates have no data."""

    def shift(param: Param) -> Param:
        low, high = (param.from_unit(u) for u in ((0.2, 1) if rng.random() < 0.5 else (0, 0.8)))
        return param if param.kind == "choice" else replace(param, low=low, high=high)

    problem, rng, studies = run.problem, np.random.default_rng(seed), []
    for index, objective in enumerate(problem.related):
        name, center = select_numeric_param(problem, seed + index)
        space = build_fobo_space([shift(param) for param in problem.params])
        del space[name]
        evaluate = bind_names(objective, problem, {name: center})
        studies.append(minimize(evaluate, space, budget=EARLIER_BUDGET, seed=1000 + seed).study)
    run_fobo(run, seed, warm_start=studies)


def run_with_shifted_function(run: Recorder, seed: int) -> None:
    def evaluate(shift: Vector, scale: float, x: Vector) -> float:
        return scale * problem.value(x - shift)

    problem, rng, studies = run.problem, np.random.default_rng(seed), []
    for index in range(4):
        shift = rng.normal(0, np.ptp(problem.bounds, axis=1) / 20)
        objective = partial(evaluate, shift, 10.0**index)
        options = {"budget": EARLIER_BUDGET, "seed": 1000 + 4 * seed + index}
        studies.append(minimize(objective, problem.bounds, **options).study)
    run_fobo(run, seed, warm_start=studies)


@cache
def rank_random_points(objective: Callable, params: tuple[Param, ...]) -> Vector:
    points = np.random.default_rng(0).uniform(size=(SAMPLE_SIZE, len(params)))
    values = [objective(np.array(list(map(Param.from_unit, params, u)))) for u in points]
    return points[np.argsort(values)]


def run_with_guess(run: Recorder, seed: int, *, quantile: float, as_x0: bool) -> None:
    problem = run.problem
    unit = rank_random_points(problem.value, tuple(problem.params))[int(quantile * SAMPLE_SIZE)]
    is_numeric = np.array([param.kind != "choice" for param in problem.params])
    x = problem.from_unit(unit + is_numeric * np.random.default_rng(seed).normal(0, 0.1, len(unit)))
    guess = {
        f"x{i}": x[i] if p.kind == "float" else int(x[i]) for i, p in enumerate(problem.params)
    }
    active = {f"x{i}": guess[f"x{i}"] for i, p in enumerate(problem.params) if p.is_active(x)}
    space = build_fobo_space(problem.params, {} if as_x0 else guess)
    objective = bind_names(run.evaluate, problem, {})
    minimize(objective, space, budget=problem.budget, seed=seed, x0=active if as_x0 else None)


def run_with_new_parameter(run: Recorder, seed: int) -> None:
    problem = run.problem
    name, center = select_numeric_param(problem, seed)
    space = build_fobo_space(problem.params, {name: center})
    earlier_space = {key: param for key, param in space.items() if key != name}
    with tempfile.TemporaryDirectory() as directory:
        options = {"seed": seed, "store": Path(directory, "study.db")}
        objective = bind_names(problem.value, problem, {name: center})
        earlier = minimize(objective, earlier_space, budget=EVOLVED_TRIAL_COUNT, **options)
        run.improvements.append((1, earlier.fun))
        budget = EVOLVED_TRIAL_COUNT + problem.budget
        minimize(bind_names(run.evaluate, problem, {}), space, budget=budget, **options)


def compare_guesses(quantile: float) -> tuple[Solver, Solver]:
    solver = partial(run_with_guess, quantile=quantile)
    return partial(solver, as_x0=False), partial(solver, as_x0=True)


SCENARIOS: dict[str, tuple[Callable[[int], list[Problem]], Solver, Solver]] = {
    "shifted-space": (yahpo.build_problems, run_with_shifted_space, run_fobo),
    "shifted-bbob": (
        partial(bbob.build_problems, budgets={5: 100}),
        run_with_shifted_function,
        run_fobo,
    ),
    "good-default": (yahpo.build_problems, *compare_guesses(0)),
    "bad-default": (yahpo.build_problems, *compare_guesses(0.9)),
    "new-parameter": (yahpo.build_problems, run_with_new_parameter, run_fobo),
}


def main() -> None:
    args = parse_suite_arguments(__doc__, SCENARIOS, 5)
    scores = {}
    for scenario in args.suites:
        build_problems, solver, baseline = SCENARIOS[scenario]
        problems = build_problems(args.instance)
        record = partial(record_traces, problems, process_count=args.processes)
        peers = {
            "baseline": record(baseline, args.seeds),
            "random": record(SOLVERS["random"], RANDOM_SEED_COUNT),
        }
        speedups = compute_speedups(problems, record(solver, args.seeds), peers)
        scores[scenario, "fobo without"] = speedups["baseline"]
    print_speedups(scores, per_problem=args.each)


if __name__ == "__main__":
    main()

"""Solvers for multi-output problems, each at its default settings."""

import functools
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from common.multi_output_problem import MultiOutputProblem, MultiOutputRecorder
from scipy.optimize import NonlinearConstraint, minimize

from solvers.single_output import create_optuna_study


def evaluate_outcome(run: MultiOutputRecorder, point: Any, uses_gradients: bool = False) -> Any:
    """Evaluates `point` and returns a `fobo.Outcome`."""
    import fobo

    values, constraints = run.evaluate(point)
    count = len(values)
    output_count = count + len(constraints)
    rows = list(run.compute_jacobian(point)) if uses_gradients else [None] * output_count
    return fobo.Outcome(
        *((values[0], rows[0]) if count == 1 else (values, rows[:count])),
        constraints=list(map(fobo.Constraint, constraints, rows[count:])),
    )


def create_fobo_study(problem: MultiOutputProblem, seed: int) -> Any:
    import fobo

    return fobo.Study(problem.space, goals=["minimize"] * problem.objective_count, seed=seed)


def run_fobo_trial(study: Any, run: MultiOutputRecorder, uses_gradients: bool = False) -> None:
    trial = study.ask()
    study.tell(trial, evaluate_outcome(run, trial.params, uses_gradients))


def run_fobo(run: MultiOutputRecorder, seed: int, *, uses_gradients: bool = False) -> None:
    study = create_fobo_study(run.problem, seed)
    while run.remaining:
        run_fobo_trial(study, run, uses_gradients)


def suggest_point(trial: Any, space: Any) -> Any:
    """Draws the active parameters from an Optuna trial."""
    if not isinstance(space, dict):
        return np.array([trial.suggest_float(f"x{i}", *bounds) for i, bounds in enumerate(space)])
    import fobo

    point: dict[str, Any] = {}
    for name, param in space.items():
        if param.when and not param.when.items() <= point.items():
            continue
        if isinstance(param, fobo.Choice):
            point[name] = trial.suggest_categorical(name, param.options)
        else:
            suggest = trial.suggest_int if isinstance(param, fobo.Int) else trial.suggest_float
            point[name] = suggest(name, param.low, param.high, log=param.log)
    return point


def run_optuna_trial(study: Any, run: MultiOutputRecorder) -> None:
    trial = study.ask()
    values, constraints = run.evaluate(suggest_point(trial, run.problem.space))
    for index, constraint in enumerate(constraints):
        trial.set_constraint(f"c{index}", constraint)
    study.tell(trial, list(values))


def run_optuna(run: MultiOutputRecorder, seed: int, *, sampler: str) -> None:
    study = create_optuna_study(sampler, seed, run.problem.objective_count)
    while run.remaining:
        run_optuna_trial(study, run)


def run_multistart(run: MultiOutputRecorder, seed: int, *, method: str) -> None:
    """A SciPy solver from the centre, restarted from a random point each time that it stops."""
    problem, rng = run.problem, np.random.default_rng(seed)
    low, high = problem.space.T
    # SciPy calls the objective and the constraints separately, but a point counts only once.
    evaluate = functools.cache(lambda *x: run.evaluate(np.clip(x, low, high)))
    constraints = NonlinearConstraint(
        lambda x: evaluate(*x)[1], -np.inf, 0, jac=lambda x: run.compute_jacobian(x)[1:]
    )
    start = (low + high) / 2
    while run.remaining:
        minimize(
            lambda x: evaluate(*x)[0][0],
            start,
            method=method,
            jac=(lambda x: run.compute_jacobian(x)[0]) if method == "SLSQP" else None,
            bounds=problem.space,
            constraints=constraints,
        )
        start = rng.uniform(low, high)


SOLVERS: dict[str, Callable[[MultiOutputRecorder, int], None]] = {
    "fobo": run_fobo,
    "fobo-gradients": partial(run_fobo, uses_gradients=True),
    "random": partial(run_optuna, sampler="RandomSampler"),
    "optuna-gp": partial(run_optuna, sampler="GPSampler"),
    "optuna-tpe": partial(run_optuna, sampler="TPESampler"),
    "nsga-ii": partial(run_optuna, sampler="NSGAIISampler"),
    "cobyqa": partial(run_multistart, method="COBYQA"),
    "slsqp": partial(run_multistart, method="SLSQP"),
}

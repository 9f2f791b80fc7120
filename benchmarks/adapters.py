"""What fobo loses, in evaluations and in time, by being called through another library.

python benchmarks/adapters.py score gradient --seeds 5    # through Optuna and SciPy
python benchmarks/adapters.py score tuning --seeds 11     # Optuna and scikit-learn
python benchmarks/adapters.py time                        # beside Optuna's GP sampler
"""

import argparse
import importlib
import time
import warnings

import numpy as np
import optuna
from common import traces
from common.arguments import add_process_count
from common.runs import record_traces
from common.scores import compute_speedups
from scipy.optimize import minimize
from sklearn.base import BaseEstimator
from solvers.single_output import build_fobo_space, run_fobo, suggest_point

import fobo


def run_through_optuna(run, seed):
    def objective(trial):
        x = suggest_point(trial, run.problem.params)
        if not run.problem.value_and_gradient:
            return run.evaluate(x)
        value, gradient = run.evaluate_with_gradient(x)
        fobo.optuna.set_gradient(trial, gradient)
        return value

    study = optuna.create_study(sampler=fobo.optuna.FoboSampler(seed=seed))
    study.optimize(objective, run.remaining)


def run_through_scipy(run, seed):
    bounds, options = run.problem.bounds, {"budget": run.remaining, "seed": seed}
    centre, method = np.mean(bounds, axis=1), fobo.scipy.method
    minimize(
        run.evaluate_with_gradient, centre, jac=True, bounds=bounds, method=method, options=options
    )


class ParameterEstimator(BaseEstimator):
    """An estimator that only stores its parameters."""

    def set_params(self, **params):
        self.values_ = list(params.values())
        return self

    def fit(self, x):
        return self


def run_through_sklearn(run, seed):
    fobo.sklearn.FoboSearchCV(
        ParameterEstimator(),
        build_fobo_space(run.problem.params),
        n_iter=run.remaining,
        scoring=lambda point, x: -run.evaluate(point.values_),
        cv=[([0], [0])],
        refit=False,
        random_state=seed,
        error_score="raise",
    ).fit([[0]])


ADAPTERS = {
    "gradient": {"optuna": run_through_optuna, "scipy": run_through_scipy},
    "tuning": {"optuna": run_through_optuna, "sklearn": run_through_sklearn},
}


def score_adapters(args):
    """Prints each speed-up over a recorded peer, and its ratio to fobo's own."""
    problems = importlib.import_module(f"suites.{args.suite}").build_problems(1)[:: args.every]
    peers = traces.load_directory(traces.PEER_DIRECTORY / f"{args.suite}-1")
    name = {"gradient": "lbfgsb", "tuning": "optuna-gp"}[args.suite]
    baseline = None
    for label, solver in {"fobo": run_fobo, **ADAPTERS[args.suite]}.items():
        runs = record_traces(problems, solver, args.seeds, args.processes)
        ratios = compute_speedups(problems, runs, peers)[name]
        mean = traces.compute_geometric_mean(list(ratios.values()))
        baseline = baseline or mean
        print(
            f"{label:8} {mean:5.2f} against {name}, {mean / baseline:.2f} of fobo's own", flush=True
        )


def time_samplers(args):
    """Prints the CPU time of a whole study of Levy's function in 10 dimensions."""

    def levy(trial):
        w = 1 + (np.array([trial.suggest_float(f"x{i}", -10, 10) for i in range(10)]) - 1) / 4
        inner = (w[:-1] - 1) ** 2 @ (1 + 10 * np.sin(np.pi * w[:-1] + 1) ** 2)
        last = (w[-1] - 1) ** 2 * (1 + np.sin(2 * np.pi * w[-1]) ** 2)
        return np.sin(np.pi * w[0]) ** 2 + inner + last

    seconds = []
    for sampler in (fobo.optuna.FoboSampler, optuna.samplers.GPSampler):
        optuna.create_study(sampler=sampler(seed=0)).optimize(levy, 12)  # warm-up
        study, start = optuna.create_study(sampler=sampler(seed=0)), time.process_time()
        study.optimize(levy, args.trials)
        seconds.append(time.process_time() - start)
        print(f"{sampler.__name__:12} {seconds[-1]:7.2f} s, best {study.best_value:.3g}")
    print(f"fobo is {seconds[1] / seconds[0]:.0f} times as fast")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    actions = parser.add_subparsers(required=True)
    scoring, timing = actions.add_parser("score"), actions.add_parser("time")
    scoring.add_argument("suite", choices=ADAPTERS)
    scoring.add_argument("--seeds", type=int, default=5)
    scoring.add_argument("--every", type=int, default=1, help="take only every nth problem")
    add_process_count(scoring)
    scoring.set_defaults(action=score_adapters)
    timing.add_argument("--trials", type=int, default=300)
    timing.set_defaults(action=time_samplers)
    args = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.simplefilter("ignore")
    args.action(args)


if __name__ == "__main__":
    main()

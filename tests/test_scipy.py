"""fobo as a method of `scipy.optimize.minimize`."""

import multiprocessing
import threading
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
from scipy import optimize
from scipy.optimize import Bounds, LinearConstraint, NonlinearConstraint
from scipy.sparse import csr_array

import fobo
from support import BOX, list_points, sphere, sphere_with_gradient


def run_method(fun=sphere, x0=(0.9, -0.9), bounds=BOX, budget=30, options=(), **more):
    options = {"budget": budget, "seed": 0, **dict(options)}
    return optimize.minimize(
        fun, x0, bounds=bounds, method=fobo.scipy.method, options=options, **more
    )


@pytest.mark.parametrize("bounds", [BOX, Bounds(-1, 1), Bounds([-1, -1], [1, 1])])
def test_value_and_gradient_are_computed_once(bounds):
    calls = []

    def objective(x, center):
        calls.append(x)
        return (x - center) @ (x - center), 2 * (x - center)

    result = run_method(objective, bounds=bounds, budget=15, args=(0.5,), jac=True)
    assert isinstance(result, optimize.OptimizeResult)
    assert result.success
    assert len(calls) == result.nfev == result.njev == 15
    assert calls[0].tolist() == [0.9, -0.9]
    assert result.x == pytest.approx([0.5, 0.5], abs=1e-3)
    assert result.jac.tolist() == (2 * (result.x - 0.5)).tolist()


@pytest.mark.parametrize("bounds", [None, [(np.zeros(1), None), (-1e20, 9)], Bounds(0, np.inf)])
def test_open_bounds(bounds):
    def objective(x):
        return sphere_with_gradient(x - [40, 5])

    result = run_method(objective, x0=[1, 0], bounds=bounds, jac=True, budget=100, tol=1e-12)
    assert result.success
    assert result.x == pytest.approx([40.3, 5.3], abs=1e-4)
    assert result.nfev < 100


@pytest.mark.parametrize(
    "constraints",
    [
        {"type": "ineq", "fun": lambda x, minimum: x.sum() - minimum, "args": (1,)},
        [{"type": "eq", "fun": lambda x: x.sum() - 1, "jac": lambda x: [1, 1]}],
        NonlinearConstraint(np.sum, 1, 3, jac=lambda x: csr_array([[1, 1]])),
        NonlinearConstraint(lambda x: -x, -np.inf, -0.5, jac=lambda x: -np.eye(2)),
        LinearConstraint([1, 1], 1, np.inf),
        [LinearConstraint(csr_array([[1, 1], [1, 0]]), [1, -np.inf], [1, np.inf])],
    ],
)
def test_constraint_formats(constraints):
    result = run_method(sphere_with_gradient, jac=True, constraints=constraints)
    assert result.success
    assert result.x.sum() >= 1 - 1e-4
    assert result.x == pytest.approx([0.5, 0.5], abs=0.03)


def test_infeasible_problem_returns_minimum_violation():
    result = run_method(budget=6, constraints={"type": "ineq", "fun": lambda x: x[0] - 2})
    assert not result.success
    assert result.maxcv == 2 - max(x for x, _ in list_points(result.study))


def test_callback_signatures():
    seen = []
    result = run_method(budget=5, callback=lambda xk: seen.append(xk))
    assert len(seen) == 5
    assert seen[-1].tolist() == result.x.tolist()

    def stop(intermediate_result):
        assert intermediate_result.fun == sphere(intermediate_result.x)
        raise StopIteration

    result = run_method(callback=stop)
    assert (result.nfev, result.success, result.status) == (1, False, 99)


def test_options_of_other_methods_are_used_or_reported():
    options = {"maxiter": 4, "xatol": 1e-8, "iprint": 0}
    with pytest.warns(optimize.OptimizeWarning, match="xatol"):
        result = optimize.minimize(
            sphere, [5, 0], bounds=BOX, method=fobo.scipy.method, options=options
        )
    assert (result.nfev, list_points(result.study)[0]) == (4, [1, 0])


def test_objective_is_called_once_per_trial_with_workers():
    calls, barrier = [], threading.Barrier(4, timeout=60)

    def objective(x):
        calls.append(barrier.wait())
        return sphere_with_gradient(x)

    result = run_method(objective, budget=12, jac=True, options={"workers": 4})
    assert len(calls) == 12
    for trial in result.study.trials:
        assert trial.value == sphere(trial.params)
        assert trial.gradient.tolist() == (2 * (trial.params - 0.3)).tolist()


def test_process_executor():
    constraints = [
        {"type": "ineq", "fun": np.dot, "args": ([1, 0],)},
        NonlinearConstraint(sum, 0, 1),
    ]
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        options = {"executor": pool}
        result = run_method(
            sphere_with_gradient, budget=4, jac=True, constraints=constraints, options=options
        )
    for trial in result.study.trials:
        total = trial.params.sum()
        assert trial.constraints == [-trial.params[0], -total, total - 1]


@pytest.mark.parametrize("x0", [(0.9, 0.9), (0, 0)])
def test_keep_feasible_components_hold_in_every_trial(x0):
    constraint = NonlinearConstraint(lambda x: x, 0.5, np.inf, keep_feasible=[True, False])
    result = run_method(x0=x0, constraints=constraint)
    first, second = np.transpose(list_points(result.study))
    assert first.min() >= 0.5 > second.min()
    assert result.x == pytest.approx([0.5, 0.5], abs=0.1)


@pytest.mark.parametrize("options", [{"maxiter": 4.0}, {"maxfev": 4e0, "maxiter": np.inf}])
def test_float_limits(options):
    assert run_method(budget=None, options=options).nfev == 4


def test_all_zero_row():
    result = run_method(budget=4, constraints=LinearConstraint([[0, 0], [1, 0]], [-1, 0.5], 1))
    assert min(x for x, _ in list_points(result.study)) >= 0.5
    with pytest.raises(ValueError, match=r"row 0 .* all zeros"):
        run_method(constraints=LinearConstraint([[0, 0]], 1, 2))


@pytest.mark.parametrize("known", [lambda x: x[0] <= 0, fobo.Linear([1, 0], high=0)])
def test_single_known_constraint_that_x0_violates(known):
    result = run_method(budget=5, options={"subject_to": known})
    assert max(x for x, _ in list_points(result.study)) <= 0


def solve_hs71(method, constraints, **options):
    """Problem 71 of Hock and Schittkowski, whose minimum is 17.0140173."""

    def objective(x):
        total, product = x[:3].sum(), x[0] * x[3]
        return product * total + x[2], [x[3] * total + product, product, product + 1, x[0] * total]

    problem = {"jac": True, "bounds": Bounds(1, 5), "constraints": constraints}
    return optimize.minimize(objective, [1, 5, 5, 1], method=method, options=options, **problem)


@pytest.mark.filterwarnings("ignore:Equality and inequality constraints")
@pytest.mark.parametrize(
    "constraints",
    [
        [
            {"type": "ineq", "fun": lambda x: x.prod() - 25, "jac": lambda x: x.prod() / x},
            {"type": "eq", "fun": lambda x: x @ x - 40, "jac": lambda x: 2 * x},
        ],
        [
            NonlinearConstraint(
                lambda x: [x.prod(), x @ x], [25, 40], [99, 40], lambda x: [x.prod() / x, 2 * x]
            ),
            LinearConstraint([[0, 0, 0, 0], [0, 1, 0, 0]], [-1, 2], [1, 4.5]),
        ],
    ],
    ids=["dicts", "vectors"],
)
def test_solution_and_multipliers_match_slsqp(constraints):
    expected = solve_hs71("SLSQP", constraints, ftol=1e-12)
    result = solve_hs71(fobo.scipy.method, constraints, gtol=1e-5, seed=0, budget=60)
    assert result.success
    assert result.optimality <= 1e-5
    assert result.maxcv < 1e-4
    assert result.x == pytest.approx(expected.x, abs=1e-3)
    # SLSQP reports multipliers since SciPy 1.16.
    if "multipliers" in expected:
        assert result.multipliers == pytest.approx(expected.multipliers, abs=1e-3)


@pytest.mark.parametrize("options", [{}, {"gtol": 1e-8}, {"ftol": 1e-8}])
def test_run_that_ends_far_from_stationary_point_is_not_successful(options):
    problem = {"jac": optimize.rosen_der, "bounds": [(-2, 2)] * 6, "options": options}
    result = run_method(optimize.rosen, x0=[-1.2, 1.5] * 3, budget=2, **problem)
    assert (result.success, result.status) == (False, 9)


def test_x0_is_projected_onto_linear_constraints():
    result = run_method(x0=[0, 0], budget=1, constraints=LinearConstraint([1, 1], 1, 1))
    assert result.x == pytest.approx([0.5, 0.5])


@pytest.mark.parametrize("factor", [1e-9, 1, 1e9])
@pytest.mark.parametrize("bound", [1, 1e15])
def test_default_tolerance_follows_scale_of_equality(factor, bound):
    equality = {"type": "eq", "fun": lambda x: factor * x.sum()}
    result = run_method(bounds=Bounds(-bound, bound), budget=1, constraints=equality)
    assert 1e-7 < result.study.trials[0].outcome.constraints[0].tolerance / factor < 1e-5


def test_equality_in_large_units_is_followed():
    def objective(x):
        return -0.05 * x[0] ** 0.64 - 0.4 * x[1] ** 0.36

    total = {"type": "eq", "fun": lambda x: x.sum() - 5000}
    problem = {"x0": [2500, 2500], "bounds": [(0, 5000)] * 2, "constraints": total, "budget": None}
    values = [run_method(objective, options={"seed": seed}, **problem).fun for seed in range(5)]
    assert np.median(values) < -14.91


def test_wide_bounds_do_not_hide_failure_to_converge():
    result = run_method(sphere_with_gradient, jac=True, bounds=Bounds(-1e12, 1e12), budget=2)
    assert result.fun > 1e-3 and not result.success


def test_x0_is_skipped_if_projection_may_violate_keep_feasible():
    left = NonlinearConstraint(lambda x: x[0], -1, 0.2, keep_feasible=True)
    result = run_method(x0=[0, 0], budget=3, constraints=[left, LinearConstraint([1, 1], 1, 1)])
    assert max(x for x, _ in list_points(result.study)) <= 0.2

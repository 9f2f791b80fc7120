"""Vector parameters, vector constraints, residuals, open bounds and convergence."""

import pickle

import numpy as np
import pytest

import fobo
from support import BOX, minimize, sphere, sphere_with_gradient

TIMES = np.linspace(0, 1, 9)
DESIGN_MATRIX = np.column_stack([np.ones(9), TIMES])
MEASUREMENTS = 0.5 - 0.25 * TIMES + 0.01 * np.cos(20 * TIMES)


def compute_residuals(x):
    return fobo.Residuals(DESIGN_MATRIX @ x - MEASUREMENTS, DESIGN_MATRIX)


def test_vector_parameter_and_its_gradient_are_arrays():
    space = {"n": fobo.Int(1, 3), "w": fobo.Float([0, 10], [1, 11], shape=(3, 2)), "y": (0, 1)}
    study, partials = fobo.Study(space), np.arange(6.0).reshape(3, 2)
    for gradient in ({"w": partials, "y": 6}, np.arange(7), [None, *range(7)]):
        trial = study.tell(study.ask(), 0.0, gradient)
        assert list(trial.params) == ["n", "w", "y"]
        assert (abs(trial.params["w"] - [0.5, 10.5]) <= 0.5).tolist() == [[True, True]] * 3
        assert (trial.gradient["w"].tolist(), trial.gradient["y"]) == (partials.tolist(), 6)
    row = study.to_pandas().filter(regex=r"^(n$|w|y)").iloc[-1]
    assert repr(study.add(row, 0.0).params) == repr(trial.params)


def test_mutating_a_vector_does_not_reach_jac():
    def mutate(p):
        p["w"][:] = 99
        return 0.0

    study = minimize(mutate, {"w": fobo.Float(0, 1, shape=2)}, budget=1, jac=dict).study
    assert study.best.gradient["w"].tolist() == study.best.params["w"].tolist()


@pytest.mark.parametrize("shape", [0, -1, 1.5, (), 10**12, (2, 10**30)])
def test_invalid_shape_is_refused_by_name(shape):
    with pytest.raises(ValueError, match=r"weights.*shape"):
        fobo.Study({"weights": fobo.Float(0, 1, shape=shape)})


def test_linear_constraints_take_vectors_and_matrices():
    space = {"w": fobo.Float(0, 1, shape=3), "y": (0, 1)}
    known = [fobo.Linear({"w": 1}, low=1, high=1), fobo.Linear(np.eye(4)[2:], high=[0.1, 0.2])]
    study = fobo.Study(space, subject_to=known, method="sobol")
    for p in (study.ask().params for _ in range(5)):
        assert p["w"].sum() == pytest.approx(1)
        assert p["w"][2] <= 0.1
        assert p["y"] <= 0.2


def test_vector_constraint_is_listed_row_by_row():
    from scipy.sparse import csr_array

    study = fobo.Study({"w": fobo.Float(0, 1, shape=2), "y": (0, 1)})
    values, matrix = np.array([-1.0, -2.0]), np.arange(6.0).reshape(2, 3)
    by_name = {"w": matrix[:, :2], "y": matrix[:, 2]}
    for jacobian in (
        matrix,
        np.asfortranarray(matrix),
        matrix.tolist(),
        csr_array(matrix),
        by_name,
    ):
        constraints = [-5, fobo.Constraint(values, gradient=jacobian, tolerance=[3, 4])]
        trial = study.tell(study.ask(), 0.0, constraints=constraints)
        assert trial.constraints == [-5, -1, -2]
        last = trial.outcome.constraints[2]
        assert (last.gradient["w"].tolist(), last.gradient["y"], last.tolerance) == ([3, 4], 5, 4)


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (fobo.Residuals(np.ones(3), np.ones((2, 3))), r"shape \(2, 3\).* each of 3"),
        (fobo.Residuals(np.ones(3), np.ones((3, 5))), "5|15"),
        (fobo.Residuals([]), "empty"),
        (fobo.Residuals([1, None]), "residuals must hold numbers"),
        (fobo.Residuals(np.array([1j])), "residuals must hold numbers"),
        (fobo.Outcome(0, constraints=fobo.Constraint(np.ones(4), np.ones((2, 4)))), "each of 4"),
        (fobo.Outcome(0, constraints=fobo.Constraint([1, 2], error=[1, 2, 3])), "`error`"),
    ],
)
def test_misshapen_result_is_refused(result, message):
    study = fobo.Study(BOX)
    with pytest.raises((ValueError, TypeError), match=message):
        study.tell(study.ask(), result)


def test_residuals_give_value_gradient_and_covariance(tmp_path):
    from scipy.optimize import curve_fit

    x, expected = curve_fit(lambda t, a, b: a + b * t, TIMES, MEASUREMENTS)
    result = minimize(compute_residuals, BOX, budget=1, x0=x, store=tmp_path / "study.db")
    residuals = compute_residuals(x).residuals
    assert result.fun == pytest.approx(residuals @ residuals)
    assert result.covariance == pytest.approx(expected, rel=1e-5)
    assert result.optimality < 1e-6

    outcome = fobo.Study.load(tmp_path / "study.db").best.outcome
    assert outcome.residuals.residuals.tolist() == residuals.tolist()
    assert outcome.residuals.jacobian.tolist() == DESIGN_MATRIX.tolist()
    assert fobo.Study(BOX).add(x, outcome).value == result.fun


def test_jac_function_gives_the_jacobian_of_residuals():
    def compute_values(x):
        return fobo.Residuals(compute_residuals(x).residuals)

    assert fobo.check_gradient(compute_values, BOX, jac=lambda x: DESIGN_MATRIX)
    assert not fobo.check_gradient(compute_values, BOX, jac=lambda x: 2 * DESIGN_MATRIX)


def test_open_bounds_have_a_stored_starting_box(tmp_path):
    bounds, store = [(None, None), (0, np.inf)], tmp_path / "study.db"
    study = minimize(sphere, bounds, x0=[250, 1], budget=4, method="sobol", store=store).study
    assert study.trials[0].params.tolist() == [250, 1]
    for copy in (study, fobo.Study.load(store), pickle.loads(pickle.dumps(study))):
        assert copy.starting_box == {"x0": (0, 500), "x1": (0, 2)}
        assert 0 < copy.ask().params[0] < 500
    with pytest.raises(ValueError, match="x0 for its open bounds"):
        minimize(sphere, bounds, budget=1)


def test_multipliers_match_the_analytic_solution():
    def evaluate(x):
        return fobo.Outcome(x @ x, 2 * x, constraints=[(0.25 - x[0], [-1, 0])])

    known = fobo.Linear([0, -1], high=-0.5)
    result = minimize(evaluate, BOX, subject_to=known, x0=[0.25, 0.5], budget=1)
    assert result.multipliers == pytest.approx([0.5, 1])
    assert (result.optimality, result.is_stationary) == (pytest.approx(0, abs=1e-9), True)


def test_result_says_if_the_best_point_is_not_stationary():
    result = minimize(sphere_with_gradient, BOX, jac=True, x0=[0.5, 0.3], budget=1)
    assert (result.optimality, result.is_stationary) == (pytest.approx(0.4), False)
    result = minimize(sphere, BOX, budget=1)
    assert (result.optimality, result.multipliers, result.covariance) == (None, None, None)


@pytest.mark.parametrize("tolerance", ["gtol", "ftol"])
def test_tolerance_ends_the_run(tolerance):
    def evaluate(x):
        return 1 + sphere(x), 2 * (x - 0.3)

    result = minimize(evaluate, BOX, jac=True, budget=100, **{tolerance: 1e-6})
    assert result.ending == "converged"
    assert result.x == pytest.approx([0.3, 0.3], abs=1e-3)

"""What an objective may return, and what it may do."""

import math
import pickle
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest

import fobo
from support import BOX, list_points, list_states, maximize, minimize, sphere, sphere_with_gradient


@pytest.mark.parametrize(
    "value", [2, 2.0, np.float32(2), np.int64(2), np.array(2.0), np.array([[2.0]]), Decimal(2)]
)
def test_any_single_number_is_accepted(value):
    result = minimize(lambda x: value, BOX, budget=2)
    assert type(result.fun) is float
    assert result.fun == 2


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (None, "must be a number, but it is None"),
        ("1.5", "must be a number, but it is the str '1.5'"),
        (1j, "must be a number, but it is the complex"),
        (np.zeros(3), "must be a number, but it is the ndarray"),
        ((1.0, [0, 0]), r"returned the tuple .* jac=True"),
    ],
)
def test_non_number_is_refused_by_type(value, message):
    with pytest.raises(TypeError, match=message):
        minimize(lambda x: value, BOX, budget=2)


@pytest.mark.parametrize("flag", ["jac", "jvp"])
def test_a_missing_derivative_is_named(flag):
    with pytest.raises(TypeError, match=f"with {flag}=True .* returned the float 1.0"):
        minimize(lambda *_: 1.0, BOX, budget=2, **{flag: True})


def test_nan_fails_a_trial_and_needs_no_gradient():
    result = minimize(
        lambda x: math.nan if x[0] <= 0 else sphere_with_gradient(x), BOX, budget=12, jac=True
    )
    assert set(list_states(result.study)) == {"complete", "failed"}
    assert result.x[0] > 0


def test_no_success_at_all_is_an_error():
    with pytest.raises(fobo.NoResult, match=r"no trial succeeded.*NaN"):
        minimize(lambda x: math.nan, BOX, budget=3)
    assert list_states(fobo.last_study()) == ["failed"] * 3


def test_mutating_the_argument_does_not_change_the_trial():
    def mutating_objective(x):
        value = sphere(x)
        x[:] = 99
        return value

    def gradient(x):
        return 2 * (x - 0.3)

    clean, mutated = (
        minimize(f, BOX, budget=6, jac=gradient).study for f in (sphere, mutating_objective)
    )
    assert list_points(mutated) == list_points(clean)
    for trial in mutated.trials:
        assert trial.gradient.tolist() == gradient(trial.params).tolist()


@pytest.mark.parametrize("pickled", [False, True])
def test_exception_propagates_and_run_can_resume(pickled):
    error, calls = ZeroDivisionError("boom"), []

    def fail_once(x):
        calls.append(x)
        if len(calls) == 4:
            raise error
        return sphere(x)

    with pytest.raises(ZeroDivisionError) as raised:
        minimize(fail_once, BOX, budget=8)
    assert raised.value is error
    study = pickle.loads(pickle.dumps(fobo.last_study())) if pickled else fobo.last_study()
    assert list_states(study)[:3] == ["complete"] * 3

    study.optimize(fail_once, budget=8, progress=False)
    assert list_states(study) == ["complete"] * 8
    assert list_points(study) == list_points(minimize(sphere, BOX, budget=8).study)


def test_a_caught_exception_fails_its_trial():
    def fail_below_zero(x):
        if x[0] < 0:
            raise MemoryError("too large")
        return sphere(x)

    study = minimize(fail_below_zero, BOX, budget=8, method="sobol", catch=MemoryError).study
    assert {trial.failure for trial in study.trials} == {None, "MemoryError: too large"}


def test_gradients_follow_the_order_of_declaration():
    space = {"z": fobo.Float(0, 1), "n": fobo.Int(1, 3), "a": fobo.Float(1e-3, 1, log=True)}
    study = fobo.Study(space, seed=0)
    for gradient in ([1, 2], [1, 7, 2], np.float32([1, 2]), {"a": 2, "z": 1}):
        trial = study.tell(study.ask(), 0.0, gradient)
        assert list(trial.params) == ["z", "n", "a"]
        assert trial.gradient == {"z": 1, "a": 2}
    assert math.isnan(study.tell(study.ask(), 0.0, {"z": 1}).gradient["a"])


@pytest.mark.parametrize(
    ("told", "message"),
    [
        ({"gradient": [1, 2, 3]}, "gradient has 3 entries"),
        ({"gradient": {"y": 1}}, 'no parameter "y"'),
        ({"gradient": "steep"}, "gradient must hold numbers"),
        ({"slope": 1, "direction": [0, 0]}, "direction is zero"),
        ({"error": -1}, "standard error"),
        ({"constraints": 1.0}, "constraints must be a list"),
    ],
)
def test_a_refused_result_can_be_told_again(told, message):
    study = fobo.Study(BOX)
    trial = study.ask()
    with pytest.raises((ValueError, TypeError), match=message):
        study.tell(trial, 1.0, **told)
    assert study.tell(trial.number, 1.0).state == "complete"


def test_slopes_are_kept_with_their_directions():
    def evaluate_with_slope(x, direction):
        return sphere(x), 2 * (x - 0.3) @ direction

    for trial in minimize(evaluate_with_slope, BOX, budget=5, jvp=True).study.trials:
        assert trial.outcome.slope == evaluate_with_slope(trial.params, trial.outcome.direction)[1]


def test_info_is_kept_as_json():
    info = {"loss": np.float32(0.5), "curve": np.arange(2), "file": Path("a"), 1: math.nan}
    best = maximize(lambda x: fobo.Outcome(x[0], info=info), BOX, budget=3).study.best
    assert best.info == {"loss": 0.5, "curve": [0, 1], "file": "a", "1": "nan"}


def test_the_check_names_a_wrong_partial():
    assert fobo.check_gradient(sphere_with_gradient, BOX)
    check = fobo.check_gradient(sphere, BOX, jac=lambda x: 2 * (x - 0.3) * [1, -1], at=[1, 1])
    assert not check
    assert [c.param for c in check.comparisons if not c.agrees] == ["x1"]
    assert "x1" in str(check)


@pytest.mark.parametrize("factor", [2, 3])
def test_the_check_covers_slopes_and_constraints(factor):
    def evaluate_with_slope(p, direction):
        return p["a"] ** 2, factor * p["a"] * direction["a"]

    def constrained(p):
        return fobo.Outcome(0.0, constraints=[(p["a"] ** 2, [factor * p["a"]])])

    space = {"a": fobo.Float(1, 2), "kind": fobo.Choice(["x", "y"])}
    assert fobo.check_gradient(evaluate_with_slope, space, jvp=True).passed == (factor == 2)
    assert fobo.check_gradient(constrained, space).passed == (factor == 2)


def test_direction_in_a_box_with_discrete_parameters_has_the_shape_of_the_point():
    def evaluate_with_slope(x, direction):
        return sphere(x), 2 * (x - 0.3) @ direction

    space = [fobo.Int(0, 3), (0, 1), fobo.Float(0, 1, step=0.25)]
    for trial in minimize(evaluate_with_slope, space, budget=3, jvp=True).study.trials:
        assert (trial.direction != 0).tolist() == [False, True, False]

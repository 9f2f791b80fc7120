"""Spaces as Python users declare them."""

import math

import numpy as np
import pytest
import scipy.stats

import fobo
from support import BOX, minimize, sphere


def draw_points(space, count=40, **options):
    study = fobo.Study(space, method="sobol", seed=0, repeats=True, **options)
    return [study.tell(study.ask(), 0.0).params for _ in range(count)]


def test_values_have_the_declared_types():
    space = {"f": (0, 1), "n": fobo.Int(np.int64(0), 3.0), "s": fobo.Float(0.8, 1, step=0.1)}
    actual = draw_points(space)
    assert {(type(p["f"]), type(p["n"])) for p in actual} == {(float, int)}
    assert {p["s"] for p in actual} == {0.8, 0.9, 1.0}


def test_options_may_be_any_objects():
    options = [None, 1, "1", True, (8, 8), np.ones(2), math.sin, lambda: 0, lambda: 1, object()]
    space = {"c": fobo.Choice(options)}
    assert {id(p["c"]) for p in draw_points(space)} == set(map(id, options))
    study = fobo.Study(space)
    assert all(study.add({"c": option}, 0.0).params["c"] is option for option in options)


def test_a_row_of_a_table_is_read_by_name():
    from pandas import Series

    study = fobo.Study({"z": (0, 1), "a": (0, 1)})
    trial = study.add(Series({"a": 0.1, "z": 0.9}), 0.0, Series({"a": 1, "z": 2}))
    assert (trial.params, trial.gradient) == ({"z": 0.9, "a": 0.1}, {"z": 2, "a": 1})


def test_an_equal_option_is_found():
    study = fobo.Study({"c": fobo.Choice([1.0, 2.0])})
    assert study.add({"c": 2}, 0.0).params == {"c": 2.0}
    with pytest.raises(ValueError, match="'c' has no choice 3"):
        study.add({"c": 3}, 0.0)


@pytest.mark.parametrize(
    "param",
    [
        fobo.Float(0, 1, log=True),
        fobo.Float(1, 0),
        fobo.Float(0, math.inf),
        fobo.Float(0, None),
        fobo.Float(0, 1, step=0),
        fobo.Int(0, 1.5),
        fobo.Int(0, 10**30),
        fobo.Choice([]),
        fobo.Choice(["a", "a"]),
        fobo.Choice("ab"),
        fobo.Float(0, 1, when={"nothing": 1}),
        [16, 32],
        range(3),
        (0, 1, "log"),
        scipy.stats.uniform(),
        fobo.Candidates({"a": [1]}),
        fobo.Float(0, 1, default=2),
        fobo.Float(0, 1, default=math.nan),
        fobo.Float(0, 1, shape=3, default=[0, 1]),
        fobo.Int(0, 4, step=2, default=1),
        fobo.Choice(["a"], default="b"),
        fobo.Fidelity([]),
        fobo.Fidelity(["coarse", "fine"]),
        fobo.Fidelity([1, 2], costs=[1]),
        fobo.Fidelity([1, 2], costs=[2, 1]),
        fobo.Fidelity([1, 2], costs=[0, 1]),
        fobo.Fidelity([1, 2], costs=[1, math.inf]),
    ],
)
def test_a_bad_parameter_is_named(param):
    with pytest.raises((ValueError, TypeError), match="invalid_name"):
        fobo.Study({"invalid_name": param})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "tpe"}, "tpe.*auto"),
        ({"seed": -1}, "seed"),
        ({"budget": 0}, "budget"),
        ({"workers": 0}, "workers"),
        ({"x0": [0, 0, 0]}, "3 values for 2 parameters"),
        ({"x0": [0, 7]}, "x1"),
        ({"x0": iter([[0, 0]])}, "point must hold numbers"),
        ({"time_limit": -1}, "time_limit"),
        ({"n_trials": 3}, "n_trials"),
        ({"jac": "2-point"}, "jac"),
        ({"executor": "ray"}, "executor"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        minimize(sphere, BOX, **{"budget": 3, **options})


def test_inactive_parameters_do_not_reach_the_objective():
    space = {
        "optimizer": fobo.Choice(["sgd", "rmsprop", None]),
        "momentum": fobo.Float(0, 1, when={"optimizer": ["sgd", "rmsprop"]}),
        "depth": fobo.Int(1, 3, when={"optimizer": None}),
    }
    for p in draw_points(space):
        assert set(p) == {"optimizer", "momentum" if p["optimizer"] else "depth"}


def test_proposals_obey_known_constraints():
    known = [fobo.Linear([1, 1, 1], low=1, high=1), lambda x: x[0] > x[1]]
    for x in draw_points([(0, 1)] * 3, subject_to=known):
        assert x.sum() == pytest.approx(1)
        assert x[0] > x[1]


def test_an_empty_feasible_set_is_refused():
    with pytest.raises(ValueError, match="no point"):
        fobo.Study({"a": (0, 1)}, subject_to=fobo.Linear({"a": 1}, low=2))


def test_exception_in_predicate_propagates_and_begins_no_trial():
    errors = []

    def predicate(x):
        if errors:
            raise errors.pop()
        return True

    study = fobo.Study(BOX, subject_to=predicate)
    errors.append(KeyError("boom"))
    with pytest.raises(KeyError, match="boom"):
        study.ask()
    assert study.ask().number == 0


def test_exhausted_space_ends_the_run():
    result = minimize(lambda p: p["n"], {"n": fobo.Int(0, 3)}, budget=10)
    assert (result.nfev, result.ending, result.x) == (4, "exhausted", {"n": 0})
    with pytest.raises(fobo.Exhausted):
        result.study.ask()


@pytest.mark.parametrize("read", [lambda study: study.best, lambda study: study.report()])
def test_predicate_that_reads_its_study_gets_an_error(read):
    studies = []
    study = fobo.Study(BOX, subject_to=lambda x: all(map(read, studies)))
    studies.append(study)
    with pytest.raises(RuntimeError, match="predicate cannot use its own study"):
        study.ask()
    studies.clear()
    assert study.ask().number == 0


def test_tiny_predicate_region_is_explored_from_feasible_x0():
    def is_inside(x):
        return bool(abs(x).max() < 1e-4)

    options = {"subject_to": is_inside, "x0": [0, 0], "method": "sobol"}
    study = minimize(sphere, BOX, budget=4, **options).study
    assert len({tuple(trial.params) for trial in study.trials if is_inside(trial.params)}) == 4


def test_bare_values_are_constants():
    constants = {"n": 3, "x": 0.5, "flag": True, "text": "ab", "none": None, "function": math.sin}
    for point in draw_points({"varied": (0, 1), **constants}, count=2):
        assert repr(point) == repr({"varied": point["varied"], **constants})
    assert draw_points([(0, 1), 4.0], count=1)[0][1] == 4
    with pytest.raises(TypeError, match="list of pairs"):
        fobo.Study([0, 1])


def test_integer_parent_activates_parameters():
    space = {
        "layers": fobo.Int(1, 3),
        "second": fobo.Int(8, 64, when={"layers": range(2, 4)}),
        "third": fobo.Int(8, 64, when={"layers": 3}),
        "odd": fobo.Float(0, 1, when={"layers": [1, 3]}),
    }
    actual = {(point["layers"], *point) for point in draw_points(space)}
    assert actual == {
        (1, "layers", "odd"),
        (2, "layers", "second"),
        (3, "layers", "second", "third", "odd"),
    }


def test_partial_point_takes_defaults():
    space = {
        "given": fobo.Float(0, 1, default=0.5),
        "weights": fobo.Float(0, 1, shape=2, default=[0.1, 0.2]),
        "depth": fobo.Int(1, 9, default=4),
        "penalty": fobo.Choice(["l1", None], default=None),
        "mesh": fobo.Fidelity(["coarse", "fine"], costs=[1, 8]),
    }
    point = fobo.Study(space).ask({"given": 0.25}).params
    assert point.pop("weights").tolist() == [0.1, 0.2]
    assert point == {"given": 0.25, "depth": 4, "penalty": None, "mesh": "fine"}


def test_fixed_holds_parameters():
    space = {"x": (0, 1), "w": fobo.Float(0, 1, shape=2), "c": fobo.Choice(["a", None])}
    for point in draw_points(space, count=3, fixed={"w": [0.25, 1], "c": None}):
        assert (point["w"].tolist(), point["c"]) == ([0.25, 1], None)
    for fixed in {"y": 0}, {"x": 2}, {"x": None}, {"c": "b"}:
        with pytest.raises(ValueError, match="`fixed`"):
            fobo.Study(space, fixed=fixed)


def test_constant_becomes_a_range_and_keeps_its_trials(tmp_path):
    store = tmp_path / "study.db"
    fobo.Study({"x": (0, 1), "decay": 0, "loss": "l2"}, store=store).add({"x": 0.5}, 1.0)
    space = {"x": (0, 1), "decay": (0, 1), "loss": fobo.Choice(["l1", "l2"]), "epochs": 9}
    expected = {"x": 0.5, "decay": 0.0, "loss": "l2", "epochs": 9}
    assert fobo.Study(space, store=store).best.params == expected

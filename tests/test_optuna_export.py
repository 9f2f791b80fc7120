"""A study's conversion to Optuna."""

import math
from datetime import timedelta

import numpy as np
import optuna
import pytest

import fobo
from support import BOX, minimize, sphere


def test_states_curves_constraints_and_times_survive_storage(tmp_path):
    study = fobo.Study({"x": fobo.Float(0.01, 1, log=True)}, goals="maximize", seed=0)
    trials = [study.ask() for _ in range(5)]
    study.tell(trials[0], 1, constraints=[-1, fobo.Constraint(-0.25, tolerance=0.5)], info={"k": 1})
    study.tell(trials[1], 9, constraints=[-1, fobo.Constraint(-2, tolerance=0.5)])
    for step, value in (0, 0.5), (4, math.nan):
        trials[2].report(
            fobo.Outcome(value, constraints=[0, fobo.Constraint(0, tolerance=0.5)]), step
        )
    study.prune(trials[2])
    study.fail(trials[3], "out of memory")
    storage = f"sqlite:///{tmp_path}/optuna.db"
    study.to_optuna(storage, study_name="copy")

    copy = optuna.load_study(study_name="copy", storage=storage)
    assert [t.state.name for t in copy.trials] == [
        "COMPLETE",
        "COMPLETE",
        "PRUNED",
        "FAIL",
        "RUNNING",
    ]
    assert [(t.params, t.value) for t in copy.trials] == [(t.params, t.value) for t in study.trials]
    assert [t.system_attrs["constraints"] for t in copy.trials[:2]] == [[-1, -0.25], [-1, 1.5]]
    assert copy.best_trial.number == study.best.number == 0
    assert copy.best_trial.user_attrs["k"] == 1
    assert copy.best_trial.distributions["x"] == optuna.distributions.FloatDistribution(
        0.01, 1, True
    )
    np.testing.assert_equal(copy.trials[2].intermediate_values, {0: 0.5, 4: math.nan})
    assert copy.trials[3].system_attrs["fail_reason"] == "out of memory"
    for converted, trial in zip(copy.trials[:4], study.trials, strict=False):
        assert converted.datetime_start.astimezone() == trial.started_at
        assert converted.duration == timedelta(seconds=trial.duration)


def test_every_kind_of_parameter_is_converted():
    space = {
        "solver": fobo.Choice(["sgd", None, 2.5]),
        "momentum": fobo.Float(0.1, 0.95, step=0.1, when={"solver": "sgd"}),
        "layers": fobo.Choice([(8,), (8, 8)]),
        "scale": fobo.Choice([1, 1.0, True]),
        "width": fobo.Int(8, 64, step=8),
        "batch": fobo.Int(8, 64, step=8, log=True),
        "w": fobo.Float(0, 1, shape=2),
        "constant": 3,
    }
    study = minimize(lambda p: (p["width"], p["w"][0]), space, budget=12, objectives=2).study
    copy = study.to_optuna()
    for converted, trial in zip(copy.trials, study.trials, strict=True):
        expected = dict(trial.params)
        expected |= dict(zip(["w[0]", "w[1]"], expected.pop("w"), strict=True))
        expected |= {name: str(expected[name]) for name in ("layers", "scale")}
        assert (converted.params, tuple(converted.values)) == (expected, trial.values)
    assert {tuple(t.values) for t in copy.best_trials} == {t.values for t in study.pareto_front}


def test_open_bounds_and_candidates_are_converted():
    study = minimize(sphere, [(None, None), (0, None)], x0=[5, 5], budget=5).study
    assert list(study.to_optuna().best_params.values()) == study.best.params.tolist()
    table = fobo.Candidates({"name": ["a", "b", "c"], "size": [1, None, 3], "mass": [0.5, 2, 1]})
    study = minimize(lambda row: -row["mass"], table, budget=3).study
    assert study.to_optuna().best_params == {"name": "b", "mass": 2}


def test_low_fidelity_trial_is_not_best():
    study = fobo.Study({"x": (0, 1), "mesh": fobo.Fidelity([10, 100])})
    study.add({"x": 0.5, "mesh": 10}, 0)
    study.add({"x": 0.5, "mesh": 100}, 1)
    assert study.to_optuna().best_params == {"x": 0.5, "mesh": 100}


def test_trial_outside_narrowed_space_is_not_best(tmp_path):
    study = fobo.Study({"x": (-1, 1)}, store=tmp_path / "study.db")
    study.add_all([({"x": -0.5}, 0), ({"x": 0.5}, 1)])
    study = fobo.Study({"x": (0, 1)}, store=tmp_path / "study.db")
    copy = study.to_optuna()
    assert [trial.params["x"] for trial in copy.trials] == [-0.5, 0.5]
    assert copy.best_value == 1


def test_existing_optuna_study_is_not_overwritten():
    study, storage = fobo.Study(BOX), optuna.storages.InMemoryStorage()
    assert study.to_optuna(storage, study_name="copy").trials == []
    with pytest.raises(optuna.exceptions.DuplicatedStudyError):
        study.to_optuna(storage, study_name="copy")

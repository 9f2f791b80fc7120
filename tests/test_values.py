"""A parameter value comes back as it went in: through a store, pickle, pandas and JSON."""

import datetime
import json
import math
import os
import pickle
import time

import numpy as np
import pytest

import fobo
from support import BOX, maximize, minimize, sphere

LITERALS = [1, 1.0, True, "1", "True", None, "None", math.inf, (8, 8), [8, 8], {"a": 1}, 2**70, ""]


def create_study(options, **settings):
    """A study with one trial for each option, whose value is the option's index."""
    study = fobo.Study({"c": fobo.Choice(options)}, **settings)
    study.add_all(({"c": option}, index) for index, option in enumerate(options))
    return study


def list_reprs(study):
    return [repr(trial.params["c"]) for trial in study.trials]


def copy_by_pickle(value):
    return pickle.loads(pickle.dumps(value))


@pytest.fixture
def store(tmp_path):
    return tmp_path / "study.db"


def test_literals_survive_store_pickle_and_reordering(store):
    options = [*LITERALS, os.fsdecode(b"caf\xe9")]
    study = create_study(options, store=store)
    loaded = fobo.Study.load(store)
    reordered = fobo.Study({"c": fobo.Choice(options[::-1])}, store=store)
    for copy in (study, loaded, reordered, copy_by_pickle(study), copy_by_pickle(loaded)):
        assert list_reprs(copy) == [*map(repr, options)]


def test_numpy_scalars_load_as_equal_python_values(store):
    options = [np.int64(3), np.float32(0.1), 0.1, np.True_, np.str_("a")]
    assert list_reprs(create_study(options, store=store)) == [*map(repr, options)]
    expected = [3, float(np.float32(0.1)), 0.1, True, "a"]
    assert list_reprs(fobo.Study.load(store)) == [*map(repr, expected)]


def test_loaded_study_keeps_conditions_and_can_ask_after_pickling(store):
    space = {"c": fobo.Choice([None, math.sin]), "x": fobo.Float(0, 1, when={"c": None})}
    fobo.Study(space, store=store).add({"c": math.sin}, 0.0)
    study = copy_by_pickle(fobo.Study.load(store))
    assert study.trials[0].params == {"c": "sin"}
    assert study.ask().params["c"] is None


def test_resume_with_another_type_is_refused(store):
    create_study([True, False], store=store)
    with pytest.raises(ValueError, match="another type"):
        fobo.Study({"c": fobo.Choice(["True", "False"])}, store=store)


class Scaler:
    def __init__(self, factor):
        self.factor = factor

    def __call__(self):
        return self.factor


@pytest.mark.parametrize(
    "create_options",
    [
        lambda: [lambda: 0, lambda: 1],
        lambda: [*map(lambda n: lambda: n, range(2))],
        lambda: [lambda n=n: n for n in range(2)],
        lambda: [Scaler(0), Scaler(1)],
    ],
)
def test_reordered_anonymous_options_keep_their_results(store, create_options):
    create_study(create_options(), store=store)
    study = fobo.Study({"c": fobo.Choice(create_options()[::-1])}, store=store)
    assert [trial.params["c"]() for trial in study.trials] == [0, 1]


def test_anonymous_options_resume_in_another_process(store, python):
    script = """
        import fobo
        study = fobo.Study({{"c": fobo.Choice([lambda: "a", lambda: "b"][::{}])}}, store="study.db")
        print([study.ask().params["c"]() for _ in range({})] or [study.trials[0].params["c"]()])
    """
    first = python(script.format(1, 1)).communicate()[0]
    assert python(script.format(-1, 0)).communicate()[0] == first != ""


def test_indistinguishable_objects_are_pickled_but_not_resumed(store):
    options = [object(), object()]
    copy = copy_by_pickle(create_study(options, store=store))
    assert copy.add(copy.trials[1].params, 1.0).params["c"] is copy.trials[1].params["c"]
    with pytest.raises(ValueError, match="cannot be identified"):
        fobo.Study({"c": fobo.Choice(options[::-1])}, store=store)


def test_inexact_option_is_matched_only_if_unambiguous():
    study = fobo.Study({"c": fobo.Choice([1, True, (8, 8), Scaler(0), Scaler(1)])})
    assert study.add(json.loads(json.dumps({"c": (8, 8)})), 0.0).params == {"c": (8, 8)}
    assert study.add({"c": Scaler(1)}, 0.0).params["c"]() == 1
    with pytest.raises(ValueError, match="ambiguous between 1, True"):
        study.add({"c": 1.0}, 0.0)


def test_stepped_integer_stays_on_grid():
    space = {"n": fobo.Int(0, 2**30 - 1, step=2**20)}
    assert maximize(lambda p: p["n"], space, budget=15).x["n"] % 2**20 == 0


def test_pandas_rows_round_trip():
    space = {
        "literal": fobo.Choice(LITERALS),
        "depth": fobo.Choice([None, 3, 8]),
        "model": fobo.Choice(["tree", "svm"]),
        "kernel": fobo.Choice(["rbf", None], when={"model": "svm"}),
        "shrinking": fobo.Choice([True, False], when={"model": "svm"}),
        "leaves": fobo.Int(2, 9, when={"model": "tree"}),
    }
    study = minimize(lambda p: p["depth"] or 0, space, budget=32, method="sobol").study
    table, copy = study.to_pandas(), fobo.Study(space)
    rows = table[list(space)].to_dict("records")
    copy.add_all(zip(rows, table.value, strict=True))
    for row, trial, added in zip(rows, study.trials, copy.trials, strict=True):
        assert repr({name: row[name] for name in trial.params}) == repr(trial.params)
        assert repr(added.params) == repr(trial.params)


def test_values_that_pandas_has_converted_are_recognized():
    import pandas as pd

    study = fobo.Study({"depth": fobo.Choice([None, 3])})
    table = pd.DataFrame({"depth": [None, 3]})
    for converted in (table, table.convert_dtypes()):
        assert [study.add(row, 0.0).params["depth"] for _, row in converted.iterrows()] == [None, 3]


@pytest.mark.parametrize(
    "space",
    [
        {"x0": (0, 1), "x1": (0, 1)},
        [(0, 1), fobo.Int(0, 3)],
        fobo.Float(0, 1, shape=(2, 3)),
        {"w": fobo.Int(0, 3, shape=2), "x": (0, 1)},
    ],
)
def test_loaded_point_has_the_declared_shape(store, space):
    expected = fobo.Study(space, store=store).ask().params
    assert repr(fobo.Study.load(store).trials[0].params) == repr(expected)


def test_trial_times_survive_a_store_and_reach_pandas(store):
    study, before = fobo.Study({"duration": (0, 1)}, store=store), time.time()
    running = study.ask()
    finished = study.tell(running, 0.0)
    started_at = finished.started_at.timestamp()
    assert before - 1e-3 <= started_at < started_at + finished.duration <= time.time() + 1e-3
    assert (finished.started_at.tzinfo, running.duration) == (datetime.UTC, None)

    study.add({"duration": 0.5}, 0.0)
    table = fobo.Study.load(store).to_pandas()
    assert (table.started_at[0], table.duration[0]) == (finished.started_at, finished.duration)
    assert table.loc[1, ["started_at", "duration"]].isna().all()
    assert table["params.duration"][1] == 0.5


def test_undecodable_text_and_large_integers_are_kept_as_text():
    name = os.fsdecode(b"caf\xe9.dat")
    study = fobo.Study(BOX)
    trial = study.tell(study.ask(), 0.0, info={name: [name, 2**64 + 1, 2**63 + 1, True]})
    assert trial.info == {r"caf\udce9.dat": [r"caf\udce9.dat", str(2**64 + 1), 2**63 + 1, True]}
    assert study.fail(study.ask(), f"cannot open {name}").failure.startswith("cannot open caf")


def test_report_does_not_overwrite_a_store(store):
    study = minimize(sphere, BOX, budget=2, store=store).study
    with pytest.raises((ValueError, OSError), match="store"):
        study.report(store)
    assert len(fobo.Study.load(store).trials) == 2


def test_result_of_failed_write_can_be_saved_elsewhere(store):
    def move_store(x):
        store.rename(store.with_name("moved.db"))
        return 123.0

    with pytest.raises(fobo.StoreError):
        minimize(move_store, BOX, budget=2, store=store)
    study = fobo.last_study()
    assert study.unsaved_trials == [0]
    study.save_as(store.with_name("copy.db"))
    assert fobo.Study.load(store.with_name("copy.db")).best.value == 123


def test_refused_run_does_not_change_the_stored_space(store):
    minimize(sphere, BOX, budget=2, store=store)
    expected = store.read_bytes()
    with pytest.raises(ValueError, match="budget"):
        minimize(sphere, [(5, 6)] * 2, budget=0, store=store)
    assert store.read_bytes() == expected


def test_damaged_store_loads_with_a_warning(store):
    fobo.Study(BOX, store=store).add_all([([0, 0], 1.0), ([0, 1], 123456.0)])
    store.write_bytes(store.read_bytes().replace(b"123456", b"123457"))
    with pytest.warns(RuntimeWarning, match="damaged"):
        study = fobo.Study.load(store)
    assert study.damage
    assert [trial.value for trial in study.trials if trial.state == "complete"] == [1]

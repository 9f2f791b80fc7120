"""A table of candidates as a space."""

import itertools
import math
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import fobo
from support import minimize

ROWS = [
    {"name": f"{solvent}-{x}-{n}", "solvent": solvent, "x": x, "n": n, "batch": 7}
    for solvent, x, n in itertools.product(["water", "ethanol"], [0.1, 0.4, 0.9], range(3))
]


def loss(row):
    return (row["x"] - 0.4) ** 2 + row["n"] + (row["solvent"] == "water")


def list_names(study):
    return [trial.params["name"] for trial in study.trials]


def list_rows(table, **options):
    rows = []
    minimize(lambda row: rows.append(row) or 0.0, fobo.Candidates(table), budget=99, **options)
    return rows


@pytest.mark.parametrize("method", ["auto", "bo", "random", "sobol"])
def test_every_row_is_evaluated_once(method):
    result = minimize(loss, fobo.Candidates(ROWS + ROWS[:3]), budget=99, method=method)
    assert (result.ending, result.x) == ("exhausted", min(ROWS, key=loss))
    assert sorted(list_names(result.study)) == sorted(row["name"] for row in ROWS)


def test_all_forms_of_a_table_give_the_same_trials():
    frame = pd.DataFrame(ROWS)
    arrays = {name: frame[name].to_numpy() for name in frame}
    expected = minimize(loss, fobo.Candidates(ROWS), budget=9).study
    for table in frame, frame.convert_dtypes(), frame.to_dict("list"), arrays:
        actual = minimize(loss, fobo.Candidates(table), budget=9).study
        assert [repr(t.params) for t in actual.trials] == [repr(t.params) for t in expected.trials]


def test_cells_reach_the_objective_unchanged():
    columns = {
        "mixed": [1, 2.5, Decimal("0.1")],
        "count": [1, None, 3],
        "size": [math.nan, 0.5, -1e-300],
        "label": [1, "1", True],
        "shape": [[8, 8], None, [8, 8]],
        "serial": [2**63 + 1, 2**63 + 2, 5],
        "day": [pd.Timestamp("2020-01-01"), pd.NaT, pd.Timestamp("2020-01-02")],
        "empty": [None] * 3,
    }
    expected = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    assert sorted(map(repr, list_rows(columns))) == sorted(map(repr, expected))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ([], "empty"),
        (pd.DataFrame({"a": []}), "empty"),
        ({"a": [1, 2], "b": [1]}, "column 'b' has 1 cells for 2 rows"),
        ({"a": [1.0, math.inf]}, 'column "a" has an infinite cell'),
        ({"a": "text"}, "column 'a' must be a list"),
        (pd.DataFrame(np.eye(2)), "name of a column must be a string"),
        (pd.DataFrame(np.eye(2), columns=["a", "a"]), "two columns named 'a'"),
        (np.eye(2), "DataFrame, a dict of columns or a list of dicts"),
        ("table.csv", "DataFrame, a dict of columns or a list of dicts"),
    ],
)
def test_invalid_table_is_refused(table, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fobo.Study(fobo.Candidates(table))


def test_known_constraints_and_fixed_values_filter_rows():
    known = [fobo.Linear({"x": 1, "n": 1}, high=1.5), lambda row: row["x"] > 0.2]
    study = minimize(loss, fobo.Candidates(ROWS), budget=99, subject_to=known, fixed={"n": 1}).study
    assert sorted(list_names(study)) == ["ethanol-0.4-1", "water-0.4-1"]


def test_batch_has_distinct_rows_even_under_noise():
    study = fobo.Study(fobo.Candidates(ROWS), seed=0)
    for _ in range(3):
        for trial in [study.ask() for _ in range(6)]:
            study.tell(trial, loss(trial.params), error=0.1)
    assert len(set(list_names(study))) == len(ROWS)
    with pytest.raises(fobo.Exhausted):
        study.ask()


def test_identifier_selects_its_row():
    study = fobo.Study(fobo.Candidates(ROWS))
    assert study.add({"name": ROWS[4]["name"]}, 1.0).params == ROWS[4]
    with pytest.raises(ValueError, match="matches 9 rows"):
        study.add({"solvent": "water"}, 1.0)
    with pytest.raises(ValueError, match="not a row"):
        study.ask({**ROWS[0], "x": 0.2})


def test_resumed_loaded_and_pickled_studies_continue_alike(tmp_path):
    table = fobo.Candidates([*ROWS, {"name": "unknown", "solvent": "water", "x": 0.5, "n": 1}])
    expected = list_names(minimize(loss, table, budget=12).study)
    store = tmp_path / "study.db"
    copy = pickle.loads(pickle.dumps(minimize(loss, table, budget=7).study))
    assert list_names(copy.optimize(loss, budget=12, progress=False).study) == expected
    minimize(loss, table, budget=7, store=store)
    minimize(loss, table, budget=9, store=store)
    loaded = fobo.Study.load(store)
    assert list_names(loaded.optimize(loss, budget=12, progress=False).study) == expected
    assert loaded.add({"name": "unknown"}, 1.0).params["batch"] is None


def test_table_gains_rows_and_columns(tmp_path):
    store = tmp_path / "study.db"
    minimize(loss, fobo.Candidates(ROWS[:6]), budget=6, store=store)
    rows = [{**row, "mass": 10 * row["x"]} for row in reversed(ROWS)]
    study = minimize(loss, fobo.Candidates(rows), budget=99, store=store).study
    assert len(study.trials) == len(rows)
    assert all(trial.params in rows and trial.feasible for trial in study.trials)


@pytest.mark.parametrize("row_count", [300, 3000])
def test_warm_start_leads_to_good_rows(row_count):
    def compute_distance(row):
        return math.hypot(row["x"] - 0.7, row["y"] - 0.2)

    earlier = minimize(compute_distance, {"x": (0, 1), "y": (0, 1)}, budget=40, method="sobol")
    columns = dict(zip("xy", np.random.default_rng(0).random((2, row_count)), strict=True))
    table = fobo.Candidates(columns)
    assert minimize(compute_distance, table, budget=2, warm_start=[earlier.study]).fun < 0.1

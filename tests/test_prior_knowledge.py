"""Earlier studies, held parameters, partial points and spaces that change."""

import pytest

import fobo
from fobo import Choice, Float, Int
from support import minimize

SPACE = {"x": Float(0, 1), "depth": Int(1, 8, default=3), "kind": Choice(["a", "b"])}


def loss(p):
    return (p["x"] - 0.3) ** 2 + abs(p.get("depth", 4) - 4)


def list_params(study):
    return [trial.params for trial in study.trials]


def test_every_form_of_source_gives_same_trials(tmp_path):
    old = tmp_path / "old.db"
    earlier = minimize(loss, {"x": (0, 2)}, budget=12, store=old)
    sources = [[earlier.study], earlier, old, [str(old)]]
    runs = [list_params(minimize(loss, SPACE, budget=6, warm_start=s).study) for s in sources]
    assert runs == [runs[0]] * 4
    assert len(runs[0]) == 6


def test_resume_needs_no_source_file(tmp_path):
    old, store = tmp_path / "old.db", tmp_path / "new.db"
    minimize(loss, {"x": (0, 2)}, budget=12, store=old)
    expected = list_params(minimize(loss, SPACE, budget=8, warm_start=[old]).study)
    minimize(loss, SPACE, budget=3, warm_start=[old], store=store)
    old.unlink()
    minimize(loss, SPACE, budget=6, warm_start=[old], store=store)
    assert list_params(minimize(loss, SPACE, budget=8, store=store).study) == expected


@pytest.mark.parametrize(
    ("source", "error", "message"),
    [(3, TypeError, "`warm_start` takes"), ("missing.db", fobo.StoreError, "missing.db")],
)
def test_invalid_source_creates_no_store(tmp_path, source, error, message):
    with pytest.raises(error, match=message):
        fobo.Study(SPACE, warm_start=[source], store=tmp_path / "new.db")
    assert not list(tmp_path.iterdir())


def test_fixed_holds_parameters_and_keeps_history(tmp_path):
    minimize(loss, SPACE, budget=4, store=tmp_path / "study.db")
    fixed = {"depth": 7, "kind": "b"}
    result = minimize(loss, SPACE, budget=8, store=tmp_path / "study.db", fixed=fixed)
    assert result.nfev == 8
    assert all(p.items() >= fixed.items() for p in [result.x, *list_params(result.study)[4:]])


def test_partial_points_are_completed():
    first = minimize(loss, SPACE, budget=2, x0={"x": 0.25}).study.trials[0].params
    assert (first["x"], first["depth"], first.keys()) == (0.25, 3, SPACE.keys())
    study = fobo.Study(SPACE, seed=0)
    points = [study.ask(at={"kind": "b"}).params for _ in range(3)]
    assert {(p["kind"], p["depth"]) for p in points} == {("b", 3)}
    assert len({p["x"] for p in points}) == 3


def test_study_gains_and_loses_parameters(tmp_path):
    store = tmp_path / "study.db"
    minimize(loss, {"x": Float(0, 1), "kind": SPACE["kind"]}, budget=3, store=store)
    study = minimize(loss, SPACE, budget=6, store=store).study
    assert [p["depth"] for p in list_params(study)[:3]] == [3] * 3
    study = minimize(loss, {"x": Float(0, 1)}, budget=8, store=store).study
    assert [list(p) for p in list_params(study)] == [["x"]] * 8
    assert study.to_pandas()["removed.kind"].notna().tolist() == [True] * 6 + [False] * 2


def test_candidates_are_never_repeated():
    rows = [{"name": f"m{n}", "x": n / 5} for n in range(6)]
    result = minimize(loss, fobo.Candidates(rows), budget=10, workers=2)
    assert result.ending == "exhausted"
    assert sorted(list_params(result.study), key=lambda row: row["x"]) == rows

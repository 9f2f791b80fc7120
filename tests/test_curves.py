"""Learning curves, pruning, pausing, fidelities and cost."""

import io
import itertools
import math
import os
import pickle
import sys

import pytest

import fobo
from support import STEP_COUNT, Training, assert_curves_are_exact, list_states, maximize, minimize

LINE = [(0.0, 1.0)]
LIMITS = {"max_steps": STEP_COUNT, "budget": 30}


def generate(*values):
    return lambda x: (value for value in values)


@pytest.mark.parametrize("max_paused", [0, 3])
@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize("store", [None, "study.db"])
def test_generators_are_pruned_and_closed(tmp_path, store, workers, max_paused):
    training, store, ended = Training(tmp_path), store and tmp_path / store, []
    options = {"workers": workers, "max_paused": max_paused, "store": store, **LIMITS}
    result = minimize(training, LINE, callback=lambda _, t: ended.append(t.number), **options)
    study = fobo.Study.load(store) if store else result.study
    assert set(list_states(study)) == {"complete", "pruned"}
    assert_curves_are_exact(study, training)
    assert sorted(ended) == list(range(30))
    assert study.spent_cost == sum(trial.step_count for trial in study.trials)


def test_at_most_max_paused_generators_wait():
    open_counts, open_numbers = [], set()

    def train(x):
        open_numbers.add(number := fobo.get_current_trial().number)
        open_counts.append(len(open_numbers))
        try:
            yield from Training.list_values(x)
        finally:
            open_numbers.remove(number)

    minimize(train, LINE, max_paused=2, **LIMITS)
    assert (max(open_counts), open_numbers) == (3, set())


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("error", [KeyError, KeyboardInterrupt])
def test_exception_closes_paused_generators(tmp_path, error, workers):
    paused = []

    def raise_once_paused(study, trial):
        paused.extend(t.number for t in study.trials if t.is_paused)
        if paused:
            raise error

    training, options = Training(tmp_path), {"workers": workers, "callback": raise_once_paused}
    with pytest.raises(error):
        minimize(training, LINE, max_paused=2, max_steps=STEP_COUNT, budget=100, **options)
    assert all(training.read_log(number)[-1] == "closed" for number in paused)
    study = fobo.last_study()
    budget = len(study.trials) + 1
    study.optimize(Training(tmp_path), budget=budget, progress=False)
    assert "running" not in list_states(study)


@pytest.mark.parametrize(
    ("values", "state", "value"),
    [
        ([3, 1, 2], "complete", 1),
        ([3, math.nan, 2], "complete", 2),
        ([math.nan, math.inf], "failed", None),
        ([], "failed", None),
    ],
)
def test_generator_has_its_best_value(values, state, value):
    study = fobo.Study(LINE, max_steps=5)
    study.add([0.5], 9)
    trial = study.optimize(generate(*values), budget=2, progress=False).study.get_trial(1)
    assert (trial.state, trial.value, trial.step_count) == (state, value, len(values))


def test_generator_has_its_returned_value():
    def train(x):
        yield from (1, 3)
        return fobo.Outcome(2, info={"saved": True})

    best = maximize(train, LINE, budget=1, max_steps=2).study.best
    assert (best.value, best.info, best.curve) == (2, {"saved": True}, [(1, 1), (2, 3)])
    assert maximize(generate(1, 3, 2), LINE, budget=1).fun == 3


def test_endless_generator_ends_at_max_steps():
    best = maximize(lambda x: itertools.count(1), LINE, budget=1, max_steps=4).study.best
    assert (best.state, best.value, best.step_count) == ("complete", 4, 4)


def test_trial_is_pruned_before_its_constraints_are_measured(tmp_path):
    def train(x):
        for step in range(1, 11):
            yield x[0] + 1 / step
        return fobo.Outcome(x[0] + 0.1, constraints=[0.2 - x[0]])

    store = tmp_path / "study.db"
    result = minimize(train, LINE, budget=30, max_steps=10, store=store)
    assert result.fun == pytest.approx(0.3, abs=0.01)
    study = fobo.Study.load(store)
    assert {trial.state for trial in study.trials} == {"complete", "pruned"}
    for trial in study.trials:
        if trial.state == "pruned":
            assert trial.value == pytest.approx(trial.curve[-1][1])
            assert not trial.feasible
            assert not trial.outcome.constraints
    assert "Feasibility" in study.report()
    assert len(study.to_pandas()) == 30


def test_generator_yields_tuples_and_outcomes():
    assert minimize(generate((2, 2), (1, 1)), LINE, budget=1, objectives=2).fun.tolist() == [[1, 1]]
    assert minimize(generate((2, [5]), (1, [7])), LINE, budget=1, jac=True).fun == 1
    steps = fobo.Outcome(2, constraints=[-1], cost=4), fobo.Outcome(1, constraints=[1], cost=9)
    best = minimize(generate(*steps), LINE, budget=1).study.best
    assert (best.value, best.cost) == (2, 9)


def test_invalid_step_ends_run_despite_catch():
    with pytest.raises(TypeError, match="the value of a step must be a number, but it is None"):
        minimize(generate(1, None), LINE, budget=1, catch=Exception)


def test_exception_in_mid_curve_keeps_curve():
    study = fobo.Study(LINE)
    study.add([0.5], 9)
    study.optimize(lambda x: (1 / n for n in (1, 0)), budget=2, catch=ZeroDivisionError)
    assert (study.get_trial(1).state, study.get_trial(1).curve) == ("failed", [(1, 1)])


@pytest.mark.parametrize("max_paused", [0, 3])
def test_function_reports_through_current_trial(max_paused):
    def train(x):
        trial = fobo.get_current_trial()
        checkpoint = trial.directory / "step"
        start = int(checkpoint.read_text()) if checkpoint.exists() else 0
        assert start == trial.step_count
        for index in range(start, STEP_COUNT):
            trial.report(Training.list_values(x)[index], index + 1)
            if trial.should_prune():
                checkpoint.write_text(str(index + 1))
                return -1
        return None

    study = minimize(train, LINE, max_paused=max_paused, **LIMITS).study
    assert set(list_states(study)) == {"complete", "pruned"}
    assert_curves_are_exact(study)


def test_function_that_never_asks_is_complete():
    def train(x):
        for value in Training.list_values(x):
            fobo.get_current_trial().report(value)
        return x[0]

    trials = minimize(train, LINE, **LIMITS).study.trials
    assert all((t.state, t.value) == ("complete", t.params[0]) for t in trials)


@pytest.mark.parametrize("end_trial", [fobo.Study.prune, fobo.Study.tell])
def test_ask_and_tell_prunes(end_trial):
    study = fobo.Study(LINE, seed=0, max_steps=STEP_COUNT)
    for _ in range(30):
        trial = study.ask()
        for step, value in enumerate(Training.list_values(trial.params), 1):
            trial.report(value, step)
            if trial.should_prune():
                assert end_trial(study, trial).state == "pruned"
                break
        else:
            assert study.tell(trial).state == "complete"
    assert "pruned" in list_states(study)
    assert_curves_are_exact(study)
    assert set(pickle.loads(pickle.dumps(study)).to_pandas()["state"]) == {"complete", "pruned"}


def test_pruned_trial_takes_a_given_result():
    study = fobo.Study(LINE)
    (trial := study.ask()).report(5)
    pruned = study.prune(trial, fobo.Outcome(4, constraints=[0.5]))
    assert (pruned.state, pruned.value, pruned.violation) == ("pruned", 4, 0.5)
    assert (study.best, study.least_infeasible.number) == (None, 0)


def test_irregular_steps_have_defined_results():
    study = fobo.Study(LINE)
    trial = study.ask()
    for value, step in (5, 0), (4, 10), (3, None):
        trial.report(value, step)
    trial.report(0, 2)
    with pytest.warns(RuntimeWarning, match="step"):
        assert study.trials[0].curve == [(0, 5), (10, 4), (11, 3)]
    for step in -1, 1.5:
        with pytest.raises(ValueError, match="`step` must be an integer"):
            trial.report(1, step)
    with pytest.raises(RuntimeError, match="was pickled"):
        pickle.loads(pickle.dumps(trial)).report(1)
    assert study.tell(trial).value == 3
    with pytest.raises(ValueError, match="trial 0"):
        trial.report(1)


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_kill_in_mid_curve_loses_no_report(python, tmp_path):
    process = python("""
        import os, fobo

        def train(x):
            yield from (5, 4)
            os.kill(os.getpid(), 9)

        fobo.minimize(train, [(0, 1)], budget=1, max_steps=4, store="study.db", seed=0)
    """)
    assert process.wait(60) == -9

    def continue_training(x):
        trial = fobo.get_current_trial()
        assert trial.curve == [(1, 5), (2, 4)]
        trial.report(4, step=2)
        yield from (3, 2)

    result = minimize(continue_training, LINE, budget=1, max_steps=4, store=tmp_path / "study.db")
    assert result.study.best.curve == [(1, 5), (2, 4), (3, 3), (4, 2)]


def test_cost_budget_alone_ends_run(tmp_path):
    result = minimize(lambda x: fobo.Outcome(x[0], cost=2.5), LINE, cost_budget=10)
    assert (result.ending, result.nfev, result.study.spent_cost) == ("budget", 4, 10)
    study = minimize(Training(tmp_path), LINE, max_steps=STEP_COUNT, cost_budget=50).study
    assert 50 <= study.spent_cost < 50 + STEP_COUNT
    with pytest.raises(ValueError, match="cost_budget"):
        minimize(sum, LINE)


def test_time_is_cost_on_request():
    trial = minimize(sum, LINE, budget=1, time_as_cost=True).study.best
    assert trial.cost == pytest.approx(trial.duration)
    assert minimize(sum, LINE, budget=1).study.best.cost == 1


def test_best_trial_has_full_fidelity():
    space = {"x": (0, 1), "mesh": fobo.Fidelity([20, 400], costs=[1, 10])}
    study = fobo.Study(space, seed=0)
    assert study.add({"x": 0.5, "mesh": 20}, -99).cost == 1
    result = study.optimize(lambda p: p["x"] - 20 / p["mesh"], cost_budget=80, progress=False)
    assert result.x["mesh"] == 400
    assert all(trial.cost == {20: 1, 400: 10}[trial.params["mesh"]] for trial in study.trials)


@pytest.mark.parametrize(
    ("limits", "text"),
    [({"budget": 3}, "3/3 trials"), ({"cost_budget": 6, "budget": 50}, "6/6 cost")],
)
def test_progress_bar_follows_nearest_limit(capsys, monkeypatch, limits, text):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    minimize(generate(2, 1), LINE, progress=True, **limits)
    assert capsys.readouterr() == ("", "")
    monkeypatch.setattr(sys, "stderr", Terminal())
    minimize(generate(2, 1), LINE, progress=False, **limits)
    assert not sys.stderr.getvalue()
    minimize(generate(2, 1), LINE, progress=True, **limits)
    assert text in sys.stderr.getvalue()

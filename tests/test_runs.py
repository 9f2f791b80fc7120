"""How a run starts, stops and resumes."""

import contextlib
import json
import math
import os
import pickle
import signal
import sqlite3
import subprocess
import sys
import time

import numpy as np
import pytest

import fobo
from support import BOX, list_points, list_states, maximize, minimize, sphere, sphere_with_gradient

posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and fork")


def test_result_is_best_trial():
    low, high = minimize(sphere, BOX, budget=9), maximize(sphere, BOX, budget=9)
    assert low.fun == sphere(low.x) == min(trial.value for trial in low.study.trials)
    assert high.fun == sphere(high.x) == max(trial.value for trial in high.study.trials)
    assert (low.nfev, low.success, low.ending) == (9, True, "budget")


@pytest.mark.parametrize("x0", [[0.5, -0.5], np.array([0.5, -0.5]), [[0.5, -0.5], [1, 1]]])
def test_x0_is_evaluated_first(x0):
    starts = np.atleast_2d(x0).tolist()
    assert list_points(minimize(sphere, BOX, budget=4, x0=x0).study)[: len(starts)] == starts


def test_x0_by_name():
    space, x0 = {"n": fobo.Int(0, 9), "c": fobo.Choice([(1, 2), None])}, {"c": (1, 2), "n": 7}
    assert minimize(lambda p: 0, space, budget=2, x0=x0).study.trials[0].params == x0


def test_target_time_limit_and_callback_end_run():
    reached = minimize(sphere, BOX, budget=10_000, target=0.1)
    assert (reached.ending, reached.study.best.number) == ("target", reached.nfev - 1)
    # An earlier result, so that the run succeeds also if the machine stalls before its first trial.
    study = minimize(sphere, BOX, budget=1).study
    late = study.optimize(lambda x: time.sleep(0.1) or 0, budget=99, time_limit=0.1, progress=False)
    assert late.ending == "time-limit"
    assert late.nfev <= 2
    stopped = minimize(sphere, BOX, budget=10, callback=lambda study, trial: trial.number == 2)
    assert (stopped.ending, stopped.nfev) == ("callback", 3)


def test_infeasible_trial_is_never_best():
    def create_objective(limit):
        return lambda x: fobo.Outcome(x[0], constraints=[limit - x[0]])

    assert minimize(create_objective(5), [(0, 10)], budget=12).x[0] >= 5
    result = minimize(create_objective(11), [(0, 10)], budget=4)
    assert (result.x, result.success) == (None, False)
    assert "no trial is feasible" in result.message


def test_equality_holds_within_tolerance():
    study = fobo.Study(BOX)
    for residual, feasible in [(0.05, True), (-0.5, False)]:
        equality = fobo.Constraint(residual, [1, 0], tolerance=0.1)
        assert study.tell(study.ask(), 0.0, constraints=[equality]).feasible == feasible


@pytest.mark.parametrize("workers", [1, 2])
def test_current_trial_has_number_seed_and_directory(tmp_path, workers):
    def objective(x):
        trial = fobo.get_current_trial()
        assert not list(trial.directory.glob("seed"))
        (trial.directory / "seed").write_text(str(trial.seed))
        return trial.number

    for _ in range(2):  # The second study must not find the files of the first.
        (store := tmp_path / "study.db").unlink(missing_ok=True)
        study = minimize(objective, BOX, budget=3, store=store, workers=workers).study
    for trial in study.trials:
        assert trial.directory.samefile(tmp_path / "study.db.trials" / f"{trial.value:.0f}")
        assert (trial.directory / "seed").read_text() == str(trial.seed)
    with pytest.raises(LookupError, match="inside an objective"):
        fobo.get_current_trial()


def test_temporary_directory_is_deleted_with_study():
    study = fobo.Study(BOX)
    directory = study.ask().directory
    assert directory.is_dir()
    del study
    assert not directory.parent.exists()


def test_resumed_run_equals_uninterrupted_run(tmp_path, caplog):
    options = {"jac": True, "store": tmp_path / "study.db"}
    minimize(sphere_with_gradient, BOX, budget=10, **options)
    resumed = minimize(sphere_with_gradient, BOX, budget=20, **options)
    assert "with 10 trials" in caplog.text
    assert list_points(resumed.study) == list_points(
        minimize(sphere_with_gradient, BOX, budget=20, jac=True).study
    )
    assert list_points(fobo.Study.load(options["store"])) == list_points(resumed.study)


def test_loaded_study_has_stored_space(tmp_path):
    space = {"c": fobo.Choice(["a", "b"]), "n": fobo.Int(1, 9, log=True, when={"c": "b"})}
    first = fobo.Study(space, store=tmp_path / "study.db")
    trial = first.ask(at={"c": "b", "n": 3})
    second = fobo.Study.load(tmp_path / "study.db")
    second.tell(trial.number, 1.5)
    second.add({"c": "a"}, 2.5)
    assert [(t.params, t.value) for t in first.trials] == [(trial.params, 1.5), ({"c": "a"}, 2.5)]
    assert second.seed == first.seed


@pytest.mark.parametrize("stored", [False, True])
def test_trial_of_another_study_is_rejected(tmp_path, stored):
    own, other = (fobo.Study(BOX, seed=0, store=tmp_path / n if stored else None) for n in "ab")
    copy = pickle.loads(pickle.dumps(own))
    own.ask()
    for foreign in other.ask(), copy.ask(at=[1, 1]), copy.ask():
        with pytest.raises(ValueError, match="from another study"):
            own.tell(foreign, 1.0)
        with pytest.raises(ValueError, match="from another study"):
            own.fail(foreign)
    assert list_states(own) == ["running"]


def test_trial_can_be_told_to_any_copy_of_its_study(tmp_path):
    space, store = {"a": (0, 1), "c": fobo.Choice([None, math.sin])}, tmp_path / "study.db"
    first, second = fobo.Study(space, store=store), fobo.Study.load(store)
    trials = pickle.loads(pickle.dumps([first.ask() for _ in range(3)]))
    trials[0].params.clear()
    assert second.tell(trials[0], 1.0).value == 1
    assert pickle.loads(pickle.dumps(first)).tell(trials[1], 2.0).value == 2
    changed = fobo.Study({"c": space["c"], "a": (0, 2)}, seed=1, store=store)
    assert changed.tell(trials[2], 3.0).value == 3


def test_add_all_is_atomic(tmp_path):
    study = fobo.Study(BOX, store=tmp_path / "study.db")
    rows = [(np.zeros(2), 1), ({"x1": 1, "x0": 0}, fobo.Outcome(2, [3, 4])), ([1, 1], math.nan)]
    for bad in ([0, 7], 1), ([0, 0], "1"), ([0, 0], fobo.Outcome(1, [2])), ([0, 0], 1, 2):
        with pytest.raises((TypeError, ValueError), match="row 3: "):
            study.add_all([*rows, bad])
    assert not study.trials

    study.add_all(iter(rows))
    loaded = fobo.Study.load(tmp_path / "study.db")
    assert list_points(loaded) == [[0, 0], [0, 1], [1, 1]]
    assert [trial.value for trial in loaded.trials] == [1, 2, None]
    assert loaded.trials[1].gradient.tolist() == [3, 4]


def test_non_store_file_is_not_modified(tmp_path):
    (path := tmp_path / "notes.txt").write_text("notes")
    with pytest.raises(fobo.StoreError, match=r"notes\.txt"):
        fobo.Study(BOX, store=path)
    assert path.read_text() == "notes"


def test_pickled_study_continues_like_original():
    result = minimize(sphere, BOX, budget=12, subject_to=fobo.Linear([1, 1], high=1))
    copy = pickle.loads(pickle.dumps(result)).study
    assert copy.ask().params.tolist() == result.study.ask().params.tolist()
    assert list_points(copy) == list_points(result.study)


def test_table_has_one_row_per_trial():
    study = fobo.Study({"value": fobo.Int(0, 9), "c": fobo.Choice(["a"])})
    assert study.to_pandas().empty
    study.add({"value": 3, "c": "a"}, 1.5, constraints=[-1], info={"epochs": 7})
    study.fail(study.ask(), "no power")
    table = study.to_pandas()
    columns = ["value", "params.value", "c", "constraint_0", "info.epochs"]
    assert table.loc[0, columns].tolist() == [1.5, 3, "a", -1, 7]
    assert table.loc[1, "failure"] == "no power"


@posix
@pytest.mark.parametrize("options", ["", "store='study.db'", "workers=2"])
def test_sigint_in_objective_keeps_finished_trials(python, options):
    process = python(f"""
        import itertools, signal, threading, time, fobo
        signal.signal(signal.SIGINT, signal.default_int_handler)
        calls = itertools.count()

        def objective(x):
            call = next(calls)
            if call == 3:
                while sum(t.state == "complete" for t in study.trials) < 3:
                    time.sleep(0.01)
                print("waiting", flush=True)
            time.sleep(600 if call >= 3 else 0)
            return x[0]

        options = dict({options})
        study = fobo.Study([(0, 1)], store=options.pop("store", None))
        try:
            study.optimize(objective, budget=9, **options)
        except KeyboardInterrupt:
            print(sum(trial.state == "complete" for trial in study.trials))
    """)
    assert process.stdout.readline() == "waiting\n"
    process.send_signal(signal.SIGINT)
    assert process.communicate(timeout=60)[0] == "3\n"


@posix
def test_sigint_interrupts_proposal(python):
    # The predicate stands for a long fit: the proposal cannot end until the interrupt has surfaced.
    process = python("""
        import signal, threading, fobo
        signal.signal(signal.SIGINT, signal.default_int_handler)
        may_finish, main = threading.Event(), threading.get_ident()

        def predicate(x):
            if threading.get_ident() != main and not may_finish.is_set():
                print("proposing", flush=True)
                may_finish.wait()
            return True

        study = fobo.Study([(0, 1)], subject_to=predicate)
        try:
            study.optimize(sum, budget=1)
        except KeyboardInterrupt:
            may_finish.set()
        print(study.optimize(sum, budget=1).study.trials[-1].state)
    """)
    assert process.stdout.readline() == "proposing\n"
    process.send_signal(signal.SIGINT)
    assert process.communicate(timeout=60)[0] == "complete\n"


@posix
@pytest.mark.parametrize("stage", ["open", "tell", "slow proposal"])
def test_sigint_interrupts_wait_for_store_lock(python, tmp_path, stage):
    process = python(f"""
        import signal, threading, fobo
        signal.signal(signal.SIGINT, signal.default_int_handler)
        study = fobo.Study([(0, 1)] * 50, method="random", store="study.db")

        def wait_for_parent(line):
            print(line, flush=True)
            input()

        def request_lock(stage):
            if stage == {stage!r}:
                wait_for_parent("lock it")
                threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
            return 0

        try:
            request_lock("open")
            fobo.Study.load("study.db")
            study.optimize(lambda x: request_lock("tell"), budget=1)
            for n in range(30):
                study.add([n / 30] * 50, n)
            request_lock("slow proposal")
            study.optimize(sum, budget=32)
        except KeyboardInterrupt:
            threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
            try:
                study.best
            except KeyboardInterrupt:
                wait_for_parent("unlock it")
        study.optimize(sum, budget=32)
    """)
    assert process.stdout.readline() == "lock it\n"
    with contextlib.closing(sqlite3.connect(tmp_path / "study.db")) as other:
        other.execute("BEGIN EXCLUSIVE")
        print(file=process.stdin, flush=True)
        assert process.stdout.readline() == "unlock it\n"
    process.communicate("\n", timeout=60)
    assert list_states(fobo.Study.load(tmp_path / "study.db")) == ["complete"] * 32


@posix
def test_forked_child_continues_study(python, tmp_path):
    process = python("""
        import os, fobo
        study = fobo.Study([(0, 1)] * 3, store="study.db")
        study.optimize(sum, budget=15)
        if not os.fork():
            study.optimize(lambda x: fobo.Outcome(sum(x), info={"child": True}), budget=20)
            os._exit(0)
        print(os.wait()[1])
        study.optimize(sum, budget=21)
    """)
    assert process.communicate(timeout=60)[0] == "0\n"
    study = fobo.Study.load(tmp_path / "study.db")
    assert list_states(study) == ["complete"] * 21
    assert [trial.number for trial in study.trials if trial.info] == list(range(15, 20))


def test_cli_reads_python_store(tmp_path):
    result = minimize(sphere, BOX, budget=3, store=tmp_path / "study.db")
    command = [sys.executable, "-m", "fobo", "trials", "--format", "json", "--store"]
    rows = json.loads(subprocess.check_output([*command, tmp_path / "study.db"]))
    assert [trial["value"] for trial in rows] == [trial.value for trial in result.study.trials]
    assert subprocess.run([*command, tmp_path / "none.db"], capture_output=True).returncode


def test_importing_fobo_loads_no_optional_library(python):
    process = python("import sys, fobo; print(*sys.modules)")
    loaded = set(process.communicate(timeout=60)[0].split())
    assert "fobo" in loaded
    assert not loaded & {"tqdm", "scipy", "pandas", "optuna", "concurrent"}

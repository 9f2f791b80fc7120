"""Stores under conditions that could lose results or damage them."""

import contextlib
import multiprocessing
import os
import re
import shutil
import sqlite3
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import fobo
from support import BOX, list_states, minimize

MANUAL = Path(__file__).parents[1] / "docs" / "stores.md"
TIMEOUT = 60


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def sphere(x):
    return float(x @ x)


def minimize_in_store(objective, budget, **options):
    return minimize(objective, BOX, budget=budget, store="s.db", method="random", **options)


def run_cli(*args):
    command = [sys.executable, "-m", "fobo", *args]
    return subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT)


def count_events():
    with contextlib.closing(sqlite3.connect("s.db", timeout=TIMEOUT)) as connection:
        return connection.execute("SELECT count(*) FROM events").fetchone()[0]


@contextlib.contextmanager
def hold_write_lock(action=lambda: None):
    """Keeps another thread inside a transaction, where it has called `action`."""
    is_armed, is_locked, is_done = threading.Event(), threading.Event(), threading.Event()

    def predicate(_):
        if is_armed.is_set() and not is_locked.is_set():
            action()
            is_locked.set()
            is_done.wait(TIMEOUT)
        return True

    study = fobo.Study(BOX, store="s.db", method="random", subject_to=predicate)
    is_armed.set()
    writer = threading.Thread(target=study.ask)
    writer.start()
    try:
        assert is_locked.wait(TIMEOUT)
        yield
    finally:
        is_done.set()
        writer.join()


@pytest.mark.parametrize("close_file", [Path("s.db").read_bytes, count_events])
def test_closing_store_file_keeps_lock(close_file):
    script = "import sqlite3; sqlite3.connect('s.db', timeout=0).execute('BEGIN IMMEDIATE')"
    with hold_write_lock(close_file):
        other = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "database is locked" in other.stderr
    assert list_states(fobo.Study.load("s.db")) == ["running"]


def test_processes_that_close_store_file_share_budget(python):
    script = """
        import fobo
        def objective(x):
            open("s.db", "rb").close()
            return x.sum()
        fobo.minimize(objective, [(0, 1)] * 2, budget=40, store="s.db", workers=3, method="random")
    """
    workers = [python(script) for _ in range(2)]
    assert [worker.wait(TIMEOUT) for worker in workers] == [0, 0]
    assert list_states(fobo.Study.load("s.db")) == ["complete"] * 40


def test_sqlite3_reader_in_same_process_does_not_end_run():
    study, is_done = fobo.Study(BOX, store="s.db", method="random"), threading.Event()
    event_counts = []

    def poll_store():
        while not is_done.wait(0.002):
            event_counts.append(count_events())

    reader = threading.Thread(target=poll_store)
    reader.start()
    try:
        assert study.optimize(sphere, budget=40, progress=False).nfev == 40
    finally:
        is_done.set()
        reader.join()
    assert event_counts and event_counts == sorted(event_counts)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_child_forked_during_transaction_can_use_store():
    def add_result():
        fobo.Study.load("s.db").add([0, 0], 7)

    child = multiprocessing.get_context("fork").Process(target=add_result)
    with hold_write_lock():
        child.start()
    child.join(TIMEOUT)
    child.kill()
    assert (child.exitcode, fobo.Study.load("s.db").best.value) == (0, 7)


@pytest.mark.skipif(not shutil.which("sqlite3"), reason="needs the sqlite3 program")
def test_backup_recipe_works_on_busy_store():
    recipe = re.search(r"^sqlite3 .*", MANUAL.read_text(encoding="utf-8"), re.MULTILINE)[0]
    study, backups = fobo.Study(BOX, store="study.db", method="random"), []

    def objective(x):
        if len(study.trials) == 3:
            backups.append(subprocess.Popen(recipe, shell=True))
        return sphere(x)

    def is_backup_done(*_):
        return bool(backups) and backups[0].poll() is not None

    study.optimize(objective, budget=10**4, progress=False, callback=is_backup_done)
    assert backups[0].returncode == 0
    assert list_states(fobo.Study.load("copy.db"))[:2] == ["complete"] * 2


@pytest.mark.filterwarnings("ignore:.*replaced")
def test_backup_copied_over_live_store_loses_no_result():
    minimize_in_store(sphere, 5)
    shutil.copy("s.db", "backup.db")
    values = []

    def objective(x):
        values.append(sphere(x))
        if len(values) == 4:
            shutil.copyfile("backup.db", "s.db")
        return values[-1]

    with pytest.raises(fobo.StoreError, match="replaced"):
        minimize_in_store(objective, 15)
    fobo.last_study().save_as("new.db")
    assert [trial.value for trial in fobo.Study.load("new.db").trials[5:]] == values
    assert list_states(fobo.Study.load("s.db")) == ["complete"] * 5


@pytest.mark.filterwarnings("ignore:.*moved")
def test_result_survives_failed_write():
    values = []

    def objective(x):
        if len(values) == 5:
            os.rename("s.db", "moved.db")
        values.append(sphere(x))
        return values[-1]

    with pytest.raises(fobo.StoreError, match="moved"):
        minimize_in_store(objective, 10)
    study = fobo.last_study()
    assert [trial.value for trial in study.trials] == values
    os.rename("moved.db", "s.db")
    study.commit()
    assert [trial.value for trial in fobo.Study.load("s.db").trials] == values


def test_damaged_store_opens_with_warning():
    values = iter([1.25, 2.25, 3.25])
    minimize_in_store(lambda _: next(values), 3)
    Path("s.db").write_bytes(Path("s.db").read_bytes().replace(b":2.25}", b":0.25}"))
    with pytest.warns(Warning, match="results may be lost: 1"):
        trials = fobo.Study.load("s.db").trials
    assert [trial.value for trial in trials] == [1.25, None, 3.25]


def test_refused_run_leaves_store_unchanged():
    run_cli("run", "-p", "x=0..1", "--budget", "2", "--store", "s.db", "--", "echo", "{x}")
    expected = Path("s.db").read_bytes()
    other = ["-p", "x=5..6", "--budget", "8", "--store", "s.db", "--", "printf", "%s", "{x}"]
    assert run_cli("run", *other).returncode == 2
    with pytest.raises(ValueError, match="x0"):
        minimize(sphere, {"x": (5, 6)}, budget=8, store="s.db", x0={"x": 0})
    assert Path("s.db").read_bytes() == expected


def test_report_does_not_overwrite_store():
    study = minimize_in_store(sphere, 3).study
    with pytest.raises(ValueError, match="overwrite the store"):
        study.report("s.db")
    assert len(fobo.Study.load("s.db").trials) == 3


def test_new_study_gets_empty_trial_directories():
    for value in (1, 500):
        Path("s.db").unlink(missing_ok=True)
        script = f'cd "$FOBO_DIR"; [ -f checkpoint ] || echo {value} >checkpoint; cat checkpoint'
        run_cli("run", "-p", "x=0..1", "--budget", "2", "--store", "s.db", "--", "sh", "-c", script)
    assert [trial.value for trial in fobo.Study.load("s.db").trials] == [500] * 2


def test_x0_is_evaluated_after_objective_is_repaired():
    for _ in range(3):
        with pytest.raises(ZeroDivisionError):
            minimize_in_store(lambda x: 1 // 0, 2, x0=[0.7, -0.6])
    assert minimize_in_store(lambda x: abs(x - [0.7, -0.6]).sum(), 2, x0=[0.7, -0.6]).fun == 0


def test_undecodable_file_name_in_info_does_not_end_run():
    info = {"file": os.fsdecode(b"caf\xe9.dat")}
    assert minimize_in_store(lambda x: fobo.Outcome(sphere(x), info=info), 2).nfev == 2

"""The core's log records reach Python's `logging`."""

import contextlib
import logging
import sqlite3

import pytest

import fobo
from support import BOX


@pytest.mark.parametrize(("level", "is_logged"), [("WARNING", True), ("ERROR", False)])
def test_handler_gets_core_records_and_may_read_the_study(tmp_path, caplog, level, is_logged):
    store, trial_counts = tmp_path / "study.db", []
    study = fobo.Study(BOX, store=store)
    fobo.Study.load(store).ask()
    # A damaged strategy state is logged during the next proposal, while the study is locked.
    with contextlib.closing(sqlite3.connect(store)) as connection, connection:
        connection.execute("UPDATE memory SET checksum = ~checksum")

    class ReadingHandler(logging.Handler):
        def emit(self, record):
            trial_counts.append(len(study.trials))

    logger, handler = logging.getLogger("fobo"), ReadingHandler()
    logger.addHandler(handler)
    try:
        with caplog.at_level(level, "fobo"):
            study.ask()
    finally:
        logger.removeHandler(handler)
    assert ("strategy state" in caplog.text) == is_logged
    assert bool(trial_counts) == is_logged

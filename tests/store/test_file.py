"""A daily job's file: one transaction a run, whatever stops it, and no history in memory."""

import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest

import streameval as se
from streameval.monitoring.breakdown import periods
from streameval.store import file
from streameval.store.database import Database
from tests.service.rigs import DAY, START, assert_alike

OPTIONS = {"silence": "negative", "every": "1d", "retention": "3d"}
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def days(first, end):
    ids = np.arange(first * 50, end * 50)
    return {
        "id": ids,
        "time": START + ids * DAY // 50,
        "score": ids % 97 / 97,
        "label": ids % 5 < 1,
    }


def figures(path):
    return se.load(path).report().to_dict()


@pytest.mark.parametrize("is_plain", [False, True])
def test_a_crash_just_before_the_commit_loses_nothing(tmp_path, monkeypatch, is_plain):
    """The folder is copied as a kill would leave it, with changed pages on the disk."""
    (live := tmp_path / "live").mkdir()
    se.evaluate(days(0, 2), state=live / "s", **OPTIONS)
    if is_plain:
        se.load(live / "s").save(live / "s")
    before, commit = figures(live / "s"), Database.commit

    def copy_and_commit(database):
        database.execute("PRAGMA cache_size = 1")
        database.execute("SELECT * FROM pieces").fetchall()
        shutil.copytree(live, tmp_path / "killed")
        commit(database)

    with monkeypatch.context() as patch:
        patch.setattr(Database, "commit", copy_and_commit)
        se.evaluate(days(2, 4), state=live / "s")
    killed = tmp_path / "killed"
    assert list(killed.glob("*-journal"))
    (killed / ".s.0123456789ab").write_bytes(b"what a killed save had written")
    assert figures(killed / "s") == before
    se.evaluate(days(2, 4), state=killed / "s")
    assert figures(killed / "s") == figures(live / "s") != before
    assert {path.name for path in killed.iterdir()} == {"s", ".s.lock"}


def test_a_full_disk_leaves_the_state(tmp_path, monkeypatch):
    se.evaluate(days(0, 1), state=tmp_path / "s", **OPTIONS)
    before, begin = (tmp_path / "s").read_bytes(), Database.begin

    def begin_with_no_room(database, *arguments):
        database.execute("PRAGMA max_page_count = 1")
        begin(database, *arguments)

    monkeypatch.setattr(Database, "begin", begin_with_no_room)
    with pytest.raises(OSError, match="is as it was: database or disk is full"):
        se.evaluate(days(1, 9), state=tmp_path / "s")
    assert (tmp_path / "s").read_bytes() == before


def test_rows_that_spill_and_periods_that_retire_are_all_reported(tmp_path, monkeypatch):
    monkeypatch.setattr(file, "_MOST_RECENT", 10)
    monkeypatch.setattr(periods, "RETIRED_AFTER", 2)
    for first in range(0, 12, 3):
        report = se.evaluate(days(max(first - 1, 0), first + 3), state=tmp_path / "s", **OPTIONS)
    with closing(sqlite3.connect(tmp_path / "s")) as connection:
        assert connection.execute("SELECT count(*) FROM periods").fetchone()[0] > 3
    whole = se.evaluate(days(0, 12), **OPTIONS).to_dict()
    for part in ("overall", "periods"):
        assert_alike(report.to_dict()[part], whole[part])
        assert_alike(figures(tmp_path / "s")[part], whole[part])


@pytest.mark.parametrize(
    "damage", ["DELETE FROM predictions", "UPDATE pieces SET state = zeroblob(length(state))"]
)
def test_damage_is_refused(tmp_path, damage):
    se.evaluate(days(0, 2), state=tmp_path / "s", **OPTIONS)
    with closing(sqlite3.connect(tmp_path / "s")) as connection, connection:
        connection.execute(damage)
    for opening in (se.load, lambda path: se.evaluate(None, state=path)):
        with pytest.raises(ValueError, match="is corrupt"):
            opening(tmp_path / "s")

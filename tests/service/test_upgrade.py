"""A folder of an earlier format carries on, wherever a crash cuts its upgrade short."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

import streameval as se
from streameval.errors import InputError
from streameval.monitoring.settings import MonitorSettings
from streameval.state import schema_of, to_state, version_of
from streameval.state.schema import Default
from streameval.store import schema
from streameval.store.database import Database
from tests.compatibility.scenarios import END, SAVED_AT, posts
from tests.compatibility.stored import FIXTURES, assert_goes_on_as, assert_opens_as, reports, unpack
from tests.service.rigs import DAY, START, predictions

NAMES = ("journal.sqlite", "checkpoint.sqlite")
STOPPED = {"every": "1d", "no_drift": True}
KILLED = {
    "score": ["score", "challenger"], "segment": "channel", "entity": "card", "top_k": 5,
    "silence": "negative", "maturity": "1d", "retention": "2d", "every": "7d", "window": "1d",
    "cost_fp": "1", "cost_fn": "amount", "positive": ["fraud"], "checkpoint_every": 6_000,
}  # fmt: skip


@pytest.fixture
def stopped(tmp_path):
    """Two batches are in its checkpoint, and one is not."""
    return shutil.copytree(FIXTURES / "store-1", tmp_path / "stopped")


@pytest.fixture
def killed(tmp_path):
    return killed_folder(1, tmp_path)


def killed_folder(version, tmp_path):
    for packed in (FIXTURES / f"format-{version}" / "service").iterdir():
        unpack(packed, tmp_path / "killed")
    return tmp_path / "killed"


def query(path, *statement):
    with closing(sqlite3.connect(path)) as database, database:
        return database.execute(*statement).fetchall()


def formats(folder):
    return tuple(query(folder / name, "PRAGMA user_version")[0][0] for name in NAMES)


def formats_of_states(folder):
    """Return the formats of a checkpoint's monitor and of its pieces."""
    firsts = query(folder / NAMES[1], "SELECT state FROM pieces WHERE part = 0")
    firsts += query(folder / NAMES[1], "SELECT state FROM monitor ORDER BY piece LIMIT 1")
    return {version_of(state) for (state,) in firsts}


def contents(folder):
    dumps = []
    for name in NAMES:
        with closing(sqlite3.connect(folder / name)) as database:
            dumps += database.iterdump()
    return formats(folder), dumps


def change_fact(folder, name, value):
    with closing(Database(folder / NAMES[0])) as journal:
        journal.begin(schema.JOURNAL, "")
        journal.execute("REPLACE INTO facts VALUES (?, ?)", (name, json.dumps(value)))
        journal.commit()


def test_a_folder_of_format_1_carries_on(rig, stopped):
    old, new = rig(stopped, **STOPPED), rig(**STOPPED)
    new.post("predictions", predictions(6))
    new.post("labels", [{"id": n, "label": 1, "label_time": START + DAY} for n in ("p2", "p9")])
    new.post("labels", [{"id": "p1", "label": 0, "label_time": START + DAY}])
    assert old.monitor.replayed == 1
    for service in (old, new):
        assert service.post("predictions", predictions(6))["retry"]
        assert service.post("predictions", predictions(10))["repeated"] == 6
        service.post("labels", [{"id": "p5", "label": 0, "label_time": START + DAY}])
    assert old.report()["now"]["start_row"] == 6  # the folder kept no history of the earlier rows
    assert old.report()["vintages"] == []
    of_history = {"now": None, "vintages": None}
    assert old.report() | of_history == new.report() | of_history
    assert old.report()["overall"]["roc_auc"] == 0.25  # 0.74 and 0.33, against 0.37 and 0.85


def test_a_folder_of_format_1_that_never_had_a_checkpoint_carries_on(rig, stopped):
    journal, checkpoint = (stopped / name for name in NAMES)
    for table in ("predictions", "predictions_index", "labels", "labels_index"):
        query(checkpoint, f"DROP TABLE {table}")
    query(checkpoint, "DELETE FROM monitor")
    query(journal, "UPDATE batches SET number = 1")  # which has a label for p1
    query(journal, "UPDATE sqlite_sequence SET seq = 1")
    assert se.load(stopped).report().rows.labels_waiting == 1
    service = rig(stopped, **STOPPED)
    service.post("predictions", predictions(3))
    service.monitor.close()
    assert rig(stopped, **STOPPED).report()["rows"]["labels_matched"] == 1


def test_the_library_takes_over_the_rows_that_format_1_held(rig, killed):
    monitor, service = se.load(killed), rig(killed, **KILLED)
    held = monitor.report()
    for kind, body in posts(SAVED_AT, END):
        if kind == "labels":
            ids = [record["id"] for record in service.settings.reader.records(body)]
            service.post(kind, [{"id": id, "label": "fraud"} for id in ids])
            monitor.add_labels(ids)
    ours, theirs = monitor.report().models, service.monitor.report().models
    assert ours["challenger"].snapshot.positives > held.overall.positives
    for name, model in theirs.items():
        assert ours[name].snapshot.confusion == model.snapshot.confusion


@pytest.mark.parametrize("old", [1, 2])
@pytest.mark.slow
def test_a_crash_at_any_step_of_the_upgrade_loses_nothing(rig, old, tmp_path, monkeypatch):
    """A copy of the files, taken as a statement begins, is what kill -9 would leave then."""
    killed, crashes, connect = killed_folder(old, tmp_path), [], sqlite3.connect

    beginnings = [""]

    def crash(statement):
        """Of a run of statements that write one table, the first stands for all."""
        is_step = not statement.startswith("SELECT") and "CREATE" not in statement
        if is_step and statement[:24] != beginnings[-1]:
            beginnings.append(statement[:24])
            crashes.append(shutil.copytree(killed, tmp_path / f"crash{len(crashes)}"))

    def traced(*arguments, **options):
        database = connect(*arguments, **options)
        database.set_trace_callback(crash)
        return database

    with monkeypatch.context() as patch:
        patch.setattr(sqlite3, "connect", traced)
        rig(killed, **KILLED).monitor._store.close()
    distinct = {
        tuple(it.read_bytes() for it in sorted(copy.iterdir()) if "shm" not in it.name): copy
        for copy in crashes
    }
    saved, later = reports(FIXTURES / f"format-{old}", "service")
    last_stored, rest, seen = list(posts(0, SAVED_AT))[-3], list(posts(SAVED_AT, END)), set()
    for folder in distinct.values():
        left = formats(shutil.copytree(folder, folder.with_suffix(".copy")))
        service = rig(folder, **KILLED)
        assert_opens_as(service.report(), saved)
        assert service.post(*last_stored)["retry"]
        if left not in seen:
            for kind, body in rest:
                service.post(kind, body)
            assert_goes_on_as(service.report(), saved, later)
        seen.add(left)
        service.monitor.close()
        assert formats(folder) == (3, 3)
    assert seen == {(old, old), (3, old), (3, 3)}


def test_the_first_checkpoint_replaces_every_piece_of_format_2(rig, tmp_path):
    folder = killed_folder(2, tmp_path)
    saved, _ = reports(FIXTURES / "format-2", "service")
    copy = shutil.copytree(folder, tmp_path / "copy")
    assert_opens_as(se.load(copy).report().to_dict(), saved)
    assert formats_of_states(copy) == {2}
    rig(folder, **KILLED).monitor.close()
    assert formats_of_states(folder) == {3}
    assert_opens_as(rig(folder, **KILLED).report(), saved)


@pytest.mark.parametrize("change", [{"window": "9"}, {"positive": ["0"]}, {"score": ["other"]}])
def test_a_refused_start_leaves_the_folder_as_it_was(rig, stopped, change):
    before = contents(stopped)
    with pytest.raises(InputError, match=r"use the stored one|same options as before"):
        rig(stopped, **STOPPED | change)
    assert contents(stopped) == before


def test_half_a_folder_is_not_upgraded(rig, stopped):
    (stopped / NAMES[1]).unlink()
    with pytest.raises(InputError, match="do not belong together"):
        rig(stopped, **STOPPED)
    assert formats(stopped) == (1, 0)


def test_a_first_row_of_format_1_can_still_be_taken_back(rig, tmp_path):
    service = rig(tmp_path)
    service.post("predictions", [{"id": "odd", "score": 0.5, "time": 0}])
    service.monitor.close()
    query(tmp_path / NAMES[0], "DELETE FROM facts")
    change_fact(tmp_path, "lone", {"predictions": [1, 0]})
    (tmp_path / "acknowledged").unlink()
    for name in NAMES:
        query(tmp_path / name, "DROP TABLE seal")
        query(tmp_path / name, "PRAGMA user_version = 1")
    rig(tmp_path).monitor.close()
    service = rig(tmp_path)
    service.post("predictions", predictions(3))
    assert [service.report()["rows"][name] for name in ("invalid", "pending")] == [1, 3]


def test_a_folder_from_before_an_alarm_kind_or_a_setting_starts(rig, tmp_path, monkeypatch):
    first = rig(tmp_path)
    first.post("predictions", predictions(3))
    before, settings = first.report(), to_state(first.settings.counting)
    first.monitor.close()
    del settings["alarms"]["min_change"]["scores"], settings["max_segments"]
    change_fact(tmp_path, "settings", settings)
    monkeypatch.setitem(schema_of(MonitorSettings), "max_segments", Default(int, 100))
    with pytest.raises(InputError, match="max_segments was 100 and is now 7"):
        rig(tmp_path, max_segments=7)
    assert rig(tmp_path).report() == before


def test_a_table_that_the_folder_lacks_is_made(rig, stopped, monkeypatch):
    monkeypatch.setattr(schema, "JOURNAL", schema.JOURNAL + "CREATE TABLE IF NOT EXISTS new (a);")
    rig(stopped, **STOPPED).monitor.close()
    assert query(stopped / NAMES[0], "SELECT count(*) FROM new") == [(0,)]


def test_a_fact_of_a_later_release_is_refused(rig, tmp_path):
    rig(tmp_path).monitor.close()
    change_fact(tmp_path, "unheard_of", 1)
    with pytest.raises(InputError, match="unheard_of, which is newer than this release"):
        rig(tmp_path)

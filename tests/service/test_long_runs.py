"""Old periods leave memory but not the report, and a checkpoint writes only what has changed."""

import sqlite3
import threading
from contextlib import closing

import numpy as np
import pytest

import streameval as se
from streameval.errors import InputError
from streameval.evaluation.times import SECOND
from streameval.monitoring.breakdown import periods
from streameval.monitoring.reporting import timeline
from streameval.service.checkpoint import Checkpoint
from tests.report.noted import noted
from tests.service.rigs import DAY, START, assert_alike, predictions

pytestmark = pytest.mark.slow

HOUR = 3_600
OPTIONS = {
    "score": ["score", "challenger"], "entity": "card", "top_k": 2, "silence": "negative",
    "every": "1h", "maturity": "3h", "retention": "6h", "no_drift": True,
}  # fmt: skip


@pytest.fixture(autouse=True)
def retiring_soon(monkeypatch):
    monkeypatch.setattr(periods, "RETIRED_AFTER", 4)


def hours(first, last, labelled=True):
    """Posts of 8 rows for each hour. Every tenth hour has none, and the challenger lacks some."""
    for hour in (it for it in range(first, last) if it % 10 != 7):
        rng, start = np.random.default_rng(hour), START + hour * HOUR
        rows = [
            {"id": f"{hour}.{n}", "time": start + 400 * n, "card": int(rng.integers(30)),
             "score": rng.random(), "challenger": rng.random() if n else None}
            for n in range(8)
        ]  # fmt: skip
        yield "predictions", rows
        if labelled:
            yield (
                "labels",
                [{"id": it["id"], "label": 1, "label_time": start + HOUR} for it in rows[:3]],
            )


def feed(service, requests, library=None):
    for number, (kind, rows) in enumerate(requests):
        service.post(kind, rows)
        if number % 25 == 24:
            service.monitor.report()
        if number % 45 == 44:
            service.crash()
        if library:
            columns = {name: [row[name] for row in rows] for name in rows[0]}
            if kind == "predictions":
                columns["score"] = {name: columns.pop(name) for name in OPTIONS["score"]}
                columns["entity"] = columns.pop("card")
            getattr(library, f"add_{kind}")(**columns)


def held_periods(service):
    return sum(piece.field == "periods" for piece in service.monitor._control.engine.pieces())


@pytest.mark.parametrize("every", ["1h", "8"])
def test_retired_periods_are_reported_as_if_they_had_stayed(rig, every):
    service = rig(checkpoint_every=3_000, **OPTIONS | {"every": every})
    library = service.settings.monitor
    feed(service, hours(0, 70), library)
    expected, report = library.report().to_dict(), service.report()
    assert held_periods(service) < 25 < 60 < len(report["periods"])
    for key in ("periods", "overall", "mature", "label_ages", "rows"):
        assert_alike(report[key], expected[key])
    assert not any("in no period" in note for note in report["notes"])

    se.load(service.settings.folder).save(saved := service.settings.folder.with_suffix(".state"))
    assert se.load(saved).report().to_dict()["periods"] == report["periods"]


def test_periods_that_retired_while_provisional_mature_later(rig):
    service = rig(checkpoint_every=3_000, **OPTIONS)
    feed(service, [*hours(0, 10), *hours(10, 70, labelled=False)])
    report = service.report()
    assert held_periods(service) < 30
    assert [it["status"] for it in report["periods"]] == ["mature"] * 7 + ["provisional"] * 63
    feed(service, hours(70, 71))
    report = service.report()
    assert [it["status"] for it in report["periods"]] == ["mature"] * 68 + ["provisional"] * 3
    assert report["mature"]["n"] == sum(it["n"] for it in report["periods"][:68])


def test_rows_that_are_still_buffered_keep_their_period(rig):
    """As after a replay, which counts its rows only when the buffer is full."""
    service = rig(every="1h", retention="20h", silence="negative")
    monitor = service.monitor._monitor
    monitor.add_predictions([0.5, 0.5], time=[START, START + 30 * HOUR])
    monitor.report()
    monitor.add_predictions([0.5, 0.5], time=[START + 12 * HOUR, START + 60 * HOUR])
    service.post("predictions", predictions(1, start=START + 60 * HOUR))
    rows = {at: it["rows"] for at, it in enumerate(service.report()["periods"]) if it["rows"]}
    assert rows == {0: 1, 12: 1, 30: 1, 60: 2}


def test_a_range_of_time_and_the_newest_periods(rig):
    service = rig(checkpoint_every=3_000, **OPTIONS)
    feed(service, hours(0, 60))
    report, periods = service.monitor.report(), service.monitor.timeline()
    whole, newest = periods.whole(report), periods.newest(report)
    assert len(whole.periods) == 60 and whole.notes == report.notes
    assert newest.periods == whole.periods[-11:]
    assert noted(newest)["newest_periods"] == {"periods": 11, "is_timed": True}
    for first, last in [(3, 9), (40, 55), (55, 90)]:
        start, end = (START + first * HOUR + 1) * SECOND, (START + last * HOUR) * SECOND
        assert periods.between(report, start, end).periods == whole.periods[first:last]
    with pytest.raises(InputError, match="must end after it begins"):
        periods.between(report, end, start)


def test_there_is_no_last_period(rig, monkeypatch):
    for module in (periods, timeline):
        monkeypatch.setattr(module, "MAX_PERIODS", 500)
    service = rig(every="1m", retention="1h", checkpoint_every=1_000, max_gap="90d")
    for day in range(0, 400, 40):
        rows = predictions(3, first=3 * day, start=START + day * DAY - 180 * day)
        assert service.post("predictions", rows) == {"rows": 3}
    report = service.report()
    assert len(report["periods"]) == 500 and "Only the newest 500" in report["notes"][-1]
    report, everything = service.monitor.report(), service.monitor.timeline()
    oldest = everything.between(report, None, (START + 240) * SECOND).periods
    assert [period.rows for period in oldest] == [1, 1, 1, 0]
    with pytest.raises(InputError, match="more than 500 periods"):
        everything.between(report, START * SECOND, None)


def test_a_checkpoint_rewrites_only_what_has_changed(rig):
    def stored():
        with closing(sqlite3.connect(service.settings.folder / "checkpoint.sqlite")) as database:
            return set(database.execute("SELECT rowid, name, state FROM pieces"))

    service = rig(every="1h", silence="negative")
    service.post("predictions", predictions(3_000))
    service.monitor.close()
    before, service = stored(), rig(service.settings.folder, every="1h", silence="negative")
    service.post("labels", [{"id": "p70", "label": 1}])

    written = []
    service.monitor._store.checkpoint._database.connection.set_trace_callback(written.append)
    service.monitor.close()
    assert len(before) == 103  # of which two are blocks of the triangle
    assert len({it for it in written if it.startswith("INSERT INTO pieces")}) == 5
    assert len(stored()) == 103


def test_posts_go_on_while_a_checkpoint_is_written(rig, monkeypatch):
    may_write, write = threading.Event(), Checkpoint._write
    monkeypatch.setattr(Checkpoint, "_write", lambda *given: may_write.wait(60) and write(*given))
    service = rig(checkpoint_every=2_000)
    service.post("predictions", predictions(2_000))
    try:
        assert service.post("predictions", predictions(20, 1_990))["repeated"] == 10
        service.post("labels", [{"id": "p5", "label": 1}])
        assert not service.monitor._store.checkpoint._writing.done()
    finally:
        may_write.set()
    before = service.report()
    service.crash()
    assert service.report() == before and before["rows"]["labels_matched"] == 1
    assert service.monitor.replayed == 21

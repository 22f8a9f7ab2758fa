"""A service that restarts under other settings, against a monitor that was changed in memory."""

import json
import shutil
import sqlite3

import pytest

import streameval as se
from streameval.errors import InputError, in_flags
from streameval.monitoring.breakdown import periods
from streameval.monitoring.control import MonitorControl
from streameval.render.page import html
from tests.compatibility.scenarios import END, SAVED_AT, posts
from tests.compatibility.stored import FIXTURES, reports, unpack
from tests.monitoring.test_changes import START, feed, log
from tests.service.rigs import DAY, assert_alike, live
from tests.service.test_upgrade import KILLED, contents

OLD = {
    "score": ["a"], "segment": ["shop"], "every": "1d", "silence": "negative", "maturity": "3d",
    "retention": "8d", "cost_fp": "5", "cost_fn": "100", "threshold": 1.5,
}  # fmt: skip
NEW = OLD | {
    "score": ["a", "b"], "segment": ["shop", "city"], "model_version": "version",
    "threshold": 0.5, "cost_fn": "amount", "false_alarm_every": 5_000_000,
}  # fmt: skip
ROWS = log(days=20, per_day=100)


def post(service, days):
    """What `feed` gives a monitor."""
    predictions = ROWS.drop(columns=["label", "label_time"])
    named = ROWS[(ROWS["label"] == 1) | (ROWS["id"] % 3 == 0)][["id", "label", "label_time"]]
    for day in days:
        service.post("predictions", predictions[ROWS["day"] == day].to_dict("records"))
        service.post(
            "labels", named[(named["label_time"] - START) // DAY == day].to_dict("records")
        )


def figures(report):
    return {name: it for name, it in report.items() if name != "notes"}


@pytest.mark.parametrize("checkpoint_every", [1, 1_700, 10**6])
@pytest.mark.parametrize("silence", ["negative", "unknown"])
@pytest.mark.slow
def test_rows_on_disk_and_in_the_journal_carry_on(rig, tmp_path, checkpoint_every, silence):
    old = rig(tmp_path, **OLD, checkpoint_every=checkpoint_every)
    post(old, range(6))
    old.monitor._store.close()
    new = rig(tmp_path, **NEW | {"silence": silence}, checkpoint_every=checkpoint_every)
    post(new, range(6, 8))
    new.crash()
    post(new, range(8, 20))

    monitor = feed(old.settings.monitor, ROWS, range(6), "a")
    MonitorControl(monitor).change_settings(new.settings.counting, "ab", ["shop", "city", None])
    feed(monitor, ROWS, range(6, 20), "ab", ("shop", "city"), model_version="version")
    assert_alike(figures(new.report()), figures(monitor.report().to_dict()))
    assert se.load(tmp_path).mistakes().equals(monitor.mistakes())
    said = [it["message"] for it in new.events if it["event"] == "setting_changed"]
    assert said.count("--threshold was 1.5 and is now 0.5") == 1
    json.dumps(new.events)


def test_a_late_label_meets_the_decision_of_its_own_time(rig, tmp_path):
    for name, threshold in (("passed", 0.5), ("flagged", 0.3)):
        service = rig(tmp_path, threshold=threshold)
        service.post("predictions", [{"id": name, "score": 0.4}])
        service.monitor._store.close()
    service = rig(tmp_path, threshold=0.9)
    service.post("labels", [{"id": "passed", "label": 0}, {"id": "flagged", "label": 1}])
    assert service.monitor.report().overall.confusion == se.Confusion(tp=1, fp=0, fn=0, tn=1)


@pytest.mark.slow
def test_retired_periods_are_shown_at_the_new_prices(rig, tmp_path, monkeypatch):
    monkeypatch.setattr(periods, "RETIRED_AFTER", 2)
    prices = {"cost_fp": "2", "cost_fn": "amount"}
    old, whole = rig(tmp_path / "changed", **OLD), rig(tmp_path / "whole", **OLD | prices)
    for day in range(20):
        for service in (old, whole):
            post(service, [day])
            service.report()
    assert old.monitor._store.retired_periods(0, 2**62)
    old.monitor._store.close()
    new = rig(tmp_path / "changed", **OLD | prices)
    costs = ([it["total_cost"] for it in each.report()["periods"]] for each in (new, whole))
    assert_alike(*costs)


@pytest.mark.slow
def test_retired_periods_take_every_change_but_lose_their_cheapest_point(rig, monkeypatch):
    found, rules = [], {"at": ["cheapest", "fpr=0.1"]}
    for kept in (400, 2):
        monkeypatch.setattr(periods, "RETIRED_AFTER", kept)
        old = rig(**OLD | rules)
        for day in range(14):
            post(old, [day])
            old.report()
        old.monitor.close()
        new = rig(old.settings.folder, **NEW | rules)
        post(new, [14])
        found.append(new.report()["periods"])
    stayed, retired = (it[0] for it in found)
    for part in (stayed, stayed["models"]["a"]):
        del part["at"]["cheapest"]
        part["cheapest"] = None
        part["undefined"]["cheapest"] = "the prices changed after the scores were let go"
    assert_alike(retired, stayed)
    assert "Recall at cheapest" in html(se.load(old.settings.folder).report())


@pytest.mark.slow
def test_a_crash_at_any_step_leaves_the_old_settings_or_the_new(rig, tmp_path, monkeypatch):
    """A copy of the files, taken as a statement begins, is what kill -9 would leave then."""
    folder, crashes, connect = tmp_path / "state", {}, sqlite3.connect
    old = rig(folder, **OLD, checkpoint_every=1_700)
    post(old, range(6))
    before = figures(old.report())
    old.monitor._store.close()

    def crash(statement):
        if not statement.startswith("SELECT") and "CREATE" not in statement:
            files = tuple(
                it.read_bytes() for it in sorted(folder.iterdir()) if "shm" not in it.name
            )
            if files not in crashes:
                crashes[files] = shutil.copytree(folder, tmp_path / f"crash{len(crashes)}")

    def traced(*arguments, **options):
        database = connect(*arguments, **options)
        database.set_trace_callback(crash)
        return database

    with monkeypatch.context() as patch:
        patch.setattr(sqlite3, "connect", traced)
        new = rig(folder, **NEW)
    assert new.monitor.replayed
    copies, after, seen = list(crashes.values()), figures(new.report()), set()
    new.monitor._store.close()
    new = rig(folder, **NEW)
    post(new, [6])
    expected = new.report()
    for copy in copies:
        left = se.load(copy).report()
        seen.add(is_new := bool(left.setting_changes))
        assert_alike(figures(left.to_dict()), after if is_new else before)
        service = rig(copy, **NEW)
        post(service, [6])
        service.crash()
        assert_alike(service.report(), expected)
        service.monitor.close()
    assert seen == {False, True}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"every": "2d"}, "--every was 1d and is now 2d"),
        ({"segment": ["city", "shop"]}, "a dimension can be added at the end"),
        ({"segment": ["shop:1,2", "city"]}, "is now ['shop:1,2', 'city']"),
        ({"score": ["b", "a"]}, "a model can be added at the end"),
        ({"id_format": "number"}, "--id-format was"),
        ({"silence": "unknown"}, "rows with no label are no longer held"),
    ],
)
@pytest.mark.slow
def test_a_refusal_writes_nothing_and_says_how_to_keep_the_data(rig, tmp_path, change, words):
    old = rig(tmp_path, **OLD)
    post(old, range(10))
    old.monitor.close()
    before = contents(tmp_path)
    with pytest.raises(InputError) as refused:
        rig(tmp_path, **NEW | change)
    assert words in in_flags(refused.value.message)
    assert f"streameval backup {tmp_path} DESTINATION" in str(refused.value)
    assert contents(tmp_path) == before


def test_a_first_segment_and_a_challenger_s_decisions_can_be_added(rig, tmp_path):
    old = rig(tmp_path)
    old.post("predictions", [{"id": "x", "score": 0.9, "decision": 0}])
    old.monitor._store.close()
    options = {"score": ["score", "new"], "decision": ["decision", "new=its"]}
    new = rig(tmp_path, **options, segment=["amount:50"])
    row = {"id": "y", "score": 0.9, "decision": 1, "new": 0.1, "its": 1, "amount": 70}
    new.post("predictions", [row])
    new.crash()
    new.post("labels", [{"id": name, "label": 1} for name in "xy"])
    report = new.monitor.report()
    assert [it.snapshot.recall for it in report.models.values()] == [0.5, 1]
    assert {name: it.n for name, it in report.segments.items()} == {"50 and over": 1}


@pytest.mark.slow
def test_a_folder_of_format_1_takes_a_change_as_it_is_upgraded(rig, tmp_path):
    for packed in (FIXTURES / "format-1" / "service").iterdir():
        unpack(packed, tmp_path)
    options = {"score": ["score", "challenger", "third"], "segment": ["channel", "card"]}
    service = rig(tmp_path, **KILLED | options)
    for kind, body in posts(SAVED_AT, END):
        service.post(kind, body)
    service.crash()
    report, (_, later) = service.report(), reports(FIXTURES / "format-1", "service")
    for name in ("score", "challenger"):
        assert report["models"][name]["confusion"] == later["models"][name]["confusion"]
    assert [it["n"] for it in report["segments"].values()] == [
        it["n"] for it in later["segments"].values()
    ]


def test_the_rows_held_in_format_1_keep_their_decisions(rig, tmp_path):
    found = []
    for threshold in (0.5, 0.05):
        (folder := tmp_path / str(threshold)).mkdir()
        for packed in (FIXTURES / "format-1" / "service").iterdir():
            unpack(packed, folder)
        service = rig(folder, **KILLED, threshold=threshold)
        before = service.monitor.report().overall.confusion
        service.crash()
        for kind, body in posts(SAVED_AT, END):
            if kind == "labels":
                service.post(kind, body)
        found.append([it.snapshot.confusion for it in service.monitor.report().models.values()])
    assert found[0] == found[1] and found[1][0].fn > before.fn


@pytest.mark.slow
def test_a_restart_keeps_what_it_leaves_out(tmp_path):
    def restarted(flags, rows=()):
        with live(tmp_path, *flags.split()) as service:
            if rows:
                service.post("predictions", json.dumps(rows))
            return service.report()

    first = "--score risk --silence negative --threshold 0.3 --cost-fp 5 --every 1h --positive bad"
    rows = [{"id": n, "risk": n / 10, "time": START + n} for n in range(6)]
    restarted(first, rows)
    report = restarted("--cost-fn 7", [rows[0] | {"id": "late", "label": "bad"}])
    assert (report["overall"]["n"], report["overall"]["total_cost"]) == (7, 3 * 5 + 7)
    assert [change["setting"] for change in report["setting_changes"]] == ["cost_fn"]
    assert restarted("--reset threshold")["settings"]["threshold"] == 0.5

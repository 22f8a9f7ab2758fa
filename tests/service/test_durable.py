"""What is acknowledged stays, and counts once."""

import json
import sqlite3
from contextlib import closing
from operator import attrgetter

import pytest

from simulations.shared.live import posts
from streameval.errors import InputError, in_flags
from streameval.service.access import Refusal
from streameval.service.durable import StorageError
from streameval.simulate import transactions
from tests.service.rigs import DAY, START, assert_alike, predictions

OPTIONS = {
    "score": ["score", "challenger"], "segment": "channel", "entity": "card", "top_k": 10,
    "silence": "negative", "maturity": "4d", "retention": "8d", "every": "2d", "window": "3d",
    "cost_fn": "amount",
}  # fmt: skip


@pytest.fixture(scope="module")
def stream():
    return transactions(
        30, 2_000, fraud_rate=0.04, scenario="sudden-decay", strength=1, change_day=20, label_days=4
    )


@pytest.mark.slow
def test_crashes_change_nothing_and_the_report_is_the_librarys(rig, stream):
    whole, broken = rig(**OPTIONS), rig(checkpoint_every=9_000, **OPTIONS)
    for number, (kind, body) in enumerate(posts(stream, "1d")):
        assert whole.post(kind, body) == broken.post(kind, body)
        if number % 7 == 3:
            broken.crash()
            assert broken.monitor.replayed < 12_000
    assert broken.report() == whole.report()
    assert any(alarm["kind"] == "ranking" for alarm in whole.report()["alarms"])

    library = whole.settings.monitor
    for day in stream.replay("1d"):
        rows, labels = day.predictions, day.labels
        library.add_predictions(
            {name: rows[name] for name in OPTIONS["score"]}, id=rows["id"], time=rows["time"],
            amount=rows["amount"], entity=rows["card"], segment={"channel": rows["channel"]},
        )  # fmt: skip
        library.add_labels(**labels)
    assert_alike(broken.report(), library.report().to_dict())


def test_labels_wait_on_disk_for_their_predictions(rig):
    service = rig(checkpoint_every=1)
    service.post("labels", [{"id": f"p{n}", "label": n % 2, "label_time": START} for n in range(9)])
    service.post("predictions", predictions(3))
    service.crash()
    service.post("predictions", predictions(3, first=3))
    rows = service.report()["rows"]
    assert (rows["labels_matched"], rows["labels_waiting"], rows["scored"]) == (6, 3, 6)


def test_rows_expire_from_the_disk(rig):
    service = rig(checkpoint_every=1, retention="2d")
    for day in range(10):
        service.post("predictions", predictions(200, first=200 * day, start=START + day * DAY))
    assert service.report()["rows"]["pending"] == 400
    assert service.post("labels", [{"id": "p0", "label": 1, "label_time": START}]) == {
        "rows": 1, "labels_orphaned": 1,
    }  # fmt: skip
    service.monitor.close()
    with closing(sqlite3.connect(service.settings.folder / "checkpoint.sqlite")) as database:
        (size,) = database.execute("SELECT sum(length(records)) FROM predictions").fetchone()
    assert 0 < size < 400 * 120


def test_a_retry_counts_once(rig):
    service = rig()
    dated = [{"id": "p1", "label": 1, "label_time": START + DAY}]
    no_ids = [{"score": 0.5, "label": 0, "time": START}]
    requests = [("predictions", predictions(5)), ("labels", dated), ("predictions", no_ids, "k")]
    answers = [service.post(*request) for request in requests]
    before = service.report()
    service.crash()
    assert [service.post(*request) for request in requests] == [
        a | {"retry": True} for a in answers
    ]
    assert service.report() == before
    with pytest.raises(Refusal, match="used for a different request"):
        service.post("predictions", no_ids * 2, "k")


def test_rows_sent_again_in_another_batch_are_known_by_id(rig):
    service = rig(checkpoint_every=1)
    service.post("predictions", predictions(5))
    assert service.post("predictions", predictions(8)) == {"rows": 8, "repeated": 5}
    assert service.report()["rows"]["pending"] == 8


def test_equal_requests_that_may_be_news_are_not_taken_for_retries(rig):
    service = rig()
    service.post("predictions", predictions(2))
    for label in (1, 0, 1, 0):
        service.post("labels", [{"id": "p0", "label": label}])
        service.post("predictions", [{"score": 0.5, "label": 0, "time": START}])
        assert service.report()["overall"]["positives"] == label
    assert service.report()["overall"]["n"] == 5


@pytest.mark.parametrize("which", ["_journal", "checkpoint._database"])
def test_a_full_database_loses_nothing_and_keeps_nothing(rig, which):
    service, control = rig(checkpoint_every=2_000), rig()
    database, refused = attrgetter(which)(service.monitor._store), 0
    database.execute("PRAGMA max_page_count = 12")
    for first in range(0, 8_000, 500):
        rows = predictions(500, first)
        try:
            service.post("predictions", rows)
        except StorageError as error:
            refused += 1
            assert "full" in str(error)
            assert service.report() == control.report()
            database.execute("PRAGMA max_page_count = 100000")
            assert service.post("predictions", rows) == {"rows": 500}
        control.post("predictions", rows)
    service.crash()
    assert refused == 1
    assert service.report() == control.report()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"retention": "30d"}, "--retention was 120d and is now 30d"),
        ({"cost_fn": "amount"}, "--cost-fn was not given"),
        ({"score": ["other"]}, "--score was"),
        ({"positive": ["no"]}, "'no' has been counted as negative"),
    ],
)
def test_settings_that_would_alter_the_figures_are_refused(rig, tmp_path, change, words):
    first = rig(tmp_path)
    first.post("predictions", [{"score": 0.1, "label": "no"}, {"score": 0.9, "label": "yes"}])
    before = first.report()
    first.monitor.close()
    with pytest.raises(InputError) as refused:
        rig(tmp_path, **change)
    assert words in in_flags(refused.value.message)
    again = rig(tmp_path, id="renamed", positive=["yes", "chargeback"], negative=["no"])
    assert again.report() == before
    assert again.monitor.replayed == 0


def test_a_folder_in_use_is_refused(rig, tmp_path):
    rig(tmp_path)
    with pytest.raises(InputError, match="in use by another process"):
        rig(tmp_path)


@pytest.mark.parametrize(
    ("pragma", "words"),
    [("user_version = 4", "format 4, newer than"), ("application_id = 7", "not streameval's")],
)
def test_a_store_of_another_kind_is_refused(rig, tmp_path, pragma, words):
    rig(tmp_path).monitor.close()
    with closing(sqlite3.connect(tmp_path / "journal.sqlite")) as database:
        database.execute(f"PRAGMA {pragma}")
    with pytest.raises(InputError, match=words):
        rig(tmp_path)


@pytest.mark.parametrize("lost", ["journal.sqlite", "checkpoint.sqlite"])
def test_half_a_store_is_refused(rig, tmp_path, lost):
    service = rig(tmp_path)
    service.post("predictions", predictions(5))
    service.monitor.close()
    (tmp_path / lost).unlink()
    with pytest.raises(InputError, match="do not belong together"):
        rig(tmp_path)


@pytest.mark.slow
def test_each_alarm_is_logged_once(rig, stream):
    service = rig(silence="negative", segment="channel", checkpoint_every=10_000)
    for number, request in enumerate(posts(stream, "3d")):
        service.post(*request)
        service.monitor.log_alarms(service.monitor.report())
        if number == 17:
            assert service.events
            service.crash()
    logged = [event["id"] for event in service.events if event["event"] == "alarm"]
    assert sorted(logged) == sorted(alarm["id"] for alarm in service.report()["alarms"])
    json.dumps(service.events, allow_nan=False)

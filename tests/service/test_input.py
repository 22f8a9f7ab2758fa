"""How records are read, and what a bad one does."""

import dataclasses
import json
import time
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streameval import Monitor
from streameval.readers.convert import Fault
from streameval.readers.fields import Fields
from streameval.service.access import Refusal
from streameval.service.pipe import read_pipe
from streameval.service.service import Service
from tests.service.rigs import DAY, START, predictions, settings_for

YEAR = 365 * DAY
ABSURD = {"future": "2999-01-01", "a digit more": 10 * START, "a year on": START + YEAR, "1970": 0}


def clocks(service):
    report = service.report()
    return report["newest_time"], report["label_clock"], len(report["periods"])


def test_a_fault_of_ours_sets_no_message_aside(rig, monkeypatch):
    service = rig()
    with monkeypatch.context() as patch:
        patch.setattr(Monitor, "add_predictions", lambda *_, **__: int("our fault"))
        with pytest.raises(ValueError, match="our fault"):
            service.stream("predictions", predictions(2))
    assert (service.report()["rows"]["read"], service.monitor.rejects()) == (0, [])


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"score": "high"}, "score"),
        ({"score": None}, "score"),
        ({"score": float("nan")}, "score"),
        ({"id": None}, "id"),
        ({"id": "x" * 2_000}, "id"),
        ({"time": "soon"}, "time"),
        ({"label": "maybe"}, "label"),
        ({"weight": -1}, "weight"),
        ({"amount": None}, "amount"),
    ],
)
def test_a_bad_row_refuses_a_post_and_is_set_aside_from_a_stream(rig, change, field):
    service = rig(cost_fn="amount")
    rows = [row | {"amount": 5, "label": "fraud"} for row in predictions(5)]
    rows[3] |= change
    before = service.report()
    with pytest.raises(Fault) as refused:
        service.post("predictions", rows)
    assert (refused.value.row, refused.value.column) == (3, field)
    assert service.report() == before
    service.post("predictions", [{"id": "a", "score": 1, "amount": 1, "label": 1, "time": START}])

    service = rig(cost_fn="amount")
    service.stream("predictions", [*rows, b"{broken", b"\xff", b"[1]"])
    service.crash()
    counts = service.report()["rows"]
    assert (counts["read"], counts["invalid"], counts["scored"]) == (8, 4, 4)
    [reject] = [reject for reject in service.monitor.rejects() if reject.place == "line 3"]
    assert field in reject.reason
    assert reject.record == json.dumps(rows[3])[:2_000]


ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("a"), inner),
    max_leaves=2,
) | st.sampled_from([1e308, -1e308, 5e-324, "0001-01-01", "9999-12-31T23:59:59-23:00", "\ud800"])
FIELDS = [field.name for field in dataclasses.fields(Fields)]


def test_no_message_stops_a_stream_or_goes_uncounted(rig):
    service, sent = rig(cost_fn="amount", window="1h", maturity="1d", timezone="Asia/Tokyo"), []

    @given(
        st.sampled_from(["predictions", "labels"]),
        st.lists(st.dictionaries(st.sampled_from(FIELDS), ANY_JSON, max_size=2), max_size=4),
    )
    def send(kind, changes):
        rows = zip(predictions(len(changes), len(sent)), changes, strict=True)
        records = [row | {"amount": 1, "label": 1} | change for row, change in rows]
        sent.extend(records)
        service.stream(kind, records)

    send()
    report = service.report()
    assert report["rows"]["read"] + report["rows"]["labels_read"] == len(sent)
    service.crash()
    assert json.dumps(service.report(), allow_nan=False) == json.dumps(report)


def test_fields_can_be_renamed_nested_and_ignored(rig):
    service = rig(id="txn.ref", score=["model.p"], label="verdict", weight="", positive=["bad"])
    rows = [{"txn": {"ref": 2**70 + n}, "model": {"p": n / 4}, "weight": "2 kg"} for n in range(3)]
    service.post("predictions", rows)
    verdicts = enumerate(["ok", "bad", "ok"])
    service.post("labels", [{"txn": {"ref": str(2**70 + n)}, "verdict": v} for n, v in verdicts])
    overall = service.report()["overall"]
    assert (overall["n"], overall["roc_auc"]) == (3, 0.5)


def test_a_row_needs_an_id_or_its_label(rig):
    service = rig()
    with pytest.raises(Fault, match="each row needs its id"):
        service.post("predictions", [{"txn": 1, "score": 0.5}])
    mixed = [{"score": 0.1, "label": 0}, {"id": 1, "score": 0.2}, {"score": 0.3}]
    service.stream("predictions", mixed)
    rows = service.report()["rows"]
    assert (rows["scored"], rows["pending"], rows["invalid"]) == (1, 1, 1)


def test_only_a_bare_id_is_a_positive_and_only_where_silence_is_negative(rig):
    unknown, negative = rig(), rig(silence="negative")
    negative.post("predictions", predictions(3))
    negative.post("labels", [{"id": "p1"}, {"id": "p2", "label": None}])
    assert negative.report()["overall"]["positives"] == 1
    for service, record in ((unknown, {"id": "p0"}), (negative, {"id": "p0", "is_fraud": 0})):
        with pytest.raises(Refusal, match="row 0: the field 'label' is missing"):
            service.post("labels", [record])


def test_a_row_without_a_time_gets_that_of_its_arrival_for_good(rig):
    service, start = rig(), time.time()
    service.post("predictions", [{"id": 1, "score": 0.5}])
    stamp = service.monitor.report().newest_time
    service.crash()
    assert service.monitor.report().newest_time == stamp
    assert start <= stamp.timestamp() <= time.time()
    with pytest.raises(Fault, match="'at'"):
        rig(time="at").post("predictions", [{"id": 1, "score": 0.5}])


@pytest.mark.parametrize("place", [0, 4, 9])
@pytest.mark.parametrize("absurd", ABSURD.values(), ids=ABSURD)
@pytest.mark.parametrize("size", [1, 10], ids=["row by row", "as one batch"])
def test_one_absurd_prediction_time_moves_no_clock(rig, size, absurd, place):
    service = rig(every="1h", window="1h", silence="negative")
    rows = predictions(9)
    rows.insert(place, {"id": "odd", "score": 0.5, "time": absurd})
    for start in range(0, 10, size):
        service.stream("predictions", rows[start : start + size])
    service.crash()
    report = service.report()
    assert clocks(service) == ("2025-01-06T00:08:00+00:00", None, 1)
    # After an absurd first row, the second cannot be told from one, and is set aside with it.
    lost = size == 1 and place == 0 and absurd in (0, START + YEAR)
    assert report["window"]["n"] == report["overall"]["n"] == 9 - lost
    assert report["rows"]["invalid"] + report["rows"]["too_late"] == 1 + lost


@pytest.mark.parametrize("absurd", ["2999-01-01", START + YEAR])
@pytest.mark.parametrize("way", ["first", "alone", "in a batch", "with its row"])
def test_one_absurd_label_time_matures_nothing(rig, way, absurd):
    service = rig(every="1d", maturity="7d", silence="negative")
    odd = {"id": "p3", "label": 1, "label_time": absurd}
    sound = [{"id": f"p{n}", "label": 1, "label_time": START + DAY} for n in (1, 2)]
    rows = predictions(5)
    if way == "first":
        service.stream("labels", [odd])
    service.stream(
        "predictions", [r | odd if way == "with its row" and r["id"] == "p3" else r for r in rows]
    )
    service.stream("labels", [sound[0], odd, sound[1]] if way == "in a batch" else sound)
    if way == "alone":
        service.stream("labels", [odd])
        service.stream("labels", [odd])
    report = service.report()
    assert report["label_clock"] == "2025-01-07T00:00:00+00:00"
    assert [period["status"] for period in report["periods"]] == ["provisional"]
    assert report["rows"]["invalid"] + report["rows"]["labels_invalid"] == 1 + (way == "alone")


def test_a_stream_may_resume_after_a_long_pause(rig):
    service = rig()
    service.post("predictions", predictions(3))
    service.post("predictions", predictions(2, first=3, start=START + 100 * DAY))
    assert service.report()["rows"]["pending"] == 5
    first, second = predictions(2, first=5, start=START + 200 * DAY)
    with pytest.raises(Fault, match="do not bear it out"):
        service.post("predictions", [first])
    service.post("predictions", [second])
    service.post("predictions", [first])
    assert service.report()["rows"]["read"] == 7


def test_no_few_rows_move_a_clock_past_a_replay(rig):
    service = rig(every="1d", maturity="7d", silence="negative")
    service.post("predictions", predictions(400))
    with pytest.raises(Fault, match="do not bear it out"):
        service.post("predictions", predictions(2, first=400, start=START + YEAR))
    with pytest.raises(Fault, match="do not bear it out"):
        service.post("labels", [{"id": "p1", "label_time": START + 80 * DAY}])
    assert service.post("predictions", predictions(100, first=400)) == {"rows": 100}
    assert service.post("predictions", predictions(1, 500, START + 30 * DAY)) == {"rows": 1}
    assert {period["status"] for period in service.report()["periods"]} == {"provisional"}


def test_a_label_on_a_repeated_prediction_counts_after_a_crash_too(rig):
    service = rig()
    service.post("predictions", predictions(2))
    service.post("predictions", [row | {"label": 1} for row in predictions(3)])
    service.crash()
    assert service.report()["overall"]["positives"] == 3


def test_a_refused_post_does_not_undo_the_first_row(rig):
    service = rig(cost_fn="amount")
    service.post("predictions", [{"id": 1, "score": 0.5, "amount": 1, "time": 0}])
    before = service.report()
    with pytest.raises(Fault, match="amount"):
        service.post("predictions", predictions(3))
    assert service.report() == before


@pytest.mark.parametrize("size", [1, 3, 12])
def test_missing_times_do_not_drag_a_replay_into_the_present(rig, size):
    service = rig(window="1h", silence="negative")
    rows = predictions(12, start=int(time.time()) - 30 * DAY)
    for row in rows[6:9]:
        del row["time"]
    for start in range(0, 12, size):
        service.stream("predictions", rows[start : start + size])
    service.crash()
    for _ in range(2):  # a retry is no second witness
        with pytest.raises(Fault, match=r"row 0.*'time'.*is missing"):
            service.post("predictions", [rows[6]])
    report = service.report()
    assert (report["window"]["n"], report["rows"]["invalid"]) == (9, 3)


def test_a_live_stream_may_mix_rows_with_times_and_without(rig, monkeypatch):
    service, now = rig(silence="negative"), int(time.time())
    service.post("predictions", predictions(3, start=now - 600))
    service.post("predictions", [{"id": 1, "score": 0.5}])
    monkeypatch.setattr("streameval.store.guard.now", lambda: (now + DAY) * 10**6)
    service.post("predictions", [{"id": 2, "score": 0.5}])
    assert service.report()["overall"]["n"] == 5


@pytest.mark.parametrize("size", [1, 2, 6])
def test_a_row_without_a_segment_counts_alike_in_any_batch(rig, size):
    service, rows = rig(silence="negative"), predictions(6)
    rows[0]["segment"] = rows[4]["segment"] = "web"
    for start in range(0, 6, size):
        service.post("predictions", rows[start : start + size])
    service.crash()
    segments = service.report()["segments"]
    assert {name: each["n"] for name, each in segments.items()} == {"(missing)": 4, "web": 2}


@pytest.mark.parametrize("is_dated", [True, False])
def test_a_piped_log_longer_than_the_retention_loses_no_label(tmp_path, is_dated):
    records = []
    for day in range(60):
        label = {"id": day, "label": day % 2, "label_time": day * DAY + 5 if is_dated else None}
        records += [{"id": day, "score": day % 2, "time": day * DAY}, label]
    records.insert(10, {"id": "odd", "score": 0.5, "time": "2999-01-01"})
    (tmp_path / "log").write_text("\n".join(map(json.dumps, records)))
    with (
        closing(Service(settings_for(tmp_path / "state", retention="7d"))) as service,
        (tmp_path / "log").open() as log,
    ):
        read_pipe(service, log.fileno())
        report = service.present("dict", lambda report: report.to_dict()).result()
    assert (report["overall"]["n"], report["rows"]["invalid"]) == (60, 1)


@pytest.mark.parametrize(
    ("fault", "size"), [({"id": None}, 1), ({"id": None}, 5), ({"time": "2999-01-01"}, 1)]
)
def test_a_row_set_aside_does_not_name_a_class(rig, fault, size):
    service, words = rig(positive=["fraud"]), ["noise", "ok", "fraud", "ok", "ok"]
    rows = [row | {"label": word} for row, word in zip(predictions(5), words, strict=True)]
    rows[0] |= fault
    for start in range(0, 5, size):
        service.stream("predictions", rows[start : start + size])
    report = service.report()
    assert (report["overall"]["n"], report["rows"]["invalid"]) == (4, 1)

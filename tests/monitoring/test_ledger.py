"""The rules of the join, and that they are the same wherever the rows are kept."""

from collections import Counter, defaultdict
from datetime import timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streameval as se
from streameval.monitoring.control import MonitorControl
from streameval.state import dumps, loads
from tests.monitoring.worlds import DAY, HOUR, same, seeds
from tests.report.noted import noted

PREDICTION_FATES = "scored unlabelled zero_weight repeated too_late after_as_of invalid"
LABEL_FATES = "matched repeated overruled waiting orphaned too_late empty after_as_of invalid"


class DictTable:
    """A Table that knows a record only as its time and its bytes, as a database would."""

    def __init__(self):
        self.rows = defaultdict(list)

    def find(self, ids, layout):
        found = [
            (i, data) for i, id in enumerate(ids.text().to_pylist()) for _, data in self.rows[id]
        ]
        records = np.frombuffer(b"".join(data for _, data in found), layout)
        return np.array([i for i, _ in found], np.intp), records

    def insert(self, ids, records):
        assert len(ids)
        for id, record in zip(ids.text().to_pylist(), records, strict=True):
            self.rows[id].append((int(record["time"]), record.tobytes()))

    def update(self, ids, records):
        assert [len(self.rows[id]) for id in ids.text().to_pylist()] == [1] * len(ids)
        self.delete(ids)
        self.insert(ids, records)

    def delete(self, ids):
        for id in ids.text().to_pylist():
            del self.rows[id]

    def expire(self, before, layout):
        for rows in self.rows.values():
            yield np.frombuffer(b"".join(data for time, data in rows if time < before), layout)
            rows[:] = [row for row in rows if row[0] >= before]


def one_at_a_time(events, retention):
    """The rules as the guide states them. Gives each accepted row's label, and the counts."""
    counts, accepted, held, waiting, newest = Counter(), [], {}, [], -np.inf

    def give(row, time, label):
        if time - row["time"] > retention:
            counts["labels_too_late"] += 1
            waiting.append((id, time, label, "labels_too_late"))
        elif row["time"] - time > retention:
            counts["labels_orphaned"] += 1
        else:
            row["labels"].append((time, label))

    for id, time, label in events:
        newest = newest if label is not None else max(newest, time)
        held = {key: row for key, row in held.items() if row["time"] >= newest - retention}
        orphans = sum(w[1] < newest - retention and w[3] == "labels_waiting" for w in waiting)
        counts.update(labels_orphaned=orphans, labels_waiting=-orphans)
        waiting = [early for early in waiting if early[1] >= newest - retention]
        if label is not None and id in held:
            give(held[id], time, label)
        elif time < newest - retention:
            counts["too_late" if label is None else "labels_orphaned"] += 1
        elif label is not None:
            counts["labels_waiting"] += 1
            waiting.append((id, time, label, "labels_waiting"))
        elif id in held:
            counts["repeated"] += 1
        else:
            accepted.append(held.setdefault(id, {"time": time, "labels": []}))
            own, waiting = [w for w in waiting if w[0] == id], [w for w in waiting if w[0] != id]
            for _, label_time, early, fate in own:
                counts[fate] -= 1
                give(held[id], label_time, early)
    for row in (row for row in accepted if row["labels"]):
        agreeing = [label for _, label in row["labels"]].count(max(row["labels"])[1])
        counts.update(labels_matched=1, labels_repeated=agreeing - 1)
        counts["labels_overruled"] += len(row["labels"]) - agreeing
    counts.update(pending=sum(not r["labels"] for r in held.values()))
    return [max(row["labels"])[1] for row in accepted if row["labels"]], counts


@given(seeds, st.integers(1, 30), st.booleans())
def test_batches_follow_the_rules_of_single_rows_in_any_table(seed, retention, elsewhere):
    rng, events, now = np.random.default_rng(seed), [], 0
    monitor, tables = se.Monitor(retention=f"{retention}s", drift=False), (DictTable(), DictTable())
    for _ in range(12):
        if elsewhere:
            monitor = loads(dumps(monitor), se.Monitor)
            MonitorControl(monitor).engine.ledger.move_to(*tables)
        size = rng.integers(0, 15)
        ids, times = rng.integers(0, 12, size), now + np.arange(size) + rng.integers(-8, 8, size)
        if rng.random() < 0.5:
            monitor.add_predictions(rng.random(size), id=ids, time=times)
            events += zip(ids, times, [None] * size, strict=True)
            now += size
        else:
            labels = rng.integers(0, 2, size)
            monitor.add_labels(ids, labels, label_time=times)
            events += zip(ids, times, labels, strict=True)
    labels, counts = one_at_a_time(events, retention)
    report = monitor.report()
    rows = report.rows.to_dict()
    assert (report.overall.n, report.overall.positives) == (len(labels), sum(labels))
    assert {name: rows[name] for name in counts} == counts
    assert rows["read"] == sum(rows[name] for name in PREDICTION_FATES.split())
    assert rows["labels_read"] == sum(rows[f"labels_{name}"] for name in LABEL_FATES.split())
    assert rows["read"] + rows["labels_read"] == len(events)


def test_every_kind_of_row_is_counted():
    monitor = se.Monitor(retention="10s", as_of=100)
    monitor.add_predictions(
        [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7],
        id=list("abcadef"),
        time=[50, 50, 50, 50, 39, 101, 50],
        weight=[1, 1, 1, 1, 1, 1, 0],
    )
    monitor.add_labels(
        list("aaabbcxyc"),
        [1, 0, 0, 1, 0, None, 1, 1, 1],
        label_time=[51, 52, 53, 51, 61, None, 55, 39, 101],
    )
    MonitorControl(monitor).engine.count_invalid(predictions=2, labels=3)
    assert monitor.report().rows.to_dict() == {
        "read": 9, "scored": 2, "unlabelled": 1, "zero_weight": 1, "repeated": 1, "too_late": 1,
        "after_as_of": 1, "invalid": 2, "hidden": 0,
        "labels_read": 12, "labels_matched": 2, "labels_repeated": 1, "labels_overruled": 1,
        "labels_waiting": 1, "labels_orphaned": 1, "labels_too_late": 1, "labels_empty": 1,
        "labels_after_as_of": 1, "labels_invalid": 3,
        "late": 0, "assumed_negative": 0, "pending": 1, "reused": 1, "replaced": 0,
    }  # fmt: skip


@pytest.mark.parametrize("labelled_after", [0, 1, 2, 3])
def test_an_id_used_again_gets_its_own_label_in_any_order(labelled_after):
    monitor = se.Monitor(retention="2d", silence="negative")
    columns = np.array([0.1, 0.5, 0.9]), np.array(list("aba")), np.array([0, 3, 5]) * DAY
    before, after = (
        [c[part] for c in columns] for part in np.split(np.arange(3), [labelled_after])
    )
    monitor.add_predictions(before[0], id=before[1], time=before[2])
    monitor.add_labels(["a"], label_time=[6 * DAY])
    monitor.add_predictions(after[0], id=after[1], time=after[2])
    report = monitor.report()
    assert (report.overall.roc_auc, report.overall.positives) == (1, 1)
    assert (report.rows.labels_matched, report.rows.labels_too_late) == (1, 0)


def test_a_label_that_is_too_late_is_counted_even_on_its_own_row():
    monitor = se.Monitor(retention="2d", silence="negative")
    monitor.add_predictions([0.9, 0.1], label=[1, 1], time=[0, 0], label_time=[DAY, 3 * DAY])
    rows = monitor.report().rows
    assert (rows.labels_read, rows.labels_too_late, rows.assumed_negative) == (1, 1, 1)
    assert noted(monitor.report())["labels_too_late"] == {"labels": 1}


def test_even_one_label_that_missed_its_prediction_is_noted():
    monitor = se.Monitor(retention="2d", silence="negative")
    monitor.add_predictions([0.1, 0.8, 0.9], id=list("abc"), time=[0, 5 * DAY, 5 * DAY])
    monitor.add_labels(list("abc"), label_time=[DAY, 5 * DAY, 5 * DAY])
    assert noted(monitor.report())["unmatched"] == {
        "labels": 1,
        "read": 3,
        "retention": timedelta(days=2),
    }


def test_as_of_says_which_labels_it_could_not_check():
    monitor = se.Monitor(as_of=DAY)
    monitor.add_predictions([0.9, 0.1], label=[1, 0], time=[0, 0], label_time=[1, 1])
    assert not monitor.report().notes
    monitor.add_predictions([0.9, 0.1], label=[1, None], time=[0, 0])
    assert noted(monitor.report())["labels_undated"] == {"labels": 1}


@pytest.mark.parametrize("cut", [{"as_of": 5}, {"retention": "5s"}])
def test_labels_whose_negatives_are_left_out_are_not_taken_for_chargebacks(cut):
    apart, together = se.Monitor(**cut), se.Monitor(**cut)
    apart.add_predictions([0.9, 0.1], id=["a", "b"], time=[0, 0])
    apart.add_labels(["a", "b"], [1, 0], label_time=[2, 9])
    together.add_predictions([0.9, 0.1], time=[0, 0], label=[1, 0], label_time=[2, 9])
    for monitor in (apart, together):
        MonitorControl(monitor).engine.check_silence()
        assert (monitor.report().overall.n, monitor.report().rows.unlabelled) == (1, 1)


def test_a_wild_label_time_that_matures_everything_is_noted():
    monitor = se.Monitor(every="1d", silence="negative", maturity="30d")
    monitor.add_predictions([0.9, 0.1], id=["a", "b"], time=[0, 0])
    monitor.add_labels(["a"], label_time=[100 * DAY])
    assert not monitor.report().notes
    monitor.add_labels(["a"], label_time=[3_652 * DAY])
    assert str(noted(monitor.report())["label_clock_far_ahead"]["clock"].date()) == "1980-01-01"


def test_a_label_column_of_positives_and_blanks_needs_silence_too():
    monitor = se.Monitor()
    monitor.add_predictions([0.9, 0.1, 0.2], label=[1, None, None])
    with pytest.raises(ValueError, match="every label is positive"):
        MonitorControl(monitor).engine.check_silence()


def test_a_repeated_label_changes_no_figure():
    monitor = se.Monitor(silence="negative", every="1d", top_k=1)
    monitor.add_predictions([0.9, 0.1], id=["a", "b"], time=[0, 1], entity=["x", "y"])
    monitor.add_labels(["a"], label_time=[HOUR])
    before = monitor.report().to_dict()
    monitor.add_labels(["a", "a"], label_time=[HOUR, 20 * DAY])
    after = monitor.report().to_dict()
    assert after["rows"]["labels_repeated"] == 2
    for part in ("overall", "periods", "label_ages"):
        same(after[part], before[part])


@pytest.mark.parametrize(
    ("own", "apart", "standing"),
    [(1, [0], 0), (0, [1], 1), (None, [1, 0], 1), (None, [0, 1], 1), (1, [None], 1)],
)
def test_with_no_times_a_label_file_outranks_the_row_and_a_positive_wins(own, apart, standing):
    monitor = se.Monitor()
    monitor.add_predictions([0.5], id=["a"], label=[own])
    for label in apart:
        monitor.add_labels(["a"], [label])
    assert (monitor.report().overall.n, monitor.report().overall.positives) == (1, standing)


def test_undated_labels_wait_for_any_first_prediction_and_then_for_the_retention():
    monitor = se.Monitor(retention="1d")
    monitor.add_labels(["b"], [1])
    monitor.add_predictions([0.5], id=["a"], time=[0])
    monitor.add_labels(["c"], [1])
    monitor.add_predictions([0.5, 0.5], id=["b", "c"], time=[9 * DAY, 9 * DAY])
    rows = monitor.report().rows
    assert (rows.labels_matched, rows.labels_orphaned, rows.pending) == (1, 1, 1)


def test_chargebacks_alone_need_silence_to_mean_negative():
    unknown, negative = se.Monitor(), se.Monitor(silence="negative")
    for monitor in (unknown, negative):
        monitor.add_predictions([0.9, 0.1, 0.2], id=["a", "b", "c"])
    with pytest.raises(ValueError, match="silence='negative'"):
        unknown.add_labels(["a"])
    unknown.add_labels(["a"], [1])
    assert "only_positives" in noted(unknown.report())
    with pytest.raises(ValueError, match="every label is positive"):
        MonitorControl(unknown).engine.check_silence()
    negative.add_labels(["a"])
    MonitorControl(negative).engine.check_silence()
    assert (negative.report().overall.roc_auc, negative.report().rows.assumed_negative) == (1, 2)


def test_label_ages_are_of_the_final_positives_of_mature_periods():
    monitor = se.Monitor(every="1d", silence="negative", maturity="10d")
    monitor.add_predictions([0.5] * 6, id=list("abcdef"), time=[0] * 5 + [9 * DAY])
    days = [0.5, 1, 2.5, 7, 1, 2, 9.1]
    monitor.add_labels(list("abcdeef"), [1, 1, 1, 1, 1, 0, 1], label_time=[d * DAY for d in days])
    early = monitor.report().label_ages
    assert (early.positives, early.mature_only) == (5, False)
    monitor.labels_complete_until(11 * DAY)
    ages = monitor.report().label_ages
    assert (ages.positives, ages.mature_only) == (4, True)
    assert ages.ages == tuple(timedelta(days=days) for days in (1, 2, 3, 7))
    assert ages.shares == (0.5, 0.5, 0.75, 1.0)

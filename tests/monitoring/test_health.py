"""The verdict, on streams whose trouble is known."""

import io
from functools import partial

import numpy as np
import pytest
from rich.console import Console

import streameval as se
from streameval.render.terminal import print_report

DAY, MONDAY = 86_400, 1_736_121_600


def rows(days, per_day, prevalence=0.02, seed=0):
    rng, count = np.random.default_rng(seed), days * per_day
    y = rng.random(count) < prevalence
    return MONDAY + np.arange(count) * DAY / per_day, y, rng.normal(size=count) + 2.3 * y


def kinds(report):
    return [finding.kind for finding in report.health.findings]


def labelled(time, y, score, **settings):
    monitor = se.Monitor(**{"threshold": 2.33} | settings)
    monitor.add_predictions(score, label=y, time=time)
    return monitor


def with_feed(delay, *, until=np.inf, name=str, days=60):
    """Positives are reported after `delay(time)`, and none from day `until` on."""
    time, y, score = rows(days, 500)
    monitor = se.Monitor(threshold=2.33, every="7d", silence="negative", maturity="14d")
    monitor.add_predictions(score, id=[str(i) for i in range(len(y))], time=time)
    at, told = np.flatnonzero(y), time[y] + delay(time[y])
    kept = told < min(MONDAY + until * DAY, time[-1])
    monitor.add_labels([name(i) for i in at[kept]], label_time=told[kept])
    return monitor.report()


def within_days(time):
    return np.random.default_rng(1).exponential(2 * DAY, len(time))


def printed(report):
    out = io.StringIO()
    print_report(report, Console(file=out, width=200))
    return out.getvalue()


def test_a_healthy_model_is_ok_and_says_so_first():
    report = labelled(*rows(20, 1_000)).report()
    assert (report.health.status, report.health.findings) == ("ok", ())
    assert list(report.to_dict())[1] == "health"
    assert printed(report).splitlines()[1] == "Health: ok"


@pytest.mark.parametrize("count", [0, 40])
def test_too_few_rows_are_unknown(count):
    report = labelled(*(column[:count] for column in rows(1, 100, 0.1))).report()
    assert (report.health.status, kinds(report)) == ("unknown", ["not_enough_data"])


BREAKS = {
    "invert": np.negative,
    "freeze": np.zeros_like,
    "random": lambda score: np.random.default_rng(5).normal(size=len(score)),
}


@pytest.mark.parametrize("change", BREAKS)
@pytest.mark.parametrize(("per_day", "days"), [(500, 5), (2_000, 4), (2_000, 42)])
def test_a_break_on_day_three_is_failing_soon_and_for_as_long_as_it_lasts(change, per_day, days):
    time, y, score = rows(days, per_day)
    score[2 * per_day :] = BREAKS[change](score[2 * per_day :])
    report = labelled(time, y, score, drift=False).report()
    assert report.health.status == "failing" and "no_better_than_chance" in kinds(report)


def test_a_late_inversion_is_told_as_one():
    time, y, score = rows(20, 1_000)
    score[15_000:] *= -1
    [finding] = labelled(time, y, score, drift=False).report().health.findings
    assert finding.message.kind == "no_better_than_chance.backwards"


@pytest.mark.parametrize("broken_from", [0, 10_000])
def test_a_mended_model_is_soon_ok(broken_from):
    time, y, score = rows(33, 500)
    score[broken_from:15_000] *= -1
    assert labelled(time, y, score, drift=False).report().health.status == "ok"


@pytest.mark.parametrize("seed", range(5))
def test_expired_rows_do_not_vouch_for_a_model_that_guesses(seed):
    time, y, score = rows(40, 500, seed=seed)
    score[10_000:] = BREAKS["random"](score[10_000:])
    assert labelled(time, y, score, drift=False, retention="3d").report().health.status != "ok"


def test_a_model_that_was_never_better_than_guessing_fails():
    time, y, _ = rows(20, 1_000)
    report = labelled(time, y, BREAKS["random"](y)).report()
    assert "no_better_than_chance" in kinds(report)
    assert "no change found" not in printed(report).lower()


def test_health_is_the_same_however_rows_are_batched_or_saved(tmp_path):
    time, y, score = rows(10, 1_000)
    score[6_000:] *= -1
    monitor = se.Monitor(threshold=2.33)
    for at in np.array_split(np.arange(len(y)), 7):
        monitor.add_predictions(score[at], label=y[at], time=time[at])
        monitor.save(tmp_path / "state")
        monitor = se.load(tmp_path / "state")
    whole = labelled(time, y, score).report()
    assert monitor.report().to_dict()["health"] == whole.to_dict()["health"]
    assert kinds(whole) == ["alarm", "no_better_than_chance"]


def test_a_label_feed_that_died_is_a_stall():
    report = with_feed(within_days, until=20)
    assert "labels_stalled" in kinds(report)
    assert "labels are still coming" not in printed(report)


@pytest.mark.parametrize("is_dated", [True, False])
@pytest.mark.parametrize("retention", ["3d", "20d"])
@pytest.mark.parametrize(("until", "found"), [(20, ["labels_stalled"]), (59, [])])
def test_a_stall_outlasts_the_retention(is_dated, retention, until, found):
    time, y, score = rows(60, 500)
    ids, monitor = np.arange(len(y)), se.Monitor(threshold=2.33, retention=retention)
    for at in np.split(ids, 60):
        monitor.add_predictions(score[at], id=at, time=time[at])
        if time[at[0]] < MONDAY + until * DAY + DAY:
            monitor.add_labels(at, y[at], label_time=time[at] + 60 if is_dated else None)
    assert kinds(monitor.report()) == found


@pytest.mark.parametrize(("days", "found"), [(20, []), (60, ["labels_stalled"])])
def test_a_feed_that_died_after_two_exports_is_a_stall(days, found):
    time, y, score = rows(days, 500)
    ids, monitor = np.arange(len(y)), se.Monitor(threshold=2.33)
    monitor.add_predictions(score, id=ids, time=time)
    for week, at in enumerate(np.split(ids[:7_000], 2), 1):
        monitor.add_labels(at, y[at], label_time=np.full(len(at), MONDAY + week * 7 * DAY))
    assert kinds(monitor.report()) == found


def test_ids_that_stop_matching_after_a_long_run_are_a_finding():
    time, y, score = rows(100, 500)
    ids, monitor = np.arange(len(y)), se.Monitor(threshold=2.33)
    monitor.add_predictions(score, id=ids, time=time)
    monitor.add_labels(np.where(ids < 47_000, ids, -ids), y, label_time=time + 60)
    finding, stall = monitor.report().health.findings
    assert (finding.kind, stall.kind) == ("labels_unmatched", "labels_stalled")
    assert finding.message.figures == {"labels": 3_000, "read": 3_500}


@pytest.mark.parametrize("labels_first", [True, False])
def test_ids_that_match_again_clear_the_finding_after_a_week(labels_first, tmp_path):
    time, y, score = rows(20, 500)
    ids, monitor, days = np.arange(len(y)), se.Monitor(threshold=2.33), []
    for day, at in enumerate(np.split(ids, 20)):
        calls = [
            partial(monitor.add_predictions, score[at], id=at, time=time[at]),
            partial(
                monitor.add_labels, -at - 1 if 3 <= day < 9 else at, y[at], label_time=time[at]
            ),
        ]
        for call in calls[::-1] if labels_first else calls:
            call()
        monitor.save(tmp_path / "state")
        monitor = se.load(tmp_path / "state")
        days += [day] * ("labels_unmatched" in kinds(monitor.report()))
    assert days == list(range(3, 15))


@pytest.mark.parametrize(
    ("is_bad", "found"),
    [
        (lambda i: i >= 19_400 and i % 2, [{"skipped": 300, "read": 1_400, "noun": "predictions"}]),
        (lambda i: i < 15_000 and i % 2, []),
        (lambda i: i % 25 == 0, []),
    ],
    ids=["new", "mended", "always a few"],
)
def test_skipped_rows_are_judged_by_the_newest_week(tmp_path, is_bad, found):
    time, y, score = rows(100, 200)
    lines = [f"{time[i]},{'?' if is_bad(i) else s},{int(y[i])}" for i, s in enumerate(score)]
    (tmp_path / "log.csv").write_text("\n".join(["time,score,label", *lines]))
    report = se.evaluate(tmp_path / "log.csv", skip_invalid=True, drift=False)
    assert [finding.message.figures for finding in report.health.findings] == found


def test_rows_past_the_retention_count_on_the_day_that_they_came():
    time, y, score = rows(100, 200)
    time[-200::2] -= 50 * DAY
    [finding] = labelled(time, y, score, retention="30d").report().health.findings
    assert finding.message.kind == "rows_skipped.too_late"
    assert finding.message.figures == {"skipped": 100, "read": 1_400, "noun": "predictions"}


def test_a_log_without_times_is_not_advised_a_maturity():
    _, y, score = rows(20, 1_000)
    monitor = se.Monitor(threshold=2.33)
    monitor.add_predictions(score, label=[*y[:7_000], *[None] * 13_000])
    [finding] = monitor.report().health.findings
    assert finding.kind == finding.message.kind == "labels_stalled"


@pytest.mark.parametrize("days", [57, 62])
def test_a_weekly_export_is_no_stall(days):
    report = with_feed(lambda time: 7 * DAY - (time - MONDAY) % (7 * DAY), days=days)
    assert report.health.status == "ok"


def test_labels_that_match_nothing_are_a_finding():
    report = with_feed(within_days, name="x{}".format)
    assert report.health.status == "warning" and "labels_unmatched" in kinds(report)


def test_a_threshold_under_every_score_is_a_finding():
    time, y, score = rows(5, 1_000)
    report = labelled(time, y, score * 50 + 500, threshold=0.5).report()
    assert kinds(report) == ["threshold_outside_scores"]
    assert "100.0% of positives caught" not in report._repr_html_()


def test_many_skipped_rows_are_a_finding(tmp_path):
    _, y, score = rows(5, 1_000)
    lines = [f"{'?' if i % 5 < 2 else s},{int(y[i])}" for i, s in enumerate(score)]
    (tmp_path / "log.csv").write_text("\n".join(["score,label", *lines]))
    report = se.evaluate(tmp_path / "log.csv", skip_invalid=True)
    assert kinds(report) == ["rows_skipped"]
    assert "Every row has its label" not in report._repr_html_()


def test_a_label_that_is_the_thresholded_score_is_a_finding():
    time, _, score = rows(2, 1_000)
    assert kinds(labelled(time, score > 1, score).report()) == ["label_is_prediction"]


@pytest.mark.parametrize("is_newest_first", [False, True])
def test_a_merge_does_not_hide_a_collapse(is_newest_first):
    time, y, score = rows(60, 500)
    score[25_000:] *= -1
    parts = [labelled(time[at], y[at], score[at]) for at in (slice(25_000), slice(25_000, None))]
    first, second = parts[::-1] if is_newest_first else parts
    first.merge(second)
    assert "no_better_than_chance" in kinds(first.report())


def test_a_fall_is_set_against_the_level_that_the_model_had():
    time, y, score = rows(42, 2_000)
    score[4_000:] *= -1
    [finding] = labelled(time, y, score, drift=False).report().health.findings
    assert finding.message.figures["roc_auc"] < 0.1 and finding.message.figures["usual"] >= 0.9


def test_a_new_stream_is_not_stalled_for_the_length_of_its_retention():
    time, _, score = rows(2, 100)
    monitor = se.Monitor(threshold=1, retention="120d")
    monitor.add_predictions(score, id=np.arange(len(score)), time=time)
    assert kinds(monitor.report()) == ["not_enough_data"]


@pytest.mark.parametrize("order", ["newest first", "shuffled", "by channel"])
def test_a_log_that_is_not_in_time_order_reads_as_the_sorted_one(order):
    time, y, score = rows(30, 2_000)
    score -= 1.2 * y * (time > MONDAY + 22 * DAY)
    assert kinds(labelled(time, y, score).report()) == ["alarm"]
    at = {
        "newest first": np.arange(len(y))[::-1],
        "shuffled": np.random.default_rng(0).permutation(len(y)),
        "by channel": np.argsort(np.arange(len(y)) % 3, kind="stable"),
    }[order]
    report, expected = (labelled(time[i], y[i], score[i]).report() for i in (at, slice(None)))
    assert (report.health, report.alarms) == (expected.health, expected.alarms)


def test_days_that_are_each_shuffled_and_a_stray_time_are_in_order_enough():
    time, y, score = rows(14, 2_000)
    time = np.random.default_rng(0).permuted(time.reshape(14, -1), axis=1).ravel()
    time[0] += 20 * DAY
    assert labelled(time, y, score).report().health.status == "ok"


def test_a_test_set_that_is_sorted_by_label_or_by_score_has_no_order_to_judge():
    _, y, score = rows(30, 2_000)
    for at in (y.argsort(kind="stable"), score.argsort(), (-score).argsort()):
        report = labelled(None, y[at], score[at]).report()
        assert (report.health.status, report.alarms, report.now.start_row) == ("ok", (), 0)
        assert set(report.drift_status.values()) == {"not enough data"}
    y[-2_000:] = True  # a label feed that breaks is no sorted log
    assert labelled(None, y, score + 2 * (np.arange(len(y)) > 50_000)).report().alarms


@pytest.mark.parametrize("earlier", [60_000, 60_001])
def test_a_merge_shows_a_collapse_whatever_the_length_of_the_first_state(earlier):
    _, y, score = rows(160, 1_000, prevalence=0.005)
    score[-30_000:] = np.random.default_rng(1).normal(3, size=30_000)
    merged = labelled(None, y[:earlier], score[:earlier], drift=False)
    merged.merge(labelled(None, y[earlier:], score[earlier:], drift=False))
    assert kinds(merged.report()) == ["no_better_than_chance"]

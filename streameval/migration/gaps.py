"""The fields that an earlier state lacks, each filled with the value that the state stands for.

Format 2 gained fields after it was first written, and format 1 had none of them.
"""

from collections import Counter

import numpy as np

from streameval.evaluation.times import DAY, NO_TIME
from streameval.explain import Evidence
from streameval.settings.option import arguments_of
from streameval.settings.table import CountingOptions
from streameval.state import State, to_state

_BEFORE_ALL_DAYS = NO_TIME // DAY
_OTHER_VALUES = 4  # those of a sampled row after its scores


def filled_settings(settings: State) -> State:
    """Return a monitor's settings, with the default of each option that was added since."""
    options = arguments_of(CountingOptions)
    defaults = {name: options[name].default for name in options if name != "drift"}
    return defaults | {"thresholds": {}, "at": []} | settings


def fill_view(view: State | None) -> None:
    if view and view.get("summary"):
        view["summary"].setdefault("sealed_figures", None)


def fill_monitor(monitor: State) -> None:
    """Give a monitor every field of format 3, other than its triangle and its judge."""
    monitor["settings"] = filled_settings(monitor["settings"])
    for change in monitor.setdefault("changes", []):
        for setup in (change["before"], change["after"]):
            setup["settings"] = filled_settings(setup["settings"])
    fill_view(monitor["window"])
    fill_view(monitor["trace"] and monitor["trace"]["view"])
    _fill_recent_counts(monitor)
    breakdown = monitor["breakdown"]
    _fill_breakdown(breakdown)
    if not breakdown.get("evidence"):
        breakdown["evidence"] = _no_evidence(monitor["rows"], monitor["ledger"]["newest_time"])


def fill_job(job: State, name: str) -> None:
    """Give a daily job's record every field of format 3. `name` is that of its file."""
    for history in (job["predictions"], job["labels"]):
        history.setdefault("added", [])
        history.setdefault("newest_time", NO_TIME)
        history.setdefault("stretches", [])
        history.setdefault("delta_versions", {})
        history.setdefault("query_marks", {})
    job["freshness"] = None
    fill_outbox(job["outbox"], name)


def fill_outbox(outbox: State, name: str) -> None:
    """Give each page that is open or unsent its key, which format 2 made from the state's name."""
    subjects = [subject for subject, is_open in (outbox["is_open"] or {}).items() if is_open]
    outbox["keys"] = {subject: f"streameval/{name}/{subject}" for subject in subjects}
    outbox["last_seen"] = {}
    for unsent in outbox["unsent"]:
        unsent |= {"key": f"streameval/{name}/{unsent['message']['subject']}", "setbacks": {}}


def _fill_recent_counts(monitor: State) -> None:
    """Key the recent counts by day. With no days, those of all time stand for the oldest day's."""
    counts = Counter(monitor["counts"]) + Counter(monitor["ledger"]["counts"])
    names = ("read", "invalid", "too_late")
    predictions = {name: counts[name] for name in names}
    labels = {name: counts[f"labels_{name}"] for name in names}
    labels["unmatched"] = counts["labels_waiting"] + counts["labels_orphaned"]

    def by_day(days: list[State] | None, all_time: State) -> State:
        if days is None:
            return {"days": {_BEFORE_ALL_DAYS: all_time}}
        return {"days": {day["day"]: day["counts"] for day in days}}

    monitor["recent_predictions"] = by_day(monitor.get("recent_predictions"), predictions)
    monitor["ledger"]["recent_labels"] = by_day(monitor.pop("recent_labels", None), labels)


def _fill_breakdown(breakdown: State) -> None:
    breakdown.setdefault("unpaired_rows", [])
    starts = breakdown.get("version_starts", [])
    breakdown["version_starts"] = {start["value"]: start["time"] for start in starts}
    for dimension in breakdown["dimensions"]:
        dimension.setdefault("name", "segment")
    for group in breakdown["groups"]:
        group.setdefault("is_paired", False)
        group["summary"] = {"sealed_figures": None, "clusters": None} | group["summary"]
    if periods := breakdown["periods"]:
        retired = periods.pop("retired", None) or {"until": NO_TIME, "periods": []}
        periods["retired_until"] = retired["until"]
        periods["repriced_until"] = retired.get("repriced_until", NO_TIME)
        periods["retired_figures"] = {old["start"]: old["figures"] for old in retired["periods"]}
    if sample := breakdown["paired_sample"]:
        for stratum in sample:  # format 1 had no amounts, times or clusters
            lacking = len(breakdown["models"]) + _OTHER_VALUES - stratum["values"].shape[1]
            widths = [(0, 0), (0, lacking)]
            stratum["values"] = np.pad(stratum["values"], widths, constant_values=np.nan)
        breakdown["paired_sample"] = dict(zip(("negatives", "positives"), sample, strict=True))


def _no_evidence(rows: int, newest: int) -> State:
    """Return evidence that begins after so many rows, whose newest has this time."""
    state: State = to_state(Evidence(threshold=0, retention=None, origin=0))
    if rows:
        is_timed = newest != NO_TIME
        start = newest + 1 if is_timed else rows
        state |= {"is_timed": is_timed, "start": start, "cut_by": "release"}
    return state

"""Translates the contents of a format 2 file into format 3.

Format 2 had no triangle. It judged blocks of rows, of which only the alarms are kept here. So a
triangle begins after the newest row, with what the nowcast's history can give it.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from streameval.evaluation.times import NO_TIME, midnight
from streameval.judging.alarm import FOR_EVER, AlarmRecord, Scope
from streameval.judging.judge import Acceptance, Judge
from streameval.judging.label_log import ByStep, LabelLog
from streameval.judging.triangle import Triangle
from streameval.migration.alarms import records_of
from streameval.migration.gaps import fill_job, fill_monitor, fill_view
from streameval.migration.history import inherited
from streameval.migration.wild_times import repair
from streameval.state import State, to_state


def translate(contents: State, name: str) -> State:
    """Return the contents of the file of this name in format 3. They are changed on the way."""
    if evaluator := contents.get("evaluator"):
        fill_view(evaluator["view"])
    if monitor := contents.get("monitor"):
        _monitor(monitor)
        fill_monitor(monitor)
    if detector := contents.get("detector"):
        _detector(detector)
    if job := contents.get("job"):
        fill_job(job, name)
    return contents


def _detector(detector: State) -> None:
    stream = detector.pop("stream")
    history, unjudged = stream["labels"]["history"], stream["open"]
    times = [unjudged["last_block_time"], history["start_time"] if history else NO_TIME]
    for rows in unjudged["rows"]:
        times += [] if rows["time"] is None else rows["time"].tolist()
    triangle = _begun(Triangle(0, None), detector["rows"], times)
    records = list(records_of(stream, Scope(), None, None, is_timed=bool(triangle.is_timed)))
    detector["triangle"] = triangle.whole_state()
    detector["judge"] = to_state(_judge(records, triangle))
    detector["told"] = [record.id for record in records]
    is_priced = any(record.kind.needs_cost for record in records)  # or else a new row will tell
    detector["priced_from"] = triangle.begins if is_priced else FOR_EVER


def _monitor(monitor: State) -> None:
    times = repair(monitor) or _times(monitor)
    _make_room_for_decisions(monitor["ledger"])
    settings, breakdown = monitor["settings"], monitor["breakdown"]
    triangle = Triangle(midnight(settings["timezone"]), settings["maturity"])
    triangle = _begun(triangle, monitor["rows"], times)
    triangle = replace(triangle, labels=LabelLog(ages=_label_ages(breakdown, triangle.begins)))
    judge = Judge()  # a merged monitor had judged nothing, so its history is judged now
    if detectors := monitor.pop("detectors"):
        judge = _judge(_records(detectors, breakdown, bool(triangle.is_timed)), triangle)
    history = breakdown.pop("nowcast_history", None)
    if history and history["steps"]:
        triangle, is_reference = inherited(triangle, history, monitor)
        if not is_reference:  # as this is before every alarm, it ends none
            judge = replace(judge, acceptances=(Acceptance(Scope(), NO_TIME, triangle.begins),))
    monitor["triangle"] = triangle.whole_state()
    monitor["judge"] = to_state(judge)
    monitor.pop("score_sample", None)


def _make_room_for_decisions(ledger: State) -> None:
    """Give the rows on hold their challengers' decisions. For those on disk, see folder.py."""
    ledger.pop("holds_challenger_decisions", None)
    for run in ledger["predictions"] if ledger["models"] > 1 else ():
        if run.get("challenger_decisions") is None:
            run["challenger_decisions"] = np.full((1, ledger["models"] - 1), -1, np.int8)


def _begun(empty: Triangle, rows: int, times: Sequence[int]) -> Triangle:
    """Return a triangle that begins after so many rows, which reach over these times if any."""
    if not rows:
        return empty
    times = [time for time in times if time != NO_TIME]
    extent = (min(times), max(times)) if times else (0, rows - 1)
    return replace(empty, is_timed=bool(times), extent=extent, begins=extent[1] + 1)


def _times(monitor: State) -> list[int]:
    """Return times that reach over a monitor's rows, or none if its places were row numbers."""
    evidence, periods = monitor["breakdown"].get("evidence"), monitor["breakdown"]["periods"]
    if evidence and not evidence["is_timed"]:
        return []
    times = [monitor["ledger"]["newest_time"]]
    if evidence and evidence["traffic"]:
        times += evidence["traffic"][0]["extent"]
    if periods and isinstance(periods["length"], str):
        times += periods["extent"]
    return times


def _label_ages(breakdown: State, begins: int) -> ByStep:
    """Take the counts of label ages out of a breakdown, and return them by time.

    A period's count at its newest row, so that they are mature when it is.
    """
    periods = breakdown["periods"]["periods"] if breakdown["periods"] else []
    by_period = [period.pop("label_ages") for period in periods]
    counts = np.array([*by_period, breakdown.pop("label_ages") - sum(by_period)])
    times = np.array([*(period["newest_time"] for period in periods), begins])
    is_held = counts.any(1)
    return LabelLog().ages.merged(ByStep(times[is_held], counts[is_held]))


def _records(detectors: State, breakdown: State, is_timed: bool) -> list[AlarmRecord]:
    """Return the alarms of each model, and of each segment of the first dimension."""
    records: list[AlarmRecord] = []
    for saved in detectors["streams"]:
        scope, segment = Scope(saved["model"]), None
        if (code := saved["segment"]) >= 0:
            scope, segment = Scope(0, 0, code), breakdown["dimensions"][0]["values"][code]
        model = breakdown["models"][scope.model] if len(breakdown["models"]) > 1 else None
        records += records_of(saved["stream"], scope, model, segment, is_timed=is_timed)
    return records


def _judge(records: Sequence[AlarmRecord], triangle: Triangle) -> Judge:
    """Return a judge that holds these alarms, and judges only what comes after the old rows."""
    places = (place for record in records for place in (record.raised, record.end or NO_TIME))
    fixed_until = max([triangle.begins, *places])
    return Judge(tuple(records), judged_until=fixed_until, fixed_until=fixed_until)

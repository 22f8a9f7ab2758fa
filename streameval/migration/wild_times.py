"""Gives a format 2 monitor its clocks back, if a few rows with wild times had moved them.

A daily job of that format believed every time. One prediction dated 2035 made all later ones too
late, one such label made every period mature, and one row dated 1970 added 20,000 empty periods.

Such a row stays in the overall figures, but leaves the periods, the window and the rows on hold.
What the leap had let go is not in the state: the predictions that waited, and the later ones.
"""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from streameval.evaluation.times import DAY, NO_TIME
from streameval.migration.history import step_for
from streameval.state import State

_FEW = 100  # rows. More than these are the stream itself, as a simulated one may lie in the future
_LEAP_AHEAD, _LEAP_BACK = 90 * DAY, 1_000 * DAY


def repair(monitor: State) -> list[int] | None:
    """Change a monitor's state in place, and return its true extent if a prediction was wild."""
    evidence = monitor["breakdown"].get("evidence")
    if not (evidence and evidence["is_timed"] and evidence["traffic"]):
        return None
    tomorrow = time.time_ns() // 1_000 + DAY
    extent = tuple(evidence["traffic"][0]["extent"])
    first, last = _first_true_time(monitor), _last_true_time(monitor, tomorrow)
    _repair_label_clock(monitor, last, tomorrow)
    if (first, last) == extent:
        return None
    _keep_within(monitor, first, last)
    return [first, last]


def _timed_periods(monitor: State) -> list[State]:
    periods = monitor["breakdown"]["periods"]
    is_timed = periods and isinstance(periods["length"], str)
    return sorted(periods["periods"], key=lambda period: period["start"]) if is_timed else []


def _first_true_time(monitor: State) -> int:
    """Return the oldest time, or the start of the period after a few rows that lie years back."""
    first: int = monitor["breakdown"]["evidence"]["traffic"][0]["extent"][0]
    rows, end = 0, None
    for period in _timed_periods(monitor):
        if rows > min(_FEW, monitor["rows"] // 100):
            break
        if end is not None and period["start"] - end > _LEAP_BACK:
            first = period["start"]
        rows, end = rows + period["rows"], period["end"]
    return first


def _last_true_time(monitor: State, tomorrow: int) -> int:
    """Return the newest time, or the newest before a few rows that lie far in the future."""
    traffic = monitor["breakdown"]["evidence"]["traffic"][0]
    newest: int = traffic["extent"][1]
    first_to_come = max(tomorrow // traffic["step"] - traffic["first_step"], 0)
    if newest <= tomorrow or traffic["weights"][first_to_come:].sum() > _FEW:
        return newest
    known = [traffic["extent"][0], monitor["label_clock"]["newest_labelled_row"]]
    known += [period["newest_time"] for period in _timed_periods(monitor)]
    for rows in (*monitor["ledger"]["predictions"], *(monitor.get("score_sample") or ())):
        known += [] if rows["time"] is None else [_newest(rows["time"], tomorrow)]
    last = _newest(np.array(known), tomorrow)
    return last if last != NO_TIME and newest - last > _LEAP_AHEAD else newest


def _newest(times: Any, until: int) -> int:
    return int(times.max(initial=NO_TIME, where=times <= until))


def _keep_within(monitor: State, first: int, last: int) -> None:
    breakdown, ledger, clock = monitor["breakdown"], monitor["ledger"], monitor["label_clock"]
    ledger["newest_time"] = last
    clock["newest_labelled_row"] = min(clock["newest_labelled_row"], last)
    ledger["predictions"] = list(_held_within(ledger, first, last))
    if periods := _timed_periods(monitor):
        kept = [period for period in periods if period["end"] > first and period["start"] <= last]
        gone = {period["start"] for period in periods} - {period["start"] for period in kept}
        breakdown["periods"] |= {"periods": kept, "extent": [first, last]}
        breakdown["groups"] = [each for each in breakdown["groups"] if each["period"] not in gone]
    if history := breakdown.get("nowcast_history"):
        step = step_for(monitor["settings"]["maturity"])
        low, high = ((edge - history["origin"]) // step for edge in (first, last))
        history["steps"] = [each for each in history["steps"] if low <= each["step"] <= high]
    if breakdown["evidence"]["start"] > last:  # the leap had let all of it go
        breakdown["evidence"] = None
    if (window := monitor["window"]) and window["newest_place"] > last:
        window |= {"newest_place": last, "origin": min(window["origin"], last)}
        if rows := window["window_rows"]:
            window["window_rows"] = {name: rows[name][rows["place"] <= last] for name in rows}
    _drop_days_after(monitor, "recent_predictions", last)
    _put_back([monitor["trace"], monitor["detectors"], breakdown["periods"]], last)


def _held_within(ledger: State, first: int, last: int) -> Iterator[State]:
    """Yield the runs of rows on hold without the wild ones. A column may have one value for all."""
    for run in ledger["predictions"]:
        size = len(run["high"])
        times, labels = (np.broadcast_to(run[name], size) for name in ("time", "label"))
        is_kept = (times == NO_TIME) | ((times >= first) & (times <= last))
        ledger["counts"]["pending"] -= int(np.count_nonzero(~is_kept & (labels < 0)))
        if is_kept.any():
            yield {
                name: column[is_kept] if column is not None and len(column) == size else column
                for name, column in run.items()
            }


def _repair_label_clock(monitor: State, last: int, tomorrow: int) -> None:
    """Put the clock back to the newest true label. Periods then mature again by it."""
    clock, days = monitor["label_clock"], monitor.get("recent_labels") or ()
    to_come = sum(day["counts"].get("read", 0) for day in days if day["day"] * DAY > tomorrow)
    if clock["newest_label"] <= max(tomorrow, last + _LEAP_AHEAD) or to_come > _FEW:
        return
    runs, wild = monitor["ledger"]["predictions"], clock["newest_label"]
    known = [day["day"] * DAY for day in days]
    known += [_newest(run["label_time"], tomorrow) for run in runs]
    newest = clock["newest_label"] = _newest(np.array([NO_TIME, *known]), tomorrow)
    for run in runs:
        for name in ("label_time", "first_positive"):
            is_wild = (run[name] > tomorrow) & (run[name] <= wild)
            run[name] = np.where(is_wild, max(newest, last), run[name])
    _drop_days_after(monitor, "recent_labels", tomorrow)
    _put_back(monitor["detectors"], max(newest, last))


def _drop_days_after(monitor: State, counts: str, last: int) -> None:
    if monitor.get(counts):
        monitor[counts] = [day for day in monitor[counts] if day["day"] * DAY <= last]


def _put_back(state: Any, last: int) -> None:
    """Make every field of a time within some records no later than `last`."""
    if isinstance(state, list):
        for item in state:
            _put_back(item, last)
    elif isinstance(state, dict):
        for name, value in state.items():
            if str(name).endswith("time") and isinstance(value, int):
                state[name] = min(value, last)
            else:
                _put_back(value, last)

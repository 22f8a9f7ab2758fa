"""Translates the contents of a format 1 file into format 2.

Format 1 was the attributes of one release's objects, so the keys read here are names that the code
no longer has. Of format 2, it writes only what format2.py reads or passes on.
"""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np

Old = Any
New = dict[str, Any]


def translate(old: Old) -> New:
    kind, translator = {
        "Evaluator": ("evaluator", _evaluator),
        "Monitor": ("monitor", _monitor),
        "DriftDetector": ("detector", _detector),
    }[old["kind"]]
    return {kind: translator(old["state"]), "spark": _spark(old) if "words" in old else None}


def _kept(old: Old, *same: str, **renamed: str) -> New:
    """Fields that keep their values: some under the same names, and others as new="old"."""
    return {name: old[name] for name in same} | {new: old[name] for new, name in renamed.items()}


# Evaluators


def _evaluator(old: Old) -> New:
    view = old["view"]
    return {
        "settings": view["settings"],
        "label_values": _labels(old["labels"]),
        "view": _view(view),
    }


def _labels(old: Old) -> New:
    return _kept(old, "positive", "negative", learned_negative="learned")


def _view(old: Old) -> New:
    return _kept(old, rows_seen="seen", rows_late="late") | {
        "newest_place": old.get("newest", -1),
        "origin": old.get("origin", 0),
        "summary": _summary(old) if "sketch" in old else None,
        "window_rows": old.get("rows"),
    }


def _summary(view: Old, sealed_figures: Old = None) -> New:
    sketch = _kept(view["sketch"], "max_bins", dropped_bits="level")
    for side in ("negatives", "positives"):
        bins = view["sketch"][side]
        sums = {name: bins["sums"].get(name) for name in ("weight", "squares", "amount")}
        sketch[side] = _kept(bins, "low", "high", "rows") | sums
    return {"cells": view["totals"], "sketch": sketch, "sealed_figures": sealed_figures}


# Alarms


def _detector(old: Old) -> New:
    return _kept(old, "sensitivity", "rows") | {
        "label_values": _labels(old["rule"]),
        "stream": _stream(old["lookout"]),
    }


def _detectors(old: Old) -> New:
    streams = [
        {"model": model, "segment": segment, "stream": _stream(lookout)}
        for model, segment, lookout in old["lookouts"]
    ]
    return {"streams": streams}


def _stream(old: Old) -> New:
    """Return a stream's alarms and its first and last times, as format2.py reads no more."""
    blocks, labels, scores = (old[name]["state"] for name in ("blocks", "labels", "scores"))
    return {
        "open": _kept(blocks, last_block_time="time", rows="pieces"),
        "labels": {
            "detectors": {each["state"]["kind"]: _alarms(each) for each in labels["trackers"]},
            "history": _kept(labels["history"]["state"], start_time="start"),
        },
        "scores": {"scores": {"detector": _alarms(scores["tracker"])}},
    }


def _alarms(tracker: Old) -> New:
    return {"alarms": [_alarm(record) for record in tracker["state"]["records"]]}


def _alarm(old: Old) -> New:
    end = old["end"] or {"row": None, "time": -(2**63), "by": None}
    same = ("row", "time", "onset_row", "onset_time", "before", "after")
    return (
        _kept(old, *same, at_equal_label_age="late")
        | _kept(end, end_row="row", end_time="time", ended_by="by")
        | {"cut": old.get("cut")}
    )


# Monitors


def _monitor(old: Old) -> New:
    watch = old["watch"]
    return _kept(old, "rows", "counts", lost_in_merge="unmerged") | {
        "settings": old["settings"] | old["options"] | {"alarms": watch and watch["sensitivity"]},
        "label_values": _labels(old["rule"]),
        "label_clock": _kept(
            old["clock"], "declared", "newest_label", newest_labelled_row="newest_labelled"
        ),
        "ledger": _ledger(old["ledger"]),
        "breakdown": _breakdown(old["figures"], old["rows"]),
        "window": old["window"] and _view(old["window"]),
        "trace": old["trace"] and _trace(old["trace"]),
        "detectors": watch and _detectors(watch),
    }


def _ledger(old: Old) -> New:
    return _kept(
        old, "models", "expires", "counts",
        newest_time="newest", given_up="_given_up", waiting_labels="waiting",
    ) | {
        "predictions": [run | {"segment": run["segment"][:, None]} for run in old["predictions"]]
    }  # fmt: skip


def _breakdown(old: Old, rows: int) -> New:
    segments, sample = old["segments"], old["models"]["sample"]
    dimension = _kept(segments, joined_to_others="_demoted", has_uncoded="_is_full")
    return {
        "models": old["models"]["names"],
        "groups": list(_with_challengers(_groups(old), len(old["models"]["names"]))),
        "dimensions": [dimension | {"values": list(segments["_codes"])}],
        "unpaired_rows": [[0, rows]] if sample else [],
        "periods": old["periods"] and _periods(old["periods"]),
        "label_ages": old["ages"],
        "paired_sample": sample
        and [_kept(stratum, "keys", "values", highest_key="limit") for stratum in sample],
    }


def _groups(old: Old) -> Iterator[New]:
    """Format 1 had each model over all rows, and the champion by segment and by period."""

    def group(summary: New, **key: Any) -> New:
        return {
            "model": 0,
            "period": None,
            "dimension": None,
            "value": None,
            "summary": summary,
        } | key

    for model, view in enumerate(old["models"]["views"]):
        yield group(_summary(view), model=model)
    for value, view in old["segments"]["_views"].items():
        yield group(_summary(view), dimension=0, value=value)
    if periods := old["periods"]:
        for start, slot in periods["slots"].items():
            yield group(_summary(slot["figures"], slot["snapshot"]), period=start)
        if periods["mature"]:
            yield group(_summary(periods["mature"]), period="mature")


def _with_challengers(groups: Iterator[New], models: int) -> Iterator[New]:
    """Yield the groups, and for each period and segment an empty pair for each challenger."""
    bins = dict.fromkeys(("high", "weight", "squares", "amount"))
    bins |= {"low": np.empty(0), "rows": np.empty(0, np.int64)}
    for group in groups:
        yield group
        if group["period"] is None and group["dimension"] is None:
            continue
        summary = group["summary"]
        sketch = summary["sketch"] | {"dropped_bits": 0, "negatives": bins, "positives": bins}
        empty = {"cells": {name: [0] * 4 for name in summary["cells"]}, "sketch": sketch}
        for model, is_paired in product(range(1, models), (False, True)):
            yield group | {"model": model, "is_paired": is_paired, "summary": empty}


def _periods(old: Old) -> New:
    length, is_timed = old["span"] or (None, False)
    return _kept(old, "extent", "has_cards", "lost_cards", caught_cards="_caught") | {
        "length": f"{length}us" if is_timed else length,
        "periods": [_period(start, slot) for start, slot in old["slots"].items()],
    }


def _period(start: int, old: Old) -> New:
    cards = dict(zip(("card", "highest_score", "positives"), old["cards"], strict=True))
    return {"start": start, "cards": cards} | _kept(
        old, "end", "rows", "is_mature", "is_sealed", newest_time="newest", label_ages="ages",
        precision_at_k="_precision", card_precision_at_k="card_precision",
    )  # fmt: skip


def _trace(old: Old) -> New:
    return _kept(old, "step", "points", newest_time="_newest") | {"view": _view(old["running"])}


# Spark


def _spark(old: Old) -> New:
    new = _kept(old, "error", learned_words="words", time_extremes="extremes")
    if sink := old.get("sink"):
        settings = old["state"]["settings"] | old["state"]["options"]  # the monitor has these
        reading = {name: value for name, value in sink["options"].items() if name not in settings}
        new["sink"] = _kept(sink, "query", "batch") | {"reading": reading}
    return new

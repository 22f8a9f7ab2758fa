"""Format 3: every field of a saved state, with its type.

A record is a dict of its fields. A field's type is a Python type, a NumPy dtype for an array, a
list that holds the type of its items, or another record. Times and durations are microseconds, and
a time that is not known is the least int64.

To add a field, give it a `Default`: the value that states from before the field stand for. Where
they cannot know it, that is None, and the figure is undefined. Never rename or reuse a field of a
released format: that takes a new FORMAT, with a translator in streameval/migration.
"""

from copy import deepcopy
from functools import cache
from typing import Any, NamedTuple

import numpy as np

FORMAT = 3


class Maybe(NamedTuple):
    """A value of this type, or None."""

    type: Any


class MapOf(NamedTuple):
    """A dict whose keys are data, such as the kinds of alarm, with values of this type."""

    type: Any


class Default(NamedTuple):
    """A field that may be absent, and then has this value."""

    type: Any
    value: Any


class UnknownField(Exception):
    """A field that the schema does not list. It cannot be dropped, as figures may rest on it."""


def conform(value: Any, expected: Any, path: str = "") -> Any:
    """The value with its defaults filled in, or a TypeError that says where it does not fit.

    >>> conform({"rows": 3}, {"rows": int, "late": Default(int, 0)})
    {'rows': 3, 'late': 0}
    """
    if isinstance(expected, Maybe) and value is None:
        return None
    if isinstance(expected, Maybe | Default):
        return conform(value, expected.type, path)
    if isinstance(expected, MapOf) and isinstance(value, dict):
        return {key: conform(item, expected.type, f"{path}.{key}") for key, item in value.items()}
    if isinstance(expected, dict) and isinstance(value, dict):
        return _conform_record(value, expected, path)
    if isinstance(expected, list) and isinstance(value, list | tuple):
        return [conform(item, expected[0], path) for item in value]
    if isinstance(expected, np.dtype):
        if isinstance(value, np.ndarray) and value.dtype == expected:
            return value
    elif not isinstance(expected, dict | list | MapOf):
        value = value.item() if isinstance(value, np.generic) else value
        if isinstance(value, expected):
            return value
    raise TypeError(f"{path[1:]} cannot be {getattr(value, 'dtype', type(value).__name__)}")


def _conform_record(value: dict[str, Any], fields: dict[str, Any], path: str) -> dict[str, Any]:
    for name in value.keys() - fields.keys():
        raise UnknownField(f"{path}.{name}"[1:])
    record = {}
    for name, field in fields.items():
        if name in value:
            record[name] = conform(value[name], field, f"{path}.{name}")
        elif isinstance(field, Default):
            record[name] = deepcopy(field.value)
        else:
            raise TypeError(f"{path}.{name} is missing"[1:])
    return record


F8, I8, U8, I1, U1, BOOL = map(np.dtype, ("f8", "i8", "u8", "i1", "u1", "?"))

SPAN = int | str | None  # a number of rows, or a duration such as "7d"
FIGURES = dict  # a snapshot under the JSON report's keys. A figure that it lacks is undefined

# Evaluators

SETTINGS = {
    "threshold": float,
    "cost": Maybe(dict.fromkeys(("fp", "fn", "tp", "tn"), float | str)),
    "window": SPAN,
    "half_life": SPAN,
    "max_bins": int | None,
}

LABEL_VALUES = {
    "positive": Maybe([str | int | float]),
    "negative": Maybe([str | int | float]),
    "learned_negative": [str | int | float],  # one value or none
}

# One class's bins, in rising order. A sum has two rows: its float, and what rounding that lost.
BINS = {
    "low": F8,
    "high": Maybe(F8),  # None while each bin holds one score
    "rows": I8,
    "weight": Maybe(F8),  # None while every weight is 1, as are the squares
    "squares": Maybe(F8),
    "amount": Maybe(F8),
}

SUMMARY = {
    # In the order tn, fp, fn, tp. Weight and money are in units of 2**-1074.
    "cells": dict.fromkeys(("rows", "rows_with_amount", "weight", "money"), [int]),  # noqa: RUF024
    "sketch": {"max_bins": int | None, "dropped_bits": int, "negatives": BINS, "positives": BINS},
    "sealed_figures": Default(Maybe(FIGURES), None),  # exact, from before the sketch was shrunk
}

# A place is a row's number or, where the window or half-life is a duration, its time.
VIEW = {
    "rows_seen": int,
    "rows_late": int,
    "newest_place": int,
    "origin": Default(int, 0),  # the place at which a fading weight is stored as it is
    "summary": Default(Maybe(SUMMARY), None),
    "window_rows": Default(
        Maybe({"place": I8, "score": F8, "weight": F8, "amount": F8, "cell": U1}), None
    ),
}

EVALUATOR = {"settings": SETTINGS, "label_values": LABEL_VALUES, "view": VIEW}

# Judging

SENSITIVITY = {"false_alarm_every": float, "min_change": MapOf(float)}

# A block's codes and sums are described in judging/cells.py. A dimension of -1 is all rows.
BLOCK = {
    **dict.fromkeys(("model", "dimension", "step", "number", "level", "first_step"), int),
    **dict.fromkeys(("keys", "codes"), I8),
    "sums": F8,
}

BY_STEP = {"starts": I8, "counts": I8}

TRIANGLE = {
    "origin": int,
    "is_timed": bool | None,
    "extent": [int],  # the least and the greatest place of a row, or nothing
    "bands": [{"model": int, "level": int, "keys": I8}],
    "blocks": [BLOCK],
    "labels": {"arrivals": BY_STEP, "ages": BY_STEP},
    "begins": int,  # earlier rows came under a release that had no triangle
    "inherited_step": int | None,  # the scale on which the champion has cells for them even so
}

SCOPE = dict.fromkeys(("model", "dimension", "segment"), int)

# `before` and `after` of the kind "ranking" are 1 - ROC-AUC.
ALARM = {
    "kind": str,
    "scope": SCOPE,
    **dict.fromkeys(("onset", "raised", "window", "step"), int),
    **dict.fromkeys(("before", "after"), float),
    "cut": float | None,  # the score that the figure is the share above
    "at_equal_age": bool,
    "end": int | None,
    "ended_by": str | None,
    "id": str,
    "rows": [int],
}

JUDGE = {
    "records": [ALARM],
    "acceptances": [{"scope": SCOPE, "place": int, "since": int}],
    **dict.fromkeys(("judged_until", "fixed_until"), int),
}

DETECTOR = {
    "sensitivity": SENSITIVITY,
    "label_values": LABEL_VALUES,
    "rows": int,
    "priced_from": int,
    "told": [str],
    "triangle": TRIANGLE,
    "judge": JUDGE,
}

# Monitors

MONITOR_SETTINGS = SETTINGS | {
    "thresholds": Default(MapOf(float), {}),  # of the models that do not use "threshold"
    "at": Default([str], []),
    "every": SPAN,  # or "auto", or months such as "1mo"
    "timezone": str,
    "silence": str,
    "maturity": int | None,
    "retention": int | None,
    "top_k": int | None,
    "trace": int | str | None,
    "as_of": int | None,
    "max_segments": int,
    "alarms": Maybe(SENSITIVITY),
    "reference": Default(Maybe([int]), None),
}

# A dimension called None is the model's version.
SETUP = {"settings": MONITOR_SETTINGS, "models": [str], "dimensions": [str | None]}

# The rows [first_row, row) had come by then, and `time` is that of the newest.
SETTINGS_CHANGE = {
    **dict.fromkeys(("first_row", "row", "time"), int),
    **dict.fromkeys(("before", "after"), SETUP),
    "labels_follow_flags": bool,
}


@cache
def held_prediction(models: int, dimensions: int, challengers: int) -> np.dtype[np.void]:
    """A prediction that the ledger holds. The service's tables store these very bytes.

    `challengers` is how many have their decisions held: all or, in a table of format 1, none.
    """
    return np.dtype(
        [
            ("row", "<i8"),
            ("score", "<f8", (models,)),
            ("time", "<i8"),
            ("weight", "<f8"),
            ("amount", "<f8"),
            ("decision", "i1"),
            ("segment", "<i2", (dimensions,)),
            ("entity", "<i8"),
            ("label_time", "<i8"),  # of the label that stands
            ("label", "i1"),
            ("first_positive", "<i8"),  # when it was first called positive
            ("votes", "<u4", (2,)),  # the negative and the positive labels that came apart from it
        ]
        + [("challenger_decisions", "i1", (challengers,))] * bool(challengers)
    )


# A label that waits for its prediction, since `time`. The service stores these bytes too.
WAITING_LABEL = np.dtype([("time", "<i8"), ("label_time", "<i8"), ("label", "i1")])


def _runs(layout: np.dtype[np.void], **more: Any) -> Any:
    """A table as runs of columns, sorted by the id's hash. A column of one value is every row's."""
    columns = {name: layout[name].base.newbyteorder("=") for name in layout.names or ()}
    return [{"high": U8, "low": U8, **columns, **more}]


def _counts(*names: str) -> Any:
    return dict.fromkeys(names, Default(int, 0))


LEDGER = {
    "newest_time": int,
    "models": int,  # 0 until a prediction has been held
    "expires": bool,
    "holds_challenger_decisions": Default(bool, True),  # on disk: see migration/folder.py
    "given_up": int,  # rows and labels whose ids were forgotten while they waited
    "counts": _counts(
        *("pending", "labels_matched", "labels_repeated", "labels_overruled", "labels_waiting"),
        *("labels_orphaned", "labels_too_late"),
    ),
    "predictions": _runs(held_prediction(1, 1, 0), challenger_decisions=Default(Maybe(I1), None)),
    "waiting_labels": _runs(WAITING_LABEL),
}

# Sums by score key and tag, with a line for each quantity. The first line counts the rows.
SCORE_TABLE = {"level": int, "keys": I8, "tags": I8, "sums": F8}

GROUP = {
    "model": int,
    "is_paired": Default(bool, False),  # then it is the champion's, on the rows of this model
    "period": int | str | None,  # its start, "mature" for all mature periods, or None for all rows
    "dimension": int | None,
    "value": int | None,  # a place in the dimension's values, or -2 for all other values
    # A tag below 0 is a cluster of entities, and any other a block of 2**time_bits microseconds.
    "summary": SUMMARY
    | {"clusters": Default(Maybe({"time_bits": int, "table": SCORE_TABLE}), None)},
}

DIMENSION = {
    "name": Default(str | None, "segment"),  # None for the model's version
    "values": [str],
    "joined_to_others": [int],
    "has_uncoded": bool,
}

# The weights have a line for each step from the first, and a column for each code from -2.
TRAFFIC = {"step": int, "first_step": int, "extent": [int], "weights": F8}

# What explains a change. A place is a time or, if the rows have none, a row's number.
EVIDENCE = {
    "is_timed": bool | None,
    "start": int,  # the place from which every flagged or positive row is kept
    "cut_by": str | None,  # "cap", "retention", "merge" or "release"
    "rows": {
        "row": I8,
        "score": F8,
        "label": I1,
        "decision": I1,
        **dict.fromkeys(("time", "label_time", "entity"), Maybe(I8)),
        **dict.fromkeys(("weight", "amount"), Maybe(F8)),
        "segments": Maybe(np.dtype("i2")),
    },
    "ids": Maybe({"lengths": np.dtype("u2"), "text": bytes}),  # in UTF-8, end to end
    "traffic": [TRAFFIC],  # of all rows, and then by each dimension
}

PERIOD = {
    "start": int,
    "end": int,
    "rows": int,
    "newest_time": int,
    "is_mature": bool,
    "is_sealed": bool,
    "cards": {"card": I8, "highest_score": F8, "positives": I8},
    "precision_at_k": float | None,  # these two are kept once the period is sealed
    "card_precision_at_k": float,
}

PERIODS = {
    "length": SPAN,  # the one in use
    "extent": [int],  # the least and the greatest place of a row, or nothing
    "periods": [PERIOD],
    "has_cards": bool,
    "lost_cards": bool,
    "caught_cards": I8,
    # A service's periods before `until`, with their figures unless its folder holds those.
    # Each PERIOD that starts before `until` is a pool of them.
    "retired": Default(
        Maybe(
            {
                "until": int,
                "periods": [{"start": int, "figures": FIGURES}],
                "repriced_until": Default(int, -(2**63)),  # earlier figures are at other prices
            }
        ),
        None,
    ),
}

BREAKDOWN = {
    "models": [str],
    "groups": [GROUP],
    "dimensions": [DIMENSION],
    "periods": Maybe(PERIODS),
    # Runs of row numbers, [start, end), that no challenger has counted by period or by segment.
    "unpaired_rows": Default([[int]], []),
    "version_starts": Default([{"value": int, "time": int}], []),
    "evidence": Default(Maybe(EVIDENCE), None),
    # The negatives, then the positives. A row's values are each model's score, then its weight, its
    # amount, its time and its entity's cluster. The last three may be NaN; format 1 lacks them.
    "paired_sample": Maybe([{"highest_key": int, "keys": U8, "values": F8}]),
}

TRACE = {
    "step": int,
    "newest_time": int,
    "view": VIEW,
    "points": [{"row": int, "time": int, "overall": FIGURES, "window": Maybe(FIGURES)}],
}

# Days count from 1970 in UTC. The counts are "read", "invalid", "too_late", "reused" and
# "unmatched".
RECENT_COUNTS = Default(Maybe([{"day": int, "counts": MapOf(int)}]), None)

MONITOR = {
    "settings": MONITOR_SETTINGS,
    "changes": Default([SETTINGS_CHANGE], []),
    "label_values": LABEL_VALUES,
    "rows": int,
    "counts": _counts(
        *("read", "zero_weight", "repeated", "too_late", "after_as_of", "invalid", "silent"),
        *("labels_read", "labels_too_late", "labels_empty", "labels_after_as_of"),
        *("labels_invalid", "undated", "negatives_read", "cut_short", "reused", "replaced"),
    ),
    **dict.fromkeys(("recent_predictions", "recent_labels"), RECENT_COUNTS),
    "label_clock": {"declared": int, "newest_label": int, "newest_labelled_row": int},
    "ledger": LEDGER,
    "breakdown": BREAKDOWN,
    "window": Maybe(VIEW),
    "trace": Maybe(TRACE),
    "triangle": TRIANGLE,
    "judge": JUDGE,
    "lost_in_merge": [str],
}

# The daily job

COLUMNS = {
    **dict.fromkeys(("score", "decision", "segment"), [str]),  # noqa: RUF024
    **dict.fromkeys(("label", "id", "time", "label_time", "amount", "weight"), str | None),
    **dict.fromkeys(("entity", "model_version", "predicted_class"), str | None),
    "deciders": [int],  # the model of each decision, if any is not the champion
    "bands": [[str]],  # the edges of each segment, if any is cut into bands
}

SPELLING = {
    **dict.fromkeys(("positive", "negative"), [str]),  # noqa: RUF024
    **dict.fromkeys(("timezone", "id_format"), str),
    **dict.fromkeys(("time_format", "decimal", "separator", "encoding", "sheet"), str | None),
    "no_header": bool,
}

# What the files of predictions, or of labels, have shown. See readers/history.py.
FILES_READ = {
    "fields": Maybe(COLUMNS),
    "time_is_unasked": bool,
    **dict.fromkeys(("label_words", "decision_words"), MapOf(int)),
    **dict.fromkeys(("date_orders", "decimal_marks"), MapOf(str)),
    "inputs": [{"rows": int, "first": str, "whole": str, "partition": MapOf(str | None)}],
    "added": Default([[str]], []),
    "newest_time": Default(int, -(2**63)),
}

# A subject is an alarm's id or a finding's kind. The service stores this record too.
OUTBOX = {
    "is_open": Maybe(MapOf(bool)),
    "unsent": [
        {
            "number": int,
            "message": dict.fromkeys(("subject", "type", "title", "body"), str),
            "sent_to": [str],  # one-way hashes, never URLs
            "key": Default(str, ""),
            "setbacks": Default(MapOf(int), {}),
        }
    ],
    "count": int,
    "last_seen": Default(MapOf(int), {}),
    "keys": Default(MapOf(str), {}),
}

JOB = {
    "spelling": SPELLING,
    "named": MapOf([str]),  # by option, the columns as the user first wrote them
    "predictions": FILES_READ,
    "labels": FILES_READ,
    "outbox": OUTBOX,
    # When the newest predictions came, by the machine's clock and the labels'. See Freshness.
    "freshness": Default(Maybe({"machine": int, "labels": int, "pauses": [int]}), None),
}

# Spark

SINK = {
    "query": str | None,
    "batch": int,  # the last that was counted
    "reading": dict,  # the columns and the spelling of their values, by option name
}

SPARK = {
    "error": str | None,
    "learned_words": [MapOf(int)],  # for each table, the class of its labels, then its decisions
    "time_extremes": MapOf(list),  # the least and greatest raw value of each time column
    "sink": Default(Maybe(SINK), None),
}

# A file holds one of the first three. Spark's and a job's have a monitor, so `load` reads them.
FILE = {
    "evaluator": Default(Maybe(EVALUATOR), None),
    "monitor": Default(Maybe(MONITOR), None),
    "detector": Default(Maybe(DETECTOR), None),
    "spark": Default(Maybe(SPARK), None),
    "job": Default(Maybe(JOB), None),
    # In a store, records that belong in the monitor's breakdown: see pieces.py.
    "piece": Default(
        Maybe(
            {
                "groups": Default([GROUP], []),
                "periods": Default([PERIOD], []),
                "blocks": Default([BLOCK], []),
            }
        ),
        None,
    ),
}

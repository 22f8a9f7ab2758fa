"""The table of options. `Option` says what an entry holds.

The group that an entry is in decides who takes it. The small groups come first, and the end of the
file combines them into those of Monitor, `evaluate`, `backtest`, the service and Spark.
"""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, TypedDict

from streameval.evaluation.settings import MAX_BINS, as_bins, as_cost, as_count
from streameval.evaluation.times import DAY, as_duration, as_span, as_time
from streameval.judging import DriftDetector
from streameval.judging.sensitivity import FALSE_ALARM_EVERY
from streameval.metrics.cost import Cost
from streameval.settings import parsers
from streameval.settings.option import Later, Option, arguments_of, flags_of
from streameval.state import StrPath

MOST_SEGMENTS = 10_000
STORED_BINS = 2**14  # the default `max_bins` of a store with a retention: each period has a sketch
SERVICE_RETENTION = 120 * DAY  # the service's default, unless twice the maturity is longer

Column = str | None
Several = str | Sequence[str] | None
Duration = str | timedelta | None
Length = int | str | timedelta | None  # a number of rows, or a duration

_column = partial(Option, "Columns", "COLUMN")
_value = partial(Option, "Values")
_flagging = partial(Option, "Threshold and prices")
_price = partial(_flagging, "PRICE", flag=str, later=Later.CHANGES)
_view = partial(Option, "Windows and periods")
_recent = partial(_view, "N|DURATION", parse=as_span, needs_order=True)
_late = partial(Option, "Late labels")
_labels = partial(_late, later=Later.FORGOTTEN)
_alarm = partial(Option, "Alarms", later=Later.CHANGES)
_file = partial(Option, "Files", later=Later.CHANGES)
_database = partial(Option, "Files", "SQL", later=Later.FORGOTTEN)
_job = partial(Option, "Daily job", later=Later.FORGOTTEN)
_class = partial(_value, "VALUE", flag=list[str], later=Later.GROWS)

PRICES = {
    "cost_fp": _price("Of a false alarm: 5, or 5+0.02*amount.", default=1),
    "cost_fn": _price("Of a missed positive: amount, say.", default=1),
    "cost_tp": _price("Of a caught positive.", default=0),
    "cost_tn": _price("Of a passed negative.", default=0),
    "cost_review": _price("Of a review.", default=0),
}
OF_ALARMS = {
    "false_alarm_every": _alarm(
        "N",
        "The mean rows between false alarms to aim for.",
        default=FALSE_ALARM_EVERY,
        flag=float,
    ),
    "min_change": _alarm(
        "KIND=X",
        "The least change worth an alarm: ranking=0.05.",
        flag=list[str],
        from_flag=parsers.changes_from_flags,
    ),
    "no_drift": _alarm(None, "Raise no alarms.", default=False, flag=bool),
}


class ColumnOptions(TypedDict, total=False):
    """The names of the columns, which become a reader's Fields."""

    score: Annotated[
        Several, _column("The model's score. Any further ones are challengers.", later=Later.GROWS)
    ]
    label: Annotated[Column, _column("The true class.")]
    time: Annotated[Column, _column("When the prediction was made; '' for none.")]
    id: Annotated[Column, _column("What joins a label to its prediction.")]
    amount: Annotated[Column, _column("The money at stake.")]
    weight: Annotated[Column, _column("How many rows each one stands for.")]
    decision: Annotated[
        Several | Mapping[str, str],
        _column("Allow, review, block, 0 or 1; MODEL=COLUMN for a challenger.", later=Later.GROWS),
    ]
    holdout: Annotated[
        Column, _column("True if it was let through at random, and not blocked.", later=Later.GROWS)
    ]
    entity: Annotated[Column, _column("The card or account, for intervals and --top-k.")]
    segment: Annotated[
        Several,
        _column("Report each value apart; amount:50,200 cuts into bands.", later=Later.GROWS),
    ]
    model_version: Annotated[Column, _column("Which deployment scored the row.", later=Later.GROWS)]
    predicted_class: Annotated[Column, _column("The score is the confidence in this class.")]
    label_time: Annotated[Column, _late("COLUMN", "When the label became known.")]


class ClassOptions(TypedDict, total=False):
    """The values of the labels."""

    positive: Annotated[Any, _class("A label of the positive class.")]
    negative: Annotated[Any, _class("A label of the negative class.")]


class ValueOptions(ClassOptions, total=False):
    """How values are written, which becomes a reader's Spelling."""

    time_format: Annotated[
        str | None,
        _value(
            "FORMAT",
            "day-first, month-first, s, ms, us, ns, excel, or as for strptime.",
            later=Later.CHANGES,
        ),
    ]
    decimal: Annotated[
        Literal["point", "comma"] | None,
        _value("point|comma", "The decimal mark.", later=Later.CHANGES),
    ]
    id_format: Annotated[
        Literal["text", "number"], _value("text|number", "As numbers, 03 is 3.", default="text")
    ]


class CountingOptions(TypedDict, total=False):
    """What a monitor counts and judges, which becomes its MonitorSettings."""

    timezone: Annotated[
        str,
        _value(
            "ZONE", "For periods and for times without one.", default="UTC", parse=parsers.zone_name
        ),
    ]
    threshold: Annotated[
        float | Mapping[Any, float],
        _flagging(
            "SCORE",
            "Flag from this score up, or MODEL=SCORE.",
            default=0.5,
            flag=list[str],
            from_flag=parsers.thresholds_from_flags,
            parse=parsers.thresholds,
            later=Later.CHANGES,
        ),
    ]
    on_flag: Annotated[
        Literal["block", "review", "pass"] | None,
        _flagging(
            "block|review|pass",
            "What a flag did. A blocked row gets no label.",
            parse=parsers.on_flag,
            later=Later.CHANGES,
        ),
    ]
    at: Annotated[
        str | float | Sequence[str | float] | None,
        _flagging(
            "RULE", "Also at fpr=0.005, recall=0.8, alert-rate=0.01, cheapest.", parse=parsers.rules
        ),
    ]
    cost: Annotated[Cost | None, Option(parse=as_cost, parts=PRICES)]
    window: Annotated[Length, _recent("Also report the newest rows: 50000, or 7d.")]
    half_life: Annotated[Length, _recent("The same, but with old rows fading.")]
    trace: Annotated[
        int | Literal["auto"] | None,
        _view(
            "N",
            "Record the running figures every N rows.",
            flag=int,
            parse=parsers.count_or_auto,
            needs_order=True,
        ),
    ]
    every: Annotated[
        Length,
        _view(
            "N|DURATION", "Report each period: 1d, 1mo, 100000 rows, auto.", parse=parsers.period
        ),
    ]
    top_k: Annotated[
        int | None, _view("K", "Precision of each period's K top scores.", parse=as_count)
    ]
    max_bins: Annotated[
        int | None,
        _view(
            "N|none",
            "Distinct scores kept exactly.",
            default=MAX_BINS,
            flag=str,
            from_flag=parsers.limit_from_flag,
            parse=as_bins,
        ),
    ]
    max_segments: Annotated[
        int,
        _view(
            "N",
            "Further segments are reported together.",
            default=100,
            parse=partial(as_count, most=MOST_SEGMENTS),
        ),
    ]
    silence: Annotated[
        Literal["unknown", "negative"],
        _late(
            "unknown|negative",
            "What a missing label means.",
            default="unknown",
            parse=parsers.silence,
            later=Later.CHANGES,
        ),
    ]
    maturity: Annotated[
        Duration,
        _late(
            "DURATION",
            "How long labels take to be complete.",
            parse=partial(as_duration, allow_zero=True),
        ),
    ]
    retention: Annotated[
        Duration, _late("DURATION", "How long a row can still change.", parse=as_duration)
    ]
    drift: Annotated[bool | DriftDetector, Option(default=True, parts=OF_ALARMS)]
    reference: Annotated[
        Any,
        _alarm(
            "START/END",
            "When the model was as it should be; '' for the default.",
            parse=parsers.span_of_time,
            is_time=True,
        ),
    ]


class MonitorOptions(ClassOptions, CountingOptions, total=False):
    """The arguments of Monitor."""

    as_of: Annotated[
        Any, _late("TIME", "Leave out all that came later.", parse=as_time, is_time=True)
    ]


class ReportOptions(TypedDict, total=False):
    """What a report is asked."""

    since: Annotated[
        Any, Option("Output", "TIME", "Explain what changed from then on.", later=Later.FORGOTTEN)
    ]


class LogOptions(ColumnOptions, ValueOptions, MonitorOptions, ReportOptions, total=False):
    """The options of any whole log, wherever it lies. Spark takes these."""

    labels: Annotated[Any, _labels("FILE", "Labels to join by id.", flag=list[str])]
    labels_until: Annotated[
        Any, _labels("TIME", "Labels are complete until then. Default: the newest one's time.")
    ]
    skip_invalid: Annotated[
        bool, _file(None, "Count bad rows and go on.", default=False, later=Later.FORGOTTEN)
    ]


class FileOptions(LogOptions, total=False):
    """The options of a log that this machine reads. A backtest takes these."""

    label_id: Annotated[Column, _late("COLUMN", "Their id, if it has another name there.")]
    join: Annotated[
        Literal["id", "order"],
        _labels("id|order", "Join labels by id, or row by row.", default="id"),
    ]
    query: Annotated[
        str | None, _database("What to read of a database. In a daily job, :since finds new rows.")
    ]
    labels_query: Annotated[
        str | None, _database("The same for the labels, in that database or in that of --labels.")
    ]
    separator: Annotated[
        str | None, _file("CHARACTER", "Or comma, semicolon, tab, pipe, space. Default: found.")
    ]
    encoding: Annotated[str | None, _file("NAME", "If not UTF-8, UTF-16 or Windows-1252.")]
    no_header: Annotated[
        bool, _file(None, "There is none: name columns @1, @2 and so on.", default=False)
    ]
    sheet: Annotated[str | None, _file("NAME", "Of a workbook that has several.")]


class StoreOptions(TypedDict, total=False):
    """The options that a daily job and the service share, as both keep a state."""

    notify: Annotated[
        Several,
        _alarm(
            "URL",
            "Tell this Apprise URL of incidents. Or set STREAMEVAL_NOTIFY.",
            later=Later.FORGOTTEN,
        ),
    ]
    reset: Annotated[
        Several,
        Option(None, "OPTION", "Put a stored option back to its default.", later=Later.FORGOTTEN),
    ]


class JobOptions(StoreOptions, total=False):
    """The options of a daily job. All the others need `state`."""

    state: Annotated[
        StrPath | None, _job("FILE", "Carry on from this state if it exists; update it.", flag=Path)
    ]
    replace: Annotated[
        bool, _job(None, "These rows take the place of earlier ones with their ids.", default=False)
    ]
    # A day allows for a time zone that was not given.
    max_ahead: Annotated[
        Duration, _job("DURATION", "How far a time may be in the future.", default="1d")
    ]
    max_gap: Annotated[Duration, _job("DURATION", "The longest true pause. Default: found.")]


class EvaluateOptions(FileOptions, JobOptions, total=False):
    """The options of `evaluate`, which are all that there are."""

    accept: Annotated[
        Several,
        _alarm("ID", "Take this incident's level as the new reference.", later=Later.FORGOTTEN),
    ]


class ServiceOptions(ColumnOptions, ValueOptions, CountingOptions, StoreOptions, total=False):
    """The options that `streameval monitor` shares with `evaluate`."""


OPTIONS = flags_of(EvaluateOptions) | arguments_of(EvaluateOptions)


def names_that(*later: Later) -> list[str]:
    """Return the names of the options with which a later run may do one of these things."""
    return [name for name, entry in OPTIONS.items() if entry.later in later]

"""Alarms from their records, each with a sentence to act on."""

from collections.abc import Callable
from datetime import datetime, tzinfo

from streameval.evaluation.errors import show
from streameval.evaluation.times import NO_TIME, as_datetime
from streameval.monitoring.drift import kinds
from streameval.monitoring.drift.alarm import Alarm
from streameval.monitoring.drift.episodes import Record

_ADVICE = {
    "ranking fell": "Look for a new kind of positive or a broken feature, and consider retraining.",
    "prevalence rose": "Look for a wave of positives, or a change in how rows are labelled.",
    "prevalence fell": "Check the label feed, and whether positives now go unreported.",
    "cost rose": "Check the amounts, the share of positives and the threshold.",
    "scores rose": "Check the features, the traffic and the model version; expect more flags.",
    "scores fell": "Check the features, the traffic and the model version; expect fewer flags.",
}


def to_alarm(
    record: Record,
    timezone: str | tzinfo = "UTC",
    model: str | None = None,
    segment: str | None = None,
) -> Alarm:
    def moment(time: int) -> datetime | None:
        return None if time == NO_TIME else as_datetime(time, timezone)

    kind, end, onset = record["kind"], record["end"], moment(record["onset_time"])
    # Six digits are more than the data can tell, and hide the order in which sums were taken.
    before, after = (
        float(f"{1 - record[name] if kind == 'ranking' else record[name]:.6g}")
        for name in ("before", "after")
    )
    moved = "rose" if (record["after"] > record["before"]) != (kind == "ranking") else "fell"
    model = None if kind == "prevalence" else model  # it is the same for every model
    figure, spec = _figure(record)
    where = "" if model is None else f" of model {show(model)}"
    where += "" if segment is None else f" in segment {show(segment)}"
    since = _place(record["onset_row"], onset)
    basis = ", comparing labels of equal age" if record["late"] else ""
    return Alarm(
        kind=kind,
        row=record["row"],
        onset_row=record["onset_row"],
        before=before,
        after=after,
        message=f"{figure}{where} {moved} from {spec(before)} to {spec(after)} since about {since}"
        f"{basis}. {_ADVICE[f'{kind} {moved}']}",
        time=moment(record["time"]),
        onset_time=onset,
        segment=segment,
        model=model,
        active=not end,
        end_row=end.get("row"),
        end_time=moment(end.get("time", NO_TIME)),
        ended_by=end.get("by"),
    )


def _place(row: int, time: datetime | None) -> str:
    if time is None:
        return f"row {row:,}"
    if time.year == 1970 and not time.utcoffset():  # plain seconds from some start
        return f"day {time.timetuple().tm_yday} {time:%H:%M}"
    return f"{time:%Y-%m-%d %H:%M %Z}"


def _figure(record: Record) -> tuple[str, Callable[[float], str]]:
    """The name of what changed, and how to write its values."""
    match record["kind"]:
        case "ranking":
            return "ROC-AUC", "{:.3f}".format
        case "prevalence":
            return "The share of positives", lambda share: f"{100 * share:.3g}%"
        case "cost":
            return "The cost per row", lambda cost: f"{cost:,.0f}" if cost > 99 else f"{cost:.3g}"
    side = "above" if kinds.CUTS[record["figure"]] > 0.5 else "at or above"
    return f"The share of scores {side} {record['cut']:.4g}", "{:.0%}".format

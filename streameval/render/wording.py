"""Questions about a report, and phrases for its parts, that several outputs need.

They are here so that the story, the tables and the charts all call the window, the prices and the
periods by the same words. Numbers and times themselves are written by `text`.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime, timedelta
from functools import partial

from streameval.errors import InputTypeError
from streameval.evaluation.snapshot import Snapshot
from streameval.metrics.curve import Curve, bins_of, highest_passed
from streameval.nowcast import Nowcast
from streameval.render import text
from streameval.render.thinning import Indexes
from streameval.report.parts import Period
from streameval.report.policies import PolicyModel
from streameval.report.report import Finding, Report
from streameval.report.results import Months, SettingChange

_MOST_DEPLOYMENTS = 100
_OUTCOMES = {"fp": "a wrong flag", "fn": "a miss", "tp": "a catch", "tn": "a right pass"}
_OUTCOMES |= {"review": "a review"}


def as_report(value: Report) -> Report:
    """Return a Report as it is shown, or raise an error that says what to pass."""
    if not isinstance(value, Report):
        raise InputTypeError(
            f"expected a Report, such as monitor.report(), not {type(value).__name__}"
        )
    return value.as_shown()


def calendar(report: Report) -> text.Calendar:
    return text.Calendar.around(report.newest_time)


def champion(report: Report) -> str:
    """Return the name of the first model, with which any others are compared."""
    return text.name(next(iter(report.models), "score"))


def policies(report: Report) -> dict[str, PolicyModel]:
    """Return the policies by name, or none if the report is not of a backtest."""
    return {name: model for name, model in report.models.items() if isinstance(model, PolicyModel)}


def cost_name(report: Report) -> str:
    """Return "Cost" or, with no prices, "Mistakes": each then costs 1, which is not money."""
    if report.settings.cost:
        return "Cost"
    return "Mistakes" if report.overall.confusion.total == report.overall.n else "Weighted mistakes"


def is_estimate(report: Report) -> bool:
    """Return whether held-out rows stand for blocked ones. A backtest says so only in a note."""
    is_weighted = any(note.kind == "held_out_weighted" for note in report.notes)
    return report.overall.is_estimate or is_weighted


def count_writer(report: Report) -> Callable[[float], str]:
    """Return a function that writes a number of rows, with no decimals if it is an estimate."""
    return partial(text.significant, digits=1) if is_estimate(report) else text.count


def cost_writer(report: Report) -> Callable[[float], str]:
    return text.money if report.settings.cost else count_writer(report)


def level(roc_auc: float) -> str:
    """Return the ROC-AUC of a level or a reference, with no more digits than those can tell."""
    return text.area(roc_auc, places=2)


def prices(report: Report) -> str:
    """Return a sentence on what each kind of outcome costs."""
    if report.settings.cost is None:
        return "With no prices given, all mistakes count alike."
    written = [
        f"{_OUTCOMES[cell]} costs {_price(price)}"
        for cell, price in report.settings.cost.to_dict().items()
        if price or cell in ("fp", "fn")
    ]
    return f"{text.listed(written).capitalize()}."


def _price(price: float | str) -> str:
    if isinstance(price, str):
        return "its amount" if price == "amount" else price
    return f"{price:,}".removesuffix(".0")


def threshold(report: Report, value: float, curve: Curve | None = None) -> str:
    """Return a threshold with no more digits than it takes to flag the same rows of a curve."""
    bins = bins_of(curve or report.curve)
    passed = bins.high[bins.low < value].max(initial=-math.inf)
    return text.threshold(text.rounded_down(value, passed))


def short_thresholds(curve: Curve, points: Indexes) -> list[float]:
    """Return each point's threshold, with no more digits than it takes to flag its rows."""
    return list(map(text.rounded_down, curve.thresholds[points], highest_passed(curve, points)))


def recent(report: Report) -> str:
    """Return what `report.window` covers, such as "last 7 days"."""
    if report.settings.half_life is not None:
        return f"half-life {text.span(report.settings.half_life)}"
    if report.settings.window is not None:
        return f"last {text.span(report.settings.window).removeprefix('1 ')}"
    return "window"


def is_provisional(report: Report) -> bool:
    return any(period.status == "provisional" for period in report.periods)


def awaits_labels(report: Report) -> bool:
    """Return whether some periods are provisional, and some rows have no label."""
    return is_provisional(report) and bool(report.rows.unlabelled or report.rows.assumed_negative)


def lacks_maturity(report: Report) -> bool:
    """Return whether labels may still come, with no maturity to say for which rows."""
    rows = report.rows
    is_waiting = rows.assumed_negative or (rows.labels_read and rows.unlabelled)
    return report.settings.maturity is None and bool(is_waiting)


def lacks_recall(report: Report) -> bool:
    """Return whether flagged rows have no outcomes, and no hold-out stands for them."""
    return report.overall.is_withheld("recall")


def has_blocks(report: Report) -> bool:
    """Return whether the measured figures are only of the rows that the model let through."""
    passed = report.hidden.passed if report.hidden else report.overall
    return bool(report.hidden or report.rows.hidden) and passed.is_withheld("recall")


def basis(report: Report, parts: Iterable[Snapshot]) -> list[str]:
    """Return a note for a table of these parts, on what they have of any blocked rows."""
    if any(part.is_estimate for part in parts):
        return ["These are estimates from the hold-out, where it has enough rows."]
    return ["These are of the rows that the model let through."] if has_blocks(report) else []


def is_about_blocks(report: Report, finding: Finding) -> bool:
    """Return whether a finding only says that rows are blocked, which the figures allow for."""
    return finding.kind == "outcomes_hidden" and has_blocks(report)


def has_finding(report: Report, kind: str) -> bool:
    return any(finding.kind == kind for finding in report.health.findings)


def threshold_change(report: Report) -> SettingChange | None:
    """Return the newest change of the champion's threshold. Earlier rows keep their decisions."""
    changes = [change for change in report.setting_changes if change.setting == "threshold"]
    return changes[-1] if changes else None


def flagging(report: Report) -> str:
    """Return what decides which rows are flagged, as the subject of a sentence."""
    if policies(report):
        return f"the policy {champion(report)}"
    if threshold_change(report):
        return "the threshold in use at the time"
    if report.settings.has_decisions or report.departs_from_threshold:
        return "the logged decision"
    in_use = report.settings.threshold
    if in_use == math.inf:
        return "an infinite threshold"
    return f"a threshold of {text.threshold(in_use)}"


def watching(report: Report) -> list[str]:
    """Return sentences on which kinds of alarm are watching, and which cannot yet."""
    kinds: dict[str, list[str]] = {}
    for kind, status in report.drift_status.items():
        kinds.setdefault("watching" if status == "alarm" else status, []).append(kind)
    return [f"{status.capitalize()}: {text.listed(names)}." for status, names in kinds.items()]


def nowcast_span(report: Report) -> str:
    """Return what `report.nowcast` covers, such as "the last 7 days"."""
    assert report.nowcast and report.nowcast.start_time and report.nowcast.end_time
    seconds = report.nowcast.end_time.timestamp() - report.nowcast.start_time.timestamp()
    return f"the last {text.span(timedelta(seconds=seconds)).removeprefix('1 ')}"


def estimate_writer(report: Report, figure: str) -> Callable[[float], str]:
    """Return a function that writes a figure of the nowcast, in an estimate's few digits."""
    if figure in ("roc_auc", "average_precision"):
        return lambda value: text.fixed(value, 3)
    if figure in ("recall", "precision"):
        return text.percent
    is_money = figure == "total_cost" and report.settings.cost
    return lambda value: text.significant(value) if is_money else text.fixed(value, 0)


def track_record(nowcast: Nowcast) -> str:
    """Return a sentence on how well earlier nowcasts of this stream held."""
    record = nowcast.track_record
    if not (record and record.cases):
        return "It has no track record yet, which takes more mature history."
    return (
        f"On {text.plural(record.cases, 'earlier span')}, its ROC-AUC was off by "
        f"{record.roc_auc_error:.3f} on average, and its interval held in "
        f"{round(record.coverage * record.cases)}."
    )


def period_names(report: Report, periods: Sequence[Period]) -> list[str]:
    """Return each period's start time, or else its rows from 0 and the time of the first."""
    starts = (period.start_time or period.first_time for period in periods)
    write = calendar(report).writer([start for start in starts if start])

    def name(period: Period) -> str:
        if period.start_time:
            return write(period.start_time)
        rows = f"{period.start_row:,}-{(period.end_row or 0) - 1:,}"
        return f"{rows}, from {write(period.first_time)}" if period.first_time else rows

    return list(map(name, periods))


def partial_mark(period: Period) -> str:
    """Return the words that follow the name of a period which the rows cover only in part."""
    return " (part)" if period.partial else ""


def provisional_mark(period: Period) -> str:
    """Return the words that follow the name of a period whose labels may still come."""
    return " (provisional)" if period.status == "provisional" else ""


def newest_periods(report: Report, most: int) -> tuple[list[tuple[str, Period]], str]:
    """Return the `most` newest periods by name, and words for a title if there are more."""
    shown = report.periods[::-1][:most]
    named = [
        (name + partial_mark(period) + provisional_mark(period), period)
        for name, period in zip(period_names(report, shown), shown, strict=True)
    ]
    return named, f", the newest {most}" if len(report.periods) > most else ""


def period_length(report: Report) -> str:
    """Return words such as " of 1 day", to follow the word "periods"."""
    every = report.settings.every
    if isinstance(every, Months):
        return f" of {text.plural(every.months, 'month')}"
    return "" if every is None else f" of {text.span(every)}"


def deployments(report: Report) -> list[tuple[str, datetime]]:
    """Return each model version after the first, with the time of its first row."""
    dated = [(name, part.first_time) for name, part in report.versions.items() if part.first_time]
    return dated[1:][-_MOST_DEPLOYMENTS:]


def scope(report: Report) -> str:
    """Return a sentence on what was evaluated: how many rows, and from when to when."""
    rows, dates, settings = report.overall, calendar(report), report.settings
    words = f"{text.plural(rows.n, 'scored row')}, {rows.positives:,} of them positive"
    left_out = {"blocked": report.rows.hidden, "left out with no label": report.rows.unlabelled}
    words += "".join(f", and {count:,} {why}" for why, count in left_out.items() if count)
    if report.newest_time:
        first = report.oldest_time
        words += f", between {moment(report, None, first)} and " if first else ", up to "
        words += moment(report, None, report.newest_time)
        words += "" if dates.is_relative else f" ({text.name(settings.timezone)})"
    return words + (f", as known on {dates.spoken(settings.as_of)}." if settings.as_of else ".")


def age(length: timedelta) -> str:
    return f"Within {text.span(length)}" if length else "At once"


def moment(report: Report, row: int | None, time: datetime | None) -> str:
    """Return a time or, without one, a row. It is to the day unless periods are shorter."""
    if time is None:
        return f"row {row:,}"
    every = report.settings.every
    is_daily = isinstance(every, Months) or (isinstance(every, timedelta) and every.days > 0)
    return calendar(report).spoken(time, with_clock=not is_daily)

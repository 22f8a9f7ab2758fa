"""What the outputs call a report's parts: its window, its prices and its periods."""

import math
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta

from streameval.errors import InputTypeError
from streameval.metrics.curve import Curve, bins_of, highest_passed
from streameval.monitoring.report import Months, Period, Report, SettingChange
from streameval.nowcast import Nowcast
from streameval.render import text
from streameval.render.thinning import Indexes
from streameval.replay.results import PolicyModel

_MOST_DEPLOYMENTS = 100
_OUTCOMES = {"fp": "a wrong flag", "fn": "a miss", "tp": "a catch", "tn": "a right pass"}


def as_report(value: Report) -> Report:
    if not isinstance(value, Report):
        raise InputTypeError(
            f"expected a Report, such as monitor.report(), not {type(value).__name__}"
        )
    return value


def calendar(report: Report) -> text.Calendar:
    return text.Calendar.around(report.newest_time)


def champion(report: Report) -> str:
    return text.name(next(iter(report.models), "score"))


def policies(report: Report) -> dict[str, PolicyModel]:
    """The policies, or nothing if the report is not of a backtest."""
    return {name: it for name, it in report.models.items() if isinstance(it, PolicyModel)}


def cost_name(report: Report) -> str:
    """With no prices, every mistake costs 1, and that is not money."""
    return "Cost" if report.settings.cost else "Mistakes"


def cost_writer(report: Report) -> Callable[[float], str]:
    return text.money if report.settings.cost else text.count


def level(roc_auc: float) -> str:
    """Return the ROC-AUC of a level or a reference, with no more digits than those can tell."""
    return text.area(roc_auc, places=2)


def prices(report: Report) -> str:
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


def is_logged(report: Report) -> bool:
    """Whether the confusion matrix is not the threshold's, so that logged decisions made it."""
    bins = bins_of(report.curve)
    found, in_use = report.overall.confusion, report.settings.threshold
    surely, maybe = bins.low >= in_use, bins.high >= in_use  # they differ by a coarse bin at most
    return not all(
        weights[surely].sum() * (1 - 1e-9) <= flagged <= weights[maybe].sum() * (1 + 1e-9)
        for weights, flagged in ((bins.pos, found.tp), (bins.neg, found.fp))
    )


def threshold(report: Report, value: float, curve: Curve | None = None) -> str:
    """A threshold with no more digits than it takes to flag the same rows of a model."""
    bins = bins_of(curve or report.curve)
    passed = bins.high[bins.low < value].max(initial=-math.inf)
    return text.threshold(text.rounded_down(value, passed))


def short_thresholds(curve: Curve, points: Indexes) -> list[float]:
    """Each point's threshold, with no more digits than it takes to flag the same rows."""
    return list(map(text.rounded_down, curve.thresholds[points], highest_passed(curve, points)))


def recent(report: Report) -> str:
    """What `report.window` covers."""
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
    """Whether labels may still come, with no maturity to say for which rows."""
    rows = report.rows
    is_waiting = rows.assumed_negative or (rows.labels_read and rows.unlabelled)
    return report.settings.maturity is None and bool(is_waiting)


def has_finding(report: Report, kind: str) -> bool:
    return any(it.kind == kind for it in report.health.findings)


def threshold_change(report: Report) -> SettingChange | None:
    """The newest change of the champion's threshold. Earlier rows keep their decisions."""
    return next((it for it in report.setting_changes[::-1] if it.setting == "threshold"), None)


def flagging(report: Report) -> str:
    """What decides which rows are flagged, as the subject of a sentence."""
    if policies(report):
        return f"the policy {champion(report)}"
    if threshold_change(report):
        return "the threshold in use at the time"
    if is_logged(report):
        return "the logged decision"
    in_use = report.settings.threshold
    return (
        "an infinite threshold"
        if in_use == math.inf
        else f"a threshold of {text.threshold(in_use)}"
    )


def watching(report: Report) -> list[str]:
    """What the alarms do, and do not, cover so far."""
    kinds: dict[str, list[str]] = {}
    for kind, status in report.drift_status.items():
        kinds.setdefault("watching" if status == "alarm" else status, []).append(kind)
    return [f"{status.capitalize()}: {text.listed(names)}." for status, names in kinds.items()]


def nowcast_span(report: Report) -> str:
    """What `report.nowcast` covers, such as "the last 7 days"."""
    assert report.nowcast and report.nowcast.start_time and report.nowcast.end_time
    seconds = report.nowcast.end_time.timestamp() - report.nowcast.start_time.timestamp()
    return f"the last {text.span(timedelta(seconds=seconds)).removeprefix('1 ')}"


def estimate_writer(report: Report, figure: str) -> Callable[[float], str]:
    """Writes one of the nowcast's figures, with no more digits than an estimate has."""
    if figure in ("roc_auc", "average_precision"):
        return lambda value: text.fixed(value, 3)
    if figure == "recall":
        return text.percent
    is_money = figure == "total_cost" and report.settings.cost
    return lambda value: text.significant(value) if is_money else text.fixed(value, 0)


def track_record(nowcast: Nowcast) -> str:
    record = nowcast.track_record
    if not (record and record.cases):
        return "It has no track record yet, which takes more mature history."
    return (
        f"On {text.plural(record.cases, 'earlier span')}, its ROC-AUC was off by "
        f"{record.roc_auc_error:.3f} on average, and its interval held in "
        f"{round(record.coverage * record.cases)}."
    )


def period_names(
    report: Report, periods: Sequence[Period], *, marked: bool = False, with_status: bool = True
) -> list[str]:
    """Each period's start time or, counting from 0, its first and last row.

    If `marked`, a name says that its period is partial and, `with_status`, provisional.
    """
    write = calendar(report).writer([p.start_time for p in periods if p.start_time])
    return [
        (write(p.start_time) if p.start_time else f"{p.start_row:,}-{(p.end_row or 0) - 1:,}")
        + " (part)" * (marked and p.partial)
        + " (provisional)" * (marked and with_status and p.status == "provisional")
        for p in periods
    ]


def newest_periods(report: Report, most: int) -> tuple[list[tuple[str, Period]], str]:
    """For a table: the newest first, with marked names; and the words for a title, if not all."""
    shown = report.periods[: -most - 1 : -1]
    named = list(zip(period_names(report, shown, marked=True), shown, strict=True))
    return named, f", the newest {most}" * (len(report.periods) > most)


def period_length(report: Report) -> str:
    """Such as " of 1 day", to follow the word "periods"."""
    every = report.settings.every
    if isinstance(every, Months):
        return f" of {text.plural(every.months, 'month')}"
    return "" if every is None else f" of {text.span(every)}"


def deployments(report: Report) -> list[tuple[str, datetime]]:
    """Each version after the first, with the time of its first row."""
    dated = [(name, it.first_time) for name, it in report.versions.items() if it.first_time]
    return dated[1:][-_MOST_DEPLOYMENTS:]


def scope(report: Report) -> str:
    """One line on what was evaluated."""
    rows, dates, settings = report.overall, calendar(report), report.settings
    words = f"{text.plural(rows.n, 'scored row')}, {rows.positives:,} of them positive"
    if report.newest_time:
        first = report.oldest_time
        words += f", between {moment(report, None, first)} and " if first else ", up to "
        words += moment(report, None, report.newest_time)
        words += "" if dates.is_relative else f" ({text.name(settings.timezone)})"
    return words + (f", as known on {dates.spoken(settings.as_of)}." if settings.as_of else ".")


def age(length: timedelta) -> str:
    return f"Within {text.span(length)}" if length else "At once"


def moment(report: Report, row: int | None, time: datetime | None) -> str:
    """A row, or a time: to the day unless the report's periods are shorter."""
    if time is None:
        return f"row {row:,}"
    every = report.settings.every
    is_daily = isinstance(every, Months) or (isinstance(every, timedelta) and every.days > 0)
    return calendar(report).spoken(time, with_clock=not is_daily)

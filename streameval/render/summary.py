"""The report in plain words: how the model does, what it costs, what changed, what may yet."""

import math
from dataclasses import dataclass
from typing import Literal

from streameval.monitoring.drift.alarm import KINDS
from streameval.monitoring.report import Report
from streameval.render import text, wording
from streameval.render.text import fixed, percent, plural

Tone = Literal["plain", "good", "caution", "alarm"]

_ALARMS_NAMED = 2
_ENDED = {"recovered": "recovered", "settled": "stayed so, and is now the norm"}


@dataclass(frozen=True)
class Finding:
    topic: str
    headline: str
    sentences: list[str]
    tone: Tone = "plain"


def findings(report: Report) -> list[Finding]:
    return [quality(report), cost(report), changes(report), provisional(report)]


def quality(report: Report) -> Finding:
    topic, overall = "How the model is doing", report.overall
    if not overall.n:
        why = "No row has a label yet." if report.rows.unlabelled else "No row has been scored."
        return Finding(topic, "Nothing to measure yet", [why])
    if math.isnan(overall.roc_auc):
        only = "positive" if overall.positives else "negative"
        why = f"Every scored row is {only}. Judging how a model ranks takes both kinds."
        return Finding(topic, "Only one class so far", [why, _flags(report)], "caution")
    areas = (
        f"It ranks a positive above a negative {percent(overall.roc_auc)} of the time (ROC-AUC). "
        f"Average precision is {fixed(overall.average_precision, 3)}, where guessing gets "
        f"{text.significant(overall.prevalence, 2)}."
    )
    sentences = [_flags(report), areas + ("" if overall.is_exact else " Both are approximate.")]
    if report.window and not math.isnan(report.window.roc_auc):
        sentences.append(
            f"Lately ({wording.recent(report)}), ROC-AUC is {percent(report.window.roc_auc)}."
        )
    if overall.roc_auc_interval[1] < 0.5:
        check = "Check that a higher score means positive, and that the right label is positive."
        return Finding(topic, "Worse than guessing", [check, *sentences], "alarm")
    return Finding(topic, f"Catches {percent(overall.recall)} of positives", sentences)


def _flags(report: Report) -> str:
    overall = report.overall
    rule = f"At threshold {text.threshold(report.settings.threshold)} it flags"
    if wording.is_logged(report):
        rule = "The logged decisions flag"
    if math.isnan(overall.precision):
        return f"{rule} no row."
    return (
        f"{rule} {percent(overall.confusion.flag_rate)} of rows, and {percent(overall.precision)} "
        "of those flags are right."
    )


def cost(report: Report) -> Finding:
    topic, overall, write = "What it costs", report.overall, wording.cost_writer(report)
    if not overall.n:
        return Finding(topic, "Nothing yet", [wording.prices(report)])
    missed, wrong = text.count(overall.confusion.fn), text.count(overall.confusion.fp)
    sentences = [f"It missed {missed} and wrongly flagged {wrong}. {wording.prices(report)}"]
    if report.settings.cost is None:
        headline = plural(overall.total_cost, "mistake")
    else:
        headline = (
            f"{write(abs(overall.total_cost))} {'gained' if overall.total_cost < 0 else 'lost'}"
        )
        if not math.isnan(overall.savings):
            side = "less" if overall.savings >= 0 else "more"
            sentences.append(f"That is {percent(abs(overall.savings))} {side} than with no model.")
    best = overall.cheapest
    if (
        best
        and best.total_cost < overall.total_cost
        and write(best.total_cost) != write(overall.total_cost)
    ):
        passed = report.curve._bins.high
        below = passed[passed < best.threshold].max(initial=-math.inf)
        choice = f"A threshold of {text.threshold(best.threshold, float(below))}"
        choice = "Flagging nothing" if best.threshold == math.inf else choice
        outcome = "cost" if report.settings.cost else "made"
        sentences.append(f"{choice} would have {outcome} {write(best.total_cost)}.")
    return Finding(topic, headline, sentences)


def changes(report: Report) -> Finding:
    topic, notices = "What changed", wording.notices(report)
    active = [notice for notice in notices if notice.alarm.active]
    if active:
        sentences = [_change(notice) for notice in _gravest(active)[:_ALARMS_NAMED]]
        if (more := _active(report) - _ALARMS_NAMED) > 0:
            sentences.append(f"See the list of alarms for {more:,} more.")
        return Finding(topic, _gravest(active)[0].change, sentences, "alarm")
    if notices:
        earlier = f"{plural(len(report.alarms), 'earlier alarm')} ended. The latest:"
        latest = f"{_change(notices[0])} It has {_ENDED.get(notices[0].state, 'ended')}."
        return Finding(topic, "No active alarm", [earlier, latest, *watching(report)], "good")
    if not report.drift_status:
        return Finding(topic, "Not checked", ["Drift alarms are off for this report."])
    if "watching" not in report.drift_status.values():
        return Finding(topic, "Too early to tell", watching(report))
    return Finding(topic, "No change found", watching(report), "good")


def _gravest(notices: list[wording.Notice]) -> list[wording.Notice]:
    """The champion's alarms for the whole stream first, and a worse ranking before the rest."""
    return sorted(notices, key=lambda n: (n.title != n.change, KINDS.index(n.alarm.kind)))


def _change(notice: wording.Notice) -> str:
    alarm = notice.alarm
    measure, write = {
        "ranking": ("ROC-AUC", percent),
        "prevalence": ("their share", percent),
        "cost": ("the mean per row", text.significant),
        "scores": ("the share of high scores", percent),
    }[alarm.kind]
    return (
        f"{notice.title} about {notice.began}: {measure} went from {write(alarm.before)} to "
        f"{write(alarm.after)}."
    )


def watching(report: Report) -> list[str]:
    """What the alarms do, and do not, cover so far."""
    kinds: dict[str, list[str]] = {}
    for kind, status in report.drift_status.items():
        kinds.setdefault(status, []).append(kind)
    return [
        f"{status[:1].upper()}{status[1:]}: {text.listed(names)}."
        for status, names in kinds.items()
    ]


def provisional(report: Report) -> Finding:
    topic, rows, maturity = "What is still provisional", report.rows, report.settings.maturity
    sentences = []
    if rows.unlabelled:
        sentences.append(f"Left out for want of a label: {plural(rows.unlabelled, 'row')}.")
    if young := [i for i, period in enumerate(report.periods) if period.status == "provisional"]:
        first = report.periods[young[0]]
        start = (
            wording.period_names(report)[young[0]]
            if first.start_time
            else f"row {first.start_row:,}"
        )
        wait = f" for {text.span(maturity)}" if maturity else ""
        warning = (
            f"Figures from {start} on may still move, as labels keep coming{wait}. "
            "Misses tend to be reported last, so recent figures may flatter the model."
        )
        headline = f"{len(young):,} of {plural(len(report.periods), 'period')}"
        return Finding(topic, headline, [warning, _mature(report), *sentences], "caution")
    if maturity is None and rows.labels_read:
        sentences.append(
            "Labels come apart from the predictions, and no maturity says for how long. So any "
            "figure may still move."
        )
        return Finding(topic, "Not known", sentences, "caution")
    if sentences:
        return Finding(topic, f"{plural(rows.unlabelled, 'label')} missing", sentences, "caution")
    if not report.overall.n:
        return Finding(topic, "Nothing yet", ["No row has been scored."])
    why = "Every row has its label." if maturity is None else "Every period is mature."
    return Finding(topic, "Nothing", [why], "good")


def _mature(report: Report) -> str:
    mature = report.mature
    if mature is None or math.isnan(mature.roc_auc):
        return "The mature periods are too few to measure."
    return (
        f"In mature periods alone it catches {percent(mature.recall)}, and ROC-AUC is "
        f"{percent(mature.roc_auc)}."
    )


def verdict(report: Report) -> Finding:
    """The state of the alarms, for a badge."""
    found = changes(report)
    headline = plural(_active(report), "active alarm") if _active(report) else found.headline
    return Finding(
        found.topic,
        headline if report.drift_status or report.alarms else "Alarms off",
        [],
        found.tone,
    )


def _active(report: Report) -> int:
    return sum(alarm.active for alarm in report.alarms)


def contest(report: Report) -> str:
    """How the challengers stand against the champion."""
    standings: dict[str, list[str]] = {}
    for name, model in report.models.items():
        if model.difference:
            low, high = model.difference.roc_auc_interval
            standing = "Better" if low > 0 else "Worse" if high < 0 else "Not clearly different"
            standings.setdefault(standing, []).append(text.name(name))
    sentences = [
        f"{standing} in ROC-AUC: {text.listed(names)}." for standing, names in standings.items()
    ]
    return text.sentence(" ".join([f"The champion is {wording.champion(report)}.", *sentences]))

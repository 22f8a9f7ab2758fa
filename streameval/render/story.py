"""The story that every output opens with: the verdict, and four questions answered in words."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from streameval.explain import Explanation
from streameval.monitoring.learning import LearningReport
from streameval.monitoring.report import Report
from streameval.nowcast import Nowcast
from streameval.render import advice, explanations, text, wording
from streameval.render.change import Change, Level
from streameval.render.text import percent, plural, rough

Tone = Literal["plain", "good", "caution", "alarm"]
Answer = tuple[str, list[str], Tone]

_MOST = 0.5  # of the excess cost, for a slice to be said to hold most of it
_FLATTERED = 0.02  # how far ROC-AUC must read above its nowcast for that to be said
_UNSURE = 0.2  # the width of an interval of ROC-AUC from which a headline warns of it
_TOLD_BY_CARDS = ("alarm", "projected_decay")
_HEALTH: dict[str, tuple[str, Tone]] = {
    "ok": ("OK", "good"),
    "unknown": ("Unknown", "plain"),
    "warning": ("Warning", "caution"),
    "failing": ("Failing", "alarm"),
}
_ENDED = {
    "new level": "It lasted, so the alarm has taken it as the new norm.",
    "recovery": "It has since recovered.",
    "new version": "A new version has since been deployed.",
    "new settings": "New settings have since ended the alarm, which is no sign of recovery.",
}


@dataclass(frozen=True)
class Card:
    """A topic, its answer in a few words, and the sentences behind it."""

    topic: str
    headline: str
    sentences: list[str]
    tone: Tone = "plain"


def health(report: Report) -> Card:
    """The verdict, with the findings that no other card tells."""
    active = _active(report)
    headline, tone = _HEALTH["failing" if active else report.health.status]
    headline += f", with {plural(active, 'active alarm')}" * bool(active)
    found = (it for it in report.health.findings if it.kind not in _TOLD_BY_CARDS)
    return Card("Health", headline, [text.sentence(it.message) for it in found], tone)


def cards(report: Report) -> list[Card]:
    change = Change.of(report)
    changed, sentences, tone = _changed(report, change)
    return [
        Card("How it does now", *_now(report, change)),
        Card("What changed", changed, [*sentences, *_new_threshold(report)], tone),
        Card("What it has cost", *_cost(report, change)),
        Card("What to do", *advice.next_step(report, change)),
    ]


def alarms(report: Report) -> tuple[list[wording.Notice], list[str]]:
    """The alarms, with the one that the cards tell of first, and how to read them."""
    change, notices = Change.of(report), wording.notices(report)
    notices.sort(key=lambda it: not (change and it.number == change.notice.number))
    overlap = "Alarms of the same time often see one change, so do not add up their costs."
    return notices, [overlap] * (len(notices) > 1) + wording.young_labels(notices)


def _active(report: Report) -> int:
    return sum(alarm.active for alarm in report.alarms)


def _area(value: float, is_exact: bool = True) -> str:
    return text.area(value, is_exact, places=3)


def _now(report: Report, change: Change | None) -> Answer:
    overall = report.overall
    if not overall.n:
        why = "No row has a label yet." if report.rows.unlabelled else "No row has been scored."
        return "Nothing to measure yet", [why], "plain"
    if math.isnan(overall.roc_auc):
        only = "positive" if overall.positives else "negative"
        why = f"Every scored row is {only}. Judging how a model ranks takes both kinds."
        return "Only one class so far", [why], "caution"
    if report.nowcast and not math.isnan(report.nowcast.roc_auc.value):
        headline, sentences, tone = _by_nowcast(report, report.nowcast, change)
    elif wording.is_provisional(report):
        is_stalled = wording.has_finding(report, "labels_stalled")
        headline = "Not known" if is_stalled else "Too early to say"
        sentences, tone = list(_too_young(report, change, is_stalled)), "caution"
    else:
        headline, sentences, tone = _as_measured(report, change)
    if overall.roc_auc_interval[1] < 0.5:
        return "Worse than guessing", sentences, "alarm"
    if wording.has_finding(report, "no_better_than_chance"):
        return "No better than guessing", sentences, "alarm"
    if change and change.stands and not (change.has_recovered or change.notice.place):
        tone = _tone(report) if change.notice.alarm.kind == "ranking" else tone
    return headline, sentences, tone


def _tone(report: Report) -> Tone:
    """Of a change that stands."""
    return "alarm" if _active(report) else "caution"


def _by_nowcast(report: Report, nowcast: Nowcast, change: Change | None) -> Answer:
    area, span = nowcast.roc_auc, wording.nowcast_span(report)
    sentences = [
        f"That is the nowcast: what {span} will likely read once labels are in (95% interval "
        f"{text.interval(area.interval, 2)}), with about {nowcast.recall.value:.0%} of positives "
        "caught."
    ]
    if area.so_far > area.value + _FLATTERED:
        sentences.append(
            f"It reads {_area(area.so_far)} so far, which flatters, as misses are reported last."
        )
    usual = math.nan
    if change and change.before and not change.before.is_estimate:
        usual = change.before.mean("roc_auc")
        sentences.append(_against("Before the change", usual, change.before.mean("recall")))
    elif report.mature and not math.isnan(usual := report.mature.roc_auc):
        sentences.append(_against("In mature periods", usual, report.mature.recall))
    if area.interval[1] >= usual and not ((change and change.stands) or nowcast.projected_decay):
        sentences.append("That shows no clear decay.")
    tone: Tone = "alarm" if nowcast.projected_decay else "plain"
    return f"ROC-AUC {_level(area.value)}, estimated", sentences, tone


def _level(value: float) -> str:
    return text.area(value, places=2)


def _against(when: str, roc_auc: float, recall: float) -> str:
    return f"{when}: ROC-AUC {_level(roc_auc)}, and {recall:.0%} caught."


def _too_young(report: Report, change: Change | None, is_stalled: bool) -> Iterator[str]:
    """What can be said of provisional rows that have no nowcast."""
    young = next(it for it in report.periods if it.status == "provisional")
    start = wording.moment(report, young.start_row, young.start_time)
    state = "incomplete, and none is coming in" if is_stalled else "still coming"
    yield f"From {start} on, labels are {state}. Misses are reported last, so young rows flatter."
    if nowcast := report.nowcast:
        now, usual = nowcast.roc_auc.so_far, nowcast.roc_auc.usual_at_this_age
        if not math.isnan(now + usual):
            yield (
                f"ROC-AUC over {wording.nowcast_span(report)} is {_area(now)} so far, where "
                f"{_area(usual)} is usual for labels so young."
            )
        if nowcast.withheld and not is_stalled:
            yield f"There is no nowcast, as {nowcast.withheld}."
    if change and change.stands and change.since and not change.since.is_estimate:
        since = map(change.since.mean, ("roc_auc", "recall"))
        yield _against("In mature periods since the change", *since)
    elif report.mature and not math.isnan(report.mature.roc_auc):
        rows = "In all mature periods" + ", which may hide the change" * bool(change)
        yield _against(rows, report.mature.roc_auc, report.mature.recall)


def _as_measured(report: Report, change: Change | None) -> Answer:
    """By the window; or else by the newest rows, if the whole stream would hide a change."""
    overall, window = report.overall, report.window
    whole = _area(overall.roc_auc, overall.is_exact)
    newest = Level.newest(report.periods) if len(report.periods) > 2 else None
    lately = newest and f"the newest {plural(len(newest.periods), 'period').removeprefix('1 ')}"
    usual = f"Over all rows, ROC-AUC is {whole}."
    if change and change.before:
        usual = _against("Before the change", *map(change.before.mean, ("roc_auc", "recall")))
    told = change.told if change and change.stands and not change.notice.place else None
    if window and not math.isnan(window.roc_auc):
        headline = f"ROC-AUC {_area(window.roc_auc, window.is_exact)}"
        rows = wording.recent(report)
        rows = f"With a {rows}" if report.settings.half_life else f"Over the {rows}"
        sentences = [f"{rows}, {_catches(report, window.recall, window.precision)}", usual]
    elif newest and (change or isinstance(report, LearningReport)):
        headline = f"ROC-AUC {_level(newest.mean('roc_auc'))}"
        sentences = [f"Over {lately}, {_catches(report, newest.mean('recall'))}", usual]
    elif told and told.before and told.after:
        headline = f"{percent(told.after.recall)} of positives caught"
        sentences = [
            f"That is since the change, where {percent(told.before.recall)} is usual.",
            f"ROC-AUC over all rows, which mixes before and since, is {whole}.",
        ]
    else:
        headline = f"ROC-AUC {whole}"
        sentences = [
            f"Over all rows{', which mixes before and since the change' * bool(change)}, "
            + _catches(report, overall.recall, overall.precision),
            f"Average precision is {_area(overall.average_precision, overall.is_exact)}, against "
            f"{text.significant(overall.prevalence, 2)} for guessing.",
        ]
        low, high = overall.roc_auc_interval
        if high - low > _UNSURE:
            headline += ", on few rows"
            sentences.insert(0, f"Its 95% interval is {text.interval((low, high), 2)}.")
        if newest:
            sentences.append(f"In {lately}, ROC-AUC is {_level(newest.mean('roc_auc'))}.")
    if unlabelled := report.rows.unlabelled:
        sentences.append(f"Left out for want of a label: {plural(unlabelled, 'row')}.")
    if wording.lacks_maturity(report):
        doubt = "Labels come late, and those of misses last, so this may flatter the model."
        return f"{headline} so far", [*sentences, doubt], "caution"
    return headline, sentences, "plain"


def _catches(report: Report, recall: float, precision: float = math.nan) -> str:
    if wording.has_finding(report, "threshold_outside_scores"):
        flags = report.curve.at_threshold(report.settings.threshold).confusion.flag_rate
        return f"the threshold in use flags {'every' if flags else 'no'} row."
    right = "" if math.isnan(precision) else f", and {percent(precision)} of the flags are right"
    return f"{wording.flagging(report)} catches {percent(recall)} of positives{right}."


def _changed(report: Report, change: Change | None) -> Answer:
    if change and (change.stands or not _is_decaying(report)):
        return _of_alarm(report, change)
    if _is_decaying(report):
        words = "No alarm is active, but the nowcast of ROC-AUC is well below the mature level."
        return "Decay projected", [words], "caution"
    if not report.drift_status:
        return "Not checked", ["Drift alarms are off for this report."], "plain"
    if "watching" not in report.drift_status.values():
        return "Too early to tell", wording.watching(report), "plain"
    if report.health.findings:
        doubt = "That is no sign of health: alarms see only changes, in the rows that they get."
        return "No alarm", [doubt, *wording.watching(report)], "plain"
    return "No change found", wording.watching(report), "good"


def _new_threshold(report: Report) -> Iterator[str]:
    if moved := wording.threshold_change(report):
        old, new = text.threshold(moved.before), text.threshold(moved.after)
        yield (
            f"The threshold was changed from {old} to {new} after "
            f"{wording.moment(report, moved.row, moved.time)}. That moves the share caught and "
            f"the {wording.cost_name(report).lower()}, but not ROC-AUC."
        )


def _is_decaying(report: Report) -> bool:
    return bool(report.nowcast and report.nowcast.projected_decay)


def _of_alarm(report: Report, change: Change) -> Answer:
    notice, before, since, told = change.notice, change.before, change.since, change.told
    if before and since:
        old, new = (
            _level(it.mean("roc_auc")) + " (estimated)" * it.is_estimate for it in (before, since)
        )
        new += " so far" * wording.lacks_maturity(report)
        later = (
            "mature ones" if wording.is_provisional(report) and not since.is_estimate else "ones"
        )
        when = f"in the {later} after"
        if change.has_recovered:
            last = since.periods[-1]
            when = f"in those up to {wording.moment(report, last.end_row, last.end_time)}"
        sentences = [f"ROC-AUC fell from {old} in the periods before to {new} {when}."]
    else:
        sentences = [notice.finding, *wording.young_labels([notice])]
    if notice.alarm.kind == "scores":
        sentences.append("That alone does not show that the model has got worse.")
    if told and told.slices:
        sentences.append(_blame(report, told))
    elif told and report.dimensions and not notice.segment:
        sentences.append("No segment stands out as the cause.")
    ended_by = "recovery" if change.has_recovered else notice.alarm.ended_by
    if ended_by in _ENDED and not (ended_by == "new level" and _active(report)):
        sentences.append(_ENDED[ended_by])
    if change.stands and change.overlapping:
        others = plural(change.overlapping, "other alarm")
        sentences.append(f"The same change may be behind {others}.")
    if change.stands or ended_by in ("new level", "new settings"):
        tone = _tone(report) if change.stands else "plain"
        return f"{notice.title} around {change.began}", sentences, tone
    return f"{notice.title} for a time, from {change.began}", sentences, "plain"


def _blame(report: Report, told: Explanation) -> str:
    """The worst slice, and its part of the excess."""
    worst, is_priced = told.slices[0], bool(report.settings.cost)
    where, part = explanations.place(worst), worst.excess_cost
    if not part > _MOST * told.excess_cost > 0:
        return f"It is worst in {where}."
    extra = f"{rough(part)} in extra cost" if is_priced else plural(round(part), "extra mistake")
    beyond = " That is over the total, as other rows did better than usual."
    return f"Most of the damage is in {where}, with {extra}." + beyond * (part > told.excess_cost)


def _cost(report: Report, change: Change | None) -> Answer:
    if not report.overall.n:
        return "Nothing yet", [wording.prices(report)], "plain"
    total = report.overall.total_cost
    headline = plural(total, "mistake")
    if report.settings.cost:
        headline = f"{text.money(abs(total))} {'gained' if total < 0 else 'lost'}"
    is_open = wording.is_provisional(report) or wording.lacks_maturity(report)
    coming = []
    if report.nowcast and not math.isnan((cost := report.nowcast.total_cost).value):
        write = wording.estimate_writer(report, "total_cost")
        whole = "total cost" if report.settings.cost else "number of mistakes"
        coming = [
            f"The {whole} in {wording.nowcast_span(report)} will likely be about "
            f"{write(cost.value)}, of which {write(cost.so_far)} is known."
        ]
    if wording.has_finding(report, "labels_unmatched"):
        doubt = "Many labels match no prediction, so the true figure may be far from this."
        return "Not known", [f"{headline} so far. {doubt}"], "caution"
    if change and change.told:
        excess, sentences, tone = _excess(report, change, change.told)
        rest = coming if coming and change.stands else [f"Over all rows: {headline}."]
        return excess, [*sentences, *rest], tone
    if wording.has_finding(report, "labels_stalled"):
        doubt = "With the labels stalled, that lacks misses"
        doubt += ", and counts catches as wrong flags" * bool(report.rows.assumed_negative)
        return "Not known", [f"{headline} so far. {doubt}."], "caution"
    sentences = [*_outcome(report), *coming]
    if change:
        headline += " in all"
        sentences.insert(0, "This covers all rows, and is not what the change has cost.")
    return headline + " so far" * is_open, sentences, "plain"


def _excess(report: Report, change: Change, told: Explanation) -> Answer:
    span = explanations.span(report, told, is_brief=True)
    mistakes = explanations.mistakes(told, change.notice.segment)
    sentences = [f"{span} {mistakes}", *filter(None, [told.caveat])]
    end = told.after and told.after.end_time
    young = (it.start_time for it in report.periods if it.status == "provisional")
    is_young = any(not (start and end) or start < end for start in young)
    so_far = " so far" * (is_young or wording.lacks_maturity(report))
    if not told.excess_cost_interval[0] > 0:
        return f"No clear rise in {wording.cost_name(report).lower()}{so_far}", sentences, "plain"
    excess = told.excess_cost
    more = (
        f"{rough(excess)} more" if report.settings.cost else plural(round(excess), "more mistake")
    )
    return f"{more} than usual{so_far}", sentences, _tone(report) if change.stands else "plain"


def _outcome(report: Report) -> Iterator[str]:
    """What the whole stream's cost is made of."""
    overall = report.overall
    if report.settings.cost and not math.isnan(overall.savings):
        # Savings are measured against the cheaper way to do without a model.
        none, every = (report.curve.at_threshold(t).total_cost for t in (math.inf, -math.inf))
        baseline = "with no model" if none <= every else "flagging every row"
        saved = f"{percent(abs(overall.savings))} {'less' if overall.savings >= 0 else 'more'}"
        yield f"{'Its cost' if overall.total_cost < 0 else 'That'} is {saved} than {baseline}."
    missed, wrong = text.count(overall.confusion.fn), text.count(overall.confusion.fp)
    weighted = "" if overall.confusion.total == overall.n else ", counting rows by their weight"
    yield f"It missed {missed} and wrongly flagged {wrong}{weighted}. {wording.prices(report)}"

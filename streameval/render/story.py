"""The story that every output opens with: the verdict, and four questions answered in words.

The questions are how the model does now, what changed, what it has cost and what to do. Each is a
`Card`. The functions below come in that order, and `advice` answers the last question.

The story infers nothing: each figure is one that the report holds, and so is in the JSON. A level
is how the model does over one stretch of rows, and `report.now` is the present one. It is an
estimate, the nowcast, while those rows' labels are still coming.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from streameval.explain import Explanation
from streameval.judging.incidents import Incident
from streameval.judging.levels import Level
from streameval.render import advice, blocked, explanations, incidents, text, wording
from streameval.render.text import percent, plural, rough
from streameval.report.learners import LearningReport
from streameval.report.report import Report

Tone = Literal["plain", "good", "caution", "alarm"]
Answer = tuple[str, list[str], Tone]  # a Card's headline, sentences and tone

_MOST_OF_THE_EXCESS = 0.5  # a slice with more than this share is said to hold most of the damage
_SHOWN = 2  # sentences of each answer
_NOTICEABLE = 0.01  # a difference in ROC-AUC
_UNSURE = 0.2  # the width of an interval of ROC-AUC from which a headline warns of it
_HEALTH: dict[str, tuple[str, Tone]] = {
    "ok": ("OK", "good"),
    "unknown": ("Unknown", "plain"),
    "warning": ("Warning", "caution"),
    "failing": ("Failing", "alarm"),
}
_INCIDENT_TONES: dict[str, Tone] = {"open": "alarm", "accepted": "plain", "recovered": "plain"}


@dataclass(frozen=True)
class Card:
    """A topic, its answer in a few words, the sentences behind it, and `more` for the curious."""

    topic: str
    headline: str
    sentences: list[str]
    tone: Tone = "plain"
    more: Sequence[str] = ()

    @classmethod
    def of(cls, topic: str, headline: str, words: list[str], tone: Tone = "plain") -> "Card":
        """Return the card that shows the first two sentences, so the weightiest must come first."""
        return cls(topic, headline, words[:_SHOWN], tone, words[_SHOWN:])


def health(report: Report) -> Card:
    """Return the verdict, with every finding but that of an incident, which the cards tell."""
    verdict = report.health
    headline, tone = _HEALTH[verdict.status]
    if count := sum(incident.status == "open" for incident in report.incidents):
        headline += f", with {plural(count, 'open incident')}"
    sentences = [
        text.sentence(finding.message) for finding in verdict.findings if finding.kind != "alarm"
    ]
    if verdict.status == "ok" and report.reference and not math.isnan(verdict.could_miss):
        fall = f"a fall in ROC-AUC of more than {_area(verdict.could_miss)}"
        fall = fall if verdict.could_miss else "a fall in ROC-AUC"
        sentences.append(f"The newest rows rule out {fall}.")
    return Card("Health", headline, sentences, tone)


def cards(report: Report, *, is_live: bool = False) -> list[Card]:
    """Return the answers to the four questions. On the live page, buttons stand for flags."""
    incident = incidents.featured(report)
    changed, sentences, tone = _what_changed(report, incident)
    return [
        Card.of("How it does now", *_how_it_does_now(report, incident)),
        Card.of(
            "What changed", changed, [*sentences[:1], *_new_threshold(report), *sentences[1:]], tone
        ),
        Card.of("What it has cost", *_what_it_has_cost(report, incident)),
        Card.of("What to do", *advice.next_step(report, incident, is_live=is_live)),
    ]


def _area(value: float, is_exact: bool = True) -> str:
    return text.area(value, is_exact, places=3)


def _how_it_does_now(report: Report, incident: Incident | None) -> Answer:
    """Return the model's present ROC-AUC, in a tone that reflects any doubt or incident."""
    overall, now = report.overall, report.now
    if not overall.n:
        why = "No row has a label yet." if report.rows.unlabelled else "No row has been scored."
        return "Nothing to measure yet", [why], "plain"
    if math.isnan(overall.roc_auc):
        only = "positive" if overall.positives else "negative"
        why = f"Every scored row is {only}, and it takes both kinds to judge a model."
        return "Only one class so far", [why], "caution"
    if now is None or _all_rows_speak_for_now(report, now):
        headline, sentences, tone = _now_from_all_rows(report)
    elif math.isnan(now.roc_auc.value):
        headline, sentences, tone = _now_unknown(report, now)
    else:
        headline, sentences, tone = _now_from_level(report, now)
    if wording.has_blocks(report) and headline.startswith("ROC-AUC"):
        is_whole = overall.is_estimate and (now is None or _all_rows_speak_for_now(report, now))
        headline += ", estimated" if is_whole else ", among the rows let through"
    if wording.lacks_recall(report) or overall.is_estimate:
        sentences.insert(1, blocked.caught(report))
    if wording.lacks_maturity(report) and tone == "plain":
        sentences.insert(1, "Some rows have no label yet, so this may change.")
        headline, tone = f"{headline} so far", "caution"
    if overall.roc_auc_interval[1] < 0.5:
        return "Worse than guessing", [f"{headline}.", *sentences], "alarm"
    if wording.has_finding(report, "no_better_than_chance"):
        if now and now.roc_auc.interval[0] > 0.5:  # only the very newest rows guess
            return headline, sentences, "alarm"
        return "No better than guessing", [f"{headline}.", *sentences], "alarm"
    # An incident of one segment, or of a challenger, says too little of the whole to alarm here.
    has_fallen = incident and (incident.kind, incident.status) == ("ranking", "open")
    if incident and has_fallen and not incidents.place(report, incident):
        tone = "alarm"
    return headline, sentences, tone


def _all_rows_speak_for_now(report: Report, now: Level) -> bool:
    """Return whether all rows may speak for the present, as in a small or an untimed log."""
    if report.incidents or now.is_estimate or wording.awaits_labels(report):
        return False
    return not now.start_row or not (now.start_time or isinstance(report, LearningReport))


def _now_from_all_rows(report: Report) -> Answer:
    """Return the answer from the figures of the whole stream."""
    overall = report.overall
    headline = f"ROC-AUC {_area(overall.roc_auc, overall.is_exact)}"
    sentences = [
        *_catches(report, "Over all rows", overall.recall, overall.precision),
        f"Average precision is {_area(overall.average_precision, overall.is_exact)}, against "
        f"{text.significant(overall.prevalence, 2)} for guessing.",
    ]
    low, high = overall.roc_auc_interval
    if high - low > _UNSURE:
        headline += ", on few rows"
        sentences.insert(0, f"Its 95% interval is {text.interval((low, high), 2)}.")
    if (now := report.now) and now.start_row and not math.isnan(now.roc_auc.value):
        rows = _rows_of_level(report, now)
        sentences.insert(1, f"On {rows}, ROC-AUC is {wording.level(now.roc_auc.value)}.")
    return headline, sentences, "plain"


def _now_from_level(report: Report, now: Level) -> Answer:
    """Return the answer from the present level, whether measured or estimated."""
    headline, rows = f"ROC-AUC {wording.level(now.roc_auc.value)}", _rows_of_level(report, now)
    interval = text.interval(now.roc_auc.interval, 2)
    usual = (
        f", against {wording.level(report.reference.roc_auc)} before" if report.reference else ""
    )
    if not now.is_estimate:
        words = f"That is measured on {rows} ({interval}){usual}."
        catches = _catches(report, "There", now.recall.value)
        return headline, [words, *catches, *_reference(report)], "plain"
    sentences = [f"Once labels are in, {rows} will likely read {interval}{usual}."]
    if not math.isnan(now.recall.value):
        sentences.append(f"About {percent(now.recall.value)} of their positives are caught.")
    tone: Tone = "caution" if wording.has_finding(report, "projected_decay") else "plain"
    sentences += [*_young_reading(report), *_reference(report)]
    return f"{headline}, estimated", sentences, tone


def _now_unknown(report: Report, now: Level) -> Answer:
    """Return why the present level has no ROC-AUC, and what is known in its place."""
    headline, rows = "Too early to say", _rows_of_level(report, now)
    if not now.is_estimate:
        sentences = [f"Too few of {rows} have labels of both classes."]
    elif wording.has_finding(report, "labels_stalled"):
        headline, sentences = "Not known", [f"The labels of {rows} have stalled."]
    else:
        sentences = [f"The labels of {rows} are still coming."]
        if report.nowcast and report.nowcast.withheld:
            sentences.append(f"There is no nowcast, as {report.nowcast.withheld}.")
    return headline, [*sentences, *_reference(report), *_young_reading(report)], "caution"


def _rows_of_level(report: Report, now: Level) -> str:
    """Return the rows of the present level in words, with the event that they start at."""
    events = [
        f"version {text.name(name)} was deployed"
        for name, time in wording.deployments(report)
        if time == now.start_time
    ]
    for incident in report.incidents:
        if incident.onset_row == now.start_row:
            events.append("the incident began")
        elif incident.status == "recovered" and incident.end_row == now.start_row - 1:
            events.append("it recovered")
    start = wording.moment(report, now.start_row, now.start_time)
    if events:
        start = f"{events[0]} {'on' if now.start_time else 'at'} {start}"
    if now.end_time and report.newest_time and now.end_time < report.newest_time:
        return f"the mature rows since {start}, up to {wording.moment(report, None, now.end_time)}"
    return f"the rows since {start}"


def _reference(report: Report) -> Iterator[str]:
    if reference := report.reference:
        young = "" if reference.is_mature else ", though its own labels are still coming"
        caught = (
            "" if math.isnan(reference.recall) else f", with {percent(reference.recall)} caught"
        )
        yield f"The reference is ROC-AUC {wording.level(reference.roc_auc)}{caught}{young}."


def _young_reading(report: Report) -> Iterator[str]:
    """Yield what the young rows read, and which way such readings have erred in this stream."""
    if not report.nowcast:
        return
    area, reference = report.nowcast.roc_auc, report.reference
    if math.isnan(area.so_far + area.usual_at_this_age):
        return
    words = (
        f"ROC-AUC over {wording.nowcast_span(report)} reads {_area(area.so_far)} so far, where "
        f"{_area(area.usual_at_this_age)} is usual for labels so young"
    )
    if reference and abs(area.usual_at_this_age - reference.roc_auc) > _NOTICEABLE:
        side = "high" if area.usual_at_this_age > reference.roc_auc else "low"
        words += f", as in this stream young rows read too {side}"
    yield f"{words}."


def _catches(
    report: Report, where: str, recall: float, precision: float = math.nan
) -> Iterator[str]:
    """Yield a sentence on the share of positives that the flags catch, if that is measured."""
    if wording.lacks_recall(report) or report.overall.is_estimate:
        return
    if wording.has_finding(report, "threshold_outside_scores"):
        flags = report.curve.at_threshold(report.settings.threshold).confusion.flag_rate
        yield f"{where}, the threshold in use flags {'every' if flags else 'no'} row."
        return
    right = "" if math.isnan(precision) else f", and {percent(precision)} of the flags are right"
    yield f"{where}, {wording.flagging(report)} catches {percent(recall)} of positives{right}."


def _what_changed(report: Report, incident: Incident | None) -> Answer:
    """Return the most serious change that was found, or how far none can be ruled out."""
    is_open = incident and incident.status == "open"
    if wording.has_finding(report, "projected_decay") and not is_open:
        words = "No incident is open, but the nowcast of ROC-AUC is well below the reference."
        return "Decay projected", [words], "caution"
    if wording.has_finding(report, "below_reference") and not is_open:
        words = "No incident is open, but the newest rows fall short by more than chance explains."
        return "Ranking is below its reference", [words], "caution"
    if incident:
        return _of_incident(report, incident)
    if shifts := incidents.shifts(report):
        return _of_shift(report, shifts[0])
    if not report.drift_status:
        return "Not checked", ["Drift alarms are off for this report."], "plain"
    if "watching" not in report.drift_status.values():
        return "Too early to tell", wording.watching(report), "plain"
    if any(not wording.is_about_blocks(report, finding) for finding in report.health.findings):
        doubt = "That is no sign of health: alarms see only changes, in the rows that they get."
        return "No alarm", [doubt, *wording.watching(report)], "plain"
    return "No change found", wording.watching(report), "good"


def _new_threshold(report: Report) -> Iterator[str]:
    if moved := wording.threshold_change(report):
        old, new = text.threshold(moved.before), text.threshold(moved.after)
        yield (
            f"The threshold was changed from {old} to {new} after "
            f"{wording.moment(report, moved.row, moved.time)}, which does not move ROC-AUC."
        )


def _of_incident(report: Report, incident: Incident) -> Answer:
    """Return the answer for an incident: its levels, where it is worst, and how it ended."""
    sentences, explanation = [incidents.levels(report, incident)], incident.explanation
    if explanation and explanation.slices:
        sentences.append(_worst_slice(report, explanation))
    elif explanation and report.dimensions and not incident.segment:
        is_trusted = not (explanation.withheld or explanation.caveat)
        if is_trusted:
            sentences.append("No segment stands out as the cause.")
    sentences[1:1] = incidents.ending(report, incident)
    if others := len(report.incidents) - 1:
        sentences.append(f"The report has {plural(others, 'other incident')}.")
    return incidents.headline(report, incident), sentences, _INCIDENT_TONES[incident.status]


def _of_shift(report: Report, shift: incidents.Notice) -> Answer:
    """Return the answer for an alarm in no incident, which may or may not have done harm."""
    alarm = shift.alarm
    when = "for a time, from" if alarm.ended_by == "recovery" else "around"
    headline = f"{shift.title} {when} {wording.moment(report, alarm.onset_row, alarm.onset_time)}"
    is_in_doubt = alarm.active and wording.has_finding(report, "shift")
    if (
        is_in_doubt
        or wording.has_blocks(report)
        or report.drift_status.get("ranking") != "watching"
    ):
        return headline, ["That alone does not show whether the model has got worse."], "caution"
    harmless = "It seems harmless: no fall in ranking or rise in cost came with it."
    return headline, [shift.finding, harmless], "plain"


def _worst_slice(report: Report, explanation: Explanation) -> str:
    """Return a sentence on the worst slice, and its part of the excess cost."""
    worst, is_priced = explanation.slices[0], bool(report.settings.cost)
    where, part = explanations.place(worst), worst.excess_cost
    if not part > _MOST_OF_THE_EXCESS * explanation.excess_cost > 0:
        return f"It is worst in {where}."
    extra = f"{rough(part)} in extra cost" if is_priced else plural(round(part), "extra mistake")
    words = f"Most of the damage is in {where}, with {extra}"
    return words + (", while other rows did better." if part > explanation.excess_cost else ".")


def _what_it_has_cost(report: Report, incident: Incident | None) -> Answer:
    """Return an incident's cost beyond the usual or, without one, the cost of all rows."""
    if not report.overall.n:
        return "Nothing yet", [wording.prices(report)], "plain"
    total = report.overall.total_cost
    mistakes = round(total, 0) if wording.is_estimate(report) else total
    headline = plural(mistakes, wording.cost_name(report).lower().removesuffix("s"))
    if report.settings.cost:
        headline = f"{text.money(abs(total))} {'gained' if total < 0 else 'lost'}"
    if wording.has_finding(report, "labels_unmatched"):
        doubt = "Many labels match no prediction, so the true figure may be far from this."
        return "Not known", [f"{headline} so far.", doubt], "caution"
    is_blind = wording.lacks_recall(report)
    if is_blind and not wording.has_blocks(report):
        doubt = "The rows that seem to have been blocked are not rightly counted in that."
        return "Not known", [f"{headline} so far.", doubt], "caution"
    rows = "the rows let through" if is_blind else "all rows"
    if incident and incident.explanation and not incident.explanation.withheld:
        excess, sentences, tone = _excess_cost(report, incident, incident.explanation)
        if incident.status != "open":
            sentences.append(f"Over {rows}: {headline}.")
        return excess, sentences, tone
    if wording.has_finding(report, "labels_stalled"):
        doubt = "With the labels stalled, that lacks misses"
        if report.rows.assumed_negative:
            doubt += ", and counts catches as wrong flags"
        return "Not known", [f"{headline} so far.", f"{doubt}."], "caution"
    if is_blind:
        unknown = "What the log's blocked rows would have cost is not known."
        sentences = list(blocked.losses(report)) if report.hidden else [unknown]
    else:
        headline = f"About {headline}" if wording.is_estimate(report) else headline
        sentences = list(_cost_breakdown(report))
    if report.alarms and not is_blind:
        headline += " in all"
        sentences.insert(0, "This covers all rows, and is not what a change has cost.")
    if wording.awaits_labels(report) or wording.lacks_maturity(report):
        headline += " so far"
        sentences[1:1] = () if wording.has_blocks(report) else _expected_cost(report)
    return f"{headline} on {rows}" if is_blind else headline, sentences, "plain"


def _expected_cost(report: Report) -> Iterator[str]:
    """Yield a sentence on what the newest rows will have cost once their labels are in."""
    if report.nowcast and not math.isnan((cost := report.nowcast.total_cost).value):
        write = wording.estimate_writer(report, "total_cost")
        whole = "total cost" if report.settings.cost else "number of mistakes"
        yield (
            f"The {whole} in {wording.nowcast_span(report)} will likely be about "
            f"{write(cost.value)}, of which {write(cost.so_far)} is known."
        )


def _excess_cost(report: Report, incident: Incident, explanation: Explanation) -> Answer:
    """Return how much more than usual an incident has cost, if that is clear."""
    mistakes = explanations.mistakes(explanation, incidents.segment(incident))
    sentences = [f"{incidents.opening(incident)} {mistakes}", *explanations.doubts(explanation)]
    is_final = incident.status != "open" and not incident.since.is_estimate
    so_far = "" if is_final and not wording.lacks_maturity(report) else " so far"
    if not explanation.excess_cost_interval[0] > 0:
        return f"No clear rise in {wording.cost_name(report).lower()}{so_far}", sentences, "plain"
    excess = explanation.excess_cost
    more = (
        f"{rough(excess)} more" if report.settings.cost else plural(round(excess), "more mistake")
    )
    rows = " on the rows let through" if wording.has_blocks(report) else ""
    return f"{more} than usual{so_far}{rows}", sentences, _INCIDENT_TONES[incident.status]


def _cost_breakdown(report: Report) -> Iterator[str]:
    """Yield sentences on what the model saved, and on the mistakes behind its cost."""
    overall = report.overall
    if report.settings.cost and not math.isnan(overall.savings):
        # Savings are measured against the cheaper way to do without a model.
        flagging_none, flagging_all = (
            report.curve.at_threshold(threshold).total_cost for threshold in (math.inf, -math.inf)
        )
        baseline = "with no model" if flagging_none <= flagging_all else "flagging every row"
        saved = f"{percent(abs(overall.savings))} {'less' if overall.savings >= 0 else 'more'}"
        yield f"{'Its cost' if overall.total_cost < 0 else 'That'} is {saved} than {baseline}."
    missed, wrong = map(wording.count_writer(report), (overall.confusion.fn, overall.confusion.fp))
    weighted = "" if overall.confusion.total == overall.n else ", counting rows by their weight"
    yield f"It missed {missed} and wrongly flagged {wrong}{weighted}."
    yield wording.prices(report)

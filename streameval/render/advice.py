"""What to do next: mend the data, find a cause, or try a challenger, a threshold or a policy.

`next_step` writes the story's last card. Doubt about the data comes before all else, as no figure
can be trusted then. Otherwise each topic may offer a step, and the first step that has a headline
gives it to the card. `contest` sums up how the challengers compare with the champion.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

from streameval.judging import kind_named
from streameval.judging.incidents import Incident
from streameval.render import blocked, explanations, incidents, policies, text, wording
from streameval.report.parts import EqualAlerts
from streameval.report.report import Report
from streameval.report.sentences import NEEDS_NEW_STATE

_FIND_THE_CAUSE = "Find the cause"
_WAIT_FOR_LABELS = "Wait for more labels"
_CHALLENGERS_NAMED = 2
_RARE = 0.2  # a prevalence under which a miss is unlikely to cost as little as a wrong flag
_NEARLY_AS_MANY = 0.95  # of the champion's alerts; a challenger that raises fewer gets a remark
_WORTH_A_TRY = 0.1  # the share of the cost that another threshold must save
_FEWEST_MISTAKES = 30  # with fewer, the best threshold is mostly chance
_FEWEST_POSITIVES = 30  # with fewer, it is mostly chance if no threshold does better
# The kinds of finding that are about the model. All others cast doubt on the data or the set-up.
_OF_THE_MODEL = ("alarm", "shift", "below_reference", "projected_decay", "not_enough_data")
_CHECKS = {
    "no_better_than_chance": "Check the model's scores",
    "threshold_outside_scores": "Check the threshold first",
    "outcomes_hidden": "Say what became of the flagged rows",
}


class _Step(NamedTuple):
    """A piece of advice. It has no headline if it is too weak to lead the card."""

    headline: str | None
    sentence: str


def next_step(
    report: Report, incident: Incident | None, *, is_live: bool = False
) -> tuple[str, list[str]]:
    """Return the headline of the most pressing step, and a sentence for each step."""
    incident = incident if incident and incident.status == "open" else None
    headline, sentences = _steps(report, incident)
    if incident and not wording.policies(report):
        place = 1 if headline.startswith(_FIND_THE_CAUSE) else len(sentences)
        means = "Accepting the incident, on its card," if is_live else f"--accept {incident.id}"
        sentences.insert(place, f"{means} makes this level the new normal.")
    return headline, sentences


def _steps(report: Report, incident: Incident | None) -> tuple[str, list[str]]:
    """Return a headline and sentences. The early cases leave no room for other advice."""
    doubts = [
        finding
        for finding in report.health.findings
        if finding.kind not in _OF_THE_MODEL and not wording.is_about_blocks(report, finding)
    ]
    is_mostly_silent = report.rows.labels_read and report.rows.unlabelled > report.rows.scored
    if doubts and not (is_mostly_silent and doubts[0].kind == "no_better_than_chance"):
        findings = "findings" if len(doubts) > 1 else "finding"
        headline = _CHECKS.get(doubts[0].kind, "Check the data first")
        return headline, [f"See the {findings} at the top."]
    if wording.policies(report) and report.overall.n:
        name, sentences = policies.verdict(report)
        return f"The cheapest policy is {name}", sentences
    if is_mostly_silent:  # the labelled rows are then no fair sample, to advise by
        words = "Most rows have no label: if that means negative, set the silence to negative."
        causes = (text.sentence(step.sentence) for step in _cause(report, incident))
        return "Say what a missing label means", [words, *causes]
    if math.isnan(report.overall.roc_auc):
        return "Wait for labels", ["It takes labelled rows of both classes to judge a model."]
    if report.health.status == "unknown":
        return "Wait for more labelled rows", ["They are too few to decide anything by."]
    steps = [*_challenger(report), *_cause(report, incident)]
    steps += [*_maturity(report), *_threshold(report), *_holdout(report)]
    if not any(step.headline for step in steps):
        steps += _too_little_to_judge(report)
    steps.sort(key=lambda step: step.headline is None)
    nothing = (
        "No step is known to help" if wording.lacks_recall(report) else "Nothing is called for"
    )
    headline = next((step.headline for step in steps if step.headline), nothing)
    return headline, [text.sentence(step.sentence) for step in steps]


def _cause(report: Report, incident: Incident | None) -> Iterator[_Step]:
    """Yield where to look for the cause of an open incident, a decay or a shift, if any."""
    if incident:
        where = incidents.place(report, incident)
        if incident.explanation and incident.explanation.slices:
            where = f" in {explanations.place(incident.explanation.slices[0])}"
        yield _Step(_FIND_THE_CAUSE + where, kind_named(incident.kind).advice(True))
    elif any(wording.has_finding(report, kind) for kind in ("projected_decay", "below_reference")):
        yield _Step(_FIND_THE_CAUSE, "Look among the newest mistakes for a new kind of positive.")
    elif wording.has_finding(report, "shift"):
        words = "Labels will show whether it has done any harm."
        if wording.has_blocks(report):
            words = "Check who is being blocked, as no label will show that."
        yield _Step("Find what shifted", words)


def _maturity(report: Report) -> Iterator[_Step]:
    if wording.lacks_maturity(report):
        words = "Set a maturity, so that young rows are marked as provisional and get a nowcast."
        yield from (_Step("Say how long labels take", said) for said in (words, NEEDS_NEW_STATE))


def _holdout(report: Report) -> Iterator[_Step]:
    if wording.lacks_recall(report) and report.hidden and not report.hidden.holdout_rows:
        yield from (_Step("Consider a hold-out", words) for words in blocked.plan(report))


def _challenger(report: Report) -> Iterator[_Step]:
    """Yield a step on the cheapest challenger, with a headline if it clearly beats the champion."""
    if report.hidden and wording.lacks_recall(report):
        for name in list(report.hidden.challengers)[:1]:
            yield _Step(None, blocked.challenger(report, name))
    for name, comparison in _cheapest_first(report)[:1]:
        is_better = comparison.cost_difference_interval[1] < 0
        headline = "Try the challenger"
        if name != "challenger":
            headline += f" {text.name(name)}"
        yield _Step(headline if is_better else None, _at_equal_alerts(report, name, comparison))


def _threshold(report: Report) -> Iterator[_Step]:
    """Yield a step on the threshold that would have cost least, if the rows can tell."""
    if not (tuning := report.tuning):
        return
    best, in_use, is_blind = tuning.cheapest, tuning.in_use, wording.lacks_recall(report)
    if (saved := in_use.total_cost - best.total_cost) <= _WORTH_A_TRY * abs(in_use.total_cost):
        which = "lower" if is_blind else "other"
        yield _Step(None, f"No {which} threshold would have done much better.")
        return
    if tuning.saving_interval[0] <= 0:
        yield _Step(None, "The hold-out does not show that another threshold would do better.")
        return
    flags_less = best.confusion.flag_rate < in_use.confusion.flag_rate
    if flags_less and not report.settings.cost and in_use.confusion.prevalence < _RARE:
        words = (
            "Without prices a miss counts no more than a wrong flag, so no threshold is advised."
        )
        yield _Step("Say what mistakes cost", words)
        return
    choice = "flagging nothing"
    if best.threshold != math.inf:
        curve = report.mature_curve if tuning.mature_only else None
        shown = text.significant(best.threshold) if tuning.version else None
        choice = f"a threshold of {shown or wording.threshold(report, best.threshold, curve)}"
    positive, negative = _mean_weights(report)
    counted = round if max(positive, negative) >= 1 else float  # light rows would round to nothing
    gain = f"saved {text.rough(saved)}"
    if not report.settings.cost:
        gain = f"made {text.plural(counted(saved), 'fewer mistake')}"
    rows = "on mature rows" if tuning.mature_only else "over all rows"
    if tuning.version:
        rows += f" of version {text.name(tuning.version)}"
    new, old = (counted(point.confusion.tp + point.confusion.fp) for point in (best, in_use))
    alerts = f"{text.plural(new, 'alert')} in place of {text.count(old)}"
    if is_blind or (tuning.version and wording.has_blocks(report)):
        alerts = text.plural(new - old, "more alert")
    words = f"In hindsight, {choice} would have {gain} {rows}, with {alerts}"
    if in_use.confusion.fn / positive + in_use.confusion.fp / negative >= _FEWEST_MISTAKES:
        yield _Step(f"Consider {choice}", f"{words}.")
    else:
        yield _Step(None, f"{words}, but that rests on too few mistakes.")


def _too_little_to_judge(report: Report) -> Iterator[_Step]:
    """Yield why the rows cannot vouch for the threshold, lest no advice pass for approval."""
    tuning, fewest = report.tuning, _FEWEST_POSITIVES * _mean_weights(report)[0]
    subject = "the version in use" if len(report.versions) > 1 else "the model"
    if not tuning and report.overall.confusion.reviewed and report.settings.on_flag != "review":
        yield _Step(None, "The threshold is not judged, as no single one stands for the reviews.")
    elif wording.awaits_labels(report) and not (tuning and tuning.mature_only):
        words = f"The rows of {subject} are too young to judge its threshold by."
        yield _Step(_WAIT_FOR_LABELS, words)
    elif tuning and tuning.in_use.confusion.tp + tuning.in_use.confusion.fn < fewest:
        words = f"The rows of {subject} have too few positives to judge its threshold by."
        yield _Step(_WAIT_FOR_LABELS, words)


def _mean_weights(report: Report) -> tuple[float, float]:
    """Return the mean weight of a positive and of a negative, as evidence counts in rows."""
    overall, cells = report.overall, report.overall.confusion
    positive = (cells.tp + cells.fn) / max(overall.positives, 1)
    negative = (cells.tn + cells.fp) / max(overall.n - overall.positives, 1)
    return positive or 1.0, negative or 1.0


def _cheapest_first(report: Report) -> list[tuple[str, EqualAlerts]]:
    """Return each challenger's name and comparison at the champion's number of alerts."""
    comparisons = [
        (name, model.at_equal_alerts)
        for name, model in report.models.items()
        if model.at_equal_alerts
    ]
    return sorted(comparisons, key=lambda pair: pair[1].cost_difference)


def contest(report: Report) -> str:
    """Return a paragraph on how the challengers compare with the champion in cost and ROC-AUC."""
    sentences = [f"The champion is {wording.champion(report)}."]
    if wording.lacks_recall(report):
        sentences.append(
            "Its flagged rows have no outcomes, and leaving them out favours any challenger, so "
            "these figures do not show which model is better."
        )
    for name, comparison in _cheapest_first(report)[:_CHALLENGERS_NAMED]:
        sentences.append(_at_equal_alerts(report, name, comparison))
    standings: dict[str, list[str]] = {}
    for name, model in report.models.items():
        if model.difference:
            standing = _standing(*model.difference.roc_auc_interval)
            standings.setdefault(standing, []).append(text.name(name))
    for standing, names in standings.items():
        sentences.append(f"{standing} in ROC-AUC: {text.listed(names)}.")
    return text.sentence(" ".join(sentences))


def _standing(low: float, high: float) -> str:
    """Return the verdict on a challenger whose lead in ROC-AUC has this interval."""
    if math.isnan(low):
        return "Too few rows to compare"
    if low > 0:
        return "Better"
    return "Worse" if high < 0 else "Not clearly different"


def _at_equal_alerts(report: Report, name: str, comparison: EqualAlerts) -> str:
    """Return a sentence on a challenger's cost when it raises as many alerts as the champion."""
    rows = " on mature rows" if comparison.mature_only else ""
    flag_rate = comparison.confusion.flag_rate
    champions_rate = comparison.champion.confusion.flag_rate
    if not champions_rate:
        return f"There are no alerts{rows} at which to compare {text.name(name)}."
    gap, (low, high) = comparison.cost_difference, comparison.cost_difference_interval
    if not gap:
        outcome = "does no differently"
    elif report.settings.cost:
        outcome = f"costs {text.rough(abs(gap))} {'more' if gap > 0 else 'less'}"
    else:
        number = wording.count_writer(report)(abs(gap))
        noun = "mistake" if number == "1" else "mistakes"
        outcome = f"makes {number} {'more' if gap > 0 else 'fewer'} {noun}"
    if gap and not (low > 0 or high < 0):
        outcome += ", which may be chance"
    if flag_rate < _NEARLY_AS_MANY * champions_rate:
        share = flag_rate / champions_rate
        outcome += f", but its tied scores let it raise only {share:.0%} as many"
    return f"At as many alerts{rows}, {text.name(name)} {outcome}."

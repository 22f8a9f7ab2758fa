"""What to do next: mend the data, find a cause, or try a challenger, a threshold or a policy."""

import math
from collections.abc import Iterator

from streameval.evaluation.snapshot import Snapshot
from streameval.judging import kind_named
from streameval.judging.incidents import Incident
from streameval.metrics.curve import OperatingPoint
from streameval.monitoring.report import NEEDS_NEW_STATE, EqualAlerts, Report
from streameval.render import explanations, incidents, policies, text, wording

_CHALLENGERS_NAMED = 2
_NEARLY_AS_MANY = 0.95
_WORTH_A_TRY = 0.1  # the share of the cost that another threshold must save
_FEWEST_MISTAKES = 30  # or the best threshold is mostly chance
# The findings that trust the data.
_OF_THE_MODEL = ("alarm", "shift", "below_reference", "projected_decay", "not_enough_data")
_CHECKS = {
    "no_better_than_chance": "Check the model's scores",
    "threshold_outside_scores": "Check the threshold first",
}

_Step = tuple[str | None, str]  # a headline, if it is worth one, and a sentence


def next_step(report: Report, incident: Incident | None) -> tuple[str, list[str]]:
    """Return the headline of the most pressing step, and a sentence for each step."""
    incident = incident if incident and incident.status == "open" else None
    headline, sentences = _steps(report, incident)
    if incident and not wording.policies(report):
        sentences.append(f"--accept {incident.id} makes this level the new normal.")
    return headline, sentences


def _steps(report: Report, incident: Incident | None) -> tuple[str, list[str]]:
    if doubts := [it for it in report.health.findings if it.kind not in _OF_THE_MODEL]:
        first = _CHECKS.get(doubts[0].kind, "Check the data first")
        return first, [
            "See the findings at the top." if doubts[1:] else "See the finding at the top."
        ]
    if wording.policies(report) and report.overall.n:
        name, sentences = policies.verdict(report)
        return f"The cheapest policy is {name}", sentences
    if math.isnan(report.overall.roc_auc):
        return "Wait for labels", ["It takes labelled rows of both classes to judge a model."]
    if report.health.status == "unknown":
        return "Wait for more labelled rows", ["They are too few to decide anything by."]
    steps = [*_challenger(report), *_cause(report, incident)]
    if report.rows.labels_read and report.rows.unlabelled > report.rows.scored:
        words = "Most rows have no label. If that means negative, set the silence to negative."
        steps.insert(0, ("Say what a missing label means", words))
    else:
        steps += [*_maturity(report), *_threshold(report)]
    steps.sort(key=lambda it: it[0] is None)
    headline = next((it for it, _ in steps if it), "Nothing is called for")
    return headline, [text.sentence(it) for _, it in steps]


def _cause(report: Report, incident: Incident | None) -> Iterator[_Step]:
    if incident:
        where, told = incidents.place(report, incident), incident.explanation
        if told and told.slices:
            where = f" in {explanations.place(told.slices[0])}"
        yield f"Find the cause{where}", kind_named(incident.kind).advice(True)
    elif any(wording.has_finding(report, kind) for kind in ("projected_decay", "below_reference")):
        yield "Find the cause", "Look among the newest mistakes for a new kind of positive."
    elif wording.has_finding(report, "shift"):
        yield "Find what shifted", "Labels will show whether it has done any harm."


def _maturity(report: Report) -> Iterator[_Step]:
    if wording.lacks_maturity(report):
        words = "Set a maturity, so that young rows are marked as provisional and get a nowcast."
        yield "Say how long labels take", f"{words} {NEEDS_NEW_STATE}"


def _challenger(report: Report) -> Iterator[_Step]:
    """The one that costs least at equal alerts."""
    for name, fair in _cheapest_first(report)[:1]:
        is_better = fair.cost_difference_interval[1] < 0
        headline = "Try the challenger" + f" {text.name(name)}" * (name != "challenger")
        yield headline if is_better else None, _at_equal_alerts(report, name, fair)


def _threshold(report: Report) -> Iterator[_Step]:
    """The slider's cheapest. Young rows favour flagging less, so only mature ones can advise it."""
    figures, rows = report.overall, " over all rows"
    in_use: Snapshot | OperatingPoint = figures
    if has_moved := bool(wording.threshold_change(report)):  # the rows' own cost is of old ones
        in_use = report.curve.at_threshold(report.settings.threshold)
    is_young = wording.awaits_labels(report) or wording.lacks_maturity(report)
    if (
        is_young
        and figures.cheapest
        and figures.cheapest.confusion.flag_rate < in_use.confusion.flag_rate
    ):
        if has_moved or not report.mature:
            return
        figures = in_use = report.mature
        rows = " on mature rows"
    best, now, is_priced = figures.cheapest, in_use.total_cost, bool(report.settings.cost)
    if not best or (saved := now - best.total_cost) <= _WORTH_A_TRY * abs(now):
        yield None, "No other threshold would have done much better."
        return
    choice = f"a threshold of {wording.threshold(report, best.threshold)}"
    choice = "flagging nothing" if best.threshold == math.inf else choice
    gain = (
        f"saved {text.rough(saved)}" if is_priced else f"made {text.plural(saved, 'fewer mistake')}"
    )
    new, old = (it.confusion.tp + it.confusion.fp for it in (best, in_use))
    alerts = f"{text.plural(new, 'alert')} in place of {text.count(old)}"
    words = f"In hindsight, {choice} would have {gain}{rows}, with {alerts}."
    is_telling = figures.confusion.fp + figures.confusion.fn >= _FEWEST_MISTAKES
    yield f"Consider {choice}" if is_telling else None, words


def _cheapest_first(report: Report) -> list[tuple[str, EqualAlerts]]:
    fair = [(name, it.at_equal_alerts) for name, it in report.models.items() if it.at_equal_alerts]
    return sorted(fair, key=lambda pair: pair[1].cost_difference)


def contest(report: Report) -> str:
    """How the challengers stand against the champion."""
    standings: dict[str, list[str]] = {}
    for name, model in report.models.items():
        if model.difference:
            low, high = model.difference.roc_auc_interval
            standing = "Better" if low > 0 else "Worse" if high < 0 else "Not clearly different"
            standing = "Too few rows to compare" if math.isnan(low) else standing
            standings.setdefault(standing, []).append(text.name(name))
    sentences = [
        f"{standing} in ROC-AUC: {text.listed(names)}." for standing, names in standings.items()
    ]
    leads = [_at_equal_alerts(report, *it) for it in _cheapest_first(report)[:_CHALLENGERS_NAMED]]
    words = [f"The champion is {wording.champion(report)}.", *leads, *sentences]
    return text.sentence(" ".join(words))


def _at_equal_alerts(report: Report, name: str, fair: EqualAlerts) -> str:
    gap, (low, high) = fair.cost_difference, fair.cost_difference_interval
    if report.settings.cost:
        outcome = f"costs {text.rough(abs(gap))} {'more' if gap > 0 else 'less'}"
    else:
        outcome = "makes " + text.plural(abs(gap), "more mistake" if gap > 0 else "fewer mistake")
    outcome = outcome if gap else "does no differently"
    outcome += ", which may be chance" * bool(gap and not (low > 0 or high < 0))
    ours, theirs = (it.confusion.flag_rate for it in (fair, fair.champion))
    if ours < _NEARLY_AS_MANY * theirs:
        outcome += f", but its tied scores let it raise only {ours / theirs:.0%} as many"
    rows = " on mature rows" * fair.mature_only
    if not theirs:
        return f"There are no alerts{rows} at which to compare {text.name(name)}."
    return f"At as many alerts{rows}, {text.name(name)} {outcome}."

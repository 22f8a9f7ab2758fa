"""A backtest's health: the monitor's, but about the thresholds that the policies really use."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

from streameval.errors import Message, keyword, show
from streameval.judging import Alarm
from streameval.metrics.numeric import Floats
from streameval.monitoring.health import alarm_findings
from streameval.monitoring.report import Finding, Health, Report
from streameval.replay.decisions import ALLOW, BLOCK, Decisions
from streameval.replay.policy import Policy

_OUTSIDE = "threshold_outside_scores"
_SOME_ROWS = 20


def with_health(
    report: Report,
    policies: Mapping[str, Policy],
    columns: Mapping[str, Floats],
    decisions: Mapping[str, Decisions],
) -> Report:
    """The report with each policy's thresholds checked. `columns` are the scores in the log."""
    alarms = _once_each(report.alarms, next(iter(policies)))
    findings = list(alarm_findings(alarms))
    findings += (it for it in report.health.findings if it.kind not in ("alarm", _OUTSIDE))
    for name, policy in policies.items() if report.overall.n >= _SOME_ROWS else ():
        doubts = _doubts(name, policy, columns[name], decisions[name], report.settings.threshold)
        findings += (Finding(_OUTSIDE, "warning", words) for words in doubts)
    return replace(report, alarms=alarms, health=Health().plus(findings))


def _once_each(alarms: tuple[Alarm, ...], first: str) -> tuple[Alarm, ...]:
    """Policies that share a score raise the same alarm. It is kept once, as the first's if any."""
    kept: dict[object, Alarm] = {}
    for it in sorted(alarms, key=lambda it: it.model not in (None, first)):
        facts = it.kind, it.segment, it.row, it.onset_row, it.end_row, it.before, it.after
        kept.setdefault(facts, it)
    return tuple(it for it in alarms if it in kept.values())


def _doubts(
    name: str, policy: Policy, score: Floats, decisions: Decisions, start: float
) -> Iterator[str]:
    """An infinite threshold is meant, and so is a block beyond the scores beside a review."""
    low, high = score.min(), score.max()
    scores = f"as the scores run from {low:g} to {high:g}"
    if policy.is_fitted:
        if low < high and math.isfinite(start) and not low < start <= high:
            yield Message(
                f"Until its first fit the policy {show(name)} uses the run's threshold, {start:g}, "
                f"which flags {'every' if start <= low else 'no'} row, {scores}. That distorts its "
                "cost: pass the one in use as ", keyword("threshold"), ".",
            )  # fmt: skip
    elif (block := policy.rules()[0]) and low < high and math.isfinite(float(block)):
        blocks_all = (decisions.action == BLOCK).all()
        if blocks_all or (decisions.action == ALLOW).all():
            yield (
                f"The policy {show(name)} {'blocks' if blocks_all else 'allows'} every row, "
                f"{scores}. Check its block, {block}; if that is meant, make it "
                f"{'-inf' if blocks_all else 'inf'}."
            )

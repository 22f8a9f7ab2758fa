"""A backtest's health: the monitor's, corrected for its models being policies.

The monitor checks the run's one threshold against the scores, but each policy has its own. It also
watches each policy as a model, so policies of one score would raise the same alarm several times.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

from streameval.errors import Message, keyword, show
from streameval.judging import Alarm
from streameval.judging.incidents import Incident
from streameval.metrics.numeric import Floats
from streameval.monitoring.health import alarm_findings
from streameval.monitoring.report import Finding, Report
from streameval.replay.decisions import ALLOW, BLOCK, Decisions
from streameval.replay.policy import Policy

_OUTSIDE = "threshold_outside_scores"
_FEWEST_ROWS = 20  # with fewer, every score may well lie on one side of a sound threshold


def with_health(
    report: Report,
    policies: Mapping[str, Policy],
    columns: Mapping[str, Floats],
    decisions: Mapping[str, Decisions],
) -> Report:
    """Return the report with each alarm once, and with each policy's thresholds checked.

    `columns` has each policy's scores as they are in the log.
    """
    report = _once_each(report)
    findings = list(alarm_findings(report.alarms))
    redone = "alarm", _OUTSIDE
    findings += (finding for finding in report.health.findings if finding.kind not in redone)
    if report.overall.n >= _FEWEST_ROWS:
        start = report.settings.threshold
        for name, policy in policies.items():
            warnings = _threshold_warnings(name, policy, columns[name], decisions[name], start)
            findings += (Finding(_OUTSIDE, "warning", words) for words in warnings)
    return replace(report, health=replace(report.health, findings=()).plus(findings))


def _once_each(report: Report) -> Report:
    """Return the report without the alarms and incidents that policies of one score repeat.

    Each is kept as that of the earliest such policy. The other alarms of a repeated incident, such
    as that of its own cost, join the one that is kept. An open one never joins one that has ended.
    """
    order = {name: place for place, name in enumerate([None, *report.models])}
    first_with: dict[object, Alarm] = {}
    original_of = {}
    for alarm in sorted(report.alarms, key=lambda alarm: order[alarm.model]):
        span = alarm.onset_row, alarm.row, alarm.end_row
        facts = alarm.kind, alarm.dimension, alarm.segment, span, alarm.before, alarm.after
        original_of[alarm.id] = first_with.setdefault(facts, alarm)

    kept: dict[str | None, Incident] = {}
    for incident in sorted(report.incidents, key=lambda incident: order[incident.model]):
        own = tuple(id for id in incident.alarms if original_of[id].id == id)
        host = kept.get(original_of[incident.alarms[0]].incident)
        if host and (host.status == "open" or incident.status != "open"):
            kept[host.id] = replace(host, alarms=host.alarms + own)
        elif own:
            kept[incident.id] = replace(incident, alarms=own)

    incident_of = {id: incident.id for incident in kept.values() for id in incident.alarms}
    alarms = (
        replace(alarm, incident=incident_of.get(alarm.id))
        for alarm in report.alarms
        if original_of[alarm.id] is alarm
    )
    incidents = (kept[incident.id] for incident in report.incidents if incident.id in kept)
    return replace(report, alarms=tuple(alarms), incidents=tuple(incidents))


def _threshold_warnings(
    name: str, policy: Policy, score: Floats, decisions: Decisions, start: float
) -> Iterator[str]:
    """Yield a warning if a policy's threshold lies outside the scores, likely by mistake.

    `start` is the run's threshold, which a fitted policy uses at first. An infinite threshold is
    taken to be meant, and so is a block above all scores if some rows go to review.
    """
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

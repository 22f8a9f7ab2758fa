"""A backtest's health: the monitor's, corrected for its models being policies.

The monitor checks the run's one threshold against the scores, but each policy has its own. It also
watches each policy as a model, so policies of one score would raise the same alarm several times.
The backtest hands both corrections in before its report is built.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

from streameval.judging import Alarm
from streameval.judging.incidents import Incident
from streameval.replay.decisions import ALLOW, BLOCK, PolicyRun
from streameval.report.report import Finding
from streameval.report.results import Results


def once_each(results: Results) -> Results:
    """Return the results without the alarms and incidents that policies of one score repeat.

    Each is kept as that of the earliest such policy. The other alarms of a repeated incident, such
    as that of its own cost, join the one that is kept. An open one never joins one that has ended.
    """
    order = {name: place for place, name in enumerate([None, *results.models])}
    first_with: dict[object, Alarm] = {}
    original_of = {}
    for alarm in sorted(results.alarms, key=lambda alarm: order[alarm.model]):
        span = alarm.onset_row, alarm.row, alarm.end_row
        facts = alarm.kind, alarm.dimension, alarm.segment, span, alarm.before, alarm.after
        original_of[alarm.id] = first_with.setdefault(facts, alarm)

    kept: dict[str | None, Incident] = {}
    for incident in sorted(results.incidents, key=lambda incident: order[incident.model]):
        own = tuple(id for id in incident.alarms if original_of[id].id == id)
        host = kept.get(original_of[incident.alarms[0]].incident)
        if host and (host.status == "open" or incident.status != "open"):
            kept[host.id] = replace(host, alarms=host.alarms + own)
        elif own:
            kept[incident.id] = replace(incident, alarms=own)

    incident_of = {id: incident.id for incident in kept.values() for id in incident.alarms}
    alarms = (
        replace(alarm, incident=incident_of.get(alarm.id))
        for alarm in results.alarms
        if original_of[alarm.id] is alarm
    )
    incidents = (kept[incident.id] for incident in results.incidents if incident.id in kept)
    return replace(results, alarms=tuple(alarms), incidents=tuple(incidents))


def threshold_findings(name: str, run: PolicyRun, start: float) -> Iterator[Finding]:
    """Yield a warning if a policy's threshold lies outside the scores, likely by mistake.

    `start` is the run's threshold, which a fitted policy uses at first. An infinite threshold is
    taken to be meant, and so is a block above all scores if some rows go to review.
    """
    policy, low, high = run.policy, run.low, run.high
    if policy.is_fitted:
        if low < high and math.isfinite(start) and not low < start <= high:
            yield Finding.of(
                "threshold_outside_scores.before_fit", policy=name, threshold=start,
                flags_all=start <= low, low=low, high=high,
            )  # fmt: skip
    elif (block := policy.rules()[0]) and low < high and math.isfinite(float(block)):
        blocks_all = run.taken[BLOCK] == run.taken.sum()
        if blocks_all or run.taken[ALLOW] == run.taken.sum():
            yield Finding.of(
                "threshold_outside_scores.policy", policy=name, threshold=block,
                flags_all=blocks_all, low=low, high=high,
            )  # fmt: skip

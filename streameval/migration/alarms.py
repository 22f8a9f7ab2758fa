"""The alarms of a format 2 state, as the records that a judge keeps."""

import hashlib
from collections.abc import Iterator

from streameval.judging.alarm import AlarmRecord, Scope
from streameval.judging.kinds import kind_named
from streameval.state import State

_MOST_ALARMS, _MOST_RHYTHMS = 250, 1_000  # the records that format 2 kept of each kind


def records_of(
    stream: State, scope: Scope, model: str | None, segment: str | None, *, is_timed: bool
) -> Iterator[AlarmRecord]:
    """Yield the alarms that a stream showed, with their ids, which rest on the two names."""

    def place(old: State, edge: str) -> int:
        """Return the place of an alarm's onset or end, or with "" that of its raising."""
        return int(old[f"{edge}time"] if is_timed else old[f"{edge}row"] + (edge != "onset_"))

    for name, alarms in _shown(stream).items():
        kind = kind_named(name)
        for old in alarms:
            identity = old.get("kind", name), model if kind.per_model else None, segment, old["row"]
            rows = old["onset_row"], old["row"], old["end_row"]
            yield AlarmRecord(
                kind=kind,
                scope=scope,
                onset=place(old, "onset_"),
                raised=place(old, ""),
                window=0,
                step=0,
                before=old["before"],
                after=old["after"],
                cut=old["cut"],
                at_equal_age=old["at_equal_label_age"],
                end=place(old, "end_") if old["ended_by"] else None,
                ended_by=old["ended_by"],
                id=hashlib.sha256(ascii(identity).encode()).hexdigest()[:12],
                rows=rows if old["ended_by"] else rows[:2],
            )


def _shown(stream: State) -> dict[str, list[State]]:
    """Return the alarms that users saw, by kind. Only the last of a kind can be active."""
    stored = {name: kind["alarms"] for name, kind in stream["labels"]["detectors"].items()}
    stored |= {name: kind["detector"]["alarms"] for name, kind in stream["scores"].items()}
    shown = {name: list(filter(_is_alarm, alarms)) for name, alarms in stored.items()}
    scores = shown["scores"]
    scores += _untold(shown.pop("top_scores", []), stored["scores"], stored.get("prevalence", []))
    scores.sort(key=lambda alarm: (alarm["ended_by"] is None, alarm["row"]))
    if len(scores) > 1 and scores[-2]["ended_by"] is None:
        scores[-2] = _taken_over(*scores[-2:])
    return shown


def _untold(top: list[State], scores: list[State], prevalence: list[State]) -> Iterator[State]:
    """Yield the rises of the top scores that no other kind had seen first.

    Format 2 watched these apart, and showed them as `scores` alarms.
    """
    remembered_from = max(map(_remembered_from, (scores, prevalence)))
    for alarm in top:
        is_told = any(
            other["end_row"] is None or other["end_row"] >= alarm["onset_row"]
            for other in (*scores, *prevalence)
            if other["row"] <= alarm["row"]
        )
        if is_told or alarm["after"] <= alarm["before"] or alarm["row"] < remembered_from:
            continue
        later = next((other for other in scores if other["row"] > alarm["row"]), None)
        end = alarm["end_row"]
        if later and _is_alarm(later) and (end is None or later["row"] < end):
            yield _taken_over(alarm, later) | {"kind": "top_scores"}
        else:
            yield alarm | {"kind": "top_scores"}


def _remembered_from(records: list[State]) -> int:
    """Return the row from which none of a kind's records had been dropped."""
    alarms = [record["row"] for record in records if _is_alarm(record)]
    rhythms = [record["row"] for record in records if not _is_alarm(record)]
    kept = (alarms, _MOST_ALARMS), (rhythms, _MOST_RHYTHMS)
    return max((rows[0] for rows, most in kept if len(rows) >= most), default=0)


def _is_alarm(record: State) -> bool:
    """Return False for a change that was only the week's rhythm."""
    return record.get("usual_until") is None


def _taken_over(alarm: State, later: State) -> State:
    end = {"end_row": later["row"], "end_time": later["time"], "ended_by": "further change"}
    return alarm | end

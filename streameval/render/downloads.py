"""The way from a page to the rows behind it: the mistakes of an incident, or of one of its slices.

The live page fetches them from the service. A page in a file holds no ids, so it gives the command
or the line of Python that writes them.
"""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from urllib.parse import urlencode

from streameval.explain import Explanation
from streameval.judging import Alarm
from streameval.judging.incidents import Incident
from streameval.render import explanations, incidents, text
from streameval.report.report import Report

_MOST_SLICES = 5


@dataclass(frozen=True)
class Download:
    """Some mistakes: those `where` the rows are, in the span that `option` and its `value` give."""

    option: str  # "incident" or "since"
    value: str
    where: Mapping[str, str]

    @property
    def label(self) -> str:
        return f"Mistakes in {explanations.place(self.where)}" if self.where else "All its mistakes"

    @property
    def file_name(self) -> str:
        words = "-".join(["mistakes", self.value, *self.where.values()])
        return re.sub(r"\W+", "-", words)[:60].strip("-") + ".csv"

    @property
    def address(self) -> str:
        return f"v1/mistakes?{urlencode(self._arguments)}"

    def line(self, command: Sequence[str]) -> str:
        """Return the line for a shell that adds to `command` or, with none, the line of Python."""
        if not command:
            where = f", where={dict(self.where)!r}" if self.where else ""
            return f"monitor.mistakes({self.option}={self.value!r}{where})"
        flags = (word for name, value in self._arguments for word in (f"--{name}", value))
        return " ".join(map(_quoted, [*command, "--mistakes", self.file_name, *flags]))

    @property
    def _arguments(self) -> list[tuple[str, str]]:
        segments = (("where", f"{name}={value}") for name, value in self.where.items())
        return [(self.option, self.value), *segments]


def of_event(report: Report, event: Incident | Alarm) -> list[Download]:
    """Return the downloads of all its mistakes, and of each slice that it or its alarms name."""
    if incidents.is_of_challenger(report, event):
        return []
    slices = [group.where for group in event.explanation.slices] if event.explanation else []
    for alarm in report.alarms if event.segment is None else ():
        if alarm.incident == event.id and alarm.dimension and alarm.segment is not None:
            slices.append({alarm.dimension: alarm.segment})
    distinct = list({tuple(where.items()): where for where in slices}.values())
    return [Download("incident", event.id, where) for where in [{}, *distinct[:_MOST_SLICES]]]


def of_explanation(explanation: Explanation | None) -> list[Download]:
    """Return the same for the explanation of a time that the user asked about."""
    if not (explanation and explanation.since):
        return []
    slices = [group.where for group in explanation.slices[:_MOST_SLICES]]
    return [Download("since", explanation.since.isoformat(), where) for where in [{}, *slices]]


def lacking(report: Report, event: Incident | Alarm) -> str:
    """Return a sentence if some or all of its rows cannot be had, or else nothing."""
    if incidents.is_of_challenger(report, event):
        return "Its rows cannot be listed, as only the champion's mistakes are kept."
    retention, newest, onset = report.settings.retention, report.newest_time, event.onset_time
    if not (retention and newest and onset and newest - onset > retention):
        return ""
    return f"Rows are kept for {text.span(retention)}, so those from its start are gone."


def _quoted(word: str) -> str:
    """Return a word for a shell. One with a character that a terminal might obey is spelled out."""
    if word.isprintable():
        return shlex.quote(word)
    return "$'" + "".join(f"\\x{byte:02x}" for byte in os.fsencode(word)) + "'"

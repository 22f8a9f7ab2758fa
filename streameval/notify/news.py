"""News: what has started and what has ended in a report, given what people have been told."""

from collections.abc import Mapping
from dataclasses import replace

from streameval.judging import kind_named
from streameval.judging.incidents import Incident
from streameval.notify import messages
from streameval.notify.messages import Notification
from streameval.report.report import Report

# Each incident has messages of its own, and too little data is nothing to act on.
_UNTOLD = ("alarm", "not_enough_data")
# These are judged afresh from the newest rows, so they may come and go from reading to reading.
_FLICKERING = ("below_reference", "projected_decay", "shift")


class News:
    """The `messages` that a report calls for, and what must be remembered for the next.

    `is_open` says of each subject whether its end is still to be told. A subject is a finding's
    kind or an alarm's id. An incident is told under its own id, unless one of its harm alarms is an
    open subject already. That happens if a late row gives the incident an earlier first alarm, and
    in a state of format 2, which told of each alarm.

    `last_seen` has the number of rows at which each flickering finding was last in a report. It
    ends only when none of those rows is among the newest any more.
    """

    def __init__(
        self,
        report: Report,
        source: str,
        was_open: Mapping[str, bool] | None,
        last_seen: Mapping[str, int],
    ) -> None:
        self._report, self._source, self._was_open = report, source, was_open or {}
        self.messages: list[Notification] = []
        self.is_open: dict[str, bool] = {}
        newest = report.now.start_row if report.now else 0
        self.last_seen = {kind: rows for kind, rows in last_seen.items() if rows > newest}
        harms = {alarm.id for alarm in report.alarms if kind_named(alarm.kind).is_harm}
        for incident in report.incidents:
            if was_open is None and incident.status != "open":
                self.is_open[incident.id] = False  # it was over before anyone listened
            else:
                own_harms = [alarm for alarm in incident.alarms if alarm in harms]
                self._tell_incident(incident, own_harms)
        self._tell_findings()
        self._end_the_rest()

    def _tell_incident(self, incident: Incident, harms: list[str]) -> None:
        """Add the messages for an incident's start and its end, unless they were told before.

        `harms` are the ids of its alarms of harm, under any of which it may have been told.
        """
        told = [alarm for alarm in harms if alarm in self._was_open]
        subjects = [alarm for alarm in told if self._was_open[alarm]]
        is_open = incident.status == "open"
        if not subjects and (is_open or not told):
            subjects = [incident.id]
            self.messages.append(messages.of_incident(self._report, incident, self._source, "open"))
        self.is_open |= dict.fromkeys(told, False) | dict.fromkeys(subjects, is_open)
        if subjects and not is_open:
            end = messages.of_incident(self._report, incident, self._source, incident.status)
            self.messages += [replace(end, subject=subject) for subject in subjects]

    def _tell_findings(self) -> None:
        """Add a message for each kind of finding that is new, and keep the others open.

        A shift is not told if one of its alarms is an open subject already.
        """
        report = self._report
        told_shifts = [
            alarm.id
            for alarm in report.alarms
            if alarm.active and self._was_open.get(alarm.id) and alarm.id not in self.is_open
        ]
        self.is_open |= dict.fromkeys([*told_shifts, *self.last_seen], True)
        for kind, finding in {finding.kind: finding for finding in report.health.findings}.items():
            if kind in _UNTOLD or (kind == "shift" and told_shifts):
                continue
            if not self._was_open.get(kind):
                self.messages.append(messages.of_finding(finding, self._source))
            self.is_open[kind] = True
            if kind in _FLICKERING:
                self.last_seen[kind] = report.rows.scored + report.rows.unlabelled

    def _end_the_rest(self) -> None:
        """Add an end for each subject that was open, and that the report no longer has."""
        for subject, was_open in self._was_open.items():
            if was_open and subject not in self.is_open:
                self.messages.append(messages.of_passing(subject, self._source, self._report))

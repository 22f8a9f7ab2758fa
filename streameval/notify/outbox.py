"""Outbox: what people have been told, and the messages that some receiver has yet to get.

A message is let go once every URL of the current run has had it, so a run with fewer URLs lets go
of what the others still lack.
"""

from collections.abc import Collection, Iterator
from dataclasses import asdict, dataclass, replace
from typing import Self

from streameval.monitoring.report import Report
from streameval.notify import messages
from streameval.notify.messages import Notification
from streameval.state import State

MOST_UNSENT = 1_000  # beyond these the oldest are dropped

# Each alarm has messages of its own, and every new state begins with too little data.
_UNTOLD = ("alarm", "not_enough_data")


@dataclass(frozen=True)
class Unsent:
    """A numbered message, with the fingerprints of the receivers that have had it."""

    number: int
    message: Notification
    sent_to: tuple[str, ...] = ()


@dataclass(frozen=True)
class Outbox:
    """A value: each change gives a new one, which the caller saves.

    `is_open` has each subject that was met, and whether its end is still to be told. It is None
    until the first report.
    """

    is_open: dict[str, bool] | None = None
    unsent: tuple[Unsent, ...] = ()
    count: int = 0  # of the messages ever made

    def after(self, report: Report, source: str) -> Self:
        """With a message for all that has started or ended since the last report."""
        is_open = {alarm.id: alarm.active for alarm in report.alarms}
        is_open |= {it.kind: True for it in report.health.findings if it.kind not in _UNTOLD}
        news = list(self._news(report, source, is_open))
        unsent = (*self.unsent, *(Unsent(n, it) for n, it in enumerate(news, self.count)))
        return type(self)(is_open, unsent[-MOST_UNSENT:], self.count + len(news))

    def without(self, subjects: Collection[str]) -> Self:
        """Without the starts of these acknowledged alarms. An end stays, to resolve an incident."""
        unsent = tuple(
            it for it in self.unsent if it.message.is_end or it.message.subject not in subjects
        )
        return replace(self, unsent=unsent)

    def due_to(self, receiver: str) -> list[Unsent]:
        """The messages that a receiver has yet to get, the oldest first."""
        return [it for it in self.unsent if receiver not in it.sent_to]

    def crossed_off(self, number: int, receiver: str, receivers: Collection[str]) -> Self:
        """After one of the receivers has had a message. One that all have had is let go."""
        marked = (
            replace(it, sent_to=(*it.sent_to, receiver)) if it.number == number else it
            for it in self.unsent
        )
        return replace(self, unsent=tuple(marked)).for_only(receivers)

    def for_only(self, receivers: Collection[str]) -> Self:
        """Without the messages that each of these receivers has had."""
        unsent = tuple(it for it in self.unsent if not set(receivers) <= set(it.sent_to))
        return replace(self, unsent=unsent)

    def _news(self, report: Report, source: str, now: Collection[str]) -> Iterator[Notification]:
        before = self.is_open or {}
        for alarm in report.alarms:
            if self.is_open is None and not alarm.active:
                continue  # it was over before anyone listened
            if alarm.id not in before:
                yield messages.of_alarm(report, alarm, source, has_ended=False)
            if before.get(alarm.id, True) and not alarm.active:
                yield messages.of_alarm(report, alarm, source, has_ended=True)
        for finding in {it.kind: it for it in report.health.findings}.values():
            if finding.kind in now and finding.kind not in before:
                yield messages.of_finding(finding, source)
        for subject, was_open in before.items():
            if was_open and subject not in now:
                yield messages.of_passing(subject, source, report)

    def to_state(self) -> State:
        return asdict(self)

    @classmethod
    def from_state(cls, state: State | None) -> Self:
        if state is None:
            return cls()
        unsent = (
            Unsent(it["number"], Notification(**it["message"]), tuple(it["sent_to"]))
            for it in state["unsent"]
        )
        return cls(state["is_open"], tuple(unsent), state["count"])

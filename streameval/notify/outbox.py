"""Outbox: what people have been told, and the messages that some receiver has yet to get.

A message is let go once every URL of the current run has had it, so a run with fewer URLs lets go
of what the others still lack.
"""

from collections.abc import Collection
from dataclasses import asdict, dataclass, field, replace
from typing import Self

from streameval.monitoring.report import Report
from streameval.notify.messages import Notification
from streameval.notify.news import News
from streameval.state import State

MOST_UNSENT = 1_000  # beyond these the oldest are dropped


@dataclass(frozen=True)
class Unsent:
    """A numbered message, with the fingerprints of the receivers that have had it."""

    number: int
    message: Notification
    sent_to: tuple[str, ...] = ()


@dataclass(frozen=True)
class Outbox:
    """A value: each change gives a new one, which the caller saves.

    `is_open` and `last_seen` are those of News. The first is None until the first report.
    """

    is_open: dict[str, bool] | None = None
    unsent: tuple[Unsent, ...] = ()
    count: int = 0  # of the messages ever made
    last_seen: dict[str, int] = field(default_factory=dict)

    def after(self, report: Report, source: str) -> Self:
        """Return the outbox with a message for all that has started or ended since the last."""
        news = News(report, source, self.is_open, self.last_seen)
        added = [Unsent(*numbered) for numbered in enumerate(news.messages, self.count)]
        unsent = (*self.unsent, *added)[-MOST_UNSENT:]
        return type(self)(news.is_open, unsent, self.count + len(added), news.last_seen)

    def without(self, subjects: Collection[str]) -> Self:
        """Without the starts of these acknowledged incidents. An end stays, to close a page."""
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
        return cls(state["is_open"], tuple(unsent), state["count"], state["last_seen"])

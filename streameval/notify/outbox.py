"""Outbox: what people have been told, and the messages that some receiver has yet to get.

A message is let go once every URL of the current run has had it, so a run with fewer URLs lets go
of what the others still lack.
"""

import secrets
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Self

from streameval.notify.messages import Notification
from streameval.notify.news import News
from streameval.report.report import Report

MOST_UNSENT = 1_000  # beyond these the oldest are dropped


@dataclass(frozen=True)
class Unsent:
    """A numbered message.

    - `sent_to` has the fingerprints of the receivers that have had it, and marks for the single
      addresses of those that have had it in part.
    - `key` is shared by a start and its end, and by no other message of any state.
    - `setbacks` counts, by receiver, the tries after which it had to make way for other messages.
    """

    number: int
    message: Notification
    sent_to: tuple[str, ...] = ()
    key: str = ""
    setbacks: dict[str, int] = field(default_factory=dict)

    def supersedes(self, other: "Unsent") -> bool:
        """Return whether this is a later message about the same page."""
        is_later = self.number > other.number and self.key == other.key
        return is_later and self.message.subject == other.message.subject


@dataclass(frozen=True)
class Attempt:
    """One try at sending a message to a receiver. `marks` are for its `sent_to`.

    It is a setback if only some addresses took the message, or if the receiver's time ran out.
    """

    unsent: Unsent
    receiver: str
    marks: tuple[str, ...]
    is_setback: bool = False

    @property
    def is_taken(self) -> bool:
        return self.receiver in self.marks


@dataclass(frozen=True)
class Outbox:
    """The messages that wait to be sent. Each change gives a new outbox, which the caller saves.

    `is_open` and `last_seen` are those of News. The first is None until the first report. `keys`
    has the key of each open subject.
    """

    is_open: dict[str, bool] | None = None
    unsent: tuple[Unsent, ...] = ()
    count: int = 0  # of the messages ever made
    last_seen: dict[str, int] = field(default_factory=dict)
    keys: dict[str, str] = field(default_factory=dict)

    def after(self, report: Report, source: str) -> Self:
        """Return the outbox with a message for all that has started or ended since the last."""
        news = News(report, source, self.is_open, self.last_seen)
        keys, unsent = dict(self.keys), list(self.unsent)
        for number, message in enumerate(news.messages, self.count):
            if message.is_end:
                key = keys.pop(message.subject, message.subject)
            else:
                key = keys[message.subject] = f"streameval/{message.subject}/{secrets.token_hex(8)}"
            unsent.append(Unsent(number, message, key=key))
        count = self.count + len(news.messages)
        return type(self)(news.is_open, tuple(unsent[-MOST_UNSENT:]), count, news.last_seen, keys)

    def without(self, subjects: Collection[str]) -> Self:
        """Return the outbox without the starts of these acknowledged incidents.

        An end stays, as it may have to close a page.
        """
        kept = (
            unsent
            for unsent in self.unsent
            if unsent.message.is_end or unsent.message.subject not in subjects
        )
        return replace(self, unsent=tuple(kept))

    def due_to(self, receiver: str) -> list[Unsent]:
        """Return the messages that a receiver lacks: the oldest first, and any set back last."""
        due = [unsent for unsent in self.unsent if receiver not in unsent.sent_to]
        due.sort(key=lambda unsent: unsent.setbacks.get(receiver, 0))
        # An end says all that its start did. Once it goes first, the start would open a page anew.
        return [
            unsent
            for place, unsent in enumerate(due)
            if not any(ahead.supersedes(unsent) for ahead in due[:place])
        ]

    def crossed_off(self, attempt: Attempt) -> Self:
        """Return the outbox after a try. Whoever has had an end is never sent its start."""
        tried, receiver, kept = attempt.unsent, attempt.receiver, []
        for unsent in self.unsent:
            if unsent.number == tried.number or tried.supersedes(unsent):
                sent_to = tuple(dict.fromkeys(unsent.sent_to + attempt.marks))
                unsent = replace(unsent, sent_to=sent_to)
            if unsent.number == tried.number and attempt.is_setback:
                count = unsent.setbacks.get(receiver, 0) + 1
                unsent = replace(unsent, setbacks=unsent.setbacks | {receiver: count})
            kept.append(unsent)
        return replace(self, unsent=tuple(kept))

    def for_only(self, receivers: Collection[str]) -> Self:
        """Return the outbox with only the messages that one of these receivers still lacks."""
        kept = (unsent for unsent in self.unsent if not set(receivers) <= set(unsent.sent_to))
        return replace(self, unsent=tuple(kept))

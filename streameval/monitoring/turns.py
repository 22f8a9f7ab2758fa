"""Turns: a lock that threads get in the order in which they ask for it."""

from collections.abc import Callable
from threading import RLock, get_ident
from typing import TypeVar

T = TypeVar("T")


class Turns:
    """A lock with a queue. With none, a thread that asks again at once could keep it for ever.

    Each caller holds a ticket, and waits for that of the caller before it. The tickets only set the
    order. Every lock is held by a `with` of its own, so that Ctrl+C can leave none of them locked.
    """

    def __init__(self) -> None:
        self._lock, self._last_ticket = RLock(), RLock()
        self._holder: int | None = None

    def run(self, work: Callable[[], T]) -> T:
        """Return what the work gives, once it has had its turn. The work may call this again."""
        if self._holder == get_ident():
            with self._lock:
                return work()
        with (ticket := RLock()):
            earlier_ticket, self._last_ticket = self._last_ticket, ticket
            with earlier_ticket, self._lock:
                try:
                    self._holder = get_ident()
                    return work()
                finally:
                    self._holder = None

"""What has been fetched from Kafka's partitions, and the order in which it is stored.

The backlogs are merged by the records' times, so that a partition that lags does not make its rows
late:

    partition 0    09:00  09:02  09:05  09:06
    partition 1    09:01  09:03  (more to fetch)
    stored         09:00  09:01, and then it waits for partition 1
"""

import heapq
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field

from streameval.evaluation.times import HOUR
from streameval.service.ingest import FeedMessage
from streameval.service.store import Offsets

Partition = tuple[str, int]  # a topic, and a number


@dataclass
class Backlog:
    """What has been fetched from a partition and not yet stored, as (time, offset, message)."""

    held: deque[tuple[int, int, FeedMessage]] = field(default_factory=deque)
    is_drained: bool = False  # nothing more is to be had for now
    next: int = -1  # the offset of the first message that is new
    epoch: int | None = None  # the leader epoch of the message before it
    stored: int = -1  # the offset on disk
    stored_epoch: int | None = None
    end: int | None = None  # where the partition last said it had no more
    silence: float = 0.0  # seconds spent waiting for it
    is_paused: bool = False
    overlap: int = 16  # how many offsets before `next` a fetch starts
    is_matched: bool = False  # the fetch has met a message that was read before, or the log's start
    is_lost: bool = False  # the log has changed, and the place to go on from is yet to be found

    def has_read(self, offset: int, epoch: int | None) -> bool:
        """Return whether the message at this offset and leader epoch has been read before.

        A message that took the offset of a lost one has not, and was written under a later leader.
        """
        return offset < self.next and (epoch is None or self.epoch is None or epoch <= self.epoch)

    def is_at(self, end: int) -> bool:
        """Return whether everything before this offset has been fetched."""
        return self.end is not None and max(end, self.next) <= self.end

    def head(self) -> tuple[int, bool, int] | None:
        """Return the rank of its next message, or None if that cannot be told yet.

        A message ranks no later than the next, so one absurd time holds up nothing. An hour's
        labels go before its predictions, which makes long runs of each and expires none early.
        """
        if len(self.held) < (1 if self.is_drained else 2):
            return None
        time = min(self.held[0][0], self.held[min(1, len(self.held) - 1)][0])
        return time // HOUR, self.held[0][2].kind == "predictions", time


def merge(
    backlogs: Iterable[tuple[Partition, Backlog]], most: int
) -> tuple[list[FeedMessage], Offsets]:
    """Take out the messages that no partition can still precede, with the offsets after them."""
    heap, messages, offsets = [], list[FeedMessage](), Offsets()
    for partition, backlog in backlogs:
        if head := backlog.head():
            heap.append((head, partition, backlog))
        elif not backlog.is_drained:
            return messages, offsets
    heapq.heapify(heap)
    while heap and len(messages) < most:
        _, partition, backlog = heap[0]
        _, offset, message = backlog.held.popleft()
        messages.append(message)
        offsets[partition], backlog.stored_epoch = offset + 1, message.epoch
        if head := backlog.head():
            heapq.heapreplace(heap, (head, partition, backlog))
        elif backlog.is_drained:
            heapq.heappop(heap)
        else:
            break
    return messages, offsets

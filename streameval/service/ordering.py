"""Merges Kafka's partitions by time, so that one that lags does not make its rows late."""

import heapq
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field

from streameval.evaluation.times import HOUR
from streameval.service.intake import Message
from streameval.service.store import Offsets

Partition = tuple[str, int]


@dataclass
class Lane:
    """What has been fetched from a partition and not yet stored, as (time, offset, message)."""

    held: deque[tuple[int, int, Message]] = field(default_factory=deque)
    is_drained: bool = False  # nothing more is to be had for now

    def head(self) -> tuple[int, bool, int] | None:
        """The rank of its next message, or None if that cannot be told yet.

        A message ranks no later than the next, so one absurd time holds up nothing. An hour's
        labels go before its predictions, which makes long runs of each and expires none early.
        """
        if len(self.held) < (1 if self.is_drained else 2):
            return None
        time = min(self.held[0][0], self.held[min(1, len(self.held) - 1)][0])
        return time // HOUR, self.held[0][2].kind == "predictions", time


def merge(lanes: Iterable[tuple[Partition, Lane]], most: int) -> tuple[list[Message], Offsets]:
    """Take out the messages that no partition can still precede, with the offsets after them."""
    heap, messages, offsets = [], list[Message](), Offsets()
    for partition, lane in lanes:
        if head := lane.head():
            heap.append((head, partition, lane))
        elif not lane.is_drained:
            return messages, offsets
    heapq.heapify(heap)
    while heap and len(messages) < most:
        _, partition, lane = heap[0]
        _, offset, message = lane.held.popleft()
        messages.append(message)
        offsets[partition] = offset + 1
        if head := lane.head():
            heapq.heapreplace(heap, (head, partition, lane))
        elif lane.is_drained:
            heapq.heappop(heap)
        else:
            break
    return messages, offsets

"""Standard input as a source: JSON Lines, with predictions and labels mixed."""

import os
import select
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from streameval.readers.limits import MAX_LINE, TOO_LONG
from streameval.service.ingest import FeedMessage
from streameval.service.service import Service

_READ = 2**18  # bytes at a time
_MOST_CHANGES = 20  # of kind in one read, before its lines are gathered into longer runs
_STEPS = 1_000  # of the clock in a retention; a label is held back for one at most


def read_pipe(service: Service, descriptor: int = 0) -> None:
    """Store lines as they come, until the input ends or the service stops."""
    count = 0
    for lines in _lines(service, descriptor):
        numbered = enumerate(lines, count + 1)
        messages = [_message(service, line, number) for number, line in numbered if line.strip()]
        count += len(lines)
        if sum(first.kind != second.kind for first, second in pairwise(messages)) > _MOST_CHANGES:
            messages = _in_runs(service, messages)
        if messages:
            service.deliver(service.settings.reader.delivery(messages))
    if count and not service.stopping.is_set():
        service.log("input_ended", lines=count)


def _in_runs(service: Service, messages: list[FeedMessage]) -> list[FeedMessage]:
    """Return the messages in longer runs of one kind, as each change of kind costs a call.

    Labels are moved behind predictions, but only until the clock takes a step. Any longer, and
    their predictions might expire first. It takes two rows to complete a step, so that one absurd
    time does not hide the steps after it.
    """
    is_label = np.array([message.kind == "labels" for message in messages])
    predictions = [message for message in messages if message.kind != "labels"]
    times = service.settings.reader.times("predictions", predictions)
    steps = times // max(1, service.settings.retention // _STEPS)
    completed = np.maximum.accumulate(np.minimum(steps[:-1], steps[1:]))
    begins_run = np.zeros(len(messages), bool)
    begins_run[~is_label] = np.append([True, steps[1] > steps[0]], steps[2:] > completed[:-1])
    return [messages[at] for at in np.lexsort((is_label, begins_run.cumsum())).tolist()]


def _message(service: Service, line: bytes, number: int) -> FeedMessage:
    place = f"standard input, line {number}"
    if len(line) > MAX_LINE:
        return FeedMessage("predictions", place, line, {}, f"the line {TOO_LONG}")
    message = FeedMessage.parse("predictions", place, line)
    is_label = service.settings.reader.is_label(message.record)
    return message._replace(kind="labels") if is_label else message


def _lines(service: Service, descriptor: int) -> Iterator[list[bytes]]:
    """Yield the whole lines of each read. Of one that is too long, only the start is kept."""
    rest = b""
    while not service.stopping.is_set():
        try:
            if os.name == "posix" and not select.select([descriptor], [], [], 0.2)[0]:
                continue
            data = os.read(descriptor, _READ)
        except OSError:  # closed, as nohup leaves it
            data = b""
        if not data:
            yield [rest] if rest else []
            return
        *lines, rest = (rest + data).split(b"\n")
        rest = rest[: MAX_LINE + 1]
        yield lines

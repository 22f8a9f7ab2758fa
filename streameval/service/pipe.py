"""Standard input as a source: JSON Lines, with predictions and labels mixed."""

import os
import select
from collections.abc import Iterator
from itertools import pairwise

from streameval.readers.limits import MAX_LINE, TOO_LONG
from streameval.service.intake import Message
from streameval.service.service import Service

_READ = 2**18
_MOST_CHANGES = 20


def read_pipe(service: Service, descriptor: int = 0) -> None:
    """Store lines as they come, until the input ends or the service stops."""
    count = 0
    for lines in _lines(service, descriptor):
        numbered = enumerate(lines, count + 1)
        messages = [_message(service, line, number) for number, line in numbered if line.strip()]
        count += len(lines)
        if sum(a.kind != b.kind for a, b in pairwise(messages)) > _MOST_CHANGES:
            # Each change of kind costs a call, and a label loses nothing by waiting for one read.
            messages.sort(key=lambda message: message.kind == "labels")
        if messages:
            service.deliver(service.intake.delivery(messages))
    if count and not service.stopping.is_set():
        service.log("input_ended", lines=count)


def _message(service: Service, line: bytes, number: int) -> Message:
    place = f"standard input, line {number}"
    if len(line) > MAX_LINE:
        return Message("predictions", place, line, {}, f"the line {TOO_LONG}")
    message = Message.parse("predictions", place, line)
    is_label = service.intake.is_label(message.record)
    return message._replace(kind="labels") if is_label else message


def _lines(service: Service, descriptor: int) -> Iterator[list[bytes]]:
    """The whole lines of each read. Of one that is too long, only the start is kept."""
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

"""Reading and writing a log's ring, many rows at a time."""

from bisect import bisect_right

import numpy as np

from streameval.sketch.kernel import Log
from streameval.sketch.rows import ROW, Rows


def pieces(log: Log, start: int, stop: int) -> list[Rows]:
    """Views of these rows: one, or two where they wrap around."""
    first = start % max(len(log.rows), 1)
    last = first + max(stop - start, 0)
    if last <= len(log.rows):
        return [log.rows[first:last]]
    return [log.rows[first:], log.rows[: last - len(log.rows)]]


def read(log: Log, start: int, stop: int) -> Rows:
    """These rows, possibly as a view that the next write changes."""
    parts = pieces(log, start, stop)
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def holds(log: Log, row: int) -> bool:
    """Whether this row and all later ones can still be read."""
    return row >= max(log.floor, log.stop - len(log.rows))


def first_after(log: Log, place: int) -> int:
    """The first row with a higher place, in a log that is in order."""
    places, rows = log.rows["place"], range(log.start, log.stop)
    return log.start + bisect_right(rows, place, key=lambda row: places.item(row % len(places)))


def append(log: Log, rows: Rows, most: int) -> None:
    """Write rows at the end, with room to spare for more, up to `most`."""
    needed = log.stop - log.start + len(rows)
    wanted = max(needed, min(needed + max(needed // 4, min(needed, 2**14), 16), most))
    if min(needed + 1, wanted) > log.room or (log.window and 4 * wanted < log.room):
        kept = read(log, log.start, log.stop)
        log.rows = np.empty(wanted + wanted // 8 + 16, ROW)
        log.room, log.floor = wanted, log.start
        _write(log, log.start, kept)
    _write(log, log.stop, rows)
    log.stop += len(rows)


def _write(log: Log, start: int, rows: Rows) -> None:
    for piece in pieces(log, start, start + len(rows)):
        piece[:], rows = rows[: len(piece)], rows[len(piece) :]

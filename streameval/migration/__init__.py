"""Migration: opening what any release has stored. No other part reads an earlier saved state.

    bytes -> format1.py -> format2.py -> today's schema
                            +- gaps.py: the fields that were added since
                            +- alarms.py: the alarms that were stored
                            +- wild_times.py: the clocks that a wild time had moved
                            +- history.py: the nowcast's history, as cells of the triangle

Each translator gives the contents of the next format, so an old file passes through all of them.
folder.py has the rest of a service's folder.
"""

from collections.abc import Iterable
from pathlib import Path

from streameval.migration import format1, format2
from streameval.state import State, conformed, opened, with_pieces

__all__ = ["read"]


def read(data: bytes, source: str, pieces: Iterable[bytes] = ()) -> State:
    """Return a file's contents in today's format, with every field that the schema lists.

    `pieces` are those that a checkpoint keeps apart from its monitor, in the same format.
    """
    with opened(data, source) as (version, contents):
        for piece in pieces:
            with opened(piece, source) as (_, records):
                with_pieces(contents["monitor"], [records["piece"]])
        if version <= 1:
            contents = format1.translate(contents)
        if version <= 2:
            contents = format2.translate(contents, Path(source).name)
        return conformed(contents)

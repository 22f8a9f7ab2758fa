"""A monitor's state in pieces, so that a checkpoint need write only those that have changed."""

from collections.abc import Callable, Iterable
from typing import Any, Literal, NamedTuple

from streameval.state.forms import Form, saved_as
from streameval.state.saving import State


class Piece(NamedTuple):
    """Some records of a monitor's "groups" or "periods", or of its triangle's "blocks".

    They are those of `value`, which never changes. So a piece is as it was for as long as the same
    object stands under its name, and any thread may write it.

    A large piece that a report seldom needs whole has an `outline`: the same records, with their
    figures in place of their scores.
    """

    name: str
    value: object
    field: Literal["groups", "periods", "blocks"]
    records: Callable[[], list[State]]
    outline: Callable[[], list[State]] | None = None

    def to_state(self) -> State:
        return {self.field: self.records()}


def in_pieces(records: Any, assemble: Callable[[Any], Any]) -> Form:
    """Return the form of an attribute that is written as pieces, and so as an empty list here.

    `with_pieces` adds the records to that list. On reading, `assemble` makes the attribute of them.
    """
    return saved_as(records, lambda _: [], assemble)


def with_pieces(monitor: State, pieces: Iterable[State]) -> State:
    """Add the records of these pieces to a monitor's state, and return it."""
    breakdown = monitor["breakdown"]
    for piece in pieces:
        breakdown["groups"] += piece.get("groups", ())
        if blocks := piece.get("blocks"):
            monitor["triangle"]["blocks"] += blocks
        if periods := piece.get("periods"):
            breakdown["periods"]["periods"] += periods
    return monitor

"""Saved states: a written format that is apart from the code's layout.

    object --to_state--> plain data --schema.py checks it--> codec.py --> bytes
    object <-from_state- plain data <-schema.py fills defaults- codec.py <- bytes

The classes choose what to write, and `schema` says what a file holds. Neither a class's name nor an
attribute's appears in a file. Files of earlier formats are read by `streameval.migration`.
"""

from streameval.state.codec import (
    StrPath,
    remove_leftovers,
    sync_folder,
    version_of,
    write_atomically,
)
from streameval.state.locking import lock
from streameval.state.names import SavedNames
from streameval.state.pieces import Piece, with_pieces
from streameval.state.saving import (
    Saveable,
    State,
    conformed,
    dumps,
    loads,
    object_in,
    opened,
    read,
    restore,
    write,
)
from streameval.state.sqlite import is_database

__all__ = [
    "Piece",
    "Saveable",
    "SavedNames",
    "State",
    "StrPath",
    "conformed",
    "dumps",
    "is_database",
    "loads",
    "lock",
    "object_in",
    "opened",
    "read",
    "remove_leftovers",
    "restore",
    "sync_folder",
    "version_of",
    "with_pieces",
    "write",
    "write_atomically",
]

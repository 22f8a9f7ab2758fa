"""Saved states: a written format that is apart from the code's layout.

    object --to_state--> plain data --schema.py checks it--> codec.py --> bytes
    object <-from_state- plain data <-schema.py fills defaults- format1.py <- codec.py <- bytes

The classes choose what to write, and `schema` says what a file holds. Neither a class's name nor an
attribute's appears in a file.
"""

from streameval.state.codec import StrPath, sync_folder, write_atomically
from streameval.state.locking import lock
from streameval.state.names import SavedNames
from streameval.state.pieces import Piece, with_pieces
from streameval.state.saving import Saveable, State, dumps, loads, object_in, read, restore, write

__all__ = [
    "Piece",
    "Saveable",
    "SavedNames",
    "State",
    "StrPath",
    "dumps",
    "loads",
    "lock",
    "object_in",
    "read",
    "restore",
    "sync_folder",
    "with_pieces",
    "write",
    "write_atomically",
]

"""Saved states: a written format that is apart from the code's layout.

    object --to_state--> plain data --conform--> codec.py --> bytes
    object <-from_state- plain data <--conform-- codec.py <-- bytes

    forms.py     how a class declares what it saves, from which its schema is derived
    schema.py    the language of schemas, and `conform`, which checks data against one
    saving.py    the sections of a file, and the way from an object to a file's bytes and back
    codec.py     plain data as bytes, under a version and a checksum
    pieces.py    the parts of a monitor that a checkpoint writes only when they have changed
    ledger_records.py    the layout of the rows on hold, which a store writes byte for byte

No class's name appears in a file, and an attribute may be renamed without changing its stored name.
Files of earlier formats are read by `streameval.migration`.
"""

from streameval.state.codec import (
    StrPath,
    remove_leftovers,
    sync_folder,
    version_of,
    write_atomically,
)
from streameval.state.forms import (
    Field,
    Form,
    counts_of,
    from_state,
    saved,
    saved_as,
    saved_by_hand,
    schema_of,
    to_state,
)
from streameval.state.locking import lock
from streameval.state.pieces import Piece, in_pieces, with_pieces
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
    section,
    write,
)
from streameval.state.sqlite import is_database

__all__ = [
    "Field",
    "Form",
    "Piece",
    "Saveable",
    "State",
    "StrPath",
    "conformed",
    "counts_of",
    "dumps",
    "from_state",
    "in_pieces",
    "is_database",
    "loads",
    "lock",
    "object_in",
    "opened",
    "read",
    "remove_leftovers",
    "restore",
    "saved",
    "saved_as",
    "saved_by_hand",
    "schema_of",
    "section",
    "sync_folder",
    "to_state",
    "version_of",
    "with_pieces",
    "write",
    "write_atomically",
]

"""Format 3 of the store: every table that it holds.

A daily job has one SQLite database, JOB, and a service's folder two, JOURNAL and CHECKPOINT.
Each has APPLICATION_ID, and its format as its `user_version`. Times are microseconds.

A table may be added, as a start creates those that are missing, and so may a fact of the service.
Any other change to a released format takes a new FORMAT, and a translation in migration/folder.py.
"""

from dataclasses import dataclass, field

import pyarrow as pa

from streameval.notify.outbox import Outbox
from streameval.readers.fields import Spelling
from streameval.readers.history import FileHistory
from streameval.state import codec, section
from streameval.store.freshness import Freshness

FORMAT = 3
FIRST_SEALED = 2  # the format from which a folder has had today's tables and facts
APPLICATION_ID = int.from_bytes(codec.APPLICATION_ID)

SEAL = """
-- In each database, one row: see Seal. The checksum is a sum of CRC-32s: see database.py.
CREATE TABLE IF NOT EXISTS seal (folder, commits, is_open, checksum);
"""

_PERIODS = """
-- The retired periods that have rows, each as its JSON in a report, compressed by zlib.
CREATE TABLE IF NOT EXISTS periods (start INTEGER PRIMARY KEY, figures);
"""

JOURNAL = f"""{_PERIODS}
-- What was accepted since the checkpoint. `kind` is 'predictions' or 'labels'. `rows` is an Arrow
-- IPC stream of ROW_COLUMNS, or NULL, and `invalid` counts the rows that were set aside.
-- A batch of the kind 'labels_until' has one row, whose `label_time` is the label feed's clock.
CREATE TABLE IF NOT EXISTS batches (number INTEGER PRIMARY KEY AUTOINCREMENT, kind, invalid, rows);

-- The fields of the service's Facts, each as JSON.
CREATE TABLE IF NOT EXISTS facts (name PRIMARY KEY, value) WITHOUT ROWID;

-- The next message to read from each Kafka partition.
CREATE TABLE IF NOT EXISTS offsets (topic, partition, next, PRIMARY KEY (topic, partition))
    WITHOUT ROWID;

-- The newest posts: hashes of what a retry is known by and of the body, and the answer as JSON.
CREATE TABLE IF NOT EXISTS receipts (number INTEGER PRIMARY KEY, key UNIQUE, digest, answer);

-- The newest messages that were set aside.
CREATE TABLE IF NOT EXISTS rejects (number INTEGER PRIMARY KEY, place, reason, record);
"""

CHECKPOINT = """
-- A saved Monitor, in parts, as it stood after the journal's batch of this number. It is in any
-- format that `streameval.migration` reads.
CREATE TABLE IF NOT EXISTS monitor (piece INTEGER PRIMARY KEY, batch, state);

-- Its groups, periods and blocks, each a saved state of that format that holds a "piece", in parts.
CREATE TABLE IF NOT EXISTS pieces (name, part, state, PRIMARY KEY (name, part));
""" + "".join(
    f"""
-- The rows on hold, in chunks. A record is the two halves of its id's hash, and then a
-- `held_prediction` or a WAITING_LABEL of state/ledger_records.py. `oldest` is the least time.
-- Since format 3, `records` and `entries` end with their CRC-32.
CREATE TABLE IF NOT EXISTS {name} (chunk INTEGER PRIMARY KEY, oldest INTEGER, records);
CREATE INDEX IF NOT EXISTS {name}_by_age ON {name} (oldest);

-- Which chunk holds an id: see ChunkIndex.
CREATE TABLE IF NOT EXISTS {name}_index (place INTEGER PRIMARY KEY, entries);
"""
    for name in ("predictions", "labels")
)

JOB = f"""{CHECKPOINT}{_PERIODS}
-- The outline of each piece that has one, as a saved state that holds a "piece".
CREATE TABLE IF NOT EXISTS outlines (name PRIMARY KEY, state);

-- One row: a saved state that holds a "job".
CREATE TABLE IF NOT EXISTS job (number INTEGER PRIMARY KEY, state);
"""


@dataclass
class JobRecord:
    """What a daily job keeps beside its monitor."""

    spelling: Spelling = field(default_factory=Spelling)
    # By option, the columns as the user first wrote them.
    named: dict[str, list[str]] = field(default_factory=dict)
    predictions: FileHistory = field(default_factory=FileHistory)
    labels: FileHistory = field(default_factory=FileHistory)
    outbox: Outbox = field(default_factory=Outbox)
    freshness: Freshness | None = None


section("job", JobRecord)

# The columns that a journalled batch may have. Each is the Monitor's argument of that name, and
# "score" comes once for each of the models, in their order; so may "segment" and "decision".
ROW_COLUMNS = {
    **dict.fromkeys(("score", "label", "amount", "weight", "decision", "holdout"), pa.float64()),
    **dict.fromkeys(("id", "entity", "segment", "model_version"), pa.string()),
    **dict.fromkeys(("time", "label_time"), pa.timestamp("us", "UTC")),
}

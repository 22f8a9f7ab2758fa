"""Format 3 of the store: every table and fact that it holds.

A daily job has one SQLite database, JOB, and a service's folder two, JOURNAL and CHECKPOINT.
Each has APPLICATION_ID, and its format as its `user_version`. Times are microseconds.

A table may be added, as a start creates those that are missing, and so may a fact with a `Default`.
Any other change to a released format takes a new FORMAT, and a translation in migration/folder.py.
"""

import pyarrow as pa

from streameval.monitoring.settings import MonitorSettings
from streameval.notify.outbox import Outbox
from streameval.readers.fields import Fields, Spelling
from streameval.readers.history import FileHistory
from streameval.state import codec, schema_of, section, to_state
from streameval.state.schema import Default, MapOf, Maybe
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

-- FACTS, each as JSON.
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

section(
    "job",
    {
        "spelling": Spelling,
        "named": dict[str, list[str]],  # by option, the columns as the user first wrote them
        "predictions": FileHistory,
        "labels": FileHistory,
        "outbox": Outbox,
        "freshness": Freshness | None,
    },
)

# The columns that a journalled batch may have. Each is the Monitor's argument of that name, and
# "score" comes once for each of the models, in their order; so may "segment" and "decision".
ROW_COLUMNS = {
    **dict.fromkeys(("score", "label", "amount", "weight", "decision", "holdout"), pa.float64()),
    **dict.fromkeys(("id", "entity", "segment", "model_version"), pa.string()),
    **dict.fromkeys(("time", "label_time"), pa.timestamp("us", "UTC")),
}

FACTS = {
    # What the figures were counted with. None of it is known before the first start.
    "settings": Default(Maybe(schema_of(MonitorSettings)), None),
    "models": Default([str], []),
    "fields": Default(Maybe(schema_of(Fields)), None),
    "spelling": Default(Maybe(schema_of(Spelling)), None),
    # Which dimensions, whose decisions, how ids are read and so on: see RecordReader.layout.
    "layout": Default(dict, {}),
    # The class, 1 or 0, of each label value that was named or has been met.
    "label_words": Default(MapOf(int), {}),
    # Whether the newest predictions brought their times, and were not given those of arrival.
    "predictions_have_times": Default(bool, False),
    # By kind, a very first row whose time no other has confirmed yet, and its batch.
    "unconfirmed_rows": Default(MapOf({"batch": int, "time": int}), {}),
    # Whether each alarm and incident was open when it was last logged: see `log_changes`.
    "logged_alarms": Default(MapOf(bool), {}),
    # The ids of the alarms that a person has acknowledged.
    "acknowledged_alarms": Default([str], []),
    # What has been notified, and the messages that are still to be sent.
    "outbox": Default(schema_of(Outbox), to_state(Outbox())),
    # When predictions came, in minutes by the machine's clock: see Arrivals.
    "arrivals": Default(Maybe({"last": int, "count": int, "gaps": [[int]]}), None),
    # In seconds by the machine's clock: the first start, and when rows of each kind last came.
    "first_start": Default(Maybe(int), None),
    "last_arrivals": Default(MapOf(int), {}),
    # The refused posts that nobody has dismissed: see RefusedPosts.
    "refused": Default(
        Maybe({"count": int, "time": int, "path": str, "status": int, "reason": str}), None
    ),
    # By topic, what its offsets refer to: see Origin.
    "kafka_origins": Default(
        MapOf({"cluster_id": Maybe(str), "topic_id": Maybe(str), "epochs": MapOf(int)}), {}
    ),
    # The id of the newest Delivery that had offsets.
    "kafka_delivery": Default(str, ""),
    # By Prometheus series, its total and the count that it was last raised by: see `tally`.
    "counters": Default(MapOf({"total": int, "count": int}), {}),
}

"""From a post's body, or from piped and Kafka messages, to a Delivery for the writer.

    bytes --JSON--> records --their fields, as columns of text--> Batches --> Delivery

Small posts stay records until the writer is free, so that all those that wait make one batch.
Nothing here depends on what has been stored, so it runs on the sources' own threads. A post is
refused whole for one bad row. A stream has nobody to refuse, so its bad messages are set aside.
"""

import hashlib
import secrets
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby, repeat
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa

from streameval.errors import InputError, in_flags
from streameval.evaluation.times import NO_TIME, Times
from streameval.readers.convert import Converter, Fault, rows_of
from streameval.readers.feed import times_in
from streameval.readers.fields import NO_SEGMENT, Fields, Spelling
from streameval.readers.labels import LabelWords
from streameval.readers.nested import find
from streameval.readers.records import Record, parse_record, parse_records, to_table
from streameval.readers.text import Column, Table, blank, plain
from streameval.service.access import Refusal
from streameval.service.facts import Origin
from streameval.service.store import Offsets, Reject

Kind = Literal["predictions", "labels"]
KINDS: tuple[Kind, ...] = ("predictions", "labels")
TIME_FIELD = {"predictions": "time", "labels": "label_time"}

_ON_ARRIVAL = "(arrival time)"  # no record has such a field, so every row is stamped
_OPTIONAL = ("label", "label_time", "amount", "weight", "decision", "entity", "segment")
_IF_NAMED = ("holdout", "model_version", "predicted_class")  # never read under their own names
_KEPT_BYTES = 2_000  # of a message that is set aside


class FeedMessage(NamedTuple):
    """A line of the pipe or a Kafka message. If it is not a record, `problem` says why."""

    kind: Kind
    place: str
    data: bytes
    record: Record
    problem: str | None = None
    sent: int = NO_TIME  # Kafka's timestamp
    epoch: int | None = None  # and its leader epoch

    @classmethod
    def parse(
        cls, kind: Kind, place: str, data: bytes, sent: int = NO_TIME, epoch: int | None = None
    ) -> "FeedMessage":
        try:
            return cls(kind, place, data, parse_record(data.decode("utf-8-sig")), None, sent, epoch)
        except UnicodeDecodeError:
            problem = "is not UTF-8 text"
        except InputError as error:
            problem = in_flags(error.message)
        return cls(kind, place, data, {}, f"the record {problem}", epoch=epoch)

    def reject(self, reason: str) -> Reject:
        text = self.data[:_KEPT_BYTES].decode(errors="backslashreplace")
        return Reject(self.place, reason, text)


@dataclass(frozen=True)
class Batch:
    """Rows of one kind, as columns of text. Those of a stream have their `messages` too."""

    kind: Kind
    fields: Fields
    raw: Table
    messages: Sequence[FeedMessage] = ()

    def convert(self, spelling: Spelling, words: LabelWords) -> tuple[Table, list[Fault]]:
        """Return the batch's values and its faults.

        A row that is bad in another field does not teach `words` its label.
        """
        learned, converter = words.learned, Converter(self.fields, spelling, words)
        table, faults = converter.convert(self.raw)
        bad = rows_of(fault for fault in faults if fault.column != self.fields.label)
        if not bad or words.learned == learned:
            return table, faults
        words.learned, at = learned, self.raw.column_names.index(self.fields.label)
        return converter.convert(self.raw.set_column(at, self.fields.label, self.labels(bad)))

    def labels(self, without: Sequence[int]) -> Column:
        """Return the column of labels, with blanks at the rows `without`."""
        return blank(plain(self.raw[self.fields.label]), np.isin(np.arange(len(self.raw)), without))

    def segmented(self) -> "Batch":
        """Return the batch with a segment column, so a row with none counts alike in any batch."""
        if self.kind != "predictions" or self.fields.segment:
            return self
        raw = self.raw.append_column(NO_SEGMENT, pa.nulls(len(self.raw), pa.string()))
        return replace(self, fields=replace(self.fields, segment=(NO_SEGMENT,)), raw=raw)


class Receipt(NamedTuple):
    """What is kept of a post with so many `rows`. A second with the same `key` is a retry."""

    key: bytes | None
    digest: bytes
    rows: int


class Post(NamedTuple):
    """A request's records. Posts of one `shape` are read alike, whether apart or together."""

    kind: Kind
    records: Sequence[Record]
    receipt: Receipt
    shape: Hashable


@dataclass(frozen=True)
class Delivery:
    """What one transaction stores: a stream's messages, or posts, which each have a receipt.

    Kafka's come with their `offsets`, and with `origins` by topic.
    """

    batches: Sequence[Batch] = ()
    unreadable: Sequence[FeedMessage] = ()
    offsets: Offsets = field(default_factory=dict)
    receipts: Sequence[Receipt] = ()
    origins: Mapping[str, Origin] = field(default_factory=dict)
    id: str = field(default_factory=partial(secrets.token_hex, 8))


@dataclass(frozen=True)
class RecordReader:
    """The rules by which records become Deliveries.

    A field is read under its own name, unless it was `named` otherwise, or "" for not at all.
    A version and a predicted class are read only if they are named. If a record lacks

    - its id, it is refused, unless it brings its label. In one post, all have ids or none does;
    - its time, timestamps.py has the rules;
    - its weight, it weighs 1, unless that field was named;
    - its segment, it is in "(missing)". Unless that field was named, the batches before the first
      with a segment are in none;
    - its label, and is one, it is refused. But where silence is negative, an id with at most a
      label time is a positive.
    """

    named: Fields
    spelling: Spelling
    silence: str = "unknown"

    @property
    def models(self) -> tuple[str, ...]:
        return self.named.score or ("score",)

    @property
    def fields(self) -> Fields:
        """The fields that the journal's rows are read by."""
        return replace(self.named, score=self.models)

    def layout(self) -> dict[str, Any]:
        """Return the options that the stored rows depend on.

        None stands for an option's default.
        """
        id_format = self.spelling.id_format
        return self.fields.layout() | {"id_format": None if id_format == "text" else id_format}

    def name(self, field: str) -> str:
        """Return the name under which a field is read, or "" if it is not read."""
        name: str | None = getattr(self.named, field)
        return field if name is None else name

    def time_name(self, kind: Kind) -> str:
        return self.name(TIME_FIELD[kind]) or _ON_ARRIVAL

    def batch(self, kind: Kind, records: Sequence[Record]) -> Batch:
        fields = self._fields(kind, records)
        raw = to_table(records, fields, self.spelling.decimal)
        if fields.weight and self.named.weight is None:
            raw = _filled(raw, fields.weight, "1")
        return Batch(kind, fields, raw)

    def post(self, kind: Kind, body: bytes, key: str | None) -> Delivery:
        return self.joined([self.parse(kind, body, key)])

    def joined(self, posts: Sequence[Post]) -> Delivery:
        """Return posts of one shape as one batch."""
        if not (records := [record for post in posts for record in post.records]):
            return Delivery()
        receipts = [post.receipt for post in posts]
        return Delivery([self.batch(posts[0].kind, records)], receipts=receipts)

    def records(self, body: bytes) -> Sequence[Record]:
        try:
            return parse_records(body.decode(), self.spelling.decimal)
        except UnicodeDecodeError as error:
            raise Refusal(400, f"the body is not UTF-8 text, at byte {error.start}") from None
        except InputError as error:
            raise Refusal(400, error.message) from None

    def parse(self, kind: Kind, body: bytes, key: str | None) -> Post:
        """Return a request's records, with the receipt by which a retry of it will be known.

        A retry is known by its Idempotency-Key or, where that is safe, by its body. That is safe
        for predictions with ids and for labels with times. Without a key, other predictions count
        again, and an undated label is taken as the newest word.
        """
        records = self.records(body)
        if kind == "labels":
            for row, record in enumerate(records):
                if problem := self._lacks_label(record):
                    raise Refusal(422, f"row {row}: {problem}", row=row, field=self.name("label"))
        fields, digest = self._fields(kind, records), _digest(kind, body)
        timed = set(map(_has, records, repeat(self.time_name(kind))))
        # The same rows again can only be a retry if they have ids. An undated label may be news.
        is_known = fields.id is not None if kind == "predictions" else timed == {True}
        own_key = _digest(f"key of {kind}", key.encode()) if key else digest if is_known else None
        shape = (fields, *timed) if len(timed) == 1 else object()
        return Post(kind, records, Receipt(own_key, digest, len(records)), shape)

    def delivery(self, messages: Sequence[FeedMessage], offsets: Offsets | None = None) -> Delivery:
        """Return the messages in order, cut where their kind changes, or their need of an id."""
        readable, unreadable = list[FeedMessage](), list[FeedMessage]()
        for message in messages:
            if message.kind == "labels" and not message.problem:
                message = message._replace(problem=self._lacks_label(message.record))
            (unreadable if message.problem else readable).append(message)
        batches = []
        runs = groupby(readable, lambda message: (message.kind, self._needs_no_id(message.record)))
        for (kind, _), group in runs:
            run = list(group)
            batch = self.batch(kind, [message.record for message in run])
            batches.append(replace(batch, messages=run))
        return Delivery(batches, unreadable, offsets or {})

    def times(self, kind: Kind, messages: Sequence[FeedMessage]) -> Times:
        """Return the times to order messages by.

        An unreadable one gets NO_TIME, and so goes first.
        """
        fields = Fields(time=self.time_name(kind))
        raw = to_table([message.record for message in messages], fields, self.spelling.decimal)
        times = times_in(Converter(fields, self.spelling).convert(raw)[0], "time")
        sent = np.array([NO_TIME if message.problem else message.sent for message in messages])
        return np.where(times == NO_TIME, sent, times)

    def is_label(self, record: Record) -> bool:
        """Return whether a record of a mixed stream is a label: it has a label and no score."""
        return not _has(record, self.models[0]) and _has(record, self.name("label"))

    def _lacks_label(self, record: Record) -> str | None:
        """Return why a record cannot be a label, or None if it can.

        Where silence is negative, an id alone is a positive, and that label is written into the
        record.
        """
        name = self.name("label")
        if not name or name in record or _has(record, name):
            return None
        if self.silence == "negative" and record.keys() <= {*self._label_fields().columns()}:
            record[name] = (*self.spelling.positive, "1")[0]
            return None
        return f"the field {name!r} is missing; name the label's field with --label"

    def _fields(self, kind: Kind, records: Sequence[Record]) -> Fields:
        return self._prediction_fields(records) if kind == "predictions" else self._label_fields()

    def _label_fields(self) -> Fields:
        return Fields(
            id=self.name("id") or "id",
            label=self.name("label") or None,
            label_time=self.time_name("labels"),
        )

    def _prediction_fields(self, records: Sequence[Record]) -> Fields:
        """Return the fields to read: the needed, the named, and the optional ones that occur."""
        keys = set[str]().union(*records)
        pairs = [("score", name) for name in self.models]
        pairs.append(("time", self.time_name("predictions")))
        pairs += [pair for pair in self.named.pairs() if pair[0] in _OPTIONAL + _IF_NAMED]
        unnamed = (name for name in _OPTIONAL if getattr(self.named, name) in (None, ()))
        pairs += [(name, name) for name in unnamed if name in keys]
        if self.name("id") and not all(map(self._needs_no_id, records)):
            pairs.append(("id", self.name("id")))
        return self.named.with_columns(pairs)

    def _needs_no_id(self, record: Record) -> bool:
        """Return whether a record may lack an id, as it brings its own label."""
        return self.named.id is None and "id" not in record and _has(record, self.name("label"))


def _digest(purpose: str, data: bytes) -> bytes:
    """Return a short hash.

    Stored receipts depend on it, so neither it nor a `purpose` may change.
    """
    return hashlib.sha256(purpose.encode() + b"\n" + data).digest()[:16]


def _has(record: Record, name: str) -> bool:
    return (record.get(name) if "." not in name else find(record, name)) is not None


def _filled(raw: Table, name: str, value: str) -> Table:
    return raw.set_column(raw.column_names.index(name), name, raw[name].fill_null(value))

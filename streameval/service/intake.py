"""What the sources hand to the writer: JSON records as columns of text, by the readers' rules."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa

from streameval.evaluation.times import NO_TIME
from streameval.readers.convert import Converter, Fault
from streameval.readers.fields import Fields, Spelling
from streameval.readers.labels import LabelWords
from streameval.readers.records import Record, find, parse_record, to_table
from streameval.readers.text import Column, Table, blank, plain
from streameval.service.store import Offsets, Reject

Kind = Literal["predictions", "labels"]
KINDS: tuple[Kind, ...] = ("predictions", "labels")

_ON_ARRIVAL = "(arrival time)"  # no record has such a field, so every row is stamped
_NO_SEGMENT = "(no segment)"
_OPTIONAL = ("label", "amount", "weight", "decision", "entity", "segment")
_KEPT_BYTES = 2_000


class Message(NamedTuple):
    """A line of the pipe or a Kafka message. If it is not a record, `problem` says why."""

    kind: Kind
    place: str
    data: bytes
    record: Record
    problem: str | None = None
    sent: int = NO_TIME

    @classmethod
    def parse(cls, kind: Kind, place: str, data: bytes, sent: int = NO_TIME) -> "Message":
        try:
            return cls(kind, place, data, parse_record(data.decode("utf-8-sig")), None, sent)
        except UnicodeDecodeError:
            return cls(kind, place, data, {}, "the record is not UTF-8 text")
        except ValueError as error:
            return cls(kind, place, data, {}, f"the record {error}")

    def reject(self, reason: str) -> Reject:
        text = self.data[:_KEPT_BYTES].decode(errors="backslashreplace")
        return Reject(self.place, reason, text)


@dataclass(frozen=True)
class Part:
    """Rows of one kind. A bad one is set aside if it has its message, and else refuses them all."""

    kind: Kind
    fields: Fields
    raw: Table
    messages: Sequence[Message] = ()

    @property
    def names_itself(self) -> bool:
        """Whether the same rows again can only be a retry. An undated label may be news."""
        if self.kind == "predictions":
            return self.fields.id is not None
        return not self.raw[self.fields.label_time].null_count

    def convert(self, spelling: Spelling, words: LabelWords) -> tuple[Table, list[Fault]]:
        """Its values. The label of a row that is bad in another field takes no class's place."""
        learned, converter = words.learned, Converter(self.fields, spelling, words)
        table, faults = converter.convert(self.raw)
        bad = [row for f in faults if f.column != self.fields.label for row in f.rows.tolist()]
        if not bad or words.learned == learned:
            return table, faults
        words.learned, at = learned, self.raw.column_names.index(self.fields.label)
        return converter.convert(self.raw.set_column(at, self.fields.label, self.labels(bad)))

    def labels(self, without: Sequence[int]) -> Column:
        return blank(plain(self.raw[self.fields.label]), np.isin(np.arange(len(self.raw)), without))

    def segmented(self) -> "Part":
        """With a segment column, so that a row with none counts alike in whichever batch it is."""
        if self.kind != "predictions" or self.fields.segment:
            return self
        raw = self.raw.append_column(_NO_SEGMENT, pa.nulls(len(self.raw), pa.string()))
        return replace(self, fields=replace(self.fields, segment=_NO_SEGMENT), raw=raw)


@dataclass(frozen=True)
class Delivery:
    """What one transaction stores. A second delivery with the same `key` is a retry."""

    parts: Sequence[Part] = ()
    unreadable: Sequence[Message] = ()
    offsets: Offsets = field(default_factory=dict)
    key: bytes | None = None
    digest: bytes = b""


@dataclass(frozen=True)
class Intake:
    """A field is read under its own name, unless it was `named` otherwise, or "" for not at all."""

    named: Fields
    spelling: Spelling
    silence: str = "unknown"

    @property
    def models(self) -> tuple[str, ...]:
        return self.named.score or ("score",)

    def name(self, field: str) -> str:
        name: str | None = getattr(self.named, field)
        return field if name is None else name

    def time_name(self, kind: Kind) -> str:
        return self.name("time" if kind == "predictions" else "label_time") or _ON_ARRIVAL

    def part(self, kind: Kind, records: Sequence[Record]) -> Part:
        fields = self._prediction_fields(records) if kind == "predictions" else self._label_fields()
        raw = to_table(records, fields, self.spelling.decimal)
        if fields.weight and self.named.weight is None:
            raw = _filled(raw, fields.weight, "1")
        return Part(kind, fields, raw)

    def delivery(self, messages: Sequence[Message], offsets: Offsets | None = None) -> Delivery:
        """The messages in order, cut where their kind changes, or their need of an id."""
        readable, unreadable = list[Message](), list[Message]()
        for message in messages:
            if message.kind == "labels" and not message.problem:
                message = message._replace(problem=self.lacks_label(message.record))
            (unreadable if message.problem else readable).append(message)
        parts = []
        for (kind, _), group in groupby(readable, lambda m: (m.kind, self._needs_no_id(m.record))):
            run = list(group)
            part = self.part(kind, [message.record for message in run])
            parts.append(replace(part, messages=run))
        return Delivery(parts, unreadable, offsets or {})

    def is_label(self, record: Record) -> bool:
        """In a stream of both kinds, a label is a record that has a label and no score."""
        return not _has(record, self.models[0]) and _has(record, self.name("label"))

    def lacks_label(self, record: Record) -> str | None:
        """Why a record cannot be a label. Where silence is negative, an id alone is a positive."""
        name = self.name("label")
        if not name or name in record or _has(record, name):
            return None
        if self.silence == "negative" and record.keys() <= {*self._label_fields().columns()}:
            record[name] = (*self.spelling.positive, "1")[0]
            return None
        return f"the field {name!r} is missing; name the label's field with --label"

    def _label_fields(self) -> Fields:
        return Fields(
            id=self.name("id") or "id",
            label=self.name("label") or None,
            label_time=self.time_name("labels"),
        )

    def _prediction_fields(self, records: Sequence[Record]) -> Fields:
        keys = set[str]().union(*records)
        names = {
            field: name
            for field in (*_OPTIONAL, "label_time")
            if (name := self.name(field)) and (getattr(self.named, field) or name in keys)
        }
        if self.name("id") and not all(map(self._needs_no_id, records)):
            names["id"] = self.name("id")
        return Fields(score=self.models, time=self.time_name("predictions"), **names)

    def _needs_no_id(self, record: Record) -> bool:
        """A row that brings its label waits for nothing."""
        return self.named.id is None and "id" not in record and _has(record, self.name("label"))


def _has(record: Record, name: str) -> bool:
    return find(record, name) is not None


def _filled(raw: Table, name: str, value: str) -> Table:
    return raw.set_column(raw.column_names.index(name), name, raw[name].fill_null(value))

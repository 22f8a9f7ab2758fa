"""What the user has asked to read: which column holds each field, and how values are spelled.

`Fields` and `Spelling` are plain descriptions, which read nothing themselves. Fields that the user
leaves out are filled in by `guess`.
"""

import codecs
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Literal, Self

from streameval.errors import InputError, InputTypeError, OptionError, keyword, show
from streameval.monitoring.breakdown.dimensions import UNNAMED, VERSION, Name, split_bands
from streameval.settings.given import Given, resets_in
from streameval.settings.parsers import several
from streameval.state import saved, saved_as
from streameval.state.schema import Default, Maybe

NUMBER_FIELDS = ("score", "amount", "weight")
TIME_FIELDS = ("time", "label_time")
ROW_NUMBER = "(row number)"  # the id of rows that are joined by their order
NO_SEGMENT = "(no segment)"  # an empty column, for rows that lack what others have
SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "pipe": "|", "space": " "}

REPEATED = ("score", "decision", "segment")
_CLASSES = ("positive", "negative")


@saved(holdout=Default(Maybe(str), None))
@dataclass(frozen=True, kw_only=True)
class Fields:
    """The name of each field's column. With no score, the rows are labels for earlier rows.

    A field is what a value means to a Monitor, and a column is where the input keeps it.
    """

    score: tuple[str, ...] = ()  # the champion first
    label: str | None = None
    id: str | None = None
    time: str | None = None
    label_time: str | None = None
    amount: str | None = None
    weight: str | None = None
    decision: tuple[str, ...] = ()
    holdout: str | None = None
    entity: str | None = None
    segment: tuple[str, ...] = ()
    model_version: str | None = None
    predicted_class: str | None = None  # the score is then the confidence in this class
    deciders: tuple[int, ...] = ()  # each decision's index in `score`; empty if only the champion's
    bands: tuple[tuple[str, ...], ...] = ()  # each segment's edges, if any is cut into bands

    @classmethod
    def of(cls, options: Given) -> Self:
        """Return the fields that these options name. The other options are ignored.

        A score, a decision or a segment may be a list. A decision may be MODEL=COLUMN or
        {model: column}, and a segment may have the edges of bands, as in "amount:100,500".
        """
        given: dict[str, Any] = {field: options.get(field) for field in FIELDS}
        if isinstance(given["decision"], Mapping):
            given["decision"] = [f"{model}={name}" for model, name in given["decision"].items()]
        for field, value in given.items():
            names = several(value) if field in REPEATED else [value]
            if value is not None and not all(isinstance(name, str) for name in names):
                raise InputTypeError(f"{field} must be the name of a column, not {show(value)}")
        scores, decisions, segments = (several(given.pop(field)) for field in REPEATED)
        column_by_model = dict(pairs := [_decider(name, scores) for name in decisions])
        may_name_stored_model = not scores and any("=" in name for name in decisions)
        if len(column_by_model) < len(set(pairs)) and not may_name_stored_model:
            raise InputError(
                keyword("decision"), f" names two columns for one model, in {show(decisions)}; ",
                "give a challenger's as MODEL=COLUMN, where MODEL is one of the scores",
            )  # fmt: skip
        edges_by_segment = dict(map(split_bands, segments))
        if len(edges_by_segment) < len(segments):
            raise InputError(keyword("segment"), " names one column twice")
        return cls(
            score=scores,
            decision=tuple(column_by_model.values()),
            deciders=tuple(column_by_model) if any(column_by_model) else (),
            segment=tuple(edges_by_segment),
            bands=tuple(edges_by_segment.values()) if any(edges_by_segment.values()) else (),
            **given,
        )

    def updated(self, given: Given) -> Self:
        """Return these fields, with the columns that were named anew."""
        today = self.of({"score": self.score, **given})  # a decision may name a stored model
        names = [field for field in FIELDS if field in given]
        parts = {"deciders": "decision", "bands": "segment"}
        names += [part for part, field in parts.items() if field in given]
        return replace(self, **{name: getattr(today, name) for name in names})

    def as_options(self) -> dict[str, list[str]]:
        """Return the columns of each field that has any, as its option is written."""
        found = {field: list(self._names(field)) for field in FIELDS}
        found["segment"] = self.layout()["segment"] or found["segment"]
        for index, model in enumerate(self.deciders):
            if model:
                found["decision"][index] = f"{self.score[model]}={self.decision[index]}"
        return {field: columns for field, columns in found.items() if columns not in ([], [None])}

    def pairs(self) -> list[tuple[str, str]]:
        """Return (field, column) for each field in use, and for each of its several columns."""
        return [(field, name) for field in FIELDS for name in self._names(field) if name]

    def with_columns(self, pairs: Sequence[tuple[str, str]]) -> Self:
        """Return a copy whose columns are those of these (field, column) pairs."""
        found = {field: [name for own, name in pairs if own == field] for field in FIELDS}
        columns: dict[str, Any] = {
            field: tuple(names) if field in REPEATED else next(iter(names), None)
            for field, names in found.items()
        }
        return replace(self, **columns)

    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for _, name in self.pairs()))

    def edges(self, field: str, name: str) -> tuple[str, ...]:
        """Return the edges of a column's bands, if it is a segment that is cut into any."""
        return self.bands[self.segment.index(name)] if field == "segment" and self.bands else ()

    def is_numeric(self, field: str, name: str) -> bool:
        return field in NUMBER_FIELDS + TIME_FIELDS or bool(self.edges(field, name))

    def numeric_columns(self) -> set[str]:
        """Return the columns that are read only as numbers or times, never as text."""
        text = {name for field, name in self.pairs() if not self.is_numeric(field, name)}
        return set(self.columns()) - text

    @property
    def dimensions(self) -> list[Name]:
        """What a Monitor calls the segments' dimensions, and the version's."""
        names: list[Name] = [
            UNNAMED if name == NO_SEGMENT else name for name in self.segment if name
        ]
        return [*names, VERSION] if self.model_version else names

    def layout(self) -> dict[str, Any]:
        """Return, by option, the choices that must not change once rows have been stored.

        The models are not among them. Nor is a single segment without bands, whose column may be
        renamed freely.
        """
        edges = ((name, ",".join(self.edges("segment", name))) for name in self.segment)
        segments = [f"{name}:{written}".rstrip(":") for name, written in edges]
        return {
            "segment": segments if self.bands or len(segments) > 1 else None,
            "decision": [self.score[model] for model in self.deciders] or None,
            "model_version": bool(self.model_version) or None,
            "predicted_class": self.predicted_class or None,
        }

    def _names(self, field: str) -> tuple[Any, ...]:
        names = getattr(self, field)
        return names if isinstance(names, tuple) else (names,)


FIELDS = [field.name for field in fields(Fields) if field.name not in ("deciders", "bands")]


def _decider(decision: str, scores: Sequence[str]) -> tuple[int, str]:
    """Return the index of the model that a decision option is for, and the option's column.

    An option that does not begin with MODEL= is for the champion.
    """
    for model, name in enumerate(scores):
        if decision.startswith(f"{name}="):
            return model, decision.removeprefix(f"{name}=")
    return 0, decision


# In Python a label may be any value, and a time zone a ZoneInfo. Both are saved as text.
_SAVED_WORDS = saved_as(tuple[str, ...], lambda words: several(list(map(str, words))), tuple)


@saved(positive=_SAVED_WORDS, negative=_SAVED_WORDS, timezone=saved_as(str, str, str))
@dataclass(frozen=True, kw_only=True)
class Spelling:
    """What the user has said about how the input is written. The rest is recognised."""

    positive: tuple[str, ...] = ()
    negative: tuple[str, ...] = ()
    time_format: str | None = None
    timezone: str = "UTC"
    decimal: Literal["point", "comma"] | None = None
    id_format: Literal["text", "number"] = "text"
    separator: str | None = None  # this and those below concern files only
    encoding: str | None = None
    no_header: bool = False
    sheet: str | None = None

    def __post_init__(self) -> None:
        if self.id_format not in ("text", "number"):
            raise OptionError("id_format", self.id_format, "is neither text nor number")
        if self.decimal not in (None, "point", "comma"):
            raise OptionError("decimal", self.decimal, "must be 'point' or 'comma'")
        if (mark := self.delimiter) is not None and (
            len(mark) != 1 or mark in '"\r\n\0' or not mark.isascii()
        ):
            problem = f"is neither one ASCII character nor one of {', '.join(SEPARATORS)}"
            raise OptionError("separator", mark, problem)
        try:
            "a".encode(codecs.lookup(self.encoding or "utf-8").name)
        except (LookupError, ValueError):
            raise OptionError("encoding", self.encoding, "is not known") from None

    @property
    def delimiter(self) -> str | None:
        """The separator's character, as it may have been given by name."""
        return self.separator and (SEPARATORS | {"\\t": "\t"}).get(self.separator, self.separator)

    def updated(self, given: Given) -> Self:
        """Return this spelling with what was given or reset. Label values are added to its own."""
        given = {**given, **resets_in(given)}
        values = {name: given[name] for name in vars(self) if name in given}
        for name in _CLASSES:
            values[name] = several([*getattr(self, name), *several(given.get(name))])
        return replace(self, **values)

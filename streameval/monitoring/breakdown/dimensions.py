"""Dimensions: the columns that cut a monitor's rows into segments, and a code for each value."""

import re
from bisect import bisect_right
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise
from typing import Any, Final, Self

import numpy as np
from numpy.typing import NDArray

from streameval.errors import InputError, OptionError, keyword, option
from streameval.evaluation.rows import NO_SEGMENT, Rows
from streameval.metrics.numeric import Floats
from streameval.monitoring.ledger.ids import Text
from streameval.state import Field, Form, State, from_state, saved, saved_by_hand, to_state

OTHERS = -2  # as a code: all the values that have no figures of their own, or no code
MISSING = "(missing)"
UNNAMED = "segment"  # the dimension of a bare column
VERSION: Final = None  # the name of the dimension that holds the model's version
MOST_VALUES = 32_000  # of one dimension that get a code, which has 16 bits
MOST_DIMENSIONS = 16

Name = str | None
Codes = NDArray[np.int16]

_NUMBER = r"-?\d{1,18}(?:\.\d{1,18})?"


def _numbered(values: list[str]) -> dict[str, int]:
    return {value: code for code, value in enumerate(values)}


@saved(
    name=Name,
    values=Field("_codes", Form([str], list, _numbered)),
    joined_to_others=Field("_joined_to_others", set[int]),
    has_uncoded=Field("_has_uncoded", bool),
)
class Dimension:
    """One such column, such as the channel.

    A value's code is its place in `values` for good, as held rows and alarms refer to it. The
    first `most` values get figures of their own, and the rest count together as OTHERS.
    """

    def __init__(self, name: Name, most: int) -> None:
        self.name = name
        self._most = most
        self._codes: dict[str, int] = {}
        self._has_uncoded = False  # whether some rows' value got no code
        self._joined_to_others: set[int] = set()  # by a merge

    @property
    def values(self) -> list[str]:
        return list(self._codes)

    @property
    def is_used(self) -> bool:
        return bool(self._codes)

    @property
    def has_others(self) -> bool:
        return self._has_uncoded or len(self._codes) > self._most

    def reserve(self, values: Iterable[str]) -> None:
        """Give these values codes before any that the rows bring."""
        for value in values:
            self._code(value or MISSING)

    def encode(self, text: Text) -> Codes:
        encoded = text.dictionary_encode()  # in the order first seen
        codes = [self._code(value or MISSING) for value in encoded.dictionary.to_pylist()]
        return np.array(codes, np.int16).take(np.asarray(encoded.indices))

    def counted_as(self, codes: Codes) -> Codes:
        """Return the code under whose figures rows with these codes count."""
        is_other = codes >= self._most
        if self._joined_to_others:
            is_other |= np.isin(codes, list(self._joined_to_others))
        return np.where(is_other, np.int16(OTHERS), codes)

    def merge(self, other: "Dimension") -> Codes:
        """Take the other's values. Returns our code at each of theirs, the negative ones included.

        A segment keeps figures of its own only if both sides had all its rows apart.
        """
        codes = np.array([self._code(value) for value in other.values], np.int16)
        is_apart = other.counted_as(np.arange(len(codes), dtype=np.int16)) >= 0
        theirs = range(len(self._codes)) if other._has_uncoded else codes.tolist()
        mixed = set(theirs) - set(codes[is_apart].tolist())
        self._joined_to_others |= {code for code in mixed if 0 <= code < self._most}
        self._has_uncoded |= other._has_uncoded
        return np.append(codes, np.array([OTHERS, NO_SEGMENT], np.int16))

    def _code(self, value: str) -> int:
        if value not in self._codes and len(self._codes) >= MOST_VALUES:
            self._has_uncoded = True
            return OTHERS
        return self._codes.setdefault(value, len(self._codes))


@saved_by_hand([Dimension])
class Dimensions:
    """A monitor's dimensions, in the order of the columns of `Rows.segments`.

    The first rows settle them, as held rows have a place for each. There is always a first one,
    which later rows may start to use. The model's version, if there is one, comes last.
    """

    def __init__(self, most: int) -> None:
        self.all = [Dimension(UNNAMED, most)]
        self.is_settled = False
        self._most = most

    def __iter__(self) -> Iterator[Dimension]:
        return iter(self.all)

    @property
    def names(self) -> list[Name]:
        return [dimension.name for dimension in self.all]

    @property
    def in_use(self) -> tuple[Name, ...]:
        """The names, but for that of a first dimension which no row has been given."""
        is_spare = self._has_one and self.first.name == UNNAMED and not self.first.is_used
        return tuple(self.names[is_spare:])

    @property
    def first(self) -> Dimension:
        return self.all[0]

    @property
    def versions(self) -> Dimension | None:
        return self.all[-1] if self.all[-1].name is VERSION else None

    def check(self, names: Collection[Name]) -> None:
        """Refuse columns for which the earlier rows have no place."""
        known = self._renamed(names)
        if len(names) > MOST_DIMENSIONS:
            raise InputError(option("segment"), f" takes at most {MOST_DIMENSIONS} columns")
        if not self.is_settled or set(names) <= {*known, *[UNNAMED] * self._has_one}:
            return
        if VERSION in names and VERSION not in known:
            raise InputError(
                "earlier rows had no ", option("model_version"), "; pass ",
                keyword("model_version"), " from the first rows on, empty where it is not known",
            )  # fmt: skip
        ours, theirs = ([name for name in side if name is not VERSION] for side in (known, names))
        raise InputError(
            option("segment"), f" has the dimensions {theirs}, but earlier rows had "
            f"{ours if self.first.is_used else 'none'}; name them all from the first rows on",
        )  # fmt: skip

    def settle(self, names: Collection[Name]) -> None:
        """Take names that have passed `check`."""
        if not self.is_settled:
            segments = [name for name in names if name is not VERSION] or [UNNAMED]
            names = [*segments, *[VERSION] * (VERSION in names)]
            self.all, self.is_settled = [Dimension(name, self._most) for name in names], True
        self.first.name = self._renamed(names)[0]

    def widen(self, names: Collection[Name]) -> list[int]:
        """Take names that add to those `in_use`. Returns the new place of each earlier one."""
        old, segments = self.all, [name for name in names if name is not VERSION]
        self.first.name = next(iter(segments), self.first.name)
        kept = {dimension.name: dimension for dimension in old}
        wanted = [self.first.name, *segments[1:], *[VERSION] * (VERSION in names)]
        self.all = [kept.get(name) or Dimension(name, self._most) for name in wanted]
        return [self.all.index(dimension) for dimension in old]

    def filled(self, segment: Any, version: Any) -> dict[str, Any]:
        """Return the segment and version columns of a single row.

        If earlier rows have had such a column, None is taken for a missing value in it.
        """
        if segment is None and self.first.is_used:
            segment = {name: [None] for name in self.names if name is not VERSION}
        return {"segment": segment, "model_version": version or (self.versions and [None])}

    def encode(self, columns: Mapping[Name, Text], rows: int) -> Codes | None:
        """Return a column of codes for each dimension."""
        if not columns:
            return None
        codes, names = np.full((rows, len(self.all)), NO_SEGMENT, np.int16), self.names
        for name, text in columns.items():
            at = names.index(name) if name in names else 0
            codes[:, at] = self.all[at].encode(text)
        return codes

    def counted(self, rows: Rows) -> Rows:
        """Return the rows with the codes under whose figures they count."""
        if rows.segments is None or not any(dimension.has_others for dimension in self):
            return rows
        columns = zip(self, rows.segments.T, strict=True)
        return replace(
            rows,
            segments=np.stack(
                [dimension.counted_as(codes) for dimension, codes in columns], axis=1
            ),
        )

    def check_mergeable(self, other: Self) -> None:
        ours, theirs = self._renamed(other.names), other._renamed(self.names)
        if self.is_settled and other.is_settled and ours != theirs:
            shown = ([name or "model_version" for name in side] for side in (ours, theirs))
            raise InputError("cannot merge: the dimensions differ, {} against {}".format(*shown))

    def merge(self, other: Self) -> list[Codes]:
        """Returns, for each dimension, our code at each of the other's."""
        if not other.is_settled:
            return []
        self.settle(other.names)
        return [ours.merge(theirs) for ours, theirs in zip(self, other, strict=True)]

    def to_state(self) -> list[State]:
        return [to_state(dimension) for dimension in self.all]

    def restored(self, state: list[State]) -> Self:
        self.all = [from_state(Dimension(UNNAMED, self._most), record) for record in state]
        self.is_settled = len(state) > 1 or self.first.is_used
        return self

    @property
    def _has_one(self) -> bool:
        return len(self.all) - bool(self.versions) == 1

    def _renamed(self, names: Collection[Name]) -> list[Name]:
        """Our names, of which a lone unnamed one takes the lone name that is given."""
        given = [name for name in names if name is not VERSION]
        if self._has_one and self.first.name == UNNAMED and len(given) == 1:
            return [*given, *self.names[1:]]
        return self.names


@lru_cache
def split_bands(name: str) -> tuple[str, tuple[str, ...]]:
    """Return a dimension's name, and the edges of its bands as they were written, if it has any.

    >>> split_bands("amount:50,200"), split_bands("shop:id")
    (('amount', ('50', '200')), ('shop:id', ()))
    """
    column, _, edges = name.rpartition(":")
    if not (column and re.fullmatch(f" ?{_NUMBER}(?: ?, ?{_NUMBER})*", edges)):
        return name, ()
    texts = tuple(edge.strip() for edge in edges.split(","))
    if any(float(low) >= float(high) for low, high in pairwise(texts)):
        raise OptionError("segment", name, "must give its edges in rising order")
    return column, texts


def band_of(number: float, edges: tuple[str, ...]) -> str:
    """Return the name of a number's band, which includes its lower edge.

    >>> [band_of(number, ("50", "200")) for number in (20, 50, 900)]
    ['under 50', '50 to 200', '200 and over']
    """
    at = bisect_right(edges, number, key=float)
    if not at:
        return f"under {edges[0]}"
    return f"{edges[at - 1]} " + (f"to {edges[at]}" if at < len(edges) else "and over")


def in_bands(numbers: Floats, edges: tuple[str, ...]) -> Text:
    """Return the name of each number's band, with "" for NaN."""
    import pyarrow as pa

    lows = np.array(["-inf", *edges], float)
    bands = pa.array(["", *(band_of(low, edges) for low in lows)], pa.large_string())
    return bands.take(lows.searchsorted(numbers, "right") * ~np.isnan(numbers))


def in_order(values: Iterable[str]) -> list[str]:
    """Values sorted by name or, if they are all bands, from the lowest up."""
    pattern = re.compile(rf"under {_NUMBER}|({_NUMBER}) (?:to {_NUMBER}|and over)|(\(missing\))")
    bands: dict[str, Any] = {value: pattern.fullmatch(value) for value in sorted(values)}
    if not all(bands.values()):
        return list(bands)
    return sorted(
        bands, key=lambda band: float(bands[band][1] or ("inf" if bands[band][2] else "-inf"))
    )

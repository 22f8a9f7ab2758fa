"""Ids, entities and segments, which are all text: 007 is not 7, but the number 7 is "7".

`read_text` turns any column into text. An id is then kept only as a 128-bit fingerprint of that
text, and an entity as 63 bits of one, so that every stored row has the same size.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streameval.errors import refuse
from streameval.evaluation.columns import as_array, is_missing
from streameval.metrics.numeric import Index, Mask

MAX_TEXT_BYTES = 1_024
_SURE_LENGTH = MAX_TEXT_BYTES // 6  # no character takes more bytes, even as an escape

Hashes = NDArray[np.uint64]
Text = Any  # an Arrow array of large strings, with "" where a value is missing

_TEXT_TYPES = ("string", "large_string", "string_view")
_MAY_BE_FRACTIONS = ("segment", "model_version")
_SEEDS = np.array([[0x9E3779B97F4A7C15], [0xD1B54A32D192ED03]], np.uint64)
_BYTE_MASKS = np.array([2 ** (8 * size) - 1 for size in range(9)], np.uint64)


def has_lost_digits(floats: Any) -> Mask:
    """Return whether each float is so large that neighbouring whole numbers round to it."""
    floats = np.asarray(floats)
    return np.asarray(np.abs(floats) >= 2.0 ** (np.finfo(floats.dtype).nmant + 1))


def is_exact_whole(floats: Any) -> Mask:
    """Return whether each float stands for one whole number.

    Its text is then that number's: 7.0 is 7.
    """
    return np.asarray((np.floor(floats) == floats) & ~has_lost_digits(floats))


def read_text(values: Any, name: str) -> Text:
    """Return a column of text or whole numbers, as text."""
    import pyarrow as pa

    if type(values).__module__.startswith("polars") and hasattr(values, "to_arrow"):
        values = values.to_arrow()
    if not isinstance(values, pa.Array | pa.ChunkedArray):
        values = _to_arrow(values, name)
    if isinstance(values, pa.ChunkedArray):
        values = values.combine_chunks()
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    if (
        pa.types.is_floating(values.type) and name not in _MAY_BE_FRACTIONS
    ):  # a list would hide a float32
        values = _spell(values.to_numpy(zero_copy_only=False), name)
    elif not (pa.types.is_integer(values.type) or str(values.type) in _TEXT_TYPES):
        values = _spell(np.fromiter(values.to_pylist(), object, len(values)), name)
    text = values if values.type == pa.large_string() else values.cast(pa.large_string())
    text = text.fill_null("") if text.null_count else text
    _refuse_text(lengths(text) > MAX_TEXT_BYTES, name, text, f"is over {MAX_TEXT_BYTES:,} bytes")
    return text


def is_text(values: Any) -> bool:
    """Return whether a column is one of Arrow's text, as the readers give."""
    return str(getattr(values, "type", "")) in _TEXT_TYPES


def _to_arrow(values: Any, name: str) -> Any:
    import pyarrow as pa

    if hasattr(getattr(values, "array", None), "__arrow_array__"):  # pandas, without objects
        return pa.array(values)
    array = as_array(values, name)
    if array.dtype.kind in "iu":
        return pa.array(array.astype(array.dtype.newbyteorder("="), copy=False))
    try:
        items = array.tolist()
        if set(map(type, items)) <= {str, type(None)}:
            return pa.array(items, pa.large_string())
    except UnicodeError:
        pass
    return _spell(array, name)


def _spell(array: NDArray[Any], name: str) -> Any:
    import pyarrow as pa

    texts = [_spelling(value, name) for value in array]
    problem = "is neither text nor an exact whole number; read the column as text"
    refuse(np.array([text is None for text in texts], bool), name, array, problem)
    return pa.array(texts, pa.large_string())


def _spelling(value: Any, name: str) -> str | None:
    """Return a value as text, or None if digits may have been lost on its way here."""
    if type(value) is int:
        return str(value)
    if is_missing(value):
        return ""
    if isinstance(value, float | np.floating):
        if is_exact_whole(value):
            return str(int(value))
        return str(value) if name in _MAY_BE_FRACTIONS else None
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if isinstance(value, list | tuple | dict | set | np.ndarray):
        return None
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return str(value).encode(errors="backslashreplace").decode()


def plain_text(value: Any, name: str) -> str | None:
    """One value as `read_text` would give it, or None unless it is sure to be accepted."""
    text = value if type(value) is str else _spelling(value, name)
    return text if text is not None and len(text) <= _SURE_LENGTH else None


def _refuse_text(bad: Mask, name: str, text: Text, problem: str) -> None:
    if bad.any():
        refuse(bad, name, text.to_numpy(zero_copy_only=False), problem)


def _offsets(text: Text) -> NDArray[np.int64]:
    if not len(text):
        return np.zeros(1, np.int64)
    return np.frombuffer(text.buffers()[1], np.int64, len(text) + 1, 8 * text.offset)


def lengths(text: Text) -> NDArray[np.int64]:
    return np.diff(_offsets(text))


def scramble(words: Hashes) -> Hashes:
    """SplitMix64's finaliser, in place: one-to-one, and each bit in stirs every bit out."""
    words ^= words >> np.uint64(30)
    words *= np.uint64(0xBF58476D1CE4E5B9)
    words ^= words >> np.uint64(27)
    words *= np.uint64(0x94D049BB133111EB)
    words ^= words >> np.uint64(31)
    return words


def fingerprints(text: Text) -> Hashes:
    """Two rows of 64-bit hashes, the same on every machine. Saved states depend on them."""
    offsets = _offsets(text)
    starts, left = offsets[:-1] - offsets[0], np.diff(offsets)
    size = int(offsets[-1] - offsets[0])
    data = np.zeros(size + 8, np.uint8)
    if size:
        data[:size] = np.frombuffer(text.buffers()[2], np.uint8, size, offsets[0])
    words: Hashes = np.ndarray((size + 1,), "<u8", data, strides=(1,))  # one at every byte
    hashes = scramble(left.astype(np.uint64) + _SEEDS)
    for done in range(0, int(left.max(initial=0)), 8):
        rows = slice(None) if left.min() > done else np.flatnonzero(left > done)
        word = words[starts[rows] + done] & _BYTE_MASKS[np.minimum(left[rows] - done, 8)]
        hashes[:, rows] = scramble(hashes[:, rows] ^ (word * _SEEDS))
    return hashes


def entity_codes(text: Text) -> NDArray[np.int64]:
    """Return a number of at least 0 for each distinct text, and -1 where it is missing."""
    return np.where(lengths(text) > 0, (fingerprints(text)[0] >> np.uint64(1)).view(np.int64), -1)


@dataclass(frozen=True, eq=False)
class Ids:
    """The ids of some rows. Two are the same if their 128-bit fingerprints, (high, low), are."""

    high: Hashes
    low: Hashes
    _text: Text = None
    _places: Index | None = None

    @classmethod
    def read(cls, values: Any) -> "Ids":
        text = read_text(values, "id")
        _refuse_text(lengths(text) == 0, "id", text, "is missing; every row needs its id")
        high, low = fingerprints(text)
        return cls(high, low, text, np.arange(len(text)))

    def __len__(self) -> int:
        return len(self.high)

    def take(self, rows: NDArray[Any] | slice) -> "Ids":
        places = None if self._places is None else self._places[rows]
        return Ids(self.high[rows], self.low[rows], self._text, places)

    def text(self, rows: Index | slice = slice(None)) -> Text:
        """Return some of the ids as they were given."""
        return self._text.take(self.take(rows)._places)

    @cached_property
    def order(self) -> Index:
        """Return an order by `high` that brings equal ids together, each id's rows as they came."""
        order = np.argsort(self.high)
        ranked = self.high[order]
        return np.lexsort((self.low, self.high)) if (ranked[1:] == ranked[:-1]).any() else order

    def groups(self) -> tuple[Index, Index]:
        """Return the first row of each distinct id, and which of those ids every row has."""
        high, low = self.high[self.order], self.low[self.order]
        starts = np.ones(len(self), bool)
        starts[1:] = (high[1:] != high[:-1]) | (low[1:] != low[:-1])
        group = np.empty(len(self), np.intp)
        group[self.order] = np.cumsum(starts) - 1
        return self.order[starts], group

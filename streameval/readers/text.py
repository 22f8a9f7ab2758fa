"""Arrow columns as text, how ids and names are read from it, and how bad values are refused.

Every rule works on a whole column at once: it computes a NumPy mask of the bad rows, and passes it
to `fail`. The small functions here carry masks and nulls between Arrow and NumPy.
"""

import unicodedata
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streameval.errors import InputError, RowError
from streameval.metrics.numeric import Mask
from streameval.monitoring.ledger.ids import has_lost_digits, is_exact_whole

Column: TypeAlias = Any  # a pyarrow.Array; pyarrow ships no types
Table: TypeAlias = Any  # a pyarrow.Table or RecordBatch

MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n", "?")
_LOST_DIGITS = "is a float that has lost digits; store ids as text"


class Ambiguous(RowError):
    """A value that casts doubt on how its whole column is read, so that skipping it is no cure."""


def fail(bad: Mask, column: Column, problem: str, kind: type[RowError] = RowError) -> None:
    """Raise a RowError if any row is `bad`. The caller fills in which column this is."""
    if bad.any():
        rows = np.flatnonzero(bad)
        raise kind("value", rows, as_text(column.slice(rows[0], 1))[0].as_py(), problem)


def plain(column: Column) -> Column:
    """Return a column as one unchunked array, in a layout that every Arrow function takes."""
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    return column.cast(pa.string()) if pa.types.is_string_view(column.type) else column


def is_numeric(column: Column) -> bool:
    return bool(pa.types.is_integer(column.type) or pa.types.is_floating(column.type))


def as_text(column: Column) -> Column:
    """Return a column of any type as text. A whole float is written as 7, and NaN becomes null."""
    if pa.types.is_floating(column.type):
        numbers = column.to_numpy(zero_copy_only=False).astype(np.float64)
        whole = is_exact_whole(numbers)
        digits = pa.array(np.where(whole, numbers, 0).astype(np.int64), mask=~whole)
        others = blank(column, whole | np.isnan(numbers))
        return pc.coalesce(digits.cast(pa.string()), others.cast(pa.string()))
    text = try_cast(column, pa.string())
    if text is None or isinstance(column.type, pa.BaseExtensionType):
        try:
            values = column.to_pylist()
        except (ValueError, OverflowError, KeyError) as error:  # a time or zone that Python lacks
            raise InputError(
                f"a column of {column.type} cannot be read as text ({error})"
            ) from None
        text = pa.array([None if value is None else str(value) for value in values], pa.string())
    return text


def tidy(column: Column) -> Column:
    """Return trimmed text, with null for each of the usual ways to write "no value"."""
    text = pc.utf8_trim_whitespace(as_text(column))
    return blank(text, mask(pc.is_in(pc.ascii_lower(text), pa.array(MISSING))))


def read_ids(column: Column, as_numbers: bool = False) -> Column:
    """Return ids as text, spelled so that a prediction and its label match.

    Programs write the same whole number differently, so pandas' 7.0 becomes 7 and R's 1e+05 becomes
    100000. With `as_numbers`, 007 and 7.00 become 7 too. An id that has lost digits is refused.
    """
    if pa.types.is_decimal(column.type):
        column = try_cast(column, pa.decimal128(38, 0)) or column
    text = _verbatim(column)
    if pa.types.is_integer(column.type):
        return text
    if as_numbers:
        text = pc.replace_substring_regex(text, r"^(?:\+|(-))?0*(\d+)(?:\.0*)?$", r"\1\2")
    data = bytes(text.buffers()[2] or b"")
    if b"." not in data and b"+" not in data:  # far quicker than the patterns below
        return text
    if (powers := matches(text, r"\d([.,]\d+)?[eE]\+\d\d")).any():
        exact = matches(text, r"\d(\.\d+)?e\+(0\d|1[0-4])")  # Excel's E+ keeps only six digits
        fail(powers & ~exact, text, _LOST_DIGITS, Ambiguous)
        text = pc.coalesce(as_text(blank(text, ~exact).cast(pa.float64())), text)
    return pc.replace_substring_regex(text, r"^(-?\d+)\.0$", r"\1")


def _verbatim(column: Column) -> Column:
    """Return trimmed text in which 007 is not 7, and NA is a value like any other."""
    if pa.types.is_floating(column.type):
        fail(
            has_lost_digits(column.to_numpy(zero_copy_only=False)), column, _LOST_DIGITS, Ambiguous
        )
    if is_numeric(column):
        return as_text(column)
    text = pc.utf8_trim_whitespace(as_text(column))
    return blank(text, mask(pc.equal(text, "")))


def read_names(column: Column) -> Column:
    """Return names as text, with an accented letter the same however Unicode composes it."""
    text = _verbatim(column)
    if pc.all(pc.string_is_ascii(text), min_count=0).as_py():
        return text
    coded = text.dictionary_encode()
    names = [unicodedata.normalize("NFC", name) for name in coded.dictionary.to_pylist()]
    return pa.array(names, pa.string()).take(coded.indices)


def try_cast(column: Column, kind: Any) -> Column | None:
    """Return the column as another type, or None unless every value converts."""
    try:
        column.slice(0, 64).cast(kind)  # Arrow words an error for each bad value, which is slow
        return column.cast(kind)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None


def mask(flags: Column) -> Mask:
    """Return Arrow booleans as NumPy's, with False for null."""
    known = flags.fill_null(False) if flags.null_count else flags
    return np.asarray(known.to_numpy(zero_copy_only=False))


def present(column: Column) -> Mask:
    return mask(column.is_valid())


def matches(text: Column, pattern: str) -> Mask:
    """Return whether each whole value matches an RE2 pattern, which takes linear time."""
    return mask(pc.match_substring_regex(text, f"^(?:{pattern})$"))


def blank(column: Column, rows: Mask) -> Column:
    """Return the column with null in the given rows."""
    return column.take(pa.array(np.arange(len(rows)), mask=rows)) if rows.any() else column


def flatten(table: Table) -> Table:
    """Return the table with its nested fields as columns that have dotted names."""
    while any(pa.types.is_struct(kind) for kind in table.schema.types):
        table = table.flatten()
    return table

"""Numbers as people write them: decimal commas, thousands, currency signs and percentages."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streameval.errors import Message, RowError, option
from streameval.metrics.numeric import Floats, Mask
from streameval.readers.text import (
    Ambiguous,
    Column,
    as_text,
    blank,
    fail,
    is_numeric,
    mask,
    matches,
    present,
    tidy,
    try_cast,
)

_SPACES = r" \x{a0}\x{2009}\x{202f}"
_APOSTROPHES = r"'\x{2019}"
_CURRENCY = r"[A-Z]{0,2}\p{Sc}|[A-Z]{3}|kr\.?|zł|Kč"
_GROUPERS = {"point": ",", "comma": "."}
_MARKS = {"point": ".", "comma": ","}
_CHOOSE = Message("pass ", option("decimal", "point"), " or ", option("decimal", "comma"))


def _grammar(decimal: str) -> str:
    """Return a pattern for the numbers with this decimal mark, with or without thousands marked."""
    mark = f"[{_MARKS[decimal]}]"
    groupers = (_GROUPERS[decimal], _SPACES, _APOSTROPHES)
    # Groups of two digits are India's, as in 12,34,567.
    grouped = "|".join(rf"[1-9]\d{{0,2}}([{gap}]\d{{2,3}})*[{gap}]\d{{3}}" for gap in groupers)
    return rf"[+-]?((\d+({mark}\d*)?|{mark}\d+)([eE][+-]?\d+)?|({grouped})({mark}\d*)?)"


class NumberRule:
    """The reader of one column of numbers, each to the nearest float64.

    1,234 and 1.234 each have two readings. `observe` looks for a value with only one, such as
    0,5, which proves the decimal mark of the column. Without proof, 1,234 is refused, and 1.234
    has a decimal point unless `conclude` finds signs of decimal commas.

    Thousands may be set off by commas, points, spaces or apostrophes. `money` may have a currency
    sign or code, and be negative as -5, (5) or 5-. Any other number may be a percentage. Only
    delimited text is searched for proof, so in JSON and Parquet a decimal comma always needs the
    option.

    >>> rule, column = NumberRule(money=True), pa.array(["1.234", "(0,50 €)"])
    >>> rule.observe(column)
    >>> rule.read(column).tolist()
    [1234.0, -0.5]
    """

    def __init__(self, decimal: str | None = None, *, money: bool = False) -> None:
        self.decimal = decimal
        self.learns = True  # whether `observe` may settle the decimal mark
        self.currencies: set[str] = set()  # the signs met, for a warning if there are several
        self._doubts_points = False  # whether 1.234 is refused too
        self._given = decimal is not None
        self._money = money
        self._groupers: set[str] = set()  # the marks met in values that have two readings

    @property
    def in_doubt(self) -> bool:
        """Whether a value with two readings has been observed, and none that settles them."""
        return self.decimal is None and bool(self._groupers)

    def conclude(self, marks: set[str | None], semicolons: bool) -> None:
        """Settle a column that has ended without proof of its decimal mark.

        `marks` are those that the file's other columns proved, and `semicolons` says whether its
        fields are separated as in continental Europe. Dollars, euros and pounds have no
        thousandths, so they take the other columns' mark. Otherwise, signs of decimal commas or of
        money make 1.234 an error too.
        """
        if not self.in_doubt:
            return
        proven = [mark for mark in marks if mark]
        in_cents = self.currencies and self.currencies <= {"$", "€", "£"}  # not in thousandths
        if in_cents and len(proven) == 1 and self._groupers == {_GROUPERS[proven[0]]}:
            self.decimal = proven[0]
        else:
            european = "comma" in proven or (semicolons and "point" not in proven)
            self._doubts_points = european or bool(self.currencies)

    def observe(self, column: Column) -> None:
        """Look in these values for one that proves the decimal mark."""
        if self.decimal or not self.learns or not pa.types.is_string(column.type):
            return
        text = self._bare(column.filter(_has_mark(column)))
        point, comma = matches(text, _grammar("point")), matches(text, _grammar("comma"))
        either = text.filter(point & comma)
        self._groupers |= {mark for mark in ".," if mask(pc.match_substring(either, mark)).any()}
        if (proofs := point != comma).any():
            self.decimal = "point" if point[proofs.argmax()] else "comma"

    def read(self, column: Column) -> Floats:
        """Return the numbers, with NaN where there is none. A bad value raises RowError."""
        if pa.types.is_decimal(column.type) or column.type == pa.float32():
            # As they would be printed: a float32 of 0.7 is 0.7, and a decimal is rounded once.
            numbers = column.cast(pa.string()).cast(pa.float64())
        elif is_numeric(column) or pa.types.is_boolean(column.type):
            numbers = column.cast(pa.float64(), safe=False)
        else:
            numbers = self._from_text(as_text(column))
        values: Floats = numbers.to_numpy(zero_copy_only=False)
        fail(np.isinf(values), column, "is not a finite number")
        return values

    def _from_text(self, column: Column) -> Column:
        """Return text as Arrow floats: by one cast if it is plain, or else after tidying it."""
        if self.decimal == "point" or not (self.decimal or self._doubts_points):
            numbers = try_cast(column, pa.float64())
            if numbers is not None and not pc.any(pc.is_nan(numbers)).as_py():
                return numbers
        decimal, text = self.decimal or "point", self._bare(column)
        self._check(column, text, decimal)
        if not matches(text, rf"[\d{_MARKS[decimal]}eE+-]*")[present(text)].all():
            groupers = f"[{_GROUPERS[decimal]}{_SPACES}{_APOSTROPHES}]"
            text = pc.replace_substring_regex(text, groupers, "")
        return pc.replace_substring(text, ",", ".").cast(pa.float64())

    def _check(self, column: Column, text: Column, decimal: str) -> None:
        """Raise for the values that are not plainly numbers with this decimal mark.

        `text` is the bare form of `column`, whose values the error quotes.
        """
        other = "comma" if decimal == "point" else "point"
        valid = matches(text, _grammar(decimal))
        if self.decimal and valid[present(text)].all():
            return
        fits_other = matches(text, _grammar(other))
        fail(present(text) & ~valid & ~fits_other, column, "is not a finite number")
        if self.decimal is None:
            problem: str = "has a decimal comma; pass " + option("decimal", "comma")
            fail(fits_other & ~valid, column, problem, Ambiguous)
            marked = _has_mark(text) if self._doubts_points else mask(pc.match_substring(text, ","))
            problem = "may hold a decimal mark or a thousands separator; " + _CHOOSE
            fail(fits_other & marked, column, problem, Ambiguous)
        else:
            problem = f"is not a number with a decimal {decimal}"
            if not self._given:
                problem += ", which earlier rows have; mend it, or " + _CHOOSE
            fail(fits_other & ~valid, column, problem, RowError if self._given else Ambiguous)

    def _bare(self, column: Column) -> Column:
        """Return the text with only its sign, digits and marks left, and note any currencies.

        A percentage such as 5% becomes 5e-2, and an accountant's (5) or 5- becomes -5.
        """
        text = tidy(column)
        if matches(text, r"[+-]?[\d.,]+([eE][+-]?\d+)?")[present(text)].all():
            return text
        text = pc.replace_substring(text, "\N{MINUS SIGN}", "-")
        if not self._money:
            return pc.replace_substring_regex(text, f"[{_SPACES}]?%$", "e-2")
        dash = f"(?:{_CURRENCY})[{_SPACES}]*-|-[{_SPACES}]*(?:{_CURRENCY})"  # Excel's zero
        text = pc.replace_substring_regex(text, f"^(?:{dash})$", "0")
        text = pc.replace_substring_regex(text, f"^-[{_SPACES}]+", "-")
        signed = blank(text, ~matches(text, r".*\d.*"))
        signs = pc.extract_regex(signed, f"(?P<sign>{_CURRENCY})").drop_null().field("sign")
        self.currencies.update(signs.unique().to_pylist())
        sign = f"[{_SPACES}]*(?:{_CURRENCY})[{_SPACES}]*"
        text = pc.replace_substring_regex(text, rf"^([(+-]?){sign}|{sign}(\)?)$", r"\1\2")
        return pc.replace_substring_regex(text, r"^\((.*)\)$|^(.*\d)-$", r"-\1\2")


def _has_mark(text: Column) -> Mask:
    return mask(pc.match_substring(text, ".")) | mask(pc.match_substring(text, ","))

"""Raw Arrow columns to the values that a Monitor takes: one set of rules for every input.

>>> converter = Converter(Fields(score=("p",), label="class"), Spelling(decimal="comma"))
>>> values, faults = converter.convert(pa.table({"p": ["0,9", "high"], "class": ["Fraud", "no"]}))
>>> values.to_pydict()
{'score': [0.9, None], 'label': [1.0, 0.0]}
>>> print(faults[0])
row 1, column 'p': 'high' is not a finite number
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streameval.errors import InputError, Message, RowError, keyword, show
from streameval.evaluation.decisions import ALLOW, DECISION_WORDS
from streameval.evaluation.times import as_zone
from streameval.metrics.numeric import Floats
from streameval.monitoring.breakdown.dimensions import in_bands
from streameval.readers.fields import TIME_FIELDS, Fields, Spelling
from streameval.readers.labels import USUAL_LABELS, LabelWords, canonical
from streameval.readers.numbers import NumberRule
from streameval.readers.text import (
    MISSING,
    Ambiguous,
    Column,
    Table,
    as_text,
    blank,
    fail,
    mask,
    plain,
    read_ids,
    read_names,
)
from streameval.readers.times import TimeRule, check_format

_OBSERVED_FIRST = 256  # rows; no result depends on it
_REQUIRED = ("score", "weight", "id", "predicted_class")
_TRUTHS = dict.fromkeys(("1", "1.0", "true", "yes"), 1) | dict.fromkeys(
    ("0", "0.0", "false", "no"), 0
)
_ALLOWS = {word for word, code in DECISION_WORDS.items() if code == ALLOW}
_BLOCKS = DECISION_WORDS.keys() - _ALLOWS


class Fault(InputError):
    """A refusal of rows with the same thing wrong. `row` and `value` are those of the first."""

    def __init__(self, column: str | None, rows: Any, value: object, problem: str) -> None:
        self.column, self.rows, self.value, self.problem = column, np.asarray(rows), value, problem
        self.row = int(self.rows[0])
        self.skippable = True  # False when the fault casts doubt on the other rows too
        super().__init__(self.at(f"row {self.row}"))

    def at(self, place: str) -> Message:
        """Return the message, with `place` for where the first row stands, such as "line 7"."""
        if self.column is None:
            return Message(place, ": ", self.problem)
        value = "the value" if self.value is None else show(self.value)
        return Message(place, f", column {show(self.column)}: {value} ", self.problem)


def rows_of(faults: Iterable[Fault]) -> list[int]:
    return [row for fault in faults for row in fault.rows.tolist()]


class Converter:
    """Reads the columns that `fields` names into values, from any number of tables.

    On its own it guesses nothing, so that any split of the rows reads alike: a value such as
    01/02/2024 or 1,234 is refused unless `spelling` settles it. A file can be looked ahead in, so
    its reader shows each table to `observe` first. The only state to save is `labels.learned`.
    """

    def __init__(
        self, fields: Fields, spelling: Spelling, labels: LabelWords | None = None
    ) -> None:
        check_format(spelling.time_format)
        self.fields, self.spelling = fields, spelling
        self.labels = labels or LabelWords(spelling.positive, spelling.negative)
        self.decisions = LabelWords(spelling.positive, spelling.negative)
        self._classes = LabelWords(spelling.positive, spelling.negative)
        if fields.predicted_class and len(fields.score) > 1:
            raise InputError(keyword("predicted_class"), " serves one score, and there are several")
        # How each column of numbers or times is read, by its field and its name.
        self.rules: dict[tuple[str, str], NumberRule | TimeRule] = {}
        self.numbers: list[NumberRule] = []
        for field, name in fields.pairs():
            if fields.is_numeric(field, name):
                numbers = NumberRule(spelling.decimal, money=field in ("amount", "segment"))
                times = TimeRule(spelling.time_format, as_zone(spelling.timezone), numbers)
                self.rules[field, name] = times if field in TIME_FIELDS else numbers
                self.numbers.append(numbers)

    @property
    def in_doubt(self) -> bool:
        """Whether a value has been observed that a later one may yet show how to read."""
        return any(rule.in_doubt for rule in self.rules.values())

    def observe(self, raw: Table) -> None:
        """Look in these rows for proof of each column's decimal mark and order of dates."""
        for (_, name), rule in self.rules.items():
            column = plain(raw.column(name))
            # The first rows nearly always settle the rule, and then the rest cost nothing.
            rule.observe(column[:_OBSERVED_FIRST])
            rule.observe(column[_OBSERVED_FIRST:])

    def convert(self, raw: Table) -> tuple[Table, list[Fault]]:
        """Return the values of every row, and the faults in the order of their rows.

        The table has a column named for each field, the scores first. A refused value is null.
        """
        faults: list[Fault] = []
        columns = []
        for field, name in self.fields.pairs():
            source = plain(raw.column(name))
            column = _collect(partial(self._read, field, name), source, name, faults)
            is_challenger = field == "score" and name != self.fields.score[0]
            if column.null_count and field in _REQUIRED and not is_challenger:
                faults.append(_lacking(field, name, source, column))
            columns.append(column)
        names = [field for field, _ in self.fields.pairs()]
        if self.fields.predicted_class:
            classes = columns.pop(names.index("predicted_class"))
            columns[0] = _chance_of_positive(columns[0], classes)
            names.remove("predicted_class")
        return pa.table(columns, names=names), sorted(faults, key=lambda fault: fault.row)

    def _read(self, field: str, name: str, column: Column) -> Column:
        """Return one column's values by the rule for its field, or raise RowError for bad ones."""
        rule = self.rules.get((field, name))
        if isinstance(rule, TimeRule):
            return pa.array(rule.read(column).view("datetime64[us]"), pa.timestamp("us", "UTC"))
        if isinstance(rule, NumberRule):
            numbers = rule.read(column)
            if edges := self.fields.edges(field, name):
                return in_bands(numbers, edges).cast(pa.string())
            if field == "weight":
                fail(numbers < 0, column, "is below 0; use 0 to leave a row out")
            if field == "score" and self.fields.predicted_class:
                fail(abs(numbers - 0.5) > 0.5, column, "is not a confidence from 0 to 1")
            return pa.array(numbers, from_pandas=True)
        if field == "label":
            return pa.array(self.labels.read(column))
        if field == "decision":
            return pa.array(self._read_decisions(column))
        if field == "holdout":
            return pa.array(_read_truths(column))
        if field == "predicted_class":
            return pa.array(self._classes.read(column), from_pandas=True)
        if field == "id":
            return read_ids(column, self.spelling.id_format == "number")
        return read_names(column)

    def _read_decisions(self, column: Column) -> Floats:
        """Return the code of each row's decision, or NaN if it has none.

        1 and "block" mean flagged, whatever the positive label is. Other words are read as labels.
        """
        text = pc.ascii_lower(pc.utf8_trim_whitespace(as_text(column)))
        known = _TRUTHS if self._verbs_are_labels(text) else _TRUTHS | DECISION_WORDS
        codes = pa.array(known.values(), pa.float64()).take(pc.index_in(text, pa.array(known)))
        try:
            words = self.decisions.read(blank(column, mask(codes.is_valid())))
        except RowError as error:
            problem = "is not a decision; use 1 and 0, allow, review and block, or the two labels"
            raise type(error)(error.column, error.rows, error.value, problem) from None
        return np.asarray(np.fmax(codes.fill_null(np.nan), words))

    def _verbs_are_labels(self, decisions: Column) -> bool:
        """Return whether words such as "denied" name a class here, and not an action.

        Beside `positive="granted"`, for instance, "denied" is the negative class and no block.
        """
        positives = set(map(canonical, self.spelling.positive))
        negatives = set(map(canonical, self.spelling.negative))
        negatives |= {word for word, label in self.labels.learned.items() if not label}
        own_words = pa.array(positives - _BLOCKS - set(USUAL_LABELS), pa.string())
        return bool(
            positives & _ALLOWS or negatives & _BLOCKS or pc.is_in(decisions, own_words).true_count
        )


def _read_truths(column: Column) -> Floats:
    """Return 1 for each value that says yes, and 0 for one that says no or is empty."""
    text = pc.ascii_lower(pc.utf8_trim_whitespace(as_text(column))).fill_null("")
    words = _TRUTHS | {"t": 1, "y": 1, "f": 0, "n": 0} | dict.fromkeys(MISSING, 0)
    truths = pa.array(words.values(), pa.float64()).take(pc.index_in(text, pa.array(words)))
    fail(mask(truths.is_null()), column, "is neither true nor false; use 1 and 0")
    return np.asarray(truths)


def _collect(
    read: Callable[[Column], Column], column: Column, name: str, faults: list[Fault]
) -> Column:
    """Read a column, with null for the values that are refused, which are added to `faults`."""
    while True:
        try:
            return read(column)
        except RowError as error:
            faults.append(Fault(name, error.rows, error.value, error.problem))
            faults[-1].skippable = not isinstance(error, Ambiguous)
            column = blank(column, np.isin(np.arange(len(column)), error.rows))


def _lacking(field: str, name: str, source: Column, values: Column) -> Fault:
    """Return the fault of the rows that have no value for a field which every row needs."""
    rows = np.flatnonzero(mask(values.is_null()))
    written = as_text(source.slice(rows[0], 1))[0].as_py() or None
    problem = "stands for no value" if written else "is missing"
    return Fault(name, rows, written, f"{problem}; each row needs its {field}")


def _chance_of_positive(confidence: Column, predicted_class: Column) -> Column:
    # Rounded, so that 1 - 0.9 is the 0.1 that a threshold or another row would have.
    opposite = pc.round(pc.subtract(1.0, confidence), 15)
    return pc.if_else(pc.equal(predicted_class, 1.0), confidence, opposite)

"""PartialResult: the figures of some of the rows. Executors build them, and merge them.

Some bad input shows only across partitions, such as a third word for a label, or times that read as
dates in one partition and as seconds in another. So a result also carries the label words that it
met and the extremes of each time column, which `merge` and `check` examine.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from streameval.errors import InputError, RowError, show
from streameval.monitoring.monitor import Monitor
from streameval.readers.convert import Converter, Fault
from streameval.readers.feed import add_values
from streameval.readers.fields import TIME_FIELDS, Fields
from streameval.readers.labels import LabelWords
from streameval.readers.text import Table, as_text, is_numeric, plain
from streameval.spark.job import Job
from streameval.state import restore, section
from streameval.state.schema import Default, MapOf, Maybe

TEXT_TYPES = (pa.string(), pa.large_string())  # the second with Spark's `useLargeVarTypes`
_SINK = {
    "query": str | None,
    "batch": int,  # the last that was counted
    "reading": dict,  # the columns and the spelling of their values, by option name
}

section(
    "spark",
    {
        "error": str | None,
        "learned_words": [MapOf(int)],  # for each table, those of its labels and its decisions
        "time_extremes": MapOf(list),  # the least and greatest raw value of each time column
        "sink": Default(Maybe(_SINK), None),
    },
)


class PartialResult:
    """A monitor, and what is needed to refuse across partitions what one file would refuse.

    Bad input is kept as `error` and not raised. Spark would try the task again, and then bury
    the message under Java's stack trace. Any other exception is our fault, and fails the task.
    """

    def __init__(self, job: Job) -> None:
        self.job, self.monitor = job, job.monitor()
        self.error: str | None = None
        self._converters = {side: Converter(own, job.spelling) for side, own in job.sides.items()}
        self._extremes: dict[str, list[Any]] = {}  # of each time field, unless held as timestamps

    def add(self, side: str, raw: Table) -> None:
        """Take rows of "predictions" or "labels"."""
        if self.error or not len(raw):
            return
        converter = self._converters[side]

        def stop_or_skip(fault: Fault) -> None:
            if not (self.job.skip_invalid and fault.skippable):
                raise InputError(_explain(fault, side, converter.fields, raw))

        with self._keeping_errors():
            table, faults = converter.convert(raw)
            add_values(self.monitor, converter.fields, table, stop_or_skip, faults)
        for field, name in converter.fields.pairs():
            column = plain(raw.column(name)) if field in TIME_FIELDS else None
            if column is not None and (is_numeric(column) or column.type in TEXT_TYPES):
                self._widen_extremes(field, list(pc.min_max(column).as_py().values()))

    def merge(self, other: "PartialResult") -> None:
        """Take in another result's rows, or its error. The first error is the one kept."""
        self.error = self.error or other.error
        if self.error:
            return
        with self._keeping_errors():
            for ours, theirs in zip(self._words(), other._words(), strict=True):
                _agree(ours, theirs)
            self.monitor.merge(other.monitor)
        for field, values in other._extremes.items():
            self._widen_extremes(field, values)

    def check(self) -> None:
        """Raise for any bad input, once every row has been seen."""
        if self.error:
            raise InputError(self.error)
        # Only a whole column shows whether numbers such as 20240131 are dates or seconds.
        for side, own in self.job.sides.items():
            for field, name in own.pairs():
                if self._extremes.get(field):
                    ends = pa.table({name: self._extremes[field]})
                    reader = Converter(Fields(time=name), self.job.spelling)
                    reader.observe(ends)
                    for fault in reader.convert(ends)[1]:
                        if not fault.skippable:
                            raise InputError(fault.at(side))

    def to_state(self) -> dict[str, Any]:
        """Laid out as a saved Monitor with more beside it, so that `streameval.load` reads it."""
        return {
            "monitor": self.monitor.__getstate__(),
            "spark": {
                "error": self.error,
                "learned_words": [words.learned for words in self._words()],
                "time_extremes": self._extremes,
            },
        }

    @classmethod
    def from_state(cls, job: Job, state: dict[str, Any]) -> "PartialResult":
        result = cls(job)
        result.monitor = restore(Monitor, state["monitor"])
        state = state["spark"]
        result.error, result._extremes = state["error"], state["time_extremes"]
        for words, learned in zip(result._words(), state["learned_words"], strict=True):
            words.learned = learned
        return result

    def _words(self) -> list[LabelWords]:
        """Return the readers of labels and of decisions, which remember the words they met."""
        return [
            words
            for converter in self._converters.values()
            for words in (converter.labels, converter.decisions)
        ]

    def _widen_extremes(self, field: str, values: list[Any]) -> None:
        """Extend a time field's least and greatest value to cover these, but for None and NaN."""
        candidates = self._extremes.get(field, []) + values
        known = [value for value in candidates if value is not None and value == value]
        self._extremes[field] = [min(known), max(known)] if known else []

    @contextmanager
    def _keeping_errors(self) -> Iterator[None]:
        """Keep an InputError as `error` in place of raising it, and drop the figures."""
        try:
            yield
        except InputError as error:
            self.error, self.monitor = str(error), self.job.monitor()


def _agree(ours: LabelWords, theirs: LabelWords) -> None:
    """Read their words as if they came later in our column, so that a third value is refused."""
    try:
        ours.read(pa.array(list(theirs.learned), pa.string()))
    except RowError as error:
        raise InputError(f"the label {show(error.value)} ", error.problem) from None


def _explain(fault: Fault, side: str, fields: Fields, raw: Table) -> str:
    """Return the message for a bad row, which names it by values, as it has no line number."""
    names = filter(None, (fields.id, fields.time, *fields.score[:1], fields.label))
    values = {
        name: as_text(plain(raw.column(name)).slice(fault.row, 1))[0].as_py()
        for name in names
        if name != fault.column
    }
    known = [f"{show(name)} = {show(value)}" for name, value in values.items() if value is not None]
    place = f"{side}, the row with {' and '.join(known[:2])}" if known else side
    remedy = "; or pass skip_invalid=True to count such rows and go on" if fault.skippable else ""
    return fault.at(place) + remedy

"""Reading one or more files as a stream of valid rows.

For each file, `Files` recognises the format (`_open_format`), chooses the columns, holds chunks
back until the file has shown how its numbers and dates are written (`_settled`), converts them,
and stops at bad rows or skips them.
"""

import pickle
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from streameval.errors import InputError, Message, keyword, option
from streameval.evaluation.times import Times
from streameval.monitoring.monitor import Monitor
from streameval.readers.chunks import Chunk, Extended, Format, read_ahead, resume
from streameval.readers.columnar import open_feather, open_parquet
from streameval.readers.convert import Converter, Fault
from streameval.readers.delimited import Delimited
from streameval.readers.delta import open_delta
from streameval.readers.feed import add_values, count_skipped, skipped_times, times_in
from streameval.readers.fields import ROW_NUMBER, Fields, Spelling
from streameval.readers.frames import open_frame
from streameval.readers.guess import Chooser
from streameval.readers.history import Converted, FileHistory, label_words
from streameval.readers.inputs import Input
from streameval.readers.layout import read_layout
from streameval.readers.limits import SAMPLE_ROWS
from streameval.readers.names import Request, no_such_column, show_names, usual
from streameval.readers.overlaps import Overlaps
from streameval.readers.records import JsonFile, is_json_lines
from streameval.readers.source import Source
from streameval.readers.text import Table
from streameval.readers.times import OUT_OF_RANGE
from streameval.readers.workbook import sheet_text

_JSON = re.compile(r'\s*(?:\{\s*["}]|\[\s*(?:[\[{\]]|$))')
_LATE_JSON = re.compile(r'^\[\s*\{\s*"\w|^\{\s*"\w', re.MULTILINE)


class Listener(Protocol):
    """The receiver of a run's notices and progress."""

    def notice(self, message: str) -> None:
        """Hear of a choice that was made for the user."""

    def advance(self, rows: int, size: int) -> None:
        """Hear that `rows` more rows have been read, from `size` more bytes of a file."""


class Files:
    """A series of files, read in turn. All have the columns of the first, in any order and format.

    A bad row stops the run with its file and line, or is counted in `skipped` if `skip_invalid`.
    With a `history`, they follow the files of earlier runs, and rows that those held are left out.
    """

    def __init__(
        self,
        inputs: Sequence[Input],
        request: Request,
        spelling: Spelling,
        *,
        skip_invalid: bool = False,
        listener: Listener,
        history: FileHistory | None = None,
    ) -> None:
        self._history, earlier = history, history or FileHistory()
        self._is_resumed = earlier.fields is not None
        self._newest_before = earlier.newest_time
        self.fields = earlier.fields or Fields()  # known once the first file is open
        self.rows = self.skipped = 0
        self.first_skipped = ""
        self._inputs, self._request, self._spelling = inputs, request, spelling
        self._skip_invalid, self._listener = skip_invalid, listener
        self._labels = label_words(earlier.label_words, spelling)
        self._places: list[str] = []  # for each file, how its places are named
        self._uncounted: list[Times] = []  # of skipped rows that no monitor has been told of yet
        self._time_is_unasked = earlier.time_is_unasked  # then a bad time does not stop the run
        self._lost_a_time = False
        has_no_ids = request.named.id is None and "id" not in request.needed
        self._overlaps = Overlaps() if has_no_ids and len(inputs) > 1 and not history else None

    def tables(self) -> Iterator[Table]:
        """Yield the valid rows as a Converter gives them.

        Two more columns, `file` and `place`, say where each row came from, for messages.
        """
        for given in self._inputs:
            if given.frame is not None:
                yield from self._read(given, open_frame(given.name, given.frame))
            elif given.name != "-" and Path(given.name).is_dir():
                yield from self._read(given, open_delta(given.name, self._history))
            else:
                with ExitStack() as stack:
                    source = Source(given.name, stack)
                    if file := self._open_format(source):
                        yield from self._read(replace(given, name=source.name), file, source)

    def add(self, monitor: Monitor, table: Table) -> None:
        """Add some of those rows to a monitor, and count there the ones skipped so far."""
        self.skipped += add_values(
            monitor, self.fields, table, lambda fault: self._stop_or_skip(fault, table)
        )
        while self._uncounted:
            count_skipped(monitor, self.fields, self._uncounted.pop())

    def _open_format(self, source: Source) -> Format | None:
        """Return the reader that a file's first bytes or lines call for, or None if it is empty."""
        name, spelling, notify = source.name, self._spelling, self._listener.notice
        if source.head.startswith(b"PAR1"):
            return open_parquet(source)
        if source.head.startswith(b"ARROW1\0\0"):
            return open_feather(source)
        if source.is_workbook:
            pieces = sheet_text(source, self._request, spelling, notify)
            spelling = replace(spelling, separator="\t")
        else:
            pieces = source.prefetched(source.text(spelling, notify))
        head, sample = read_ahead(pieces)
        if len(head) < SAMPLE_ROWS and not head.strip():
            # One part of a table may well be empty, and so may the file of a quiet day.
            if len(self._inputs) == 1 and not self._history:
                raise InputError(f"{name} is empty")
            notify(f"{name} is empty")
            return None
        if len(head) < SAMPLE_ROWS and "".join(head.split()) == "[]":
            notify(f"{name} has no rows")
            return None
        if is_json_lines(sample) or _JSON.match(head):
            return JsonFile(name, resume(head, pieces), sample, spelling.decimal)
        if (start := _LATE_JSON.search(sample, 0, 2_000)) is not None:
            line = sample.count("\n", 0, start.start()) + 1
            raise InputError(f"{name} has JSON from line {line} on; remove the lines above it")
        layout = read_layout(name, sample, self._request, spelling, notify)
        return Delimited(name, resume(head[layout.end :], pieces), layout, sample[layout.end :])

    def _read(self, given: Input, file: Format, source: Source | None = None) -> Iterator[Table]:
        """Yield the valid rows of one open file, and then give the notices about it."""
        name, notify = given.name, self._listener.notice
        first_number = self.rows if self._request.named.id == ROW_NUMBER else None
        columns = Extended(file, given.partition, first_number)
        fields = self._choose(name, file, columns)
        self._places.append(f"{name}, {file.unit}")
        converter = self._converter(fields, file)
        rows_before, unseen = self.rows, set(fields.columns()) - set(columns.names)
        ahead: Any = source.prefetched if source else iter  # parsing and converting overlap
        overlaps = self._overlaps
        wanted = fields.columns() + (overlaps.begin(given, columns.names) if overlaps else [])
        chunks = ahead(self._counted(columns.chunks(list(dict.fromkeys(wanted))), source))
        chunks = _settled(chunks, converter, file.separator == ";")

        def convert(chunk: Chunk) -> Converted:
            return chunk, *converter.convert(chunk.table)

        converted = ahead(map(convert, chunks))
        must_be_newer = file.repeats_earlier_rows and not fields.id
        if must_be_newer:
            self._warn_of_rewritten(name, fields)
        elif self._history:
            unread = self._history.unread(given, converted, notify)
            converted = (convert(own[0].from_row(row)) if row else own for own, row in unread)
        has_new_rows = False
        for chunk, table, faults in converted:
            has_new_rows = has_new_rows or len(table) > 0
            unseen = {key for key in unseen if chunk.table[key].null_count == len(chunk.table)}
            if overlaps:
                overlaps.see(chunk.table, table)
            valid = self._valid_rows(chunk, table, faults, fields)
            if must_be_newer:
                valid = valid.filter(times_in(valid, "time") > self._newest_before)
            yield valid

        if overlaps:
            overlaps.end()
        if self._history:
            self._history.learn(converter)
            self._history.time_is_unasked = self._time_is_unasked
        if self.rows == rows_before:
            notify(f"{name} has no rows")
        elif has_new_rows:
            self._check_seen(name, file, [pair for pair in fields.pairs() if pair[1] in unseen])
        if len(signs := set().union(*(rule.currencies for rule in converter.numbers))) > 1:
            notify(f"{name}: amounts in {show_names(sorted(signs))} are added up unconverted")

    def _converter(self, fields: Fields, file: Format) -> Converter:
        """Return a converter for one file, which knows what the files of earlier runs proved."""
        converter = Converter(fields, self._spelling, self._labels)
        for rule in converter.numbers:
            rule.learns = file.separator is not None  # other formats have numbers of their own
        if self._history:
            self._history.teach(converter)
        return converter

    def _warn_of_rewritten(self, name: str, fields: Fields) -> None:
        """Say that only their times can tell a table's new rows, or refuse it if it has none."""
        cause = f"{name} was rewritten since the last run, and has no ids to tell its new rows by"
        if not fields.time:
            raise InputError(f"{cause}; begin a new state, with ", keyword("id"))
        self._listener.notice(
            f"Warning: {cause}. Only rows that are newer than all earlier ones count. For late or "
            "changed rows too, begin a new state, with " + keyword("id")
        )

    def _check_seen(self, name: str, file: Format, unseen: list[tuple[str, str]]) -> None:
        """Refuse a file of JSON records if it never had one of the (field, column) pairs wanted.

        JSON writers drop null keys, so the newest of several files may have no label yet. That gets
        only a notice.
        """
        for field, column in unseen:
            may_come_later = self.fields.score and field in ("label", "label_time")
            is_first = len(self._places) == 1 and not self._is_resumed
            if not may_come_later or is_first or usual(field, file.names):
                raise InputError(f"{name}: ", no_such_column(field, column, file.names))
            self._listener.notice(f"{name}: no record has {show_names([column])} yet")

    def _choose(self, name: str, file: Format, columns: Extended) -> Fields:
        """Return which column holds each field. The first file decides which fields are read."""
        request, notify = self._request, self._listener.notice
        chooser, is_later = Chooser(columns, self._spelling), self._places or self._is_resumed
        try:
            fields = file.fields = chooser.choose(request, self.fields if is_later else None)
        except InputError as error:
            raise InputError(f"{name}: ", error.message, file.hint) from None
        if is_later:
            return fields
        if fields.time and not request.named.time and "time" not in request.needed:
            self._time_is_unasked = True
            faults = chooser.trial(Fields(time=fields.time))[1]
            if faults := [fault for fault in faults if fault.problem != OUT_OF_RANGE]:
                notify(faults[0].at(name) + ". The run goes on without times")
                fields = replace(fields, time=None)
        chooser.announce(fields, lambda message: notify(f"{name}: " + message))
        self.fields = fields
        return fields

    def _counted(self, chunks: Iterator[Chunk], source: Source | None) -> Iterator[Chunk]:
        """Yield the same chunks, counting their rows and telling the listener of the progress."""
        bytes_before = 0
        for chunk in chunks:
            self.rows += len(chunk.table)
            bytes_read = source.bytes_read if source else 0
            self._listener.advance(len(chunk.table), bytes_read - bytes_before)
            bytes_before = bytes_read
            yield chunk

    def _valid_rows(self, chunk: Chunk, table: Table, faults: list[Fault], fields: Fields) -> Table:
        """Return a converted chunk without its bad rows, or raise if those are not to be skipped.

        A bad time that no option asked for does not make its row bad: the row just has no time.
        One that is past the limits does, as the column is then plainly one of times.
        """
        files = np.full(len(table), len(self._places) - 1, np.int32)
        table = table.append_column("file", pa.array(files))
        table = table.append_column("place", pa.array(chunk.places))
        if chunk.broken:
            rows = list(chunk.broken)
            faults.insert(0, Fault(None, rows, None, chunk.broken[rows[0]]))
        good = np.ones(len(table), bool)
        for fault in sorted(faults, key=lambda fault: fault.row):
            is_of_time = (
                fault.column and fault.column == fields.time and fault.problem != OUT_OF_RANGE
            )
            if not (is_of_time and self._time_is_unasked):
                self._stop_or_skip(fault, table)
                good[fault.rows] = False
            elif not self._lost_a_time:
                self._lost_a_time = True
                self._listener.notice(self._describe(fault, table) + ". Such rows get no time")
        if good.all():
            return table
        self._uncounted.append(skipped_times(fields, table, good))
        self.skipped += len(self._uncounted[-1])
        return table.filter(good)

    def _stop_or_skip(self, fault: Fault, table: Table) -> None:
        """Stop at a fault, unless its rows are to be skipped."""
        message = self._describe(fault, table)
        if not fault.skippable:
            raise InputError(message)
        if not self._skip_invalid:
            raise InputError(
                message, ". To count such rows and go on, pass ", option("skip_invalid", True)
            )
        self.first_skipped = self.first_skipped or message

    def _describe(self, fault: Fault, table: Table) -> Message:
        file, place = (table[name][fault.row].as_py() for name in ("file", "place"))
        return fault.at(f"{self._places[file]} {place}")


def _settled(chunks: Iterator[Chunk], converter: Converter, semicolons: bool) -> Iterator[Chunk]:
    """Yield the same chunks, each once the converter has no doubt about it, or can learn no more.

    A log that starts on 01/02/2024 shows its date order only on the 13th, millions of rows on.
    Those rows wait on disk, so memory stays bounded and a pipe reads like a file.
    """
    for chunk in chunks:
        converter.observe(chunk.table)
        if not converter.in_doubt:
            yield chunk
            continue
        with tempfile.TemporaryFile() as spool:
            sizes = [spool.write(pickle.dumps(chunk))]
            while converter.in_doubt and (later := next(chunks, None)):
                converter.observe(later.table)
                sizes.append(spool.write(pickle.dumps(later)))
            marks = {rule.decimal for rule in converter.numbers}
            for rule in converter.numbers:
                rule.conclude(marks, semicolons)
            spool.seek(0)
            yield from (pickle.loads(spool.read(size)) for size in sizes)

"""Finding the separator and the header in the first lines of delimited text."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from streameval.readers.names import usual
from streameval.readers.splitting import Record, split_records, with_whole_times

SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "pipe": "|", "space": " "}

_HEADER_WITHIN = 100  # records from the top, not counting blank ones
_ROWS_COMPARED = 20
_NUMBER = re.compile(r"[-+]?[\d.,]*\d(e[-+]?\d+)?", re.IGNORECASE)
_DATE_THEN_TIME = re.compile(r"(date|day)\n.{0,40}(time|hour|clock)$", re.IGNORECASE | re.MULTILINE)


@dataclass(frozen=True)
class Layout:
    separator: str
    names: list[str]  # one for each field of a row, and "" where the header has none
    header: list[str]  # as it stands in the file
    line: int  # of the header, from 1
    end: int  # of the header, in characters


def find_layout(
    sample: str, separators: Sequence[str], count_known: Callable[[Sequence[str]], int]
) -> Layout | None:
    """The best header: one that names the columns wanted and is as wide as the rows below it.

    Titles, comments and Excel's "sep=" line lose on one count or the other. Ties go to the
    higher line, and then to the earlier separator.
    """
    best, best_merit, last_line = None, None, math.inf
    for separator in separators:
        for layout, fits, comment in _candidates(sample, separator):
            if layout.line > last_line:
                break
            known = count_known(layout.names)
            several = sum(map(bool, layout.names)) > 1
            worded = not is_data(layout.names)
            known *= worded or known > 1  # a row may hold one such word by chance
            merit = (
                *(known > 0, several and fits, worded, known, several, fits),
                *(not comment, separator != " ", -layout.line),
            )
            if best_merit is None or merit > best_merit:
                best, best_merit = layout, merit
                if known > 1 and fits and worded and not comment:
                    last_line = layout.line + _ROWS_COMPARED  # what follows is rows that fit it
    return best


def is_data(names: Sequence[str]) -> bool:
    return any(_NUMBER.fullmatch(name) for name in names)


def _candidates(sample: str, separator: str) -> Iterator[tuple[Layout, bool, bool]]:
    """Each line as a header, with whether the rows below fit it and whether it is a comment."""
    records = (
        r for r in split_records(sample, separator) if r.fields and any(map(str.strip, r.fields))
    )
    top = list(islice(records, _HEADER_WITHIN + _ROWS_COMPARED))
    rows = [_cells(record, sample, separator) for record in top]
    mark = re.escape(separator)  # R quotes a row's name, even a number, but no other number
    row_name = re.compile(rf'"[^"\n]+"(?={mark}).*?{mark}-?\d')
    for index, record in enumerate(top[:_HEADER_WITHIN]):
        names, comment = list(rows[index]), rows[index][0].startswith("#")
        if comment and len(names) > 1 and separator == " " and names[0] == "#":
            del names[0]  # as NumPy's savetxt writes a header
        below = rows[index + 1 : index + 1 + _ROWS_COMPARED]
        if separator == " " and not _DATE_THEN_TIME.search("\n".join(names)):
            below = [row if len(row) == len(names) else with_whole_times(row) for row in below]
        quoted = row_name.match(sample, record.end) is not None
        names, fits = _align(names, below, separator, quoted)
        yield (
            Layout(separator, names, record.fields or [], record.line + 1, record.end),
            fits,
            comment,
        )


def _cells(record: Record, sample: str, separator: str) -> list[str]:
    """Between spaces, an empty cell is padding unless it was written as "", as R does."""
    cells = [cell.strip() for cell in record.fields or ()]
    if separator != " ":
        return cells
    line = sample[sample.rfind("\n", 0, record.end - 1) + 1 : record.end]
    return cells if line.split().count('""') == cells.count("") else [c for c in cells if c]


def _align(
    names: list[str], rows: list[list[str]], separator: str, quoted: bool
) -> tuple[list[str], bool]:
    """Names for the fields of the rows, which may have row names or a trailing separator."""
    if not rows:
        return names, True
    width = Counter(map(len, rows)).most_common(1)[0][0]
    rows = [row for row in rows if len(row) == width]
    if not any(names[width:]) and width <= len(names):
        return names[:width], True
    # An extra field may also be half of an unquoted decimal comma, which must not pass.
    halved = separator == "," and not any(
        re.search(r"\d\.\d", cell) for row in rows for cell in row
    )
    if width == len(names) + 1 and not halved:
        trailing = not any(row[-1] for row in rows)
        if _have_row_names(names, rows, quoted, trailing):
            return ["", *names], True
        if trailing:
            return [*names, ""], True
    return names, False


def _have_row_names(names: list[str], rows: list[list[str]], quoted: bool, trailing: bool) -> bool:
    """Whether the field with no heading is the first, as R's write.table has it, or the last."""
    if not _are_keys(rows, 0) or (usual("id", names[:1]) and not _are_keys(rows, 1)):
        return False
    firsts = [row[0] for row in rows]
    numbers = all(map(str.isdecimal, firsts))
    if quoted and (numbers or not trailing):
        return True
    cannot_be_keys = usual("score", names[:1]) or usual("label", names[:1])
    if trailing:
        counting = firsts == [str(number + 1) for number in range(len(rows))]
        return bool(cannot_be_keys) and counting and len(rows) > 2
    return bool(cannot_be_keys) or numbers


def _are_keys(rows: list[list[str]], column: int) -> bool:
    """Whether a column's cells all differ, and are whole numbers or words."""
    cells = {row[column] for row in rows}
    return len(cells) == len(rows) and all(c.isdecimal() or not is_data([c]) for c in cells)

"""A sheet of a workbook as tab-separated text, so that it is read like the CSV saved from it."""

import csv
import io
from collections.abc import Iterator
from itertools import islice
from typing import Any

from streameval.errors import InputError, keyword
from streameval.readers.fields import Spelling
from streameval.readers.limits import CHUNK_ROWS
from streameval.readers.names import show_names
from streameval.readers.source import Source

_EXACT = 1e15  # a spreadsheet keeps 15 digits, so a larger number is written as one that lost some


def sheet_text(source: Source, spelling: Spelling) -> Iterator[str]:
    """Yield the text of the sheet that is named, or else of the only visible one with rows."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        book = CalamineWorkbook.from_filelike(source.seekable())
        names = [
            sheet.name
            for sheet in book.sheets_metadata
            if sheet.visible == SheetVisibleEnum.Visible
        ]
        if spelling.sheet is not None:
            names = [
                name for name in book.sheet_names if name.casefold() == spelling.sheet.casefold()
            ]
        named = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
        sheets = [sheet for sheet in named if sheet.height]
    except CalamineError as error:
        raise InputError(f"{source.name} is not a workbook that can be read ({error})") from None
    if len(sheets) != 1:
        found = f"{source.name} has the sheets {show_names(book.sheet_names)}"
        raise InputError(found, "; name one that has rows with ", keyword("sheet"))
    rows, mark = sheets[0].iter_rows(), "," if spelling.decimal == "comma" else "."
    while batch := list(islice(rows, CHUNK_ROWS)):
        text = io.StringIO()
        writer = csv.writer(text, delimiter="\t", lineterminator="\n")
        writer.writerows([_written(cell, mark) for cell in row] for row in batch)
        yield text.getvalue().replace("\r", "")


def _written(cell: Any, mark: str) -> Any:
    """Return a number as text with this decimal mark, and any other cell as it is.

    The text has only one reading: 1.234 gains a zero, so that it is not taken for 1234.
    """
    if not isinstance(cell, float):
        return cell
    text = repr(cell).removesuffix(".0") if abs(cell) < _EXACT else f"{cell:.16E}"
    if text[-4:-3] == ".":
        text += "0"
    return text.replace(".", mark)

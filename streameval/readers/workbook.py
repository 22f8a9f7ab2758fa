"""A sheet of a workbook as tab-separated text, so that it is read like the CSV saved from it."""

import csv
import io
import re
import zipfile
from collections.abc import Callable, Iterator
from itertools import islice
from typing import IO, Any

from streameval.errors import InputError, keyword, show
from streameval.readers.fields import Spelling
from streameval.readers.limits import CHUNK_ROWS, SAMPLE_ROWS
from streameval.readers.names import Request, show_names
from streameval.readers.source import Source, reading

_EXACT = 1e15  # a spreadsheet keeps 15 digits, so a larger number is written as one that lost some
_FORMULA = rb"<f\b[^>]*+(?:(?<=/)>|>[^<]*+</f>)"
_HAS_RESULT = re.compile(_FORMULA + rb"<v>(?!0?</v>)")
_UNSAVED = rb'<c( r="\w+")?(?![^>]*t="str")[^>]*+>' + _FORMULA + rb"(?:<v ?/>|<v>%b</v>)?</c>"
_MARKED = rb'<c\1 t="str"><v>#formula with no saved result!</v></c>'


def sheet_text(
    source: Source, request: Request, spelling: Spelling, notify: Callable[[str], None]
) -> Iterator[str]:
    """Yield the text of the sheet that is named, or else of the only visible one with a table."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        with reading(source.name):
            book = CalamineWorkbook.from_filelike(_with_formulas_marked(source.seekable()))
        names = [
            own.name for own in book.sheets_metadata if own.visible == SheetVisibleEnum.Visible
        ]
        if spelling.sheet is not None:
            names = [own for own in book.sheet_names if own.casefold() == spelling.sheet.casefold()]
        named = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
        sheets = [sheet for sheet in named if sheet.height]
    except (CalamineError, RuntimeError) as error:
        raise InputError(f"{source.name} is not a workbook that can be read ({error})") from None
    if len(sheets) > 1:
        sheets = [sheet for sheet in sheets if _has_header(sheet, request)]
        if len(sheets) == 1:
            notify(f"{source.name}: only the sheet {show(sheets[0].name)} has the columns wanted")
    if len(sheets) != 1:
        found = f"{source.name} has the sheets {show_names(book.sheet_names)}"
        raise InputError(found, "; name one that has rows with ", keyword("sheet"))
    rows: Iterator[list[Any]] = sheets[0].iter_rows(preserve_errors=True)
    mark = "," if spelling.decimal == "comma" else "."
    while batch := list(islice(rows, CHUNK_ROWS)):
        text = io.StringIO()
        writer = csv.writer(text, delimiter="\t", lineterminator="\n")
        writer.writerows([_written(cell, mark) for cell in row] for row in batch)
        yield text.getvalue().replace("\r", "")


def _has_header(sheet: Any, request: Request) -> bool:
    """Return whether one of a sheet's first rows names several of the columns wanted."""
    top = islice(sheet.iter_rows(), SAMPLE_ROWS)
    return any(request.count_known(list(map(str, row))) > 1 for row in top)


def _with_formulas_marked(file: IO[bytes]) -> IO[bytes]:
    """Return a workbook in which a formula that was never worked out says so, as its result.

    calamine gives such a cell as empty, which for a label may mean a negative. Programs that cannot
    work formulas out save no result, or else save 0 for every one and ask Excel to work them out.
    """
    archive = zipfile.ZipFile(file) if zipfile.is_zipfile(file) else None
    parts = {name: archive.read(name) for name in archive.namelist()} if archive else {}
    if any(b"</f>" in part for part in parts.values()):
        is_stale = b'fullCalcOnLoad="1"' in parts.get("xl/workbook.xml", b"")
        with zipfile.ZipFile(file := io.BytesIO(), "w") as copy:
            for name, part in parts.items():
                zero = b"0?" if is_stale and not _HAS_RESULT.search(part) else b""
                copy.writestr(name, re.sub(_UNSAVED % zero, _MARKED, part))
    file.seek(0)
    return file


def _written(cell: Any, mark: str) -> Any:
    """Return a number as text with this decimal mark, and an error as its name, such as #REF!.

    The text has only one reading: 1.234 gains a zero, so that it is not taken for 1234.
    """
    if not isinstance(cell, float):
        return getattr(cell, "value", cell)
    text = repr(cell).removesuffix(".0") if abs(cell) < _EXACT else f"{cell:.16E}"
    if text[-4:-3] == ".":
        text += "0"
    return text.replace(".", mark)

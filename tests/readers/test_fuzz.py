"""Fuzzing of the parsing that is ours.

Any input gives rows or a ValueError, and the same ones whether Arrow or our own code reads it,
in one block or in many. STREAMEVAL_FUZZ=N runs N unseeded examples of each test.
"""

import csv
import io
import json
import os
import re
from unittest import mock

from hypothesis import given, settings
from hypothesis import strategies as st

from streameval.readers import jsonfiles
from streameval.readers.delimited import Delimited
from tests.readers.reading import read

LONG = int(os.environ.get("STREAMEVAL_FUZZ", "0"))
fuzz = settings(max_examples=LONG or 60, derandomize=not LONG)

COLUMNS = {"id": "id", "time": "time", "amount": "amount", "segment": "segment"}
CELLS = {
    "id": ["007", "7", "a b", "Total", "id"],
    "score": ["0.5", "1", "-2e-3", "1.234", "7"],
    "label": ["1", "0", "", "TRUE", "0.0"],
    "time": ["2024-01-31", "2024-01-31T10:00Z", "01/02/2024", "13/02/2024", "1706706245", "45322"],
    "amount": ["5", "1,234", "1.234", "0,5", "$5.50", ""],
    "segment": ["web", "é", "", "NA"],
}
SCRAPS = [
    *'",;\t |\n\r\0#.-+e:/{}[]\\%$0159',
    '""',
    "\ufeff",
    "\u00a0",
    "NaN",
    "null",
    "\x1c",
    "\x85",
]
scraps = st.lists(st.sampled_from(SCRAPS), max_size=4).map("".join)
records = st.lists(
    st.fixed_dictionaries({name: st.sampled_from(cells) for name, cells in CELLS.items()}),
    min_size=1,
    max_size=6,
)


@st.composite
def damaged(draw, text):
    for _ in range(draw(st.integers(0, 3))):
        start = len(text) - draw(st.integers(0, len(text)))
        text = text[:start] + draw(scraps) + text[start + draw(st.integers(0, 3)) :]
    return text


def outcome(content, **options):
    try:
        rows = read(content, **COLUMNS, **options)
    except ValueError as error:
        assert type(error.__cause__) is ValueError, repr(error.__cause__)
        assert str(error).startswith("file0"), error
        return "refused" if options.get("skip") else re.match(r"file0(, \w+ \d+)?", str(error))[0]
    return dict(rows), rows.skipped


def check_every_way(content, block, skip):
    whole = outcome(content, skip=skip)
    assert outcome(content, skip=skip, block=block, pipe=True) == whole
    with (
        mock.patch.object(Delimited, "_read_plain", return_value=None),
        mock.patch.object(jsonfiles, "_read_plain", return_value=None),
    ):
        assert outcome(content, skip=skip) == whole


def delimited(rows, **dialect):
    out = io.StringIO()
    csv.writer(out, **dialect).writerows(rows)
    return out.getvalue()


@fuzz
@given(records, st.sampled_from(",;\t| "), st.sampled_from([0, 1]), st.data())
def test_damaged_delimited_text(rows, separator, quoting, data):
    text = delimited([CELLS, *(row.values() for row in rows)], delimiter=separator, quoting=quoting)
    check_every_way(
        data.draw(damaged(text)), data.draw(st.integers(1, 80)), data.draw(st.booleans())
    )


@fuzz
@given(records, st.booleans(), st.data())
def test_damaged_json(rows, array, data):
    texts = [json.dumps(row) for row in rows]
    if data.draw(st.booleans()):
        texts = [re.sub(r'"(-?[1-9][\d.e-]{0,7}|0|0\.\d|1706706245)"', r"\1", t) for t in texts]
    text = f"[{', '.join(texts)}]" if array else "\n".join(texts)
    check_every_way(
        data.draw(damaged(text)), data.draw(st.integers(1, 300)), data.draw(st.booleans())
    )


@fuzz
@given(st.sampled_from(list(CELLS)), st.data())
def test_damaged_values(field, data):
    cells = data.draw(st.lists(st.sampled_from(CELLS[field]).flatmap(damaged), min_size=1))
    row = {name: cells[0] for name, cells in CELLS.items()}
    text = delimited([CELLS, *((row | {field: cell}).values() for cell in cells)])
    check_every_way(text, 1, data.draw(st.booleans()))


@fuzz
@given(
    st.sampled_from(
        [b"", b"PAR1", b"\x1f\x8b", b"PK\x03\x04", b"\xff\xfe", b"BZh91", b'[{"', b'{"']
    ),
    st.binary(),
)
def test_any_bytes(start, rest):
    assert outcome(start + rest).startswith("file0")


@fuzz
@given(
    st.lists(st.text(st.sampled_from('ab ,;\t|"\n#é'), max_size=6), min_size=1, max_size=8),
    st.sampled_from(",;\t|"),
    st.integers(1, 60),
)
def test_what_the_csv_module_writes_reads_back(notes, separator, block):
    rows = [["score", "note", "label"], *([index, note, 1] for index, note in enumerate(notes))]
    found = read(delimited(rows, delimiter=separator), segment="note", block=block)
    assert found["score"] == list(range(len(notes)))
    assert found["segment"] == [note.strip() or None for note in notes]

"""Fuzzing of the parsing that is ours.

Any input gives rows or an InputError, and the same ones whether Arrow or our own code reads it,
in one block or in many. STREAMEVAL_FUZZ=N runs N unseeded examples of each test.
"""

import csv
import io
import json
import os
import re
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streameval.errors import InputError
from streameval.readers.delimited import Delimited
from tests.readers.reading import read

LONG = int(os.environ.get("STREAMEVAL_FUZZ", "0"))
fuzz = settings(max_examples=LONG or 50, derandomize=not LONG)

COLUMNS = {"id": "id", "time": "time", "amount": "amount", "segment": "segment"}
STYLES = {  # a file keeps to one style in each column, so that most files can be read
    "id": [["007", "7", "a b"], ["1", "2", ""]],
    "score": [["0.5", "1", "-2e-3", "1.234"], ["0,5", "1,234", "1.234", "0,25"]],
    "label": [["1", "0", ""], ["TRUE", "0.0", "NA"]],
    "time": [["2024-01-31", "2024-01-31T10:00Z"], ["01/02/2024", "13/02/2024"], ["45322", "90"]],
    "amount": [["5", "$5.50", "1,234", "0.5", ""], ["5"]],
    "segment": [["web", "é", "", "NA"], ["a,b", 'a"b', "a\nb", "web"]],
}
SCRAPS = [*'""",;\t |\n\r\0#.-+e:/{}[]\\%$0159\ufeff\u00a0\x1c\x85', '""', "NaN", "null", ' "']
randoms = st.randoms(use_true_random=True)  # uniform draws reach deep into a file; still seeded


def some_rows(random):
    styles = {name: random.choice(STYLES[name]) for name in random.sample(list(STYLES), 6)}
    return [{n: random.choice(s) for n, s in styles.items()} for _ in range(random.randint(1, 8))]


def damaged(text, random):
    """The text with a few scraps typed in or over it, often where a value starts or ends."""
    for _ in range(random.randint(0, 2)):
        edges = [match.start() for match in re.finditer(r"\b|$", text)]
        start = random.choice([random.choice(edges), random.randint(0, len(text))])
        scrap = "".join(random.choices(SCRAPS, k=random.randint(0, 2)))
        text = text[:start] + scrap + text[start + random.choice([0, 0, 1, 3]) :]
    return text


def outcome(content, **options):
    try:
        rows = read(content, **COLUMNS, **options)
    except InputError as error:
        assert str(error).startswith("file0"), error
        return "refused" if options.get("skip") else re.match(r"file0(, \w+ \d+)?", str(error))[0]
    return dict(rows), rows.skipped


def check_every_way(content, random):
    block, skip = random.choice([1, 50, 120]), random.random() < 0.7
    whole = outcome(content, skip=skip)
    assert outcome(content, skip=skip, block=block, pipe=True) == whole
    with (
        mock.patch.object(Delimited, "_read_with_arrow", return_value=None),
        mock.patch("streameval.readers.delimited._ROWS_AT_ONCE", 2),
        mock.patch("streameval.readers.records._at_once", return_value=None),
        mock.patch("streameval.readers.records._read_with_arrow", return_value=None),
    ):
        assert outcome(content, skip=skip) == whole


def delimited(rows, **dialect):
    out = io.StringIO()
    csv.writer(out, **dialect).writerows(rows)
    return out.getvalue()


@fuzz
@given(randoms)
@pytest.mark.slow
def test_damaged_delimited_text(random):
    records = some_rows(random)
    header, rows = list(records[0]), [list(record.values()) for record in records]
    fillers = [[], [""] * 6, [" "] * 6, header, ["Total", "", *rows[0][2:]], rows[0][1:]]
    for filler in random.sample(fillers, random.randint(0, 1)):
        rows.insert(random.randint(0, len(rows)), filler)
    dialect = {"delimiter": random.choice(",,;\t| "), "quoting": random.choice([0, 0, 1])}
    head, body = delimited([header], **dialect), delimited(rows, **dialect)
    text = damaged(head + body, random) if random.random() < 0.2 else head + damaged(body, random)
    check_every_way(text, random)


@fuzz
@given(randoms)
@pytest.mark.slow
def test_damaged_json(random):
    texts = [json.dumps(row) for row in some_rows(random)]
    if random.random() < 0.7:
        texts = [re.sub(r'"(-?(0|[1-9]\d*)(\.\d+)?)"', r"\1", text) for text in texts]
    text = f"[{', '.join(texts)}]" if random.random() < 0.3 else "\n".join(texts)
    check_every_way(damaged(text, random), random)


@fuzz
@given(randoms)
@pytest.mark.slow
def test_damaged_values(random):
    records, field = some_rows(random), random.choice(["score", "label", "time", "amount"])
    rows = [(record | {field: damaged(record[field], random)}).values() for record in records]
    check_every_way(delimited([records[0], *rows]), random)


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

"""Small files that unpack to a great deal are refused after little work, naming the limit."""

import gzip
import io
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from streameval.readers import columnar, quoting
from tests.readers.reading import read

START = b"score,label,note\n0.1,0,a\n"


@pytest.fixture
def split(monkeypatch):
    """Counts the rows that are read the slow way, for the header or below it."""
    counted = mock.Mock(wraps=quoting._cells)
    monkeypatch.setattr(quoting, "_cells", counted)
    return counted


@pytest.mark.parametrize(
    ("start", "filling", "limit"),
    [
        (START + b'0.2,1,"', b"a\n", r"line 3: a quote .* the limit of 4 MiB"),
        (START + b'0.2,1,"', b"aa", "line 3: the line is longer than the limit of 4 MiB"),
        (START + b'0.2,1,"', b"\n\n", "the limit of 2,097,152 blank lines"),
        (START, b" \n", "the limit of 2,097,152 blank lines"),
        (b'{"score": 0.1, "label": 0}\n' * 2, b"\n", "the limit of 2,097,152 blank lines"),
        (b"", b"\n", "the limit of 1,000 lines"),
    ],
)
def test_a_gzip_of_millions_of_lines(start, filling, limit, split):
    with pytest.raises(ValueError, match=limit):
        read(gzip.compress(start + filling * 6_000_000, 1))
    assert split.call_count < 50_000


def test_a_stray_quote_leaves_the_other_blocks_to_arrow(split):
    rows = b"0.5,1,a\n" * 50_000
    found = read(START + rows + b'0.2,1,"x\n', skip=True, block=4_000)
    assert (len(found["score"]), found.skipped) == (50_001, 1)
    assert split.call_count < 3_000  # the first lines, which show the layout, and the last block


def test_rows_of_bare_commas_are_left_to_arrow_too(split):
    found = read(START + (b"0.5,1,a\n" * 999 + b",,\n") * 50, block=40_000)
    assert found["place"] == [line for line in range(2, 50_002) if line % 1_000 != 2 or line == 2]
    assert split.call_count < 3_000


def test_values_of_several_lines_are_left_to_arrow_and_keep_their_places(split):
    found = read(START + b'0.5,1,"a\n\nb"\n\n' * 20_000)
    assert found["place"] == [2, *range(3, 80_003, 4)]
    assert split.call_count < 3_000


@pytest.mark.parametrize("first", ["short", None])
@pytest.mark.parametrize("categorical", [False, True])
def test_parquet_text_is_measured_before_it_is_unpacked(first, categorical):
    size, file = 100_000, io.BytesIO()
    codes = pa.array([first and 0] + [1] * (size - 1), pa.int32())
    notes = pa.DictionaryArray.from_arrays(codes, ["short", "x" * 20_000])  # 2 GB
    rows = pa.table({"score": np.ones(size), "label": np.ones(size), "note": notes})
    pq.write_table(rows, file, store_schema=categorical)
    with pytest.raises(ValueError, match="'note' unpacks to over the limit of 128 MiB"):
        read(file.getvalue(), segment="note")
    assert len(read(file.getvalue())["score"]) == size


@pytest.mark.parametrize("name", ["note.text", "note.0", "note"])
def test_nested_and_prefix_encoded_text_is_measured_too(name, monkeypatch):
    monkeypatch.setattr(columnar, "MAX_TEXT", 2**20)
    size, file, options = 2_000, io.BytesIO(), {}
    notes = pa.array(["x" * 2_000] * size)
    if name == "note":
        options = {"use_dictionary": False, "column_encoding": {"note": "DELTA_BYTE_ARRAY"}}
    elif name == "note.0":
        notes = pa.ListArray.from_arrays(range(size + 1), notes)
    else:
        notes = pa.StructArray.from_arrays([notes], ["text"])
    rows = pa.table({"score": np.ones(size), "label": np.ones(size), "note": notes})
    pq.write_table(rows, file, **options)
    with pytest.raises(ValueError, match=r"'note.*unpacks to over the limit"):
        read(file.getvalue(), segment=name)
    monkeypatch.setattr(columnar, "MAX_TEXT", 2**23)
    assert read(file.getvalue(), segment=name)["segment"] == ["x" * 2_000] * size

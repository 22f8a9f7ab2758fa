"""Rows are cut as the csv module cuts them, but an open quote swallows none."""

import csv
import io

from hypothesis import given
from hypothesis import strategies as st

from streameval.readers.quoting import split_rows
from tests.readers.reading import read

cells = st.text('a ,;"\n\\', max_size=6).map(lambda text: f"x{text}x")


@given(st.lists(st.lists(cells, min_size=2, max_size=2), max_size=4), st.sampled_from(",; "))
def test_written_rows_read_back_after_a_row_with_an_open_quote(rows, separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator="\n").writerows(rows)
    found = split_rows(f'x{separator}"open\n{text.getvalue()}', separator, width=2)
    assert [row.cells for row in found] == [None, *rows]


def test_a_quoted_field_may_be_longer_than_the_csv_module_allows():
    note = "two\nlines" + "x" * csv.field_size_limit()
    assert read(f'score,label,note\n0.5,1,"{note}"\n', segment="note")["segment"] == [note]

"""Rows are cut into fields as the csv module cuts them, but without its limit on a field."""

import csv

from hypothesis import given
from hypothesis import strategies as st

from streameval.readers.quoting import split_row
from tests.readers.reading import read


@given(st.text('a ,;"\n', max_size=12), st.sampled_from(",; "))
def test_a_row_with_quotes_has_the_fields_that_the_csv_module_finds(rest, separator):
    text = f'"x"{separator}{rest}\n'
    fields, end = split_row(text, 0, separator, width=20)
    reader = csv.reader([text[:end]], delimiter=separator, skipinitialspace=separator != " ")
    if fields is None:  # the quote stays open at the end of the line
        assert next(reader)[-1].endswith("\n")
    else:
        assert fields == next(reader)


def test_a_quoted_field_may_be_longer_than_the_csv_module_allows():
    note = "two\nlines" + "x" * csv.field_size_limit()
    assert read(f'score,label,note\n0.5,1,"{note}"\n', segment="note")["segment"] == [note]

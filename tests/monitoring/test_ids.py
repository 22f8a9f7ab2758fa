"""Ids are text, and the table in memory finds them."""

import uuid
from collections import defaultdict

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streameval.errors import RowError
from streameval.monitoring.ledger.ids import Ids
from streameval.monitoring.ledger.table import MemoryTable
from streameval.readers.text import read_ids
from tests.monitoring.worlds import seeds


def prints(values):
    ids = Ids.read(values)
    return list(zip(ids.high.tolist(), ids.low.tolist(), strict=True))


@pytest.mark.parametrize(
    "column",
    [
        [7, 12],
        (7.0, "12"),
        [b"7", b"12"],
        np.array([7, 12], np.uint8),
        np.array([7, 12], ">i4"),
        np.array(["7", "12"]),
        pd.Series(["7", "12"]),
        pd.Series(["7", 12], dtype=object),
        pd.Series([7, 12], dtype="Int64"),
        pd.Series(["7", "12"], dtype="category"),
        pd.Index([7, 12]),
        pl.Series(["7", "12"]),
        pl.Series(["7", "12"], dtype=pl.Categorical),
        pa.array(["skipped", "7", "12"])[1:],
        pa.chunked_array([["7"], ["12"]]),
        pa.array([7.0, 12.0]),
        pa.array(["7", "12"], pa.string_view()),
    ],
)
def test_every_kind_of_column_gives_the_same_ids(column):
    assert Ids.read(column).text().to_pylist() == ["7", "12"]
    assert prints(column) == prints(["7", "12"])


def test_a_uuid_is_its_usual_text():
    id = uuid.UUID(int=2**100)
    assert prints([id]) == prints(pa.array([id.bytes], pa.uuid())) == prints([str(id)])


@pytest.mark.parametrize(
    ("value", "problem"),
    [
        (None, "is missing"),
        ("", "is missing"),
        (float("nan"), "is missing"),
        (1.5, "exact whole number"),
        (float("inf"), "exact whole number"),
        (2.0**53, "exact whole number"),
        (np.float32(2**24), "exact whole number"),
        (["a"], "exact whole number"),
        ("x" * 1025, "over 1,024 bytes"),
    ],
)
def test_an_id_that_could_be_mistaken_is_refused(value, problem):
    with pytest.raises(ValueError, match=f"row 1: id .*{problem}"):
        Ids.read(["a", value])


@pytest.mark.parametrize("kind", [np.float32, np.float64])
@pytest.mark.parametrize("holder", [np.asarray, pa.array, pl.Series])
def test_a_float_is_the_same_id_in_a_call_and_in_a_file(kind, holder):
    first_rounded = 2 ** (np.finfo(kind).nmant + 1)
    exact, rounded = (np.array([-0.0, n], kind) for n in (first_rounded - 1, first_rounded))
    expected = ["0", str(first_rounded - 1)]
    assert (
        Ids.read(holder(exact)).text().to_pylist()
        == read_ids(pa.array(exact)).to_pylist()
        == expected
    )
    for read, column in ((Ids.read, holder(rounded)), (read_ids, pa.array(rounded))):
        with pytest.raises(RowError, match="row 1"):
            read(column)


@given(st.lists(st.text(min_size=1, max_size=30), min_size=1))
def test_a_fingerprint_depends_on_its_own_text_alone(texts):
    assert prints(texts) == [prints([text])[0] for text in texts]
    assert len(set(prints(texts))) == len(set(texts))


def test_similar_ids_differ_in_each_half_of_the_fingerprint():
    texts = [
        f"{pad}{i}{tail}" for i in range(20_000) for pad in ("", "0", "0" * 7) for tail in "\0 "
    ]
    ids = Ids.read(sorted({*texts, "a", "a\0", "a\0\0"}))
    assert len(np.unique(ids.high)) == len(np.unique(ids.low)) == len(ids)


def test_fingerprints_never_change_since_saved_states_hold_them():
    assert prints(["007", "123e4567-e89b-12d3-a456-426614174000"]) == [
        (17948775961900361042, 15253433475411923861),
        (14569090724053032066, 15930838998064215897),
    ]


@given(seeds)
def test_the_table_equals_a_dict_even_when_half_a_fingerprint_collides(seed):
    rng, table, expected = np.random.default_rng(seed), MemoryTable(), defaultdict(list)
    layout = np.dtype([("time", "i8"), ("pair", "f8", (2,))])

    def ids_of(keys):
        return Ids((keys // 3).astype(np.uint64), keys.astype(np.uint64))

    for step in range(40):
        keys, action = rng.integers(0, 90, rng.integers(1, 30)), rng.integers(6)
        if action < 3:
            records = np.zeros(len(keys), layout)
            records["time"] = 5 * step + rng.integers(-20, 20, len(keys))
            table.insert(ids_of(keys), records)
            for key, time in zip(keys.tolist(), records["time"].tolist(), strict=True):
                expected[key].append(time)
        elif action == 3:
            table.delete(ids_of(np.unique(keys[:4])))
            expected.update({key: [] for key in keys[:4].tolist()})
        else:
            before = 5 * step - 70
            gone = [time for part in table.expire(before, layout) for time in part["time"]]
            assert sorted(gone) == sorted(t for ts in expected.values() for t in ts if t < before)
            expected.update({key: [t for t in ts if t >= before] for key, ts in expected.items()})
        keys = rng.permutation(90)
        places, records = table.find(ids_of(keys), layout)
        found = sorted(zip(keys[places].tolist(), records["time"].tolist(), strict=True))
        assert found == sorted((key, time) for key, times in expected.items() for time in times)


def test_a_large_table_is_updated_expired_and_saved():
    layout = np.dtype([("time", "i8"), ("mark", "f8"), ("pair", "u4", (2,))])
    ids, records, table = Ids.read(np.arange(120_000)), np.zeros(120_000, layout), MemoryTable()
    records["time"], records["mark"] = np.arange(120_000), np.nan
    for rows in np.split(np.arange(120_000), 4):
        table.insert(ids.take(rows), records[rows])
    records["pair"][::7] = 1, 2
    table.update(ids.take(np.arange(0, 120_000, 7)), records[::7])
    assert sum(map(len, table.expire(30_000, layout))) == 30_000
    places, found = MemoryTable.from_state(table.to_state()).find(ids, layout)
    assert found[np.argsort(places)].tobytes() == records[30_000:].tobytes()

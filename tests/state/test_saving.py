import math
import os
import pickle
from pathlib import Path

import numpy as np
import pytest

import streameval as se
from streameval import migration
from streameval.state import codec, dumps, read, schema
from streameval.state.saving import FILE
from tests import naive
from tests.evaluation.feeding import feed_many


@pytest.fixture
def file(tmp_path):
    feed_many(se.Evaluator(), naive.long_stream(0, 3)).save(tmp_path / "state")
    return tmp_path / "state"


def test_plain_data_survives():
    state = {"a": [1, 2**90, -math.inf, None, "\udc80é\n"], 7: {"dict": b"\n\0"}, None: True}
    assert codec.decode(codec.encode(state, 2)) == state
    array = codec.decode(codec.encode(np.arange(6, dtype=">i4").reshape(2, 3).T, 2))
    assert array.tolist() == [[0, 3], [1, 4], [2, 5]]


def test_objects_are_not_saved():
    with pytest.raises(TypeError, match="cannot save"):
        codec.encode(np.array([object()]), 2)


def test_every_cut_is_called_truncated(file):
    data = file.read_bytes()
    for length in range(0, len(data), 7):
        with pytest.raises(ValueError, match="truncated"):
            read(data[:length])


def test_every_changed_byte_is_noticed(file):
    se.Monitor().save(file)  # an evaluator is the same in two formats, so either number would do
    data = file.read_bytes()
    for index in range(len(data)):
        with pytest.raises(ValueError, match=r"corrupt|truncated|newer|not a saved"):
            migration.read(data[:index] + bytes([data[index] ^ 1]) + data[index + 1 :], "state")


def test_a_newer_file_asks_for_an_upgrade(file, monkeypatch):
    with monkeypatch.context() as newer:
        newer.setattr(schema, "FORMAT", schema.FORMAT + 1)
        se.Evaluator().save(file)
    with pytest.raises(ValueError, match=r"state.* newer .*upgrade streameval"):
        se.load(file)


def test_a_new_field_takes_its_default_in_older_files(file, monkeypatch):
    monkeypatch.setitem(FILE["evaluator"].type.type["view"], "rows_skipped", schema.Default(int, 7))
    assert read(file.read_bytes())["evaluator"]["view"]["rows_skipped"] == 7


def test_a_field_that_is_not_known_is_never_dropped(file):
    contents = read(file.read_bytes())
    contents["evaluator"]["view"]["rows_skipped"] = 7
    file.write_bytes(codec.encode(contents, schema.FORMAT))
    with pytest.raises(ValueError, match=r"evaluator.view.rows_skipped.*upgrade streameval"):
        se.load(file)


def test_a_subclass_is_saved_as_what_it_extends(file):
    class Mine(se.Evaluator):
        pass

    Mine().save(file)
    assert type(se.load(file)) is se.Evaluator


def test_a_pickle_is_not_loaded(file):
    file.write_bytes(pickle.dumps(se.Evaluator()))
    with pytest.raises(ValueError, match="not a saved streameval state"):
        se.load(file)


@pytest.mark.parametrize(
    ("version", "contents"),
    [(1, {"kind": "Evaluator", "state": {"view": 3}}), (2, {"evaluator": {"view": 3}}), (2, [])],
)
def test_whole_but_senseless_content_is_called_corrupt(file, version, contents):
    file.write_bytes(codec.encode(contents, version))
    with pytest.raises(ValueError, match="corrupt"):
        se.load(file)


def test_a_failed_save_leaves_the_old_file(file, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match=r"No space.*state"):
        se.Evaluator().save(file)
    assert se.load(file).n == 3
    assert list(file.parent.iterdir()) == [file]


@pytest.mark.skipif(os.name == "nt", reason="Windows cannot sync a folder")
def test_a_save_syncs_the_file_and_then_its_name(file, monkeypatch):
    synced = []
    monkeypatch.setattr(
        os, "fsync", lambda it: synced.append((os.fstat(it).st_ino, se.load(file).n))
    )
    se.Evaluator().save(file)
    assert synced == [(file.stat().st_ino, 3), (file.parent.stat().st_ino, 0)]


@pytest.mark.parametrize("options", [{}, {"window": 50}, {"max_bins": 16}], ids=str)
def test_the_file_does_not_depend_on_the_kernel(kernel, options, monkeypatch):
    def contents():
        ev = se.Evaluator(**options)
        for row in naive.long_stream(0, 200):
            ev.update(row.y, row.score)
        return dumps(ev)

    ours = contents()
    monkeypatch.setenv("STREAMEVAL_KERNEL", "python")
    assert contents() == ours


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("whole", {}),
        ("coarse", {"max_bins": 8}),
        ("window", {"window": "5s"}),
        ("faded", {"half_life": 10}),
    ],
)
def test_format_1_opens_and_continues(kernel, name, options):
    fixture = Path(__file__).parents[1] / "fixtures" / "format-1" / f"{name}.state"
    rows = [naive.Row(i % 3 == 0, i * 7 % 23 / 23, 1 + i % 2, 10.0 * i, i / 2) for i in range(40)]
    fresh = se.Evaluator(cost=se.Cost(fp=5, fn="amount"), **options)
    resumed = feed_many(se.load(fixture), rows[30:])  # the file holds the first 30
    assert resumed.snapshot().to_dict() == naive.close(feed_many(fresh, rows).snapshot().to_dict())

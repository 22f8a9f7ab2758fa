"""Writes a stream as files that `streameval evaluate` reads, or as a live feed."""

import json
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from streameval.simulate.columns import Columns
from streameval.simulate.stream import Stream

_TICK_SECONDS = 0.1


def paths(folder: Path, kind: str) -> tuple[Path, Path, Path]:
    """Return the paths of the predictions, the labels and the true change points."""
    return folder / f"predictions.{kind}", folder / f"labels.{kind}", folder / "changes.json"


def write_folder(stream: Stream, folder: Path, kind: str, speed: float | None) -> None:
    """Write "csv", "jsonl" or "parquet" files. With a speed, text files grow as logs do."""
    pieces = _pieces(stream, speed)
    predictions_path, labels_path, changes_path = paths(folder, kind)
    folder.mkdir(parents=True, exist_ok=True)
    changes = [change.to_dict() for change in stream.changes]
    changes_path.write_text(json.dumps(changes, indent=2) + "\n")
    with predictions_path.open("wb") as predictions, labels_path.open("wb") as labels:
        if kind == "parquet":
            pa.parquet.write_table(_table(stream.predictions), predictions)
            pa.parquet.write_table(_table(stream.labels), labels)
            return
        if kind == "csv":
            predictions.write(",".join(stream.predictions).encode() + b"\n")
            labels.write(",".join(stream.labels).encode() + b"\n")
        _write_lines(pieces, kind, predictions, labels)


def write_truth(stream: Stream, path: Path) -> None:
    """Write every transaction's true label as CSV, which a log that blocks cannot show."""
    pa.csv.write_csv(pa.table({"id": stream.predictions["id"], "label": stream.truth}), path)


def write_feed(stream: Stream, output: BinaryIO, speed: float | None) -> None:
    """Write predictions and labels as one feed of JSON Lines."""
    _write_lines(_pieces(stream, speed), "jsonl", output, output)


def _pieces(stream: Stream, speed: float | None) -> Iterator[Stream]:
    """Return the stream by the day or, at a `speed`, in pieces of about one tick of real time."""
    seconds = timedelta(days=1).total_seconds()
    if speed is not None and speed > 0:
        seconds = min(seconds, max(0.001, speed * _TICK_SECONDS))
    return stream.replay(timedelta(seconds=seconds), speed=speed)


def _write_lines(
    pieces: Iterator[Stream], kind: str, predictions: BinaryIO, labels: BinaryIO
) -> None:
    lines = _csv_lines if kind == "csv" else _json_lines
    for piece in pieces:
        for columns, file in [(piece.predictions, predictions), (piece.labels, labels)]:
            if len(columns["id"]):
                file.write(lines({name: _text(column) for name, column in columns.items()}))
            file.flush()


def _table(columns: Columns) -> pa.Table:
    utc = pa.timestamp("us", "UTC")
    arrays = [pa.array(data, utc if data.dtype.kind == "M" else None) for data in columns.values()]
    return pa.table(arrays, list(columns))


def _text(column: np.ndarray) -> pa.Array:
    """Return a column for Arrow to write: times as ISO text, and other values as they are."""
    if column.dtype.kind != "M":
        return pa.array(column)
    text = pa.array(column.astype("datetime64[ms]")).cast(pa.string())
    return pc.binary_join_element_wise(pc.replace_substring(text, " ", "T"), "Z", "")


def _csv_lines(columns: dict[str, pa.Array]) -> bytes:
    sink = pa.BufferOutputStream()
    options = pa.csv.WriteOptions(include_header=False, quoting_style="none")
    pa.csv.write_csv(pa.table(columns), sink, options)
    return bytes(sink.getvalue())


def _json_lines(columns: dict[str, pa.Array]) -> bytes:
    """Return the rows as JSON Lines. Arrow joins them, as no simulated text needs escaping."""
    parts: list[str | pa.Array] = []
    for name, column in columns.items():
        quote = '"' if pa.types.is_string(column.type) else ""
        opening = "," if parts else "{"
        parts += [f'{opening}"{name}":{quote}', column.cast(pa.string()), quote]
    return "".join(pc.binary_join_element_wise(*parts, "}\n", "").to_pylist()).encode()

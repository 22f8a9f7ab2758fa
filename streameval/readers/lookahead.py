"""Holding rows back until their file has shown how to read them."""

import json
import tempfile
from collections.abc import Iterable, Iterator
from typing import IO

import numpy as np
import pyarrow as pa

from streameval.readers.chunks import Chunk
from streameval.readers.convert import Converter


def settled(
    chunks: Iterable[Chunk], converter: Converter, semicolons: bool = False
) -> Iterator[Chunk]:
    """The same chunks, each once the converter is in no doubt about it, or can learn no more.

    A log that starts on 01/02/2024 shows its date order only on the 13th, millions of rows on.
    Those rows wait on disk, so memory stays bounded and a pipe reads like a file.
    """
    chunks = iter(chunks)
    for chunk in chunks:
        converter.observe(chunk.table)
        if not converter.in_doubt:
            yield chunk
            continue
        with tempfile.TemporaryFile() as spool:
            sizes = [_write(chunk, spool)]
            while converter.in_doubt and (later := next(chunks, None)):
                converter.observe(later.table)
                sizes.append(_write(later, spool))
            marks = {rule.decimal for rule in converter.numbers}
            for rule in converter.numbers:
                rule.conclude(marks, semicolons)
            spool.seek(0)
            yield from (_read(spool.read(size)) for size in sizes)


def _write(chunk: Chunk, spool: IO[bytes]) -> int:
    table = chunk.table.add_column(0, "", pa.array(chunk.places))
    table = table.replace_schema_metadata({"broken": json.dumps(list(chunk.broken.items()))})
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return spool.write(sink.getvalue())


def _read(data: bytes) -> Chunk:
    table = pa.ipc.open_stream(data).read_all()
    broken = dict(json.loads(table.schema.metadata[b"broken"]))
    return Chunk(table.remove_column(0), np.asarray(table.column(0)), broken)

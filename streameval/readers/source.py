"""A file or a pipe as bytes and as text, whatever its compression and encoding.

The first bytes show whether the input is compressed, and the first bytes inside that show whether
it is Parquet, a workbook or text. Only a zip, a workbook or Parquet needs to be read out of order,
so only they are copied to disk when they come through a pipe.
"""

import bz2
import gzip
import io
import lzma
import re
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, TypeVar

import pyarrow as pa

from streameval.errors import InputError, Message, keyword, show
from streameval.readers.decoding import ASK, WESTERN, decode, find_encoding
from streameval.readers.fields import Spelling
from streameval.readers.limits import MAX_WORKBOOK
from streameval.readers.names import show_names
from streameval.state.codec import APPLICATION_ID, MAGIC

T = TypeVar("T")

_DECOMPRESSORS: dict[bytes | tuple[bytes, ...], Any] = {
    b"\x1f\x8b": gzip.open,
    tuple(b"BZh%d1" % level for level in range(1, 10)): bz2.open,
    b"\xfd7zXZ\0": lzma.open,
    b"\x28\xb5\x2f\xfd": lambda stream: pa.CompressedInputStream(stream, "zstd"),
    b"\x04\x22\x4d\x18": lambda stream: pa.CompressedInputStream(stream, "lz4"),
}
_DAMAGE = (EOFError, OSError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowException)
_NOT_READ = {  # formats, by a pattern for their first bytes
    "a NumPy array": rb"\x93NUMPY",
    "a pickle": rb"\x80[\x02-\x05][\x00-\x7f\x8c\x95][\s\S]{0,4096}\x00",
    "an ARFF file": rb"(?i)(?:\s|%.*+)*+@relation\s",
    "an Avro file": rb"Obj\x01",
    "an ORC file": rb"ORC[\x00-\x1f][\s\S]{0,4096}\x00",
    "an HDF5 file": rb"\x89HDF",
    "a DuckDB database": rb"[\s\S]{8}DUCK[\s\S]\x00",
    "saved R data": rb"(?:RDX.\n)?X\n\x00",
    "a Stata, SPSS, SAS or MATLAB file": rb"<stata_dta>|\$FL[23]|\x00{12}\xc2\xea|MATLAB 5\.0 MAT",
    "a tar archive": rb"[\s\S]{256}\x00ustar",
    "a PDF document": rb"%PDF-",
    "XML or HTML": rb"(?i)(?:\xef\xbb\xbf)?\s*+<(?:\?xml|!doctype|html|table)\b",
}
_ACCENTED = re.compile(r"(?<![A-Za-z])[A-Za-z]*+[^\0-\x7f][^\0-@\[-`{-\x7f]*")  # a whole word
_WORDS_SHOWN = 10
_HEAD = 2**20  # the bytes that show the format and the encoding


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Name the file in the errors of the libraries that unpack it."""
    try:
        yield
    except _DAMAGE as error:
        if getattr(error, "errno", None):
            raise
        raise InputError(f"{name} is cut off or damaged ({error})") from None
    except UnicodeError as error:
        raise InputError(f"{name} is cut off, or has another encoding ({error}); ", ASK) from None


class _Peeked(io.RawIOBase):
    """A stream whose first bytes can be looked at, even if it is a pipe."""

    def __init__(self, stream: Any) -> None:
        self.head: bytes = stream.read(_HEAD)
        self._stream, self._unread = stream, io.BytesIO(self.head)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return int(self._unread.readinto(buffer) or self._stream.readinto(buffer))


class Source:
    """One input, or standard input for "-". Its content shows its format; its name does not."""

    def __init__(self, path: str, stack: ExitStack) -> None:
        """Open the input until the `stack` closes, and unpack it. A saved state is refused."""
        self.name = "standard input" if path == "-" else path
        self._keep, self.is_workbook = stack.enter_context, False
        piped = path == "-"
        if piped and sys.stdin is None:
            raise InputError("standard input is closed")
        file = sys.stdin.buffer if piped else self._keep(Path(path).open("rb"))  # noqa: SIM115
        self._file = file if not piped and file.seekable() else None
        self._stream = self._raw = _Peeked(file)
        with reading(self.name):
            for magic, decompress in _DECOMPRESSORS.items():
                if self._raw.head.startswith(magic):
                    self._stream = _Peeked(decompress(io.BufferedReader(self._raw)))
            if self._stream.head.startswith(b"PK\x03\x04"):
                self._unzip(self.seekable())
        self.head = head = self._stream.head
        self.is_workbook |= head.startswith(b"\xd0\xcf\x11\xe0")
        is_job = head.startswith(b"SQLite format 3\0") and head[68:72] == APPLICATION_ID
        if is_job or head.startswith(MAGIC):
            raise InputError(
                f"{self.name} is a saved state, not a log; open it with ",
                Message("se.load", flags="streameval merge"),
                ", or carry on from it with " + keyword("state"),
            )

    @property
    def bytes_read(self) -> int:
        """How far a file has been read. A pipe has no size to hold that against, and gives 0."""
        return self._file.tell() if self._file else 0

    def prefetched(self, items: Iterator[T]) -> Iterator[T]:
        """Return the items, each made by another thread while the one before is in use.

        Not for a pipe: a thread that waits on a quiet one would hold up the exit after an error.
        """
        if self._file is None:
            return items
        worker = self._keep(ThreadPoolExecutor(1))  # later stages are stopped first

        def ahead() -> Iterator[T]:
            coming = worker.submit(lambda: next(items, None))
            while (item := coming.result()) is not None:
                coming = worker.submit(lambda: next(items, None))
                yield item

        return ahead()

    def seekable(self) -> IO[bytes]:
        """Return the content as a file that can be read in any order, copied to disk if need be."""
        if self._file and self._stream is self._raw:
            self._file.seek(0)
            return self._file
        copy = self._keep(tempfile.TemporaryFile())  # noqa: SIM115
        shutil.copyfileobj(self._stream, copy)
        copy.seek(0)
        return copy

    def text(self, spelling: Spelling, notify: Callable[[str], None]) -> Iterator[str]:
        """Yield the text in pieces. A format that is not read is refused under its own name."""
        name, head = self.name, self.head
        for kind, start in _NOT_READ.items():
            if re.match(start, head):
                raise InputError(
                    f"{name} is {kind}; that is not read, so save it as CSV or Parquet"
                )
        head = head.replace((spelling.delimiter or ",").encode(), b",")  # Hive's looks binary
        if not (encoding := spelling.encoding or find_encoding(head)):
            raise InputError(f"{name} is not text, nor in a known format; if it is text, ", ASK)
        if encoding == WESTERN and not spelling.encoding:
            words = dict.fromkeys(_ACCENTED.findall(head.decode(WESTERN, "replace")))
            shown = show_names(list(words)[:_WORDS_SHOWN])
            notify(f"{name} is read as Windows-1252, with {shown}; if that is wrong, " + ASK)
        with reading(name):
            stream = io.BufferedReader(self._stream)
            yield from decode(stream, encoding, name, is_given=bool(spelling.encoding))

    def _unzip(self, file: IO[bytes]) -> None:
        try:
            archive = zipfile.ZipFile(file)
            names = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX/" not in n]
            self.is_workbook = bool({"[Content_Types].xml", "mimetype"} & set(names))
            if not self.is_workbook and len(names) != 1:
                raise InputError(f"{self.name} holds the files {show(names)}; unzip it")
            if self.is_workbook and sum(m.file_size for m in archive.filelist) > MAX_WORKBOOK:
                raise InputError(f"{self.name} unpacks to over the limit of 1 GiB; save it as CSV")
            file.seek(0)
            self._stream = _Peeked(file if self.is_workbook else archive.open(names[0]))
        except RuntimeError as error:  # a password, or a method that Python lacks
            raise InputError(f"{self.name} cannot be unzipped ({error})") from None

"""Plain data as the bytes of a file, under a format version and a checksum.

A file is MAGIC, the format version (4 bytes), the body's length (8 bytes), the SHA-256 of the
body, and the body. The body is a line of JSON followed by the bytes of the arrays that it names.
Numbers are little-endian. Nothing in it is code, and nothing depends on the kernel.
"""

import glob
import hashlib
import json
import math
import os
import struct
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from streameval.errors import InputError

MAGIC = b"streameval state\n"
APPLICATION_ID = b"SEvl"  # bytes 68 to 71 of a state that is an SQLite file

_HEADER = struct.Struct("<IQ32s")
_START = len(MAGIC) + _HEADER.size
_ARRAY_TYPES = {f"<{kind}{size}" for kind in "iuf" for size in (2, 4, 8)} | {"|b1", "|i1", "|u1"}

StrPath = str | os.PathLike[str]


def encode(contents: Any, version: int) -> bytes:
    """Return a file's bytes for dicts, lists, numbers, text, bytes and numeric arrays."""
    chunks: list[bytes] = []
    tree = _pack(contents, chunks)
    text = json.dumps({"sizes": [len(chunk) for chunk in chunks], "tree": tree}, allow_nan=False)
    body = b"".join([text.encode(), b"\n", *chunks])
    return MAGIC + _HEADER.pack(version, len(body), hashlib.sha256(body).digest()) + body


def check(data: bytes, source: str, newest: int) -> int:
    """Return a file's format version, once it is known to be whole and no later than `newest`."""
    if not MAGIC.startswith(data[: len(MAGIC)]):
        raise InputError(f"{source} is not a saved streameval state; make one with save or --save")
    if len(data) < _START:
        raise InputError(f"{source} is truncated: it has only {len(data)} bytes")
    version, length, checksum = _HEADER.unpack_from(data, len(MAGIC))
    if version > newest:
        raise InputError(
            f"{source} has format {version}, newer than the {newest} that this release reads; "
            "upgrade streameval"
        )
    size = _START + length
    if len(data) < size:
        raise InputError(f"{source} is truncated: it has {len(data):,} of {size:,} bytes")
    whole = version >= 1 and len(data) == size
    if not whole or hashlib.sha256(memoryview(data)[_START:]).digest() != checksum:
        raise InputError(f"{source} is corrupt: its checksum does not match; use another copy")
    return int(version)


def version_of(data: bytes) -> int:
    """Return the format version of a file that has passed `check`."""
    return int(_HEADER.unpack_from(data, len(MAGIC))[0])


def decode(data: bytes) -> Any:
    """Return the contents of a file that has passed `check`."""
    offset = data.index(b"\n", _START) + 1
    head = json.loads(data[_START:offset])
    chunks = []
    for size in head["sizes"]:
        chunks.append(memoryview(data)[offset : offset + size])
        offset += size
    return _unpack(head["tree"], chunks)


def _pack(value: Any, chunks: list[bytes]) -> Any:
    """Return a value as JSON.

    Each JSON object has one key, its kind, so users' keys cannot clash.
    """
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": repr(value)}
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, list | tuple):
        return [_pack(item, chunks) for item in value]
    if isinstance(value, dict):
        return {"dict": [[_pack(key, chunks), _pack(item, chunks)] for key, item in value.items()]}
    if isinstance(value, bytes):
        chunks.append(value)
        return {"bytes": len(chunks) - 1}
    if (
        isinstance(value, np.ndarray)
        and (dtype := value.dtype.newbyteorder("<")).str in _ARRAY_TYPES
    ):
        chunks.append(value.astype(dtype, copy=False).tobytes())
        return {"array": [len(chunks) - 1, dtype.str, value.shape]}
    raise TypeError(f"cannot save a {getattr(value, 'dtype', type(value).__name__)}")


def _unpack(value: Any, chunks: list[memoryview]) -> Any:
    """Return the value that `_pack` gave this JSON for. `chunks` has its arrays' bytes."""
    match value:
        case list():
            return [_unpack(item, chunks) for item in value]
        case {"float": text}:
            return float(text)
        case {"dict": pairs}:
            return {_unpack(key, chunks): _unpack(item, chunks) for key, item in pairs}
        case {"bytes": index}:
            return bytes(chunks[index])
        case {"array": [index, dtype, shape]} if dtype in _ARRAY_TYPES:
            array = np.frombuffer(chunks[index], dtype).reshape(shape)
            return array.astype(array.dtype.newbyteorder("="))
        case dict():
            raise ValueError("a value of an unknown kind")
    return value


def write_atomically(path: StrPath, data: bytes) -> None:
    """Write a file so that a crash or a full disk leaves the old one whole."""
    if Path(path).exists() and not Path(path).is_file():  # such as /dev/stdout: never replace it
        Path(path).write_bytes(data)
        return
    target = Path(path).resolve()
    scratch = target.with_name(f".{target.name[:100]}.{os.urandom(6).hex()}")
    remove_leftovers(target)
    try:
        with scratch.open("xb") as file:
            with suppress(OSError):  # some file systems have no locks
                _lock(file)
            if target.exists():
                scratch.chmod(target.stat().st_mode)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
            if sys.platform == "win32":  # which renames no open file
                file.close()
            scratch.replace(target)
        sync_folder(target.parent)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error
    finally:
        scratch.unlink(missing_ok=True)


def remove_leftovers(target: Path) -> None:
    """Remove what `write_atomically` had written towards a file when its process was killed.

    A file that is still being written is locked, or else empty.
    """
    for scratch in target.parent.glob(f".{glob.escape(target.name[:100])}.{'[0-9a-f]' * 12}"):
        with suppress(OSError):
            if scratch.stat().st_size:
                with scratch.open("rb") as file:
                    _lock(file)
                scratch.unlink()


def _lock(file: BinaryIO) -> None:
    """Lock a file until it is closed, or raise OSError. On Windows, being open is lock enough."""
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


def sync_folder(folder: Path) -> None:
    """Make the names in a folder outlast a power cut. Windows has no call for that."""
    if os.name != "nt":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)

"""The saved form of any state: plain data under a version and a checksum.

A file is MAGIC, the format version (4 bytes), the body's length (8 bytes), the SHA-256 of the
body, and the body. The body is a line of JSON followed by the bytes of the arrays that it names.
Numbers are little-endian. Nothing in it is code, and nothing depends on the kernel.
"""

import hashlib
import json
import math
import os
import struct
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

FORMAT = 1
MAGIC = b"streameval state\n"

_HEADER = struct.Struct("<IQ32s")
_ARRAY_TYPES = {f"<{kind}{size}" for kind in "iuf" for size in (2, 4, 8)} | {"|b1", "|i1", "|u1"}

T = TypeVar("T")
StrPath = str | os.PathLike[str]


def restore(cls: type[T], state: Any) -> T:
    """The object whose `__getstate__` gave this state."""
    restored = cls.__new__(cls)
    restored.__setstate__(state)  # type: ignore[attr-defined]
    return restored


def save(thing: object, path: StrPath) -> None:
    write_atomically(path, dumps(thing))


def dumps(thing: object) -> bytes:
    kind = next(cls for cls in type(thing).__mro__ if cls.__module__.startswith("streameval."))
    return encode({"kind": kind.__name__, "state": thing.__getstate__()})


def loads(data: bytes, *classes: type[T], source: str = "the saved state") -> T:
    """The saved object, which must be of one of the classes."""
    content = decode(data, source)
    by_name = {cls.__name__: cls for cls in classes}
    try:
        if content["kind"] in by_name:
            return restore(by_name[content["kind"]], content["state"])
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise ValueError(f"{source} is corrupt: its content is not valid ({error!r})") from error
    raise ValueError(f"{source} holds a {content['kind']!r}, not one of: {', '.join(by_name)}")


def encode(state: Any) -> bytes:
    chunks: list[bytes] = []
    tree = _pack(state, chunks)
    text = json.dumps({"sizes": [len(chunk) for chunk in chunks], "tree": tree}, allow_nan=False)
    body = b"".join([text.encode(), b"\n", *chunks])
    return MAGIC + _HEADER.pack(FORMAT, len(body), hashlib.sha256(body).digest()) + body


def decode(data: bytes, source: str = "the saved state") -> Any:
    start = _check(data, source)
    try:
        offset = data.index(b"\n", start) + 1
        head = json.loads(data[start:offset])
        chunks = []
        for size in head["sizes"]:
            chunks.append(memoryview(data)[offset : offset + size])
            offset += size
        return _unpack(head["tree"], chunks)
    except (LookupError, TypeError, ValueError, RecursionError) as error:
        raise ValueError(f"{source} is corrupt: its content is not valid ({error!r})") from error


def _check(data: bytes, source: str) -> int:
    """Where the body starts, once it is known to be whole."""
    start = len(MAGIC) + _HEADER.size
    if not MAGIC.startswith(data[: len(MAGIC)]):
        raise ValueError(f"{source} is not a saved streameval state; make one with save or --save")
    if len(data) < start:
        raise ValueError(f"{source} is truncated: it has only {len(data)} bytes")
    version, length, checksum = _HEADER.unpack_from(data, len(MAGIC))
    if version > FORMAT:
        raise ValueError(
            f"{source} has format {version}, newer than the {FORMAT} that this release reads; "
            "upgrade streameval"
        )
    if len(data) - start < length:
        raise ValueError(f"{source} is truncated: it has {len(data):,} of {start + length:,} bytes")
    whole = version >= 1 and len(data) - start == length
    if not whole or hashlib.sha256(memoryview(data)[start:]).digest() != checksum:
        raise ValueError(f"{source} is corrupt: its checksum does not match; use another copy")
    return start


def _pack(value: Any, chunks: list[bytes]) -> Any:
    """A value as JSON. Each JSON object has one key, its kind, so users' keys cannot clash."""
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
    try:
        with scratch.open("xb") as file:
            if target.exists():
                scratch.chmod(target.stat().st_mode)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        scratch.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error
    finally:
        scratch.unlink(missing_ok=True)

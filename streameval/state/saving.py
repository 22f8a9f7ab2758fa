"""Between objects and the contents of a file, in today's format."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, TypeVar

from streameval.errors import InputError
from streameval.state import codec, schema
from streameval.state.forms import schema_of

State = dict[str, Any]

# The sections that a file may have. It holds one of the first three, or else a piece of a monitor.
# Spark's files and a daily job's have a section beside their monitor, so `load` reads them too.
FILE: dict[str, Any] = dict.fromkeys(
    ("evaluator", "monitor", "detector", "piece", "spark", "job"),
    schema.Default(schema.Maybe(dict), None),
)


def section(name: str, declared: Any) -> None:
    """Declare what a section of a file holds. The module that reads the section calls this.

    A program that never imports that module has no use for the section, and does not check it.
    """
    FILE[name] = schema.Default(schema.Maybe(schema_of(declared)), None)


class Saveable:
    """A public class whose `__getstate__` gives the section of a file that `kind` names."""

    _kind: ClassVar[str]

    def __init_subclass__(cls, kind: str | None = None) -> None:
        cls._kind = kind or cls._kind

    def save(self, path: codec.StrPath) -> None:
        """Write the whole state, atomically. `streameval.load` reads it back."""
        codec.write_atomically(path, dumps(self))

    def __setstate__(self, state: State) -> None:
        raise NotImplementedError


T = TypeVar("T", bound=Saveable)


def dumps(thing: Saveable) -> bytes:
    return write({thing._kind: thing.__getstate__()})


def loads(data: bytes, *classes: type[T]) -> T:
    """Return the object that `dumps` gave these bytes for."""
    return object_in(read(data), *classes)


def object_in(contents: State, *classes: type[T], source: str = "the saved state") -> T:
    """Return the object in a file's contents, which must be of one of the classes."""
    for cls in classes:
        if contents.get(cls._kind) is not None:
            with _as_corrupt(source, LookupError, ValueError):  # it has the schema's types
                return restore(cls, contents[cls._kind])
    raise InputError(f"{source} holds no {' or '.join(cls.__name__ for cls in classes)}")


def restore(cls: type[T], state: State) -> T:
    """Return the object whose `__getstate__` gave this record."""
    restored = cls.__new__(cls)
    restored.__setstate__(state)
    return restored


def write(contents: State) -> bytes:
    """Return the bytes of a file in today's format, after checking that it could be read back."""
    return codec.encode(conformed(contents), schema.FORMAT)


def read(data: bytes) -> State:
    """Return the contents that `write` gave these bytes for. For a file, see `migration.read`."""
    with opened(data, "the saved state") as (_, contents):
        return conformed(contents)


def conformed(contents: State) -> State:
    """Return a file's contents with every field that the schema lists."""
    return dict(schema.conform(contents, FILE))


@contextmanager
def opened(data: bytes, source: str) -> Iterator[tuple[int, Any]]:
    """Give a file's format and raw contents, and refuse it if they prove senseless meanwhile."""
    version = codec.check(data, source, schema.FORMAT)
    try:
        with _as_corrupt(
            source, LookupError, TypeError, ValueError, AttributeError, RecursionError
        ):
            yield version, codec.decode(data)
    except schema.UnknownField as error:
        raise InputError(
            f"{source} has the field {error}, which is newer than this release; upgrade streameval"
        ) from None


@contextmanager
def _as_corrupt(source: str, *errors: type[Exception]) -> Iterator[None]:
    try:
        yield
    except errors as error:
        raise InputError(f"{source} is corrupt: its content is not valid ({error!r})") from error

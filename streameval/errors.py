"""The errors that a user can mend, and the text in which they and a report's notes are worded.

Every refusal is a `UserError`. Any other exception is a fault of ours, and the command line says
so. An option is written `max_bins` in Python and `--max-bins` in a shell, so a message is put
together from parts that know both spellings:

>>> error = InputError("the file 'window=7d.csv' needs ", option("silence", "negative"))
>>> print(error)
the file 'window=7d.csv' needs silence='negative'
>>> print(in_flags(error.message))
the file 'window=7d.csv' needs --silence negative
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NoReturn, Self

if TYPE_CHECKING:  # the command line prepares its process before NumPy is imported
    import numpy as np
    from numpy.typing import NDArray


class Message(str):
    """Text for Python callers, with the same text for the command line as `flags`.

    Join parts with the constructor or with +. An f-string would keep only the Python wording.
    """

    flags: str
    parts: tuple[str, ...]  # plain text and options; none if it is an option itself

    def __new__(cls, *parts: str, flags: str | None = None) -> Self:
        message = super().__new__(cls, "".join(parts))
        message.flags = "".join(map(in_flags, parts)) if flags is None else flags
        # A part that is a Message of several parts is replaced by those.
        leaves = (leaf for part in parts for leaf in getattr(part, "parts", ()) or [part])
        message.parts = tuple(leaves) if flags is None else ()
        return message

    def __add__(self, other: str) -> "Message":
        return Message(self, other)

    def __radd__(self, other: str) -> "Message":
        return Message(other, self)


def in_flags(text: str) -> str:
    """Return the text as the command line words it."""
    return text.flags if isinstance(text, Message) else text


def respelled(text: str, options: Mapping[str, str]) -> Message:
    """Return the text with some options spelled otherwise, for a caller that renames them.

    `options` maps an option's Python wording, such as "time=", to the new one.
    """
    parts = Message(text).parts
    renamed = (options.get(part, part) if isinstance(part, Message) else part for part in parts)
    return Message(*renamed)


def option(name: str, value: object = None) -> Message:
    """Return an option for a message: `max_bins` or `--max-bins`, and its value if one is given."""
    flag = f"--{name.replace('_', '-')}"
    if value is None:
        return Message(name, flags=flag)
    written = "''" if value == "" else value
    return Message(f"{name}={value!r}", flags=flag if value is True else f"{flag} {written}")


def keyword(name: str) -> Message:
    """Return an option that the reader is told to pass: `time=` or `--time`."""
    return Message(f"{name}=", flags=option(name).flags)


def show(value: object, limit: int = 60) -> str:
    """Return a user's value for a message: quoted, on one line, and short."""
    if isinstance(value, int) and value.bit_length() > 200:
        return f"(an integer of {value.bit_length()} bits)"
    text = " ".join(repr(native(value)).splitlines())
    return text if len(text) <= limit else text[: limit - 3] + "..."


def native(value: Any) -> Any:
    """Return a NumPy scalar as the plain Python value, and anything else as it is."""
    import numpy as np

    if isinstance(value, np.datetime64 | np.timedelta64):
        return str(value)
    return value.item() if isinstance(value, np.generic) else value


class UserError(Exception):
    """A refusal whose `message` names its cause. The parts are joined as a Message's are."""

    def __init__(self, *parts: str) -> None:
        self.message = Message(*parts)
        super().__init__(str(self.message))

    def __reduce__(self) -> tuple[Any, ...]:
        """Let it be pickled, as by Spark, although the subclasses take other arguments."""
        return BaseException.__new__, (type(self), *self.args), vars(self)


class InputError(UserError, ValueError):
    """Input or a setting that cannot be used."""


class InputTypeError(UserError, TypeError):
    """An argument of the wrong type."""


class MissingExtra(UserError, ImportError):
    """A feature whose optional libraries are not installed."""

    def __init__(self, purpose: str, extra: str) -> None:
        self.extra = extra
        super().__init__(f"{purpose} needs the {extra} extra: pip install 'streameval[{extra}]'")


class OptionError(InputError):
    """A bad `value` for the option called `name`."""

    def __init__(self, name: str, value: object, problem: str) -> None:
        self.name, self.value, self.problem = name, value, problem
        super().__init__(option(name), f" {show(value)} ", problem)


class RowError(InputError):
    """A bad value in a column.

    `rows` lists every row of the call with this fault, so that a reader can drop them and call
    again. `row` and `value` are those of the first. `hint` is advice that helps only those who
    call the library themselves, such as to pass a column.
    """

    def __init__(
        self, column: str, rows: "NDArray[np.intp]", value: object, problem: str, hint: str = ""
    ) -> None:
        self.column, self.rows, self.value = column, rows, value
        self.problem, self.hint, self.row = problem, hint, int(rows[0])
        advice = "; " + hint if hint else ""
        super().__init__(f"row {self.row}: {column} {show(value)} ", problem, advice)

    def changed(self, **fields: Any) -> Self:
        """Return the same error with other fields, for a caller that knows the column or rows."""
        names = ("column", "rows", "value", "problem", "hint")
        return type(self)(**{name: getattr(self, name) for name in names} | fields)


def refuse(
    bad: "NDArray[np.bool_]",
    column: str,
    values: "NDArray[Any] | None",
    problem: str,
    hint: str = "",
) -> None:
    """Raise a RowError if any row is bad. `values` is None for rows that lack one."""
    if bad.any():
        rows = bad.nonzero()[0]
        value = None if values is None else native(values[rows[0]])
        raise RowError(column, rows, value, problem, hint)


@contextmanager
def counting_from(first: int) -> Iterator[None]:
    """Have RowErrors number their rows from `first`, such as a single row's place in its stream."""
    try:
        yield
    except RowError as error:
        raise error.changed(rows=error.rows + first) from None


class SettingsChanged(InputError):
    """Two sets of options that should agree, and do not. `changes` has both values of each.

    With a `remedy`, the first values are stored ones and the second are those given now.
    """

    def __init__(self, lead: str, changes: dict[str, tuple[Any, Any]], remedy: str = "") -> None:
        self.changes = changes
        phrase = " was {} and is now {}" if remedy else " differs, {} against {}"
        parts = [lead, ": "]
        for name, values in changes.items():
            shown = ("not given" if value is None else value for value in values)
            parts += [option(name), phrase.format(*shown), "; "]
        super().__init__(*([*parts, remedy] if remedy else parts[:-1]))


def differences(first: Mapping[str, Any], second: Mapping[str, Any]) -> dict[str, tuple[Any, Any]]:
    """Return both values of each option in which two sets differ. None counts as not given."""
    pairs = {name: (first.get(name), second.get(name)) for name in {**first, **second}}
    return {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}


def check_same_settings(
    first: Mapping[str, Any], second: Mapping[str, Any], lead: str, remedy: str = ""
) -> None:
    """Raise SettingsChanged, with a message that begins with `lead`, unless two sets agree."""
    if changes := differences(first, second):
        raise SettingsChanged(lead, changes, remedy)


class InterruptedChange(RuntimeError):
    """The use of an object that was left half changed."""


class Unfinished:
    """Stands in for an object's state while a call changes it, and refuses every use.

    The call puts the state back when it is done. After Ctrl+C or a MemoryError it never does, so
    figures that were changed in part can be neither read nor saved.
    """

    def __init__(self, call: str) -> None:
        self._call = call

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("__"):  # copy, pickle and debuggers probe for these
            raise AttributeError(name)
        self()

    def __len__(self) -> NoReturn:
        self()

    def __call__(self, *arguments: object) -> NoReturn:
        raise InterruptedChange(
            f"an earlier call of {self._call} was interrupted half way, so the figures would be "
            "wrong; load the last saved state, or start again"
        )

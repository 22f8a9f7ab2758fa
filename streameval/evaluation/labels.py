"""Which label values mean positive, and which negative.

The user may name the values of each class. A class that was not named is learned from the data, by
`class_to_learn`. LabelRule applies that to Python values, and the readers' LabelWords to text.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streameval.errors import InputError, InputTypeError, Message, keyword, native, refuse, show
from streameval.evaluation.columns import as_array, is_missing, number_or_nan
from streameval.metrics.numeric import Mask
from streameval.state import Field, Form, saved
from streameval.state.schema import Maybe

UNKNOWN = -1  # the label of a row whose class is not known yet

_OTHER = -2  # stands for a value of neither class, until it is learned or refused
_USUAL = {0: 0, -1: 0}  # True, which equals 1, is the positive class from the start
_MOST_SHOWN = 8
_BOTH = Message(keyword("positive"), " and ", keyword("negative"))

Classes = Mapping[Any, int]  # label values, each with 1 for positive or 0 for negative


def named_classes(
    positive: Iterable[Any], negative: Iterable[Any], key: Callable[[Any], Any] = native
) -> dict[Any, int]:
    """Return the class of each value that the user named, by its `key`."""
    classes = dict.fromkeys(map(key, positive), 1)
    for value in negative:
        if classes.setdefault(key(value), 0):
            raise InputError(f"the label {show(value)} cannot be both positive and negative")
    return classes


def class_to_learn(value: Any, known: Classes, usual: Classes, positive_named: bool) -> int | None:
    """Return the class that a value not yet `known` stands for, or None if it must be refused.

    A class with no value takes the first that can stand for it: a `usual` one or, once the
    positives are named, any other. It takes no second value, which may well be a third class.

    >>> usual = {"yes": 1, "no": 0, "n": 0}
    >>> class_to_learn("no", {"yes": 1}, usual, positive_named=False)
    0
    >>> print(class_to_learn("n", {"yes": 1, "no": 0}, usual, positive_named=False))
    None
    """
    label = 0 if positive_named else usual.get(value)
    return None if label in known.values() else label


def in_neither_class(known: Classes, limit: int = 60) -> str:
    """Return the end of the sentence that refuses a value which is not among those `known`."""
    positive = show_labels((value for value, label in known.items() if label == 1), limit)
    negative = show_labels((value for value, label in known.items() if label == 0), limit)
    return f"is neither positive ({positive}) nor negative ({negative})"


def show_labels(values: Iterable[Any], limit: int = 60) -> str:
    """Return the first few distinct values for a message, each in at most `limit` characters."""
    shown = list(dict.fromkeys(show(value, limit) for value in values))
    if len(shown) > _MOST_SHOWN:
        shown[_MOST_SHOWN:] = ["..."]
    return ", ".join(shown) or "none yet"


_VALUES = Form(Maybe([str | int | float]), lambda values: values and sorted(values, key=repr))


@saved(
    positive=_VALUES,
    negative=_VALUES,
    learned_negative=Field("learned", tuple[str | int | float, ...]),  # one value or none
)
@dataclass(frozen=True)
class LabelRule:
    """The values of each class. Reading gives a new rule, so a refused call teaches it nothing.

    With no `positive`, labels are booleans, 0/1 or -1/1. With no `negative`, the first other
    value is `learned` as the negative class, and a third value is an error.
    """

    positive: Any = None
    negative: Any = None
    learned: tuple[Any, ...] = field(default=(), compare=False)

    def __post_init__(self) -> None:
        for name in ("positive", "negative"):
            object.__setattr__(self, name, _values(getattr(self, name), name))
        self.classes()  # refuses a value that is in both

    def classes(self) -> dict[Any, int]:
        """Return each value known so far, with 1 for positive and 0 for negative."""
        return named_classes(self.positive or (True,), self.negative or self.learned)

    def read(
        self, values: Any, allow_missing: bool = False
    ) -> "tuple[NDArray[np.int8], LabelRule]":
        """Return the labels as 1, 0 or UNKNOWN, and the rule to read the next ones with."""
        array = as_array(values, "label", nulls_as_nan=True)
        labels, rule = self._look_up(array), self
        if not (self.negative or self.learned):
            learned = self._first_negative(array, labels == _OTHER)
            if learned:
                rule = LabelRule(self.positive, None, learned)
                labels = rule._look_up(array)
        other = labels == _OTHER
        if other.any():
            refuse(other, "label", array, rule._problem(array[other]))
        if not allow_missing:
            problem = "is missing; leave the row out, or use Monitor for labels that come later"
            refuse(labels == UNKNOWN, "label", array, problem)
        return labels, rule

    def merge(self, other: "LabelRule") -> "LabelRule":
        """Return the rule for two streams joined, which must mean the same by their labels."""
        if self != other:
            raise InputError("cannot merge: the ", _BOTH, " labels differ")
        if self.positive and self.learned and other.learned and self.learned != other.learned:
            raise InputError(
                f"cannot merge: one side's negative label is {show(*self.learned)} and the "
                f"other's is {show(*other.learned)}; list both in ",
                keyword("negative"),
            )
        return self if self.learned else other

    def _look_up(self, array: NDArray[Any]) -> NDArray[np.int8]:
        """Return each value's class, or UNKNOWN if it is missing, or else _OTHER."""
        classes = self.classes()
        if array.dtype.kind not in "biuf":
            found = (_class_of(value, classes) for value in array.tolist())
            return np.fromiter(found, np.int8, len(array))
        labels = np.full(len(array), _OTHER, np.int8)
        for value, label in classes.items():
            if isinstance(value, int | float):
                # Adding turns _OTHER into the label where the value matches, without a branch.
                labels += (array == value).view(np.int8) * np.int8(label - _OTHER)
        if array.dtype.kind == "f":
            labels[np.isnan(array)] = UNKNOWN
        return labels

    def _first_negative(self, array: NDArray[Any], other: Mask) -> tuple[Any, ...]:
        """Return the first of the `other` values that may be learned as negative, or nothing."""
        known = self.classes()
        for row in _indexes(other):
            value = native(array[row])
            if isinstance(value, Decimal) and number_or_nan(value).is_integer():
                value = int(value)  # as databases give their numbers
            if _is_label(value) and class_to_learn(value, known, _USUAL, bool(self.positive)) == 0:
                return (value,)
        return ()

    def _problem(self, others: NDArray[Any]) -> str:
        """Return the end of the sentence that refuses these values of neither class."""
        is_second_negative = _is_label(native(others[0])) and native(others[0]) in _USUAL
        if not (self.positive or self.negative or is_second_negative):
            seen = show_labels(others[:10_000])
            return (
                f"is not a boolean, 0/1 or -1/1 (other values seen: {seen}); "
                "name the positive class with "
            ) + keyword("positive")
        return f"{in_neither_class(self.classes())}; list the values of each class with " + _BOTH


def _indexes(mask: Mask) -> Iterable[int]:
    """Yield the indexes at which a mask is true.

    The first is nearly always enough, so it is also given ahead, before the others are searched
    for.
    """
    if mask.any():
        yield int(mask.argmax())
        yield from np.flatnonzero(mask).tolist()


def _class_of(value: Any, classes: dict[Any, int]) -> int:
    try:
        return classes[value]
    except (KeyError, TypeError):
        return UNKNOWN if is_missing(value) else _OTHER


def _is_label(value: Any) -> bool:
    return isinstance(value, str | int | float) and not is_missing(value)


def _values(given: Any, name: str) -> frozenset[Any] | None:
    """Return the label values given for the argument `name`, which may be one or several."""
    if given is None:
        return None
    several = isinstance(given, Iterable) and not isinstance(given, str | bytes)
    values = [native(value) for value in (given if several else [given])]
    if not values or not all(map(_is_label, values)):
        raise InputTypeError(
            f"{name} must be text, a number or a boolean, or a list of them, not {show(given)}"
        )
    return frozenset(values)

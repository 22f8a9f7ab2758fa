"""Label words: which values of a file or a message mean positive, and which negative."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streameval.errors import Message, RowError, keyword
from streameval.evaluation.labels import (
    class_to_learn,
    in_neither_class,
    named_classes,
    show_labels,
)
from streameval.metrics.numeric import Floats
from streameval.readers.text import MISSING, Ambiguous, Column, as_text, fail, mask

_POSITIVE = ("1", "yes", "y", "t", "fraud", "fraudulent", "positive", "pos")
_NEGATIVE = ("0", "-1", "no", "n", "f", "legit", "legitimate", "genuine", "negative", "neg")
_NOT_FRAUD = ("not fraud", "not_fraud", "non-fraud", "non_fraud", "nonfraud")
USUAL_LABELS = dict.fromkeys(_POSITIVE, 1) | dict.fromkeys(_NEGATIVE + _NOT_FRAUD, 0)
_NUMBER = re.compile(r"[+-]?[0-9]{1,15}(\.[0-9]{0,20}|,0{1,2})?(e[+-]?[0-9]{1,2})?")
_UNKNOWN = (*MISSING, "1:?")  # the last is Weka's
_SHOWN_LENGTH = 30


def canonical(value: object) -> str:
    """Return the one spelling of a label value by which it is compared: TRUE, 1.0 and 1 are "1"."""
    word = unicodedata.normalize("NFKC", str(value)).strip().casefold()
    if _NUMBER.fullmatch(word):
        return repr(float(word.replace(",", ".")) + 0.0).removesuffix(".0")
    return {"true": "1", "false": "0"}.get(word, word)


class LabelWords:
    """The reader of one column of labels written as text.

    A class whose values were not named is learned as in the library (see `class_to_learn`), but
    words such as "fraud" and "no" count as usual too. `learned` holds the values learned, as plain
    data to save.

    >>> words = LabelWords()
    >>> words.read(pa.array(["Fraud", "legit", "NA"])).tolist(), words.learned
    ([1.0, 0.0, nan], {'fraud': 1, 'legit': 0})
    """

    def __init__(self, positive: Sequence[object] = (), negative: Sequence[object] = ()) -> None:
        self._named = named_classes(positive, negative, canonical)
        self._positives_named = bool(positive)
        self.learned: dict[str, int] = {}

    def read(self, column: Column) -> Floats:
        """Return 1 for positive, 0 for negative, and NaN for a label that is not known yet.

        A value of neither class raises RowError.
        """
        is_integer = pa.types.is_integer(column.type)  # then only the distinct ones become text
        coded = (column if is_integer else as_text(column)).dictionary_encode()
        values = as_text(coded.dictionary).to_pylist()  # in order of first appearance
        found = [self._class_of(canonical(value)) for value in values]
        codes = coded.indices.fill_null(len(values)).to_numpy()
        if None in found:
            others = [value for value, label in zip(values, found, strict=True) if label is None]
            self._refuse(as_text(column), others)
        return np.asarray(np.array([*found, np.nan], np.float64)[codes])

    def _class_of(self, word: str) -> float | None:
        """Return a word's class, learning it if it may be: NaN for no label, and None to refuse."""
        known = self._named | self.learned
        if word in known:
            return known[word]
        if word in _UNKNOWN and not (word == "none" and self._positives_named):
            return np.nan
        if word.startswith("#") and word.endswith(("!", "?")):  # a spreadsheet's error, as #REF!
            return None
        label = class_to_learn(word, known, USUAL_LABELS, self._positives_named)
        if label is not None:
            self.learned = self.learned | {word: label}
        return label

    def _refuse(self, text: Column, others: list[str]) -> None:
        """Raise for the rows that hold one of the `others`, the values of neither class."""
        known = self._named | self.learned
        seen = show_labels([*self.learned, *others], _SHOWN_LENGTH)
        if self._named or len(known) == 2:
            problem = Message(
                f"{in_neither_class(known, _SHOWN_LENGTH)}; values seen: {seen}; ",
                "name each value of a class with ",
                keyword("positive") + " or " + keyword("negative"),
            )
        else:
            advice = "name the class with " + keyword("positive")
            problem = f"is not a usual label; values seen: {seen}; " + advice
        # Skipping is safe unless another value has as good a claim to a class as the first had.
        if self._positives_named and not set(self.learned) <= set(USUAL_LABELS):
            rivals = others  # the negative class is merely the first other value that came
        else:
            rivals = [word for word in others if self.learned and canonical(word) in USUAL_LABELS]
        for values, kind in ((rivals, Ambiguous), (others, RowError)):
            fail(mask(pc.is_in(text, pa.array(values, pa.string()))), text, problem, kind)

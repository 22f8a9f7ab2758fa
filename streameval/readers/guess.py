"""Choosing a log's columns from their names and their first values.

A usual name, such as `y_prob`, is enough. A name that only has a telling word in it, such as
`Churn_Probability` or `Actual_Churn`, needs the values to agree: fractions for a score, and two
classes for a label.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from streameval.errors import InputError, Message, keyword, option, show
from streameval.metrics.numeric import Floats
from streameval.readers.chunks import Extended
from streameval.readers.convert import Converter, Fault
from streameval.readers.fields import Fields, Spelling
from streameval.readers.labels import USUAL_LABELS, canonical
from streameval.readers.names import (
    Request,
    find_column,
    name_key,
    no_single,
    no_such_column,
    show_names,
    usual,
)
from streameval.readers.text import Column, Table, matches, tidy

# Words that, within a longer name, hint at what a column holds.
_PREDICTED = {"pred", "preds", "predict", "predicted", "prediction", "predictions", "hat"}
_CHANCE = {"p", "prob", "probs", "proba", "probability", "probabilities", "confidence", "score"}
_CHANCE |= _PREDICTED
_RESPONSE = {"response", "output", "outputs", "result", "payload", "body"}
_VERDICT = {"verdict", "guess", *_PREDICTED}
_TRUTH = {"actual", "true", "truth", "observed", "gold"}
_CLASS = {"label", "target", "class"}
# A JSON record may leave these out, so they need not be among the first records' keys.
_SPARSE = (
    *("label", "label_time", "amount", "decision", "holdout"),
    *("entity", "segment", "model_version"),
)
_NESTED = r"(?s:[\[({].*)"
_PACKED = _NESTED + r"|[A-Za-z][A-Za-z0-9+/]+=*"  # or in base64
_WORD = r"\pL.*|.*:.*"  # Weka writes a class as 1:good
_LIKE_A_LABEL = re.compile(r"(?i:is|has|was)[_ A-Z].*|(?i:.*(label|flag|fraud|chargeback))")


def _words(name: str) -> set[str]:
    """Return the words of a name such as Churn_Probability, churnProbability or prob1."""
    return set(re.findall(r"[^\W\d_]+|\d+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).casefold()))


def _speaks_of(name: str, classes: set[str]) -> bool:
    """Return whether a column's name has all the words of one of these label values."""
    words = set() if name.startswith("@") else set(map(canonical, _words(name)))
    return any(_words(value) and _words(value) <= words for value in classes)


class Chooser:
    """Chooses which of one file's columns holds each field."""

    def __init__(self, file: Extended, spelling: Spelling) -> None:
        self._file, self._names, self._spelling = file, file.names, spelling
        file.decimal = spelling.decimal

    def choose(self, request: Request, earlier: Fields | None = None) -> Fields:
        """Return the column of each field, or raise InputError if the user has to choose.

        `earlier` are the fields of an earlier file, which this one must have too.
        """
        if not self._names:
            raise InputError("there are no records")
        if earlier is not None:
            named = replace(earlier, label=earlier.label or request.named.label)
            request = Request(named, {}, set(request.welcome) - {"time"})
        fields = self._resolve(request)
        for field, name in fields.pairs():
            if name.encode(errors="replace").decode() != name:  # Arrow cannot hold such a name
                raise InputError(f"the column name {show(name)} is not valid Unicode")
            if earlier is not None and not getattr(earlier, field):
                raise InputError(f"it has the column {show(name)}, which the first file lacks")
        # In a file of labels without a label column, every row counts as a positive.
        all_positive = not (fields.score or fields.label) and request.named.label is None
        if all_positive and (found := list(filter(_LIKE_A_LABEL.fullmatch, self._names))):
            advice = "name it with " + keyword("label") + ", or pass " + keyword("label")
            lead = f"{show_names(found)} may hold the label; "
            raise InputError(lead, advice, " '' if every row is a positive")
        if earlier is None and fields.score:
            if request.named.predicted_class is None:
                self._refuse_confidence(fields, request.named)
            if request.named.weight is None:
                self._refuse_weights(fields)
        return fields

    def _resolve(self, request: Request) -> Fields:
        """Return the columns that the user named, and those found for the other fields."""
        named = self._with_whole_names(request.named)
        pairs = list(self._named_columns(named))
        for field in dict.fromkeys([*request.needed, *request.welcome]):
            if getattr(request.named, field) not in (None, ()):
                continue
            found = self._candidates(field, pairs, is_needed=field in request.needed)
            if len(found) == 1:
                pairs.append((field, found[0]))
            elif field in request.needed or (found and field != "time"):
                raise no_single(field, found, self._names, request.needed.get(field, ""))
        fields = named.with_columns(pairs)
        scores = fields.score
        if len(set(scores)) < len(scores):
            raise InputError(keyword("score"), f" names one column twice: {show_names(scores)}")
        if len(set(fields.segment)) < len(fields.segment):
            raise InputError(keyword("segment"), " names one column twice")
        if fields.label in scores:
            raise InputError(f"{show(fields.label)} cannot be both the score and the label")
        return fields

    def _named_columns(self, named: Fields) -> Iterator[tuple[str, str]]:
        """Yield each field that the user named, with its column as the file spells it."""
        for field, wanted in named.pairs():
            name = self._find(field, wanted)
            is_sparse = field in _SPARSE or (field == "score" and wanted != named.score[0])
            if name is None and not (self._file.may_gain_columns and is_sparse):
                raise InputError(no_such_column(field, wanted, self._names))
            yield field, name or wanted

    def _find(self, field: str, wanted: str) -> str | None:
        """Return the column that the user means, which may lie within another, or else None."""
        for dot in re.finditer(r"\.", "" if wanted in self._names else wanted):
            if outer := find_column(field, wanted[: dot.start()], self._names):
                if not len(self._head(outer)):  # its first rows do not show what it holds
                    return outer + wanted[dot.start() :]
                self._file.enter(outer)
        return find_column(field, wanted, self._names)

    def _candidates(self, field: str, chosen: list[tuple[str, str]], is_needed: bool) -> list[str]:
        """Return the columns that may hold a field, of those that are not `chosen` for another.

        A segment's column may be the amount too. A stored column goes before one of the partition.
        """
        taken = {name for other, name in chosen if (other, field) != ("segment", "amount")}
        spare = [name for name in self._names if name not in taken]
        stored = [name for name in spare if name not in self._file.partition]
        if field == "score":
            label = dict(chosen).get("label")
            if all(self._holds(name, _NESTED) for name in usual("score", stored, tiers=1)):
                stored += self._within(stored, _CHANCE | {"scores"})
            return self._scores(stored, label) or self._scores(
                self._within(stored, _RESPONSE), label
            )
        found = usual(field, stored) or usual(field, spare)
        if field == "label" and is_needed and not found:
            return self._labels(spare, _TRUTH) or self._labels(spare, _CLASS)
        return found

    def _within(self, names: list[str], words: set[str]) -> list[str]:
        """Return the paths within those columns that have one of `words` in their name."""
        known = len(self._names)
        for name in names:
            if _words(name) & words and matches(self._head(name), _PACKED).any():
                self._file.enter(name)
        return self._names[known:]

    def _with_whole_names(self, named: Fields) -> Fields:
        """Return the fields with a segment such as "ratio:1" left whole, if a column is called so.

        Otherwise that name stands for the column "ratio", cut into bands at 1.
        """
        if not named.bands:
            return named
        names, bands = list(named.segment), list(named.bands)
        for index, written in enumerate(named.layout()["segment"]):
            if written in self._names:
                names[index], bands[index] = written, ()
        return replace(named, segment=tuple(names), bands=tuple(bands) if any(bands) else ())

    def _scores(self, names: list[str], label: str | None) -> list[str]:
        """Return the columns that may hold the score.

        A name such as `score` settles it. One such as `prediction` may be a predicted class, so it
        wins only if it has more than two values, or if no other column holds a probability.
        """
        named = [name for name in usual("score", names) if not self._holds(name, _NESTED)]
        if usual("score", named, tiers=1):
            return named
        named = [name for name in named if not self._holds(name, _WORD)]
        lists = [name for name in names if usual("score", [name.partition(".")[0]], tiers=1)]
        if items := [name for name in lists if name.endswith((".0", ".1"))]:
            return items + named  # for the user to choose from
        if graded := [name for name in named if self._distinct(name) > 2]:
            return graded
        labels = [label] if label and label in self._names else usual("label", names)
        return self._probabilities(names, labels or self._labels(names, _TRUTH)) or named

    def _probabilities(self, names: list[str], labels: list[str]) -> list[str]:
        """Return the columns of fractions whose names do not speak of the negative class.

        If some are named for the positive class, as in `prob_fraud`, only those are returned.
        `labels` are the columns that may hold the label.
        """
        in_use = set(map(canonical, self._spelling.positive))
        for name in labels:
            in_use.update(map(canonical, self._head(name).unique().to_pylist()))
        positives, negatives = self._class_words(in_use)
        class_names = set(map(name_key, positives & in_use))  # a column may be called just "fraud"
        found = [
            name
            for name in names
            if _words(name) & _CHANCE or name_key(name) in class_names or name.startswith("@")
            if not _speaks_of(name, negatives) and self._is_fractions(name)
        ]
        return [name for name in found if _speaks_of(name, positives)] or found

    def _class_words(self, in_use: set[str]) -> tuple[set[str], set[str]]:
        """Return the words by which a column's name may mean the positive and the negative class.

        `in_use` are the label values. Beside labels other than 0 and 1, prob_0 and prob_1 name no
        class, as a library numbers the classes in an order of its own.
        """
        given = set(map(canonical, self._spelling.positive))
        positives = given or {word for word, label in USUAL_LABELS.items() if label}
        negatives = in_use | {word for word, label in USUAL_LABELS.items() if not label}
        if "0" in given:
            negatives.add("1")
        elif in_use - {"0", "1", "-1"}:
            positives, negatives = positives - {"1"}, negatives - {"0", "1"}
        return positives, (negatives | {"not", "non"}) - positives - {"-1"}

    def _labels(self, names: Sequence[str], words: set[str]) -> list[str]:
        """Return the columns of at most two values that have one of `words` in their name.

        Those named as predictions do not count. A column without a name needs no such word.
        """
        return [
            name
            for name in names
            if _words(name) & words or name.startswith("@")
            if not _words(name) & _PREDICTED and 0 < self._distinct(name) <= 2
        ]

    def _refuse_confidence(self, fields: Fields, named: Fields) -> None:
        """Refuse a score that seems to be the confidence in a predicted class.

        Such a score is never under 0.5 or 50%, and no threshold on it gives the predicted class.
        """
        score = fields.score[0]
        others = [name for name in self._names if name not in (*fields.score, fields.label)]
        if (score, fields.label, named.label) == ("Score", "Label", None):  # as PyCaret 2 has them
            is_sure = not (abs(self._values(score) - 0.75) > 0.25).any()
            if is_sure and (truths := [name for name in others if self._distinct(name) == 2]):
                raise InputError(
                    "'Label' seems to be the model's class, and 'Score' its confidence. If so, ",
                    "pass " + option("predicted_class", "Label") + ", and " + keyword("label"),
                    f" with the true class, perhaps {show_names(truths)}; if not, ",
                    option("label", "Label"),
                )
        if "confidence" not in _words(score):  # then the other column must be named like a class
            others = [
                name
                for name in others
                if _words(name) & _VERDICT or name_key(name.rpartition(".")[2]) in _CLASS
            ]
        if not others:
            return
        scores = self._values(score)
        if all(((scores < top / 2) | (scores > top)).any() for top in (1, 100)):
            return
        for name in others:
            classes = self._values(name, "label")
            passed, flagged = (scores[(classes == label) & ~np.isnan(scores)] for label in (0, 1))
            if len(passed) and self._distinct(name) <= 2 and passed.max() > min(flagged, default=0):
                raise InputError(
                    f"{show(score)} seems to be the confidence in the class {show(name)}",
                    ", not the chance of a positive. If so, pass ",
                    option("predicted_class", name),
                    "; if not, " + option("predicted_class", ""),
                )

    def _refuse_weights(self, fields: Fields) -> None:
        """Refuse to pass over a column that is plainly a sampling weight."""
        spare = [name for name in self._names if name not in fields.columns()]
        if found := usual("weight", spare, tiers=1):
            raise InputError(
                f"{show(found[0])} seems to say how many rows each row stands for, which changes ",
                "precision and cost. If so, pass " + option("weight", found[0]),
                "; if not, " + option("weight", ""),
            )

    def announce(self, fields: Fields, tell: Callable[[str], None]) -> None:
        """Say which columns are read, and which are not though the user may expect it."""
        read = (Message(", ", option(field), f" {show(name)}") for field, name in fields.pairs())
        tell(Message("reading ", *Message(*read).parts[1:]))
        spare = [name for name in self._names if name not in fields.columns()]

        def unread(found: Sequence[str], advice: str, flag: str) -> None:
            if found:
                tell(f"{show_names(found)} is not read; {advice} " + keyword(flag))

        if not fields.score:
            if not fields.label:
                tell("no label column, so every row is a positive")
            if not fields.label_time:
                unread(usual("time", spare), "if it is when the label came, pass", "label_time")
            return
        if not fields.weight and (found := usual("weight", spare)):
            tell(f"{show_names(found)} is not read; pass " + keyword("weight") + " to use it")
        if fields.time is None and len(found := usual("time", spare)) > 1:
            choice = f"the time may be any of {show_names(found)}, so none is read; choose with "
            tell(choice + keyword("time"))
        if not fields.label:
            unread(usual("label", spare), "the labels come from", "labels")
        elif not _words(fields.label) & _TRUTH:
            truths = [name for name in self._labels(spare, _TRUTH) if not name.startswith("@")]
            unread(truths, "if it is the true class, name it with", "label")

    def _values(self, name: str, field: str = "score") -> Floats:
        """Return a column's first values as scores or as labels, with NaN for any that are not."""
        fields = Fields(score=(name,)) if field == "score" else Fields(label=name)
        return np.asarray(self.trial(fields)[0].column(0).to_numpy())

    def trial(self, fields: Fields) -> tuple[Table, list[Fault]]:
        """Return the values and the faults that the first rows give, if read as these fields."""
        raw = pa.table({name: self._file.head(name) for name in fields.columns()})
        converter = Converter(fields, self._spelling)
        converter.observe(raw)
        return converter.convert(raw)

    def _is_fractions(self, name: str) -> bool:
        """Return whether a column's first values are all from 0 to 1, and not only 0 and 1."""
        values = self._values(name)
        return bool(((values > 0) & (values < 1)).any() and not (abs(values - 0.5) > 0.5).any())

    def _head(self, name: str) -> Column:
        return tidy(self._file.head(name)).drop_null()

    def _distinct(self, name: str) -> int:
        return len(self._head(name).unique())

    def _holds(self, name: str, pattern: str) -> bool:
        """Return whether a column has first values, and they all fit a pattern."""
        return bool(len(text := self._head(name)) and matches(text, pattern).all())

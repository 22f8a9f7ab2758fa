"""A bounded sample of each class's rows, with every model's score, for paired tests."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streameval.metrics.delong import Comparison, paired_test
from streameval.metrics.numeric import Floats
from streameval.monitoring.ids import Hashes, scramble
from streameval.monitoring.rows import Rows

SAMPLE_ROWS = 20_000


class _Stratum:
    """Every row of one class whose hash is at most `limit`.

    The sample is the SAMPLE_ROWS least, whatever the order of the rows. At least twice as many
    are kept, so that this is still so after some have moved to the other class.
    """

    def __init__(self, models: int) -> None:
        self.limit = 2**64 - 1
        self.keys: Hashes = np.empty(0, np.uint64)
        self.values: Floats = np.empty((0, models + 1))  # the scores, then the weight

    def add(self, keys: Hashes, values: Floats) -> None:
        self.keys = np.concatenate([self.keys, keys])
        self.values = np.concatenate([self.values, values])
        if len(self.keys) > 3 * SAMPLE_ROWS:
            self.lower(int(np.partition(self.keys, 2 * SAMPLE_ROWS)[2 * SAMPLE_ROWS]))

    def lower(self, limit: int) -> None:
        self.limit = min(self.limit, limit)
        self.keep(self.keys <= self.limit)

    def keep(self, kept: NDArray[np.bool_]) -> None:
        self.keys, self.values = self.keys[kept], self.values[kept]

    def sample(self) -> Floats:
        return self.values[np.argsort(self.keys)[:SAMPLE_ROWS]]


class PairedSample:
    def __init__(self, models: int) -> None:
        self._strata = [_Stratum(models), _Stratum(models)]  # negatives, positives

    def change(self, rows: Rows, sign: int) -> None:
        keys = _keys(rows)
        for label, stratum in enumerate(self._strata):
            chosen = np.flatnonzero((rows.label == label) & (keys <= stratum.limit))
            if len(chosen) and sign > 0:
                part = rows.take(chosen)
                stratum.add(keys[chosen], np.column_stack([part.score, part.column("weight")]))
            elif len(chosen):
                stratum.keep(~np.isin(stratum.keys, keys[chosen]))

    def merge(self, other: "PairedSample") -> None:
        for ours, theirs in zip(self._strata, other._strata, strict=True):
            ours.add(theirs.keys, theirs.values)
            ours.lower(theirs.limit)

    def sizes(self) -> list[int]:
        """The negatives and the positives in the sample."""
        return [min(len(stratum.keys), SAMPLE_ROWS) for stratum in self._strata]

    def test(self, model: int, difference: float, negatives: int, positives: int) -> Comparison:
        """Test a model's ROC-AUC less the champion's, which is known over these many rows."""
        sizes = self.sizes()
        values = np.concatenate([stratum.sample() for stratum in self._strata])
        positive = np.repeat([False, True], sizes)
        shares = sizes[1] / max(positives, 1), sizes[0] / max(negatives, 1)
        columns = values[:, model], values[:, 0], values[:, -1]
        return paired_test(positive, *columns, 0.95, sampled=shares, difference=difference)

    def __getstate__(self) -> list[dict[str, Any]]:
        return [dict(vars(stratum)) for stratum in self._strata]

    def __setstate__(self, state: list[dict[str, Any]]) -> None:
        self._strata = [_Stratum(0), _Stratum(0)]
        for stratum, saved in zip(self._strata, state, strict=True):
            vars(stratum).update(saved)


def _keys(rows: Rows) -> Hashes:
    """Without ids a row's number must enter, or equal rows would be drawn all or none."""
    if rows.key is not None:
        return scramble(rows.key ^ rows.column("time").view(np.uint64))
    return scramble(scramble(rows.row.astype(np.uint64)) ^ rows.score[:, 0].view(np.uint64))

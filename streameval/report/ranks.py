"""Models ranked across data sets, with Friedman's test and Wilcoxon's for each pair."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import combinations, compress
from typing import NamedTuple

import numpy as np

from streameval.metrics.numeric import Floats

LEVEL = 0.05  # of significance


@dataclass(frozen=True)
class Ranking:
    """The models' average `ranks` over some `datasets`, the best first. The best possible is 1.

    `p_value` is Friedman's, for no model differing from another, and is NaN with only two models.
    `pairs` has, for each pair in the order of their ranks, the p-value of Wilcoxon's signed-rank
    test after Holm's correction.
    """

    ranks: dict[str, float]
    datasets: tuple[str, ...]
    p_value: float
    pairs: dict[tuple[str, str], float]

    @classmethod
    def of(cls, losses: Mapping[str, Floats], datasets: Iterable[str]) -> "Ranking":
        """Return the ranking from each model's figure on each data set, where lower is better."""
        from scipy import stats

        table = np.array(list(losses.values()))
        means = stats.rankdata(table, axis=0).mean(1).tolist()
        ranks = dict(sorted(zip(losses, means, strict=True), key=lambda entry: entry[1]))
        p_value = math.nan
        if len(table) > 2:  # SciPy's tests have no answer where all is tied, so that case is ours
            p_value = stats.friedmanchisquare(*table).pvalue if np.ptp(table, axis=0).any() else 1
        pairs = {}
        for first, second in combinations(ranks, 2):
            gaps = losses[first] - losses[second]
            pairs[first, second] = float(stats.wilcoxon(gaps).pvalue) if gaps.any() else 1.0
        corrected = 0.0
        for smaller, pair in enumerate(sorted(pairs, key=pairs.__getitem__)):
            pairs[pair] = corrected = min(max(corrected, (len(pairs) - smaller) * pairs[pair]), 1.0)
        return cls(ranks, tuple(datasets), float(p_value), pairs)

    @property
    def groups(self) -> list[list[str]]:
        """Groups of models of which no two are shown to differ at 5%. Each such pair is in one.

        No pair is shown to differ unless Friedman's test finds that some model does.
        """
        alike = [pair for pair, p in self.pairs.items() if p >= LEVEL or self.p_value >= LEVEL]
        groups: list[list[str]] = []
        for pair in alike:
            if not any(set(pair) <= set(group) for group in groups):
                members = list(pair)
                for name in self.ranks:
                    if all((name, other) in alike or (other, name) in alike for other in members):
                        members.append(name)
                groups.append([name for name in self.ranks if name in members])
        return groups

    @property
    def has_too_few_datasets(self) -> bool:
        """Whether even a model that won on every data set could not be shown to differ."""
        return len(self.pairs) * 2.0 ** (1 - len(self.datasets)) >= LEVEL


class Standings(NamedTuple):
    """One figure of a benchmark. Its `sign` is 1 if lower is better, and otherwise -1.

    The arrays are by data set and model: the figure's mean and standard deviation over so many
    `seeds`, and the mean number of `rows` that were scored.
    """

    figure: str
    sign: int
    datasets: list[str]
    models: list[str]
    seeds: int
    means: Floats
    spreads: Floats
    rows: Floats

    def ranking(self) -> Ranking | None:
        """Return the ranking, unless there is nothing to rank.

        A model with no mean anywhere is left out, and then so is a data set that lacks any mean.
        """
        ran = np.any(~np.isnan(self.means), axis=0)
        is_whole = np.all(~np.isnan(self.means[:, ran]), axis=1)
        if ran.sum() < 2 or not is_whole.any():
            return None
        losses = compress(zip(self.models, self.sign * self.means[is_whole].T, strict=True), ran)
        return Ranking.of(dict(losses), compress(self.datasets, is_whole))

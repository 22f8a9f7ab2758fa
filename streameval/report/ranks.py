"""Models ranked across data sets, with Friedman's test and Wilcoxon's for each pair."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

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
    def of(cls, losses: Mapping[str, Sequence[float]], datasets: Sequence[str]) -> "Ranking":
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
            gaps = np.subtract(losses[first], losses[second])
            pairs[first, second] = float(stats.wilcoxon(gaps).pvalue) if gaps.any() else 1.0
        corrected = 0.0
        for smaller, pair in enumerate(sorted(pairs, key=pairs.__getitem__)):
            pairs[pair] = corrected = min(max(corrected, (len(pairs) - smaller) * pairs[pair]), 1.0)
        return cls(ranks, tuple(datasets), float(p_value), pairs)

    @property
    def groups(self) -> list[list[str]]:
        """The longest runs of models, by rank, of which no two are shown to differ at 5%."""
        names, groups = list(self.ranks), list[list[str]]()
        if self.p_value >= LEVEL:
            return [names]
        for start in range(len(names)):
            for end in range(len(names), start + 1, -1):
                run = names[start:end]
                is_new = not (groups and run[-1] in groups[-1])
                if is_new and all(self.pairs[pair] >= LEVEL for pair in combinations(run, 2)):
                    groups.append(run)
        return groups

    @property
    def has_too_few_datasets(self) -> bool:
        """Whether even a model that won on every data set could not be shown to differ."""
        return len(self.pairs) * 2.0 ** (1 - len(self.datasets)) >= LEVEL

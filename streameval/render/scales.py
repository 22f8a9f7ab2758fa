"""An axis for scores, which may be probabilities crowded at one end, logits, or anything else."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from streameval.metrics.curve import Curve, bins_of
from streameval.metrics.numeric import Floats
from streameval.render import style

_TAIL = 0.002  # of each class may lie beyond each end, so that a stray score cannot squash the rest
_CROWDED = 0.05
_NEARLY_ONE = 0.99999  # where an axis ends when most scores are near 0
_MOST_TICKS = 6
_LARGEST = 1e300  # leaves room to add and subtract positions


@dataclass(frozen=True)
class ScoreScale:
    """Turns scores into positions. Scores beyond `low` and `high` are drawn at the ends."""

    kind: Literal["linear", "log", "log-odds"]
    low: float
    high: float

    @classmethod
    def fit(cls, curve: Curve) -> "ScoreScale":
        scores = curve.thresholds[1:].clip(-_LARGEST, _LARGEST)
        pos, neg = bins_of(curve).pos, bins_of(curve).neg
        low, high = _bulk(scores, pos, neg)
        (median,) = _quantiles(scores, pos + neg, [0.5])
        is_probability = scores[-1] >= 0 and scores[0] <= 1
        inner = (scores > 0) & (scores < (1 if is_probability else np.inf))
        is_crowded = median < _CROWDED * high or (
            is_probability and 1 - median < _CROWDED * (1 - low)
        )
        if is_crowded and scores[-1] >= 0 and inner.any():
            kind: Literal["log", "log-odds"] = "log-odds" if is_probability else "log"
            least, most = _bulk(scores[inner], pos[inner], neg[inner])
            is_low = is_probability and median < 0.5 and least < _NEARLY_ONE
            scale = cls(kind, least, min(most, _NEARLY_ONE) if is_low else most)
            if len(scale._ticks()) >= 2:
                return scale
        if low == high:
            low, high = float(scores[-1]), float(scores[0])
        room = 0.0 if low < high else max(0.5, abs(low) / 2)
        return cls("linear", low - room, high + room)

    def position(self, scores: ArrayLike) -> Floats:
        inside: Floats = np.clip(scores, self.low, self.high)
        if self.kind == "linear":
            return inside
        return np.log10(inside) - (np.log10(1 - inside) if self.kind == "log-odds" else 0)

    def axis(self, title: str) -> style.Json:
        start, end = self.position([self.low, self.high]).tolist()
        room = (end - start) / 40
        options: style.Json = {"range": [start - room, end + room], "showgrid": False}
        if self.kind == "linear":
            return style.axis(title, exponentformat="e", **options)
        ticks = self._ticks()
        options |= {"tickvals": self.position(ticks).tolist(), "ticktext": list(map(_tick, ticks))}
        return style.axis(f"{title} ({self.kind} scale)", tickangle=0, **options)

    def _ticks(self) -> list[float]:
        """Powers of ten, and for log odds their mirror images about one half."""
        powers = range(-323, 0 if self.kind == "log-odds" else 301)
        ticks = [float(f"1e{power}") for power in powers]
        if self.kind == "log-odds":
            ticks += [0.5, *(1 - 10.0**-nines for nines in range(1, 13))]
        ticks = [tick for tick in ticks if self.low <= tick <= self.high]
        stride = -(-len(ticks) // _MOST_TICKS) or 1
        return ticks[ticks.index(0.5) % stride if 0.5 in ticks else 0 :: stride]


def _tick(value: float) -> str:
    if 0.99999 < value < 1:
        return f"1-{1 - value:.0e}".replace("e-0", "e-")
    return f"{value:g}".replace("e-0", "e-")


def _quantiles(scores: Floats, weights: Floats, shares: list[float]) -> Floats:
    """The scores that have these shares of the weight above them."""
    above = np.cumsum(weights)
    found: Floats = scores[np.searchsorted(above, above[-1] * np.array(shares))]
    return found


def _bulk(scores: Floats, pos: Floats, neg: Floats) -> tuple[float, float]:
    ends = [_quantiles(scores, side, [_TAIL, 1 - _TAIL]) for side in (pos, neg) if side.any()]
    return float(np.min(ends)), float(np.max(ends))

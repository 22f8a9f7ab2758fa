"""The scales on which a stream is counted: how long their steps are, and how many are kept.

A row's *place* is its time or, in a stream without times, its number. Places are cut into *steps*
on several scales at once. The fine scales keep only their newest steps, so a sudden break shows
within the hour, while the years that show a slow decay take little room.
"""

from typing import NamedTuple

from streameval.evaluation.times import DAY, HOUR, SECOND

WEEK = 7 * DAY
MINUTE = 60 * SECOND
KEPT_RUNS = 3

_FEW_LENGTHS = (1, 2, 4, 8, 16, 32)
_LENGTHS = (1, 2, 3, 5, 7, 10, 14, 21, 28)
_LONG_LENGTHS = (*_LENGTHS, 42, 56, 84, 112)


class Scale(NamedTuple):
    """Steps of one length.

    - `block` is how many steps are stored together.
    - `run` is how many blocks are dropped together. The newest KEPT_RUNS runs with rows are kept.
    - `lengths` are those of the windows that are tested, in steps.
    - `exact_ages` is how many steps of a label's age are counted exactly. A greater age is rounded
      up to a power of two.
    - `most_steps`, if given, is the length from which a stream does without this scale.
    """

    step: int
    block: int
    run: int
    lengths: tuple[int, ...] = _LENGTHS
    exact_ages: int = 32
    most_steps: int | None = None

    @property
    def run_length(self) -> int:
        return self.step * self.block * self.run


_SECONDS = Scale(SECOND, 240, 7, most_steps=1_680)
_MINUTES = Scale(MINUTE, 240, 7, most_steps=1_680)
_HOURS = Scale(HOUR, 168, 10, _FEW_LENGTHS)
_DAYS = Scale(DAY, 28, 73, _LONG_LENGTHS, exact_ages=1_024)
_TIMED = (_SECONDS, _MINUTES, _HOURS, _DAYS)
_TIMED_SEGMENTS = (
    *(scale._replace(most_steps=672) for scale in _TIMED[:-1]),
    _DAYS._replace(run=10),
)
_UNTIMED = (
    Scale(100, 128, 1, _FEW_LENGTHS[:4]),  # longer windows need the next scale's longer memory
    *(Scale(10**power, 128, 1) for power in range(3, 6)),
    Scale(10**6, 128, 8, _LONG_LENGTHS),
)

_FEWEST_AGES, _MOST_AGES = 7, 100  # how many of the nowcast's steps a maturity may span
_ROUND_STEPS = (6 * HOUR, HOUR, *(seconds * SECOND for seconds in (900, 300, 60, 15, 5)))


def scales_of(*, is_timed: bool, for_segments: bool, maturity: int | None) -> tuple[Scale, ...]:
    """Return the scales of a stream, the finest first.

    Segments are many, so they have fewer. The scale that the nowcast reads never goes, and it has
    exact ages up to the maturity.
    """
    if not is_timed:
        return _UNTIMED[1:] if for_segments else _UNTIMED
    if for_segments or not maturity:
        return _TIMED_SEGMENTS if for_segments else _TIMED
    wanted = nowcast_scale_step(maturity)
    ages = (maturity + 2 * nowcast_step(maturity)) // wanted + 1
    return tuple(
        scale._replace(most_steps=None, exact_ages=max(scale.exact_ages, ages))
        if scale.step == wanted
        else scale
        for scale in _TIMED
    )


def nowcast_step(maturity: int) -> int:
    """Return a round length that cuts the maturity into 7 to 100 steps: a day, if that will do."""
    days = -(-maturity // (_MOST_AGES * DAY)) * DAY
    return next((step for step in (days, *_ROUND_STEPS) if step * _FEWEST_AGES <= maturity), SECOND)


def nowcast_scale_step(maturity: int) -> int:
    """Return the step of the coarsest scale from which the nowcast's steps can be made."""
    return max(scale.step for scale in _TIMED if scale.step <= nowcast_step(maturity))

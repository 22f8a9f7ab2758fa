"""An alarm as users see it, and the record that it is made from."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, NamedTuple, Self

from streameval.errors import show
from streameval.evaluation.snapshot import plain
from streameval.evaluation.times import is_relative
from streameval.judging.kinds import Kind, kind_named
from streameval.judging.triangle import ALL_ROWS
from streameval.state import Form, saved

FOR_EVER = 2**62  # a place that is later than any row
DIGITS = 6  # more than the data can tell, and few enough to hide the order of the sums


@dataclass(frozen=True, kw_only=True)
class Alarm:
    """One change: raised at `row`, and thought to have begun at `onset_row`.

    Rows count from 0, in time order if they have times. A Monitor counts only the rows that it
    accepts, and none that is skipped, repeated or weightless. Times are None if the rows had none.

    `before` and `after` are the ROC-AUC for `ranking`, the share of positives for `prevalence`,
    the mean cost for `cost`, and for `scores` the share of rows above the score that the message
    names. They are as they read when it was raised, with labels of equal age.

    An alarm is `active` until `end_row`, where `ended_by` says what ended it: "recovery",
    "accepted", "new settings" or, for `scores` and `prevalence`, "new level" or "new version".
    An alarm of an earlier release may also have been ended by a "further change".

    `message` says what changed, and then what to check. `summary` is the first of those alone, and
    is not in the JSON.

    `incident` is the id of the incident that it belongs to, whose `explanation` it shares. `id`
    stays the same through restarts. `acknowledged` is set by the live service.

    `dimension` and `segment` are None for all rows. `model` is None with one model, and for
    `prevalence`. Each kind, model and segment keeps its last 250 alarms.
    """

    kind: str
    row: int
    onset_row: int
    before: float
    after: float
    message: str
    time: datetime | None = None
    onset_time: datetime | None = None
    dimension: str | None = None
    segment: str | None = None
    model: str | None = None
    active: bool = True
    end_row: int | None = None
    end_time: datetime | None = None
    ended_by: str | None = None
    incident: str | None = field(default=None, compare=False)
    explanation: Any = field(default=None, repr=False, compare=False)
    id: str = ""
    acknowledged: bool = field(default=False, compare=False)
    summary: str = field(default="", repr=False, compare=False)

    def __str__(self) -> str:
        return f"{self.kind} alarm at row {self.row:,}: {self.message}"

    def to_dict(self) -> dict[str, Any]:
        """Return the alarm as it stands in a JSON report."""
        return {name: plain(value) for name, value in vars(self).items() if name != "summary"}


class Scope(NamedTuple):
    """The rows that an alarm is about: a model's, or the champion's in one segment."""

    model: int = 0
    dimension: int = ALL_ROWS
    segment: int = 0


@saved(kind=Form(str, lambda kind: kind.name, kind_named))
@dataclass(frozen=True, kw_only=True)
class AlarmRecord:
    """An alarm as it is kept: by places, with no words, and in its kind's own values.

    It was `raised` at the end of a window so many places long, on the scale with this `step`. Both
    are 0 for an alarm of an earlier release. `rows` has the numbers of the rows at its onset, when
    it was raised and at its end, as far as they have been worked out.
    """

    kind: Kind
    scope: Scope
    onset: int
    raised: int
    window: int
    step: int
    before: float
    after: float
    cut: float | None
    at_equal_age: bool  # whether its labels were still coming in
    end: int | None = None
    ended_by: str | None = None
    id: str = ""
    rows: tuple[int, ...] = ()

    @property
    def is_inherited(self) -> bool:
        """Whether an earlier release raised it."""
        return not self.window

    @property
    def direction(self) -> int:
        """It is 1 if the value rose, and -1 if it fell."""
        return 1 if self.after > self.before else -1

    @property
    def span(self) -> tuple[int, int]:
        """The places of its onset and of its end, which is FOR_EVER while it is active."""
        return self.onset, FOR_EVER if self.end is None else self.end

    def ended(self, place: int, cause: str) -> Self:
        return replace(self, end=place, ended_by=cause)

    def moved(self, scope: Scope, places: int, rows: int) -> Self:
        """Return the record in another scope, and so many places and rows later."""
        return replace(
            self,
            scope=scope,
            onset=self.onset + places,
            raised=self.raised + places,
            end=None if self.end is None else self.end + places,
            rows=tuple(row + rows for row in self.rows),
        )

    def reopened(self) -> Self:
        """Return the record as it was before it ended."""
        return replace(self, end=None, ended_by=None, rows=self.rows[:2])

    def overlaps(self, other: "AlarmRecord") -> bool:
        return other.onset <= self.span[1] and self.onset <= other.span[1]

    def to_alarm(
        self,
        time_of: Callable[[int], datetime | None],
        model: str | None = None,
        dimension: str | None = None,
        segment: str | None = None,
    ) -> Alarm:
        """Return the alarm in words, given the time of each place and the names of its scope."""
        kind, onset = self.kind, time_of(self.onset)
        exact = kind.reported(self.before), kind.reported(self.after)
        before, after = (float(f"{value:.{DIGITS}g}") for value in exact)
        rose = exact[1] > exact[0]
        model = model if kind.per_model else None
        where = "" if model is None else f" of model {show(model)}"
        where += "" if segment is None else f" in segment {show(segment)}"
        texts = [(kind.format(before, more), kind.format(after, more)) for more in range(DIGITS)]
        old, new = next((pair for pair in texts if pair[0] != pair[1]), texts[0])
        basis = ", comparing labels of equal age" if self.at_equal_age else ""
        summary = (
            f"{kind.subject(self.cut)}{where} {'rose' if rose else 'fell'} "
            f"from {old} to {new} since about {_written(self.rows[0], onset)}{basis}."
        )
        return Alarm(
            id=self.id,
            kind=kind.name,
            row=self.rows[1],
            onset_row=self.rows[0],
            before=before,
            after=after,
            message=f"{summary} {kind.advice(rose)}",
            summary=summary,
            time=time_of(self.raised),
            onset_time=onset,
            dimension=dimension,
            segment=segment,
            model=model,
            active=self.end is None,
            end_row=None if self.end is None else self.rows[2],
            end_time=None if self.end is None else time_of(self.end),
            ended_by=self.ended_by,
        )


def _written(row: int, time: datetime | None) -> str:
    """Return a moment as a message names it: by its time if it has one, or else by its row."""
    if time is None:
        return f"row {row:,}"
    if is_relative(time):
        return f"day {time.timetuple().tm_yday} {time:%H:%M}"
    return f"{time:%Y-%m-%d %H:%M %Z}"

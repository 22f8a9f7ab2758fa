"""An alarm as users see it, and the record that it is made from."""

import hashlib
from dataclasses import dataclass, field, replace
from datetime import datetime, tzinfo
from typing import Any

from streameval.drift.kinds import kind_named
from streameval.errors import show
from streameval.evaluation.snapshot import plain
from streameval.evaluation.times import NO_TIME, is_relative, moment
from streameval.state import SavedNames

DIGITS = 6  # more than the data can tell, and few enough to hide the order of the sums


@dataclass(frozen=True, kw_only=True)
class Alarm:
    """One change: raised at `row`, and thought to have begun at `onset_row`. Rows count from 0.

    `before` and `after` are the ROC-AUC for `ranking`, the share of positives for `prevalence`,
    the mean cost for `cost`, and for `scores` the share of rows above the score that the message
    names. Times are None if the rows had none.

    An alarm is `active` until `end_row`, where `ended_by` says what ended it: "recovery",
    "new level" (it held long enough to be the norm), "further change" (a new alarm took over), "new
    settings" or, for `scores`, "new version". A monitor explains the champion's other alarms in
    `explanation`.

    `id` stays the same through restarts and replays. `acknowledged` is set by the live service.

    A Monitor numbers only the rows that it accepts, and none that is skipped, repeated or
    weightless. `segment` is None for all rows. `model` is None with one model, and for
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
    segment: str | None = None
    model: str | None = None
    active: bool = True
    end_row: int | None = None
    end_time: datetime | None = None
    ended_by: str | None = None
    explanation: Any = field(default=None, repr=False, compare=False)
    id: str = ""
    acknowledged: bool = field(default=False, compare=False)

    def __str__(self) -> str:
        return f"{self.kind} alarm at row {self.row:,}: {self.message}"

    def to_dict(self) -> dict[str, Any]:
        """The alarm as it stands in a JSON report."""
        return {name: plain(value) for name, value in vars(self).items()}


@dataclass(frozen=True, kw_only=True)
class AlarmRecord:
    """An alarm as it is kept: with no words, no time zone, and its kind's own `values`."""

    kind: str
    row: int
    time: int
    onset_row: int
    onset_time: int
    figure: int
    before: float
    after: float
    cut: float | None = None  # the score that a ScoreKind's figure is the share above
    at_equal_age: bool = False  # whether its labels were still coming in
    largest: float = 0.0  # that the change has been, in the terms of `min_change`
    usual_until: int | None = None  # these two are set if it is only rhythm, and so no alarm
    usual_size: float | None = None
    end_row: int | None = None
    end_time: int = NO_TIME
    ended_by: str | None = None

    @property
    def rose(self) -> bool:
        return self.after > self.before

    @property
    def is_rhythm(self) -> bool:
        return self.usual_until is not None

    def ended(self, row: int, time: int, cause: str) -> "AlarmRecord":
        return replace(self, end_row=row, end_time=time, ended_by=cause)

    def as_raised(self) -> "AlarmRecord":
        return replace(self, end_row=None, end_time=NO_TIME, ended_by=None)

    def to_alarm(
        self, timezone: str | tzinfo = "UTC", model: str | None = None, segment: str | None = None
    ) -> Alarm:
        kind, onset = kind_named(self.kind), moment(self.onset_time, timezone)
        exact = kind.reported_value(self.before), kind.reported_value(self.after)
        before, after = (float(f"{value:.{DIGITS}g}") for value in exact)
        rose = exact[1] > exact[0]
        model = model if kind.per_model else None
        where = "" if model is None else f" of model {show(model)}"
        where += "" if segment is None else f" in segment {show(segment)}"
        texts = [(kind.format(before, more), kind.format(after, more)) for more in range(DIGITS)]
        old, new = next((pair for pair in texts if pair[0] != pair[1]), texts[0])
        basis = ", comparing labels of equal age" if self.at_equal_age else ""
        identity = ascii((self.kind, model, segment, int(self.row))).encode()
        return Alarm(
            id=hashlib.sha256(identity).hexdigest()[:12],
            kind=kind.family,
            row=self.row,
            onset_row=self.onset_row,
            before=before,
            after=after,
            message=f"{kind.subject(self.figure, self.cut)}{where} {'rose' if rose else 'fell'} "
            f"from {old} to {new} since about {_place(self.onset_row, onset)}{basis}. "
            f"{kind.advice(rose)}",
            time=moment(self.time, timezone),
            onset_time=onset,
            segment=segment,
            model=model,
            active=self.ended_by is None,
            end_row=self.end_row,
            end_time=moment(self.end_time, timezone),
            ended_by=self.ended_by,
        )


SAVED_ALARM = SavedNames(
    "row", "time", "onset_row", "onset_time", "figure", "before", "after", "cut",
    "end_row", "end_time", "ended_by", "usual_until", "usual_size",
    at_equal_label_age="at_equal_age", largest_change="largest",
)  # fmt: skip


def _place(row: int, time: datetime | None) -> str:
    if time is None:
        return f"row {row:,}"
    if is_relative(time):
        return f"day {time.timetuple().tm_yday} {time:%H:%M}"
    return f"{time:%Y-%m-%d %H:%M %Z}"

"""Breakdown: every figure that does not depend on the order of the rows, and so can be merged."""

from collections.abc import Collection
from copy import copy
from dataclasses import replace
from typing import Self

import numpy as np

from streameval.errors import InputError
from streameval.evaluation.rows import Rows, split
from streameval.evaluation.times import NO_TIME, midnight, moment
from streameval.explain import Evidence
from streameval.metrics.curve import Curve
from streameval.monitoring.breakdown.comparison import PairedSample
from streameval.monitoring.breakdown.dimensions import OTHERS, Codes, Dimensions, Name, in_order
from streameval.monitoring.breakdown.groups import MATURE, Group, Groups
from streameval.monitoring.breakdown.periods import Periods
from streameval.monitoring.ledger.ids import Ids
from streameval.monitoring.settings import MonitorSettings
from streameval.report.parts import Model, Part
from streameval.state import Field, Piece, saved

UNNAMED = "score"  # the model of a bare score column

_OTHER_VERSIONS = "(all other versions)"
_MOST_BUFFERED = 2**16  # rows; enough to spread the fixed cost of a call to each of 32 groups
_ROWS_PER_CALL = 64  # the room that a call takes in the buffer, beyond that of its rows


@saved(
    models=tuple[str, ...],
    groups=Groups,
    unpaired_rows=Field("groups.unpaired", [[int]]),
    dimensions=Dimensions,
    periods=Periods | None,
    version_starts=dict[int, int],
    evidence=Evidence,
    paired_sample=Field("_sample", PairedSample | None),
)
class Breakdown:
    """A monitor's rows by model, period and segment.

    New rows are buffered, as each call to a group has a fixed cost. Read only from the breakdown
    that `flushed` gives. `models` is empty until the first rows name them.
    """

    def __init__(self, settings: MonitorSettings) -> None:
        self.models: tuple[str, ...] = ()
        self.groups = Groups(settings)
        self.dimensions = Dimensions(settings.max_segments)
        self.periods = None if settings.every is None else Periods(settings)
        self.evidence = Evidence(
            settings.threshold, settings.retention, midnight(settings.timezone)
        )
        self._settings = settings
        self.version_starts: dict[int, int] = {}  # the time of each code's first row
        self._sample: PairedSample | None = None
        self._buffers: tuple[list[Rows], list[Rows]] = [], []  # to add, and then to take back
        self._buffered = 0
        self._model_results: tuple[object, dict[str, Model]] = None, {}  # and what they are of

    @property
    def is_due(self) -> bool:
        """Whether the buffer is full."""
        groups = len(self.groups.of_period(None)) * len(self.models)
        return self._buffered >= _MOST_BUFFERED * min(1 + groups // 32, 6)

    def name(self, models: tuple[str, ...], dimensions: Collection[Name]) -> None:
        """Take the names that rows have come with."""
        self.dimensions.settle(dimensions)
        if models and not self.models:
            self._name_models(models)

    def add(self, rows: Rows, ids: Ids | None) -> None:
        if self.periods:
            self.periods.cover(rows, self.groups)
        if self.dimensions.versions and rows.segments is not None and rows.time is not None:
            dated = rows.time != NO_TIME
            for code, part in split(rows.segments[dated, -1]):
                self._see_version(code, int(rows.time[dated][part].min()))
        self.evidence = self.evidence.keeping(rows, ids and ids.text, restated=False)
        self._buffer(rows, undo=False)

    def restate(self, old: Rows, new: Rows, ids: Ids | None) -> None:
        """Replace rows whose labels have changed. Only a positive's change needs the `ids`."""
        if ids is None:
            self.evidence = self.evidence.relabelled(new)
        else:
            self.evidence = self.evidence.keeping(new, ids.text, restated=True)
        self._buffer(old, undo=True)  # first, as the paired sample knows both by one key
        self._buffer(new, undo=False)

    def vacate(self, old: Rows, new: Rows, ids: Ids) -> None:
        """Get ready to `restate` rows whose times and scores may change too."""
        nothing = np.zeros(len(old), np.int8)
        harmless = replace(old, label=nothing, decision=nothing)  # so no longer evidence
        self.evidence = self.evidence.keeping(harmless, ids.text, restated=True)
        if self.periods:
            self.periods.cover(new, self.groups)

    def reprice(self) -> None:
        """Put the figures that are no longer worked out from rows at the settings' prices."""
        self.groups.reprice()
        if self.periods:
            self.periods.reprice()

    def widen(self, models: tuple[str, ...], dimensions: Collection[Name]) -> list[int]:
        """Take further models and dimensions. Returns the new place of each earlier dimension."""
        assert not self._buffered, "flush first"
        if len(models) > len(self.models):
            self._sample = self._sample or PairedSample.empty(len(models))
            self._sample.widen(len(models))
            self.groups.widen(range(len(self.models), len(models)))
            self.models = models
        places = self.dimensions.widen(dimensions)

        def moved(group: Group) -> Group:
            if group.dimension is None:
                return group
            return group._replace(dimension=places[group.dimension])

        self.groups.regroup(moved)
        self.evidence = self.evidence.widened(places, len(self.dimensions.all))
        return places

    def flushed(self, label_clock: int, horizon: int) -> Self:
        """Return a breakdown that has counted the buffered rows, and whose periods have aged.

        This one is left as it was, so a read that is interrupted loses nothing.
        """
        new = copy(self)
        new.groups, new.periods = self.groups.copy(), self.periods and self.periods.copy()
        new._buffers, new._buffered = ([], []), 0
        for undo, parts in enumerate(self._buffers):
            if parts:
                rows = parts[0] if len(parts) == 1 else Rows.join(parts)
                new._count(rows.undoing() if undo else rows)
        if new.periods:
            new.periods.age(label_clock, horizon, new.groups)
        return new

    def with_groups(self, groups: Groups) -> Self:
        """Return a breakdown to read results from, which has other summaries for its groups."""
        new = copy(self)
        new.groups = groups
        return new

    def model_results(self) -> dict[str, Model]:
        """Return each model over all rows, the champion first.

        With no rows there is one, named "".
        """
        basis = self.models, *(self.groups.of_period(key).get(Group(key)) for key in (None, MATURE))
        if self._model_results[0] != basis:
            names, curve = enumerate(self.models or [""]), self.groups[Group()].champion.curve()
            results = {name: self._model_result(at, curve) for at, name in names}
            self._model_results = basis, results
        return dict(self._model_results[1])

    def segment_results(self, dimension: int) -> tuple[dict[str, Part], Part | None]:
        """Return the figures for each value of a dimension, and for all others together."""

        def part(code: int) -> Part | None:
            if (group := Group(None, dimension, code)) not in self.groups:
                return None
            summaries = self.groups[group]
            return Part.extend(summaries.champion.snapshot, models=summaries.parts(self.models))

        values = self.dimensions.all[dimension].values[: self._settings.max_segments]
        parts = {value: found for code, value in enumerate(values) if (found := part(code))}
        return {value: parts[value] for value in in_order(parts)}, part(OTHERS)

    def version_results(self) -> dict[str, Part]:
        """Return the figures for each version of the champion, in the order that they came."""
        if not (versions := self.dimensions.versions):
            return {}
        parts, others = self.segment_results(len(self.dimensions.all) - 1)
        codes = enumerate(versions.values)
        starts = {
            version: self.version_starts.get(code, NO_TIME)
            for code, version in codes
            if version in parts
        }
        zone, others_name = self._settings.timezone, _OTHER_VERSIONS
        while others_name in parts:
            others_name = f"({others_name})"
        return {
            version: replace(parts[version], first_time=moment(starts[version], zone))
            for version in sorted(starts, key=starts.__getitem__)
        } | ({others_name: others} if others else {})

    def check_mergeable(self, other: Self) -> None:
        ours, theirs = self.models, other.models
        unnamed = len(ours) == len(theirs) == 1 and UNNAMED in (*ours, *theirs)
        if ours and theirs and ours != theirs and not unnamed:
            raise InputError(
                f"cannot merge: the models differ, {list(ours)} against {list(theirs)}"
            )
        self.dimensions.check_mergeable(other.dimensions)
        if self.periods and other.periods:
            self.periods.can_merge(other.periods)

    def merge(self, other: Self, rows: int) -> list[Codes]:
        """Take the other's rows as coming after our `rows`. Both must have been flushed.

        Returns, for each dimension, our code at each of the other's.
        """
        if other.models and not self.models:
            self._name_models(other.models)
        if self._sample and other._sample:
            self._sample.merge(other._sample)
        codes = self.dimensions.merge(other.dimensions)
        for code, time in other.version_starts.items():
            self._see_version(int(codes[-1][code]), time)
        self.evidence = self.evidence.merged(other.evidence, rows, codes)
        shifted = [[start + rows, end + rows] for start, end in other.groups.unpaired]
        self.groups.unpaired = self.groups.unpaired + shifted
        theirs = other.groups.copy()
        theirs.regroup(lambda group: self._counted_as(group, codes))
        self.groups.regroup(self._counted_as)
        self.groups.absorb(theirs.of_period(None), None)
        if self.periods and other.periods and self.periods.can_merge(other.periods):
            self.periods.merge(other.periods, rows, self.groups, theirs)
        elif self.periods:
            self.periods.drop(self.groups)
            self.periods = None
        return codes

    def pieces(self) -> list[Piece]:
        return [*self.groups.pieces(), *(self.periods.pieces() if self.periods else ())]

    def _name_models(self, models: tuple[str, ...]) -> None:
        self.models = models
        self._sample = PairedSample.empty(len(models)) if len(models) > 1 else None

    def _see_version(self, code: int, time: int) -> None:
        self.version_starts[code] = min(self.version_starts.get(code, time), time)

    def _buffer(self, rows: Rows, *, undo: bool) -> None:
        if self._sample:
            (self._sample.remove if undo else self._sample.add)(rows)
        self._buffered += len(rows) + _ROWS_PER_CALL
        # A copy, as the columns may be the caller's.
        self._buffers[undo].append(Rows.join([replace(rows, key=None)]))

    def _count(self, rows: Rows) -> None:
        self.evidence, rows = self.evidence.counting(rows), self.dimensions.counted(rows)
        self.groups.add(rows)
        if self.periods:
            self.periods.add(rows, self.groups)

    def _counted_as(self, group: Group, codes: list[Codes] | None = None) -> Group:
        """Return the group that a group's rows count in.

        For a group of another monitor, `codes` has our code at each of that monitor's.
        """
        if group.dimension is None or group.value is None:
            return group
        value = np.array([codes[group.dimension][group.value] if codes else group.value], np.int16)
        return group._replace(value=int(self.dimensions.all[group.dimension].counted_as(value)[0]))

    def _model_result(self, model: int, champions_curve: Curve) -> Model:
        """Return one model's figures and, for a challenger, how it compares with the champion.

        At equal alerts the two are compared on the mature rows, if those have any positive.
        """
        whole, mature = self.groups[Group()], self.groups[Group(MATURE)]
        own, champion = whole.of(model), whole.champion_beside(model)
        curve = champions_curve if own.sketch is whole.champion.sketch else own.curve()
        result = Model(snapshot=own.snapshot, curve=curve)
        if not (model and self._sample) or own.snapshot.is_unknown:
            return result
        rows, until = whole, None
        settled = mature.of(model).snapshot
        if self.periods and settled.positives and not settled.is_unknown:
            rows, until = mature, self.periods.newest_mature_time
        pair = rows.of(model), rows.champion_beside(model)
        return replace(
            result,
            difference=self._sample.difference(model, own, champion),
            at_equal_alerts=self._sample.at_equal_alerts(model, *pair, until)
            if own.snapshot.n
            else None,
            champion_on_same_rows=None
            if champion.totals == whole.champion.totals
            else champion.snapshot,
        )

"""Evaluator: the figures of one model's stream of labelled rows, readable at any row.

The class checks its input and hands it to a View (see views/), which holds the rows and computes
the figures. For speed, `update` and the cheapest reads first try the view's kernel directly, and
take the general path only if the kernel declines.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from streameval.errors import InputError, InputTypeError, Unfinished, counting_from, show
from streameval.evaluation.columns import one
from streameval.evaluation.exclusive import InUse, exclusive
from streameval.evaluation.labels import LabelRule
from streameval.evaluation.rows import Rows, read_rows
from streameval.evaluation.settings import MAX_BINS, Settings
from streameval.evaluation.snapshot import Snapshot
from streameval.evaluation.times import Duration
from streameval.evaluation.views import View, make_view
from streameval.evaluation.views.whole import Whole
from streameval.metrics.confusion import Confusion
from streameval.metrics.cost import Cost
from streameval.metrics.curve import Curve
from streameval.metrics.point import OperatingPoint, as_fpr, as_recall, as_threshold, as_top
from streameval.state import Saveable, State, from_state, section, to_state

T = TypeVar("T")


section("evaluator", {"settings": Settings, "label_values": LabelRule, "view": View})


class Evaluator(Saveable, kind="evaluator"):
    """ROC-AUC, average precision, confusion counts and cost of a stream, readable at any row.

    A row is flagged when its score is at least `threshold`, unless it has a logged decision.
    Without a `cost`, each mistake costs 1. `window` keeps only the newest rows, and `half_life`
    fades the old ones; each is a number of rows or a duration such as "1h". Past `max_bins`
    distinct scores the two areas become approximate, within bounds; windows never do. `positive`
    and `negative` name the label values, if these are not booleans, 0/1 or -1/1.

    Under fading the newest row has its full weight, and the confusion and costs are faded sums, but
    `n` counts every row. After some 930 half-lives a row leaves the two areas and the curve.

    >>> ev = Evaluator(cost=Cost(fp=5, fn="amount"))
    >>> ev.update(1, 0.9, amount=250.0)
    >>> ev.update_many([0, 1, 0], [0.6, 0.4, 0.1], amount=[20.0, 80.0, 15.0])
    >>> ev.roc_auc, ev.total_cost
    (0.75, 85.0)

    A figure that is undefined is NaN. A refused call changes nothing, nor does an interrupted
    read. After a change that was interrupted half way, every call raises RuntimeError.

    Threads may use it in turn. A call that overlaps another raises RuntimeError, and does nothing.
    """

    def __init__(
        self,
        *,
        threshold: float = 0.5,
        cost: Cost | None = None,
        window: int | Duration | None = None,
        half_life: int | Duration | None = None,
        max_bins: int | None = MAX_BINS,
        positive: Any = None,
        negative: Any = None,
    ) -> None:
        settings = Settings.parse(
            threshold=threshold, cost=cost, window=window, half_life=half_life, max_bins=max_bins
        )
        self._is_in_use = False
        self._attach(make_view(settings), LabelRule(positive, negative))

    def update(
        self,
        y_true: Any,
        score: float,
        weight: float = 1.0,
        amount: float | None = None,  # not keyword-only, as Python's calls then take a tenth more
        time: Any = None,
        decision: bool | None = None,
    ) -> None:
        """Add one row, in O(1).

        `time` is a datetime, ISO text or seconds since 1970, and in UTC if it has no zone. An
        `amount` of None is no amount, and NaN is refused. An error counts the stream's rows from 0.

        A float32 counts by its exact value, so its 0.7 is under a threshold of 0.7. To flag it, use
        `threshold=float(np.float32(0.7))`.
        """
        # `exclusive` is written out here and in three reads, as one more call would add a tenth.
        if self._is_in_use:
            raise InUse
        try:
            self._is_in_use = True
            if not self._view.log.push(y_true, score, weight, amount, time, decision):
                row, rule = self._read_one(y_true, score, weight, amount, time, decision)
                self._change("update", self._view.add, row, rule)
            self._is_in_use = False
        except BaseException:
            self._is_in_use = False
            raise

    @exclusive
    def update_many(
        self,
        y_true: Any,
        score: Any,
        weight: Any = None,
        *,
        amount: Any = None,
        time: Any = None,
        decision: Any = None,
    ) -> None:
        """Add rows from lists or NumPy, pandas, Polars or Arrow columns: all of them, or none.

        The values are as for `update`. An error counts the rows of this call, from 0.
        """
        columns = y_true, score, weight, amount, time, decision
        rows, rule = read_rows(self._view.settings, self._rule, *columns)
        self._change("update_many", self._view.add, rows, rule)

    @exclusive
    def revert(
        self,
        y_true: Any,
        score: float,
        weight: float = 1.0,
        *,
        amount: float | None = None,
        decision: bool | None = None,
    ) -> None:
        """Take back a row that was added. It does not make a coarsened sketch finer again.

        Give it as it was added. A row that does not fit what is held is refused. But of several
        rows of one class and score only the sums are held, so not every wrong weight, amount or
        decision can be caught, and a row over 1e10 times lighter than another there may be refused
        wrongly.

        >>> ev = Evaluator()
        >>> ev.update_many([0, 1, 0], [0.1, 0.5, 0.9])
        >>> ev.revert(0, 0.9)
        >>> ev.roc_auc
        1.0
        """
        view = self._view
        if view.tree and view.tree.revert(y_true, score, weight, amount, decision):
            return
        if view.settings.recent or not isinstance(view, Whole):
            raise InputError("revert needs an evaluator with no window or half_life")
        given = y_true, score, weight, amount, decision
        if view.make_room() and view.tree and view.tree.revert(*given):
            return
        row, _ = self._read_one(y_true, score, weight, amount, None, decision)
        if weight and not view.holds(row):
            raise InputError(
                f"cannot revert label {show(y_true)}, score {show(score)}, weight {show(weight)}: "
                "no such row was added; pass the same values as to update, amount and decision too"
            )
        self._change("revert", view.remove, row, self._rule)

    def merge(self, other: "Evaluator") -> None:
        """Add the rows of another evaluator with equal settings, which is left as it was.

        Windows do not merge. Under a half-life by time the two streams are interleaved, and under
        one by rows the other stream comes after this one.
        """
        if not isinstance(other, Evaluator):
            raise InputTypeError(f"can only merge another Evaluator, not {show(other)}")
        if other is self:
            self._merge(other)
        else:
            other._lend_to(self._merge)

    @property
    @exclusive
    def n(self) -> int:
        """The number of rows that count: all so far, or those in the window."""
        return self._view.n

    @property
    @exclusive
    def late(self) -> int:
        """How many rows came too late for a time window, and stayed out."""
        return self._view.late

    @property
    def roc_auc(self) -> float:
        """The chance that a positive outscores a negative, ties counting one half. O(log n)."""
        if self._is_in_use:
            raise InUse
        try:
            self._is_in_use = True
            tree = self._view.tree
            value = None if tree is None else tree.roc_auc()
            if value is None:
                value = self._view.roc_auc()
            self._is_in_use = False
        except BaseException:
            self._is_in_use = False
            raise
        return value

    @property
    def average_precision(self) -> float:
        """The mean precision at the positives' scores. O(sqrt(distinct positive scores))."""
        if self._is_in_use:
            raise InUse
        try:
            self._is_in_use = True
            value = self._view.average_precision()
            self._is_in_use = False
        except BaseException:
            self._is_in_use = False
            raise
        return value

    @property
    @exclusive
    def is_exact(self) -> bool:
        """False once there have been more than `max_bins` distinct scores."""
        return self._view.is_exact

    @property
    @exclusive
    def roc_auc_bounds(self) -> tuple[float, float]:
        """Proved limits on the true AUC. They are equal while the sketch is exact."""
        view = self._view
        return (view.roc_auc(),) * 2 if view.is_exact else view.summary().bins().roc_auc_bounds

    @property
    @exclusive
    def average_precision_bounds(self) -> tuple[float, float]:
        """Proved limits on the true AP. They are equal while the sketch is exact."""
        if self._view.is_exact:
            return (self._view.average_precision(),) * 2
        return self._view.summary().bins().average_precision_bounds

    @property
    @exclusive
    def confusion(self) -> Confusion:
        """The weight in each cell. Always exact, as are the costs."""
        return self._view.confusion()

    @property
    def total_cost(self) -> float:
        """What the decisions have cost in all. O(1)."""
        if self._is_in_use:
            raise InUse
        try:
            self._is_in_use = True
            matrix = self._view.matrix
            value = None if matrix is None else matrix.total_cost()
            if value is None:
                value = self._view.total_cost()
            self._is_in_use = False
        except BaseException:
            self._is_in_use = False
            raise
        return value

    @property
    @exclusive
    def mean_cost(self) -> float:
        """The total cost divided by the total weight."""
        return self._view.settings.prices.mean(self._view.confusion())

    @property
    @exclusive
    def savings(self) -> float:
        """The share of cost saved against the cheaper of flagging nothing and flagging all."""
        return self._view.settings.prices.savings(self._view.confusion())

    @exclusive
    def at_threshold(self, threshold: float) -> OperatingPoint:
        """Return what flagging the scores from `threshold` up would do.

        This and the next four give what the same method of `curve()` gives, but in O(log n), so a
        threshold can be tuned again after every row. The first call builds an index, in O(n).

        Once the sketch is coarse and rows have been reverted, the curve may name another threshold
        for a point, which flags the same rows.

        >>> ev = Evaluator(window=1000, cost=Cost(fp=1, fn=10))
        >>> ev.update_many([1, 0, 1, 0], [0.9, 0.6, 0.4, 0.1])
        >>> ev.at_threshold(0.5).total_cost, ev.at_fpr(0).threshold, ev.cheapest().threshold
        (11.0, 0.9, 0.4)
        """
        return self._view.point("at_threshold", as_threshold(threshold))

    @exclusive
    def at_top(self, k: int) -> OperatingPoint:
        """Return the point that flags the top `k` rows, or fewer, as tied rows go together."""
        return self._view.point("at_top", as_top(k))

    @exclusive
    def at_fpr(self, max: float) -> OperatingPoint:
        """Return the point with the most recall among those with an FPR of at most `max`."""
        return self._view.point("at_fpr", as_fpr(max))

    @exclusive
    def at_recall(self, min: float) -> OperatingPoint:
        """Return the point with the highest threshold whose recall is at least `min`."""
        return self._view.point("at_recall", as_recall(min))

    @exclusive
    def cheapest(self) -> OperatingPoint:
        """Return the point of least total cost. Of equally cheap ones, it has the top threshold."""
        return self._view.point("cheapest")

    @exclusive
    def curve(self) -> Curve:
        """Return what every threshold would do with the rows that count now. O(bins)."""
        return self._view.curve()

    @exclusive
    def snapshot(self) -> Snapshot:
        """Return every headline figure as it stands now, frozen. O(bins)."""
        return self._view.snapshot()

    @exclusive
    def __repr__(self) -> str:
        view, settings = self._view, self._view.settings
        kind = "window" if settings.window else "half-life"
        recent = f", {kind} {settings.recent}" if settings.recent else ""
        return (
            f"<Evaluator of {view.n:,} rows{recent}: "
            f"roc_auc={view.roc_auc():.6f}, average_precision={view.average_precision():.6f}>"
        )

    @exclusive
    def __getstate__(self) -> State:
        return {
            "settings": to_state(self._view.settings),
            "label_values": to_state(self._rule),
            "view": self._view.to_state(),
        }

    def __setstate__(self, state: State) -> None:
        self._is_in_use = False
        view = make_view(from_state(Settings, state["settings"])).restored(state["view"])
        self._attach(view, from_state(LabelRule, state["label_values"]))

    @exclusive
    def _lend_to(self, use: Callable[["Evaluator"], None]) -> None:
        """Keep every other call out while another evaluator reads this one."""
        use(self)

    @exclusive
    def _merge(self, other: "Evaluator") -> None:
        rule = self._rule.merge(other._rule)
        self._view.check_mergeable(other._view)
        self._change("merge", self._view.merge, other._view, rule)

    def _attach(self, view: View, rule: LabelRule) -> None:
        view.log.classes = rule.classes()
        self._view, self._rule = view, rule

    def _change(self, call: str, change: Callable[[T], None], argument: T, rule: LabelRule) -> None:
        """Call `change(argument)` on the view, and then take on the label `rule`.

        Meanwhile the view is out of reach, so an interrupt leaves an evaluator that refuses every
        use. `call` names the public method for that error.
        """
        view, self._view = self._view, cast(Any, Unfinished(call))
        change(argument)
        self._attach(view, rule)

    def _read_one(self, *values: Any) -> tuple[Rows, LabelRule]:
        """Check one row as a batch of one. An error names the row's place in the stream."""
        y_true, score, weight, *optional = map(one, values)
        others = (None if value is None else [value] for value in optional)
        with counting_from(self._view.seen):
            return read_rows(self._view.settings, self._rule, [y_true], [score], [weight], *others)


def settings_of(evaluator: Evaluator) -> Settings:
    """Return what an evaluator was made with. This serves the package, and is not public."""
    return evaluator._view.settings

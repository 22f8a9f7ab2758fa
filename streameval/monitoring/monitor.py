"""Monitor: the public face of the ledger, periods, segments and alarms."""

import copy
from collections.abc import Iterable
from datetime import timedelta
from typing import Any, Literal

from streameval.evaluation import saved
from streameval.evaluation.errors import show
from streameval.evaluation.labels import LabelRule
from streameval.evaluation.settings import MAX_BINS, Settings
from streameval.evaluation.times import NO_TIME, as_time
from streameval.metrics.cost import Cost
from streameval.monitoring.drift import DriftDetector
from streameval.monitoring.engine import Engine
from streameval.monitoring.intake import SILENCE_ADVICE, read_labels, read_predictions
from streameval.monitoring.notes import has_only_positives
from streameval.monitoring.options import Options
from streameval.monitoring.report import Report, RowCounts
from streameval.monitoring.reporting import make_report, row_counts
from streameval.monitoring.table import Table


class Monitor:
    """Follows a model whose labels come late: overall, by period and by segment, with alarms.

    Here the model catches one fraud and misses another, which is reported only weeks later:

    >>> monitor = Monitor(every="1d", silence="negative", maturity="30d")
    >>> day = 86_400
    >>> monitor.add_predictions([0.9, 0.4, 0.2], id=["a", "b", "c"], time=[0, 60, 120])
    >>> monitor.add_labels(["a"], [True], label_time=[1 * day])
    >>> period = monitor.report().periods[0]
    >>> period.snapshot.roc_auc, period.status
    (1.0, 'provisional')
    >>> monitor.add_labels(["c"], [True], label_time=[25 * day])
    >>> monitor.labels_complete_until(31 * day)
    >>> period = monitor.report().periods[0]
    >>> period.snapshot.roc_auc, period.status
    (0.5, 'mature')

    Besides Evaluator's arguments it takes:

    - `every`: the length of a period, in rows or as a duration, or "auto" for a round length
      that grows with the stream. Days and hours follow the clock of `timezone`.
    - `silence`: whether a row with no label is "unknown", and not scored, or "negative".
    - `maturity`: how long after its end a period's labels are taken to be all in.
    - `retention`: how long a row can be restated, and a period take rows. None is for ever.
    - `top_k`: the number of alerts in each period, for precision at k.
    - `trace`: record the running and windowed figures every so many rows, or "auto".
    - `drift`: False for no alarms, or a DriftDetector to take the settings of.
    - `as_of`: ignore every prediction and label dated after this time.
    - `max_segments`: how many segments get figures of their own.
    """

    def __init__(
        self,
        *,
        every: int | str | timedelta | None = None,
        timezone: str = "UTC",
        silence: Literal["unknown", "negative"] = "unknown",
        maturity: str | timedelta | None = None,
        retention: str | timedelta | None = None,
        top_k: int | None = None,
        trace: int | Literal["auto"] | None = None,
        drift: bool | DriftDetector = True,
        as_of: Any = None,
        max_segments: int = 100,
        threshold: float = 0.5,
        cost: Cost | None = None,
        window: int | str | timedelta | None = None,
        half_life: int | str | timedelta | None = None,
        max_bins: int | None = MAX_BINS,
        positive: Any = None,
        negative: Any = None,
    ) -> None:
        if not isinstance(drift, bool | DriftDetector):
            raise TypeError(f"drift must be True, False or a DriftDetector, not {show(drift)}")
        settings = Settings.parse(
            threshold=threshold, cost=cost, window=window, half_life=half_life, max_bins=max_bins
        )
        options = Options.parse(
            every=every, timezone=timezone, silence=silence, maturity=maturity,
            retention=retention, top_k=top_k, trace=trace, as_of=as_of, max_segments=max_segments,
        )  # fmt: skip
        detector = DriftDetector() if drift is True else None if drift is False else drift
        self._engine = Engine(settings, options, LabelRule(positive, negative), detector)

    def add_predictions(
        self,
        score: Any,
        *,
        id: Any = None,
        time: Any = None,
        label: Any = None,
        label_time: Any = None,
        amount: Any = None,
        weight: Any = None,
        decision: Any = None,
        entity: Any = None,
        segment: Any = None,
    ) -> None:
        """Add columns of predictions. `score` may be {model: column}, with the champion first.

        Rows with an `id` are held for `add_labels`, and one whose id is on hold is ignored.
        A `label` of None is not known yet. `entity` is the card, for card precision at k.
        """
        engine = self._engine
        new = read_predictions(
            engine.settings, engine.options, engine.rule, engine.figures.models.names,
            score=score, id=id, time=time, label=label, label_time=label_time, amount=amount,
            weight=weight, decision=decision, entity=entity, segment=segment,
        )  # fmt: skip
        engine.add_predictions(new)

    def add_labels(self, id: Any, label: Any = None, *, label_time: Any = None) -> None:
        """Add columns of labels, before or after their predictions. Without `label`, all are 1.

        Of several for one id, the latest `label_time` wins and, at a tie, the positive.
        """
        engine = self._engine
        new = read_labels(engine.options, engine.rule, id, label, label_time)
        if len(new.ids) and engine.rows and not engine.ledger.models:
            raise ValueError(
                "the predictions so far had no ids, so no label can find them; "
                "pass id= to add_predictions"
            )
        engine.add_labels(new)

    def labels_complete_until(self, time: Any) -> None:
        """Set the label feed's clock, which from then on no longer follows the label times."""
        self._engine.complete_until(as_time(time, self._engine.options.timezone))

    def report(self) -> Report:
        """Every figure as it stands now. Only what has changed is worked out again."""
        return make_report(self._engine)

    def merge(self, other: "Monitor") -> None:
        """Take in another monitor's rows. Both need equal settings, and nothing pending.

        Windows, traces and alarms depend on the order of the rows, so they end here.
        """
        if not isinstance(other, Monitor):
            raise TypeError(f"cannot merge a Monitor with {type(other).__name__}")
        self._engine.merge(copy.deepcopy(other._engine) if other is self else other._engine)

    def save(self, path: saved.StrPath) -> None:
        """Write the whole state, atomically, for `streameval.load`."""
        saved.save(self, path)

    def __repr__(self) -> str:
        rows = self._row_counts()
        return f"<Monitor of {rows.read:,} predictions, {rows.pending:,} waiting for a label>"

    def __getstate__(self) -> dict[str, Any]:
        return self._engine.__getstate__()

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._engine = saved.restore(Engine, state)

    # The rest serves the command line, the live service and Spark.

    def _row_counts(self) -> RowCounts:
        return row_counts(self._engine)

    def _clocks(self) -> tuple[int, int]:
        """The newest prediction time and the label feed's clock: microseconds, or NO_TIME."""
        return self._engine.ledger.newest, self._engine.clock.time

    def _count_invalid(self, predictions: int = 0, labels: int = 0) -> None:
        """Count rows that were read but set aside."""
        counts = self._engine.counts
        counts.update(read=predictions, invalid=predictions)
        counts.update(labels_read=labels, labels_invalid=labels)

    def _check_silence(self) -> None:
        """Once the labels have ended, refuse them if they name no negative and one is needed."""
        self._engine.catch_up()
        overall, counts = self._engine.figures.models.views[0].snapshot, self._engine.counts
        if has_only_positives(self._row_counts(), overall) and not counts["negatives_read"]:
            raise ValueError(f"every label is positive. {SILENCE_ADVICE}")

    def _use_tables(self, predictions: Table, waiting_labels: Table) -> None:
        """Keep the ledger's rows elsewhere, and out of saved states. Call again after a load."""
        ledger = self._engine.ledger
        ledger.predictions, ledger.waiting = predictions, waiting_labels

    def _take_any_order(self, segments: Iterable[str] = ()) -> None:
        """Let nothing expire, and give these segments places. For a share of an unordered table."""
        self._engine.ledger.expires = False
        self._engine.figures.segments.reserve(segments)

    def _settle(self, newest: int = NO_TIME) -> None:
        """Forget every id, so as to merge. Counts stay as they are when the clock is `newest`."""
        self._engine.ledger.settle(newest)

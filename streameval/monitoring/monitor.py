"""Monitor: the public face of the ledger, periods, segments and alarms."""

import copy
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import Any, TypeVar, Unpack, cast

import numpy as np

from streameval.errors import InputError, InputTypeError, Unfinished, counting_from, keyword, option
from streameval.evaluation.columns import one
from streameval.evaluation.labels import LabelRule
from streameval.evaluation.times import as_time
from streameval.monitoring.buffer import MOST_DURING_READ, RowBuffer
from streameval.monitoring.engine import Engine
from streameval.monitoring.intake import COLUMNS, read_labels, read_predictions
from streameval.monitoring.reporting.assembly import acceptances_of, report_of
from streameval.monitoring.reporting.context import Context
from streameval.monitoring.reporting.mistakes import mistakes_of
from streameval.monitoring.settings import MonitorSettings
from streameval.monitoring.turns import Turns
from streameval.report.report import Report
from streameval.settings.given import check_names
from streameval.settings.option import shows
from streameval.settings.table import MonitorOptions
from streameval.state import Saveable, State, StrPath, write, write_atomically

T = TypeVar("T")
Method = TypeVar("Method", bound=Callable[..., Any])


class _Positive:
    """The default label: the positive class, whatever value stands for that."""

    def __repr__(self) -> str:
        return "True"


_POSITIVE = _Positive()


def _alone(method: Method) -> Method:
    """Return a Monitor's method that waits for its turn, and keeps out single rows as it runs."""

    @wraps(method)
    def in_turn(self: "Monitor", *arguments: Any, **keywords: Any) -> Any:
        def work() -> Any:
            with self._intake:
                return method(self, *arguments, **keywords)

        return self._turns.run(work)

    return cast(Method, in_turn)


class Monitor(Saveable, kind="monitor"):
    """The figures of a model whose labels come late: overall, by period and segment, with alarms.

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

    - `every`: the length of a period, in rows, as a duration or in months ("1mo"), or "auto" for
      a round length that grows with the stream. They follow the clock of `timezone`. A
      `maturity` implies "auto". Without one, automatic periods keep at most 16,384 bins each.
    - `silence`: whether a row with no label is "unknown", and not scored, or "negative".
    - `on_flag`: whether a flag did "block" a row, "review" it, or let it "pass". A blocked row
      with no label is hidden, and never a negative.
    - `maturity`: how long after its end a period's labels are taken to be all in.
    - `retention`: how long a row can be restated, and a period take rows. None is for ever.
      It runs on the predictions' times, so give a long history in time order, or its labels first.
    - `top_k`: the number of alerts in each period, for precision at k.
    - `trace`: record the running and windowed figures every so many rows, or "auto" for 50 to 100
      points from 16,384 bins. Past 100,000 points, every second one is dropped.
    - `drift`: False for no alarms, or a DriftDetector to take the settings of.
    - `reference`: the span that shows the model as it should be, as two times or as text such as
      "2025-01-01/2025-03-01". By default it is the model's history outside incidents.
    - `as_of`: ignore every prediction and label dated after this time. Labels then need times,
      except on their own rows, where one with no time counts as known at once.
    - `max_segments`: how many values of each dimension get figures of their own.
    - `threshold` may be {model: threshold}. The key None gives that of the other models.
    - `at`: threshold rules, such as "fpr=0.005", whose points every snapshot then has.

    A refused call changes nothing, nor does an interrupted `report` or `save`. After a change that
    was interrupted half way, every call raises RuntimeError.

    Threads can share it. Single predictions and labels go on being taken while another thread
    reports or saves, and count from the next report on. All other calls take turns.
    """

    @shows(MonitorOptions)
    def __init__(self, **options: Unpack[MonitorOptions]) -> None:
        check_names(options, MonitorOptions)
        rule = LabelRule(options.get("positive"), options.get("negative"))
        self._attach(Engine(MonitorSettings.of(options), rule))

    def add_prediction(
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
        holdout: Any = None,
        entity: Any = None,
        segment: Any = None,
        model_version: Any = None,
    ) -> None:
        """Add one prediction, with the values that `add_predictions` takes columns of.

        It is checked at once, and counted with its neighbours when a figure is next needed. Once
        there are segments, a row with none is in "(missing)".

        >>> monitor = Monitor(silence="negative")
        >>> monitor.add_prediction(0.9, id="a")
        >>> monitor.add_prediction(0.2, id="b")
        >>> monitor.add_label("a")
        >>> monitor.report().overall.roc_auc
        1.0
        """
        row = score, id, time, label, label_time, amount, weight, decision, holdout, entity, segment
        with self._intake:
            if (buffer := self._buffer) is not None and buffer.add_prediction(*row, model_version):
                return
            if self._fresh_buffer().add_prediction(*row, model_version):
                return
        self._add_as_batch(*row, model_version)

    def add_label(self, id: Any, label: Any = _POSITIVE, *, label_time: Any = None) -> None:
        """Add one label, before or after its prediction. Unless it is given, it is positive."""
        is_true = label is True or label is np.True_
        if label is _POSITIVE or (is_true and isinstance(self._positive, str)):
            label = self._positive
        with self._intake:
            if (buffer := self._buffer) is not None and buffer.add_label(id, label, label_time):
                return
            if self._fresh_buffer().add_label(id, label, label_time):
                return
        self._add_label_as_batch(id, label, label_time)

    @_alone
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
        holdout: Any = None,
        entity: Any = None,
        segment: Any = None,
        model_version: Any = None,
    ) -> None:
        """Add columns of predictions. `score` may be {model: column}, with the champion first.

        Rows with an `id` are held for `add_labels`, and a repeated one gives only its label.
        A `label` of None is not known yet. `entity` is the card, for intervals and card precision.
        A challenger's score may be None, and `decision` may be {model: column} too. `segment` is a
        column or {dimension: column}, where a name such as "amount:50,200" cuts numbers into bands.
        `model_version` says which deployment of the champion scored each row.

        A `decision` is True, False, "allow", "review" or "block". `holdout` is True where a row
        that would have been blocked was let through at random, and False on the other rows.

        A band includes its lower edge, and an empty segment is "(missing)". Give every dimension,
        and the version, from the first rows on.
        """
        engine = self._engine
        new = read_predictions(
            engine.settings, engine.rule, engine.breakdown.models,
            score=score, id=id, time=time, label=label, label_time=label_time, amount=amount,
            weight=weight, decision=decision, holdout=holdout, entity=entity, segment=segment,
            model_version=model_version,
        )  # fmt: skip
        self._change("add_predictions", engine.add_predictions, engine.screen(new))

    @_alone
    def add_labels(self, id: Any, label: Any = None, *, label_time: Any = None) -> None:
        """Add columns of labels, before or after their predictions. Without `label`, all are 1.

        Of several for one id, the latest `label_time` wins and, at a tie, the positive. A label
        with no time loses to one with a time, and beats one that came on its row with none. An
        empty label undoes nothing. One dated over a retention before or after its prediction is
        ignored.
        """
        engine = self._engine
        new = read_labels(engine.settings, engine.rule, id, label, label_time)
        if len(new.ids) and engine.rows and not engine.ledger.models:
            raise InputError(
                "the predictions so far had no ids, so no label can find them; pass ",
                keyword("id"),
                " with the predictions",
            )
        self._change("add_labels", engine.add_labels, new)

    @_alone
    def labels_complete_until(self, time: Any) -> None:
        """Set the label feed's clock, which from then on no longer follows the label times."""
        until = as_time(time, self._engine.settings.timezone)
        self._change("labels_complete_until", self._engine.complete_until, until)

    def report(self, since: Any = None) -> Report:
        """Every figure as it stands now, and an explanation of what changed `since` a time."""
        return self._report(since, Context())

    def accept(self, id: str) -> None:
        """Take an open incident's level as the new reference, which ends the incident."""
        # It counts as a read, as it changes only the judge, and that in one step.
        self._read_engine(lambda engine: engine.accept(acceptances_of(engine, id)))

    def mistakes(
        self,
        since: Any = None,
        *,
        incident: str | None = None,
        where: Mapping[str, Any] | None = None,
    ) -> Any:
        """An Arrow table of the champion's missed positives and wrong flags, the oldest first.

        Its columns are id, row, time, mistake, label, label_time, score, amount, weight, cost, each
        dimension and model_version. A dimension whose name is taken gets "_segment" after it.
        `incident` is the id of one whose rows are wanted, and `where` is {dimension: value}.
        It warns if some are no longer kept; of the retention, only if the start lies before it.
        """
        segments = [f"{name}={value}" for name, value in (where or {}).items()]
        table, lacking = self._mistakes(since, incident, segments)
        if lacking:
            warnings.warn(f"these mistakes are not all, as {lacking}", stacklevel=2)
        return table

    def merge(self, other: "Monitor") -> None:
        """Take in another monitor's rows. Both need equal settings, and nothing pending.

        Windows and traces depend on the order of the rows, so they end here. The alarms are
        those of one run over all the rows. Without times, they may lie a step from there.

        The later label clock then holds for all, so give each part its labels up to the same time.
        Periods by rows are kept only if this monitor ends on a whole one. Card precision is left
        out if any period is past the retention. A segment joins `other_segments` if some of its
        rows may be there already. The report's notes say what was left out.
        """
        if not isinstance(other, Monitor):
            raise InputTypeError(f"cannot merge a Monitor with {type(other).__name__}")
        source = copy.deepcopy(other) if other is self else other
        first, second = sorted((self, source), key=id)  # in one order, or two merges could deadlock
        first._turns.run(lambda: second._turns.run(lambda: self._merge(source)))

    def save(self, path: StrPath) -> None:
        """Write the whole state, atomically. `streameval.load` reads it back."""
        self._read_engine(
            lambda engine: write_atomically(path, write({self._kind: engine.to_state()}))
        )

    def __repr__(self) -> str:
        rows = self._read_engine(Engine.row_counts)
        return f"<Monitor of {rows.read:,} predictions, {rows.pending:,} waiting for a label>"

    def __getstate__(self) -> State:
        # A copy, as the state may share the engine's arrays, and is pickled after our turn.
        return self._read_engine(lambda engine: copy.deepcopy(engine.to_state()))

    def __setstate__(self, state: State) -> None:
        self._attach(Engine.from_state(state))

    @_alone
    def _add_as_batch(self, score: Any, *others: Any) -> None:
        engine = self._engine
        columns = dict(zip(COLUMNS, map(_column, others), strict=True))
        columns |= engine.breakdown.dimensions.filled(columns["segment"], columns["model_version"])
        with counting_from(engine.counts["read"]):
            self.add_predictions([None] if score is None else _column(score), **columns)

    @_alone
    def _add_label_as_batch(self, id: Any, label: Any, label_time: Any) -> None:
        with counting_from(self._engine.counts["labels_read"]):
            self.add_labels([one(id)], [one(label)], label_time=_column(label_time))

    @_alone
    def _merge(self, other: "Monitor") -> None:
        def take_in(theirs: Engine) -> None:
            self._engine.check_mergeable(theirs)
            self._change("merge", self._engine.merge, theirs)

        other._read_engine(take_in)

    def _report(self, since: Any, context: Context) -> Report:
        return self._read_engine(lambda engine: report_of(engine, _since(engine, since), context))

    def _mistakes(
        self, since: Any, incident: str | None, where: Sequence[str]
    ) -> tuple[Any, str | None]:
        return self._read_engine(
            lambda engine: mistakes_of(engine, _since(engine, since), incident, where)
        )

    def _attach(self, engine: Engine) -> None:
        """Take an engine, and make the locks. One who needs both takes `_turns` first.

        A change holds both. A read holds `_turns`, and a single row holds `_intake`.
        """
        self._state, self._flushing = engine, threading.Lock()
        self._turns, self._intake = Turns(), threading.RLock()
        self._buffer: RowBuffer | None = None
        self._buffer_of_read: RowBuffer | None = None  # while a read has the engine
        self._positive = next(value for value, label in engine.rule.classes().items() if label)

    def _read_engine(self, read: Callable[[Engine], T]) -> T:
        """Return what a read of the engine gives. Single rows gather in a buffer meanwhile."""

        def work() -> T:
            try:
                with self._intake:
                    engine = self._flushed()
                    self._buffer = self._buffer_of_read = RowBuffer(engine, MOST_DURING_READ)
                return read(engine)
            finally:
                with self._intake:
                    if self._buffer_of_read is not None:
                        self._buffer_of_read.room = 0  # the next row starts one of the usual size
                    self._buffer_of_read = None

        return self._turns.run(work)

    @property
    @_alone
    def _engine(self) -> Engine:
        """The engine, with every row. Where threads share the monitor, use it only `_alone`."""
        return self._flushed()

    def _flushed(self) -> Engine:
        """Return the engine, once it has had the single rows. The caller holds `_intake`.

        A read must lose nothing to Ctrl+C, yet giving it those rows is a change. So that is done
        on a thread of its own, which Ctrl+C does not reach.
        """
        if buffer := self._buffer:
            buffer.room = 0
            thread = threading.Thread(target=self._flush, args=[buffer])
            try:
                thread.start()
            except RuntimeError:  # as at exit, or at the system's limit on threads
                self._flush(buffer)
            else:
                thread.join()
        self._buffer = None
        return self._state

    def _flush(self, buffer: RowBuffer) -> None:
        with self._flushing:  # the thread of an interrupted call may still be at it
            if self._buffer is buffer:
                try:
                    self._change("add_prediction", buffer.flush, self._state)
                finally:
                    self._buffer = None

    def _fresh_buffer(self) -> RowBuffer:
        """Return an empty buffer or, while a read has the engine, the one that it left."""
        if self._buffer is None or self._buffer is not self._buffer_of_read:
            self._buffer = RowBuffer(self._flushed())
        return self._buffer

    def _change(self, call: str, change: Callable[[T], None], argument: T) -> None:
        """Change the engine, which is out of reach until that is done."""
        engine, self._state = self._state, cast(Engine, Unfinished(call))
        change(argument)
        self._state = engine


def _since(engine: Engine, since: Any) -> int | None:
    if since is None:
        return None
    if engine.breakdown.evidence.is_timed is False:
        raise InputError(option("since"), " needs rows with times; pass ", keyword("time"))
    return as_time(since, engine.settings.timezone, "since")


def _column(value: Any) -> Any:
    """Return one row's value as a column, or its named values as named columns."""
    if isinstance(value, Mapping):
        return {name: [one(cell)] for name, cell in value.items()}
    return None if value is None else [one(value)]

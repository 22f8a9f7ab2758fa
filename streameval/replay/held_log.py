"""HeldLog: a backtest's rows, which wait in a temporary file and come back in time order."""

import weakref
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from tempfile import TemporaryFile

import numpy as np
import pyarrow as pa

from streameval.errors import InputError
from streameval.evaluation.rows import Rows
from streameval.evaluation.times import NO_TIME
from streameval.metrics.numeric import Mask
from streameval.monitoring.intake import Labels, Predictions
from streameval.monitoring.ledger.ids import Hashes, Ids
from streameval.monitoring.ledger.ledger import Ledger
from streameval.monitoring.screening import Screened, screen_rows
from streameval.monitoring.settings import MonitorSettings
from streameval.readers.text import Table
from streameval.store.spool import Spool

_COLUMNS = ("label", "weight", "amount", "time", "decision", "entity", "label_time")


class HeldLog:
    """Predictions that can be read again and again. Each call must bring the same columns.

    Memory holds a hash of each id until the rows are first read, and from then on only what
    concerns the ids that come more than once.
    """

    def __init__(self, settings: MonitorSettings) -> None:
        file = TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.close)
        self._settings, self._spool, self._hashes = settings, Spool((), file), bytearray()

    def add(self, new: Predictions) -> None:
        self._form = new.take(np.arange(0))  # which has the names, and the columns in use
        columns = {
            name: column for name in _COLUMNS if (column := vars(new.rows)[name]) is not None
        }
        columns |= {f"score {at}": score for at, score in enumerate(new.rows.scores().T)}
        columns |= {f"segment {at}": values for at, values in enumerate(new.segments.values())}
        if new.ids is not None:
            columns["id"] = new.ids.text()
            self._hashes += new.ids.high.tobytes()
        self._spool.add(pa.table(columns | {"is_decided": new.is_decided}))

    def screened(self) -> Iterator[Screened]:
        """Yield the rows in time order, a batch at a time, screened as a monitor would do it.

        Each row's `row` is its place in the log as that came.
        """
        ledger = Ledger(self._settings.retention)
        for table in self._spool.tables():
            batch = screen_rows(self._predictions(table), self._settings, ledger)
            batch = batch.without_repeats(ledger, replaces=False)
            comes_again = self._comes_again(batch.predictions)
            held = batch.predictions.without(~comes_again)
            ids = held.ids or None
            ledger.admit(ids, held.rows, batch.horizons[comes_again], batch.newest)
            yield batch

    def relabellings(self, *, has_other_labels: bool) -> Labels | None:
        """Return the new labels on the rows that were logged again, if there are any.

        A label is new if the row's last copy had another, or had it from another time. Of a row's
        undated ones only the last counts. Where labels have to find their rows by an id that is
        used again after the retention, the log is refused.
        """
        if not len(self._repeated):
            return None
        labels, is_repeat = self._copies()
        group = labels.ids.groups()[1]
        differs = (np.diff(labels.label, prepend=-1) != 0) | (
            labels.time != np.roll(labels.time, 1)
        )
        news = np.flatnonzero(is_repeat & differs & (labels.label >= 0))
        is_reused = np.bincount(group, ~is_repeat) > 1
        if is_reused[group if has_other_labels else group[news]].any():
            raise InputError(
                "an id is used again after the retention, but a backtest needs one for each "
                "row; make the ids distinct"
            )
        dated, undated = news[labels.time[news] != NO_TIME], news[labels.time[news] == NO_TIME]
        last = undated[np.diff(group[undated], append=-1) != 0]
        return labels.take(np.append(dated, last)) if len(news) else None

    def _copies(self) -> tuple[Labels, Mask]:
        """Return the labels of the rows whose ids come again, and which of those are repeats.

        The rows of one id stand together, in the order that they are read.
        """
        parts, times, is_repeat = [], [], []
        for batch in self.screened():
            firsts = batch.predictions.without(~self._comes_again(batch.predictions))
            for part in filter(None, (firsts, batch.repeats)):
                parts.append(Labels.join([part.labels()]))  # a copy, without the batch's text
                times.append(part.rows.column("time"))
                is_repeat.append(np.full(len(part.rows), part is not firsts))
        labels = Labels.join(parts)
        order = np.lexsort((np.concatenate(times), labels.ids.low, labels.ids.high))
        return labels.take(order), np.concatenate(is_repeat)[order]

    @cached_property
    def _repeated(self) -> Hashes:
        """The hashes that more than one row has, in rising order."""
        hashes, self._hashes = np.frombuffer(self._hashes, np.uint64), bytearray()
        hashes.sort()
        return np.unique(hashes[1:][hashes[1:] == hashes[:-1]])

    def _comes_again(self, batch: Predictions) -> Mask:
        """Return which rows may have an id that the log has more than once."""
        if batch.ids is None or not len(self._repeated):
            return np.zeros(len(batch.rows), bool)
        nearest = self._repeated.take(self._repeated.searchsorted(batch.ids.high), mode="clip")
        return np.asarray(nearest == batch.ids.high)

    def _predictions(self, table: Table) -> Predictions:
        form = self._form
        scores = [np.asarray(table[f"score {at}"]) for at in range(len(form.models))]
        rows = Rows(
            scores[0],
            challengers=np.stack(scores[1:], axis=1) if scores[1:] else None,
            row=np.asarray(table["number"]),
            **{name: np.asarray(table[name]) for name in _COLUMNS if name in table.column_names},
        )
        segments = {
            name: table[f"segment {at}"].combine_chunks() for at, name in enumerate(form.segments)
        }
        ids = None if form.ids is None else Ids.read(table["id"])
        is_decided = np.asarray(table["is_decided"])
        return replace(form, rows=rows, ids=ids, segments=segments, is_decided=is_decided)

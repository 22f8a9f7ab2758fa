"""HeldLog: a backtest's rows, which wait in a temporary file and come back in time order."""

import weakref
from collections.abc import Iterator
from dataclasses import replace
from tempfile import TemporaryFile

import numpy as np
import pyarrow as pa

from streameval.errors import InputError
from streameval.evaluation.rows import Rows
from streameval.evaluation.times import NO_TIME
from streameval.metrics.numeric import Mask
from streameval.monitoring.intake import Labels, Predictions
from streameval.monitoring.ledger.ids import Ids
from streameval.monitoring.ledger.ledger import Ledger
from streameval.monitoring.screening import Screened, screen_rows
from streameval.monitoring.settings import MonitorSettings
from streameval.readers.text import Table
from streameval.store.spool import Spool

_COLUMNS = ("label", "weight", "amount", "time", "decision", "entity", "label_time")


class HeldLog:
    """Predictions that can be read again and again. Each call must bring the same columns.

    Only a hash of each id stays in memory, and only until `labels_on_repeats` is called, which
    must be done before the rows are read.
    """

    def __init__(self, settings: MonitorSettings) -> None:
        file = TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.close)
        self._settings, self._spool, self._hashes = settings, Spool((), file), bytearray()
        self._repeated = np.empty(0, np.uint64)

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

    def labels_on_repeats(self, *, has_other_labels: bool) -> list[Labels]:
        """Return the labels of the rows that were logged again with another label.

        Of a row's undated labels only the last counts. No label could find its row if an id were
        used again after the retention, so that is refused.
        """
        hashes = np.frombuffer(self._hashes, np.uint64)
        hashes.sort()
        self._repeated, self._hashes = np.unique(hashes[1:][hashes[1:] == hashes[:-1]]), bytearray()
        if not len(self._repeated):
            return []
        firsts, repeats = [], []
        for batch in self.screened():
            firsts.append(_labels(batch.predictions.without(~self._comes_again(batch.predictions))))
            repeats += [_labels(batch.repeats)] if batch.repeats else []
        first, every = Labels.join(firsts), Labels.join([*firsts, *repeats])
        holder, group = every.ids.groups()
        is_news = (every.label >= 0) & (every.label != every.label[holder[group]])
        is_news[: len(first.ids)] = False
        if (has_other_labels or is_news.any()) and len(holder) < len(first.ids):
            raise InputError(
                "an id is used again after the retention, but a backtest needs one for each "
                "row; make the ids distinct"
            )
        places = np.flatnonzero(np.isin(group, group[is_news]) & (every.label >= 0))
        undated = places[every.time[places] == NO_TIME][::-1]
        last = undated[np.unique(group[undated], return_index=True)[1]]
        return [every.take(np.append(places[every.time[places] != NO_TIME], last))]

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


def _labels(batch: Predictions) -> Labels:
    assert batch.ids is not None
    ids = Ids(batch.ids.high, batch.ids.low)  # without the text, which is that of a whole batch
    return Labels(ids, batch.rows.label, batch.rows.column("label_time"), batch.rule)

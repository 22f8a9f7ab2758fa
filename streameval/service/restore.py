"""From a Store to its Monitor: the checkpoint, and then the journal's batches once more."""

from typing import NamedTuple

from streameval.evaluation.times import as_datetime
from streameval.monitoring.control import MonitorControl, empty_monitor
from streameval.monitoring.monitor import Monitor
from streameval.readers import feed
from streameval.readers.fields import Fields
from streameval.service.store import JournalEntry, Store


class Restored(NamedTuple):
    """A store's Monitor, and how much of the journal that took."""

    monitor: Monitor
    batches: int
    rows: int


def restore(store: Store) -> Restored:
    """Return the Monitor of a store, under the settings that its rows were counted with.

    A checkpoint has its own. They are newer than the facts' if a crash cut a change short, and the
    journal then has no batch to replay.
    """
    checkpoint, fields, settings = store.checkpoint, store.facts.fields, store.facts.settings
    assert settings
    monitor = checkpoint.rewind() or empty_monitor(settings)
    control = MonitorControl(monitor)
    control.engine.ledger.move_to(*checkpoint.saved.tables)
    control.engine.treat_repeats(compare_times=False)
    control.engine.use_archive(store.retired_periods)
    if any(fields.segment):
        control.engine.rename_dimension(fields.segment[0])
    batches = rows = 0
    for entry in store.entries():
        replay(monitor, fields, entry)
        batches, rows = batches + 1, rows + len(entry.rows or ())
    return Restored(monitor, batches, rows)


def replay(monitor: Monitor, fields: Fields, entry: JournalEntry) -> None:
    """Give one batch of the journal to the monitor."""
    if entry.kind == "labels_until" and entry.rows:
        monitor.labels_complete_until(as_datetime(entry.rows["label_time"][0].value))
        return
    MonitorControl(monitor).engine.count_invalid(**{entry.kind: entry.invalid})
    if entry.rows:
        feed.add_all(monitor, fields, entry.rows)

"""`se.evaluate` and `se.backtest`: a Run whose warnings are Python's."""

import warnings
from collections.abc import Mapping
from typing import Any, Unpack

from streameval.errors import InputTypeError
from streameval.readers.doubts import doubts_about
from streameval.replay.policy import Policy, as_policies
from streameval.report.report import Report
from streameval.report.sentences import Note, note
from streameval.run.run import Run
from streameval.settings.given import Given, given_in
from streameval.settings.option import arguments_of, shows
from streameval.settings.table import EvaluateOptions, FileOptions


@shows(EvaluateOptions)
def evaluate(data: Any, **options: Unpack[EvaluateOptions]) -> Report:
    """Return the Report of a pandas, Polars or Arrow table, a dict of columns, or some paths.

    >>> evaluate({"y_true": [0, 1, 0, 1], "y_prob": [0.1, 0.4, 0.6, 0.9]}).overall.roc_auc
    0.75

    `data` may also be a stream of tables, such as a DuckDB relation or an iterator of frames, or a
    SQLite file or a postgresql:// URL with a `query`. Rows that have times count in time order.

    Columns are found as the `evaluate` command finds them, and the report's notes say which were
    read. `score` may name several, the champion first. `labels` is a second table or path, joined
    by `id` or, with `join="order"`, row by row, and `labels_query` is its SQL. `since` asks what
    changed from that time on. The other options are:

    - names of columns: `id`, `time`, `label_time`, `amount`, `weight`, `decision`, `entity`,
      `segment` (one or several, such as "amount:50,200"), `model_version` and `predicted_class`;
    - how values are read: `positive`, `negative`, `time_format`, `decimal` and `id_format`, and
      for files `separator`, `encoding`, `no_header` and `sheet`;
    - those of Monitor, such as `threshold`, `cost`, `every` and `reference`.

    A named pandas index counts as a column. A bad row raises a ValueError, which counts rows from
    1, and the command's warnings are Python warnings.

    With `state`, a file, the run carries on from the last one and needs its options no more.
    `notify` is then one or several Apprise URLs, which are told of incidents and findings.

    `accept` is the id of an incident, or several. Once the rows are read, the level of each becomes
    the new reference.

    These too need a `state`. With `replace=True`, rows and labels take the place of earlier ones
    with their ids. `reset` names one or several options that go back to their defaults. A time may
    be `max_ahead` (a day) in the future, and `max_gap` is the longest true pause.
    """
    return _report(data, given_in(options, EvaluateOptions))


@shows(FileOptions)
def backtest(
    data: Any, policies: Mapping[str, Policy] | Policy, **options: Unpack[FileOptions]
) -> Report:
    """Return the Report of what each policy would have done, under `evaluate`'s options.

    Each policy is an entry of `models`, and the first is the champion. No policy sees a label
    before it was reported. `decision` names the column that says what the log really blocked.

    A policy has its `fits`, an `outcome` for the whole log, and a `mature` one: go by that, as
    younger rows still lack some positives. `period.models[name].outcome` is one period's, and
    segments have the same. The intervals take the fitted thresholds as given. Alarms and
    explanations price the first policy's mistakes without its reviews, and if it has reviews there
    is no nowcast. The log is sorted by time in a temporary file, and there is no window, trace or
    saved state.

    >>> from streameval.metrics.cost import Cost
    >>> log = {"time": ["2025-01-06"] * 3, "score": [0.95, 0.6, 0.7], "label": [1, 0, 1]}
    >>> policies = {
    ...     "strict": Policy(block=0.5),
    ...     "reviewed": Policy(block=0.9, review=0.5, capacity="1/1d", review_cost=2),
    ... }
    >>> report = backtest(log, policies, cost=Cost(fp=5, fn=100))
    >>> for model in report.models.values():
    ...     print(model.snapshot.total_cost, model.reviewed, model.over_capacity)
    5.0 0.0 0.0
    102.0 1.0 1.0
    """
    of_evaluate_alone = arguments_of(EvaluateOptions).keys() - arguments_of(FileOptions).keys()
    if refused := options.keys() & of_evaluate_alone:
        raise InputTypeError(f"a backtest keeps no state, and takes no {min(refused)!r}")
    return _report(data, given_in(options, FileOptions), as_policies(policies))


def _report(data: Any, given: Given, policies: Mapping[str, Policy] | None = None) -> Report:
    notices, told = _Notices(), list[str]()
    run = Run(data, given, notices.notice, policies)
    with run.opened(told.append):
        report = run.read(notices, notes=notices)
        run.save(report)
    for doubt in (*told, *run.warnings, *doubts_about(report)):
        warnings.warn(str(doubt), stacklevel=3)
    return report


class _Notices(list[Note]):
    """The readers' Listener, which keeps their notices for the report."""

    def notice(self, message: str) -> None:
        self.append(note("reading", notice=message))

    def advance(self, rows: int, size: int) -> None:
        pass

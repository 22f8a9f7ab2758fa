"""A report's periods, and its mistakes, as tables in CSV or Parquet.

In CSV, text that a spreadsheet would run as a formula gets an apostrophe before it, and a
control character other than a tab or a line end is spelled out. Parquet holds text as it is.
"""

import csv
import io
import re
from datetime import datetime
from itertools import product
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from streameval.errors import InputError
from streameval.evaluation.figures import NUMBERS, PAIRS
from streameval.evaluation.snapshot import OF_THE_PASSED, Snapshot
from streameval.judging.incidents import Incident
from streameval.nowcast import FIGURES, Nowcast
from streameval.render import text, wording
from streameval.report import flat
from streameval.report.parts import Period
from streameval.report.report import Report
from streameval.state import StrPath, write_atomically

_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_PARQUET = (".parquet", ".pq")

# The start of what a spreadsheet would run as a formula. A number with a sign is left alone.
_FORMULA = re.compile(r"(?![-+]\d+(\.\d+)?\Z)(\s*[-+=@]|[\t\r])")
# The control characters but for tabs and line ends, and those that reorder the text after them.
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_POINT_FIGURES = ("threshold", "precision", "recall", "amount_recall", "fpr", "total_cost")
_MODEL_FIGURES = ("n", "roc_auc", "average_precision", "precision", "recall", "total_cost")
_TIMES = ("start_time", "end_time", "first_time", "last_time")
_SAME_ROWS = "champion_on_same_rows"
_TOP_K = ("precision_at_k", "card_precision_at_k")
# Users' scripts may count columns, so these keep their places, and any other figure follows them.
_FIRST_COLUMNS = (
    *("status", "rows", "n", "positives", "prevalence"),
    *("roc_auc", "roc_auc_interval_low", "roc_auc_interval_high"),
    *("average_precision", "tp", "fp", "fn", "tn", "precision", "recall", "f1"),
    *("recall_at_1pct_fpr", "amount_recall", "total_cost", "mean_cost", "savings"),
    *("roc_auc_bounds_low", "roc_auc_bounds_high"),
    *("average_precision_bounds_low", "average_precision_bounds_high", *_TOP_K, "is_exact"),
)


def check_export_path(path: StrPath) -> None:
    """Refuse a path whose ending names no known format. Call this before a long run."""
    if Path(path).suffix.lower() not in (*_SEPARATORS, *_PARQUET):
        raise InputError(
            f"cannot tell the format of {str(path)!r}; end its name in .csv, .tsv or .parquet"
        )


def export_periods(report: Report, path: StrPath) -> None:
    """Write a row for each period. An undefined figure is an empty cell, or a null."""
    import pyarrow as pa

    types = dict.fromkeys(("status", "new_versions", "incidents"), pa.string())
    types |= dict.fromkeys(("is_exact", "partial", "is_estimate"), pa.bool_())
    types |= dict.fromkeys(_TIMES, pa.timestamp("us", report.settings.timezone))
    counts = [name for name, figure in Snapshot.FIGURES.items() if figure.format == "count"]
    types |= dict.fromkeys(("start_row", "end_row", "rows", "blocked", *counts), pa.int64())
    names = _column_names(report)
    types |= {name: pa.int64() for name in names if name.endswith(".n")}
    rows = [_cells(report, period) for period in report.periods]
    columns = {
        name: pa.array([row.get(name) for row in rows], types.get(name, pa.float64()))
        for name in names
    }
    export_table(pa.table(columns), path)


def export_table(table: Any, path: StrPath) -> None:
    """Write an Arrow table in the format that the path's ending names."""
    import pyarrow.parquet as pq

    check_export_path(path)
    if separator := _SEPARATORS.get(Path(path).suffix.lower()):
        write_atomically(path, delimited(table, separator))
        return
    file = io.BytesIO()
    pq.write_table(table, file)
    write_atomically(path, file.getvalue())


def delimited(table: Any, separator: str = ",") -> bytes:
    """Return an Arrow table as CSV, in UTF-8, with each line ended by a line feed."""
    lines: list[str] = []
    # The writer quotes what holds a character of its line ending, and a lone CR ends a line too.
    writer = csv.writer(SimpleNamespace(write=lines.append), delimiter=separator)
    writer.writerow(map(_csv_cell, table.column_names))
    columns = (map(_csv_cell, column.to_pylist()) for column in table.columns)
    writer.writerows(zip(*columns, strict=True))
    return "".join(line.removesuffix("\r\n") + "\n" for line in lines).encode()


def _csv_cell(value: Any) -> Any:
    """Return a value as CSV should hold it: text made harmless, and a time in ISO 8601."""
    if isinstance(value, str):
        inert = _CONTROL.sub(lambda found: text.visible(found[0]), value)
        return f"'{inert}" if _FORMULA.match(inert) else inert
    return value.isoformat() if isinstance(value, datetime) else value


def _column_names(report: Report) -> list[str]:
    """Return the columns that this report's periods are exported with, in order."""
    is_timed = any(period.start_time for period in report.periods)
    edges = ["start_time", "end_time"] if is_timed else ["start_row", "end_row"]
    names = [*edges, *_FIRST_COLUMNS]
    for name, figure in Snapshot.FIGURES.items():
        if figure.format in NUMBERS:
            names.append(name)
        elif figure.format in PAIRS:
            names += [f"{name}_low", f"{name}_high"]
    if report.nowcast:
        names += _nowcast_cells(Nowcast())
    names += ["partial", "psi"]
    if any(period.first_time for period in report.periods):
        names += ["first_time", "last_time"]
    if report.versions:
        names.append("new_versions")
    if report.hidden:
        names += ["blocked", "is_estimate", *(f"passed.{name}" for name in OF_THE_PASSED)]
    names += [f"at.{rule}.{name}" for rule in report.settings.at for name in _POINT_FIGURES]
    for label, model in list(report.models.items())[1:]:
        sides = [label, f"{label}.{_SAME_ROWS}"] if model.champion_on_same_rows else [label]
        names += [f"models.{side}.{name}" for side in sides for name in _MODEL_FIGURES]
    if report.drift_status:
        names.append("incidents")
    unused = [
        name for name in _TOP_K if all(getattr(period, name) is None for period in report.periods)
    ]
    return [name for name in dict.fromkeys(names) if name not in unused]


def _cells(report: Report, period: Period) -> dict[str, Any]:
    """Return a period's values by column: its JSON made flat, with its times as datetimes."""
    cells = dict(flat.cells_of(period.to_dict()))
    # The JSON leaves these out where they are the period's own figures.
    for label, name in product(period.models, _MODEL_FIGURES):
        cells.setdefault(f"models.{label}.{_SAME_ROWS}.{name}", cells[name])
    for name in OF_THE_PASSED:
        cells.setdefault(f"passed.{name}", cells[name])
    cells |= {"blocked": period.snapshot.blocked, "is_estimate": period.snapshot.is_estimate}
    if period.start_time and period.end_time:
        times = wording.deployments(report)
        new = [name for name, time in times if period.start_time <= time < period.end_time]
        cells["new_versions"] = ", ".join(new) or None
    during = [incident.id for incident in report.incidents if _overlaps(incident, period)]
    cells["incidents"] = ", ".join(during) or None
    cells |= {name: getattr(period, name) for name in _TIMES}
    return cells | _nowcast_cells(period.nowcast or Nowcast())


def _overlaps(incident: Incident, period: Period) -> bool:
    if period.start_time and period.end_time:
        has_begun = incident.onset_time is not None and incident.onset_time < period.end_time
        return has_begun and (incident.end_time is None or incident.end_time > period.start_time)
    assert period.start_row is not None and period.end_row is not None
    has_begun = incident.onset_row < period.end_row
    return has_begun and (incident.end_row is None or incident.end_row >= period.start_row)


def _nowcast_cells(nowcast: Nowcast) -> dict[str, Any]:
    data = nowcast.to_dict()
    cells = {"nowcast_known_share": data["known_share"]}
    for name in FIGURES:
        cells[f"nowcast_{name}"] = data[name]["value"]
        cells[f"nowcast_{name}_low"], cells[f"nowcast_{name}_high"] = data[name]["interval"]
        cells[f"{name}_usual_at_this_age"] = data[name]["usual_at_this_age"]
    return cells

"""A report's JSON made flat: as pandas tables, and as named numbers for an experiment tracker."""

import re
from collections.abc import Iterator
from typing import Any

from streameval.errors import MissingExtra, OptionError

_TABLES: tuple[str, ...] = (
    "periods",
    "segments",
    "versions",
    "models",
    "incidents",
    "alarms",
    "trace",
)
_TABLES += ("gains", "vintages", "calibration")
_OTHER_SEGMENTS = "(all others)"


def frame(report: dict[str, Any], table: str, timezone: str) -> Any:
    """Return one part of the JSON with a row for each entry.

    Segments and models are indexed by name.
    """
    if table not in _TABLES:
        raise OptionError("table", table, f"is not one of {', '.join(_TABLES)}")
    try:
        import pandas as pd
    except ImportError:
        raise MissingExtra("to_frame", "pandas") from None
    entries, index = report[table], None
    if table == "calibration":
        entries = (report["mature_calibration"] or entries)["table"]
    elif table == "vintages":
        entries = [row for month in entries for row in _by_age(month)]
    elif isinstance(entries, dict):
        pairs = _segments(report) if table == "segments" else list(entries.items())
        index = pd.Index([name for name, _ in pairs], name=table.removesuffix("s"))
        entries = [entry for _, entry in pairs]
    rows = pd.DataFrame([dict(cells_of(entry)) for entry in entries], index)
    for name in rows:
        if name == "time" or name.endswith("_time"):
            times = pd.to_datetime(rows[name], utc=True, format="ISO8601")
            rows[name] = times.dt.tz_convert(timezone)
        elif rows[name].isna().all():
            rows[name] = float("nan")
    nested = ["difference", "at_equal_alerts", "explanation"]  # of the entries that have none
    return rows.drop(columns=nested, errors="ignore")


def _by_age(vintage: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield a row for each age of a vintage."""
    for at in range(len(vintage["ages_seconds"])):
        yield {key: cell[at] if isinstance(cell, list) else cell for key, cell in vintage.items()}


def _segments(report: dict[str, Any]) -> list[tuple[str, dict[str, Any]]]:
    """Return the segments of all dimensions by name. With several, each names its dimension."""
    pairs = []
    for name, dimension in report["dimensions"].items():
        named = {"dimension": name} if len(report["dimensions"]) > 1 else {}
        pairs += [(value, named | part) for value, part in dimension["segments"].items()]
        if dimension["other_segments"]:
            pairs.append((_OTHER_SEGMENTS, named | dimension["other_segments"]))
    return pairs


def metrics(report: dict[str, Any]) -> dict[str, float]:
    """Return the overall figures under their own names, and the others under dotted ones."""
    parts = report["overall"] | {
        name: report[name] for name in ("mature", "window", "now", "reference")
    }
    if len(report["models"]) > 1:
        names = [re.sub(r"[^\w\- ]", "_", name) for name in report["models"]]  # as MLflow allows
        unique = (
            name if names.count(name) == 1 else f"{name}_{place}"
            for place, name in enumerate(names, 1)
        )
        parts["models"] = dict(zip(unique, report["models"].values(), strict=True))
    if report["drift_status"]:
        parts["active_alarms"] = sum(alarm["active"] for alarm in report["alarms"])
        parts["open_incidents"] = sum(each["status"] == "open" for each in report["incidents"])
    numbers = ((name, value) for name, value in cells_of(parts) if isinstance(value, int | float))
    return {re.sub(r"[^\w\-. ]", "_", name): float(value) for name, value in numbers}


def cells_of(entry: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each value under its nested keys, joined by dots.

    The ends of an interval get _low and _high, and the cells of a confusion matrix stand alone.
    """
    for key, value in entry.items():
        if key == "undefined":  # the reasons, which are prose
            continue
        if key == "models":  # whose keys are users' names, and mean nothing here
            for name, model in value.items():
                yield from cells_of(model, f"{prefix}models.{name}.")
        elif isinstance(value, dict) and value.keys() == {"value", "interval"}:
            yield from cells_of({key: value["value"], f"{key}_interval": value["interval"]}, prefix)
        elif isinstance(value, dict):
            yield from cells_of(value, prefix if key == "confusion" else f"{prefix}{key}.")
        elif isinstance(value, list) and key.endswith(("_interval", "_bounds")):
            yield from zip((f"{prefix}{key}_low", f"{prefix}{key}_high"), value, strict=True)
        else:
            yield prefix + key, value

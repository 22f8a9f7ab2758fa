"""Comparing a report from Spark with that of one machine."""

import math

JUDGED = ("health", "now", "reference", "incidents", "alarms", "drift_status")


def assert_same(report, expected):
    """Every count equal, and every other figure to 1e-12. Both are reports as JSON data."""
    has_order = expected["newest_time"] is not None
    for part in expected.keys() - {"notes", *(() if has_order else JUDGED)}:
        _assert_close(report[part], expected[part], part)


def _assert_close(ours, theirs, path):
    if isinstance(theirs, dict | list):
        assert len(ours) == len(theirs), path
        for key in theirs if isinstance(theirs, dict) else range(len(theirs)):
            _assert_close(ours[key], theirs[key], f"{path}/{key}")
    elif isinstance(theirs, float):
        assert math.isclose(ours, theirs, rel_tol=1e-12, abs_tol=1e-12), (path, ours, theirs)
    else:
        assert ours == theirs, (path, ours, theirs)

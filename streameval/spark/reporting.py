"""The report of merged partitions. The executors only count, and the driver judges."""

from dataclasses import replace
from typing import Any

from streameval.judging import DriftDetector
from streameval.monitoring.control import MonitorControl
from streameval.monitoring.monitor import Monitor
from streameval.monitoring.report import Report
from streameval.monitoring.settings import MonitorSettings
from streameval.spark.job import Job

_NO_TIMES = "No alarms are raised: a DataFrame's rows have no order without time=."


def judging_settings(job: Job, drift: bool | DriftDetector, reference: Any) -> MonitorSettings:
    """Return the job's settings with those of the alarms, or refuse them if they are bad."""
    return MonitorControl(Monitor(drift=drift, reference=reference, **job.settings)).settings


def report_of(job: Job, monitor: Monitor, settings: MonitorSettings, since: Any) -> Report:
    """Return the monitor's report under the `judging_settings`."""
    if job.predictions.time is None:
        report = monitor.report(since)
        return replace(report, notes=(*report.notes, _NO_TIMES)) if settings.alarms else report
    MonitorControl(monitor).judge_by(settings)
    return monitor.report(since)

"""The report of merged partitions. The executors only count, and the driver judges."""

from typing import Any

from streameval.judging import DriftDetector
from streameval.monitoring.control import MonitorControl
from streameval.monitoring.monitor import Monitor
from streameval.monitoring.reporting.context import Context
from streameval.monitoring.settings import MonitorSettings
from streameval.report.report import Report
from streameval.report.sentences import note
from streameval.spark.job import Job


def judging_settings(job: Job, drift: bool | DriftDetector, reference: Any) -> MonitorSettings:
    """Return the job's settings with those of the alarms, or refuse them if they are bad."""
    return MonitorSettings.of(job.settings | {"drift": drift, "reference": reference})


def report_of(job: Job, monitor: Monitor, settings: MonitorSettings, since: Any) -> Report:
    """Return the monitor's report under the `judging_settings`."""
    if job.predictions.time is None:
        notes = [note("no_order")] if settings.alarms else []
        return MonitorControl(monitor).report(since, Context(notes=notes))
    MonitorControl(monitor).engine.judge_by(settings)
    return monitor.report(since)

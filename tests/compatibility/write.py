"""Writes a format's fixtures with whichever streameval is imported. It adds only those that
are missing, and never replaces one.

    python -m tests.compatibility.write tests/fixtures/format-2

Beside each fixture goes what it reported when it was saved, and what it reported after more rows.
Files are compressed only to keep the repository small.
"""

import json
import lzma
import os
import sys
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

from simulations.shared.live import Live
from tests.compatibility import scenarios
from tests.compatibility.scenarios import END, SAVED_AT, SERVICE_OPTIONS, figures, posts
from tests.receiver import receiver


def keep(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.with_name(f"{path.name}.xz").open("xb") as file:
        file.write(lzma.compress(data))


def keep_reports(folder, name, saved, later):
    keep(folder / f"{name}.json", json.dumps({"saved": saved, "later": later}).encode())


def is_kept(folder, name):
    return (folder / f"{name}.json.xz").exists()


def write_states(folder, scratch):
    for name, scenario in scenarios.STATES.items():
        if is_kept(folder, name):
            continue
        thing = scenario.make()
        scenario.feed(thing, 0, scenario.saved_at)
        thing.save(scratch / name)
        keep(folder / f"{name}.state", (scratch / name).read_bytes())
        saved = figures(thing)
        scenario.feed(thing, scenario.saved_at, scenario.end)
        keep_reports(folder, name, saved, figures(thing))


def write_daily_job(folder, scratch):
    """One of two receivers is down, so the outbox keeps the messages of its open alarms."""
    if is_kept(folder, "job"):
        return
    with receiver() as up, receiver() as down, warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*did not take")
        down.status, notify = 500, [up.url, down.url]
        saved = scenarios.run_daily_job(scratch, 0, SAVED_AT, notify, **scenarios.DAILY_JOB_OPTIONS)
        keep(folder / "job.state", (scratch / "job.state").read_bytes())
        keep_reports(folder, "job", saved, scenarios.run_daily_job(scratch, SAVED_AT, END, notify))


def write_service(folder, scratch):
    if is_kept(folder, "service"):
        return
    arguments = "--state", scratch / "service", *SERVICE_OPTIONS
    with Live(*arguments) as service:  # leaving it is kill -9
        bodies = list(posts(0, SAVED_AT))
        for part in (bodies[:-3], bodies[-3:]):  # the last raise no alarm, so stay in the journal
            for kind, body in part:
                service.post(kind, body)
            saved = service.report()
            alarms = len(saved["alarms"])
            service.until(lambda alarms=alarms: len(service.logged("alarm")) == alarms)
    for path in (scratch / "service").iterdir():
        keep(folder / "service" / path.name, path.read_bytes())
    with Live(*arguments) as service:
        for kind, body in posts(SAVED_AT, END):
            service.post(kind, body)
        keep_reports(folder, "service", saved, service.report())


def write_sink(folder, scratch):
    if is_kept(folder, "sink"):
        return
    from pyspark.sql import SparkSession

    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    spark = SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false")
    with spark.getOrCreate() as session:
        sink = scenarios.sink(scratch / "sink")
        for number in (0, 1):
            sink(scenarios.sink_batch(session, number), number)
        keep(folder / "sink.state", (scratch / "sink").read_bytes())
        saved = sink.report().to_dict()
        sink(scenarios.sink_batch(session, 2), 2)
        keep_reports(folder, "sink", saved, sink.report().to_dict())


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        for write in (write_states, write_daily_job, write_service, write_sink):
            write(Path(sys.argv[1]), Path(scratch))

"""Kills the service, its backup and its upgrade at random, and compares with an unbroken run.

    python -m simulations.durability.service_kills [KILLS OF EACH KIND]

The client does what any should: it sends again whatever got no answer.
"""

import http.client
import json
import random
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import closing, contextmanager
from pathlib import Path

from simulations.shared.live import MONITOR, Live, posts
from simulations.shared.running import machine, print_table
from streameval.service.folder import CHECKPOINT, JOURNAL, LOCK
from streameval.simulate import transactions
from streameval.store.database import format_of, read_only
from tests.compatibility import scenarios
from tests.compatibility.stored import FIXTURES, unpack
from tests.service.rigs import assert_alike

OPTIONS = [
    *("--score", "score", "--score", "challenger", "--segment", "channel", "--cost-fn", "amount"),
    *("--silence", "negative", "--maturity", "5d", "--retention", "12d"),
    *("--every", "2d", "--window", "4d", "--checkpoint-every", 2_000),
]


def requests(days, per_day):
    stream = transactions(
        days, per_day, fraud_rate=0.03, scenario="sudden-decay", strength=0.9, label_days=5
    )
    return posts(stream, "12h")


def with_numbered_ids(report):
    """The report with each alarm's number in place of its id.

    An alarm keeps the id of the reading that first found it, and two runs read at other moments.
    """
    text = json.dumps(report)
    for number, alarm in enumerate(report["alarms"]):
        text = text.replace(alarm["id"], f"alarm {number}")
    return json.loads(text)


def is_alike(report, expected):
    """A kill changes the batches in which amounts are summed, and so their last digit."""
    try:
        assert_alike(report, expected)
    except AssertionError:
        return False
    return True


def unbroken(folder, bodies, options=OPTIONS):
    """The report, and the seconds that a request takes."""
    with Live("--state", folder, *options) as live:
        start = time.perf_counter()
        for kind, body in bodies:
            live.post(kind, body)
        seconds = (time.perf_counter() - start) / len(bodies)
        return with_numbered_ids(live.report()), seconds


def wait_for(condition, process):
    while not condition() and process.poll() is None:
        time.sleep(0.0005)


def broken(folder, bodies, kills, seconds, in_checkpoint=False):
    """The report, and the rows that each start replayed.

    A kill comes within two requests' time of a random request or, `in_checkpoint`, as soon after
    it as the checkpoint's file is written to.
    """
    rng, done, replayed = random.Random(0), 0, []
    log = folder / f"{CHECKPOINT}-wal"

    def kill(process, delay):
        if in_checkpoint:
            before = log.stat().st_mtime_ns
            wait_for(lambda: log.stat().st_mtime_ns != before, process)
        time.sleep(0 if in_checkpoint else delay)
        process.kill()

    fuses = sorted(rng.sample(range(len(bodies) * 2 // 3), kills))
    for fuse in [*fuses, len(bodies)]:
        with Live("--state", folder, *OPTIONS) as live:
            killer = threading.Thread(target=kill, args=(live.process, rng.uniform(0, 2 * seconds)))
            replayed.append(live.until(lambda: live.events)[0]["replayed_rows"])
            try:
                while done < len(bodies):
                    if done >= fuse and not killer.ident:
                        killer.start()
                    live.post(*bodies[done])
                    done += 1
            except (OSError, http.client.HTTPException):
                continue
            assert fuse == len(bodies), "the stream ended before the kills did"
            return with_numbered_ids(live.report()), replayed
    raise AssertionError("the last run was not killed, so it cannot have failed")


@contextmanager
def started(*arguments):
    """A process of Python, which gets kill -9 at the end."""
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    with subprocess.Popen([sys.executable, *map(str, arguments)], **quiet) as process:
        try:
            yield process
        finally:
            process.kill()


def broken_backups(scratch, bodies, kills):
    """The report, and how many backups were whole when they and the service were killed.

    The stream goes on from each backup that there is, with all that was posted since it began.
    """
    rng, done, whole, longest = random.Random(0), 0, 0, 0.0
    folder, copy = scratch / "state", scratch / "backups" / "copy"
    for run in range(kills + 1):  # the first is left to finish, for its duration
        shutil.rmtree(copy.parent, ignore_errors=True)
        with Live("--state", folder, *OPTIONS) as live:
            while done < len(bodies) * run // (kills + 4):
                live.post(*bodies[done])
                done += 1
            with started("-m", "streameval", "backup", folder, copy) as backup:
                wait_for(copy.parent.exists, backup)
                poster = threading.Thread(target=post_until_killed, args=(live, bodies[done:][:4]))
                poster.start()
                start = time.perf_counter()
                until = start + (rng.uniform(0, 1.3 * longest) if run else 60)
                wait_for(lambda: time.perf_counter() > until or copy.exists(), backup)  # noqa: B023
                if copy.exists():
                    longest = time.perf_counter() - start
                else:
                    longest *= 1.1  # the folder grows
                assert backup.poll() in (None, 0)
        poster.join()
        if copy.exists():
            shutil.rmtree(folder)
            copy.rename(folder)
            whole += run > 0
    return unbroken(folder, bodies[done:])[0], whole


def post_until_killed(live, bodies):
    try:
        for kind, body in bodies:
            live.post(kind, body)
    except (OSError, http.client.HTTPException):
        pass


def broken_upgrades(scratch, kills):
    """Whether each folder of format 1 gave the unbroken report, and the formats that kills left."""
    rng, options, folder = random.Random(0), scenarios.SERVICE_OPTIONS, scratch / "state"
    rest = list(scenarios.posts(scenarios.SAVED_AT, scenarios.END))
    reports, left, seconds = [], Counter(), None
    for _ in range(kills + 1):  # the first is left to finish, for its duration and its report
        shutil.rmtree(folder, ignore_errors=True)
        for packed in (FIXTURES / "format-1" / "service").iterdir():
            unpack(packed, folder)
        with started(*MONITOR, "--port", 0, "--state", folder, *options) as service:
            wait_for((folder / LOCK).exists, service)
            start = time.perf_counter()
            if seconds is None:
                wait_for((folder / "acknowledged").exists, service)
                seconds = time.perf_counter() - start
            else:  # mostly near the end, where the files change
                time.sleep(rng.triangular(0, 1.3 * seconds, seconds))
        left[formats(shutil.copytree(folder, scratch / "look"))] += bool(reports)
        shutil.rmtree(scratch / "look")
        reports.append(unbroken(folder, rest, options)[0])
    return all(is_alike(report, reports[0]) for report in reports), left


def formats(folder):
    found = []
    for name in (JOURNAL, CHECKPOINT):
        with closing(read_only(folder / name)) as database:
            found.append(format_of(database))
    return tuple(found)


def results(scratch, kills):
    """For each kind of kill: its name, what it left, and whether the report was the same."""
    bodies = requests(days=120, per_day=2_000)
    expected, seconds = unbroken(scratch / "whole", bodies)
    print(f"{machine()}\n\n{expected['rows']['read']:,} rows, {len(expected['alarms'])} alarms\n")
    for name, aimed in (("At any moment", False), ("As a checkpoint is written", True)):
        report, replayed = broken(scratch / name, bodies, kills, seconds, aimed)
        yield name, f"up to {max(replayed):,} rows to replay", is_alike(report, expected)
    (scratch / "backup").mkdir()
    report, whole = broken_backups(scratch / "backup", bodies, kills)
    left = f"{whole} backups, which the stream went on from"
    yield "During a backup", left, is_alike(report, expected)
    is_same, left = broken_upgrades(scratch, kills)
    stages = {(1, 1): "not begun", (3, 1): "half done", (3, 3): "done"}
    words = ", ".join(f"{left[key]} {stage}" for key, stage in stages.items())
    yield "During the upgrade of format 1", words, is_same


def main(kills=75):
    with tempfile.TemporaryDirectory() as scratch:
        found = list(results(Path(scratch), kills))
    print_table(
        ["Killed", "Kills", "Which left", "Same report"],
        [[name, kills, left, "yes" if is_same else "NO"] for name, left, is_same in found],
    )
    assert all(is_same for *_, is_same in found)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

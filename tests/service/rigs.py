"""Services for tests: in this process, as an app, and as a process of its own."""

import json
import socket
import subprocess
import sys
import urllib.request
from contextlib import contextmanager, suppress
from urllib.parse import urlencode

from simulations.shared.live import Live, settings_for
from streameval.service.durable import DurableMonitor
from streameval.service.ingest import FeedMessage
from tests.needs import need_module, need_program

START, DAY = 1_736_121_600, 86_400  # 2025-01-06
TOKEN = "a-token-for-these-tests"


class Rig:
    """A DurableMonitor, with the two ways in."""

    def __init__(self, folder, **options):
        self.events = []
        self.settings = settings_for(folder, self.events, **options)
        self.monitor = DurableMonitor(self.settings)

    def post(self, kind, records, key=None):
        body = records if isinstance(records, bytes) else json.dumps(records).encode()
        return self.monitor.add(self.settings.reader.post(kind, body, key))

    def stream(self, kind, records):
        lines = (r if isinstance(r, bytes) else json.dumps(r).encode() for r in records)
        messages = [FeedMessage.parse(kind, f"line {n}", line) for n, line in enumerate(lines)]
        return self.monitor.add(self.settings.reader.delivery(messages))

    def report(self):
        """As /v1/report gives it."""
        return self.monitor.timeline().whole(self.monitor.report()).to_dict()

    def crash(self):
        """Start again from the disk, with no checkpoint on the way out."""
        self.monitor._store.close()
        self.monitor = DurableMonitor(self.settings)


def predictions(count, first=0, start=START):
    return [
        {"id": f"p{n}", "score": n * 37 % 100 / 100, "time": start + n * 60}
        for n in range(first, first + count)
    ]


def need_serve():
    for name in ("fastapi", "uvicorn", "prometheus_client"):
        need_module(name)


def live(folder, *arguments, **popen):
    need_serve()
    return Live("--state", folder, *arguments, **popen)


@contextmanager
def scraped(service, folder, rules=()):
    """Runs a Prometheus that scrapes a live service, and yields a function that asks its API."""
    program = need_program("prometheus")
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"

    def ask(path, **query):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://{address}/api/v1/{path}?{urlencode(query)}", timeout=30) as got:
            return json.load(got)["data"]

    def is_scraping():
        with suppress(OSError):
            return ask("query", query="up == 1")["result"]

    job = {
        "job_name": "streameval",
        "authorization": {"credentials": TOKEN},
        "static_configs": [{"targets": [service.address]}],
    }
    config = {"global": {"scrape_interval": "1s"}, "rule_files": rules, "scrape_configs": [job]}
    (folder / "prometheus.yml").write_text(json.dumps(config))
    flags = f"--config.file=prometheus.yml --storage.tsdb.path=data --web.listen-address={address}"
    with subprocess.Popen([program, *flags.split()], cwd=folder) as prometheus:
        try:
            service.until(is_scraping)
            yield ask
        finally:
            prometheus.kill()


def refusal(*arguments, **run):
    """What a command that must be refused says."""
    done = subprocess.run(
        [sys.executable, "-m", "streameval", *map(str, arguments)],
        stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=120, **run,
    )  # fmt: skip
    assert done.returncode == 2, done.stderr
    return done.stdout + done.stderr


def assert_alike(ours, theirs, path="report"):
    """Equal, but for the rounding of sums that were made in other batches."""
    if isinstance(theirs, dict):
        assert ours.keys() == theirs.keys(), path
        for key in theirs:
            assert_alike(ours[key], theirs[key], f"{path}.{key}")
    elif isinstance(theirs, list):
        assert len(ours) == len(theirs), path
        for index, pair in enumerate(zip(ours, theirs, strict=True)):
            assert_alike(*pair, f"{path}[{index}]")
    elif isinstance(theirs, float):
        assert abs(ours - theirs) <= 1e-9 * max(1, abs(theirs)), (path, ours, theirs)
    else:
        assert ours == theirs, (path, ours, theirs)

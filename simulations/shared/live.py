"""`streameval monitor` as a process on loopback, for the service's scripts and tests."""

import http.client
import json
import subprocess
import sys
import threading
import time
from pathlib import Path

from streameval.cli.options import given_by_flags
from streameval.service.log import EventLog
from streameval.service.settings import ServiceSettings
from streameval.service.start import monitor_and_reader
from streameval.settings.table import ServiceOptions
from streameval.store.guard import Limits

MONITOR = ("-m", "streameval", "monitor")


def settings_for(folder, events=None, checkpoint_every=200_000, max_gap=None, **options):
    """For a service in this process, from the options of `streameval monitor`."""
    repeated = {n: [str(options[n])] for n in ("segment", "decision", "threshold") if n in options}
    options |= {
        name: texts for name, texts in repeated.items() if not isinstance(options[name], list)
    }
    monitor, reader = monitor_and_reader(given_by_flags(ServiceOptions, options))
    return ServiceSettings(
        folder=folder,
        monitor=monitor,
        reader=reader,
        limits=Limits.parse("10m", max_gap),
        checkpoint_every=checkpoint_every,
        log=EventLog(write=([] if events is None else events).append),
    )


class Live:
    """It is listening once made. `events` is its log so far, and `errors` its standard error."""

    def __init__(self, *arguments, command=MONITOR, stdin=subprocess.DEVNULL, **popen):
        self.process = subprocess.Popen(
            [sys.executable, *command, "--port", "0", *map(str, arguments)],
            stdin=stdin, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **popen,
        )  # fmt: skip
        self.events, self.errors, self._local = [], [], threading.local()
        self._readers = [
            threading.Thread(target=kept.extend, args=(map(read, lines),), daemon=True)
            for kept, read, lines in (
                (self.events, json.loads, self.process.stdout),
                (self.errors, bytes.decode, self.process.stderr),
            )
        ]
        for reader in self._readers:
            reader.start()
        try:
            line = self.until(lambda: next((s for s in self.errors if "http://" in s), None))
        except BaseException:
            self.kill()
            raise
        self.address = line.partition("http://")[2].partition("/")[0]

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.kill()

    def until(self, condition, seconds=120):
        deadline = time.monotonic() + seconds
        while not (found := condition()):
            if self.process.poll() is not None or time.monotonic() > deadline:
                time.sleep(0.2)
                raise RuntimeError(f"waited in vain: {self.errors} {self.events[-10:]}")
            time.sleep(0.05)
        return found

    def logged(self, event):
        return [entry for entry in list(self.events) if entry["event"] == event]

    def request(self, method, path, body=None, headers=None):
        """The status and the body. Each thread keeps a connection of its own."""
        if time.monotonic() > getattr(self._local, "expires", 0):  # the server ends idle ones
            self._local.connection = http.client.HTTPConnection(self.address, timeout=120)
            self._local.expires = time.monotonic() + 60
        self._local.connection.request(method, path, body, headers or {})
        response = self._local.connection.getresponse()
        return response.status, response.read()

    def post(self, kind, body):
        status, answer = self.request("POST", f"/v1/{kind}", body)
        assert status == 200, answer
        return json.loads(answer)

    def report(self):
        status, answer = self.request("GET", "/v1/report")
        assert status == 200, answer
        return json.loads(answer)

    def megabytes(self, field="VmRSS"):
        """Its resident memory or, with "VmHWM", the peak of that. Linux only."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition(f"{field}:")[2].split()[0]) * 1024 / 1e6

    def cpu_seconds(self):
        metrics = self.request("GET", "/metrics")[1].decode()
        return float(metrics.partition("\nprocess_cpu_seconds_total ")[2].split()[0])

    def stop(self):
        self.process.terminate()
        return self._wait()

    def kill(self):
        self.process.kill()
        self._wait()

    def _wait(self):
        status = self.process.wait(120)
        for reader in self._readers:
            reader.join()
        return status


def json_lines(columns):
    """Each row of a simulated table as a line of JSON."""
    values = (c.astype(str) if c.dtype.kind == "M" else c for c in columns.values())
    rows = zip(*(column.tolist() for column in values), strict=True)
    return [json.dumps(dict(zip(columns, row, strict=True))).encode() for row in rows]


def posts(stream, step):
    """A simulated stream as (kind, body) pairs, in the order in which things became known."""
    return [
        (kind, b"\n".join(lines))
        for piece in stream.replay(step)
        for kind, table in (("predictions", piece.predictions), ("labels", piece.labels))
        if (lines := json_lines(table))
    ]

"""The service's log: a line of JSON for each event."""

import json
import re
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from streameval.report.report import Report

Event = dict[str, Any]

_QUIET_SECONDS = 60


def print_json(event: Event) -> None:
    print(json.dumps(event), flush=True)


class EventLog:
    """A writer of events. No secret that it was told of gets out, whoever wrote the message."""

    def __init__(
        self, secrets: Iterable[str | None] = (), write: Callable[[Event], None] = print_json
    ) -> None:
        self._secrets = sorted(filter(None, secrets), key=len, reverse=True)
        self._write, self._lock = write, threading.Lock()
        self._said: dict[str, float] = {}

    def __call__(self, event: str, **details: Any) -> None:
        now = datetime.now(UTC).isoformat(timespec="milliseconds")
        details = {
            name: self.hide(value) if isinstance(value, str) else value
            for name, value in details.items()
        }
        with self._lock, suppress(OSError):  # the log's disk may be full, or its reader gone
            self._write({"event": event, "logged_at": now, **details})

    def trouble(self, event: str, message: str) -> None:
        """Log an event that may happen many times a second.

        Each message goes out once a minute at most.
        """
        now, gist = time.monotonic(), re.sub(r"\d+ms", "", message)
        self._said = {text: at for text, at in self._said.items() if now - at < _QUIET_SECONDS}
        if gist not in self._said:
            self._said = self._said | {gist: now}
            self(event, message=message)

    def hide(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "[secret]")
        return text


def log_changes(log: EventLog, report: Report, logged: Mapping[str, bool]) -> dict[str, bool]:
    """Log the alarms and incidents that have begun or ended, and return the new `logged`.

    That says, under keys such as "alarm ID", whether each was open when it was last logged. One
    that the report no longer has, as when the reference is changed, ends with its id alone.
    """
    before = dict(logged)
    current: dict[str, tuple[Any, bool]] = {}
    for alarm in report.alarms:
        current[f"alarm {alarm.id}"] = alarm, alarm.active
    for incident in report.incidents:
        current[f"incident {incident.id}"] = incident, incident.status == "open"
    for key, (subject, is_open) in current.items():
        event, was_open = key.split()[0], before.pop(key, None)
        if was_open is None or (is_open and not was_open):
            log(event, **subject.to_dict())
        if was_open is not False and not is_open:
            log(f"{event}_ended", **subject.to_dict())
    for key, was_open in before.items():
        event, _, id = key.partition(" ")
        if was_open and event in ("alarm", "incident"):
            log(f"{event}_ended", id=id)
    return {key: is_open for key, (_, is_open) in current.items()}

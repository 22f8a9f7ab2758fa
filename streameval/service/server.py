"""Runs a Service with its sources, each in a thread, until it is told to stop."""

import os
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING

from streameval.errors import MissingExtra
from streameval.service.access import Access
from streameval.service.app import create_app
from streameval.service.durable import StorageError
from streameval.service.kafka import KafkaSource, Topics
from streameval.service.pipe import read_pipe
from streameval.service.service import Service
from streameval.service.settings import ServiceSettings

if TYPE_CHECKING:
    import uvicorn

_EXTRAS = {"serve": ("fastapi", "uvicorn", "prometheus_client"), "kafka": ("confluent_kafka",)}
_GRACE_SECONDS = 10


def need_extra(extra: str, purpose: str) -> None:
    if not all(map(find_spec, _EXTRAS[extra])):
        raise MissingExtra(purpose, extra)


@contextmanager
def serving(
    settings: ServiceSettings,
    access: Access,
    port: int,
    *,
    topics: Topics | None = None,
    pipe: bool = False,
) -> Iterator[tuple[Service, str]]:
    """Run the service, and yield it with its address.

    SIGTERM and SIGINT set `service.stopping`. So does the failure of a source, which is raised once
    everything has stopped cleanly.
    """
    failures: list[BaseException] = []
    with ExitStack() as stack:
        listener = stack.enter_context(_listen(access.host, port))
        kafka = topics and KafkaSource(topics, settings.log)  # may refuse, so before the folder
        service = Service(settings)
        stopping = service.stopping
        for number in (signal.SIGTERM, signal.SIGINT):
            before = signal.signal(number, lambda *_: None if stopping.is_set() else stopping.set())
            stack.callback(signal.signal, number, before)
        stack.enter_context(closing(service))
        server = _http_server(service, access)
        works: list[Callable[[], None]] = [partial(server.run, [listener]), service.watch_alarms]
        works += [partial(service.notify, receiver) for receiver in settings.receivers]
        if kafka:
            works.append(partial(kafka.run, service))
        if pipe:
            works.append(partial(read_pipe, service))
        for work in works:
            thread = threading.Thread(target=_run, args=(work, service, failures), daemon=True)
            thread.start()
            stack.callback(thread.join, 2 * _GRACE_SECONDS)
        stack.callback(setattr, server, "should_exit", True)
        stack.callback(stopping.set)
        host, port = listener.getsockname()[:2]
        address = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        settings.log("listening", url=address, replayed_rows=service.replayed)
        yield service, address
    if failures:
        raise failures[0]
    settings.log("stopped")


def wait(service: Service) -> None:
    """Wait until the service is told to stop.

    This polls, as the event's own wait may hold the lock that a signal's handler needs.
    """
    while not service.stopping.is_set():
        time.sleep(0.1)


def _http_server(service: Service, access: Access) -> "uvicorn.Server":
    import uvicorn

    config = uvicorn.Config(
        create_app(service, access),
        log_level="error", lifespan="off", ws="none", server_header=False,
        timeout_graceful_shutdown=_GRACE_SECONDS, timeout_keep_alive=75,
    )  # fmt: skip
    return uvicorn.Server(config)


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error
        raise OSError(
            f"cannot listen on {host} port {port}: {reason}; see --host and --port"
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _run(work: Callable[[], None], service: Service, failures: list[BaseException]) -> None:
    """Do a thread's work. If it fails, keep the error and stop the service."""
    try:
        work()
    except BaseException as error:
        if not (service.stopping.is_set() and isinstance(error, StorageError)):
            failures.append(error)
        service.stopping.set()

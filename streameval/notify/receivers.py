"""Receivers: the Apprise URLs that messages go to. Each is a secret, and is known by its number.

A URL holds a password or a token, so it is never saved, logged or shown in an error. Each message
is sent on a thread of its own, so that a receiver which hangs holds up the rows for at most
SECONDS.
"""

import hashlib
import hmac
import logging
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

from streameval.errors import InputError, MissingExtra, option
from streameval.notify.outbox import Attempt, Unsent
from streameval.notify.pagers import Pager

SECONDS = 15.0  # for one message. Apprise's own limits are for each read, so a trickle passes them

_HASH_ROUNDS = 100_000  # a URL may hold a weak password, so guesses at its hash must be slow
_CHATTY = ("apprise", "urllib3.connection", "urllib3.connectionpool")  # these log parts of URLs

_is_sending: ContextVar[bool] = ContextVar("is_sending", default=False)


class Receiver:
    """One URL. A state holds its `fingerprint`, a short one-way hash, and nothing else of it."""

    def __init__(self, url: Any, number: int) -> None:
        self.url, self.number = url, number
        self._load_plugin()
        secret = url.encode(errors="backslashreplace")
        self._digest = hashlib.pbkdf2_hmac("sha256", secret, b"notify", _HASH_ROUNDS)
        self.fingerprint = self._digest[:6].hex()

    def deliver(self, due: Sequence[Unsent]) -> Iterator[Attempt]:
        """Try each message, and yield what came of it, until failures have taken SECONDS."""
        wasted = 0.0
        for unsent in due:
            start = time.monotonic()
            marks = self._send(unsent)
            if self.fingerprint in marks:
                yield Attempt(unsent, self.fingerprint, (self.fingerprint,))
                continue
            wasted += time.monotonic() - start
            is_setback = bool(marks) or wasted >= SECONDS
            yield Attempt(unsent, self.fingerprint, marks, is_setback)
            if wasted >= SECONDS:
                return

    def _load_plugin(self) -> None:
        """Set up Apprise's plug-in for the URL, or raise InputError if it has none."""
        apprise = _apprise()
        # With a limit, Apprise would send on threads of its own, which Python waits for at exit.
        asset = apprise.AppriseAsset(service_timeout=0, async_mode=False)
        self._sender = apprise.Apprise(asset=asset)
        plugin = None
        with _unlogged(), suppress(Exception):  # an error's words may quote the URL
            if isinstance(self.url, str):
                plugin = apprise.Apprise.instantiate(self.url, asset=asset)
        if plugin is None or not self._sender.add(plugin):
            raise InputError(
                option("notify"), f" URL number {self.number} is not one that Apprise can use; "
                "it is not shown, as it may hold a secret",
            )  # fmt: skip
        if plugin.overflow_mode == apprise.OverflowMode.UPSTREAM:
            plugin.overflow_mode = apprise.OverflowMode.TRUNCATE  # or it is refused for ever
        self._plugin, self._pager = plugin, Pager(plugin, self.url)

    def _send(self, unsent: Unsent) -> tuple[str, ...]:
        """Return the marks of the addresses that took a message, and the fingerprint if all did."""
        message, sender = unsent.message, self._sender
        kind = self._pager.prepare(message, unsent.key)
        marks = self._track_addresses(unsent)

        def send() -> None:
            with _unlogged(), suppress(Exception):  # a fault in a plug-in must not stop the rows
                if sender.notify(message.body, message.title, kind, "text"):
                    marks.append(self.fingerprint)

        thread = threading.Thread(target=send, name="notification", daemon=True)
        thread.start()
        thread.join(SECONDS)
        if thread.is_alive():  # it is left to end by itself, with the plug-in that it has
            self._load_plugin()
        return tuple(marks)

    def _track_addresses(self, unsent: Unsent) -> list[str]:
        """Have the plug-in skip the addresses that have had a message, and mark those that take it.

        A plug-in with several addresses makes these two calls for each, for Apprise's own retries.
        The list that is returned fills with the new marks.
        """
        plugin, marks = self._plugin, list[str]()
        plain = type(plugin)

        def mark_of(address: Any) -> str:
            return hmac.digest(self._digest, ascii(address).encode(), "sha256")[:6].hex()

        def is_delivered(key: Any, per_message: bool = False) -> bool:
            return mark_of(key) in unsent.sent_to or plain.is_delivered(plugin, key, per_message)

        def mark_delivered(key: Any, per_message: bool = False) -> None:
            marks.append(mark_of(key))
            plain.mark_delivered(plugin, key, per_message)

        plugin.is_delivered, plugin.mark_delivered = is_delivered, mark_delivered
        return marks


class Receivers(list[Receiver]):
    """The receivers of some URLs, numbered from 1. A URL that is given twice counts once."""

    def __init__(self, given: Iterable[Any] = ()) -> None:
        urls = dict.fromkeys(url for text in given for url in _urls_in(text))
        super().__init__(Receiver(url, number) for number, url in enumerate(urls, 1))

    @property
    def fingerprints(self) -> list[str]:
        return [receiver.fingerprint for receiver in self]


def _urls_in(text: Any) -> list[Any]:
    """Return the URLs in a text, as Apprise splits them, after anything that is before the first.

    Apprise would drop that in silence, though it may be a mistyped URL.
    """
    urls = _apprise().utils.parse.parse_urls(text) if isinstance(text, str) else []
    if not urls:
        return [text]
    before = text.partition(urls[0])[0].strip(" \t\r\n,;")
    return [before, *urls] if before else list(urls)


def _apprise() -> Any:
    try:
        import apprise
    except ImportError:
        raise MissingExtra("sending notifications", "notify") from None
    return apprise


@contextmanager
def _unlogged() -> Iterator[None]:
    """Drop what the libraries log meanwhile. The rest of the program's logging is as it was."""
    for name in _CHATTY:
        logging.getLogger(name).addFilter(_is_unrelated)
    before = _is_sending.set(True)
    try:
        yield
    finally:
        _is_sending.reset(before)


def _is_unrelated(_: logging.LogRecord) -> bool:
    return not _is_sending.get()

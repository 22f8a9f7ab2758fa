"""The bodies of requests, while they arrive."""

import asyncio
from contextlib import suppress
from typing import TYPE_CHECKING

from streameval.service.access import Refusal

if TYPE_CHECKING:
    from fastapi import Request
    from starlette.types import ASGIApp, Message, Receive, Scope, Send

_BODY_SECONDS = 60


class Uploads:
    """The bodies under way, which share the memory of `count` of the largest.

    A slow one takes no place in the queue. When memory runs out, the longest silent is given up.
    """

    def __init__(self, max_body: int, count: int) -> None:
        self._max_body, self._room = max_body, max_body * count
        self._sizes: dict[asyncio.Timeout, int] = {}  # the longest silent comes first

    async def body(self, request: "Request", most: int | None = None) -> bytes:
        """Return a request's body, or refuse one that is compressed, too large or too slow."""
        from starlette.requests import ClientDisconnect

        if request.headers.get("content-encoding", "identity") != "identity":
            raise Refusal(415, "the body must not be compressed")
        body, most, upload = bytearray(), most or self._max_body, asyncio.timeout(_BODY_SECONDS)
        too_large = f"the body is over {most:,} bytes; send smaller batches"
        if int(request.headers.get("content-length", 0)) > most:
            raise Refusal(413, too_large)
        try:
            async with upload:
                async for piece in request.stream():
                    body += piece
                    if len(body) > most:
                        raise Refusal(413, too_large)
                    self._resize(upload, len(body))
        except (TimeoutError, ClientDisconnect):
            raise Refusal(408, "the body stopped short, or came too slowly") from None
        finally:
            self._room += self._sizes.pop(upload, 0)
        return bytes(body)

    def _resize(self, upload: asyncio.Timeout, size: int) -> None:
        """Note an upload's new size and, if memory runs out, time out the longest silent ones."""
        self._room += self._sizes.pop(upload, 0) - size
        self._sizes[upload] = size
        while self._room < 0:
            stalled = next(iter(self._sizes))
            self._room += self._sizes.pop(stalled)
            if not stalled.expired():
                stalled.reschedule(0)


class ReadToEnd:
    """Middleware that sends an early answer, and then reads and drops the rest of the request.

    Closing on unread bytes resets the connection, so a client that is still sending gets no answer.
    """

    def __init__(self, app: "ASGIApp") -> None:
        self._app = app

    async def __call__(self, scope: "Scope", receive: "Receive", send: "Send") -> None:
        has_more = True

        async def read() -> "Message":
            nonlocal has_more
            message = await receive()
            has_more = message.get("more_body", False)
            return message

        async def write(message: "Message") -> None:
            if has_more and message["type"] == "http.response.body":
                await send({**message, "more_body": True})
                with suppress(TimeoutError):
                    async with asyncio.timeout(_BODY_SECONDS):
                        while has_more:
                            await read()
                message = {**message, "body": b""}
            await send(message)

        await self._app(scope, read, write)

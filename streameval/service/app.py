"""The HTTP routes. FastAPI is imported on use, as it belongs to an extra."""

import asyncio
import json
import math
import re
from collections.abc import Awaitable, Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from streameval.errors import InputError, Message, OptionError, show
from streameval.evaluation.times import as_period, as_time, iso
from streameval.monitoring.reporting.timeline import Timeline
from streameval.readers.convert import Fault
from streameval.readers.records import Record
from streameval.readers.times import read_time
from streameval.render.export import delimited
from streameval.render.page import Body, live_body, live_page, plotly_source
from streameval.report.report import Report
from streameval.service import prometheus
from streameval.service.access import Access, Refusal
from streameval.service.durable import Answer, DurableMonitor, StorageError
from streameval.service.ingest import KINDS, Kind, Post
from streameval.service.panel import is_empty, panel
from streameval.service.service import Listing, Service
from streameval.service.uploads import ReadToEnd, Uploads

if TYPE_CHECKING:
    from fastapi import FastAPI, Request, Response

Route = Callable[["Request"], Awaitable["Response"]]

_PAUSE_SECONDS = 0.002  # set with `python -m simulations.speed.posts`
_SMALL_BODY = 16_384  # bytes; so few are parsed in less time than it takes to ask another thread
_HEADERS = {
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}
_ADVICE = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "1"},
    507: {"Retry-After": "5"},
}


def create_app(service: Service, access: Access) -> "FastAPI":
    """Return the web application. Every route but /healthz is behind the access check."""
    from fastapi import FastAPI

    app, routes = FastAPI(openapi_url=None), _Routes(service, access)
    app.add_middleware(ReadToEnd)
    app.add_route("/healthz", _health)
    for kind in KINDS:
        app.add_route(f"/v1/{kind}", routes.guarded(partial(routes.post, kind)), ["POST"])
    app.add_route("/v1/labels-until", routes.guarded(routes.labels_until), ["POST"])
    app.add_route("/v1/alarms/{id}/acknowledge", routes.guarded(routes.acknowledge), ["POST"])
    app.add_route("/v1/incidents/{id}/accept", routes.guarded(routes.accept), ["POST"])
    app.add_route("/v1/refused/acknowledge", routes.guarded(routes.dismiss), ["POST"])
    app.add_route("/", routes.guarded(routes.page, parameters=None))
    app.add_route("/plotly.js", routes.guarded(routes.plotly))
    app.add_route("/metrics", routes.guarded(routes.metrics))
    app.add_route("/v1/report", routes.guarded(routes.report, ("from", "to", "every", "since")))
    app.add_route("/v1/mistakes", routes.guarded(routes.mistakes, ("since", "incident", "where")))
    app.add_route("/v1/rejected", routes.guarded(routes.rejected))
    for status in (404, 405):
        app.add_exception_handler(status, routes.missed)
    return app


class _GroupCommit:
    """The small posts that wait for the writer, which takes them all at once when it is free.

    A batch costs the same for one row as for dozens. Senders that wait for each answer would settle
    into two groups that take turns, so the writer pauses for those that it has just answered.
    """

    def __init__(self, service: Service) -> None:
        self._service = service
        self._waiting: list[tuple[Post, asyncio.Future[Answer | Exception]]] = []
        self._task: asyncio.Task[None] | None = None
        self._senders = 0  # how many posts were open at the end of the last commit

    async def add(self, post: Post) -> Answer:
        """Queue a post, and return its answer once it is on disk."""
        future = asyncio.get_running_loop().create_future()
        self._waiting.append((post, future))
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._commit())
        answer: Answer | Exception = await asyncio.shield(future)
        if isinstance(answer, Exception):
            raise answer
        return answer

    async def _commit(self) -> None:
        """Hand the waiting posts to the writer, group by group, until none is left."""
        while self._waiting:
            seen = 0
            while seen < len(self._waiting) < self._senders:  # for as long as more keep coming
                seen = len(self._waiting)
                await asyncio.sleep(_PAUSE_SECONDS)
            (posts, futures), self._waiting = zip(*self._waiting, strict=True), []
            try:
                answers = await asyncio.wrap_future(self._service.add_posts(posts))
            except Exception as error:
                answers = [error] * len(posts)
            self._senders = len(posts) + len(self._waiting)
            for future, answer in zip(futures, answers, strict=True):
                future.set_result(answer)


class _Routes:
    """The handlers of one service. Nothing slow runs on the event loop."""

    def __init__(self, service: Service, access: Access) -> None:
        self._service, self._access, self._settings = service, access, service.settings
        self._parser = ThreadPoolExecutor(1, "parser")
        self._group = _GroupCommit(service)
        self._uploads = Uploads(self._settings.max_body, self._settings.max_queue)
        self._queued = 0  # posts that have arrived whole, and wait for their answer

    def guarded(self, route: Route, parameters: Collection[str] | None = ()) -> Route:
        """Return the route behind the access check, with refusals turned into answers.

        It takes only these query `parameters`, unless it checks them itself. Any other error gives
        status 500.
        """

        async def answer(request: "Request") -> "Response":
            try:
                self._access.check(request.method, request.headers)
                if parameters is not None:
                    _check_query(request, parameters)
                return await route(request)
            except Refusal as error:
                refusal = error
            except Fault as fault:
                refusal = Refusal(422, fault.message, row=fault.row, field=fault.column)
            except OptionError as error:  # of a query's parameter
                refusal = Refusal(400, error.message)
            except StorageError as error:
                refusal = Refusal(507, str(error))
            path = request.scope["path"]
            if request.method == "POST" and not path.endswith(("/acknowledge", "/accept")):
                self._service.note_refused(path, refusal)  # its data is lost, unless it is resent
            if refusal.status == 401 and route == self.page:
                return _response(live_page(), "text/html", 401)
            return _json(refusal.body, refusal.status)

        return answer

    async def missed(self, request: "Request", error: Any) -> "Response":
        """Return FastAPI's own answer to a request that has no route.

        A post is noted as refused, as its rows are lost.
        """
        from fastapi.exception_handlers import http_exception_handler

        if request.method == "POST":
            advice = "there is no such route; rows go to /v1/predictions and /v1/labels"
            self._service.note_refused(request.scope["path"], Refusal(error.status_code, advice))
        return await http_exception_handler(request, error)

    async def post(self, kind: Kind, request: "Request") -> "Response":
        """Store a post's rows.

        A small body joins a group, and a large one is parsed on a thread.
        """
        body, key = await self._uploads.body(request), request.headers.get("idempotency-key")
        if self._queued >= self._settings.max_queue:
            raise Refusal(429, f"{self._queued} requests are waiting already; send it again soon")
        self._queued += 1
        try:
            if len(body) <= _SMALL_BODY:
                return _json(await self._group.add(self._settings.reader.parse(kind, body, key)))
            reading = self._parser.submit(self._settings.reader.post, kind, body, key)
            delivery = await asyncio.wrap_future(reading)
            return _json(await asyncio.wrap_future(self._service.add(delivery)))
        finally:
            self._queued -= 1

    async def labels_until(self, request: "Request") -> "Response":
        body = await self._uploads.body(request, _SMALL_BODY)
        until = self._clock_in(self._settings.reader.records(body))
        await asyncio.wrap_future(self._service.change(DurableMonitor.labels_complete_until, until))
        return _json({"time": iso(until)})

    def _clock_in(self, records: Sequence[Record]) -> int:
        """Return the time in the body of POST /v1/labels-until, or refuse it."""
        if len(records) != 1 or not isinstance(text := records[0].get("time"), str | int | float):
            raise Refusal(422, 'send one object, such as {"time": "2025-03-01T00:00:00Z"}')
        spelling = self._settings.reader.spelling
        try:
            until = as_time(read_time(str(text), "time", spelling.time_format, spelling.timezone))
            self._settings.limits.check_not_ahead(until, "time")
        except OptionError as error:
            problem = Message(f"the time {show(text)} ", error.problem)
            raise Refusal(422, problem, row=0, field="time") from None
        return until

    async def report(self, request: "Request") -> "Response":
        """Answer with the report's JSON.

        With `since` or `every`, a report is built for this request.
        """
        ranged = self._range(request)
        since, length = self._time(request, "since"), request.query_params.get("every")
        every = None if length is None else as_period(length, "every")
        if every and ranged:
            raise Refusal(422, "every cannot be used with from or to")
        if since is None and every is None:
            key, listing = None if ranged else "json", ranged or Timeline.whole
            text = await asyncio.wrap_future(self._service.present(key, _report_json, listing))
        else:
            explain = partial(self._service.special_report, since, every, ranged or Timeline.whole)
            text = await asyncio.to_thread(lambda: _report_json(explain()))
        return _response(text, "application/json")

    async def acknowledge(self, request: "Request") -> "Response":
        alarm = await asyncio.to_thread(self._service.acknowledge, request.path_params["id"])
        return _json(alarm.to_dict())

    async def accept(self, request: "Request") -> "Response":
        accepting = self._service.change(DurableMonitor.accept, request.path_params["id"])
        return _json((await asyncio.wrap_future(accepting)).to_dict())

    async def dismiss(self, _: "Request") -> "Response":
        await asyncio.to_thread(self._service.dismiss_refused)
        return _json({})

    async def mistakes(self, request: "Request") -> "Response":
        query = request.query_params
        choice = self._time(request, "since"), query.get("incident"), query.getlist("where")
        finding = self._service.ask(DurableMonitor.mistakes, *choice)
        table, lacking = await asyncio.wrap_future(finding)
        response = _response(await asyncio.to_thread(delimited, table), "text/csv")
        if lacking:
            response.headers["Streameval-Warning"] = lacking
        return response

    def _range(self, request: "Request") -> Listing | None:
        """Return a listing of the periods between `from` and `to`, or None if neither is given."""
        times = (self._time(request, name) for name in ("from", "to"))
        zone = self._settings.counting.timezone
        start, end = (None if time is None else as_time(time, zone) for time in times)

        def between(timeline: Timeline, report: Report) -> Report:
            try:
                return timeline.between(report, start, end)
            except InputError as error:
                raise Refusal(400, error.message) from None

        return None if start is None and end is None else between

    def _time(self, request: "Request", name: str) -> Any:
        """Return the time that a query parameter gives, or None if it is absent."""
        if (text := request.query_params.get(name)) is None:
            return None
        spelling = self._settings.reader.spelling
        text = re.sub(r"(:\d\d(\.\d+)?) (?=\d\d:?\d\d$)", r"\1+", text)  # a + that was not escaped
        text = re.sub(r"^\d{4}-\d\d$", r"\g<0>-01", text)  # a month stands for its first day
        try:
            return read_time(text, name, spelling.time_format, spelling.timezone)
        except OptionError as error:  # which would call the parameter a flag
            raise Refusal(400, Message(name, f" {show(text)} ", error.problem)) from None

    async def page(self, request: "Request") -> "Response":
        """Answer with the live page. If its query is refused, the plain page says why."""
        refusal = None
        try:
            _check_query(request, ("from", "to", "threshold"))
            body = await self._body(request.url.query, self._range(request), _threshold(request))
        except (Refusal, OptionError) as error:
            body, refusal = await self._body("", None, None), error
        report = await asyncio.wrap_future(self._service.report())
        around = partial(
            panel, self._service, report, refusal, needs_token=bool(self._access.token)
        )
        page = await asyncio.to_thread(lambda: live_page(body, around()))
        return _response(page, "text/html", 400 if refusal else 200)

    async def _body(
        self, query: str, ranged: Listing | None, threshold: float | None
    ) -> Body | None:
        """Return the page's report, which is kept for this query until the report changes."""
        service = self._service
        newest = service.report()

        def draw(listed: Report) -> Body | None:
            report = newest.result() if ranged else listed
            return None if is_empty(report) else live_body(report, ranged and listed, threshold)

        body = service.present(("page", query), draw, ranged or Timeline.newest)
        return await asyncio.wrap_future(body)

    async def plotly(self, _: "Request") -> "Response":
        response = _response(await asyncio.to_thread(plotly_source), "text/javascript")
        response.headers["Cache-Control"] = "private, max-age=86400"
        return response

    async def metrics(self, _: "Request") -> "Response":
        service, parts = self._service, []
        for key, part in (
            ("metrics", prometheus.of_report),
            ("parts", partial(prometheus.of_parts, service)),
            ("counters", partial(prometheus.counters_of, service)),
        ):
            with suppress(StorageError):  # the count of such errors must still get out
                parts.append(await asyncio.wrap_future(service.present(key, part)))
        counts = await asyncio.wrap_future(service.total_counts())
        parts.append(prometheus.of_service(service, counts, self._queued))
        return _response(b"".join(parts), prometheus.TYPE)

    async def rejected(self, _: "Request") -> "Response":
        rejects = await asyncio.wrap_future(self._service.ask(DurableMonitor.rejects))
        return _json([reject._asdict() for reject in rejects])


async def _health(_: "Request") -> "Response":
    return _json({"status": "ok"})


def _check_query(request: "Request", known: Collection[str]) -> None:
    """Refuse a query parameter that means nothing, or that is given twice and may not be."""
    for name in request.query_params:
        if name not in known:
            takes = ", ".join(known).replace("where", "where=NAME=VALUE") or "none"
            raise Refusal(400, f"{show(name)} is no parameter of this route, which takes {takes}")
        if name != "where" and len(request.query_params.getlist(name)) > 1:
            raise Refusal(400, f"the parameter {show(name)} is given twice")


def _threshold(request: "Request") -> float | None:
    """Return the threshold at which the reader has set the page's slider, if any."""
    if (text := request.query_params.get("threshold")) is None:
        return None
    with suppress(ValueError):
        if math.isfinite(threshold := float(text)):
            return threshold
    raise Refusal(400, f"the threshold {show(text)} is not a number")


def _report_json(report: Report) -> str:
    return json.dumps(report.to_dict(), allow_nan=False)


def _json(body: Any, status: int = 200) -> "Response":
    return _response(json.dumps(body) + "\n", "application/json", status)


def _response(body: str | bytes, media_type: str, status: int = 200) -> "Response":
    from fastapi import Response

    return Response(body, status, _HEADERS | _ADVICE.get(status, {}), media_type)

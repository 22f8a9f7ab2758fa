"""The routes and their guards, through the app object. Nothing here opens a socket."""

import asyncio
import json
import threading
from contextlib import closing
from dataclasses import replace

import pytest

from streameval import Monitor
from streameval.service.access import Access
from streameval.service.app import create_app
from streameval.service.service import Service
from tests.needs import need_module
from tests.service.rigs import TOKEN, need_serve, predictions, settings_for

DISMISS = "/v1/refused/acknowledge"
GETS = ["/", "/plotly.js", "/metrics", "/v1/report", "/v1/rejected", "/v1/mistakes"]
POSTS = ["/v1/predictions", "/v1/labels"]
UNTIL = "/v1/labels-until"
ACKNOWLEDGE = "/v1/alarms/{id}/acknowledge"
ACCEPT = "/v1/incidents/{id}/accept"


@pytest.fixture
def service(tmp_path):
    need_serve()
    with closing(Service(settings_for(tmp_path))) as service:
        yield service


class Client:
    def __init__(self, service, access=None, **limits):
        self.httpx = need_module("httpx")
        service.settings = replace(service.settings, **limits)
        self.app = create_app(service, access or Access())

    async def send(self, path, body=None, **headers):
        transport = self.httpx.ASGITransport(self.app, raise_app_exceptions=False)
        async with self.httpx.AsyncClient(transport=transport, base_url="http://localhost:80") as c:
            return await c.request(
                "GET" if body is None else "POST",
                path,
                content=json.dumps(body) if isinstance(body, list) else body,
                headers={name.replace("_", "-"): value for name, value in headers.items()},
            )

    def __call__(self, *arguments, **headers):
        return asyncio.run(self.send(*arguments, **headers))

    def rows_read(self):
        return self("/v1/report").json()["rows"]["read"]


def test_each_report_has_every_acknowledged_row(service):
    client = Client(service)
    assert [client(path).status_code for path in GETS] == [200] * len(GETS)
    rows = predictions(4)
    bodies = [rows[:2], "\r\n".join(map(json.dumps, rows[2:])) + "\r\n", "", "[]"]
    for body, count, total in zip(bodies, (2, 2, 0, 0), (2, 4, 4, 4), strict=True):
        assert client("/v1/predictions", body).json() == {"rows": count}
        assert client.rows_read() == total


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        ('{"id":1,"score":0.5}\n{"id":2,"score":', 400, "record 1 is not valid JSON"),
        ("[1]", 400, "record 0 is not a JSON object"),
        (b"\xff", 400, "not UTF-8"),
        ('{"a":' * 5_000 + "1" + "}" * 5_000, 400, "nested deeper"),
        ([{"id": 1, "score": 0.5}, {"id": 2, "score": "x"}], 422, "row 1, column 'score': 'x'"),
        ([{"id": "\ud800", "score": {"a": 1}}], 422, "row 0"),
    ],
    ids=range(6),
)
def test_a_bad_batch_is_refused_by_row(service, body, status, words):
    client = Client(service)
    answer = client("/v1/predictions", body)
    assert answer.status_code == status
    assert words in answer.json()["error"]
    assert client.rows_read() == 0
    assert f'refused_requests_total{{status="{status}"}} 1.0' in client("/metrics").text


def test_advice_names_flags(service):
    client, rows = Client(service), [{"score": 0.5, "label": 1, "time": "01/02/2025"}]
    assert "--time-format" in client("/v1/predictions", rows).json()["error"]
    client("/v1/predictions", predictions(2))
    client("/v1/labels", [{"id": "p0", "label": 1}])
    assert "--silence negative" in " ".join(client("/v1/report").json()["notes"])


def test_a_fault_of_ours_is_a_500_and_changes_nothing(service, monkeypatch):
    client = Client(service)
    with monkeypatch.context() as patch:
        patch.setattr(Monitor, "add_predictions", lambda *_, **__: int("our fault"))
        assert client("/v1/predictions", predictions(2)).status_code == 500
    assert client.rows_read() == 0
    assert client("/v1/predictions", predictions(2)).json() == {"rows": 2}


def test_an_idempotency_key_is_for_one_request(service):
    client, rows = Client(service), [{"score": 0.5, "label": 1}]
    assert client("/v1/predictions", rows, idempotency_key="a").json() == {"rows": 1}
    assert client("/v1/predictions", rows, idempotency_key="a").json()["retry"]
    assert client("/v1/predictions", rows * 2, idempotency_key="a").status_code == 409
    assert client.rows_read() == 1


def test_the_body_has_a_limit_however_it_is_sent(service):
    async def pieces():
        for row in predictions(50):
            yield json.dumps(row).encode()

    client = Client(service, max_body=1_000)
    assert client("/v1/predictions", predictions(50)).status_code == 413
    assert client("/v1/predictions", pieces()).status_code == 413
    assert client("/v1/predictions", b"...", content_encoding="gzip").status_code == 415
    assert client("/v1/predictions", predictions(5)).status_code == 200
    assert client.rows_read() == 5


def test_the_queue_has_a_limit(service):
    client, go = Client(service, max_queue=2), threading.Event()

    async def crowd():
        service._writer.submit(go.wait, 60)
        sent = [client.send("/v1/predictions", predictions(2, first=2 * n)) for n in range(3)]
        done, waiting = await asyncio.wait(
            map(asyncio.create_task, sent), return_when="FIRST_COMPLETED"
        )
        health = await client.send("/healthz")
        go.set()
        return [done.pop().result(), health, *await asyncio.gather(*waiting)]

    answers = asyncio.run(crowd())
    assert [answer.status_code for answer in answers] == [429, 200, 200, 200]
    assert answers[0].headers["Retry-After"] == "1"
    assert client.rows_read() == 4


def test_readers_share_one_report(service, monkeypatch):
    made, report = [], service._monitor.report
    monkeypatch.setattr(service._monitor, "report", lambda *asked: made.append(1) or report(*asked))
    client = Client(service)
    client("/v1/predictions", predictions(5))
    for path in ("/v1/report", "/metrics", "/") * 3:
        client(path)
    assert len(made) == 1


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "monitor.example"])
def test_an_address_beyond_loopback_needs_a_token(host):
    with pytest.raises(ValueError, match="needs a token"):
        Access(host)
    assert TOKEN not in repr(Access(host, TOKEN))


@pytest.mark.parametrize("token", ["", "short", "has a space in the middle"])
def test_a_weak_token_is_refused(token):
    with pytest.raises(ValueError, match="at least 16"):
        Access("127.0.0.1", token)


def test_a_token_guards_all_but_the_health_check(service):
    client = Client(service, Access("0.0.0.0", TOKEN))
    assert {route.path for route in client.app.routes} == {
        *GETS,
        *POSTS,
        UNTIL,
        ACKNOWLEDGE,
        ACCEPT,
        DISMISS,
        "/healthz",
    }
    assert {client(route, "").status_code for route in (ACKNOWLEDGE, ACCEPT, DISMISS, UNTIL)} == {
        401
    }
    assert client("/healthz").status_code == 200
    for path, body in [*((path, None) for path in GETS), *((path, "[]") for path in POSTS)]:
        for wrong in ("", "Bearer", f"Bearer {TOKEN}x", f"Basic {TOKEN}", b"Bearer \xe9"):
            answer = client(path, body, authorization=wrong)
            assert (answer.status_code, answer.headers["WWW-Authenticate"]) == (401, "Bearer")
            assert TOKEN not in answer.text
        answer = client(path, body, authorization=f"Bearer {TOKEN}", host="monitor.example")
        assert answer.status_code == 200


@pytest.mark.parametrize(
    "headers",
    [
        {"origin": "https://site.example"},
        {"origin": "http://localhost:3000"},
        {"origin": "null"},
        {"sec_fetch_site": "cross-site"},
        {"host": "site.example", "origin": "http://site.example"},
    ],
)
def test_a_page_from_elsewhere_cannot_post(service, headers):
    client = Client(service)
    assert client("/v1/predictions", predictions(2), **headers).status_code == 403
    assert client.rows_read() == 0


def test_without_a_token_only_loopback_names_are_answered(service):
    client = Client(service)
    for host in ("site.example", "localhost.site.example:80", "127.0.0.1.site.example", ""):
        assert client("/v1/report", host=host).status_code == 403
    for host in ("LOCALHOST", "127.0.0.1:8750", "[::1]:8750", "[::1]"):
        assert client("/v1/report", host=host).status_code == 200


def test_the_number_of_series_is_bounded(service):
    client, sizes = Client(service), []
    for first in (0, 300):
        rows = [r | {"segment": f'"\n{r["id"]}', "label": 1} for r in predictions(300, first)]
        client("/v1/predictions", rows)
        sizes.append(client("/metrics").text.count("\n"))
    assert sizes[0] == sizes[1] < 1_400


def test_the_report_and_the_page_take_a_range_of_time(tmp_path):
    need_serve()
    with closing(
        Service(settings_for(tmp_path, every="1h", retention="1h", max_gap="30d"))
    ) as service:
        client = Client(service)
        client("/v1/predictions", predictions(200))
        client("/v1/predictions", predictions(1, 30_000))
        assert len(client("/v1/report").json()["periods"]) == 501
        client("/v1/predictions", predictions(1, 30_001))  # by now the first ones have retired
        query = "?from=2025-01-06T02:00:00Z&to=2025-01-06T05:00:00Z"
        for more in ("", "&since=2025-01-26"):
            periods = client(f"/v1/report{query}{more}").json()["periods"]
            assert [period["rows"] for period in periods] == [60, 20, 0]
        assert "Only the periods in the range" in client(f"/{query}").text
        assert "Only the newest 402 periods" in client("/").text
        refused = client("/v1/report?to=soon")
        assert refused.status_code == 400 and "--time-format" in refused.json()["error"]
        assert client("/?from=2025-02-01&to=2025-01-01").status_code == 400


def test_the_report_joins_periods_into_longer_ones(tmp_path):
    need_serve()
    with closing(Service(settings_for(tmp_path, every="1h"))) as service:
        client = Client(service)
        client("/v1/predictions", predictions(200))
        periods = client("/v1/report?every=2h").json()["periods"]
        assert [period["rows"] for period in periods] == [120, 80]
        assert client("/v1/report?every=90m").status_code == 400
        assert client("/v1/report?every=often").status_code == 400
        assert client("/v1/report?from=then").json()["error"].startswith("from 'then' ")

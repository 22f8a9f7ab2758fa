"""Slow and oversized uploads, over real sockets."""

import http.client
import json
import select
import urllib.error
import urllib.request
from contextlib import ExitStack, closing

import pytest

from tests.service.rigs import live, predictions

MOST = 10_000  # bytes


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with live(tmp_path_factory.mktemp("state"), "--max-body", MOST) as service:
        yield service


def begun(service, stack, declared, sent):
    upload = stack.enter_context(closing(http.client.HTTPConnection(service.address, timeout=30)))
    upload.request("POST", "/v1/predictions", b" " * sent, {"Content-Length": declared})
    return upload


def test_stalled_uploads_leave_room_for_a_healthy_post(service):
    with ExitStack() as stack:
        stalled = [begun(service, stack, 100, 10) for _ in range(40)]
        assert service.post("predictions", json.dumps(predictions(3))) == {"rows": 3}
        stalled[0].send(b" " * 90)
        assert stalled[0].getresponse().status == 200


def test_stalled_uploads_that_fill_the_memory_make_way(service):
    with ExitStack() as stack:
        stalled = {it.sock: it for it in (begun(service, stack, MOST, MOST - 1) for _ in range(32))}
        assert begun(service, stack, 0, 0).getresponse().status == 200  # it is accepted last
        assert service.post("predictions", json.dumps(predictions(3, first=3))) == {"rows": 3}
        (answered,) = select.select(list(stalled), [], [], 30)[0]
        assert stalled[answered].getresponse().status == 408


@pytest.mark.parametrize(
    ("path", "headers", "is_chunked", "status"),
    [
        ("/v1/predictions", {}, False, 413),
        ("/v1/labels", {}, True, 413),
        ("/v1/predictions", {"Content-Encoding": "gzip"}, False, 415),
        ("/v1/prediction", {}, False, 404),
    ],
)
def test_a_client_that_sends_all_before_it_reads_gets_its_answer(
    service, path, headers, is_chunked, status
):
    body = b" " * 32 * 2**20
    address = f"http://{service.address}{path}"
    request = urllib.request.Request(address, iter([body]) if is_chunked else body, headers)
    with pytest.raises(urllib.error.HTTPError) as refusal:
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=30)
    with refusal.value as answer:
        assert answer.status == status
        assert answer.read()


def test_a_client_that_waits_before_it_sends_gets_its_413_at_once(service):
    with ExitStack() as stack:
        answer = begun(service, stack, MOST + 1, 0).getresponse()
        assert answer.status == 413
        assert "over 10,000 bytes" in json.load(answer)["error"]

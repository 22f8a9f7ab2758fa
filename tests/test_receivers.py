"""Delivering messages: to receivers on 127.0.0.1, and what Apprise would post to other services."""

import json
import socketserver
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from functools import reduce
from unittest.mock import Mock

import numpy as np
import pytest

import streameval as se
from streameval.migration.folder import translated_facts
from streameval.notify import Outbox, Receivers, receivers
from streameval.notify.messages import Notification, inert
from streameval.notify.outbox import Unsent
from streameval.state import from_state, to_state
from tests.needs import need_module
from tests.receiver import receiver

# With the default threshold these rows have the finding threshold_outside_scores, and with 20 not.
ROWS = {"score": np.arange(40) + 1, "label": np.arange(40) % 2}
UUID = "12345678-1234-1234-1234-123456789012"


@pytest.fixture
def posts(monkeypatch):
    """The bodies of the requests that Apprise makes. No socket is opened."""
    monkeypatch.setattr(need_module("apprise").URLBase, "throttle", lambda *_, **__: None)
    bodies = []

    def request(_, method, url, data=None, **__):
        bodies.append(json.loads(data))
        answer = "ok" if "slack" in url else '{"requestId": "r1"}'
        return Mock(status_code=200, content=answer.encode(), text=answer, headers={})

    monkeypatch.setattr(need_module("requests").Session, "request", request)
    return bodies


def outbox_of(*messages):
    """Each message is a subject and a type."""
    unsent = (
        Unsent(number, Notification(subject, kind, "title", f"{subject} {kind}"), key=subject)
        for number, (subject, kind) in enumerate(messages)
    )
    return Outbox({}, tuple(unsent))


def after_a_run(url, outbox):
    (only,) = Receivers([url])
    attempts = only.deliver(outbox.due_to(only.fingerprint))
    outbox = reduce(Outbox.crossed_off, attempts, outbox).for_only([only.fingerprint])
    return from_state(Outbox, to_state(outbox))


@contextmanager
def serving(handler):
    need_module("apprise")
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), handler) as server:
        server.daemon_threads, server.port = True, server.server_address[1]
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def test_slack_gets_no_mention_or_link(posts):
    words = inert("<!channel> <@U1> @here <http://a.test|b> [c](http://d.test) *e* _f_ g_h")
    unsent = Unsent(0, Notification("a1", "failure", words, words))
    assert not after_a_run("slack://T1/B2/c3", Outbox({}, (unsent,))).unsent
    for key in ("title", "text"):
        assert "channel" in posts[0]["attachments"][0][key]
        assert not set("<>@[]*") & set(posts[0]["attachments"][0][key])


@pytest.mark.parametrize(
    ("url", "key", "action", "closing"),
    [
        ("pagerduty://key@api", "dedup_key", "event_action", "resolve"),
        ("PagerDuty://key@api", "dedup_key", "event_action", "resolve"),
        ("pagerduty://key@api?action=map", "dedup_key", "event_action", "resolve"),
        ("pagerduty://key@api?dedup=mine", "dedup_key", "event_action", "resolve"),
        ("splunk://route@key", "entity_id", "message_type", "RECOVERY"),
        ("victorops://route@key/mine", "entity_id", "message_type", "RECOVERY"),
        ("firehydrant://token123", "idempotency_key", "status", "CLOSED"),
        (f"goalert://127.0.0.1/{UUID}", "dedup", "action", "close"),
        ("ilert://key123", "alertKey", "eventType", "RESOLVE"),
        ("incidentio://SOURCE1/token123", "deduplication_key", "status", "resolved"),
        ("opsimate://token123@127.0.0.1", "id", "status", "resolved"),
        ("pagertree://int_abcdefghijk", "id", "event_type", "resolve"),
        ("signl4://secret1", "X-S4-ExternalID", "X-S4-Status", "resolved"),
        ("squadcast://key123", "event_id", "status", "resolve"),
    ],
)
def test_an_end_closes_its_own_page(posts, url, key, action, closing):
    for message in [("a1", "failure"), ("b2", "warning"), ("a1", "info"), ("b2", "success")]:
        assert not after_a_run(url, outbox_of(message)).unsent
    keys = [post[key] for post in posts]
    assert keys[0] == keys[2] != keys[1] == keys[3]
    assert [post.get(action) == closing for post in posts] == [False, False, True, True]


def test_every_plugin_that_closes_pages_is_known():
    """A later Apprise may bring another, whose source must then be read."""
    from streameval.notify import pagers

    apprise = need_module("apprise")
    names = {
        plugin.__module__.rpartition(".")[2]
        for plugin in apprise.plugins.N_MGR.plugins()
        if "map" in plugin.template_args.get("action", {}).get("values", ())
    }
    assert names == {*pagers._KEY_ATTRIBUTES, *pagers._FORGETFUL}


@pytest.mark.parametrize("url", ["opsgenie://key", "jira://key", "opsgenie://key?action=map"])
def test_an_end_that_cannot_close_goes_as_a_message(posts, url):
    for message in [("a1", "failure"), ("a1", "success"), ("b2", "info")]:
        assert not after_a_run(url, outbox_of(message)).unsent
    assert [post["description"] for post in posts] == ["a1 failure", "a1 success", "b2 info"]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_states_of_one_name_have_keys_of_their_own(posts, tmp_path):
    states = [tmp_path / folder / "model.state" for folder in ("cards", "loans")]
    for state in states:
        state.parent.mkdir()
        se.evaluate(ROWS, state=state, notify="pagerduty://key@api")
    se.evaluate(None, state=states[1], threshold=20, notify="pagerduty://key@api")
    assert [post["event_action"] for post in posts] == ["trigger", "trigger", "resolve"]
    assert posts[0]["dedup_key"] != posts[1]["dedup_key"] == posts[2]["dedup_key"]


def test_a_page_of_format_2_is_closed_by_the_key_that_opened_it(posts):
    old = {"is_open": {"gone": True}, "unsent": [], "count": 1}
    outbox = from_state(Outbox, translated_facts({"outbox": old}, 2, "shop")["outbox"])
    after_a_run("pagerduty://key@api", outbox.after(se.evaluate(ROWS), "shop"))
    assert (posts[-1]["event_action"], posts[-1]["dedup_key"]) == (
        "resolve",
        "streameval/shop/gone",
    )


class _Mail(socketserver.StreamRequestHandler):
    """Enough of SMTP. It refuses the addresses in `server.refused`."""

    def handle(self):
        self.wfile.write(b"220 here\r\n")
        for line in self.rfile:
            command, answer = line[:4].upper(), b"250 ok\r\n"
            if command == b"RCPT":
                name = line.split(b"<")[1].split(b"@")[0].decode()
                answer = b"550 no\r\n" if name in self.server.refused else answer
            elif command == b"DATA":
                self.wfile.write(b"354 go on\r\n")
                list(iter(self.rfile.readline, b".\r\n"))
                self.server.delivered.append(name)
            self.wfile.write(b"221 bye\r\n" if command == b"QUIT" else answer)


@pytest.mark.slow
def test_a_refused_address_neither_repeats_nor_holds_up_mail_to_another():
    with serving(_Mail) as mail:
        mail.refused, mail.delivered = {"bad"}, []
        url = f"mailto://127.0.0.1:{mail.port}?from=me@a.test&to=bad@a.test,good@a.test"
        outbox = outbox_of(("a1", "failure"), ("b2", "warning"), ("a1", "success"))
        for _ in range(2):
            outbox = after_a_run(url, outbox)
            assert mail.delivered == ["good"] * 3
        mail.refused = set()
        assert not after_a_run(url, outbox).unsent
        assert mail.delivered[3:] == ["bad"] * 3


@pytest.mark.parametrize("fault", ["refuses", "hangs"])
def test_a_message_that_keeps_failing_holds_up_no_other(monkeypatch, fault):
    taken, may_end = [], threading.Event()

    def notify(_, body, *__):
        if body != "a1 failure":
            taken.append(body)
        elif fault == "hangs":
            may_end.wait(60)
        return body in taken

    monkeypatch.setattr(need_module("apprise").Apprise, "notify", notify)
    monkeypatch.setattr(receivers, "SECONDS", 1)
    outbox = outbox_of(("a1", "failure"), ("b2", "warning"), ("a1", "success"))
    for _ in range(2):
        outbox = after_a_run("json://127.0.0.1", outbox)
    may_end.set()
    assert (taken, outbox.unsent) == (["b2 warning", "a1 success"], ())


@pytest.mark.parametrize("between", [",", " ", ", ", "\n"])
def test_joined_urls_are_split(tmp_path, between):
    with receiver() as one, receiver() as other:
        assert [each.url for each in Receivers([one.url + between + other.url])] == [
            one.url,
            other.url,
        ]
        se.evaluate(ROWS, state=tmp_path / "s", notify=one.url + between + other.url)
    assert len(one.messages) == len(other.messages) == 1


def test_a_mistyped_url_before_a_good_one_is_refused():
    need_module("apprise")
    with pytest.raises(ValueError, match="URL number 1 is not"):
        Receivers(["json:/127.0.0.1,json://127.0.0.1"])


class _Trickle(socketserver.BaseRequestHandler):
    def handle(self):
        with suppress(OSError):
            self.request.sendall(b"HTTP/1.1 200 OK\r\nX-Slow: ")
            while not self.server.may_end.wait(0.1):
                self.request.sendall(b"a")


@pytest.mark.slow
def test_a_run_exits_while_a_receiver_still_trickles(tmp_path):
    program = (
        "import sys; from streameval.notify import receivers; from streameval.cli.main import main;"
        "receivers.SECONDS = 1; main(sys.argv[1:])"
    )
    log = tmp_path / "log.csv"
    log.write_text("score,label\n" + "".join(f"{n + 1},{n % 2}\n" for n in range(40)))
    with serving(_Trickle) as slow:
        slow.may_end = threading.Event()
        flags = "--state", tmp_path / "s", "--notify", f"json://127.0.0.1:{slow.port}"
        try:
            command = [sys.executable, "-c", program, "evaluate", log, *flags]
            done = subprocess.run(command, capture_output=True, text=True, timeout=50)
        finally:
            slow.may_end.set()
    assert (done.returncode, "did not take 1 of 1 messages" in done.stderr) == (0, True)


def test_without_the_extra_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "apprise", None)
    with pytest.raises(ImportError, match=r"streameval\[notify\]"):
        Receivers(["json://127.0.0.1"])

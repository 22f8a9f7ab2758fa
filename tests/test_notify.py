"""What Apprise would post to chat and paging services. Nothing here opens a socket."""

import json
import sys
from unittest.mock import Mock

import pytest

from streameval.notify import Receivers
from streameval.notify.messages import Notification, inert
from streameval.notify.outbox import Outbox, Unsent
from tests.needs import need_module


@pytest.fixture
def posted(monkeypatch):
    need_module("apprise")
    requests = need_module("requests")
    post = Mock(return_value=Mock(status_code=200, content=b"ok", text="ok", headers={}))
    monkeypatch.setattr(requests.Session, "request", post)

    def posted(url, *messages):
        (receiver,) = Receivers([url])
        receiver._service.request_rate_per_sec = 0
        assert all(receiver.send(message, "shop") for message in messages)
        return [json.loads(call.kwargs["data"]) for call in post.call_args_list]

    return posted


def test_slack_gets_no_mention_or_link(posted):
    words = inert("<!channel> <@U1> @here <http://a.test|b> [c](http://d.test) *e* _f_ g_h")
    (body,) = posted("slack://T1/B2/c3", Notification("a1", "failure", words, words))
    for key in ("title", "text"):
        assert "channel" in body["attachments"][0][key]
        assert not set("<>@[]*") & set(body["attachments"][0][key])


def test_an_end_resolves_its_own_incident(posted):
    kinds = [("a1", "failure"), ("b2", "warning"), ("a1", "info"), ("b2", "success")]
    bodies = posted("pagerduty://key@api", *(Notification(*it, "title", "body") for it in kinds))
    assert [(it["event_action"], it["dedup_key"]) for it in bodies] == [
        ("trigger", "streameval/shop/a1"),
        ("trigger", "streameval/shop/b2"),
        ("resolve", "streameval/shop/a1"),
        ("resolve", "streameval/shop/b2"),
    ]


def test_without_the_extra_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "apprise", None)
    with pytest.raises(ImportError, match=r"streameval\[notify\]"):
        Receivers(["json://127.0.0.1"])


def test_acknowledging_drops_only_that_alarms_start():
    kinds = [("a1", "failure"), ("b2", "failure"), ("a1", "info"), ("a1", "success")]
    unsent = tuple(Unsent(n, Notification(*it, "", "")) for n, it in enumerate(kinds))
    assert Outbox({}, unsent).without({"a1"}).unsent == unsent[1:]

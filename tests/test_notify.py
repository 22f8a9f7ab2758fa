"""What Apprise would post to chat and paging services. Nothing here opens a socket."""

import json
import sys
from dataclasses import replace
from unittest.mock import Mock

import pytest

import streameval as se
from streameval.monitoring.report import Finding, Health
from streameval.notify import Receivers
from streameval.notify.messages import Notification, inert
from streameval.notify.outbox import Outbox, Unsent
from tests.cli.test_incidents import days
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


@pytest.fixture(scope="module")
def broken():
    """A report with one open incident, "a", of the harm alarms "a" and "b", and a lone shift."""
    report = se.evaluate(days(0, 30))
    alarm = next(alarm for alarm in report.alarms if alarm.kind == "ranking")
    alarms = (
        replace(alarm, id="a", incident="a"),
        replace(alarm, id="b", incident="a", kind="cost"),
        replace(alarm, id="lone", incident=None, kind="scores"),
    )
    incident = replace(report.incidents[0], id="a", alarms=("a", "b"))
    return replace(report, alarms=alarms, incidents=(incident,), health=Health("failing"))


def ended(report, status):
    alarms = tuple(replace(alarm, active=False) for alarm in report.alarms)
    return replace(report, alarms=alarms, incidents=(replace(report.incidents[0], status=status),))


def finding(report, kind):
    return replace(report, health=Health().plus([Finding(kind, "warning", "Words.")]))


def told(outbox, *reports):
    for report in reports:
        outbox = outbox.after(report, "shop")
    return [(unsent.message.subject, unsent.message.type) for unsent in outbox.unsent]


@pytest.mark.parametrize(("status", "end"), [("recovered", "success"), ("accepted", "info")])
def test_an_incident_has_one_start_and_one_end(broken, status, end):
    over = ended(broken, status)
    assert told(Outbox(), broken, broken, over, over) == [("a", "failure"), ("a", end)]
    assert told(Outbox({}), over, over) == [("a", "failure"), ("a", end)]
    assert told(Outbox(), over, over) == []


def test_an_incident_that_opens_again_is_told_again(broken):
    reports = broken, ended(broken, "recovered"), broken
    assert [kind for _, kind in told(Outbox(), *reports)] == ["failure", "success", "failure"]


def test_an_incident_that_leaves_the_report_has_not_recovered(broken):
    gone = replace(broken, alarms=(), incidents=())
    assert told(Outbox(), broken, gone, gone) == [("a", "failure"), ("a", "info")]


@pytest.mark.parametrize("first_is_open", [True, False])
def test_an_outbox_of_format_2_starts_nothing_twice_and_ends_each_alarm(broken, first_is_open):
    stored = Outbox({"a": first_is_open, "b": True, "lone": True})
    going_on, over = finding(broken, "shift"), ended(broken, "recovered")
    assert told(stored, going_on, going_on) == []
    ends = [("a", "success")] if first_is_open else []
    assert told(stored, going_on, over, over) == [*ends, ("b", "success"), ("lone", "info")]


def test_a_flickering_finding_ends_only_once_the_newest_rows_are_others(broken):
    clear = replace(broken, alarms=(), incidents=())
    flickers = [finding(clear, "below_reference"), clear, finding(clear, "not_enough_data")] * 3
    assert told(Outbox(), *flickers) == [("below_reference", "warning")]
    later = replace(clear, now=replace(clear.now, start_row=clear.rows.scored))
    assert told(Outbox(), *flickers, later, later)[1:] == [("below_reference", "info")]


def test_a_segment_is_named_with_its_dimension_and_stays_text(broken):
    incident = replace(broken.incidents[0], dimension="shop", segment="<!channel> @here *c*")
    (unsent,) = Outbox().after(replace(broken, incidents=(incident,)), "shop").unsent
    for words in (unsent.message.title, unsent.message.body):
        assert "in shop \uff1c!channel" in words
        assert not set("<>@[]*") & set(words)

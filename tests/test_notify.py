"""Which messages a report calls for."""

from dataclasses import replace

import pytest

import streameval as se
from streameval.notify.messages import Notification
from streameval.notify.outbox import Outbox, Unsent
from streameval.report.report import Finding, Health
from tests.cli.test_incidents import days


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
    return replace(report, health=Health.of([Finding(kind, "warning", "Words.")]))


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

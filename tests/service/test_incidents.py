"""Incidents in the service: accepting one, the log and the metrics."""

import json
from contextlib import closing

import pytest

import streameval as se
from streameval.migration.folder import logged_by_id
from streameval.service.backup import back_up
from streameval.service.log import EventLog, log_changes
from streameval.service.service import Service
from tests.cli.test_incidents import JANUARY, days, pinned
from tests.needs import need_module
from tests.service.rigs import live, need_serve, settings_for
from tests.service.test_app import Client


@pytest.mark.slow
def test_an_acceptance_outlasts_a_kill_and_is_in_a_backup(tmp_path):
    folder, flags = tmp_path / "state", ("--reference", "2025-01-08/2025-01-20")
    with live(folder, *flags) as service:
        service.post("predictions", json.dumps(days(0, 30).to_pylist()))
        report = service.report()
        assert pinned(report) == JANUARY
        service.post(f"incidents/{report['incidents'][0]['id']}/accept", "")
        back_up(folder, tmp_path / "copy")
        service.kill()
    for each in (folder, tmp_path / "copy"):
        assert [incident.status for incident in se.load(each).report().incidents] == ["accepted"]
    with live(folder, *flags) as service:
        service.post("predictions", json.dumps(days(30, 40).to_pylist()))
        assert [incident["status"] for incident in service.report()["incidents"]] == ["accepted"]


def test_an_incident_in_the_metrics_the_log_and_its_route(tmp_path):
    need_serve()
    parse = need_module("prometheus_client.parser").text_string_to_metric_families

    def values(name):
        samples = (each for family in parse(ask("/metrics").text) for each in family.samples)
        return [each.value for each in samples if each.name == f"streameval_{name}"]

    events = []
    with closing(Service(settings_for(tmp_path, events))) as service:
        ask = Client(service)
        assert values("open_incidents") == [0]
        ask("/v1/predictions", days(0, 30).to_pylist())
        report = ask("/v1/report").json()
        (incident,), now = report["incidents"], report["now"]["roc_auc"]
        assert values("now_roc_auc") == [now["value"], *now["interval"]]
        assert values("reference_recall") == [report["reference"]["recall"]]
        assert values("could_miss") == [report["health"]["could_miss"]]
        assert values("incident_excess_cost") == [incident["explanation"]["excess_cost"]]
        assert (values("open_incidents"), values("now_is_estimate")) == ([1], [0])
        assert service._log_alarms()
        route = f"/v1/incidents/{incident['id']}/accept"
        assert ask("/v1/incidents/none/accept", "").status_code == 404
        assert ask(route, "", origin="http://a.test").status_code == 403
        assert [ask(route, "").json()["status"] for _ in range(2)] == ["accepted"] * 2
        assert (values("open_incidents"), values("incident_excess_cost")) == ([0], [])
    logged = [(each["event"], each["status"]) for each in events if "incident" in each["event"]]
    assert logged == [("incident", "open"), ("incident_ended", "accepted")]


@pytest.fixture(scope="module")
def broken():
    return se.evaluate(days(0, 30))


def test_an_alarm_that_format_2_logged_is_not_logged_again(broken):
    events = []
    logged = {json.dumps([alarm.kind, None, None, alarm.row]): True for alarm in broken.alarms}
    log_changes(EventLog(write=events.append), broken, logged_by_id(logged, broken.alarms))
    assert [event["event"] for event in events] == ["incident"]


def test_what_leaves_the_report_is_logged_as_ended(broken):
    events, logged = [], log_changes(EventLog(write=[].append), broken, {})
    assert log_changes(EventLog(write=events.append), se.evaluate(days(0, 5)), logged) == {}
    assert (events[-1]["event"], events[-1]["id"]) == ("incident_ended", broken.incidents[0].id)

"""Health, notifications and acknowledgements in the service, on a clock that the tests set."""

import json
import threading
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from streameval.migration.folder import translated_facts
from streameval.notify import Receivers
from streameval.service.arrivals import Arrivals
from streameval.service.service import Service
from tests.receiver import SECRET, receiver
from tests.render.browser import Tab, chromium
from tests.service.rigs import DAY, START, live, need_serve, predictions, settings_for
from tests.service.test_app import Client


def stretch(number, skill):
    random = np.random.default_rng(number)
    labels = random.random(15_000) < 0.2
    scores = random.normal(size=len(labels)) + skill * labels
    rows = enumerate(zip(scores.tolist(), labels.tolist(), strict=True), number * len(labels))
    return [{"score": s, "label": y, "time": START + n, "segment": "web"} for n, (s, y) in rows]


@pytest.fixture
def there():
    with receiver() as server:
        yield server


@pytest.fixture
def start(tmp_path, there):
    need_serve()

    def start(now=(START,), events=None):
        settings = settings_for(tmp_path / "shop", events, min_change=["scores=inf"])
        receivers = Receivers([f"{there.url}?rto=60"])
        return closing(Service(replace(settings, receivers=receivers, clock=lambda: now[0])))

    return start


def send(service):
    assert service._log_alarms()
    return service.send(service.settings.receivers[0])


def test_messages_outlast_a_restart_and_an_acknowledged_alarm_still_ends(start, there, tmp_path):
    there.status, events = 503, []
    with start(events=events) as service:
        ask = Client(service)
        ask("/v1/predictions", stretch(0, 2.5) + stretch(1, 1.0))
        assert not send(service)
        (incident,) = ask("/v1/report").json()["incidents"]
        id = incident["id"]
        assert "streameval_notification_errors_total 1.0" in ask("/metrics").text
    there.status = 200
    with start() as service:
        ask = Client(service)
        assert send(service)
        assert [message["message"].split()[1] for message in there.messages] == [id]
        assert ask("/v1/alarms/none/acknowledge", "").status_code == 404
        assert ask(f"/v1/alarms/{id}/acknowledge", "", origin="http://a.test").status_code == 403
        answer = ask(f"/v1/alarms/{id}/acknowledge", "").json()
        assert (answer["acknowledged"], answer["active"]) == (True, True)
        metrics = ask("/metrics").text
        place = '{dimension="segment",kind="ranking",model="score",segment="web"} 1.0'
        assert f"streameval_alarm_active{place}" in metrics
        assert f"streameval_alarm_acknowledged{place}" in metrics
        assert 'streameval_active_alarms{kind="ranking"} 2.0' in metrics
        assert 'streameval_health{status="failing"} 1.0' in metrics
    with start() as service:
        ask = Client(service)
        ask("/v1/predictions", stretch(2, 2.5))
        assert send(service)
        (incident,) = ask("/v1/report").json()["incidents"]
        assert (incident["status"], incident["acknowledged"]) == ("recovered", True)
        assert ask(f"/v1/incidents/{id}/accept", "").status_code == 409
    ends = [(message["type"], message["message"].split()[1]) for message in there.messages[1:]]
    assert ends == [("success", id)]
    assert SECRET not in json.dumps(events)
    assert not any(SECRET.encode() in file.read_bytes() for file in (tmp_path / "shop").iterdir())


def test_a_stall_shows_though_no_row_comes_and_a_slow_receiver_holds_up_none(start, there):
    now = [START]

    def kinds(path="/v1/report"):
        return [it["kind"] for it in ask(path).json()["health"]["findings"]]

    with start(now) as service:
        ask = Client(service)
        for hour in range(5):
            now[0] = START + hour * 3_600
            ask("/v1/predictions", predictions(1, hour))
        now[0] += 2 * 3_600
        assert "predictions_stalled" not in kinds()
        now[0] += 2 * 3_600
        assert kinds()[0] == kinds("/v1/report?since=2025-01-06")[0] == "predictions_stalled"
        assert 'finding{kind="predictions_stalled",status="warning"} 1.0' in ask("/metrics").text
    with start(now) as service:
        ask, sender = Client(service), threading.Thread(target=send, args=[service])
        there.may_answer.clear()
        sender.start()
        assert there.is_called.wait(60)
        assert ask("/v1/predictions", predictions(1, 5)).json() == {"rows": 1}
        assert "predictions_stalled" not in kinds()
        there.may_answer.set()
        sender.join()
        assert send(service)
    assert [it["title"] for it in there.messages] == [
        "shop: warning: predictions_stalled",
        "shop: ended: predictions_stalled",
    ]


def test_a_weekly_feed_is_judged_by_its_own_habit():
    arrivals = Arrivals()
    for week in range(8):
        assert arrivals.stall(week * 7 * DAY) is None
        arrivals = arrivals.plus(week * 7 * DAY)
    assert arrivals.stall((49 + 13) * DAY) is None
    assert "for 15 days" in arrivals.stall((49 + 15) * DAY).message


@pytest.mark.parametrize(
    ("pause", "usual", "stall"), [(60, 900, 960), (30 * DAY, 59 * DAY, 61 * DAY)]
)
def test_a_feed_by_the_minute_or_by_the_month_has_a_habit(pause, usual, stall):
    arrivals = Arrivals()
    for number in range(100):
        arrivals = arrivals.plus(number * pause)
    assert arrivals.stall(99 * pause + usual) is None
    assert arrivals.stall(99 * pause + stall).kind == "predictions_stalled"
    assert len(arrivals.gaps) <= 50


def test_the_gaps_of_format_2_are_a_habit():
    stored = {"last": 0, "count": 9, "gaps": [[-2, 60], [-1, 60], [0, 60]]}
    arrivals = Arrivals(**translated_facts({"arrivals": stored}, 2, "state")["arrivals"])
    assert [bool(arrivals.stall(hours * 3_600)) for hours in (2, 3)] == [False, True]


@pytest.mark.slow
def test_the_page_acknowledges_an_alarm_that_was_sent(tmp_path, there):
    with live(tmp_path / "state", "--notify", there.url) as service, chromium() as browser:
        service.post("predictions", json.dumps(stretch(0, 2.5) + stretch(1, 1.0)))
        service.until(lambda: there.messages)
        tab = Tab(browser, f"http://{service.address}/")
        tab.drawn().get_by_role("button", name="Acknowledge").first.click()
        tab.page.get_by_text("Acknowledged, so").first.wait_for()
        assert [each["acknowledged"] for each in service.report()["incidents"]] == [True]
        assert (tab.errors, service.stop()) == ([], 0)

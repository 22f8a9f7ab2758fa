"""What is stored about the feeds: Kafka's position, the label feed's clock, and the arrivals."""

import json
import re
import subprocess
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

import streameval.service
from streameval.service.arrivals import RefusedPosts
from streameval.service.facts import Origin
from streameval.service.ingest import FeedMessage
from streameval.service.service import Service
from tests.needs import need_program
from tests.service.rigs import DAY, START, need_serve, predictions, settings_for
from tests.service.test_app import UNTIL, Client

RULES = str(Path(streameval.service.__file__).with_name("alerts.yml"))


class Running:
    """A service behind its app, by a clock that the test sets."""

    def __init__(self, folder, **options):
        need_serve()
        self.now = START
        self.settings = replace(settings_for(folder, **options), clock=lambda: self.now)
        self.start()

    def start(self):
        self.service = Service(self.settings)
        self.ask = Client(self.service)

    def crash(self):
        self.service._monitor._store.close()
        self.start()

    def close(self):
        self.service.close()

    def metrics(self):
        lines = re.findall(r"^(streameval_.*) (\S+)$", self.ask("/metrics").text, re.MULTILINE)
        return {series: float(value) for series, value in lines}

    def feeds(self):
        rows = self.service.report().result().rows
        return self.service.facts.last_arrivals, (rows.read, rows.labels_read), self.service.refused


def from_kafka(rig, rows, end):
    messages = [FeedMessage.parse("predictions", "", json.dumps(row).encode()) for row in rows]
    delivery = rig.settings.reader.delivery(messages, {("scores", 0): end})
    return replace(delivery, origins={"scores": Origin("cluster", "topic", {"0": end})})


def test_only_the_very_same_delivery_is_a_retry(rig):
    it = rig()
    first = from_kafka(it, predictions(3), 3)
    assert it.monitor.add(first) == {"rows": 3}
    it.crash()
    assert it.monitor.facts.kafka_origins == first.origins
    assert it.monitor.add(first) == {"retry": True}
    assert it.monitor.add(from_kafka(it, predictions(3, first=3), 3)) == {"rows": 3}
    assert it.report()["rows"]["read"] == 6


def test_the_label_clock_is_replayed_in_its_place(rig):
    it = rig(every="1d", maturity="1d", silence="negative")
    it.post("predictions", predictions(3))
    it.monitor.labels_complete_until((START + 2 * DAY) * 10**6)
    it.post("predictions", predictions(3, first=3, start=START + DAY))
    before = it.report()
    assert [period["status"] for period in before["periods"]] == ["mature", "provisional"]
    it.crash()
    assert it.report() == before


def test_an_undated_correction_stands_under_a_declared_clock(rig):
    it = rig()
    it.post("predictions", predictions(3))
    it.monitor.labels_complete_until(START * 10**6)
    it.post("labels", [{"id": "p0", "label": 0}, {"id": "p1", "label": 1}])
    it.post("labels", [{"id": "p1", "label": 0}])
    assert it.report()["overall"]["positives"] == 0


def test_the_advice_on_the_label_clock_can_be_followed(tmp_path):
    with closing(Running(tmp_path, every="1d", maturity="1d", silence="negative")) as it:
        it.ask("/v1/predictions", predictions(3))
        notes = " ".join(it.ask("/v1/report").json()["notes"])
        assert f"POST {UNTIL}" in notes
        assert "--labels-until" not in notes + it.ask("/").text
        for time in ("2025-01-08", START + 2 * DAY):
            answer = it.ask(UNTIL, json.dumps({"time": time}))
            assert answer.json() == {"time": "2025-01-08T00:00:00+00:00"}
        assert it.ask("/v1/report").json()["periods"][0]["status"] == "mature"
        it.crash()
        assert it.ask("/v1/report").json()["periods"][0]["status"] == "mature"


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        ("2025-01-08", 400, "JSON"),
        ('{"until": "2025-01-08"}', 422, '{"time": '),
        ('[{"time": 1}, {"time": 2}]', 422, "one object"),
        ('{"time": true}', 422, "time"),
        ('{"time": "soon"}', 422, "the time 'soon' "),
        ('{"time": "2999-01-01"}', 422, "ahead of this machine's clock"),
    ],
)
def test_a_bad_label_clock_is_refused(tmp_path, body, status, words):
    with closing(Running(tmp_path)) as it:
        answer = it.ask(UNTIL, body)
        assert (answer.status_code, words in answer.json()["error"]) == (status, True)
        assert it.ask("/v1/report").json()["label_clock"] is None


def test_the_state_of_the_feeds(tmp_path):
    with closing(Running(tmp_path)) as it:
        assert it.feeds() == ({}, (0, 0), None)
        it.ask("/v1/predictions", predictions(3))
        it.now += 5
        it.ask("/v1/labels", [{"id": "p0", "label": 1}])
        it.now += 5
        it.ask("/v1/predictions", "{")
        reason = it.ask("/v1/predictions", [{"id": 1, "probability": 1}]).json()["error"]
        feeds = {"predictions": START, "labels": START + 5}, (3, 1)
        expected = *feeds, RefusedPosts(2, START + 10, "/v1/predictions", 422, reason)
        assert it.feeds() == expected
        it.service.kept_refused()
        it.crash()
        assert it.feeds() == expected
        assert it.metrics()["streameval_last_row_timestamp_seconds"] == START + 5
        it.ask("/v1/predictions", [predictions(1, first=3)[0] | {"label": 0}])
        assert it.service.facts.last_arrivals["labels"] == START + 10


def test_no_counter_falls(tmp_path):
    late = 'streameval_rejected_rows_total{kind="labels",reason="too_late"}'
    refused, seen = 'streameval_refused_requests_total{status="400"}', []

    def scrape():
        seen.append({name: n for name, n in it.metrics().items() if "_total" in name})
        return (
            seen[-1][late],
            seen[-1][refused],
            it.ask("/v1/report").json()["rows"]["labels_too_late"],
        )

    with closing(Running(tmp_path, retention="1d")) as it:
        it.ask("/v1/predictions", predictions(3))
        it.ask("/v1/labels", [{"id": "p0", "label": 1, "label_time": START + 2 * DAY}])
        it.ask("/v1/labels", "{")
        assert scrape() == (1, 1, 1)
        it.ask("/v1/predictions", predictions(2, first=5, start=START + 2 * DAY - 3_600))
        it.ask("/v1/predictions", predictions(1, start=START + 2 * DAY - 60))  # p0 again
        assert scrape() == (1, 1, 0)
        it.crash()
        assert scrape() == (1, 1, 0)
        it.ask("/v1/labels", [{"id": "p5", "label": 1, "label_time": START + 4 * DAY}])
        it.ask("/v1/labels", "{")
        it.close()
        it.start()
        assert scrape() == (2, 2, 1)
    for name in seen[0]:
        assert [counters[name] for counters in seen] == sorted(counters[name] for counters in seen)


@pytest.mark.parametrize(
    ("last_days", "firing"),
    [
        ({"predictions": 9, "labels": 9}, []),
        ({"predictions": 9, "labels": -1}, ["LabelsStalled", "LabelsStopped"]),
        ({"predictions": 9, "labels": 1}, ["LabelsStalled", "LabelsStopped"]),
        ({"predictions": 1, "labels": 9}, ["PredictionsStopped"]),
    ],
    ids=["healthy", "no label ever", "labels stop", "predictions stop"],
)
@pytest.mark.slow
def test_the_rules_fire_on_the_services_own_metrics(tmp_path, last_days, firing):
    """Six days and a crash. Each scrape of the last day is played to promtool as 10 minutes."""
    promtool, scrapes = need_program("promtool"), []
    with closing(Running(tmp_path / "state", every="1d")) as it:
        for step, day in enumerate([*range(6), *[6] * 9]):
            it.now = START + day * DAY + step * 600
            rows = {
                "predictions": predictions(1, first=step, start=it.now - step * 60),
                "labels": [{"id": f"p{step}", "label": step % 2, "label_time": it.now}],
            }
            for kind in (kind for kind, last in last_days.items() if day <= last):
                assert it.ask(f"/v1/{kind}", rows[kind]).status_code == 200
            if day == 5:
                it.crash()
            if day == 6:
                scrapes += [it.metrics()] * 10
    series = [
        {"series": name, "values": " ".join(str(scrape[name]) for scrape in scrapes)}
        for name in scrapes[0]
        if re.search("rows_total|label_lag|silence|kafka", name)
    ]
    check = {
        "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
        "eval_time": "89m",
        "exp_samples": [{"labels": f'{{alertname="{name}"}}', "value": 1} for name in firing],
    }
    case = {"interval": "1m", "input_series": series, "promql_expr_test": [check]}
    (tmp_path / "case.yml").write_text(json.dumps({"rule_files": [RULES], "tests": [case]}))
    subprocess.run([promtool, "test", "rules", tmp_path / "case.yml"], check=True)

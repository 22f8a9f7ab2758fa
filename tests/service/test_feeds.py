"""What is stored about the feeds: Kafka's position, the label feed's clock, and the arrivals."""

import json
from dataclasses import replace

from streameval.service.ingest import Message, Origin
from tests.service.rigs import DAY, START, predictions


def from_kafka(rig, rows, end):
    messages = [Message.parse("predictions", "", json.dumps(row).encode()) for row in rows]
    delivery = rig.settings.reader.delivery(messages, {("scores", 0): end})
    return replace(delivery, origins={"scores": Origin("cluster", "topic", {"0": end})})


def test_only_the_very_same_delivery_is_a_retry(rig):
    it = rig()
    first = from_kafka(it, predictions(3), 3)
    assert it.monitor.add(first) == {"rows": 3}
    it.crash()
    assert it.monitor.origins() == first.origins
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

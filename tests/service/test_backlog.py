"""The order in which the messages of Kafka's partitions are stored."""

from streameval.evaluation.times import HOUR
from streameval.service.backlog import Backlog, merge
from streameval.service.ingest import FeedMessage


def lane(hours, drained):
    message = FeedMessage("predictions", "", b"", {})
    held = [(h * HOUR, offset, message._replace(place=h)) for offset, h in enumerate(hours)]
    made = Backlog(is_drained=drained)
    made.held.extend(held)
    return made


def merged(*lanes):
    return [m.place for m in merge([(("t", n), backlog) for n, backlog in enumerate(lanes)], 99)[0]]


def test_a_partition_that_lags_is_waited_for():
    assert merged(lane([1, 5, 9], True), lane([], False)) == []
    assert merged(lane([1, 5, 9], True), lane([2, 6, 7], False)) == [1, 2, 5, 6]
    assert merged(lane([1, 5, 9], True), lane([2, 6, 7], True)) == [1, 2, 5, 6, 7, 9]


def test_an_absurd_time_does_not_hold_up_its_partition():
    assert merged(lane([1, 10**6, 3, 5], True), lane([2, 4], True)) == [1, 2, 10**6, 3, 4, 5]

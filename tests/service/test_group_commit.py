"""Posts that share a write get the answers, and leave the state, that they would alone."""

import json
import random
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import pytest

from streameval.service.durable import StorageError
from tests.service.rigs import DAY, START, assert_alike, live, predictions

OPTIONS = {"retention": "2d", "silence": "negative", "every": "1d", "trace": 1000}


def parsed(service, kind, records, key=None):
    return service.settings.reader.parse(kind, json.dumps(records).encode(), key)


def outcome(answer):
    return (type(answer), str(answer)) if isinstance(answer, Exception) else answer


def odd_post(rng, kind, number):
    time = START + number * 1_500
    if kind == "labels":
        row = {"id": f"p{rng.randrange(number + 9)}", "label": 1, "label_time": time}
        odd = [{"label": "what"}, {"label_time": time + 3 * DAY}, {"label_time": START - 9 * DAY}]
    else:
        row = {"id": f"p{number}", "score": rng.random(), "time": time}
        odd = [{"score": "high"}, {"id": f"p{number - 1}"}, {"time": time - 3 * DAY}]
        odd += [{"time": time + 200 * DAY}] * (number % 16 == 3)
    return [row | (rng.choice(odd) if rng.random() < 0.15 else {})]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_each_post_is_answered_as_it_would_be_alone(rig, seed):
    rng, together, apart = random.Random(seed), rig(**OPTIONS), rig(**OPTIONS)
    seen = set()
    for first in range(0, 160, 8):
        kind = "labels" if first % 24 == 16 else "predictions"
        bodies = [odd_post(rng, kind, number) for number in range(first, first + 8)]
        posts = [parsed(apart, kind, body) for body in [*bodies, *bodies[: first % 16 // 8]]]
        expected = [outcome(apart.monitor.add_posts([post])[0]) for post in posts]
        answers = list(map(outcome, together.monitor.add_posts(posts)))
        for answer in (*answers, *expected):
            if kind == "predictions" and isinstance(answer, dict):
                answer.pop(
                    "labels_orphaned", None
                )  # earlier labels, whichever post ends their wait
        assert answers == expected
        seen.update(*(it for it in answers if isinstance(it, dict)))
    together.crash()
    assert_alike(together.report(), apart.report())
    assert {"retry", "repeated", "too_late"} <= seen


def test_posts_that_wait_together_make_one_batch_and_each_keeps_its_receipt(rig):
    service = rig()
    service.post("predictions", predictions(2))
    rows = predictions(16, first=2)
    posts = [parsed(service, "predictions", [row]) for row in rows]
    assert service.monitor.add_posts(posts) == [{"rows": 1}] * 16
    service.crash()
    assert [len(entry.rows) for entry in service.monitor._store.entries()] == [2, 16]
    assert service.post("predictions", [rows[5]]) == {"rows": 1, "retry": True}


def test_two_posts_do_not_confirm_each_others_absurd_time(rig):
    service = rig()
    service.post("predictions", predictions(2))
    rows = [row | {"time": START + 200 * DAY} for row in predictions(2, first=2)]
    answers = service.monitor.add_posts([parsed(service, "predictions", [row]) for row in rows])
    assert all("do not bear it out" in str(answer) for answer in answers)


def test_a_failed_write_fails_every_post_that_shared_it(rig, monkeypatch):
    def fail():
        raise sqlite3.OperationalError("disk is full")

    service = rig()
    service.post("predictions", predictions(2))
    posts = [parsed(service, "predictions", [row]) for row in predictions(3, first=2)]
    with monkeypatch.context() as patch:
        patch.setattr(service.monitor._store, "commit", fail)
        assert [type(it) for it in service.monitor.add_posts(posts)] == [StorageError] * 3
    assert service.report()["rows"]["read"] == 2


@pytest.mark.slow
def test_what_many_clients_were_told_is_stored_outlasts_a_kill(tmp_path):
    rows = [
        row | {"score": "bad"} if n % 50 == 7 else row for n, row in enumerate(predictions(400))
    ]
    with live(tmp_path) as service, ThreadPoolExecutor(16) as clients:
        bodies = map(json.dumps, rows)
        answers = clients.map(lambda it: service.request("POST", "/v1/predictions", it), bodies)
        assert [status for status, _ in answers] == [
            422 if n % 50 == 7 else 200 for n in range(400)
        ]
    with live(tmp_path) as service:
        assert service.report()["rows"]["pending"] == 392

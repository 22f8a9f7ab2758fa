"""What the service puts on its page. How a browser treats that is in tests/render."""

import html
import json
import re
from contextlib import closing

import pytest

from streameval.service.examples import examples
from streameval.service.ingest import FeedMessage
from tests.render.streams import columns
from tests.service.rigs import DAY, predictions
from tests.service.test_feeds import Running


def words(service, address="/"):
    page = re.sub(r"<(script|style).*?</\1>", "", service.ask(address).text, flags=re.S)
    return html.unescape(" ".join(re.sub(r"<.*?>", " ", page, flags=re.S).split()))


def signals(service):
    bar = re.search(r'id="signals">(.*?)</div>', service.ask("/").text, re.S)[1]
    return re.findall(r'class="(\w+)".*?>(.*?)<', bar)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"id": ""},
        {"label": "", "silence": "negative"},
        {"id": "ref", "id_format": "number", "score": ["model.old", "new"], "label": "fraud"},
        {"time": "at", "label_time": "seen", "time_format": "%d.%m.%Y %Hh%M", "timezone": "CET"},
        {"time": "at", "time_format": "ms", "decimal": "comma"},
        {"time": "at", "time_format": "excel"},
        {"time": "at", "time_format": "day-first"},
        {"positive": ["fraud"], "negative": ["fine"], "predicted_class": "said"},
        {"cost_fn": "amount", "weight": "w", "decision": "did", "entity": "card"},
        {"segment": ["shop", "amount:10,100"], "model_version": "version"},
    ],
    ids=json.dumps,
)
def test_the_examples_suit_the_options(tmp_path, options):
    with closing(Running(tmp_path, **options)) as it:
        for kind, record in examples(it.settings).items():
            assert it.ask(f"/v1/{kind}", [record]).json() == {"rows": 1}
        assert it.ask("/v1/report").json()["overall"]["positives"] == 1
        assert "curl" not in words(it)


def test_a_refusal_shows_at_once_and_is_a_warning_until_it_is_dismissed(tmp_path):
    with closing(Running(tmp_path)) as it:
        it.ask("/v1/predictions", predictions(3))
        assert "refused" not in words(it)
        reason = it.ask("/v1/labels", [{"id": "p0", "fraud": 1}]).json()["error"]
        assert f"/v1/labels 1 second ago, and got status 422: {reason}" in words(it)
        for path, status in (("/predictions", 404), ("/", 405)):
            assert it.ask(path, predictions(1)).status_code == status
            assert f"went to {path} 1 second ago, and got status {status}" in words(it)
        assert it.ask("/favicon.ico").status_code == 404
        assert signals(it)[2:] == [("caution", "3 posts refused")]
        it.now += 3_600
        it.crash()
        assert signals(it)[2:] == [("caution", "3 posts refused")]
        assert "went to / 1 hour ago" in words(it)
        assert it.ask("/v1/refused/acknowledge", "").status_code == 200
        it.crash()
        assert "refused" not in words(it)


def test_a_pipe_of_bad_records_shows_why(tmp_path):
    with closing(Running(tmp_path)) as it:
        line = FeedMessage.parse("predictions", "line 1", b'{"id": 1, "probability": 0.5}')
        it.service.deliver(it.settings.reader.delivery([line]))
        reason = it.ask("/v1/rejected").json()[0]["reason"]
        for expected in ("Waiting for predictions", "1 record set aside", f"line 1: {reason}"):
            assert expected in words(it)


def test_a_silence_that_is_unusual_is_an_alarm(tmp_path):
    with closing(Running(tmp_path, every="1d", silence="negative")) as it:
        for day in range(20):
            it.ask("/v1/predictions", predictions(2, first=2 * day, start=it.now - 3_600))
            if day < 8:
                it.ask("/v1/labels", [{"id": f"p{2 * day}", "label": 1, "label_time": it.now}])
            it.now += DAY
        expected = [("caution", "No prediction for 1 day"), ("alarm", "No label for 13 days")]
        assert signals(it) == expected
        it.now += 3 * DAY
        assert signals(it)[0] == ("alarm", "No prediction for 4 days")
        assert words(it).startswith("◐ Warning · Model report")


def test_a_range_of_old_periods_is_not_taken_for_now(tmp_path):
    def story(address):
        return re.search("How it does now.*What changed", words(it, address))[0]

    with closing(Running(tmp_path, every="1d")) as it:
        rows = columns()
        it.now += 100 * DAY
        table = zip(*(rows[name].tolist() for name in ("score", "label", "time")), strict=True)
        it.ask("/v1/predictions", [{"score": s, "label": y, "time": t} for s, y, t in table])
        assert "the rows since 16 Mar 2025" in story("/")
        assert story("/?from=2025-03-04&to=2025-03-10") == story("/")


@pytest.mark.parametrize(
    ("query", "reason"),
    [
        *((f"threshold={text}", "is not a number") for text in ("high", "nan", "")),
        ("from=soon", "'soon' is not a time"),
        ("from=2025-02&to=2025-01", "must end after it begins"),
        ("form=2025-02", "'form' is no parameter of this route, which takes from, to, threshold"),
    ],
)
def test_a_refused_address_gives_the_plain_page_with_the_reason(tmp_path, query, reason):
    with closing(Running(tmp_path, every="1d")) as it:
        it.ask("/v1/predictions", predictions(3))
        assert it.ask(f"/?{query}").status_code == 400
        assert reason in words(it, f"/?{query}")
        assert "How it does now" in words(it, f"/?{query}")


@pytest.mark.parametrize(
    ("address", "body", "reason"),
    [
        ("/v1/mistakes?channel=app", None, "takes since, incident, where=NAME=VALUE"),
        ("/v1/mistakes?where=channel=app", None, "'channel=app' names no segment"),
        ("/v1/mistakes?incident=abc", None, "'abc' names no incident"),
        ("/v1/report?since=2025-01&since=2025-02", None, "'since' is given twice"),
        ("/metrics?view=mature", None, "which takes none"),
        ("/v1/predictions?dry_run=1", predictions(1), "'dry_run' is no parameter"),
    ],
)
def test_a_parameter_that_means_nothing_is_refused(tmp_path, address, body, reason):
    with closing(Running(tmp_path)) as it:
        answer = it.ask(address, body)
        assert (answer.status_code, reason in answer.json()["error"]) == (400, True)
        assert it.ask.rows_read() == 0


def test_a_month_stands_for_its_first_day(tmp_path):
    with closing(Running(tmp_path, every="1d")) as it:
        it.now += 100 * DAY
        it.ask(
            "/v1/predictions",
            [{"id": day, "score": 1, "time": f"2025-{day}"} for day in ("01-30", "02-02")],
        )
        periods = it.ask("/v1/report?from=2025-02").json()["periods"]
        assert [period["start_time"][5:10] for period in periods] == ["02-01", "02-02"]

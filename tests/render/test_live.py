"""The live page in a browser, against a service whose clock the test sets."""

import csv
import json
import socket
import subprocess
import threading
from contextlib import ExitStack, closing
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest

from streameval.monitoring.reporting.health import predictions_stalled
from streameval.report.report import Health
from streameval.service.access import Access
from streameval.service.app import create_app
from streameval.service.durable import StorageError
from streameval.service.service import Service
from tests.needs import need_module, need_program
from tests.render.streams import (
    MARKUP,
    alarm,
    broken_rows,
    columns,
    incident,
    mistaken,
    with_alarms,
)
from tests.service.rigs import DAY, TOKEN, predictions
from tests.service.test_feeds import Running

PRICED = {"every": "1d", "cost_fp": "5", "cost_fn": "amount"}


class Served(Running):
    """It listens on loopback too, at the same address after a crash."""

    def __init__(self, folder, token=None, **options):
        self.access = Access(token=token)
        super().__init__(folder, **options)
        self.now += 100 * DAY
        listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        uvicorn = need_module("uvicorn")
        options = {"interface": "asgi3", "lifespan": "off", "log_level": "error"}
        self.server = uvicorn.Server(uvicorn.Config(lambda *call: self.app(*call), **options))
        self.thread = threading.Thread(target=self.server.run, args=([listener],), daemon=True)
        self.thread.start()

    def start(self):
        self.service = Service(self.settings)
        self.app, self.ask = create_app(self.service, self.access), self.request

    def request(self, path, body=None):
        return need_module("httpx").request(
            "GET" if body is None else "POST",
            self.address + path[1:],
            content=json.dumps(body) if isinstance(body, list) else body,
            headers={"Authorization": f"Bearer {self.access.token}"},
            trust_env=False, timeout=120,
        )  # fmt: skip

    def send(self, rows, part=slice(None)):
        values = zip(*(column[part].tolist() for column in rows.values()), strict=True)
        records = [dict(zip(rows, row, strict=True)) for row in values]
        assert self.ask("/v1/predictions", records).status_code == 200

    def stop_listening(self):
        self.server.should_exit = True
        self.thread.join()

    def close(self):
        self.stop_listening()
        super().close()


@pytest.fixture
def serve(tab, tmp_path):
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(closing(Served(tmp_path, **options)))
        tab.page.goto("about:blank")


def refresh(page):
    """What the page does every few seconds."""
    page.evaluate("refresh()")


def signals(page):
    refresh(page)
    return page.evaluate("all('#signals > *').map(it => `${it.className}: ${it.textContent}`)")


def drag_across(page, chart):
    area = page.locator(f"#chart-{chart} .nsewdrag").first
    area.evaluate("it => it.scrollIntoView({block: 'center'})")
    box = area.bounding_box()
    start, end = (
        (box["x"] + it * box["width"], box["y"] + it * box["height"]) for it in (0.3, 0.7)
    )
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=2)
    page.mouse.up()
    page.wait_for_selector(".zoombox", state="detached")


def ranges(page, chart):
    script = "({_fullLayout: it}) => [it.xaxis.range, it.yaxis.range]"
    return page.locator(f"#chart-{chart}").evaluate(script)


def hidden(page, chart):
    script = "it => it.data.filter(t => t.visible === 'legendonly').map(t => t.name)"
    return page.locator(f"#chart-{chart}").evaluate(script)


def hide(page, chart, name):
    page.locator(f"#chart-{chart} .traces", has_text=name).locator(".legendtoggle").click()
    page.wait_for_selector(f"#chart-{chart} .traces[style*='opacity: 0.5']")


def test_a_new_service_says_how_to_post_and_why_it_refused(tab, serve, monkeypatch):
    service, curl = serve(token=TOKEN, score=["it's"], **PRICED), need_program("curl")
    page = tab.go(f"{service.address}#token={TOKEN}").drawn()
    assert page.inner_text("main h1") == "Waiting for predictions"
    assert "n/a" not in page.inner_text("main")
    assert signals(page) == ["plain: No prediction yet", "plain: No label yet"]

    service.ask("/v1/predictions", [{"id": 1, "it's": MARKUP[0], "amount": 1}])
    assert signals(page)[2:] == ["caution: 1 post refused"]
    assert "/v1/predictions 1 second ago, and got status 422" in page.inner_text("#refused")
    assert "<b>bold</b>" in page.inner_text("#refused samp")
    page.click("#refused button")
    page.wait_for_selector("#refused", state="detached")

    monkeypatch.setenv("STREAMEVAL_TOKEN", TOKEN)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for kind in ("predictions", "labels"):
        page.click(f"#post-{kind} + button")
        line = page.evaluate("getSelection().toString()")
        assert line.startswith(f"curl '{service.address}v1/{kind}' ")
        answer = subprocess.check_output(line.replace("curl", f"{curl} -s", 1), shell=True)
        assert json.loads(answer) == {"rows": 1}
        refresh(page)
        assert page.locator(f"#post-{kind}").count() == 0
    assert page.locator(".finding").count() == 4
    assert service.ask("/v1/report").json()["rows"]["labels_matched"] == 1


def test_each_feeds_silence_shows_after_a_restart_and_when_scrolled(tab, serve):
    service = serve(**PRICED)
    service.send(columns(300) | {"id": np.arange(300)})
    page = tab.go(service.address).drawn()
    service.now += 5
    assert signals(page) == [f"good: Last {it} 5 s ago" for it in ("prediction", "label")]
    service.now += 7_300
    service.crash()
    assert signals(page) == ["caution: No prediction for 2 hours", "plain: No label for 2 hours"]
    service.ask("/v1/labels", [{"id": 0, "label": 1}])
    assert signals(page) == ["caution: No prediction for 2 hours", "good: Last label 0 s ago"]
    service.now += 3 * DAY
    service.ask(
        "/v1/predictions", [{"id": "b", "score": 1, "amount": 1, "time": service.now - 40 * DAY}]
    )
    assert signals(page)[0] == "good: Last prediction 0 s ago"
    assert signals(page)[1].endswith(": No label for 3 days")

    page.locator("#chart-calibration").evaluate("it => it.scrollIntoView()")
    bar, controls = (page.locator(it).bounding_box() for it in ("#bar", ".controls"))
    assert (bar["y"], page.evaluate("scrollY") > 500) == (0, True)
    assert controls["y"] >= bar["height"] - 1

    service.stop_listening()
    refresh(page)
    assert page.text_content("#status.alarm").startswith("Stale: the service does not answer")
    assert page.title().startswith("Stale")
    assert page.is_hidden("#signals > :first-child")
    assert page.locator(".finding").count() == 4


def test_a_refresh_keeps_zooms_hidden_lines_the_threshold_and_the_place(tab, serve):
    service, rows = serve(**PRICED, window="5d"), columns(4_000)
    service.send(rows, slice(3_000))
    page = tab.go(service.address).drawn()
    page.click("#log-view")
    page.click("#table-periods summary")
    zoomed = {}
    for chart in ("auc", "roc", "costs", "scores"):
        whole = ranges(page, chart)
        drag_across(page, chart)
        zoomed[chart] = ranges(page, chart)
        assert zoomed[chart][0] != whole[0]
    lines = {"auc": "Per period", "roc": "AUC 0.", "pr": "Chance"}
    for chart, name in lines.items():
        hide(page, chart, name)
    names = hidden(page, "roc")
    page.fill("#slider", "150")
    threshold = page.text_content("[data-readout=threshold]")
    page.locator("#chart-costs").scroll_into_view_if_needed()
    top = page.locator("#chart-costs").bounding_box()["y"]

    service.send(rows, slice(3_000, None))
    service.ask("/v1/labels", "{")  # which puts a card above everything
    refresh(page)
    assert "4,000" in page.text_content("header .lead")
    assert page.locator("#chart-costs").bounding_box()["y"] == pytest.approx(top, abs=2)
    assert page.locator("#table-periods[open], #log-view[aria-pressed=true]").count() == 2
    assert page.evaluate("document.activeElement.id") == "slider"
    assert page.text_content("[data-readout=threshold]") == threshold
    flagged = rows["score"] >= float(threshold)
    assert page.text_content("[data-readout=fp]") == f"{(flagged & ~rows['label']).sum():,}"
    assert ranges(page, "volume")[0] == zoomed.pop("auc")[0]
    assert {chart: ranges(page, chart) for chart in zoomed} == zoomed
    assert hidden(page, "roc") != names  # the name holds a figure
    for chart, name in lines.items():
        assert [it.startswith(name) for it in hidden(page, chart)] == [True]

    page.locator("#chart-scores .nsewdrag").first.dblclick(force=True)
    page.wait_for_function(
        "it => byId('chart-scores').layout.xaxis.range[0] < it", arg=zoomed["scores"][0][0]
    )
    assert ranges(page, "costs") == zoomed["costs"]
    assert tab.errors == []
    assert all(url.removeprefix("blob:").startswith(service.address) for url in tab.requests)


def test_the_title_of_a_hidden_tab_tells_of_an_alarm(tab, serve, monkeypatch):
    service, rows = serve(), columns(1_500)
    service.send(rows, slice(1_400))
    page = tab.go(service.address).drawn()
    assert page.title() == "Model report: score"
    report = with_alarms(service.service._monitor.report(), [alarm()], incident(alarm()))
    monkeypatch.setattr(service.service._monitor, "report", lambda *_: report)
    service.send(rows, slice(1_400, None))
    page.evaluate("Object.defineProperty(document, 'hidden', {value: true}) && 0")
    refresh(page)
    assert page.title() == "▲ Failing, with 1 open incident · Model report: score"


def test_a_bad_token_is_refused_and_asked_for_again(tab, serve):
    token = "open+sesame%zz-0123456789"
    service = serve(token=token)
    service.ask("/v1/predictions", predictions(3))
    page = tab.go(service.address).page
    assert page.is_hidden("#token-refused")

    def is_refused():
        page.wait_for_selector("#token-refused:has-text('Refused')")
        return page.locator(".finding").count() == 0

    for wrong in ("mistyped", f"“{token}”", "пароль", " ", "x" * 70_000):
        assert page.evaluate("document.activeElement.id") == "token"
        page.fill("#token", wrong)
        page.keyboard.press("Enter")
        assert is_refused()
    for wrong in ("%zz", "%D0%BF"):
        tab.go(f"{service.address}#token={wrong}")
        assert is_refused()
    page.keyboard.type(f"{token}\n")
    assert tab.drawn().locator(".finding").count() == 4
    page.reload()
    assert tab.drawn().is_hidden("#sign-in")
    assert not any("sesame" in url for url in tab.requests)


def test_a_link_keeps_its_range_and_drops_its_token(tab, serve):
    service, rows = serve(token="open+sesame-0123456789", every="1d"), columns(1_000)
    service.send(rows, slice(900))
    address = f"{service.address}?from=2025-03-05&to=2025-03-08"
    page = tab.go(f"{address}#token=open%2Bsesame-0123456789").drawn()
    service.send(rows, slice(900, None))
    page.fill("#slider", "300")
    refresh(page)
    assert (page.url, "1,000" in page.text_content("header .lead")) == (address, True)
    days = page.locator("#table-periods tbody th").all_text_contents()
    assert sorted(days) == ["2025-03-05", "2025-03-06", "2025-03-07"]
    page.evaluate("history.replaceState(null, '', '?from=soon')")
    refresh(page)
    assert "'soon' is not a time" in page.text_content("#address")


def open_incident(tab, serve, **options):
    """The page of a service with a token and an open incident, its rows, and that incident."""
    service, rows = serve(token=TOKEN, segment="channel", **PRICED | options), broken_rows("a&b=é")
    service.send(rows)
    (found,) = service.ask("/v1/report").json()["incidents"]
    return tab.go(f"{service.address}#token={TOKEN}").drawn(), service, rows, found


def downloaded_ids(page, label):
    if page.context.browser.browser_type.name == "firefox":
        pytest.skip("Firefox ESR saves the file, but tells Playwright of no download")
    with page.expect_download() as download:
        page.click(f".incident button:has-text('{label}')")
    lines = Path(download.value.path()).read_text(encoding="utf-8").splitlines()
    return [row["id"] for row in csv.DictReader(lines)]


def test_a_card_downloads_its_rows_and_a_slices_with_the_token(tab, serve):
    page, _, rows, found = open_incident(tab, serve)
    during = rows["time"] >= datetime.fromisoformat(found["onset_time"]).timestamp()
    assert (page.locator(".incident").count(), page.is_hidden(".incident li >> nth=0")) == (1, True)
    assert downloaded_ids(page, "All its mistakes") == mistaken(rows, during)
    in_slice = mistaken(rows, during & (rows["channel"] == "a&b=é"))
    assert downloaded_ids(page, "channel a&b=é") == in_slice
    assert len(in_slice) > 100
    assert not any(TOKEN in url.partition("#")[0] for url in tab.requests)


def test_a_card_says_that_some_of_its_rows_are_past_the_retention(tab, serve):
    page, _, rows, _ = open_incident(tab, serve, retention="5d")
    assert "Rows are kept for 5 days" in page.inner_text(".incident")
    is_kept = rows["time"] >= rows["time"][-1] - 5 * DAY
    assert downloaded_ids(page, "All its mistakes") == mistaken(rows, is_kept)
    refresh(page)
    assert "lacks some mistakes, as the rows before 2025-04-06" in page.inner_text("output.caution")


def test_an_incident_is_acknowledged_and_accepted_and_a_failure_stays(tab, serve, monkeypatch):
    page, service, _, _ = open_incident(tab, serve)

    def fail(_):
        raise StorageError("the disk is full")

    with monkeypatch.context() as patch:
        patch.setattr(service.service, "acknowledge", fail)
        page.click("button:text('Acknowledge')")
        page.wait_for_selector("output.alarm")
    refresh(page)
    assert page.inner_text(".incident output") == "Acknowledge: failed, as the disk is full."
    page.click("button:text('Acknowledge')")
    page.wait_for_selector(".incident output:empty", state="attached")
    assert "Acknowledged, so only" in page.inner_text(".incident")
    assert page.locator("#refused").count() == 0  # no row was lost

    for answer, status in (("dismiss", "open"), ("accept", "accepted")):
        page.once("dialog", lambda dialog, answer=answer: getattr(dialog, answer)())
        page.click("button:text('Accept as')")
        page.wait_for_selector(f".incident .pill:has-text('{status}')")
        (found,) = service.ask("/v1/report").json()["incidents"]
        assert (found["status"], found["acknowledged"]) == (status, True)


def test_nothing_moves_when_a_section_comes_or_goes(tab, serve, monkeypatch):
    service = serve(**PRICED)
    service.send(columns(3_000, days=60))
    calm = replace(service.service._monitor.report(), health=Health("ok"))
    warned = replace(calm, health=Health.of([predictions_stalled(10**12)]))
    troubled = with_alarms(warned, [alarm()], incident(alarm()))

    def show(report):
        monkeypatch.setattr(service.service._monitor, "report", lambda *_: report)
        service.ask("/v1/predictions", [])
        refresh(page)

    page = tab.go(service.address).drawn()
    show(calm)
    page.click("#table-periods summary")
    page.focus("#slider")
    table = page.locator("#table-periods .scroll")
    table.evaluate("it => { it.scrollTop = 200; it.scrollIntoView({block: 'center'}) }")
    place = "it => [it.scrollTop, it.getBoundingClientRect().top, document.activeElement.id]"
    top = table.evaluate(place)[1]
    for report, sections in ((troubled, 2), (calm, 0), (troubled, 2)):
        show(report)
        assert page.locator("#health, #alarms").count() == sections
        assert table.evaluate(place) == [200, pytest.approx(top, abs=2), "slider"]


def test_the_date_control_chooses_whole_days(tab, serve):
    service = serve(every="1d")
    service.send(columns(1_000))
    page = tab.go(f"{service.address}?from=2025-03&to=2025-03-21").drawn()
    inputs = page.locator("#range input").all()
    assert [box.input_value() for box in inputs] == ["2025-03-01", "2025-03-20"]

    def days_after(button, *dates):
        for box, date in zip(inputs, dates, strict=False):
            box.fill(date)
        page.click(f"#range button:text('{button}')")
        refresh(page)
        return sorted(page.locator("#table-periods tbody th").all_text_contents())

    assert days_after("Show", "2025-03-05", "2025-03-06") == ["2025-03-05", "2025-03-06"]
    assert page.url == f"{service.address}?from=2025-03-05&to=2025-03-07"
    assert days_after("Show", "2024-01-01", "2024-01-31") == []
    assert "too few periods" in page.inner_text("#timeline")
    assert (len(days_after("Newest")), page.url) == (20, service.address)
    assert tab.errors == []


def test_the_title_tells_of_a_service_that_hangs(tab, serve):
    service = serve()
    service.send(columns(300))
    page = tab.go(service.address).drawn()
    refresh(page)
    hang = threading.Event()
    service.service._reader.submit(hang.wait, 60)
    try:
        page.evaluate("Object.defineProperty(document, 'hidden', {value: true}) && refresh() && 0")
        page.evaluate("() => { const now = Date.now; Date.now = () => now() + STALE_MS }")
        page.wait_for_function("() => document.title.startsWith('Stale')")
    finally:
        hang.set()
    page.wait_for_function("() => !document.title.startsWith('Stale')")

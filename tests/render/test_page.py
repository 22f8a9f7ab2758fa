import re
import subprocess
from dataclasses import replace
from datetime import timedelta
from functools import cache

import pytest

import streameval as se
from streameval import render
from streameval.render import tables
from streameval.render.page import live_body, live_page
from streameval.report.parts import Part, Segments
from tests.needs import need_program
from tests.render.browser import Tab
from tests.render.streams import (
    AWKWARD,
    COST,
    MARKUP,
    columns,
    full,
    full_rows,
    marked_up,
    notes_of,
    report_of,
    with_names,
)

ON_THRESHOLD = ("roc", "pr", "costs", "scores", "calibration")


@pytest.fixture(scope="module")
def file_of(tmp_path_factory):
    @cache
    def write(make):
        path = tmp_path_factory.mktemp("page") / "report.html"
        path.write_text(render.html(make()), encoding="utf-8")
        return path.as_uri()

    return write


@pytest.fixture
def visit(tab, file_of):
    """Opens a report from a file, unless it is open, and holds it to no error and no request."""

    def open_page(make, width=1280, color_scheme="light"):
        if tab.page.url != file_of(make):
            tab.go("about:blank")
            tab.page.set_viewport_size({"width": width, "height": 900})
            if tab.has_themes:
                tab.page.emulate_media(color_scheme=color_scheme)
            tab.go(file_of(make))
        return tab.drawn()

    yield open_page
    assert (tab.errors, tab.requests[1:]) == ([], [])


def readout(page, name):
    return page.locator(f"[data-readout={name}]").first.text_content().replace(",", "")


def marker(page, chart):
    """Where the marker stands, once the next frame has been drawn."""
    page.evaluate("new Promise(requestAnimationFrame)")
    return page.evaluate(
        "id => { const t = byId(id).data.at(-1); return [t.x[0], t.y[0]] }", f"chart-{chart}"
    )


def overflows(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")


def test_every_chart_is_drawn_and_the_timeline_zooms_as_one(visit):
    page = visit(full)
    charts = page.locator(".chart").all()
    assert len(charts) == 12
    assert all(chart.locator(".trace path").count() for chart in charts)
    first_noon = page.evaluate("byId('chart-volume').calcdata[0][0].p")
    assert first_noon == 1000 * (full().periods[0].start_time + timedelta(hours=12)).timestamp()

    def stretch():
        return page.evaluate("byId('chart-volume').layout.xaxis.range")

    charts[0].scroll_into_view_if_needed()
    whole, box = stretch(), charts[0].bounding_box()
    page.mouse.move(box["x"] + 300, box["y"] + 100)
    page.mouse.down()
    page.mouse.move(box["x"] + 600, box["y"] + 100, steps=3)
    page.mouse.up()
    page.wait_for_selector("#reset-zoom:enabled")
    assert whole[0] < stretch()[0] < stretch()[1] < whole[1]
    page.click("#reset-zoom")
    assert stretch() == whole


def test_the_slider_shows_true_counts_and_moves_every_marker(visit):
    rows = full_rows()
    y, score = rows["label"], rows["score"]["old"]
    page = visit(full)
    assert readout(page, "threshold") == "0.5"
    seen = {chart: set() for chart in ON_THRESHOLD}
    for stop in ("150", "400", "600"):
        page.fill("#slider", stop)
        flag = score >= float(readout(page, "threshold"))
        counts = [(y & flag).sum(), (~y & flag).sum(), (y & ~flag).sum(), (~y & ~flag).sum()]
        assert [int(readout(page, cell)) for cell in ("tp", "fp", "fn", "tn")] == counts
        cost = 5 * counts[1] + rows["amount"][y & ~flag].sum()
        assert readout(page, "total_cost") == f"{cost:.2f}"
        assert marker(page, "roc") == pytest.approx([flag[~y].mean(), flag[y].mean()], abs=1e-6)
        assert marker(page, "pr") == pytest.approx([flag[y].mean(), y[flag].mean()], abs=1e-6)
        assert marker(page, "costs")[1] == pytest.approx(cost)
        for chart in ON_THRESHOLD:
            seen[chart].add(marker(page, chart)[0])
    assert all(len(places) == 3 for places in seen.values())
    page.click("#log-view")
    assert page.evaluate("byId('chart-roc').layout.xaxis.type") == "log"
    assert marker(page, "roc")[1] == pytest.approx(flag[y].mean())
    page.click("button:text('Current')")
    assert int(readout(page, "tp")) == (y & (score >= 0.5)).sum()


def test_a_phone_can_zoom_turn_and_scroll_a_table(visit):
    page = visit(full)
    page.set_viewport_size({"width": 360, "height": 800})
    page.wait_for_function("() => byId('chart-auc').layout?.width < 360")
    legend, plot = (
        page.locator(f"#chart-auc {it}").bounding_box() for it in (".legend", ".nsewdrag")
    )
    assert legend["y"] + legend["height"] <= plot["y"] + 1
    assert not overflows(page)

    def stretch():
        return page.evaluate("byId('chart-cost').layout.xaxis.range.map(x => x.slice(5, 10))")

    for button, days in (("Zoom in", ["03-13", "03-23"]), ("Earlier", ["03-07", "03-18"])):
        page.get_by_label(button).click()
        assert stretch() == days
    page.get_by_label("Zoom out").click()
    assert page.locator("#reset-zoom").is_disabled()
    table = page.locator("#segments .scroll").first
    assert table.evaluate("it => (it.scrollLeft = 999, it.scrollLeft)") > 50
    assert table.locator("tbody th").first.bounding_box()["x"] > 0
    page.set_viewport_size({"width": 1280, "height": 900})


def own_tab(tab, address, **options):
    if not tab.has_themes:
        pytest.skip("Firefox ESR emulates neither touch nor the lack of scripts")
    return Tab(tab.page.context.browser, address, **options)


def test_a_finger_zooms_by_buttons_that_stay_and_a_tap_shows_a_tooltip(tab, file_of):
    with own_tab(tab, file_of(full), width=390, has_touch=True, is_mobile=True).drawn() as page:
        plus, area = page.get_by_label("Zoom in"), page.locator("#chart-ap .nsewdrag")
        plus.evaluate("it => it.scrollIntoView()")
        box = plus.bounding_box()
        assert min(box["width"], box["height"]) >= 44
        for _ in range(2):
            plus.tap()
            assert plus.bounding_box() == box
        zoomed = page.evaluate("zoom")
        for x in range(20, 280, 40):
            area.tap(position={"x": x, "y": 40}, force=True)
            page.wait_for_timeout(100)
            assert page.evaluate("zoom") == zoomed
        page.wait_for_selector("#chart-ap .hovertext:has-text('Per period, 2025-03-2')")


def test_without_scripts_each_chart_says_why_it_is_missing(tab, visit, file_of):
    assert visit(full).locator(".chart .no-chart").count() == 0
    with own_tab(tab, file_of(full), java_script_enabled=False).page as page:
        words = page.locator(".chart").all_inner_texts()
        assert len(words) == 12
        assert all("JavaScript draws this chart" in each for each in words)


def test_a_bands_number_leads_to_its_card(visit):
    page = visit(full)
    page.locator("#chart-auc .annotation-text-g", has_text="2").click()
    assert page.locator("#incident-ranking12").bounding_box()["y"] == pytest.approx(0, abs=1)


def untimed():
    return report_of(columns(30_000) | {"time": None}, every="auto")


def test_an_axis_of_rows_has_whole_row_numbers(visit):
    ticks = visit(untimed).locator("#chart-auc .xtick").all_text_contents()
    assert ticks[:3] == ["row 0", "5,000", "10,000"]


def costly():
    cost, notes = se.Cost(fp=5e4, fn="1e4*amount"), ("The first note.", "A folded note.")
    settings = {"cost": cost, "every": "4d", "maturity": "4d", "top_k": 10, "trace": 1_000}
    return replace(report_of(full_rows(), **settings), notes=notes_of(notes))


@pytest.mark.parametrize("paper", ["A4", "Letter"])
def test_a_print_has_every_column_and_what_was_folded(visit, paper):
    page, found = visit(costly), tables.all_tables(costly())
    pdf = page.pdf(format=paper, margin=dict.fromkeys(("top", "right", "bottom", "left"), "0.4in"))
    command = [need_program("pdftotext"), "-raw", "-", "-"]
    words = subprocess.run(command, input=pdf, capture_output=True, check=True).stdout.decode()
    cells = [cell for name in ("periods", "rows") for row in found[name].rows for cell in row[1:]]
    cells += [f"{it.total_cost:,.2f}" for it in costly().segments.values()]
    assert {word for cell in cells for word in cell.split()} <= set(words.split())
    assert words.count("provisional") > len(found["periods"].rows)  # the last column
    assert "A folded note." in words
    assert "Health:" in words
    assert found["trace"].header[0] not in words  # it would fill pages, and the timeline draws it
    assert page.locator("details[open]").count() == 0


def test_names_stay_text_on_a_phone_in_the_dark(tab, visit):
    page = visit(marked_up, width=360, color_scheme="dark")
    names = page.locator("#segments tbody th").all_text_contents()
    assert set(MARKUP[:5]) <= set(names)
    assert page.title() == f"Model report: {MARKUP[0]}"
    legend = page.locator("#chart-models-roc .legendtext").all_text_contents()
    assert [name.split(": AUC")[0] for name in legend[3:6:2]] == [MARKUP[1], MARKUP[3]]
    assert page.locator("main a[href='#x'], .legend a, .legend tspan[style*=bold]").count() == 0
    assert not overflows(page)

    def paper():
        return page.evaluate(
            "getComputedStyle(document.querySelector('.main-svg')).backgroundColor"
        )

    if tab.has_themes:
        assert paper() == "rgb(26, 32, 41)"
        page.emulate_media(color_scheme="light")
        page.wait_for_selector(".main-svg[style*='rgb(255, 255, 255)']")


def test_awkward_reports_are_drawn_on_a_phone(visit):
    """Each takes the place of the open report, which saves starting the chart library again."""
    page = visit(marked_up, width=360)
    page.evaluate("location.hash = 'replaced'")  # so that no later test takes it for the file
    for stream, charts in (("no positives", 3), ("huge", 4)):
        main = live_body(AWKWARD[stream]()).html
        page.evaluate("main => { all('main')[0].innerHTML = main; return show() }", main)
        assert page.locator("#threshold .js-plotly-plot").count() == charts
        assert page.locator(".finding").count() == 4
        assert not overflows(page)


@pytest.mark.parametrize("make", [render.html, lambda it: live_page(live_body(it))])
def test_the_policy_lets_only_the_pages_own_scripts_run(make):
    sources = re.search(r'script-src ([^"]*)"', make(AWKWARD["empty"]()))[1]
    assert "sha256-" in sources
    assert "unsafe" not in sources


def test_awkward_pages_name_no_missing_value(awkward):
    words = re.sub(r"<(script|style).*?</\1>", "", live_body(awkward).html, flags=re.S)
    assert "How it does now" in words
    assert not re.search(r"\b(nan|NaN|None)\b", words)


def test_thin_data_gets_a_sentence_in_place_of_an_empty_chart():
    few = live_body(report_of(columns(10, share=0.5), every="auto", trace="auto")).html
    assert "too few rows to draw" in few and 'id="timeline"' not in few
    one_class = live_body(report_of(columns(900, share=0), every="auto", trace="auto")).html
    assert "takes rows of both classes" in one_class and 'id="chart-auc"' not in one_class


def test_the_header_begins_with_the_first_row_and_not_its_week():
    rows = columns(500)
    page = live_body(report_of(rows | {"time": rows["time"] + 2 * 86_400}, every="7d")).html
    assert "between 5 Mar 2025 and" in page


def test_the_page_stays_under_8_mb_for_the_largest_report():
    base = report_of(columns(50_000, share=0.3), cost=COST, every="1d", window="2d", trace=25_000)
    hour, first = timedelta(hours=1), base.periods[0]
    hours = [first.start_time + i * hour for i in range(5_000)]
    names = [f"{i}{'&' * 2_000}" for i in range(600)]
    models = dict.fromkeys(names, Part.extend(base.overall))
    segments = dict.fromkeys(names, Part.extend(base.overall, models=models))
    dimension = Segments(segments=segments, other_segments=None, costliest=(), costliest_lacks=None)
    young = {"status": "provisional", "models": models}
    report = replace(
        base,
        periods=tuple(
            replace(base.periods[i % 20], start_time=t, end_time=t + hour, **young)
            for i, t in enumerate(hours)
        ),
        trace=tuple(replace(base.trace[i % 2], time=t) for i, t in enumerate(hours)),
        dimensions=dict.fromkeys(names[:3], dimension),
        models=dict.fromkeys(names, replace(full().models["new"], curve=base.curve)),
    )
    assert len(render.html(with_names(report, names)).encode()) < 8_000_000


def test_weighted_mistakes_are_called_so():
    rows = columns(500)
    page = live_body(report_of(rows | {"weight": rows["amount"]})).html
    assert re.search(r"\d weighted mistakes", page)
    assert "Weighted mistakes by threshold" in page
    assert "eighted mistakes" not in live_body(report_of(rows)).html

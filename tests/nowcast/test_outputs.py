"""Every output carries the nowcast, apart from the measured figures."""

import csv
import io
from dataclasses import replace

import pytest
from rich.console import Console

from streameval import render
from streameval.render.export import export_periods
from streameval.render.terminal import print_report
from tests.needs import need_module
from tests.nowcast.streams import monitor_of, stream


@pytest.fixture(scope="module")
def report():
    return monitor_of(stream(hidden=0.5)).report()


def printed(report):
    console = Console(file=io.StringIO(), width=120)
    print_report(report, console, details=True)
    return " ".join(console.file.getvalue().split())


def test_the_terminal_and_the_page_give_the_estimate_with_its_track_record(report):
    area, record = report.nowcast.roc_auc, report.nowcast.track_record
    figures = [f"{it:.3f}" for it in (area.so_far, area.usual_at_this_age, area.value)]
    assert "ROC-AUC {} {} {} {:.3f} to {:.3f}".format(*figures, *area.interval) in printed(report)
    for words in (printed(report), render.html(report)):
        assert f"ROC-AUC {area.value:.2f}, estimated" in words
        assert f"On 4 earlier spans, its ROC-AUC was off by {record.roc_auc_error:.3f}" in words


def test_projected_decay_is_not_summed_up_as_no_change(report):
    quiet = replace(report, drift_status={"ranking": "watching"})
    page = render.html(quiet)
    assert "Decay projected" in page and "No change found" not in page


def test_a_withheld_nowcast_leaves_the_plain_comparison_and_the_reason():
    report = monitor_of(stream(slower=(1, 6))).report()
    words = printed(report)
    assert "So far Usual at this age ROC-AUC" in words and ", estimated" not in words
    assert f"where {report.nowcast.roc_auc.usual_at_this_age:.3f} is usual for labels" in words
    assert f"There is no nowcast, as {report.nowcast.withheld}." in words
    assert "Nowcast" not in [trace.name for trace in render.timeline(report).data]


def test_the_timeline_draws_it_over_provisional_periods_in_a_style_of_its_own(report):
    lines = [it for it in render.timeline(report).data if it.type == "scatter" and not it.fill]
    drawn = [it for it in lines if it.name == "Nowcast"]
    young = [period.nowcast for period in report.periods if period.status == "provisional"]
    for line, name in zip(drawn, ("roc_auc", "average_precision", "total_cost"), strict=True):
        assert list(line.y) == pytest.approx([getattr(it, name).value for it in young])
    measured = {value for it in lines if it not in drawn for value in (it.line.dash, it.line.color)}
    assert not measured & {drawn[0].line.dash, drawn[0].line.color}


def test_the_export_has_columns_of_its_own(report, tmp_path):
    export_periods(report, tmp_path / "periods.csv")
    first, *_, last = csv.DictReader((tmp_path / "periods.csv").read_text().splitlines())
    period = report.periods[-1]
    assert first["nowcast_total_cost"] == ""
    assert float(last["total_cost"]) == period.snapshot.total_cost
    assert float(last["nowcast_total_cost_high"]) == period.nowcast.total_cost.interval[1]
    assert float(last["recall_usual_at_this_age"]) == period.nowcast.recall.usual_at_this_age


def test_prometheus_has_gauges_of_its_own(report):
    parse = need_module("prometheus_client.parser").text_string_to_metric_families
    need_module("fastapi")
    from streameval.service.prometheus import of_report

    found = {
        (sample.name.removeprefix("streameval_"), *sample.labels.values()): sample.value
        for family in parse(of_report(report).decode())
        for sample in family.samples
    }
    nowcast = report.nowcast.to_dict()
    assert found["nowcast_cost", "low"] == pytest.approx(nowcast["total_cost"]["interval"][0])
    assert found["same_age_recall", "usual"] == nowcast["recall"]["usual_at_this_age"]
    assert (found["nowcast_withheld",], found["nowcast_track_record_cases",]) == (0, 4)
    assert found["nowcast_projected_decay",] == 1

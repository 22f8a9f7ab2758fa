"""The metrics of each model and segment, and the Grafana dashboard against a real Prometheus."""

import json
import math
import re
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import streameval.service
from tests.render.streams import DAY, START, broken_rows
from tests.service.rigs import live, scraped
from tests.service.test_feeds import Running

DASHBOARD = json.loads(Path(streameval.service.__file__).with_name("dashboard.json").read_text())


def rows_and_records():
    """Forty days of two models, the first of which breaks. Each label is known at once."""
    rows = broken_rows()
    rows |= {"new": broken_rows(first_bad_day=40)["score"], "label_time": rows["time"]}
    values = zip(*(column.tolist() for column in rows.values()), strict=True)
    return rows, [dict(zip(rows, row, strict=True)) for row in values]


def test_each_model_and_segment_has_its_recent_and_its_last_mature_figures(tmp_path):
    rows, records = rows_and_records()
    day = (rows["time"] - START.timestamp()) // DAY
    options = {"score": ["score", "new"], "segment": "channel", "maturity": "14d"}
    with closing(Running(tmp_path, **options)) as it:
        it.now += 100 * DAY
        assert not any("streameval_recent" in name for name in it.metrics())
        it.ask("/v1/predictions", records)
        metrics = it.metrics()
    parts = [("score", "", ""), ("new", "", "")]
    parts += [("score", "channel", channel) for channel in ("app", "shop", "web")]
    for prefix, days in (("recent", range(33, 40)), ("last_mature", range(18, 25))):
        for model, dimension, segment in parts:
            chosen = np.isin(day, days) & ((rows["channel"] == segment) | (not segment))
            label, score = rows["label"][chosen], rows[model][chosen]
            series = (
                f'{{dimension="{dimension}",estimate="value",model="{model}",segment="{segment}"}}'
            )
            area, recall = (
                metrics[f"streameval_{prefix}_{it}{series}"] for it in ("roc_auc", "recall")
            )
            assert area == pytest.approx(roc_auc_score(label, score), abs=0.005)
            assert recall == pytest.approx((score[label] >= 0.5).mean())
    overall = (rows["new"][rows["label"]] >= 0.5).mean()
    assert metrics['streameval_model_recall{model="new"}'] == pytest.approx(overall)


@pytest.mark.slow
def test_prometheus_answers_every_query_of_the_dashboard(tmp_path):
    flags = "--score score --score new --segment channel --maturity 5d --silence negative"
    records, values = rows_and_records()[1], {"__rate_interval": "1m"}
    unanswered = {target["expr"] for panel in DASHBOARD["panels"] for target in panel["targets"]}

    def filled(query):
        return re.sub(r"\$(\w+)", lambda name: values[name[1]], query)

    def has_answer(query):
        found = ask("query", query=filled(query))["result"]
        return bool(found) and all(math.isfinite(float(series["value"][1])) for series in found)

    with live(tmp_path / "state", *flags.split()) as service, scraped(service, tmp_path) as ask:
        reported = [row | {"label": row["label"] or None} for row in records]
        service.post("predictions", json.dumps(reported))
        service.until(lambda: has_answer("rate(streameval_recent_recall[1m])"))
        for variable in DASHBOARD["templating"]["list"][1:]:  # the first is the data source
            series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            (values[variable["name"]],) = ask(
                f"label/{label}/values", **{"match[]": filled(series)}
            )
        assert (values["instance"], values["dimension"]) == (service.address, "channel")

        # The newest rows are an estimate until their labels are all in, and measured after that.
        unanswered -= set(filter(has_answer, unanswered))
        assert {query[-4:] for query in unanswered} == {"== 0"}
        service.post("labels-until", json.dumps({"time": START.timestamp() + 46 * DAY}))
        service.until(lambda: all(map(has_answer, unanswered)))

        for panel in DASHBOARD["panels"]:
            for target in panel["targets"]:
                names = re.findall(r"{{(\w+)}}", target["legendFormat"])
                found = ask("query", query=filled(target["expr"]))["result"]
                legends = {tuple(series["metric"].get(name) for name in names) for series in found}
                assert len(legends) == len(found), panel["title"]

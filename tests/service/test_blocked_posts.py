"""A service that is sent the rows of a model that blocks."""

from contextlib import closing

import pandas as pd
from pytest import approx

import streameval as se
from streameval import simulate
from streameval.service.service import Service
from tests.service.rigs import need_serve, settings_for
from tests.service.test_app import Client

STREAM = simulate.transactions(20, 400, fraud_rate=0.08, label_days=3, block=0.5, holdout=0.2)
OPTIONS = {"silence": "negative", "maturity": "3d", "every": "1d", "decision": "action"}


def test_a_hold_out_outlasts_a_restart_and_shows_in_the_metrics(tmp_path):
    need_serve()
    rows, labels = pd.DataFrame(STREAM.predictions), pd.DataFrame(STREAM.labels)
    rows["holdout"] = rows["holdout"].astype(bool)
    for route, table in (("predictions", rows), ("labels", labels)):
        with closing(Service(settings_for(tmp_path, **OPTIONS, holdout="holdout"))) as service:
            client, body = Client(service), table.to_json(orient="records", date_format="iso")
            assert client(f"/v1/{route}", body).status_code == 200
            report, metrics, page = (client(path) for path in ("/v1/report", "/metrics", "/"))
    whole = se.evaluate(STREAM.predictions, labels=STREAM.labels, holdout="holdout", **OPTIONS)
    assert report.json()["overall"]["recall_interval"] == approx(whole.overall.intervals["recall"])
    gauges = dict(line.rsplit(" ", 1) for line in metrics.text.splitlines())
    for name, value in {
        "recall": whole.overall.recall,
        "is_estimate": 1,
        "blocked_rows": (rows["action"] == "block").sum(),
        "passed_roc_auc": whole.hidden.passed.roc_auc,
    }.items():
        assert float(gauges[f'streameval_{name}{{view="overall"}}']) == approx(value, rel=1e-3)
    assert "Estimates from the hold-out" in page.text

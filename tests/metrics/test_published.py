"""The figures that the R packages pROC and ROCR publish for their own data."""

import csv
import json

import numpy as np
from pytest import approx

from streameval import compare
from tests.metrics.rows import curve

Z_95 = 1.959963984540054
MARKERS = ("s100b", "wfns", "ndka")


def columns(path):
    with path.open() as file:
        rows = list(csv.DictReader(file))
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def variance(interval):
    return ((interval[1] - interval[0]) / (2 * Z_95)) ** 2


def single_model_facts(name, y, score):
    ours = curve(y, score)
    yield f"AUC {name}", ours.roc_auc
    yield f"DeLong variance {name}", variance(ours.roc_auc_interval())
    yield f"DeLong 95% CI {name} low", ours.roc_auc_interval()[0]
    yield f"DeLong 95% CI {name} high", ours.roc_auc_interval()[1]
    # Sensitivity is the specificity of the problem with classes and scores reversed.
    for axis, along in (("specificity", ours), ("sensitivity", curve(~y, -score))):
        for low, high in ((0.9, 1), (0.8, 0.9), (0, 0.5), (0.9, 0.99)):
            for kind in ("raw", "McClish"):
                area = along.partial_auc(1 - low, min_fpr=1 - high, standardized=kind != "raw")
                yield f"partial AUC {name}, {axis} {low}-{high}, {kind}", area
    best = ours.best_youden()
    # pROC reports the threshold midway to the next score, and J + 1.
    midway = (best.threshold + score[score < best.threshold].max()) / 2
    yield f"best Youden threshold {name}", midway
    yield f"best Youden {name}: youden", best.confusion.youden_j + 1
    yield f"best Youden {name}: sensitivity", best.confusion.recall
    for rate in ("specificity", "tp", "fp"):
        yield f"best Youden {name}: {rate}", getattr(best.confusion, rate)


def paired_facts(a, b, y, scores):
    result = compare(y, scores[a], scores[b])
    yield f"paired DeLong {a} - {b}: Z", result.z
    yield f"paired DeLong {a} - {b}: two-sided p", result.p_value
    yield f"paired DeLong {a} - {b}: 95% CI of difference, low", result.interval[0]
    yield f"paired DeLong {a} - {b}: 95% CI of difference, high", result.interval[1]
    apart = sum(variance(curve(y, scores[name]).roc_auc_interval()) for name in (a, b))
    yield f"DeLong covariance {a},{b}", (apart - variance(result.interval)) / 2


def test_every_value_that_proc_asserts(data):
    table = columns(data / "asah.csv")
    y, scores = table["outcome"] == "Poor", {name: table[name].astype(float) for name in MARKERS}
    ours = {}
    for a in MARKERS:
        ours.update(single_model_facts(a, y, scores[a]))
        for b in MARKERS:
            ours.update(paired_facts(a, b, y, scores))
    published = json.loads((data / "asah_expected.json").read_text())
    assert len(published) == 47
    for fact in published:
        tolerance = 5e-6 if "print_output" in fact["source"] else 1e-12
        assert ours[fact["fact"]] == approx(float(fact["value"]), abs=tolerance), fact["fact"]


def test_rocr(data):
    table = columns(data / "rocr_simple.csv")
    ours = curve(table["labels"] == "1", table["predictions"].astype(float))
    assert round(ours.roc_auc, 7) == 0.8341875

"""Prediction logs as tools write them give the right figures, or stop and name the flag."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import streameval as se
from tests.readers.reading import workbook

TRUTH = np.array([1, 1, 1, 0, 0, 0])
CHANCE = np.array([0.9, 0.7, 0.4, 0.65, 0.2, 0.35])  # ROC-AUC 8/9, AP 11/12
OTHER = (1 - CHANCE).round(2)
PREDICTED = (CHANCE > 0.5).astype(int)
CONFIDENCE = np.maximum(CHANCE, OTHER)


def words(classes, negative="ham", positive="spam"):
    return np.where(classes, positive, negative)


def save(columns, name="log", **options):
    pd.DataFrame(columns).to_csv(name, index=False, **options)


def check(done):
    overall = done.report["overall"]
    found = overall["n"], overall["roc_auc"], overall["average_precision"]
    assert found == pytest.approx((6, 8 / 9, 11 / 12))


def refusal(done):
    assert (done.status, done.out) == (2, "")
    return done.err


CONFIDENCES = {
    "PyCaret": (
        {"target": TRUTH, "prediction_label": PREDICTED, "prediction_score": CONFIDENCE},
        "",
        "prediction_label",
    ),
    "older PyCaret": (
        {"bought": TRUTH, "Label": PREDICTED, "Score": CONFIDENCE},
        "--label bought",
        "Label",
    ),
    "Weka": (
        {
            "actual": words(TRUTH, "1:good", "2:bad"),
            "predicted": words(PREDICTED, "1:good", "2:bad"),
            "prediction": CONFIDENCE,
        },
        "--positive 2:bad",
        "predicted",
    ),
    "words": (
        {"y_true": words(TRUTH), "y_pred": words(PREDICTED), "confidence": CONFIDENCE},
        "--positive spam",
        "y_pred",
    ),
}


@pytest.mark.parametrize("tool", CONFIDENCES)
def test_a_confidence_needs_its_predicted_class(run, tool):
    columns, flags, predicted = CONFIDENCES[tool]
    save(columns)
    assert f"--predicted-class {predicted};" in refusal(run("evaluate log", flags))
    done = run("evaluate log --json", flags, "--predicted-class", predicted)
    check(done)
    assert done.report["overall"]["confusion"]["fp"] == 1


def test_the_label_of_older_pycaret_is_not_taken_for_the_truth(run):
    save({"age": range(6), "bought": TRUTH, "Label": PREDICTED, "Score": CONFIDENCE})
    message = refusal(run("evaluate log"))
    assert "--predicted-class Label, and --label with the true class, perhaps 'bought'" in message
    save({"bought": PREDICTED, "Label": TRUTH, "Score": CHANCE / 2 + 0.5})
    check(run("evaluate log --json --label Label"))
    save({"bought": PREDICTED, "Label": TRUTH, "Score": CHANCE})
    check(run("evaluate log --json"))


def test_a_class_that_weka_does_not_know_is_no_label(run):
    columns, flags, predicted = CONFIDENCES["Weka"]
    unknown = {"actual": "1:?", "predicted": "2:bad", "prediction": 0.7}
    save({name: [unknown[name], *values] for name, values in columns.items()})
    check(done := run("evaluate log --json", flags, "--predicted-class", predicted))
    assert done.report["rows"]["unlabelled"] == 1


@pytest.mark.parametrize("name", ["sample_weight", "SamplingWeight", "ipw"])
def test_a_sampling_weight_is_not_passed_over(run, name):
    save({"score": CHANCE, "label": TRUTH, name: np.where(TRUTH, 1, 20)})
    assert f"If so, pass --weight {name}; if not, --weight ''" in refusal(run("evaluate log"))
    for flag, precision in ((f"--weight={name}", 2 / 22), ("--weight=", 2 / 3)):
        done = run("evaluate log --json", flag)
        assert done.report["overall"]["precision"] == pytest.approx(precision)


def test_a_daily_job_is_asked_about_a_sampling_weight_only_once(run):
    for day in (1, 2):
        save({"score": CHANCE / day, "label": TRUTH, "sample_weight": 2}, f"day{day}")
    assert "--weight ''" in refusal(run("evaluate day1 --state job"))
    check(run("evaluate day1 --state job --json --weight="))
    assert run("evaluate day2 --state job --json").report["overall"]["n"] == 12


def test_high_scores_are_not_always_a_confidence(run):
    high = CHANCE / 2 + 0.5
    save({"label": TRUTH, "predicted": PREDICTED, "score": high})
    check(run("evaluate log --json"))
    save({"label": TRUTH, "predicted": [0, 1] * 3, "score": high})
    assert "if not, --predicted-class ''" in refusal(run("evaluate log"))
    check(run("evaluate log --json --predicted-class="))


def test_a_confidence_with_no_sign_of_its_class_gets_a_warning(run):
    save({"label": np.tile(TRUTH, 5), "score": np.tile(CONFIDENCE, 5)})
    assert "never under 0.5" in run("evaluate log").err


@pytest.mark.parametrize(
    ("row", "message"), [("1,1,7", "is not a confidence"), ("1,,0.8", "needs its predicted_class")]
)
def test_a_confidence_must_be_whole(run, row, message):
    Path("log").write_text(f"label,pred,score\n0,0,0.9\n{row}\n")
    assert message in refusal(run("evaluate log --predicted-class pred"))


@pytest.mark.parametrize("places", [1, 9])
def test_a_label_that_is_the_thresholded_score(run, places):
    scores = np.random.default_rng(0).random(300)
    labels = scores >= 0.62
    save({"proba": scores.round(places), "label": labels})
    done = run("evaluate log --json")
    [finding] = done.report["health"]["findings"]
    assert finding["kind"] == "label_is_prediction"
    assert f"Warning: {finding['message']}" in done.err
    labels[scores.argmin()] = True
    save({"proba": scores.round(places), "label": labels})
    assert "own prediction" not in run("evaluate log").err


GUESSED = {
    "compound names": (
        {"Actual_Churn": TRUTH, "Predicted_Churn": PREDICTED, "Churn_Probability": CHANCE},
        "",
    ),
    "camel case": ({"trueOutcome": TRUTH, "creditScore": 700, "defaultProb": CHANCE}, ""),
    "named for classes": (
        {"truth": words(TRUTH), "spam": CHANCE, "ham": OTHER, "predicted": words(PREDICTED)},
        "--positive spam",
    ),
    "classes of several words": (
        {"status": words(TRUTH, "Paid", "Charged Off"), "P(Paid)": OTHER, "P(Charged Off)": CHANCE},
        ["--label", "status", "--positive", Path("Charged Off")],
    ),
    "H2O": ({"label": TRUTH, "predict": PREDICTED, "p0": OTHER, "p1": CHANCE}, ""),
    "0 as the positive": ({"y": 1 - TRUTH, "prob_0": CHANCE, "prob_1": OTHER}, "--positive 0"),
    "False as the positive": (
        {"y": TRUTH == 0, "prob_False": CHANCE, "prob_True": OTHER},
        "--positive False",
    ),
    "a negated class": ({"y": TRUTH, "p_not_fraud": OTHER, "p_fraud": CHANCE}, ""),
}


@pytest.mark.parametrize("style", GUESSED)
def test_columns_are_found_by_their_names_and_values(run, style):
    columns, flags = GUESSED[style]
    save(columns)
    check(run("evaluate log --json", *([flags] if isinstance(flags, str) else flags)))


@pytest.mark.parametrize(
    ("columns", "flags"),
    [
        ({"label": TRUTH, "old_prob": CHANCE, "new_prob": CHANCE}, ""),
        ({"label": words(TRUTH, "legit", "fraud"), "prob_0": CHANCE, "prob_1": OTHER}, ""),
        ({"kind": words(TRUTH), "prob_ham": OTHER}, "--label kind --positive spam"),
        ({"label": TRUTH, "share": CHANCE}, ""),
    ],
)
def test_a_doubtful_score_is_asked_for(run, columns, flags):
    save(columns)
    assert "with --score" in refusal(run("evaluate log", flags))


@pytest.mark.parametrize("form", ["[{}, {}]", "[{} {}]", "({},{})"])
def test_a_list_in_a_cell(run, form):
    save({"label": TRUTH, "probability": list(map(form.format, OTHER, CHANCE))})
    assert "'probability.0', 'probability.1'; choose" in refusal(run("evaluate log"))
    check(run("evaluate log --json --score probability.1"))


@pytest.mark.parametrize("separator", "\t,; ")
def test_a_file_with_no_header(run, separator):
    save({"a": words(TRUTH, "-1", "+1"), "b": CHANCE}, header=False, sep=separator)
    for flags in ("", "--score @2 --label @1"):
        assert "--no-header" in refusal(run("evaluate log", flags))
        check(run("evaluate log --json --no-header", flags))
    assert "no column '@3'" in refusal(run("evaluate log --no-header --score @3"))


def test_a_first_row_with_a_usual_name_is_not_lost_as_a_header(run):
    save({"a": CHANCE, "b": words(TRUTH, "nontarget", "target")}, header=False)
    command = "evaluate log --json --score @1 --label @2 --positive target"
    assert "--no-header" in refusal(run(command))
    check(run(command, "--no-header"))


def test_twin_columns_are_told_apart_by_position(run):
    save({"a": OTHER, "b": TRUTH, "c": CHANCE}, header=["score", "label", "score"])
    assert "as in --score @1" in refusal(run("evaluate log"))
    check(run("evaluate log --json --score @3"))


def test_labels_joined_by_order(run):
    command = "evaluate log --labels labels --json"
    save({"y_proba": CHANCE})
    save({"y_test": TRUTH}, "labels")
    assert "--join order" in refusal(run(command))
    check(run(command, "--join order"))
    save({"y_test": TRUTH[:5]}, "labels")
    assert "6 predictions and 5 labels" in refusal(run(command, "--join order"))


def test_order_runs_on_through_files_and_skipped_rows(run):
    save({"score": [*CHANCE[:2], "high"]}, "first", header=False)
    save({"score": CHANCE[2:]}, "second", header=False)
    save({"label": np.insert(TRUTH, 2, 0)}, "labels", header=False)
    flags = "--join order --no-header --skip-invalid --json"
    check(run("evaluate first second --labels labels", flags))


def test_ids_as_numbers(run):
    save({"id": [21, 22, 3, 4, 25, 0], "score": CHANCE})
    save({"id": ["21", "22", "03", "004", "25", "0"], "label": TRUTH}, "labels")
    command = "evaluate log --labels labels --json"
    done = run(command)
    assert "Warning: 2 of 6 labels match no prediction" in done.err
    assert "--id-format number" in done.err
    done = run(command, "--id-format number")
    check(done)
    assert "Warning" not in done.err


@pytest.mark.parametrize(
    ("labels", "decisions", "flags"),
    [
        (("0", "1"), ("approve", "decline"), ""),
        (("0", "1"), ("ALLOW", " Block"), ""),
        (("ok", "chargeback"), ("accepted", "rejected"), "--positive chargeback"),
        (("declined", "approved"), ("declined", "approved"), "--positive approved"),
        (("denied", "granted"), ("denied", "granted"), "--positive granted"),
    ],
)
def test_words_for_decisions(run, labels, decisions, flags):
    action = words([1, 0, 0, 0, 0, 0], *decisions)
    save({"score": CHANCE, "label": words(TRUTH, *labels), "action": action})
    confusion = run("evaluate log --json --decision action", flags).report["overall"]["confusion"]
    assert [confusion[cell] for cell in ("tp", "fp", "fn", "tn")] == [1, 0, 2, 3]


def test_a_decision_with_two_readings_is_refused(run):
    save({"score": CHANCE, "label": TRUTH, "action": words(PREDICTED, "approve", "hold")})
    assert "'hold' is not a decision" in refusal(run("evaluate log --decision action"))


def test_a_workbook(run):
    rows = [["label", "score"], *zip(TRUTH.tolist(), CHANCE, strict=True)]
    Path("book.xlsx").write_bytes(workbook(Scores=rows))
    check(run("evaluate book.xlsx --json"))
    Path("book.xlsx").write_bytes(
        workbook(Notes=[["Made in May"], ["score", "The risk"], ["label", 1]], Scores=rows)
    )
    check(done := run("evaluate book.xlsx --json"))
    assert "only the sheet 'Scores' has the columns wanted" in done.err
    Path("book.xlsx").write_bytes(workbook(May=rows[:3], Scores=rows))
    assert "'May', 'Scores'; name one" in refusal(run("evaluate book.xlsx"))
    check(run("evaluate book.xlsx --json --sheet scores"))
    assert "--sheet" in refusal(run("evaluate book.xlsx --sheet June"))


def test_a_float32_score_is_flagged_like_its_printed_value(run):
    frame = pd.DataFrame({"label": TRUTH, "score": CHANCE.astype(np.float32)})
    frame.to_parquet("log.parquet")
    frame.to_csv("log.csv")
    reports = [
        run("evaluate --json --threshold 0.7", f"log.{k}").report for k in ("parquet", "csv")
    ]
    assert reports[0] == reports[1]
    assert reports[0]["overall"]["confusion"]["tp"] == 2


@pytest.mark.parametrize("rows", [1, 40])
def test_windows_1251_asks_for_the_encoding(run, rows):
    Path("log").write_bytes(("score,label,city\n" + "0.5,1,Москва\n" * rows).encode("cp1251"))
    done = run("evaluate log --segment city")
    assert (done.status, "pass --encoding" in done.err) == (2, True)
    report = run("evaluate log --json --segment city --encoding windows-1251").report
    assert list(report["segments"]) == ["Москва"]


def test_a_merchant_named_total_is_a_row(run):
    save({"merchant": ["Shell"] * 6 + ["Total"], "score": [*CHANCE, 0.3], "label": [*TRUTH, ""]})
    done = run("evaluate log --json")
    check(done)
    assert done.report["rows"]["unlabelled"] == 1


def test_a_saved_state_is_not_a_log(run):
    se.Evaluator().save("run.state")
    Path("run.gz").write_bytes(gzip.compress(Path("run.state").read_bytes()))
    for name in ("run.state", "run.gz"):
        message = refusal(run("evaluate", name))
        assert "is a saved state, not a log; open it with streameval merge" in message


def test_periods_that_count_rows_show_their_dates(run):
    rows = ["2025-01-01,0.9,1", "2025-01-02,0.2,0", "2025-02-01,0.6,0", "2025-02-02,0.4,1"]
    Path("log").write_text("\n".join(["time,score,label", *rows]))
    printed = run("evaluate log --every 2 --details --html page.html").out
    for text in (printed, Path("page.html").read_text()):
        assert "2-3, from 2025-02-01" in text

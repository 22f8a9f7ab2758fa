"""Public data sets, as they were published, give scikit-learn's figures."""

import pytest

PAN = "--score value --label same --labels"


@pytest.mark.parametrize(
    ("name", "flags", "rows", "roc_auc", "average_precision"),
    [
        ("ulb_creditcard.csv.gz", "", 284_807, 0.949891266257, 0.733312978588),
        ("elec2.csv.gz", "", 45_312, 0.892944015535, 0.862090900616),
        ("elec2.csv.gz", "--score score_challenger", 45_312, 0.786568622677, 0.754145248325),
        ("handbook_simulated.parquet", "", 335_047, 0.882722709676, 0.623924618197),
        ("rocr_simple.csv", "", 200, 0.834187518842, 0.784645132082),
        ("asah.csv", "--score s100b --positive Poor", 113, 0.731368563686, 0.685620923172),
        (
            "mlnet_breast_cancer.txt",
            "--score Score --skip-invalid",
            683,
            0.996108032719,
            0.992049548,
        ),
        (
            "decimal_comma_hospital.csv",
            "--score y_b7_prob --label hospital_death",
            1_121,
            0.677081611286,
            0.182210960076,
        ),
        ("pan20_answers.jsonl", PAN, 14_311, 0.939986280513, 0.944416841048),
    ],
)
def test_listed_values(run, data, name, flags, rows, roc_auc, average_precision):
    truth = [data / "pan20_truth.jsonl"] if flags == PAN else []
    overall = run("evaluate --json --no-drift", data / name, flags, *truth).report["overall"]
    assert overall["n"] == rows
    assert overall["roc_auc"] == pytest.approx(roc_auc, abs=1e-12)
    assert overall["average_precision"] == pytest.approx(average_precision, abs=1e-12)


@pytest.mark.parametrize(
    ("name", "flags", "message"),
    [
        ("mlnet_breast_cancer.txt", "", "any of 'Score', 'Probability'"),
        ("mlnet_breast_cancer.txt", "--score Score", "line 25, column 'Score': '?'"),
        ("asah.csv", "--score s100b", "'Good', 'Poor'"),
        ("decimal_comma_hospital.csv", "--score y_b7_prob", "name it with --label"),
    ],
)
def test_nothing_is_guessed(run, data, name, flags, message):
    done = run("evaluate", data / name, flags)
    assert done.status == 2
    assert message in done.err


def test_the_card_data_in_money(run, data):
    flags = "--amount amount --cost-fn amount --cost-fp 5 --window 50000 --no-drift"
    out = run("evaluate", data / "ulb_creditcard.csv.gz", flags).out
    assert all(figure in out for figure in ("0.949891", "0.733313", "21,512.32", "0.941829"))

"""The verdict on public streams, on dates whose answer is known in hindsight."""

import pytest

import streameval as se


def test_a_month_well_under_the_reference_is_not_ok(data):
    report = se.evaluate(data / "elec2.csv.gz", score="score", as_of="1998-03-10")
    assert report.health.status in ("warning", "failing")
    assert report.now.roc_auc.value < report.reference.roc_auc - 0.05


def test_two_nights_of_card_payments_are_not_failing(data):
    report = se.evaluate(data / "ulb_creditcard.csv.gz", time_format="s")
    assert report.incidents == () and report.health.status != "failing"


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("retail_returns", {"maturity": "30d", "entity": "entity", "as_of": "2011-07-25"}),
        ("hotel_resort", {"maturity": "90d", "as_of": "2017-01-14T23:59"}),
    ],
)
def test_neither_one_invoice_nor_young_rows_pass_for_a_collapse(data, name, options):
    threshold = {"retail_returns": 0.084, "hotel_resort": 0.293}[name]
    path = data / "streams" / f"{name}.parquet"
    report = se.evaluate(path, silence="negative", threshold=threshold, **options)
    found = {finding.kind for finding in report.health.findings}
    assert not found & {"no_better_than_chance", "projected_decay"}

"""A state that a wild time has harmed gets its clocks back, and carries on."""

import pytest

import streameval as se
from tests.compatibility.harmed import DAYS, HARMS, ROWS, day
from tests.compatibility.stored import FIXTURES, unpack

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def stored(name, folder):
    return unpack(FIXTURES / "format-2" / f"job-{name}.state.xz", folder)


@pytest.mark.parametrize("name", HARMS)
def test_later_days_count_and_mature_in_their_turn(name, tmp_path):
    state = stored(name, tmp_path)
    before = se.load(state).report()
    for number in range(DAYS, DAYS + 4):
        predictions, labels = day(number)
        report = se.evaluate(predictions, labels=labels, state=state)
    assert report.overall.n == before.overall.n + 4 * ROWS
    assert report.overall.positives == before.overall.positives + 4 * ROWS // 5
    assert report.window.n == 2 * ROWS
    for clock in (report.newest_time, report.label_clock):
        assert clock.date().isoformat() == "2025-01-21"
    assert [period.status for period in report.periods] == ["mature"] * 12 + ["provisional"] * 4


def test_the_rows_that_were_too_late_can_be_given_again(tmp_path):
    state = stored("future-row", tmp_path)
    for predictions, labels in map(day, (10, 11)):
        report = se.evaluate(predictions, labels=labels, state=state, replace=True)
    counts = [(period.rows, period.snapshot.positives) for period in report.periods[10:]]
    assert counts == [(ROWS, ROWS // 5)] * 2

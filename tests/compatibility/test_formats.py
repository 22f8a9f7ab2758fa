"""What a release stored opens for good, and carries on to the reports that it would have given."""

from contextlib import closing
from itertools import pairwise

import pytest
from sklearn.metrics import roc_auc_score

import streameval as se
from streameval.state import to_state
from streameval.store.file import StateFile
from tests.compatibility import scenarios
from tests.compatibility.scenarios import (
    END,
    REPAIRED_AT,
    SAVED_AT,
    SERVICE_OPTIONS,
    STATES,
    figures,
    posts,
)
from tests.compatibility.stored import (
    assert_goes_on_as,
    assert_holds,
    assert_opens_as,
    every_format,
    formats_from,
    reports,
    unpack,
)
from tests.receiver import receiver
from tests.service.rigs import live

HARMS = ("ranking", "cost")
ALARMED = ("detector-alarmed", "monitor-chargebacks", "monitor-reviews", "monitor-fortnight")

every_state = pytest.mark.parametrize(
    ("folder", "name"),
    [
        pytest.param(folder, name, id=f"{name}-{folder.name}")
        for name, scenario in STATES.items()
        for folder in formats_from(scenario.first_format)
    ],
)
from_format_2 = pytest.mark.parametrize("folder", formats_from(2), ids=lambda folder: folder.name)


@every_state
@pytest.mark.parametrize("saved_again", [False, True])
@pytest.mark.slow
def test_a_saved_state_opens_and_carries_on(folder, name, saved_again, tmp_path):
    scenario, (saved, later) = STATES[name], reports(folder, name)
    thing = se.load(unpack(folder / f"{name}.state.xz", tmp_path))
    if saved_again:
        thing.save(tmp_path / "again")
        thing = se.load(tmp_path / "again")
    assert_opens_as(figures(thing), saved)
    scenario.feed(thing, scenario.saved_at, scenario.end)
    assert_goes_on_as(figures(thing), saved, later)


@every_state
@pytest.mark.slow
def test_an_unbroken_run_gives_the_kept_reports(folder, name):
    scenario, thing = STATES[name], STATES[name].make()
    steps = (0, scenario.saved_at), (scenario.saved_at, scenario.end)
    for rows, kept in zip(steps, reports(folder, name), strict=True):
        scenario.feed(thing, *rows)
        assert_holds(figures(thing), kept)


def opened(folder, name, tmp_path):
    return se.load(unpack(folder / f"{name}.state.xz", tmp_path))


@pytest.mark.parametrize(
    ("folder", "name"),
    [
        pytest.param(folder, name, id=f"{name}-{folder.name}")
        for name in ALARMED
        for folder in formats_from(STATES[name].first_format)
    ],
)
@pytest.mark.slow
def test_an_active_alarm_stays_active_until_the_model_recovers(folder, name, tmp_path):
    thing = opened(folder, name, tmp_path)
    harms = [alarm["id"] for alarm in figures(thing)["alarms"] if alarm["kind"] in HARMS]
    assert harms
    for first, stop in pairwise([SAVED_AT, SAVED_AT + 600, 32_700, END]):
        STATES[name].feed(thing, first, stop)
        report, is_broken = figures(thing), stop < REPAIRED_AT
        states = {a["id"]: a["active"] for a in report["alarms"] if a["kind"] in HARMS}
        assert states == dict.fromkeys([*harms, *states], is_broken)  # a segment may join them
        if "health" in report:
            assert (report["health"]["status"] == "failing") == is_broken
            assert [incident["id"] for incident in report["incidents"]] == harms[:1]


@every_format
def test_a_detector_does_not_return_its_stored_alarms_again(folder, tmp_path):
    assert opened(folder, "detector-alarmed", tmp_path).update_many([0], [0.1]) == []


@from_format_2
@pytest.mark.parametrize("name", [name for name in STATES if name.startswith("sound")])
@pytest.mark.slow
def test_an_upgrade_brings_no_false_alarm_or_stall(folder, name, tmp_path):
    scenario, monitor = STATES[name], opened(folder, name, tmp_path)
    for first in range(scenario.saved_at, scenario.end, 600):
        report = monitor.report()
        assert report.alarms == ()
        assert {finding.kind for finding in report.health.findings} <= {"not_enough_data"}
        scenario.feed(monitor, first, first + 600)


@from_format_2
@pytest.mark.parametrize("name", ["sound-reviews", "sound-weekly", "sound-three-days"])
def test_a_break_some_days_after_an_upgrade_is_found(folder, name, tmp_path):
    scenario, monitor = STATES[name], opened(folder, name, tmp_path)
    scenario.feed(monitor, scenario.saved_at, REPAIRED_AT)
    assert [incident.status for incident in monitor.report().incidents] == ["open"]


@from_format_2
def test_a_stall_is_known_by_the_habit_from_before_the_upgrade(folder, tmp_path):
    monitor, start = opened(folder, "sound-weekly", tmp_path), STATES["sound-weekly"].saved_at
    rows = scenarios.ROW[start : start + 4_500]  # ten days, and the last export was five before
    monitor.add_predictions(scenarios.SCORE[rows], id=rows, time=scenarios.TIME[rows])
    assert "labels_stalled" in [finding.kind for finding in monitor.report().health.findings]


@from_format_2
def test_an_incident_that_ended_before_the_upgrade_keeps_its_rows(folder, tmp_path):
    scenario, monitor = STATES["monitor-recovered"], opened(folder, "monitor-recovered", tmp_path)
    stored = reports(folder, "monitor-recovered")[0]["alarms"][0]
    for stop in (scenario.saved_at, scenario.end):
        scenario.feed(monitor, scenario.saved_at, stop)
        report = monitor.report()
        [incident] = report.incidents
        assert (incident.status, incident.onset_row) == ("recovered", stored["onset_row"])
        assert REPAIRED_AT <= incident.end_row <= report.alarms[0].end_row < scenario.saved_at


@from_format_2
def test_a_nowcast_goes_on_at_once(folder, tmp_path):
    nowcast = opened(folder, "monitor-fortnight", tmp_path).report().nowcast
    assert nowcast.withheld is None
    first, stop = scenarios.TIME.searchsorted(
        [nowcast.start_time.timestamp(), nowcast.end_time.timestamp()]
    )
    rows = slice(first, min(stop, SAVED_AT))
    final = roc_auc_score(scenarios.LABEL[rows], scenarios.SCORE[rows])
    low, high = nowcast.roc_auc.interval
    assert low < final < high
    assert abs(nowcast.roc_auc.value - final) < 0.06 < nowcast.roc_auc.so_far - final


@from_format_2
def test_a_daily_jobs_state_opens_and_carries_on(folder, tmp_path):
    saved, later = reports(folder, "job")
    state = unpack(folder / "job.state.xz", tmp_path)
    assert_opens_as(se.evaluate(None, state=state).to_dict(), saved)
    assert_goes_on_as(scenarios.run_daily_job(tmp_path, SAVED_AT, END, notify=None), saved, later)


@from_format_2
@pytest.mark.slow
def test_a_daily_jobs_outbox_tells_an_open_incidents_start_once(folder, tmp_path):
    saved, _ = reports(folder, "job")
    (alarm,) = (alarm for alarm in saved["alarms"] if alarm["kind"] == "ranking")
    assert alarm["active"]
    unpack(folder / "job.state.xz", tmp_path)
    with receiver() as listener:  # it has not had the messages that the outbox still holds
        scenarios.run_daily_job(tmp_path, SAVED_AT, END, listener.url)
    told = [message["type"] for message in listener.messages if alarm["id"] in message["message"]]
    ends = 2 if folder.name == "format-2" else 1  # which told each harm alarm, not its incident
    assert told == ["failure", *["success"] * ends]


@from_format_2
@pytest.mark.slow
def test_a_daily_jobs_outbox_resolves_every_old_subject_and_starts_none_again(folder, tmp_path):
    def outbox():
        with closing(StateFile(state)) as file:
            file.read_monitor()
            return to_state(file.job.outbox)

    state = unpack(folder / "job.state.xz", tmp_path)
    before = outbox()
    with receiver() as down, pytest.warns(UserWarning, match="did not take"):
        down.status = 500  # so the outbox keeps every message
        scenarios.run_daily_job(tmp_path, SAVED_AT, END, down.url)
    after = outbox()
    news = [each["message"] for each in after["unsent"] if each["number"] >= before["count"]]
    assert len(before["is_open"]) == (4 if folder.name == "format-2" else 1)
    for subject in before["is_open"]:
        told = [message["type"] for message in news if message["subject"] == subject]
        assert told in (["success"], ["info"]), subject
    assert not any(after["is_open"].values())


@every_format
def test_a_sinks_file_opens_as_a_monitor(folder, tmp_path):
    saved, _ = reports(folder, "sink")
    assert_holds(figures(se.load(unpack(folder / "sink.state.xz", tmp_path))), saved)


@every_format
@pytest.mark.slow
def test_a_killed_services_folder_opens_and_carries_on(folder, tmp_path):
    saved, later = reports(folder, "service")
    assert saved["rows"]["pending"] and saved["rows"]["labels_waiting"]
    assert saved["drift_status"]["ranking"] == "alarm"
    for packed in (folder / "service").iterdir():
        unpack(packed, tmp_path / "state")
    with live(tmp_path / "state", *SERVICE_OPTIONS) as service:
        assert service.until(lambda: service.logged("listening"))[0]["replayed_rows"] > 0
        assert_opens_as(service.report(), saved)
        assert service.post(*list(posts(0, SAVED_AT))[-3])["retry"]
        for kind, body in posts(SAVED_AT, END):
            service.post(kind, body)
    with live(tmp_path / "state", *SERVICE_OPTIONS) as service:
        assert_goes_on_as(service.report(), saved, later)

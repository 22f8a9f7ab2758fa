"""What a release stored opens for good, and carries on to the reports that it would have given."""

import pytest
from sklearn.metrics import roc_auc_score

import streameval as se
from tests.compatibility import scenarios
from tests.compatibility.scenarios import END, SAVED_AT, SERVICE_OPTIONS, STATES, figures, posts
from tests.compatibility.stored import assert_holds, every_format, formats_from, reports, unpack
from tests.receiver import receiver
from tests.service.rigs import live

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
def test_a_saved_state_opens_and_carries_on(folder, name, saved_again, tmp_path):
    scenario, (saved, later) = STATES[name], reports(folder, name)
    thing = se.load(unpack(folder / f"{name}.state.xz", tmp_path))
    if saved_again:
        thing.save(tmp_path / "again")
        thing = se.load(tmp_path / "again")
    assert_holds(figures(thing), saved)
    scenario.feed(thing, scenario.saved_at, scenario.end)
    assert_holds(figures(thing), later)


@every_state
def test_an_unbroken_run_gives_the_kept_reports(folder, name):
    scenario, thing = STATES[name], STATES[name].make()
    steps = (0, scenario.saved_at), (scenario.saved_at, scenario.end)
    for rows, kept in zip(steps, reports(folder, name), strict=True):
        scenario.feed(thing, *rows)
        assert_holds(figures(thing), kept)


@from_format_2
def test_an_active_alarm_stays_active_until_the_model_recovers(folder, tmp_path):
    saved, _ = reports(folder, "monitor-fortnight")
    (alarm_id,) = (alarm["id"] for alarm in saved["alarms"] if alarm["kind"] == "ranking")
    monitor = se.load(unpack(folder / "monitor-fortnight.state.xz", tmp_path))
    still_broken = 32_700
    for first, stop, is_active in [
        (SAVED_AT, SAVED_AT + 600, True),
        (SAVED_AT + 600, still_broken, True),
        (still_broken, END, False),
    ]:
        STATES["monitor-fortnight"].feed(monitor, first, stop)
        report = monitor.report()
        ranking = [(alarm.id, alarm.active) for alarm in report.alarms if alarm.kind == "ranking"]
        assert ranking == [(alarm_id, is_active)]
        assert (report.health.status == "failing") == is_active


@from_format_2
def test_a_nowcast_goes_on_at_once(folder, tmp_path):
    nowcast = se.load(unpack(folder / "monitor-fortnight.state.xz", tmp_path)).report().nowcast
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
    assert_holds(se.evaluate(None, state=state).to_dict(), saved)
    assert_holds(scenarios.run_daily_job(tmp_path, SAVED_AT, END, notify=None), later)


@from_format_2
def test_a_daily_jobs_outbox_tells_an_open_alarms_start_and_end_once(folder, tmp_path):
    saved, _ = reports(folder, "job")
    (alarm,) = (alarm for alarm in saved["alarms"] if alarm["kind"] == "ranking")
    assert alarm["active"]
    unpack(folder / "job.state.xz", tmp_path)
    with receiver() as listener:  # it has not had the messages that the outbox still holds
        scenarios.run_daily_job(tmp_path, SAVED_AT, END, listener.url)
    told = [message["type"] for message in listener.messages if alarm["id"] in message["message"]]
    assert told == ["failure", "success"]


@every_format
def test_a_sinks_file_opens_as_a_monitor(folder, tmp_path):
    saved, _ = reports(folder, "sink")
    del saved["alarms"], saved["drift_status"]  # the Sink works these out from the periods
    assert_holds(figures(se.load(unpack(folder / "sink.state.xz", tmp_path))), saved)


@every_format
def test_a_killed_services_folder_opens_and_carries_on(folder, tmp_path):
    saved, later = reports(folder, "service")
    assert saved["rows"]["pending"] and saved["rows"]["labels_waiting"]
    assert saved["drift_status"]["ranking"] == "alarm"
    for packed in (folder / "service").iterdir():
        unpack(packed, tmp_path / "state")
    with live(tmp_path / "state", *SERVICE_OPTIONS) as service:
        assert service.until(lambda: service.logged("listening"))[0]["replayed_rows"] > 0
        assert_holds(service.report(), saved)
        assert service.post(*list(posts(0, SAVED_AT))[-3])["retry"]
        for kind, body in posts(SAVED_AT, END):
            service.post(kind, body)
    with live(tmp_path / "state", *SERVICE_OPTIONS) as service:
        assert_holds(service.report(), later)

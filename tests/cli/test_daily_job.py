import logging
import threading
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest

import streameval as se
from streameval.readers import limits
from streameval.run import job as daily
from tests.receiver import SECRET, receiver
from tests.service.rigs import DAY, START, assert_alike


def write(name, *lines):
    Path(name).write_text("".join(line + "\n" for line in lines))


def write_weeks(weeks=6, rows=14_000):
    """A model that breaks in week 4, with chargebacks that take up to 10 days."""
    random, n = np.random.default_rng(1), weeks * rows
    time = START + np.arange(n) * 7 * DAY // rows
    fraud = random.random(n) < 0.03
    score = (random.normal(size=n) + 2.5 * fraud * (np.arange(n) < 3 * rows)).round(3)
    known = time + random.integers(0, 10 * DAY, n)
    for week in range(weeks):
        now = slice(week * rows, (week + 1) * rows)
        due = np.flatnonzero(fraud & ((known - START) // (7 * DAY) == week))
        scores = {"key": np.arange(n)[now], "at": time[now], "risk": score[now]}
        pa.csv.write_csv(pa.table(scores), f"p{week}.csv")
        pa.csv.write_csv(pa.table({"txn": due, "came": known[due]}), f"l{week}.csv")


@pytest.mark.parametrize("more", ["", "--retention 14d --window 7d"])
@pytest.mark.slow
def test_runs_with_no_flags_equal_one_unbroken_run(run, more):
    write_weeks()
    flags = "--score risk --id key --time at --label-id txn --label-time came --silence negative "
    flags += f"--every 1d --maturity 10d --threshold 2 --cost-fn 20 {more}"
    for week in range(6):
        last = run(
            f"evaluate p{week}.csv --labels l{week}.csv --state s --json", flags * (not week)
        )
    files = " ".join(f"p{week}.csv --labels l{week}.csv" for week in range(6))
    whole = run("evaluate --json", files, flags).report
    assert "ranking" in [alarm["kind"] for alarm in whole["alarms"]]
    assert_alike(last.report, whole)
    assert_alike(run("evaluate p2.csv --labels l3.csv --state s --json").report, whole)
    assert se.load("s").report().overall.roc_auc == whole["overall"]["roc_auc"]


def test_a_label_finds_its_prediction_though_the_first_run_had_no_labels(run):
    write("p.csv", "key,score", "a,0.9", "b,0.2", "c,0.1")
    write("l.csv", "key", "a", "b")
    assert "--id if they come in a later run" in run("evaluate p.csv --state s").err
    assert run("evaluate p.csv --id key --silence negative --state s").status == 0
    assert run("evaluate --labels l.csv --state s --json").report["overall"]["recall"] == 0.5


@pytest.mark.parametrize("block", [16, 2**20])
def test_rows_without_ids_count_once(run, monkeypatch, block):
    monkeypatch.setattr(limits, "BLOCK", block)
    rows = ["score,label,shop", "0.9,1,ab", "high,0,c", "0.2,0,", "0.3,1,c", "low,1,c", "0.4,0,d"]

    def counts(*lines):
        write("log.csv", *lines)
        done = run("evaluate log.csv --segment shop --state s --skip-invalid --json")
        return done.report["rows"]["scored"], done.report["rows"]["invalid"]

    assert counts(*rows[:4]) == counts(*rows[:4]) == (2, 1)
    assert counts(*rows) == counts(*rows[:4]) == counts(*rows) == (4, 2)  # it has grown
    assert counts(*rows[:2], "0.5,1,c", *rows[3:]) == (9, 3)  # it only begins alike


@pytest.mark.parametrize("paths", ["log log/day=1 log/day=1/a.csv", "log/day=1/a.csv log"])
def test_a_file_counts_once_by_whichever_folder_it_is_named(run, paths):
    Path("log/day=1").mkdir(parents=True)
    write("log/day=1/a.csv", "score,label", "0.9,1", "0.1,0")
    for path in paths.split():
        assert run("evaluate --state s --json", path).report["overall"]["n"] == 2


def test_like_files_of_two_partitions_both_count(run):
    for day in (1, 2):
        Path(f"log/day={day}").mkdir(parents=True)
        write(f"log/day={day}/a.csv", "score,label", "0.9,1", "0.1,0")
        assert run("evaluate log --state s --json").report["overall"]["n"] == 2 * day


def test_an_edited_file_without_ids_is_pointed_out(run):
    def is_doubted(flags, *rows):
        write("log.csv", "key,score,label", "a,0.9,1", "b,0.2,0", *rows)
        return "count twice" in run("evaluate log.csv", flags).err

    for flags in ("--state s", "--state with-ids --id key"):
        assert not is_doubted(flags)
        assert not is_doubted(flags, "c,0.3,")  # it has grown
        assert not is_doubted(flags)
        assert is_doubted(flags, "c,0.3,1") == ("--id" not in flags)


def export(*days, name="log.csv"):
    rows = (f"2025-03-0{day} 1{hour}:00,0.{day}{hour},{hour}" for day in days for hour in (1, 0))
    write(name, "time,score,label", *rows)


def test_exports_without_ids_count_once_in_any_order(run):
    def scored(*days):
        export(*days)
        return run("evaluate log.csv --state s --json").report["overall"]["n"]

    assert scored(1, 2, 3) == scored(2, 3, 1) == 6
    assert scored(5, 4, 3, 2, 1) == 10  # it has grown, and has the newest first
    assert scored(4, 6, 5) == 12


def test_a_compacted_folder_without_ids_counts_once(run):
    Path("log").mkdir()
    for day in (1, 2, 3):
        export(day, name=f"log/{day}.csv")
        run("evaluate log --state s")
    export(4, 2, 1, name="log/1.csv")
    Path("log/2.csv").unlink()
    assert run("evaluate log --state s --json").report["overall"]["n"] == 8


def test_exports_without_ids_that_overlap_in_part_are_refused(run):
    export(1, 2, 3)
    run("evaluate log.csv --state s")
    export(2, 3, 4)
    done = run("evaluate log.csv --state s")
    assert done.status == 2 and "counted in an earlier run" in done.err
    assert run("evaluate log.csv --state s --json --id=").report["overall"]["n"] == 12


def simulated_days(rows_a_day, step, decimals):
    """Four days of rows in order, with times that are cut to `step` seconds."""
    random, size = np.random.default_rng(0), 4 * rows_a_day
    times = 1_735_689_600 + np.arange(size) * 86_400 // rows_a_day // step * step
    scores = random.random(size).round(decimals)
    return pa.table({"time": times, "score": scores, "label": random.integers(0, 2, size)})


@pytest.mark.parametrize(
    ("rows_a_day", "step", "decimals", "shared"),
    [(100, 1, 6, 1), (5, 86_400, 6, 5), (500, 86_400, 6, 500), (500, 86_400, 1, 500)],
)
def test_exports_that_share_the_time_at_their_edge_count_it_once(
    tmp_path, rows_a_day, step, decimals, shared
):
    log = simulated_days(rows_a_day, step, decimals)
    se.evaluate(log[: 3 * rows_a_day], state=tmp_path / "s")
    report = se.evaluate(log[3 * rows_a_day - shared :], state=tmp_path / "s")
    assert report.overall == se.evaluate(log).overall


@pytest.mark.parametrize(
    ("step", "decimals", "start", "time"),
    [
        (1, 6, 1_498, "time"),
        (86_400, 6, 1_490, "time"),
        (86_400, 1, 500, "time"),
        (1, 6, 1_490, ""),
    ],
)
def test_short_or_tied_overlaps_are_refused(tmp_path, step, decimals, start, time):
    log = simulated_days(500, step, decimals)
    se.evaluate(log[:1_500], state=tmp_path / "s", time=time)
    with pytest.raises(ValueError, match="counted in an earlier run"):
        se.evaluate(log[start:], state=tmp_path / "s")
    assert se.evaluate(log[start:], state=tmp_path / "s", id="").overall.n == 3_500 - start


def test_new_rows_that_equal_the_last_ones_by_chance_are_not_lost(tmp_path):
    log = pa.table(
        {"time": [1, 2, 2, 3, 4], "score": [0.9, 0.1, 0.1, 0.1, 0.8], "label": [1, 0, 0, 0, 1]}
    )
    se.evaluate(log[:2], state=tmp_path / "s", time_format="s")
    assert se.evaluate(log[2:], state=tmp_path / "s").overall.n == 5


def test_a_day_that_two_exports_divide_counts_whole(tmp_path):
    log = simulated_days(500, 86_400, 1)
    se.evaluate(log[:1_250], state=tmp_path / "s")
    report = se.evaluate(log[1_250:], state=tmp_path / "s")
    assert report.overall.n == 2_000
    assert any("250 rows are as old as" in note for note in report.notes)


@pytest.mark.parametrize("decision", ["action", "new=action"])
def test_a_decision_can_be_added_on_a_later_day(run, decision):
    first = ["a,2025-03-01,0.9,0.8,1", "b,2025-03-01,0.2,0.1,0"]
    later = ["c,2025-03-02,0.9,0.7,1,0", "d,2025-03-02,0.1,0.3,0,1"]
    header, flags = "id,time,score,new,label", "--score score --score new --json"
    write("first.csv", header, *first)
    write("later.csv", f"{header},action", *later)
    write("whole.csv", f"{header},action", *(f"{row}," for row in first), *later)
    run("evaluate first.csv --state s", flags)
    expected = run("evaluate whole.csv --decision", decision, flags).report["models"]
    for again in (f"--decision {decision}", "", f"--decision {decision} {flags}"):
        assert run("evaluate later.csv --state s --json", again).report["models"] == expected
    assert expected != run("evaluate whole.csv", flags).report["models"]
    assert run("evaluate later.csv --state s --decision label").status == 2


def test_a_further_decision_may_name_a_model_that_only_the_state_knows(run):
    header = "id,time,score,new,label,old_action,new_action"
    write("first.csv", header, "a,2025-03-01,0.9,0.8,1,1,1", "b,2025-03-01,0.2,0.1,0,0,0")
    write("later.csv", header, "c,2025-03-02,0.9,0.7,1,0,0", "d,2025-03-02,0.1,0.3,0,1,1")
    run("evaluate first.csv --state s --score score --score new --decision new=new_action")
    done = run("evaluate later.csv --state s --decision old_action --decision new=new_action")
    assert done.status == 2 and "is now old_action, new=new_action" in done.err
    both = "--decision new=new_action --decision old_action"
    assert run("evaluate later.csv --state s --json", both).report["overall"]["recall"] == 0.5


@pytest.mark.parametrize("days", [[0, 0], [6, 8, 9, 14, 14]], ids=["in place", "moving"])
def test_a_row_is_replaced_within_a_file_that_outlasts_the_retention(tmp_path, days):
    scores = [0.1] * (len(days) - 1) + [0.9, 0.2]
    log = {"id": ["a"] * len(days) + ["z"], "time": np.array([*days, 17]) * 86_400, "score": scores}
    log["label"] = [1] * len(days) + [0]
    options = {"id": "id", "time_format": "s", "retention": "5d", "max_gap": "30d"}
    report = se.evaluate(log, state=tmp_path / "s", replace=True, **options)
    assert report.overall.confusion.tp == 1


def test_two_decisions_for_one_model_are_refused(run):
    write("log.csv", "score,label,a,b", "0.9,1,1,0", "0.2,0,0,1")
    done = run("evaluate log.csv --decision a --decision b")
    assert done.status == 2 and "--decision names two columns for one model" in done.err


def test_a_reordered_table_with_neither_ids_nor_times_is_refused(tmp_path):
    scores = np.random.default_rng(0).random(50)
    se.evaluate({"score": scores, "label": scores > 0.3}, state=tmp_path / "s")
    with pytest.raises(ValueError, match="counted in an earlier run"):
        se.evaluate({"score": scores[::-1], "label": scores[::-1] > 0.3}, state=tmp_path / "s")


@pytest.mark.parametrize("step", [None, 1, 86_400])
def test_other_rows_of_the_same_days_count_though_their_scores_tie(tmp_path, step):
    random, total = np.random.default_rng(0), 0
    for size in (100, 100, 30, 3_000, 100, 300):
        rows = {"score": random.random(size).round(2), "label": random.integers(0, 2, size)}
        if step:
            rows["time"] = 1_735_689_600 + random.integers(0, 3 * 86_400, size) // step * step
        report, total = se.evaluate(rows, state=tmp_path / "s"), total + size
        assert report.overall.n == total
    assert any("older than the newest" in note for note in report.notes) == bool(step)


def test_the_library_carries_on(tmp_path):
    state, monday = tmp_path / "s", {"p": [0.9, 0.4], "y": ["bad", "good"]}
    se.evaluate(monday, score="p", label="y", positive="bad", threshold=0.3, state=state)
    se.evaluate(monday, state=state)
    report = se.evaluate({"p": [0.2], "y": ["bad"]}, state=state)
    assert report.overall.confusion == se.Confusion(tp=1, fp=1, fn=1, tn=0)
    assert se.evaluate(None, state=state) == se.load(state).report()
    with pytest.warns(UserWarning, match=r"threshold was 0\.3 and is now 0\.1"):
        report = se.evaluate({"p": [0.15], "y": ["good"]}, threshold=0.1, state=state)
    assert report.overall.confusion == se.Confusion(tp=1, fp=2, fn=1, tn=0)


def test_a_flag_changes_its_own_setting_and_no_other(run):
    write("a.csv", "a,b,label", "0.4,0.4,0", "0.2,0.2,1")
    write("b.csv", "a,b,label", "0.35,0.35,0")
    first = "--threshold 0.3 --cost-fp 5 --cost-fn 100 --min-change ranking=0.1"
    run("evaluate a.csv --score a --score b --state s", first)
    flags = "--threshold b=0.6 --cost-fn 40 --false-alarm-every 5000"
    done = run("evaluate b.csv --state s --json", flags)
    assert "--cost-fn was 100 and is now 40" in done.err
    assert [it["total_cost"] for it in done.report["models"].values()] == [50, 45]
    changed = [it["setting"] for it in done.report["setting_changes"]]
    assert changed == ["cost_fn", "thresholds", "false_alarm_every"]
    for again in (flags, ""):
        assert_alike(run("evaluate --state s --json", again).report, done.report)


def test_added_columns_count_from_then_on_and_a_grown_file_once(run):
    rows = ["a,b,shop,size,release,label", "0.9,0.1,x,5,v1,1", "0.2,0.8,y,70,v1,0"]
    write("log.csv", *rows)
    run("evaluate log.csv --score a --segment shop --state s")
    write("log.csv", *rows, "0.7,0.6,x,90,v2,1")
    more = "--score a --score b --segment shop --segment size:50 --model-version release"
    report = run("evaluate log.csv --state s --json", more).report
    assert [it["n"] for it in report["models"].values()] == [3, 1]
    assert [it["n"] for it in report["segments"].values()] == [2, 1]
    assert list(report["dimensions"]["size"]["segments"]) == ["50 and over"]
    assert list(report["versions"]) == ["v2"]
    for again in (more, ""):
        assert_alike(run("evaluate log.csv --state s --json", again).report, report)


def test_words_dates_and_decimal_marks_are_remembered(run):
    write("a.csv", "time;score;label;amount", "31/01/2025;0,9;stolen;1,5", "31/01/2025;0,1;fine;2")
    write("b.csv", "time;score;label;amount", "01/02/2025;0,2;stolen;1.000")
    write("c.csv", "time;score;label;amount", "02/02/2025;0,2;stollen;1")
    run("evaluate a.csv --positive stolen --cost-fn amount --state s")
    report = run("evaluate b.csv --state s --json").report
    assert (report["newest_time"][:10], report["overall"]["total_cost"]) == ("2025-02-01", 1000)
    assert "values seen" in run("evaluate c.csv --state s").err
    assert run("evaluate c.csv --positive stollen --state s --json").report["overall"]["n"] == 4


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--threshold 0.5 --every 10", "--every was not given and is now 10"),
        ("--threshold nobody=0.5", "names the model 'nobody'"),
        ("--cost-fn amount", "some earlier rows have no amount"),
        ("--score other", "--score was score and is now other"),
        ("--segment lacking", "lacking"),
        ("--timezone Asia/Tokyo", "--timezone was UTC"),
        ("--positive 0", "'1' has been counted as positive"),
        ("--as-of 2025-01-01", "--as-of would leave later rows out"),
        ("--html s", "would overwrite"),
        ("bad.csv", "bad.csv, line 2"),
        ("s", "carry on from it with --state"),
    ],
)
def test_a_refused_run_leaves_the_state(run, flags, words):
    write("a.csv", "score,other,label", "0.9,1,1", "0.1,1,0")
    write("b.csv", "score,other,label", "0.8,1,1")
    write("bad.csv", "score,other,label", "high,1,1")
    first = "--threshold 0.3 --silence negative"
    run("evaluate a.csv --state s", first)
    before = Path("s").read_bytes()
    done = run("evaluate b.csv --state s", flags)
    assert (done.status, Path("s").read_bytes()) == (2, before)
    assert words in done.err
    assert run("evaluate b.csv --state s --score score", first).status == 0


def test_a_failed_gate_keeps_the_rows(run):
    write("a.csv", "score,label", "0.9,1", "0.1,0")
    assert run("evaluate a.csv --state s --require overall.n>2").status == 1
    assert se.load("s").report().overall.n == 2


def test_runs_at_once_take_turns(tmp_path, monkeypatch):
    state, is_waiting = tmp_path / "s", threading.Event()

    def second():
        with daily.DailyJob({"state": state}, lambda _: is_waiting.set()) as job:
            found.append(job.monitor({}, {}).report().overall.n)

    found, thread = [], threading.Thread(target=second)
    with daily.DailyJob({"state": state}, print) as job:
        thread.start()
        assert is_waiting.wait(60)
        job.spelling()
        monitor = job.monitor({}, {})
        monitor.add_predictions([0.9, 0.1], label=[1, 0])
        job.save(monitor.report())
    thread.join()
    assert found == [2]
    monkeypatch.setattr(daily, "LONGEST_WAIT", 1)
    with daily.DailyJob({"state": state}, print), pytest.raises(ValueError, match="in use"):
        se.evaluate(None, state=state)


def test_a_settled_merge_names_why_labels_are_unmatched(run):
    write("p1.csv", "id,score", "a,0.1")
    write("p2.csv", "id,score", "b,0.9", "c,0.2")
    write("l1.csv", "id")
    write("l2.csv", "id", "a", "b")
    for day in "12":
        run(f"evaluate p{day}.csv --labels l{day}.csv --silence negative --save s{day}")
    done = run("merge s1 s2 --settle --json")
    assert "prediction in another state" in done.report["health"]["findings"][0]["message"]
    assert "use evaluate --state" in " ".join(done.report["notes"])
    assert "007" not in done.out


def write_stretch(number, skill):
    random = np.random.default_rng(number)
    label = random.random(30_000) < 0.1
    score = random.normal(size=len(label)) + skill * label
    shop = ["<!channel> @here [a](http://b) *c*"] * len(label)
    pa.csv.write_csv(pa.table({"score": score, "label": label, "shop": shop}), f"{number}.csv")
    return f"evaluate {number}.csv --state s --json --segment shop --min-change scores=inf"


def test_one_message_at_the_start_and_one_at_the_end(run, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    with receiver() as up, receiver() as down:
        monkeypatch.setenv("STREAMEVAL_NOTIFY", f"{up.url} {down.url}")
        down.status = 500
        assert run(write_stretch(0, 2.5)).status == 0
        assert up.messages == []
        broken = run(write_stretch(1, 1.2))
        (incident,) = broken.report["incidents"]
        assert [message["message"].split()[1] for message in up.messages] == [incident["id"]]
        assert f"to {incident['since']['roc_auc']['value']:.3f}." in up.messages[0]["message"]
        assert "it missed" in up.messages[0]["message"]
        assert "URL number 2 did not take 1 of 1 messages" in broken.err
        assert SECRET not in broken.err + broken.out + caplog.text
        assert SECRET.encode() not in Path("s").read_bytes()
        down.status = 200
        run("evaluate --state s")
        assert down.messages == up.messages
        assert not any(it["active"] for it in run(write_stretch(2, 2.5)).report["alarms"])
        run("evaluate --state s")
    assert [it["type"] for it in up.messages] == ["failure", "success"]
    assert down.messages == up.messages
    told = "".join(it["title"] + it["message"] for it in up.messages)
    assert "has recovered" in told


def test_a_slow_receiver_does_not_hold_up_the_next_run(tmp_path):
    state, rows = tmp_path / "s", {"score": np.arange(40) + 1, "label": np.arange(40) % 2}
    with receiver() as slow:
        slow.may_answer.clear()
        options = {"state": state, "notify": f"{slow.url}?rto=60"}
        first = threading.Thread(target=se.evaluate, args=[rows], kwargs=options)
        first.start()
        assert slow.is_called.wait(60)
        assert se.evaluate({"score": [3], "label": [1]}, state=state).overall.n == 41
        slow.may_answer.set()
        first.join()
        assert se.evaluate(None, **options).overall.n == 41
    assert [it["title"] for it in slow.messages] == ["s: warning: threshold_outside_scores"]


def test_notify_is_refused_without_a_state_or_with_a_bad_url(run):
    write("a.csv", "score,label", "0.9,1", "0.1,0")
    with receiver() as there:
        assert "--notify needs --state" in run("evaluate a.csv --notify", there.url).err
    done = run(f"evaluate a.csv --state s --notify nothing://{SECRET}")
    assert (done.status, SECRET in done.err, Path("s").exists()) == (2, False, False)
    assert "URL number 1" in done.err


def test_a_second_url_with_no_flag_is_not_shown(run):
    write("a.csv", "score,label", "0.9,1", "0.1,0")
    with receiver() as there:
        done = run("evaluate a.csv --state s --notify", there.url, there.url)
    assert (done.status, SECRET in done.err) == (2, False)
    assert "its own --notify" in done.err


def test_a_day_may_have_no_labels(run):
    Path("log.csv").write_text("id,score\na,0.9\nb,0.1\n")
    days = ["", "\n", "[]", '[{"id": "a", "label": 1}, {"id": "b", "label": 0}]', "[\n]\n", ""]
    for labels, scored in zip(days, [0, 0, 0, 2, 2, 2], strict=True):
        Path("labels.json").write_text(labels)
        report = run("evaluate log.csv --labels labels.json --state s --json").report
        assert report["rows"]["scored"] == scored

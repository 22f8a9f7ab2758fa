"""From a page in a file to the rows behind it. The live page's buttons are in test_live.py."""

import csv
import html
import os
import re
import shlex
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streameval as se
from streameval import render
from tests.needs import need_program
from tests.render.streams import DAY, START, broken_rows, mistaken

AWKWARD_NAME = "it's $(touch x) `a`=b; \x1b[2J\n<b>"
PROGRAM = f'streameval() {{ {shlex.quote(sys.executable)} -m streameval "$@"; }}; '


def shell(line):
    paths = os.pathsep.join(filter(None, sys.path))
    environment = os.environ | {"PYTHONPATH": paths}
    command = [need_program("bash"), "-c", PROGRAM + line]
    return subprocess.run(command, capture_output=True, text=True, env=environment, timeout=120)


def lines_in(page):
    return [html.unescape(line) for line in re.findall(r'"command"><code>(.*?)</code>', page, re.S)]


def ids_written_by(line):
    done = shell(line)
    assert done.returncode == 0, done.stderr
    with Path(re.search("Wrote (.*)", done.stderr)[1]).open(encoding="utf-8", newline="") as file:
        return [row["id"] for row in csv.DictReader(file)]


def monitor_of(rows, **settings):
    monitor, columns = se.Monitor(**settings), dict(rows)
    monitor.add_predictions(segment={"channel": columns.pop("channel")}, **columns)
    return monitor


@pytest.mark.slow
@pytest.mark.parametrize("more", ["", "--state job --reference 2025-03-03/2025-03-20"])
def test_the_pages_commands_write_the_rows(tmp_path, monkeypatch, more):
    monkeypatch.chdir(tmp_path)
    rows = broken_rows(AWKWARD_NAME)
    pq.write_table(pa.table(rows), "-my log.parquet")
    Path("options.toml").write_text('segment = ["channel"]\nhtml = "page.html"\nid = "id"')
    flags = f"--config options.toml --skip-invalid --since 2025-04-06 {more} -- '-my log.parquet'"
    assert shell(f"streameval evaluate {flags}").returncode == 0
    page = Path("page.html").read_text(encoding="utf-8")
    Path("page.html").unlink()
    whole, of_slice, since, *_ = lines = lines_in(page)
    assert all(map(str.isprintable, lines))
    during = rows["time"] >= START.timestamp() + 28 * DAY
    assert ids_written_by(whole) == mistaken(rows, during)
    assert ids_written_by(of_slice) == mistaken(rows, during & (rows["channel"] == AWKWARD_NAME))
    assert ids_written_by(since) == mistaken(rows, rows["time"] >= START.timestamp() + 34 * DAY)
    assert not any(Path(name).exists() for name in ("x", "page.html"))


@pytest.mark.slow
def test_a_pipe_is_no_part_of_a_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pq.write_table(pa.table(broken_rows()), "log.parquet")
    shell("streameval evaluate - --html page.html < log.parquet")
    page = Path("page.html").read_text(encoding="utf-8")
    assert lines_in(page)[0].startswith("streameval evaluate FILE --mistakes ")
    assert "in place of FILE" in page
    assert "of --mistakes FILE" in shell("streameval evaluate log.parquet --where a=b").stderr


def test_a_page_from_python_gives_the_arguments():
    monitor = monitor_of(broken_rows("it's"))
    report = monitor.report()
    call = f"monitor.mistakes(incident='{report.incidents[0].id}'"
    assert lines_in(render.html(report)) == [call + ")", call + """, where={'channel': "it's"})"""]


@pytest.mark.parametrize("is_timed", [True, False])
def test_an_incidents_rows_end_with_it_and_come_to_its_totals(is_timed):
    rows, healthy = broken_rows(days=70), broken_rows(days=70, first_bad_day=70)
    is_mended = rows["time"] >= (START + timedelta(days=42)).timestamp()
    rows["score"][is_mended] = healthy["score"][is_mended]
    monitor = monitor_of(rows if is_timed else rows | {"time": None})
    (incident,) = monitor.report().incidents
    assert incident.status == "recovered"
    found, totals = monitor.mistakes(incident=incident.id), incident.explanation.after
    missed = sum(found["label"].to_pylist())
    assert (missed, len(found) - missed) == pytest.approx((totals.missed, totals.wrong_flags))


def test_a_choice_that_names_nothing_is_refused():
    rows = broken_rows()
    scores = {"old": broken_rows(first_bad_day=40)["score"], "new": rows["score"]}
    monitor = monitor_of(rows | {"score": scores})
    (incident,) = monitor.report().incidents
    assert lines_in(render.html(monitor.report())) == []
    for choice, words in (
        ({"incident": incident.id}, "is a challenger's"),
        ({"incident": "abc"}, f"names no incident .newest: {incident.id}"),
        ({"where": {"channel": "App"}}, "'channel=App' names no segment.*'channel'"),
        ({"where": {"shop": "app"}}, "names no segment"),
    ):
        with pytest.raises(ValueError, match=words):
            monitor.mistakes(**choice)

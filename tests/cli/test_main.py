"""The command as a process."""

import errno
import gzip
import json
import os
import re
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest

import streameval
from streameval.cli.main import program
from tests.needs import need_module

COMMAND = [sys.executable, "-m", "streameval", "evaluate"]
LOG = b"score,label\n0.1,0\n0.4,1\n0.4,0\n0.9,1\n"

COMMANDS = {name: program.get_command(None, name) for name in program.list_commands(None)}


def test_version_names_the_kernel(run, kernel):
    assert run("--version").out == f"streameval {streameval.__version__} ({kernel} kernel)\n"


@pytest.mark.parametrize("flag", ["--max-gap", "--max-ahead", "--maturity", "--retention"])
def test_a_bad_duration_of_the_service_names_its_flag(run, flag):
    need_module("fastapi")
    done = run(f"monitor --state folder {flag} soon")
    assert done.status == 2
    assert done.err.startswith(f"Error: {flag} 'soon' is not a positive duration")


def test_a_compressed_pipe():
    done = subprocess.run([*COMMAND, "-", "--json"], input=gzip.compress(LOG), capture_output=True)
    assert json.loads(done.stdout)["overall"]["roc_auc"] == 0.875
    assert done.stderr.startswith(b"standard input: reading")


def test_a_closed_pipe_is_not_an_alarm():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(
        [*COMMAND, "-", "--json"], input=LOG, stdout=writer, stderr=subprocess.PIPE
    )
    os.close(writer)
    assert (done.returncode, len(done.stderr.splitlines())) == (141, 1)


def test_progress_goes_to_a_terminal_on_standard_error(tmp_path):
    (tmp_path / "log").write_bytes(LOG)
    screen, terminal = need_module("pty").openpty()
    done = subprocess.run(
        [*COMMAND, tmp_path / "log", "--json"],
        stdout=subprocess.PIPE,
        stderr=terminal,
        env=os.environ | {"TERM": "xterm"},
    )
    shown = os.read(screen, 2**16)
    os.close(screen)
    os.close(terminal)
    assert json.loads(done.stdout)["overall"]["n"] == 4
    assert b"4 rows" in shown
    assert b"100%" in shown


@pytest.mark.parametrize("kind", [ZeroDivisionError, ValueError, TypeError, ImportError])
@pytest.mark.parametrize(
    "place",
    [
        "readers.guess.Chooser.choose",
        "readers.records._at_once",
        "readers.numbers.NumberRule.read",
        "monitoring.monitor.Monitor.add_predictions",
    ],
)
def test_a_fault_of_ours_is_neither_bad_input_nor_an_alarm(run, monkeypatch, place, kind):
    Path("log").write_text('{"score": 0.1, "label": 0}\n' * 2)
    monkeypatch.setattr(f"streameval.{place}", Mock(side_effect=kind("ours")))
    done = run("evaluate log --skip-invalid")
    assert done.status == 70
    assert f"a fault in streameval, {kind.__name__}('ours')" in done.err


def test_a_full_temporary_folder_is_named(run, monkeypatch):
    Path("log").write_text("time,score,label\n2025-03-02,0.1,0\n2025-03-01,0.9,1\n")
    full = OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    monkeypatch.setattr("streameval.store.spool.TemporaryFile", Mock(side_effect=full))
    done = run("evaluate log")
    assert done.status == 2 and "a disk is full" in done.err and "TMPDIR" in done.err


@pytest.mark.parametrize("name", ["window=7d.csv", "max_bins", "time=2024-01-01", "top_k.csv"])
def test_a_file_is_reported_under_its_own_name(run, name):
    Path(name).write_text("score,label\n0.5,good\n")
    assert run("evaluate", name).err.splitlines()[-1] == (
        f"Error: {name}, line 2, column 'label': 'good' is not a usual label; values seen: 'good'; "
        "name the class with --positive. To count such rows and go on, pass --skip-invalid"
    )


def test_the_manual_has_every_option():
    page = (Path(__file__).parents[2] / "docs/commands.md").read_text("utf-8")
    commands = COMMANDS.values()
    flags = {flag for c in commands for p in c.params for flag in p.opts if flag.startswith("--")}
    assert flags - set(re.findall(r"--[a-z-]+", page)) == set()


def test_a_stray_value_of_the_service_is_not_shown(run):
    done = run("monitor --state s --port -1 --notify json://127.0.0.1/a json://127.0.0.1/secret")
    assert done.status == 2 and "--notify A --notify B" in done.err
    assert "/secret" not in done.out + done.err


@pytest.mark.parametrize("command", ["", "demo", "backup a b", "simulate --format"])
@pytest.mark.parametrize("rest", ["analyst:a@horse@127.0.0.1/db", "127.0.0.1/db?password=horse"])
def test_the_parser_does_not_repeat_a_password(run, command, rest):
    done = run(command, "postgresql://" + rest)
    assert done.status == 2 and done.err.startswith("Usage: ") and "127.0.0.1/db" in done.err
    assert "horse" not in done.out + done.err


@pytest.mark.parametrize("name", ["streameval", *COMMANDS])
def test_help_has_an_example_that_parses_and_no_python_types(run, name):
    words = run(name.removeprefix("streameval"), "--help").out
    assert not re.search(r"<\w|\[default", words)
    assert not (name == "backtest" and re.search("--(window|half-life|trace|save) ", words))
    assert ("1048576" in words) == (name in ("evaluate", "backtest"))
    examples = words.split("Example:\n")[1].split("\n\n")[0].replace("\\\n", "").splitlines()
    for _, command, *arguments in map(str.split, examples):
        COMMANDS[command].make_context(command, arguments)
    assert examples


def test_numpy_is_not_loaded_before_the_process_is_prepared():
    check = "import sys, streameval.cli.main; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


def test_a_plain_csv_loads_only_what_it_needs(tmp_path):
    """The positives' scores drift, so that the interval is widened by Student's t."""
    rows = (
        f"2025-01-{1 + row // 100:02},{row % 2},{row / 2_000 if row % 2 else row % 97 / 97}\n"
        for row in range(2_000)
    )
    (tmp_path / "log.csv").write_text("time,label,score\n" + "".join(rows))
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], tmp_path / "log.csv", "--every=1d"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = set(re.findall(r"\| +(\S+)$", imports, re.MULTILINE))
    assert "pyarrow.csv" in loaded
    assert not loaded & {"jinja2", "pandas.core", "plotly", "river", "scipy"}
    assert not loaded & {"streameval.migration", "streameval.notify", "streameval.replay"}
    assert not loaded & {"streameval.render.page", "streameval.render.timeline_charts"}

"""The table of options: what follows from an entry, and what a later run keeps."""

import inspect
import json
import lzma
import textwrap
from dataclasses import fields
from pathlib import Path

import pytest

import streameval as se
from streameval.monitoring.settings import MonitorSettings
from streameval.readers.fields import FIELDS, Spelling
from streameval.settings.option import arguments_of
from streameval.settings.table import OPTIONS, ColumnOptions, CountingOptions
from tests.extending import example, run_extended

OLD_STATE = Path(__file__).parent / "fixtures" / "format-2" / "monitor-merged.state.xz"

WITH_A_NEW_OPTION = """
import contextlib, inspect, io, json, pathlib
import streameval as se
from streameval.cli.main import main
from streameval.monitoring.control import MonitorControl
from streameval.spark.job import Job

def command(words):
    output = io.StringIO()
    with contextlib.redirect_stdout(output), contextlib.redirect_stderr(output):
        with contextlib.suppress(SystemExit):
            main(words.split())
    return " ".join(output.getvalue().split())

def value(monitor):
    return MonitorControl(monitor).settings.min_amount

def after(words):
    command("evaluate --json --state job " + words)
    return value(se.load("job"))

pathlib.Path("log.csv").write_text("score,label\\n0.1,0\\n0.9,1\\n")
pathlib.Path("options.toml").write_text("min-amount = 9")
takers = se.Monitor, se.evaluate, se.backtest
line = "--min-amount N The least amount that matters. Default: 1."
job = Job.parse(joined=False, score="score", label="label", min_amount=4)
print(json.dumps({
    "defaults": [inspect.signature(taker).parameters["min_amount"].default for taker in takers],
    "help": [line in command(name + " --help") for name in ("evaluate", "backtest", "monitor")],
    "library": value(se.Monitor(min_amount=3)),
    "spark": value(job.monitor()),
    "runs": list(map(after, ["log.csv --min-amount 5", "", "--config options.toml"])),
    "reset": after("--reset min-amount"),
    "refusal": command("evaluate log.csv --min-amount 0"),
    "old state": value(se.load("old")),
}))
"""


@pytest.mark.slow
def test_the_option_that_the_guide_adds_works_everywhere(tmp_path):
    entry = textwrap.indent(example("Add an option"), "    ")
    field = "monitoring/settings.py", "    max_segments: int\n", "    min_amount: int\n"
    (tmp_path / "old").write_bytes(lzma.decompress(OLD_STATE.read_bytes()))
    printed = run_extended(
        tmp_path, "settings/table.py", "    window: ", entry, WITH_A_NEW_OPTION, [field]
    )
    assert json.loads(printed) == {
        "defaults": [1, 1, 1],
        "help": [True, True, True],
        "library": 3,
        "spark": 4,
        "runs": [5, 5, 9],
        "reset": 1,
        "refusal": "Error: --min-amount 0 is not a whole number of at least 1",
        "old state": 1,
    }


def test_every_stored_option_has_a_field_to_hold_it():
    held = {field.name for field in fields(MonitorSettings)}
    assert arguments_of(CountingOptions).keys() - held == {"drift"}  # which becomes `alarms`
    assert set(FIELDS) == arguments_of(ColumnOptions).keys()
    assert vars(Spelling()).keys() <= OPTIONS.keys()


def test_a_monitors_signature_has_its_true_defaults():
    parameters = inspect.signature(se.Monitor).parameters
    defaults = {name: parameter.default for name, parameter in parameters.items()}
    assert defaults["max_bins"] == 2**20
    assert MonitorSettings.of(defaults) == MonitorSettings.of({})
    with pytest.raises(TypeError, match="unexpected argument 'cost_fp'"):
        se.Monitor(cost_fp=5)


def test_a_later_run_keeps_whatever_it_does_not_give():
    first = {"threshold": {None: 0.3, "new": 0.7}, "cost_fp": 5, "min_change": {"cost": 0.9}}
    stored = MonitorSettings.of(first)
    assert stored.updated({}) == stored
    later = stored.updated({"threshold": 0.4, "cost_fn": 20, "min_change": {"ranking": 0.1}})
    assert (later.threshold, later.thresholds) == (0.4, {"new": 0.7})
    assert later.cost == se.Cost(fp=5, fn=20)
    assert later.alarms.min_change == stored.alarms.min_change | {"ranking": 0.1}
    reset = later.updated({"reset": ["threshold", "min-change", "cost-fp"]})
    assert reset == MonitorSettings.of({"cost_fn": 20})

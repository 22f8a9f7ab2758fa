"""A kind of alarm is one class."""

import json

import streameval as se
from tests.drift.streams import stream
from tests.extending import example, run_extended

PROGRAM = """
import json
import numpy as np
import streameval as se
from streameval.render import wording

monitor = se.load("before.state")
at_first = monitor.report().drift_status["low_positives"]
rng = np.random.default_rng(1)
for signal in (2.3, 2.3, 0.5):
    label = rng.random(40_000) < 0.02
    monitor.add_predictions(rng.normal(size=40_000) + signal * label, label=label)
    monitor.save("after.state")
    monitor = se.load("after.state")
notices = [n for n in wording.notices(monitor.report()) if n.alarm.kind == "low_positives"]
print(json.dumps([at_first, [(n.title, n.alarm.row, n.finding) for n in notices]]))
"""


def test_one_class_adds_a_kind_even_to_a_state_saved_without_it(tmp_path):
    label, score = stream({})
    monitor = se.Monitor()
    monitor.add_predictions(score, label=label)
    monitor.save(tmp_path / "before.state")
    kind = example("Add a kind of alarm") + "\n\n"
    printed = run_extended(tmp_path, "drift/kinds.py", "def _relative(", kind, PROGRAM)
    at_first, [(title, row, message)] = json.loads(printed)
    assert (at_first, title) == ("not enough data", "More low positives")
    assert 120_000 < row < 130_000
    assert message.startswith("The share of low positives rose from")

"""Damages a state folder at random. Each must be refused, or give the right report.

    python -m simulations.durability.service_damage [DAMAGES]

A folder that starts is given the rest of the stream, whose labels read its rows on hold.
"""

import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

from simulations.durability.service_kills import is_alike
from simulations.shared.live import posts, settings_for
from simulations.shared.running import print_table
from streameval.errors import InputError
from streameval.service.durable import DurableMonitor
from streameval.simulate import transactions

OPTIONS = {
    "score": ["score", "challenger"], "segment": "channel", "cost_fn": "amount", "every": "15m",
    "silence": "negative", "maturity": "1d", "retention": "2d", "checkpoint_every": 6_000,
}  # fmt: skip


def damage_at_random(folder, rng):
    """Flip a bit, cut a file short, or remove one. Half the time, a larger file is likelier."""
    files = [it for it in sorted(folder.iterdir()) if it.stat().st_size]
    sizes = np.array([it.stat().st_size for it in files]) ** rng.integers(2)
    path = files[rng.choice(len(files), p=sizes / sizes.sum())]
    data, kind = bytearray(path.read_bytes()), rng.choice(["a bit", "a cut", "a missing file"])
    if kind == "a bit":
        data[rng.integers(len(data))] ^= 1 << int(rng.integers(8))
        path.write_bytes(data)
    elif kind == "a cut":
        path.write_bytes(data[: rng.integers(len(data))])
    else:
        path.unlink()
    return str(kind)


def run(folder, bodies, copy_to=None):
    """The report after these posts. `copy_to` gets the folder as kill -9 would leave it."""
    settings = settings_for(folder, **OPTIONS)
    monitor = DurableMonitor(settings)
    try:
        for kind, body in bodies:
            monitor.add(settings.reader.post(kind, body, None))
        report = monitor.timeline().whole(monitor.report()).to_dict()
        if copy_to:
            shutil.copytree(folder, copy_to)
        return report
    finally:
        monitor.close()


def main(damages=200):
    bodies = list(posts(transactions(9, 2_000, fraud_rate=0.03, label_days=1), "12h"))
    first, rest = bodies[: len(bodies) * 3 // 4], bodies[len(bodies) * 3 // 4 :]
    rng, outcomes = np.random.default_rng(0), Counter()
    with tempfile.TemporaryDirectory() as scratch:
        stopped, killed, copy = (Path(scratch, name) for name in ("stopped", "killed", "copy"))
        run(stopped, first, copy_to=killed)
        expected = run(Path(scratch, "whole"), bodies)
        for number in range(damages):
            folder = (stopped, killed)[number % 2]
            shutil.rmtree(copy, ignore_errors=True)
            kind = damage_at_random(shutil.copytree(folder, copy), rng)
            try:
                outcome = "right" if is_alike(run(copy, rest), expected) else "wrong"
            except InputError as error:
                assert str(copy) in str(error), error
                outcome = "refused"
            outcomes[folder.name, kind, outcome] += 1
    cases = sorted({key[:2] for key in outcomes})
    print_table(
        ["Folder", "Damage", "Refused", "Right report", "Wrong report"],
        [[*it, *(outcomes[*it, end] for end in ("refused", "right", "wrong"))] for it in cases],
    )
    assert not any(outcome == "wrong" for *_, outcome in outcomes)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

"""A folder that is missing a file, stale or damaged is refused; a backup is whole."""

import shutil
import sqlite3
import threading
from contextlib import closing

import numpy as np
import pytest

import streameval as se
from simulations.durability.service_damage import damage_at_random
from streameval.errors import InputError
from streameval.service.backup import back_up
from tests.compatibility.stored import FIXTURES, assert_holds, reports, unpack
from tests.service.rigs import DAY, START, assert_alike, predictions, refusal

DATABASES = ("journal.sqlite", "checkpoint.sqlite")
OPTIONS = {"every": "1h", "checkpoint_every": 2_000}


def labels(count, first=0):
    return [
        {"id": f"p{n}", "label": n * 37 % 100 > 70, "label_time": START + 9 * DAY}
        for n in range(first, first + count)
    ]


@pytest.fixture
def running(rig):
    """It has a checkpoint with rows on hold, and batches after that."""
    service = rig(**OPTIONS)
    for first in range(0, 3_500, 500):
        service.post("predictions", predictions(500, first))
    service.post("labels", labels(300))
    service.monitor._store.end_checkpoint()
    return service


@pytest.fixture
def killed(running, tmp_path):
    return shutil.copytree(running.settings.folder, tmp_path / "killed")


@pytest.fixture
def stopped(running):
    running.monitor.close()
    return running.settings.folder


def flip(path, at):
    data = bytearray(path.read_bytes())
    data[at] ^= 1
    path.write_bytes(data)


@pytest.mark.slow
def test_a_killed_folder_without_its_wal_files_is_refused(rig, running, killed, tmp_path):
    (copy := tmp_path / "copy").mkdir()
    for name in DATABASES:
        shutil.copy(killed / name, copy)
    with pytest.raises(InputError, match="acknowledged is missing, and the service was not stop"):
        rig(copy, **OPTIONS)
    shutil.copy(killed / "acknowledged", copy)
    with pytest.raises(InputError, match=r"journal.sqlite or its -wal file .* --accept-loss"):
        rig(copy, **OPTIONS)
    for name in DATABASES:
        shutil.copy(killed / f"{name}-wal", copy)
    assert rig(copy, **OPTIONS).report() == running.report()


@pytest.mark.slow
def test_the_two_databases_of_a_stopped_service_are_all_of_it(rig, running, tmp_path):
    before = running.report()
    running.monitor.close()
    (copy := tmp_path / "copy").mkdir()
    for name in DATABASES:
        shutil.copy(running.settings.folder / name, copy)
    assert rig(copy, **OPTIONS).report() == before


@pytest.mark.slow
def test_a_refusal_destroys_nothing_and_what_is_left_can_be_saved(rig, running, tmp_path):
    before = running.report()
    running.post("predictions", predictions(5, 3_500))
    killed = shutil.copytree(running.settings.folder, tmp_path / "killed")
    flip(killed / "journal.sqlite-wal", -100)
    with pytest.raises(InputError, match="lacks the newest 1 acknowledged writes"):
        rig(killed, **OPTIONS)
    assert "--accept-loss" in refusal("backup", killed, tmp_path / "left")
    assert back_up(killed, tmp_path / "left", accept_loss=True) == 1
    assert rig(tmp_path / "left", **OPTIONS).report() == before
    flip(killed / "journal.sqlite-wal", -100)
    assert rig(killed, **OPTIONS).report() == running.report()


@pytest.mark.slow
def test_a_flipped_bit_in_a_held_row_is_refused(rig, stopped):
    path = stopped / "checkpoint.sqlite"
    with closing(sqlite3.connect(path)) as database:
        (records,) = database.execute("SELECT records FROM predictions").fetchone()
    flip(path, path.read_bytes().index(records[:100]) + 31)
    with pytest.raises(InputError, match=r"checkpoint.sqlite is damaged: its rows do not match"):
        rig(stopped, **OPTIONS)


@pytest.mark.slow
def test_a_wrong_count_of_batches_is_refused(rig, running):
    """The next checkpoint would have had a batch that is then replayed on top of it."""
    running.monitor._store.close()
    with closing(sqlite3.connect(running.settings.folder / DATABASES[0])) as journal, journal:
        journal.execute("UPDATE sqlite_sequence SET seq = seq - 1")
    with pytest.raises(InputError, match=r"journal.sqlite is damaged: its batches do not match"):
        rig(running.settings.folder, **OPTIONS)


@pytest.mark.slow
def test_a_checkpoint_from_before_a_change_of_settings_is_refused(rig, stopped, tmp_path):
    """The journal's rows would have been decided by the old threshold."""
    service = rig(stopped, **OPTIONS, threshold=0.1)
    service.post("predictions", predictions(50, 3_500))
    killed = shutil.copytree(stopped, tmp_path / "killed")
    (killed / "checkpoint.sqlite-wal").unlink()
    with pytest.raises(InputError, match=r"checkpoint.sqlite is missing or stale"):
        rig(killed, **OPTIONS, threshold=0.1)


@pytest.mark.parametrize("name", [*DATABASES, "acknowledged"])
@pytest.mark.slow
def test_a_file_of_another_folder_is_refused(rig, stopped, name):
    other = rig(**OPTIONS)
    other.monitor.close()
    shutil.copy(other.settings.folder / name, stopped)
    with pytest.raises(InputError, match=r"do not belong together|of another folder"):
        rig(stopped, **OPTIONS)


@pytest.mark.slow
def test_a_stale_journal_is_refused(rig, stopped):
    old = (stopped / DATABASES[0]).read_bytes()
    service = rig(stopped, **OPTIONS)
    service.post("labels", labels(1, 300))
    service.monitor._store.close()
    (stopped / DATABASES[0]).write_bytes(old)
    with pytest.raises(InputError, match="lacks the newest 1 acknowledged writes"):
        rig(stopped, **OPTIONS)


@pytest.mark.slow
def test_random_damage_is_refused_or_harmless(rig, running, killed, tmp_path):
    running.post("labels", later := labels(3_000, 300))
    expected, refused = running.report(), 0
    for seed in range(25):
        folder = shutil.copytree(killed, tmp_path / str(seed))
        damage_at_random(folder, np.random.default_rng(seed))
        try:
            service = rig(folder, **OPTIONS)
        except InputError as error:
            assert str(folder) in str(error)
            refused += 1
        else:
            service.post("labels", later)
            assert service.report() == expected
            service.monitor._store.close()
    assert 5 < refused < 25


@pytest.mark.slow
def test_backups_of_a_busy_service_each_hold_what_was_acknowledged(rig, tmp_path):
    service, acknowledged = rig(every="1d", checkpoint_every=600), [0]

    def post():
        for first in range(0, 4_000, 100):
            service.post("predictions", predictions(100, first))
            acknowledged.append(first + 100)

    (poster := threading.Thread(target=post)).start()
    copies = {}
    while poster.is_alive() and len(copies) < 4:
        copies[path := tmp_path / "backups" / str(len(copies))] = acknowledged[-1]
        assert back_up(service.settings.folder, path) == 0
    poster.join()
    for path, least in copies.items():
        assert {file.name for file in path.iterdir()} == set(DATABASES)
        copy = rig(path, every="1d")
        assert (rows := copy.report()["rows"]["pending"]) >= least
        assert copy.post("predictions", predictions(4_001)).get("repeated", 0) == rows


@pytest.mark.slow
def test_the_library_loads_a_folder_and_carries_on(running, tmp_path):
    running.post("labels", labels(2, 4_000))  # which wait for their predictions
    monitor = se.load(running.settings.folder)
    assert monitor.report().to_dict()["periods"] == running.report()["periods"]
    monitor.save(tmp_path / "saved")
    monitor = se.load(tmp_path / "saved")
    for kind, rows in (("labels", labels(3_000, 300)), ("predictions", predictions(9, 4_000))):
        running.post(kind, rows)
        columns = {name: [row[name] for row in rows] for name in rows[0]}
        getattr(monitor, f"add_{kind}")(**columns)
    for key in ("rows", "overall", "periods"):
        assert_alike(monitor.report().to_dict()[key], running.report()[key])


@pytest.mark.slow
def test_a_folder_of_format_1_is_loaded_and_left_as_it_was(tmp_path):
    for packed in (FIXTURES / "format-1" / "service").iterdir():
        unpack(packed, tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    saved = reports(FIXTURES / "format-1", "service")[0]
    report = se.load(tmp_path).report().to_dict()
    assert_holds(report, {key: saved[key] for key in ("rows", "overall", "periods", "segments")})
    assert {path: path.read_bytes() for path in before} == before


@pytest.mark.slow
def test_a_backup_overwrites_nothing(stopped, tmp_path):
    with pytest.raises(InputError, match="exists already"):
        back_up(stopped, stopped)
    with pytest.raises(InputError, match="not the state folder of a service"):
        back_up(tmp_path, tmp_path / "copy")

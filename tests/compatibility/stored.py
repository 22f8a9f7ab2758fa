"""Opening the stored fixtures, and holding today's reports against those kept with them."""

import json
import lzma
from pathlib import Path

import pytest

from tests.compatibility.scenarios import REPAIRED_AT

FIXTURES = Path(__file__).parents[1] / "fixtures"
every_format = pytest.mark.parametrize(
    "folder", sorted(FIXTURES.glob("format-*")), ids=lambda folder: folder.name
)

# Wording may change, and what is judged may be corrected. Only what is measured must stay.
_WORDING = ("notes", "message")
_JUDGED = ("alarms", "drift_status", "health", "nowcast")


def formats_from(first):
    """The folders of format number `first` and of all later ones."""
    folders = sorted(FIXTURES.glob("format-*"))
    return [folder for folder in folders if int(folder.name.removeprefix("format-")) >= first]


def unpack(packed, into):
    """A compressed fixture as a plain file in the folder `into`."""
    into.mkdir(exist_ok=True)
    (into / packed.stem).write_bytes(lzma.decompress(packed.read_bytes()))
    return into / packed.stem


def reports(folder, name):
    """What a fixture reported when it was saved, and after more rows."""
    kept = json.loads(lzma.decompress((folder / f"{name}.json.xz").read_bytes()))
    return kept["saved"], kept["later"]


def assert_opens_as(ours, saved):
    """A state that has just been opened has its figures and its alarms, and a like nowcast."""
    assert_holds(ours, saved)
    for pair in zip(ours.get("alarms", ()), saved.get("alarms", ()), strict=True):
        _assert_same_alarm(*pair)
    if "health" in saved:
        assert (ours["health"]["status"] == "failing") == (saved["health"]["status"] == "failing")
    if (nowcast := saved.get("nowcast")) and not nowcast["withheld"]:
        assert ours["nowcast"]["withheld"] is None
        low, high = nowcast["roc_auc"]["interval"]
        assert low <= ours["nowcast"]["roc_auc"]["value"] <= high


def assert_goes_on_as(ours, saved, later):
    """After more rows it has the figures, and the stored alarms have ended as they would have.

    An alarm may be revised only in the fields that the release which stored it revised too.
    """
    assert_holds(ours, later)
    for stored in saved.get("alarms", ()):
        [alarm], [kept] = (
            [alarm for alarm in report["alarms"] if _is_same_change(alarm, stored)]
            for report in (ours, later)
        )
        _assert_same_alarm(alarm, stored, *(name for name in stored if stored[name] != kept[name]))
        assert alarm["ended_by"] == kept["ended_by"]
        if stored["active"] and alarm["ended_by"] == "recovery":
            assert alarm["end_row"] >= REPAIRED_AT


def _is_same_change(alarm, stored):
    """Format 1 reported no ids."""
    return all(alarm.get(name) == stored.get(name) for name in ("kind", "segment", "onset_row"))


def _assert_same_alarm(ours, kept, *but_for):
    fields = kept.keys() - {"explanation", *but_for}
    assert_holds(ours, {field: kept[field] for field in fields}, "alarm")


def assert_holds(ours, kept, path="report"):
    """Every measured figure that was kept is there, with the same value. There may be new ones."""
    if path.endswith(".roc_auc_interval") and isinstance(kept, list) and None not in kept:
        # Clusters may widen an interval, and so raise a p-value.
        assert ours[0] <= kept[0] + 1e-11 and kept[1] - 1e-11 <= ours[1], path
    elif path.endswith(".p_value") and isinstance(kept, float):
        assert ours >= kept * (1 - 1e-9), path
    elif isinstance(kept, dict):
        for key in kept.keys() - _WORDING:
            assert key in ours, f"{path}.{key}"
            if key not in _JUDGED and f"{path}.{key}" != "report.status":  # a detector's
                assert_holds(ours[key], kept[key], f"{path}.{key}")
    elif isinstance(kept, list):
        assert len(ours) == len(kept), path
        for index, pair in enumerate(zip(ours, kept, strict=True)):
            assert_holds(*pair, f"{path}[{index}]")
    elif isinstance(kept, float):
        assert ours == pytest.approx(kept, rel=1e-11, abs=1e-12), path
    else:
        assert ours == kept, path

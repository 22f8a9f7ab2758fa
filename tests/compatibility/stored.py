"""Opening the stored fixtures, and holding today's reports against those kept with them."""

import json
import lzma
from pathlib import Path

import pytest

FIXTURES = Path(__file__).parents[1] / "fixtures"
every_format = pytest.mark.parametrize(
    "folder", sorted(FIXTURES.glob("format-*")), ids=lambda folder: folder.name
)

_WORDING = ("notes", "message")  # which may change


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


def assert_holds(ours, kept, path="report"):
    """Every key that was kept is there, with the same value. There may be new ones."""
    if path.endswith(".roc_auc_interval") and isinstance(kept, list) and None not in kept:
        # Clusters may widen an interval, and so raise a p-value.
        assert ours[0] <= kept[0] + 1e-11 and kept[1] - 1e-11 <= ours[1], path
    elif path.endswith(".p_value") and isinstance(kept, float):
        assert ours >= kept * (1 - 1e-9), path
    elif isinstance(kept, dict):
        for key in kept.keys() - _WORDING:
            assert key in ours, f"{path}.{key}"
            assert_holds(ours[key], kept[key], f"{path}.{key}")
    elif isinstance(kept, list):
        assert len(ours) == len(kept), path
        for index, pair in enumerate(zip(ours, kept, strict=True)):
            assert_holds(*pair, f"{path}[{index}]")
    elif isinstance(kept, float):
        assert ours == pytest.approx(kept, rel=1e-11, abs=1e-12), path
    else:
        assert ours == kept, path

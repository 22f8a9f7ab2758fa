"""The schema that is derived from the classes is frozen in a file, so that no change is by chance.

After a change that is meant, write the file anew with `python -m tests.state.test_schema`.
"""

import json
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from numpy.typing import NDArray

import streameval as se
import streameval.spark.partial
import streameval.store.schema
from streameval.service.facts import Facts
from streameval.state import Field, codec, dumps, from_state, read, saved, schema_of, to_state
from streameval.state.ledger_records import WAITING_LABEL, held_prediction
from streameval.state.saving import FILE
from streameval.state.schema import FORMAT, Default, MapOf, Maybe, conform

GOLDEN = Path(__file__).with_name(f"format-{FORMAT}.json")


def described(schema, path):
    """Yield each path in a schema with its type. "?" marks a value that may be None."""
    match schema:
        case Default():
            yield f"{path} if absent", repr(schema.value)
            yield from described(schema.type, path)
        case Maybe():
            yield from described(schema.type, f"{path}?")
        case MapOf():
            yield from described(schema.type, f"{path}[{schema.key.__name__}]")
        case dict():
            for name, field in schema.items():
                yield from described(field, f"{path}.{name}")
        case list():
            yield from described(schema[0], f"{path}[]")
        case np.dtype():
            yield path, f"array of {schema}"
        case _:
            yield path, getattr(schema, "__name__", str(schema))


def todays_schema():
    layouts = {"held_prediction": held_prediction(3, 2), "waiting_label": WAITING_LABEL}
    return (
        dict(described(FILE, "file"))
        | dict(described(schema_of(Facts), "facts"))
        | {name: str(layout.descr) for name, layout in layouts.items()}
    )


def test_the_schema_is_as_frozen():
    assert todays_schema() == json.loads(GOLDEN.read_text())


def test_every_section_is_declared():
    assert all(isinstance(section.type.type, dict) for section in FILE.values())


class Point(NamedTuple):
    place: int
    weights: NDArray[np.float64]


@saved(stored_points="points", without=("limit",))
@dataclass(frozen=True)
class Line:
    limit: int
    points: tuple[Point, ...] = ()


@saved(line=Line | None, tags=Field("_tags", set[str]), counts=dict[int, Counter[str]])
class Owner:
    def __init__(self, limit):
        self.line, self._tags, self.counts = Line(limit), set(), {}


def test_a_declaration_gives_the_schema_the_writing_and_the_reading():
    owner = Owner(limit=1)
    owner.line = Line(1, (Point(7, np.array([0.5])),))
    owner._tags, owner.counts = {"b", "a"}, {3: Counter(read=2)}
    state = conform(codec.decode(codec.encode(to_state(owner), FORMAT)), schema_of(Owner))
    assert state == {
        "line": {"stored_points": [{"place": 7, "weights": [0.5]}]},
        "tags": ["a", "b"],
        "counts": {3: {"read": 2}},
    }
    restored = from_state(Owner(limit=9), state)
    assert restored.line == Line(9, (Point(7, [0.5]),))
    assert (restored._tags, restored.counts[3]["never_counted"]) == ({"a", "b"}, 0)
    assert from_state(Owner(limit=9), state | {"line": None}).line is None


def test_a_class_with_no_declaration_is_not_saved():
    with pytest.raises(TypeError, match="Path does not declare how it is saved"):
        schema_of(Path)


@pytest.mark.parametrize(
    ("part", "field", "value", "problem"),
    [
        ("label_clock", "declared", "soon", "label_clock.declared cannot be str"),
        ("breakdown", "version_starts", {"a": 1}, "breakdown.version_starts cannot be str"),
        ("triangle", "extent", np.zeros(2), "triangle.extent cannot be float64"),
    ],
)
def test_a_value_of_another_type_is_refused_by_its_name(tmp_path, part, field, value, problem):
    contents = read(dumps(se.Monitor()))
    contents["monitor"][part][field] = value
    (tmp_path / "state").write_bytes(codec.encode(contents, FORMAT))
    with pytest.raises(ValueError, match=f"corrupt.*monitor.{problem}"):
        se.load(tmp_path / "state")


if __name__ == "__main__":
    GOLDEN.write_text(json.dumps(todays_schema(), indent=0, sort_keys=True) + "\n")

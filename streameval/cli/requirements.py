"""Requirement: a condition on one figure of the JSON report, as `--require` takes it.

The text is split into a path, a comparison and a value. Nothing in it is ever run.

A list counts from 0, or from -1 at its end. Numbers take >=, <=, >, <, = and !=, and words, true
and false take the last two. An undefined figure fails every comparison, as does one of a
segment or a version that has had no row yet. Any other path that names nothing is a usage error.

>>> Requirement.parse("overall.roc_auc>=0.9").failure({"overall": {"roc_auc": 0.75}})
'overall.roc_auc>=0.9, as it is 0.75'
"""

import json
import math
import operator
import re
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, NoReturn, Self

from streameval.errors import OptionError

_EQUALITIES = {"==": operator.eq, "!=": operator.ne, "=": operator.eq}
_COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_COMPARISONS |= _EQUALITIES
# A key may hold a sign, as "fpr=0.005" does, so the comparison is the last one in the text.
_FORM = re.compile(rf"(.*?[^<>=!\s])\s*({'|'.join(_COMPARISONS)})\s*([^<>=!]+)")
_INDEX = re.compile(r"(-?[0-9]{1,9})(?:\.(.+))?")
_LIKE_OVERALL = ("mature", "window")  # null unless they were asked for
_KEYED_BY_VALUE = (".segments.", ".versions.")
_MOST_NAMED = 5


@dataclass(frozen=True)
class Requirement:
    """A path of keys and list positions joined by dots, a comparison, and the value as written."""

    text: str
    path: str
    sign: str
    value: str

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (parts := _FORM.fullmatch(text.strip())):
            problem = "is not a path, a comparison and a value, such as 'overall.roc_auc>=0.9'. "
            raise OptionError("require", text, problem + "In a shell, put it in quotes")
        parsed = cls(text.strip(), parts[1], parts[2], parts[3].strip("'\""))
        if parsed.sign not in _EQUALITIES:
            parsed._number()
        return parsed

    def failure(self, report: dict[str, Any]) -> str | None:
        """Return why the report does not meet the requirement, or None if it does.

        A path that fits no figure raises an OptionError.
        """
        found, why = self._find(report, self.path, "")
        if found is None:
            view, _, rest = self.path.partition(".")
            if view in _LIKE_OVERALL and report[view] is None:
                self._find(report["overall"], rest, f"{view}.")  # which refuses a misspelt figure
            return f"{self.text}, as it is undefined{why and ': '}{why}"
        if _COMPARISONS[self.sign](found, self._value_like(found)):
            return None
        return f"{self.text}, as it is {found if isinstance(found, str) else json.dumps(found)}"

    def _find(self, node: Any, rest: str, above: str) -> tuple[Any, str]:
        """Return what stands at the path `rest` below a node, or None and the reason.

        `above` is the path to the node, with a dot at its end.
        """
        if node is None:
            return None, f"this report has no {above[:-1]}"
        if not rest:
            if isinstance(node, dict | list):
                self._refuse("is not one figure" + self._near(node, "", above))
            return node, ""
        if isinstance(node, list) and (index := _INDEX.fullmatch(rest)):
            is_there = -len(node) <= int(index[1]) < len(node)
            item = node[int(index[1])] if is_there else None
            return self._find(item, index[2] or "", f"{above}{index[1]}.")
        # A key may hold dots itself, so the longest that fits is taken.
        candidates = node if type(node) is dict else ()
        keys = [key for key in candidates if f"{rest}.".startswith(f"{key}.")]
        if not keys and f".{above}".endswith(_KEYED_BY_VALUE):
            return None, f"no row has that value in {above[:-1]}" + self._near(node, rest, above)
        if not keys:
            self._refuse("names nothing in the report" + self._near(node, rest, above))
        key = max(keys, key=len)
        if node[key] is None and (why := (node.get("undefined") or {}).get(key)):
            return None, why
        return self._find(node[key], rest[len(key) + 1 :], f"{above}{key}.")

    def _near(self, node: Any, rest: str, above: str) -> str:
        """Return the end of a message, which suggests paths below a node that are like `rest`."""
        paths = list(_paths(node))
        near = get_close_matches(rest, paths, _MOST_NAMED) or paths[:_MOST_NAMED]
        return f"; try {', '.join(above + key for key in near)}" if near else ""

    def _value_like(self, found: Any) -> Any:
        """Return the required value in the type of the figure that was found, or refuse it."""
        from streameval.report.report import STATUSES

        if not isinstance(found, str | bool):
            return self._number()
        if self.sign not in _EQUALITIES:
            self._refuse("is not about a number, so compare with = or !=")
        choices = STATUSES if self.path == "health.status" else ()
        words = ("true", "false") if isinstance(found, bool) else choices
        if words and self.value not in words:
            self._refuse(f"needs one of the values {', '.join(words)}")
        return self.value == "true" if isinstance(found, bool) else self.value

    def _number(self) -> float:
        try:
            number = float(self.value)
        except ValueError:
            number = math.nan
        if math.isnan(number):
            self._refuse("needs a number after its comparison, such as 0.9")
        return number

    def _refuse(self, problem: str) -> NoReturn:
        raise OptionError("require", self.text, problem)


def _paths(node: Any) -> Iterator[str]:
    """Yield the path of each figure below a node. A list stands for its last item."""
    children = {"-1": node[-1]} if isinstance(node, list) and node else node
    for key, child in children.items() if isinstance(children, dict) else ():
        if not isinstance(child, dict | list):
            yield key
        elif key != "undefined":
            yield from (f"{key}.{path}" for path in _paths(child))

"""The champion's figures for each of the first segments seen, and for all others together."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streameval.evaluation.saved import restore
from streameval.evaluation.settings import Settings
from streameval.evaluation.snapshot import Snapshot
from streameval.monitoring.cached import CachedView
from streameval.monitoring.ids import Text
from streameval.monitoring.rows import NO_SEGMENT, OTHER_SEGMENT, Rows, split

MISSING = "(missing)"


class Segments:
    """A segment's code is its place in `names`, for good: held rows and alarms refer to it."""

    def __init__(self, settings: Settings, cap: int) -> None:
        self._settings, self._cap = settings.whole(), cap
        self._codes: dict[str, int] = {}
        self._views: dict[int, CachedView] = {}
        self._demoted: set[int] = set()  # by a merge, to the others
        self._is_full = False

    @property
    def names(self) -> list[str]:
        return list(self._codes)

    def reserve(self, names: Iterable[str]) -> None:
        """Give these names places before any that the rows bring."""
        for name in names:
            self._code(name or MISSING)

    def encode(self, text: Text) -> NDArray[np.int16]:
        encoded = text.dictionary_encode()  # in the order first seen
        codes = [self._code(name or MISSING) for name in encoded.dictionary.to_pylist()]
        return np.array(codes, np.int16).take(np.asarray(encoded.indices))

    def change(self, rows: Rows, sign: int) -> None:
        if rows.segment is not None:
            batch = rows.batch()
            for code, part in split(rows.segment):
                if code != NO_SEGMENT:
                    self._view(code).change(batch.take(part), sign)

    def results(self) -> tuple[dict[str, Snapshot], Snapshot | None]:
        named = {
            name: self._views[c].snapshot for name, c in self._codes.items() if c in self._views
        }
        others = self._views.get(OTHER_SEGMENT)
        return dict(sorted(named.items())), others.snapshot if others else None

    def merge(self, other: "Segments") -> NDArray[np.int16]:
        """Keep a segment apart only if both sides did. Returns our code at each of their codes."""
        codes = [self._code(name) for name in other.names]
        recode = np.array([*codes, OTHER_SEGMENT, NO_SEGMENT], np.int16)
        whole = {codes[code] for code in range(len(codes)) if code not in other._demoted}
        if other._is_full:
            self._is_full = True
            self._demoted |= set(range(len(self.names))) - whole
            for code in sorted(self._demoted & self._views.keys()):
                self._view(OTHER_SEGMENT).merge(self._views.pop(code))
        for code, view in other._views.items():
            self._view(int(recode[code])).merge(view)
        return recode

    def _code(self, name: str) -> int:
        if name not in self._codes:
            self._is_full |= len(self._codes) >= self._cap
            if self._is_full:
                return OTHER_SEGMENT
        return self._codes.setdefault(name, len(self._codes))

    def _view(self, code: int) -> CachedView:
        code = OTHER_SEGMENT if code in self._demoted else code
        if code not in self._views:
            self._views[code] = CachedView(self._settings)
        return self._views[code]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {
            "_settings": self._settings.to_dict(),
            "_codes": dict(self._codes),
            "_views": {code: view.__getstate__() for code, view in self._views.items()},
            "_demoted": sorted(self._demoted),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _codes=dict(state["_codes"]), _demoted=set(state["_demoted"]))
        self._settings = Settings.from_dict(state["_settings"])
        self._views = {code: restore(CachedView, view) for code, view in state["_views"].items()}

"""A hash of all that decides a benchmark's result: the model, the options and the rows.

It is a hash of pickles, which are never stored or loaded. A library's functions and classes count
by their names and its version. The user's own count by their code, and by the values that they use.
"""

import dis
import hashlib
import pickle
import sys
from collections.abc import Iterable
from functools import cached_property
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any


def fingerprint(settings: Any, rows: Iterable[Any]) -> str | None:
    """Return the hash, or None if something cannot be pickled and so a change could go unseen."""
    digest = hashlib.sha256()
    try:
        _Describer(SimpleNamespace(write=digest.update)).dump(settings)
        for row in rows:
            digest.update(pickle.dumps(row))
    except (pickle.PicklingError, TypeError, AttributeError, ValueError, RuntimeError):
        return None
    return digest.hexdigest()


class _Describer(pickle.Pickler):
    """A pickler that takes code too, and gives the same bytes in every run."""

    def __init__(self, file: Any) -> None:
        super().__init__(file)
        self._seen: dict[Any, int] = {}  # as code may refer to itself

    def persistent_id(self, thing: Any) -> Any:
        if isinstance(thing, set | frozenset):
            return sorted(thing, key=ascii)
        if isinstance(thing, CodeType):
            return thing.co_code, thing.co_consts, thing.co_names
        if isinstance(thing, staticmethod | classmethod):
            return [thing.__func__]
        if isinstance(thing, property | cached_property):
            return [thing.fget if isinstance(thing, property) else thing.func]
        if not isinstance(thing, FunctionType | type | ModuleType):
            return None
        if thing not in self._seen:
            self._seen[thing] = len(self._seen)
            return _parts(thing)
        return self._seen[thing]


def _parts(thing: FunctionType | type | ModuleType) -> list[Any]:
    """Return what tells a function, class or module from another, and from its earlier self."""
    module = thing.__name__ if isinstance(thing, ModuleType) else thing.__module__ or ""
    package = module.partition(".")[0]
    home = vars(sys.modules.get(package, SimpleNamespace()))
    is_installed = "-packages" in (home.get("__file__") or "")
    parts = [module, getattr(thing, "__qualname__", None), home.get("__version__")]
    if isinstance(thing, FunctionType):
        captured = [cell.cell_contents for cell in thing.__closure__ or ()]
        parts += [thing.__code__, thing.__defaults__, thing.__kwdefaults__, captured]
    if is_installed or package in {"streameval", *sys.stdlib_module_names}:
        return parts
    if isinstance(thing, FunctionType):
        return parts + [thing.__globals__.get(name) for name in _names(thing.__code__)]
    members = [
        (name, value)
        for name, value in vars(thing).items()
        if isinstance(value, FunctionType) or not name.startswith(("__", "_abc_"))
    ]
    return [*parts, getattr(thing, "__bases__", None), members]


def _names(code: CodeType) -> list[str]:
    """Return the global names that some code reads, with those of the functions inside it."""
    inner = (_names(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    own = [step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"]
    return own + [name for names in inner for name in names]

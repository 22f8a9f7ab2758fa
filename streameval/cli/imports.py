"""Importing quickly, as that takes most of a short run's time."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def importing() -> Iterator[None]:
    """Exempt the modules that are imported meanwhile from the search for garbage.

    They last as long as the process, and searching them takes a quarter of a short run's time.
    """
    modules = len(sys.modules)
    gc.disable()
    try:
        yield
    finally:
        if len(sys.modules) > modules:
            gc.freeze()
        gc.enable()

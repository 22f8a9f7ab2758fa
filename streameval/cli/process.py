"""What a command does to its own process to be quick. The library does none of this."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_LARGEST_REUSED = 2**25 - 2**13  # bytes; glibc learns from no block of 32 MiB or more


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


def prepare() -> None:
    """Make the process's large arrays quicker. NumPy must not have been imported yet.

    BLAS's threads would spin on the core that reads the file, and no product here needs them. And
    glibc takes fresh pages for each large block, until it has seen one of that size freed. Each of
    the two would take about a tenth of a long run's time.
    """
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    bytes(_LARGEST_REUSED)

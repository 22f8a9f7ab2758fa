"""Work that is shared between two cores. That pays in NumPy and the kernel, which free the GIL."""

import os
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def on_two_cores(work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """The work's result for each item. The items must share nothing that the work changes.

    What a second thread fails to do, or cannot start to do, is done on this one.
    """
    results: dict[int, R] = {}
    waiting = iter(range(len(items)))

    def take_turns() -> None:
        for at in waiting:
            results[at] = work(items[at])

    def help_out() -> None:
        with suppress(Exception):
            take_turns()

    helper = threading.Thread(target=help_out)
    if len(items) > 1 and (os.cpu_count() or 1) > 1:
        with suppress(RuntimeError):
            helper.start()
    try:
        take_turns()
    finally:
        if helper.is_alive():
            helper.join()
    return [results[at] if at in results else work(item) for at, item in enumerate(items)]

"""Refusing a call on an Evaluator while another thread's call on it is still running.

A lock would add much to the time of a single row, so a flag does the work. Python changes threads
only at a call or a loop, so no thread comes between the test of the flag and its setting.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

Method = TypeVar("Method", bound=Callable[..., Any])


class InUse(RuntimeError):
    """A call that overlaps another. It has changed nothing."""

    def __str__(self) -> str:
        return (
            "another thread is using this Evaluator, so this call did nothing; hold a lock around "
            "each call, give each thread its own and merge them, or use a Monitor, which threads "
            "can share"
        )


def exclusive(method: Method) -> Method:
    """Return the method, made to raise InUse while its object's `_is_in_use` is set.

    The flag is set while the method runs, so it must not call another guarded method.
    """

    @wraps(method)
    def guarded(self: Any, *arguments: Any, **keywords: Any) -> Any:
        if self._is_in_use:
            raise InUse
        try:
            self._is_in_use = True
            result = method(self, *arguments, **keywords)
            self._is_in_use = False
        except BaseException:  # unlike a `finally`, this also covers the line above
            self._is_in_use = False
            raise
        return result

    return cast(Method, guarded)

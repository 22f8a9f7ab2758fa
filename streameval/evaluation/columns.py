"""Turning the columns that users pass into checked NumPy arrays.

A column may be a list, or come from NumPy, pandas, Polars or Arrow. Those libraries are recognised
by their attributes, so none has to be imported. `as_array` converts any column without changing a
value, and `as_scores` and its like then refuse the rows that their field cannot use.
"""

import math
from collections.abc import Iterable, Mapping, Set
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streameval.errors import InputError, InputTypeError, refuse, show
from streameval.metrics.numeric import Floats
from streameval.sketch.packed import LARGEST, SMALLEST


def as_array(values: Any, name: str, *, nulls_as_nan: bool = False) -> NDArray[Any]:
    """Return one column as an array. Values keep their type, and nulls become None.

    With `nulls_as_nan`, Arrow's and Polars' nulls may become NaN or NaT, which is much quicker.
    """
    if isinstance(values, str | bytes | Mapping | Set) or not isinstance(values, Iterable):
        raise InputTypeError(
            f"{name} must be a column with one value for each row, not {show(values)}"
        )
    if hasattr(getattr(values, "type", None), "index_type"):
        # Arrow drops the nulls of a chunked dictionary column when it converts it.
        values = values.cast(values.type.value_type)  # type: ignore[attr-defined]
    array = np.asarray(values) if nulls_as_nan and _has_nulls(values) else _convert(values)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise InputError(
            f"{name} must be one column, but has shape {array.shape}; "
            "from predict_proba, pass the positive class's column, [:, 1]"
        )
    return array


def one(value: Any) -> Any:
    """Return a single row's value, unwrapped if it is an array or a tensor of no dimensions."""
    if getattr(value, "ndim", None) != 0 or isinstance(value, np.generic):
        return value
    if hasattr(value, "item") and not isinstance(value, np.ndarray):
        return value.item()  # which also serves a tensor on a GPU, or one with a gradient
    return np.asanyarray(value)[()]


def _convert(values: Any) -> NDArray[Any]:
    """Return a column as an array, which holds objects wherever NumPy would change a value."""
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        return _objects(values.tolist())
    if isinstance(values, np.ndarray):
        return np.asarray(values)
    if not hasattr(values, "__array__"):
        items = list(values)
        kinds = set(map(type, items))
        # NumPy would turn a mix of text and numbers into text, and True beside 2 into 1.
        if len(kinds) == 1 and issubclass(kinds.pop(), int | float | np.number | np.bool_):
            return np.array(items)
        return _objects(items)
    if _has_nulls(values):
        return _objects(values.to_pylist() if hasattr(values, "to_pylist") else values.to_list())
    pandas_null = getattr(getattr(values, "dtype", None), "na_value", math.nan)
    if pandas_null is not math.nan and values.isna().any():  # one of pandas' nullable types
        return np.asarray(values.to_numpy(dtype=object, na_value=None))
    return np.asarray(values)


def _has_nulls(values: Any) -> bool:
    """Return whether this is an Arrow or Polars column with a null in it."""
    count = getattr(values, "null_count", 0)
    count = count() if callable(count) else count
    return isinstance(count, int) and count > 0  # a table gives a table of counts


def _objects(items: list[Any]) -> NDArray[np.object_]:
    return np.fromiter(items, object, len(items))


def _is_null(value: Any) -> bool:
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def is_missing(value: Any) -> bool:
    """Return whether a value is None, NaN, NaT or pandas' NA."""
    if _is_null(value):
        return True
    return isinstance(value, float | np.floating | np.datetime64) and bool(value != value)


def missing(array: NDArray[Any]) -> NDArray[np.bool_]:
    """Return which values of an array are missing."""
    if array.dtype == object:
        return np.fromiter(map(is_missing, array), bool, len(array))
    return np.asarray(array != array) if array.dtype.kind in "fM" else np.zeros(len(array), bool)


def number_or_nan(value: Any) -> float:
    """Return a number as a float, and anything else, text included, as NaN."""
    value = one(value)
    if isinstance(value, np.timedelta64) or not isinstance(value, Real | Decimal | np.bool_):
        return math.nan
    try:
        return float(value)
    except (OverflowError, ValueError):
        return math.nan


def as_floats(array: NDArray[Any]) -> Floats:
    """Return an array as float64, with NaN for any value that is not a number."""
    if array.dtype.kind in "biuf":
        with np.errstate(over="ignore"):
            return array.astype(np.float64, copy=False)
    return np.fromiter(map(number_or_nan, array), np.float64, len(array))


def as_scores(values: Any) -> Floats:
    array = as_array(values, "score")
    scores = as_floats(array)
    problem = "is not a finite number; give a number, or leave the row out"
    refuse(~np.isfinite(scores), "score", array, problem)
    return scores


def as_weights(values: Any) -> Floats:
    array = as_array(values, "weight")
    weights = as_floats(array)
    problem = "is not a finite number of at least 0; use 0 to leave a row out"
    refuse(~(np.isfinite(weights) & (weights >= 0)), "weight", array, problem)
    refuse(weights > LARGEST, "weight", array, f"is above {LARGEST:g}; scale the weights down")
    problem = f"is below {SMALLEST:g}; scale the weights up, or use 0 to leave a row out"
    refuse((weights > 0) & (weights < SMALLEST), "weight", array, problem)
    return weights


def as_amounts(values: Any) -> Floats:
    """Return the amounts, with NaN for the rows that have None. A NaN that is given is refused."""
    array = as_array(values, "amount", nulls_as_nan=True)
    amounts = as_floats(array)
    bad = ~np.isfinite(amounts)
    if _has_nulls(values):
        bad &= ~np.asarray(values.is_null())
    elif array.dtype == object:
        bad &= np.fromiter((not _is_null(value) for value in array), bool, len(array))
    refuse(bad, "amount", array, "is not a finite number; give a number, or None for no amount")
    return amounts

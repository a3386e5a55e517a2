"""Brings the values of one component to one dtype without changing any."""

import cmath
import datetime
import decimal
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beam_tfrecord.batching._dense import MAX_RANK
from beam_tfrecord.example.values import has_nulls

Array = NDArray[Any]

_NUMBERS = {bool: np.bool_, int: np.int64, float: np.float64, complex: np.complex128}
_OBJECTS = (str, bytes, decimal.Decimal, datetime.date, datetime.time, datetime.timedelta)


def plain(value: Any, depth: int = 0) -> Any:
    """`value` as Python scalars, contiguous arrays and nested lists. Text arrays hold objects."""
    if type(value) in _NUMBERS:
        return value
    if isinstance(value, list | tuple | range):
        if depth == MAX_RANK - 1:
            raise ValueError(f"a batch has at most {MAX_RANK} axes")
        return [plain(item, depth + 1) for item in value]
    if isinstance(value, np.str_):  # Its own str() drops trailing NULs.
        return "".join(value)
    if isinstance(value, np.bytes_):
        return b"".join([value, b""])
    if isinstance(value, bytearray):
        return bytes(value)
    if isinstance(value, _OBJECTS):
        return value
    if value is None:
        raise ValueError("None cannot be batched; give the component a value in `defaults`")
    if not isinstance(value, np.generic):
        for kind in _NUMBERS:
            if isinstance(value, kind):
                return kind(value)
    if hasattr(value, "column_names") or not hasattr(value, "__array__"):
        raise TypeError(f"expected a scalar, list or array, got {type(value).__name__}")
    if np.ma.is_masked(value) or has_nulls(value):
        raise ValueError("masked values and nulls cannot be batched; fill them first")
    array = np.asarray(value)
    if array.dtype.kind == "V":
        raise TypeError(f"dtype {array.dtype} cannot be batched; use a dict of arrays")
    dtype = np.dtype(object) if array.dtype.kind in "SUT" else array.dtype.newbyteorder("=")
    return np.require(array, dtype, ["C_CONTIGUOUS", "ALIGNED"])


def _innermost(value: Any) -> Iterator[Any]:
    """The scalars and arrays inside a plain value."""
    if type(value) is list:
        for item in value:
            yield from _innermost(item)
    else:
        yield value


def dtype_for(value: Any) -> np.dtype[Any] | None:
    """The dtype of the first array that holds anything, or else the widest of the Python types."""
    kinds, empty = set(), None
    for item in _innermost(value):
        if not isinstance(item, np.ndarray):
            kinds.add(type(item))
        elif item.size:
            dtype: np.dtype[Any] = item.dtype
            return dtype
        elif empty is None:
            empty = item.dtype
    if not kinds:
        return empty
    first = next(item for item in _innermost(value) if not isinstance(item, np.ndarray))
    if type(first) not in _NUMBERS:
        return np.dtype(object)
    return np.result_type(*(_NUMBERS[kind] for kind in kinds & _NUMBERS.keys()))


def convert(value: Any, dtype: np.dtype[Any]) -> Any:
    """A plain value with arrays of `dtype` in place of its scalars and innermost lists."""
    if isinstance(value, np.ndarray):
        if value.size and value.dtype != dtype:
            raise TypeError(f"expected dtype {dtype} as in the other values, got {value.dtype}")
        return value if value.size else np.empty(value.shape, dtype)
    if type(value) is not list:
        return fit([value], dtype).reshape(())
    if not value or any(isinstance(item, list | np.ndarray) for item in value):
        return [convert(item, dtype) for item in value]
    return fit(value, dtype)


def as_array(value: Any, dtype: np.dtype[Any] | None = None) -> Array:
    """A rectangular value as one array."""
    value = plain(value)
    if dtype is None:
        dtype = dtype_for(value)
    return np.asarray(value if dtype is None else convert(value, dtype), dtype)


def fit(scalars: list[Any], dtype: np.dtype[Any], *, rounding: bool = False) -> Array:
    """Python scalars as an equal vector. With `rounding`, a float may become a narrower float."""
    for scalar in scalars:
        if (type(scalar) in _NUMBERS) != (dtype.kind in "biufc"):
            wanted = "text or bytes" if dtype.kind == "O" else dtype
            raise TypeError(f"{_shown(scalar)} does not match type {wanted}")
    try:
        with np.errstate(all="ignore"):
            array = np.array(scalars, dtype)
    except (OverflowError, TypeError, ValueError):
        if len(scalars) == 1:
            raise ValueError(f"{_shown(scalars[0])} does not fit in {dtype}") from None
        return np.concatenate([fit([scalar], dtype, rounding=rounding) for scalar in scalars])
    for given, kept in zip(scalars, array.tolist(), strict=True):
        if given != kept and not _stands_for(kept, given, rounding):
            raise ValueError(f"{_shown(given)} does not fit in {dtype}")
    return array


def fit_like(value: Any, dtype: np.dtype[Any], text: type | None) -> Array:
    """A padding value or default for values of `dtype`, whose objects are of class `text`."""
    given = as_array(value) if dtype.kind in "mM" else np.array(plain(value), object)
    if dtype.kind in "mM" and given.dtype.kind == dtype.kind:
        if not np.array_equal(given.astype(dtype), given, equal_nan=True):
            raise ValueError(f"{_shown(value)} does not fit in {dtype}")
        return given.astype(dtype)
    scalars = [item.item() if isinstance(item, np.ndarray) else item for item in given.flat]
    if text is bytes:
        scalars = [item.encode() if isinstance(item, str) else item for item in scalars]
    elif text is str:
        scalars = [item.decode() if isinstance(item, bytes) else item for item in scalars]
    elif dtype.kind == "O":
        return given
    return fit(scalars, dtype, rounding=True).reshape(given.shape)


def text_class(sample: Any) -> type | None:
    """`str` or `bytes` for text, and None for other values. An array of no objects holds bytes."""
    if isinstance(sample, np.ndarray) and sample.dtype.kind == "O":
        sample = sample.flat[0] if sample.size else b""
    return str if isinstance(sample, str) else bytes if isinstance(sample, bytes) else None


def reworded(error: Exception, message: str) -> Exception:
    """A TypeError stays one, and any other error becomes a ValueError."""
    return TypeError(message) if isinstance(error, TypeError) else ValueError(message)


def _stands_for(kept: Any, given: Any, rounding: bool) -> bool:
    if isinstance(given, int) or not isinstance(kept, float | complex | np.inexact):
        return False
    return cmath.isnan(given) or (rounding and cmath.isfinite(kept))


def _shown(scalar: Any) -> str:
    if isinstance(scalar, int) and scalar.bit_length() > 128:
        return f"an integer of {scalar.bit_length()} bits"
    return repr(scalar[:40] if isinstance(scalar, str | bytes) else scalar)

"""Python values to and from the ints, floats and bytes of an Example, exactly or not at all.

The kernels handle the common types themselves, and come here for the rest and for errors.
"""

import decimal
import math
import numbers
import struct
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from beam_tfrecord.example import times
from beam_tfrecord.example.columns import Column
from beam_tfrecord.example.dtypes import BYTES, FLOAT, INT64, TIMES, DType
from beam_tfrecord.example.errors import ExampleError, describe, mismatch, wrong_count
from beam_tfrecord.example.fields import is_list

_STRUCT_CODES = {
    **{"bool": "?", "float16": "e", "float32": "f", "float64": "d"},
    **{f"int{8 << power}": code for power, code in enumerate("bhiq")},
    **{f"uint{8 << power}": code for power, code in enumerate("BHIQ")},
}
_STRINGS = (str, bytes, bytearray, memoryview)
NULL_IN_LIST = "a null inside a list"


def to_wire(column: Column, value: Any) -> list[Any]:
    """The flat values to store for a feature, or for one step of a feature list."""
    if column.raw and _is_exact_array(column, value):
        return [value.astype(value.dtype.newbyteorder("<"), copy=False).tobytes()]
    convert = _CONVERTERS[column.dtype.kind]
    values = [convert(column, item) for item in _flatten(column, value)]
    if column.raw:
        return [struct.pack(f"<{len(values)}{_STRUCT_CODES[column.dtype.name]}", *values)]
    if column.dtype.name == "uint64":
        return [item - (item >> 63 << 64) for item in values]
    return values


def steps_of(column: Column, value: Any) -> Sequence[Any]:
    steps = items_of(value)
    if steps is None:
        raise mismatch(column.name, "a list of steps", describe(value))
    return steps


def items_of(value: Any) -> Sequence[Any] | None:
    """The items of anything like a list or an array, or None for a single value."""
    if isinstance(value, list | tuple):
        return value
    if isinstance(value, (*_STRINGS, numbers.Number, Mapping)):
        return None
    if hasattr(value, "isna") and has_nulls(value):
        return list(value.to_numpy(object, na_value=None))
    if hasattr(value, "to_pylist"):
        return list(value.to_pylist())
    if hasattr(value, "__array__"):
        array = _as_array(value)
        if array.ndim == 0:
            return None
        # `tolist` would drop the unit of a time.
        return list(array) if array.dtype.kind in "Mm" else list(array.tolist())
    return list(value) if isinstance(value, Sequence) else None


def has_nulls(array: Any) -> bool:
    """Whether an array of Arrow or pandas has nulls, for which NumPy would put NaN."""
    if hasattr(array, "isna") and hasattr(array, "columns"):
        return any(has_nulls(column) for _, column in array.items())
    if hasattr(getattr(array, "dtype", None), "na_value"):
        return bool(array.isna().any())
    if hasattr(array, "to_pylist") and hasattr(array, "null_count"):
        from pyarrow.compute import list_flatten

        return bool(array.null_count) or (is_list(array.type) and has_nulls(list_flatten(array)))
    return False


def is_pandas_null(value: Any) -> bool:
    return type(value).__name__ in ("NAType", "NaTType")


def _as_array(value: Any) -> Any:
    import numpy as np

    return np.asanyarray(value)


def _is_exact_array(column: Column, value: Any) -> bool:
    if type(value).__name__ != "ndarray" or value.dtype.name != column.dtype.name:
        return False
    return bool(value.ndim == 1 if column.variable else value.shape == column.shape)


def _flatten(column: Column, value: Any) -> Sequence[Any]:
    """Takes values nested to the shape, or flat."""
    items = items_of(value)
    if not column.dims:
        if items is not None and getattr(value, "size", None) == 1:
            return [_as_array(value).reshape(())]
        if items is not None:
            raise wrong_count(column.name, "a scalar", describe(value))
        return [value]
    expected = f"shape {list(column.dims)}"
    if items is None:
        if column.dims != (None,):
            raise wrong_count(column.name, expected, describe(value))
        return [value]
    if len(column.dims) > 1 and items and items_of(items[0]) is not None:
        found = [len(items)]
        for size in column.shape[not column.variable :]:
            rows = [items_of(item) for item in items]
            lengths = sorted({-1 if row is None else len(row) for row in rows}) or [size]
            if lengths[0] < 0 or len(lengths) > 1:
                raise wrong_count(column.name, expected, f"uneven rows in {describe(value)}")
            found.append(lengths[0])
            items = [item for row in rows for item in row or ()]
        if found[column.variable :] != list(column.shape):
            raise wrong_count(column.name, expected, f"shape {found}")
    if len(items) % column.size if column.variable else len(items) != column.size:
        count = f"a multiple of {column.size}" if column.variable else column.size
        raise wrong_count(column.name, f"{count} for {expected}", len(items))
    return items


def _single(column: Column, value: Any) -> Any:
    """Unwraps the scalars of NumPy and Arrow."""
    if not isinstance(value, (int, float, *_STRINGS)):
        if hasattr(value, "as_py"):
            value = value.as_py()
        elif hasattr(value, "__array__") and (array := _as_array(value)).ndim == 0:
            value = array[()] if array.dtype.kind in "Mm" else array.tolist()
    if value is None:
        raise mismatch(column.name, column.dtype, NULL_IN_LIST if column.dims else "None")
    return value


def _to_int(column: Column, value: Any) -> int:
    value, dtype = _single(column, value), column.dtype
    if times.is_time(value):
        number = times.to_count(dtype, value)
    elif isinstance(value, numbers.Real | decimal.Decimal) and _is_whole(value):
        number = int(value)  # type: ignore[arg-type]
    else:
        number = None
    if number is None:
        raise mismatch(column.name, dtype, describe(value))
    low, high = dtype.bounds
    if not low <= number <= high:
        raise mismatch(column.name, dtype, f"{describe(value)}, which is out of range")
    return number


def _is_whole(value: Any) -> bool:
    if isinstance(value, decimal.Decimal):
        return value.is_finite() and value.adjusted() < 40 and value == value.to_integral_value()
    return isinstance(value, int) or (math.isfinite(value) and value == int(value))


def _to_float(column: Column, value: Any) -> float:
    value, name = _single(column, value), column.dtype.name
    if not isinstance(value, numbers.Real | decimal.Decimal) or times.is_time(value):
        raise mismatch(column.name, column.dtype, describe(value))
    stored = name if column.raw or name == "float16" else "float32"
    try:
        code = "<" + _STRUCT_CODES[stored]
        (number,) = struct.unpack(code, struct.pack(code, float(value)))
    except (OverflowError, ValueError):
        raise mismatch(column.name, stored, f"{describe(value)}, which is out of range") from None
    if number == value or number != number:
        return float(number)
    if isinstance(value, float) and stored == "float32":
        if name == "float64" and value.is_integer() and abs(value) < 2**53:
            raise lost_whole_number(column.name, value)
        return float(number)
    # A decimal fits if the float, rounded to as many places, gives it back.
    if isinstance(value, decimal.Decimal) and math.isfinite(number):
        places = max(0, -int(value.as_tuple().exponent))
        if places < 400 and decimal.Decimal(f"{number:.{places}f}") == value:
            return float(number)
    raise mismatch(column.name, stored, f"{describe(value)}, which it cannot hold exactly")


def lost_whole_number(name: str, value: float) -> ExampleError:
    return mismatch(
        name,
        "a double that may be rounded to float32",
        f"the whole number {value:.0f}, which float32 cannot hold. "
        "Declare the feature as an integer, as raw, or as float32 to round it",
    )


def _to_bytes(column: Column, value: Any) -> bytes:
    value, dtype = _single(column, value), column.dtype
    try:
        if dtype.name == "decimal":
            return str(to_decimal(column, value)).encode()
        if isinstance(value, str):
            return value.encode()
        if isinstance(value, decimal.Decimal):
            return str(value).encode()
        if isinstance(value, bytes | bytearray | memoryview):
            if dtype.name == "str":
                str(value, "utf-8")
            return bytes(value)
    except UnicodeError as error:
        raise mismatch(column.name, "UTF-8 text", f"{describe(value)}: {error.reason}") from None  # type: ignore[attr-defined]
    raise mismatch(column.name, "bytes or text to encode", describe(value))


def to_decimal(column: Column, value: Any) -> decimal.Decimal:
    try:
        if isinstance(value, decimal.Decimal | int | str | bytes):
            number = decimal.Decimal(value.decode() if isinstance(value, bytes) else value)
            if column.dtype.digits is None:
                return number
            precision, scale = column.dtype.digits
            exact = decimal.Context(precision, traps=[decimal.Inexact, decimal.InvalidOperation])
            if number.is_finite():
                return exact.plus(exact.quantize(number, decimal.Decimal(1).scaleb(-scale)))
    except (decimal.DecimalException, UnicodeError):
        pass
    raise mismatch(column.name, column.dtype, describe(value))


_CONVERTERS: dict[int, Callable[[Column, Any], Any]] = {
    INT64: _to_int,
    FLOAT: _to_float,
    BYTES: _to_bytes,
}


def restorer(column: Column, as_numpy: bool) -> Callable[[Any], Any] | None:
    """What makes a row's value of stored values, or None where the kernel does that itself.

    It gets a list of bytes or str, or a bytearray of int64 or float32.
    """
    dtype = column.dtype
    if as_numpy and (column.dims or dtype.kind != BYTES):
        return _array_restorer(column)
    if column.raw:
        return lambda stored: _nest(column, _unpack(dtype, _raw(column, stored)))
    if dtype.name == "decimal":
        return lambda stored: _nest(column, [to_decimal(column, text) for text in stored])
    if dtype.name == "float16":
        return lambda stored: _nest(column, _halves(column, stored))
    if dtype.name in TIMES:
        restore = times.restorer(dtype)
        return lambda stored: _nest(column, [*map(restore, memoryview(stored).cast("q"))])
    return None


def _array_restorer(column: Column) -> Callable[[Any], Any]:
    import numpy as np

    dtype = column.dtype.to_numpy()
    shape = (-1, *column.shape) if column.variable else column.shape
    wire = np.dtype(np.int64 if column.kind == INT64 else np.float32)

    def restore(stored: Any) -> Any:
        if column.raw:
            array = np.frombuffer(_raw(column, stored), dtype.newbyteorder("<")).astype(dtype)
        elif column.dtype.name == "decimal":
            array = np.array([to_decimal(column, text) for text in stored], object)
        elif column.kind == BYTES:
            array = np.array(stored, object)
        elif column.dtype.name == "float16":
            array = np.array(_halves(column, stored), dtype)
        else:
            array = np.frombuffer(stored, wire).astype(dtype, copy=False)
        return array.reshape(shape)

    return restore


def _halves(column: Column, stored: bytearray) -> list[float]:
    return [_to_float(column, item) for item in memoryview(stored).cast("f")]


def raw_width(dtype: DType) -> int:
    return struct.calcsize("<" + _STRUCT_CODES[dtype.name])


def _unpack(dtype: DType, data: bytes) -> list[Any]:
    return list(struct.unpack(f"<{len(data) // raw_width(dtype)}{_STRUCT_CODES[dtype.name]}", data))


def _raw(column: Column, stored: list[bytes]) -> bytes:
    (data,) = stored
    check_raw_size(column, len(data))
    if column.dtype.name == "bool" and data.strip(b"\0\1"):
        raise mismatch(column.name, "raw bools", f"the byte {max(data)}")
    return data


def check_raw_size(column: Column, size: int) -> None:
    unit = raw_width(column.dtype) * column.size
    if size % unit if column.variable else size != unit:
        count = f"a multiple of {unit}" if column.variable else unit
        raise wrong_count(column.name, f"{count} bytes of raw {column.dtype}", size)


def _nest(column: Column, values: list[Any]) -> Any:
    if not column.dims:
        return values[0]
    return nest(
        values,
        len(values) // column.size if column.variable else column.shape[0],
        column.shape[not column.variable :],
    )


def nest(values: list[Any], count: int, shape: Sequence[int]) -> list[Any]:
    """Flat values as `count` elements of `shape`."""
    for level in reversed(range(len(shape))):
        size, rows = shape[level], count * math.prod(shape[:level])
        values = [values[row * size : (row + 1) * size] for row in range(rows)]
    return values

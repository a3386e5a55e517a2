"""Arrow values to and from the forms that the kernels store, exactly or not at all."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_tfrecord.example import times
from beam_tfrecord.example.arrays import Level, nulls_of, spread
from beam_tfrecord.example.columns import Column
from beam_tfrecord.example.dtypes import BYTES, FLOAT, INT64, TIMES, DType, as_dtype
from beam_tfrecord.example.errors import mismatch
from beam_tfrecord.example.values import (
    NULL_IN_LIST,
    check_raw_size,
    raw_width,
    to_decimal,
    to_wire,
)

STORED_TYPES = {INT64: pa.int64(), FLOAT: pa.float32(), BYTES: pa.large_binary()}


def is_stored_form(column: Column, given: Any) -> bool:
    """Whether the kernel can encode values of this type as they are."""
    if not column.is_native or column.dtype.name in TIMES:
        return bool(given == pa.int64() and column.dtype.name in TIMES)
    if column.kind == BYTES:
        texts = (pa.string(), pa.large_string())
        return given in (
            texts if column.dtype.name == "str" else (*texts, pa.binary(), pa.large_binary())
        )
    return given in ((pa.float32(), pa.float64()) if column.kind == FLOAT else (pa.int64(),))


def to_stored(column: Column, values: Any) -> Any:
    """Flat values as the kernel takes them, or, for a raw column, in its own type."""
    target = column.dtype.to_arrow() if column.raw else STORED_TYPES[column.kind]
    if values.null_count == len(values):
        return pa.nulls(len(values), target)
    if is_stored_form(column, values.type):
        return values
    try:
        source = as_dtype(values.type)
    except ValueError:
        raise mismatch(column.name, column.dtype, f"a column of {values.type}") from None
    try:
        if (converted := _cast(column, source, values)) is not None:
            return converted
    except pa.ArrowInvalid:
        pass
    # What Arrow cannot be trusted with takes the way of a row's values, which also words errors.
    scalar = column.as_scalar()
    items = _to_python(source, values)
    stored = [None if item is None else to_wire(scalar, item)[0] for item in items]
    if column.raw:
        strings = pa.array(stored, pa.binary(raw_width(column.dtype)))
        return strings.view(pa.uint8() if target == pa.bool_() else target).cast(target)
    return pa.array(stored, target)


def _counts(values: Any) -> Any:
    return values.view(pa.int32() if values.type.bit_width == 32 else pa.int64()).cast(pa.int64())


def _to_python(source: DType, values: Any) -> list[Any]:
    if source.name in TIMES:
        restore = times.restorer(source)
        return [None if count is None else restore(count) for count in _counts(values).to_pylist()]
    return list((values.cast(pa.float32()) if source.name == "float16" else values).to_pylist())


def _cast(column: Column, source: DType, values: Any) -> Any:
    """A vectorised conversion that is known to be exact or to raise, or else None."""
    dtype = column.dtype
    is_integer = source.is_number and source.kind == INT64
    if column.raw:
        widens = (source.name, dtype.name) == ("float32", "float64")
        exact = source == dtype or widens or (is_integer and dtype.name not in ("bool", "float16"))
        return values.cast(dtype.to_arrow()) if exact else None
    if dtype.kind == INT64 and source.name in TIMES and dtype.name != "uint64":
        if dtype.is_number or (source.name, source.unit) == (dtype.name, dtype.unit):
            return _counts(values)
        if source.name == dtype.name != "date":
            return _counts(values.cast(replace(source, unit=dtype.unit).to_arrow()))
    elif dtype.kind == INT64 and source.is_number and source.name != "float16":
        if dtype.name != "uint64":
            # Arrow lets 2.0**63 through, and only wider values fail its check.
            fits = is_integer or pc.max(pc.abs(values)).as_py() < 2.0**63
            return values.cast(pa.int64()) if fits else None
        return values.cast(pa.uint64()).view(pa.int64()) if is_integer else None
    elif dtype.kind == FLOAT and (source.name == "float16" or (is_integer and column.is_native)):
        return values.cast(pa.float32())
    elif source.name == "decimal" and dtype.kind == BYTES and dtype.digits in (None, source.digits):
        return values.cast(pa.large_string())
    elif source.name == "bytes" and dtype.name in ("bytes", "str"):
        return values.cast(pa.large_binary()).cast(dtype.to_arrow())
    return None


def pack_raw(column: Column, level: Level | None, values: Any) -> Any:
    """Each list, or with no level each value, as one string of little-endian bytes."""
    if level is None:
        nulls = nulls_of(values)
        level = Level(np.ones(len(values), np.int64) if nulls is None else ~nulls, nulls)
        values = values.drop_null()
    if values.null_count:
        raise mismatch(column.name, column.dtype, NULL_IN_LIST)
    if not column.variable:
        level.require_size(column.name, column.size)
    data = values.to_numpy(zero_copy_only=False)
    buffers = [level.validity, pa.py_buffer(level.offsets * data.itemsize), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_binary(), len(level.lengths), buffers)


def unpack_raw(column: Column, strings: Any) -> tuple[list[Level], Any]:
    """The levels and the values in an array that the kernel decoded."""
    nulls = nulls_of(strings)
    ends = np.frombuffer(strings.buffers()[1], np.int64, len(strings) + 1, 8 * strings.offset)
    dtype, sizes = column.dtype.to_numpy(), np.diff(ends)
    for size in np.unique(sizes if nulls is None else sizes[~nulls]).tolist():
        check_raw_size(column, size)
    data = strings.buffers()[2].slice(ends[0], ends[-1] - ends[0])
    if column.dtype.name == "bool":
        values = to_declared(replace(column, raw=False), pa.array(np.frombuffer(data, np.uint8)))
    else:
        values = pa.Array.from_buffers(
            column.dtype.to_arrow(), data.size // dtype.itemsize, [None, data]
        )
    if not column.dims:
        return [], spread(values, nulls)
    present = np.ones(len(strings), np.int64) if nulls is None else ~nulls * np.int64(1)
    levels = [
        Level(sizes // dtype.itemsize if column.variable else present * column.shape[0], nulls)
    ]
    for size in column.shape[1:]:
        levels.append(Level(np.full(levels[-1].lengths.sum(), size)))
    return levels, values


def to_declared(column: Column, values: Any) -> Any:
    """Values that the kernel decoded, in the type of their dtype."""
    dtype, target = column.dtype, column.dtype.to_arrow()
    if values.type == target:
        return values
    if dtype.name in TIMES or dtype.name == "uint64":
        return values.cast(pa.int32() if target.bit_width == 32 else pa.int64()).view(target)
    if dtype.name == "bool" and len(values) and (pc.max(values).as_py() or 0) > 1:
        raise mismatch(column.name, "raw bools", f"the byte {pc.max(values)}")
    if dtype.name == "float16":
        halves = values.cast(target)
        changed = pc.and_(
            pc.not_equal(halves.cast(pa.float32()), values), pc.invert(pc.is_nan(values))
        )
        for value in values.filter(changed)[:1].to_pylist():
            to_wire(column.as_scalar(), value)  # Raises, with the reason.
        return halves
    if dtype.name == "decimal":
        return _parse_decimals(column, values, target)
    return values.cast(target)


def _parse_decimals(column: Column, texts: Any, target: Any) -> Any:
    """Arrow's parser wraps around on long input, so it counts only where it prints the same."""
    try:
        strings = texts.cast(pa.large_string())
        if (
            column.dtype.digits
            and not pc.any(pc.match_substring(strings, "e", ignore_case=True)).as_py()
        ):
            parsed = strings.cast(target)
            if parsed.cast(pa.large_string()).equals(strings):
                return parsed
    except pa.ArrowInvalid:
        pass
    scalar = column.as_scalar()
    numbers = [None if text is None else to_decimal(scalar, text) for text in texts.to_pylist()]
    if column.dtype.digits is None:
        return texts.cast(target)
    return pa.array(numbers, target)

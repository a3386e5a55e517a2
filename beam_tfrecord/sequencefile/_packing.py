"""Encodes pairs as uncompressed records, and repacks those for the compressed layouts."""

from typing import Any

import cython
from cython.cimports.beam_tfrecord.core._buffer import Buffer, claim
from cython.cimports.beam_tfrecord.sequencefile._wire import (
    DataInput,
    put_bytes,
    put_fixed,
    put_vlong,
    store,
    take,
    take_fixed,
)
from cython.cimports.beam_tfrecord.sequencefile._writable import Writable
from cython.cimports.libc.stdint import int64_t


@cython.final
@cython.cclass
class PairEncoder:
    key_class: Writable
    value_class: Writable
    names: tuple[str, str]

    def __init__(self, key_class: Writable, value_class: Writable, names: tuple[str, str]) -> None:
        self.key_class, self.value_class, self.names = key_class, value_class, names

    def encode_into(self, pair: object, out: Buffer) -> None:
        """Appends one record, or raises TypeError or ValueError and appends nothing."""
        if out is None:
            raise TypeError("expected a Buffer")
        if not isinstance(pair, (tuple, list)):
            raise TypeError(f"expected a (key, value) pair, got {type(pair).__name__}")
        if len(pair) != 2:
            raise ValueError(f"expected a (key, value) pair, got {len(pair)} items")
        key, value = pair
        start: cython.Py_ssize_t = out.size
        key_size: int64_t = -1
        claim(out, 8)
        try:
            self.key_class.write(key, out)
            key_size = out.size - start - 8
            self.value_class.write(value, out)
            _check_length(out.size - start - 8)
        except BaseException as error:
            out.size = start
            if not isinstance(error, TypeError | ValueError | OverflowError):
                raise
            side, name = ("key", self.names[0]) if key_size < 0 else ("value", self.names[1])
            kind = TypeError if isinstance(error, TypeError) else ValueError
            cause = "a number is out of range" if isinstance(error, OverflowError) else error
            raise kind(f"cannot write the {side} as {name}: {cause}") from None
        store(cython.address(out.data[start]), out.size - start - 8, 4)
        store(cython.address(out.data[start + 4]), key_size, 4)


def leading_records(records: object, target: int64_t) -> int:
    """The size of the fewest whole records that reach `target` bytes, or of all."""
    source: DataInput = DataInput(records)
    size: int64_t = source.left
    while source.left and size - source.left < target:
        length: int64_t = take_fixed(source, 4)
        take(source, 4)
        take(source, length)
    return int(size - source.left)


def deflate_values(records: object, deflate: Any) -> Any:
    """The same records in the record-compressed layout."""
    source: DataInput = DataInput(records)
    out: Buffer = Buffer(source.left)
    while source.left:
        length: int64_t = take_fixed(source, 4)
        key_size: int64_t = take_fixed(source, 4)
        key: cython.p_const_uchar = take(source, key_size)
        value = deflate(source.read(length - key_size))
        put_fixed(out, _check_length(key_size + len(value)), 4)
        put_fixed(out, key_size, 4)
        put_bytes(out, key, key_size)
        out.extend(value)
    return out


def block_streams(records: object) -> tuple[int, list[Any]]:
    """The number of records, and their key lengths, keys, value lengths and values."""
    source: DataInput = DataInput(records)
    key_lengths: Buffer = Buffer()
    keys: Buffer = Buffer()
    value_lengths: Buffer = Buffer()
    values: Buffer = Buffer(source.left)
    count: int64_t = 0
    while source.left:
        length: int64_t = take_fixed(source, 4)
        key_size: int64_t = take_fixed(source, 4)
        put_bytes(keys, take(source, key_size), key_size)
        put_bytes(values, take(source, length - key_size), length - key_size)
        put_vlong(key_lengths, key_size)
        put_vlong(value_lengths, length - key_size)
        count += 1
    return count, [key_lengths, keys, value_lengths, values]


@cython.cfunc
@cython.inline
@cython.exceptval(-1, check=False)
def _check_length(length: int64_t) -> int64_t:
    if length > 0x7FFFFFFF:
        raise ValueError(f"a record of {length} bytes exceeds the format's limit of 2 GiB")
    return length

"""The Writables that hold a number, a truth value or nothing."""

import numbers
import operator
from typing import Any

import cython
from cython.cimports.beam_tfrecord.core._buffer import Buffer
from cython.cimports.beam_tfrecord.sequencefile._wire import (
    DataInput,
    put_fixed,
    put_vlong,
    take_fixed,
    take_vlong,
)
from cython.cimports.beam_tfrecord.sequencefile._writable import Column, Writable, add_number
from cython.cimports.libc.math import isinf
from cython.cimports.libc.stdint import int64_t
from cython.cimports.libc.string import memcpy


@cython.cclass
class Null(Writable):  # type: ignore[misc]
    @cython.cfunc
    def read(self, source: DataInput) -> object:
        return None

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def write(self, value: object, out: Buffer) -> cython.int:
        if value is not None:
            raise TypeError(f"expected None, got {type(value).__name__}")
        return 0

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def append(self, source: DataInput, column: Column) -> cython.int:
        add_number(column, 0, 1)
        return 0

    def to_arrow(self, column: Column) -> Any:
        import pyarrow as pa

        return pa.nulls(column.values.size)


@cython.cclass
class Boolean(Writable):  # type: ignore[misc]
    @cython.cfunc
    def read(self, source: DataInput) -> object:
        return take_fixed(source, 1) != 0

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def write(self, value: object, out: Buffer) -> cython.int:
        if value is not True and value is not False and _whole(value) not in (0, 1):
            raise ValueError(f"expected True or False, got {value}")
        put_fixed(out, 1 if value else 0, 1)
        return 0

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def append(self, source: DataInput, column: Column) -> cython.int:
        add_number(column, take_fixed(source, 1), 1)
        return 0

    def to_arrow(self, column: Column) -> Any:
        return column.numbers("int8").cast("bool")


@cython.cclass
class Integer(Writable):  # type: ignore[misc]
    """A signed number that fits `width` bytes, stored in as many or as a VInt."""

    width: cython.int
    variable: cython.bint

    def __init__(self, width: int, variable: bool = False) -> None:
        self.width, self.variable = width, variable

    @cython.cfunc
    @cython.exceptval(-1, check=True)
    def read_number(self, source: DataInput) -> int64_t:
        if not self.variable:
            return take_fixed(source, self.width)
        number: int64_t = take_vlong(source)
        if not _fits(number, self.width):
            raise ValueError(f"{number} does not fit {8 * self.width} bits")
        return number

    @cython.cfunc
    def read(self, source: DataInput) -> object:
        return self.read_number(source)

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def write(self, value: object, out: Buffer) -> cython.int:
        number: int64_t = value if type(value) is int else _whole(value)
        if not _fits(number, self.width):
            raise ValueError(f"{number} does not fit {8 * self.width} bits")
        if self.variable:
            put_vlong(out, number)
        else:
            put_fixed(out, number, self.width)
        return 0

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def append(self, source: DataInput, column: Column) -> cython.int:
        add_number(column, self.read_number(source), self.width)
        return 0

    def to_arrow(self, column: Column) -> Any:
        return column.numbers(f"int{8 * self.width}")


@cython.cclass
class Char(Writable):  # type: ignore[misc]
    """An element of a `char[]`, which is read as its number."""

    @cython.cfunc
    def read(self, source: DataInput) -> object:
        return take_fixed(source, 2) & 0xFFFF

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def append(self, source: DataInput, column: Column) -> cython.int:
        add_number(column, take_fixed(source, 2), 2)
        return 0

    def to_arrow(self, column: Column) -> Any:
        return column.numbers("uint16")


@cython.cclass
class Float(Writable):  # type: ignore[misc]
    width: cython.int

    def __init__(self, width: int) -> None:
        self.width = width

    @cython.cfunc
    def read(self, source: DataInput) -> object:
        bits: int64_t = take_fixed(source, self.width)
        wide: cython.double = 0
        if self.width == 8:
            memcpy(cython.address(wide), cython.address(bits), 8)
            return wide
        narrow_bits: cython.int = cython.cast(cython.int, bits)
        narrow: cython.float = 0
        memcpy(cython.address(narrow), cython.address(narrow_bits), 4)
        return narrow

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def write(self, value: object, out: Buffer) -> cython.int:
        wide: cython.double = value if isinstance(value, float) else _exact(value, self.width)
        if self.width == 8:
            bits: int64_t = 0
            memcpy(cython.address(bits), cython.address(wide), 8)
            put_fixed(out, bits, 8)
            return 0
        narrow: cython.float = cython.cast(cython.float, wide)
        if isinf(narrow) and not isinf(wide):
            raise ValueError(f"{value} does not fit a 32-bit float")
        narrow_bits: cython.int = 0
        memcpy(cython.address(narrow_bits), cython.address(narrow), 4)
        put_fixed(out, narrow_bits, 4)
        return 0

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def append(self, source: DataInput, column: Column) -> cython.int:
        add_number(column, take_fixed(source, self.width), self.width)
        return 0

    def to_arrow(self, column: Column) -> Any:
        return column.numbers(f"float{8 * self.width}")


def plain_number(value: Any) -> Any:
    """A NumPy scalar as the Python value that it holds. Anything else stays as it is."""
    is_number = getattr(getattr(value, "dtype", None), "kind", "O") in "biuf"
    return value.item() if is_number and value.shape == () else value


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _fits(number: int64_t, width: cython.int) -> cython.bint:
    fits: cython.bint = -1 <= number >> (8 * width - 1) <= 0
    return fits


def _whole(value: Any) -> Any:
    value = plain_number(value)
    if not isinstance(value, float):
        return operator.index(value)
    if not value.is_integer():
        raise ValueError(f"{value} is not a whole number")
    return int(value)


def _exact(value: Any, width: int) -> float:
    """Only a float may be rounded: an integer or a fraction must come back as it is."""
    value = plain_number(value)
    if isinstance(value, float):
        return value
    if not isinstance(value, numbers.Real):
        raise TypeError(f"expected a float, got {type(value).__name__}")
    wide: cython.double = float(value)
    stored: object = wide if width == 8 else cython.cast(cython.float, wide)
    if stored != value:
        raise ValueError(f"a {8 * width}-bit float cannot hold {value} exactly")
    return wide

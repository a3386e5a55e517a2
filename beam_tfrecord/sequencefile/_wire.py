"""The primitives of Java's DataInput and Hadoop's WritableUtils."""

import struct
from collections.abc import Callable
from typing import Any

import cython
from cython.cimports.beam_tfrecord.core._buffer import Buffer
from cython.cimports.beam_tfrecord.core._spans import Spans
from cython.cimports.beam_tfrecord.sequencefile._wire import (
    put_vlong,
    take,
    take_fixed,
    take_vlong,
)
from cython.cimports.cpython.bytes import PyBytes_FromStringAndSize
from cython.cimports.libc.stdint import int64_t


@cython.final
@cython.cclass
class DataInput:
    """Reads a serialized Writable from front to back. Reading past its end is a ValueError."""

    data: Any
    left: cython.Py_ssize_t
    depth: cython.int
    owner: Any
    resolve: Any

    def __init__(self, data: object = b"", resolve: Callable[[str], Any] | None = None) -> None:
        view: Spans = Spans(data)
        self.owner, self.data, self.left = view, view.base, view.base_size
        self.resolve = resolve

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def refuse(self, count: int64_t) -> cython.int:
        if count < 0:
            raise ValueError(f"a length is negative ({count})")
        raise ValueError(f"a field needs {count} bytes, only {self.left} remain")

    @property
    def remaining(self) -> int:
        return self.left

    def read(self, count: int | None = None) -> bytes:
        """Exactly `count` bytes, or all that remain."""
        size: int64_t = self.left if count is None else count
        data: bytes = PyBytes_FromStringAndSize(cython.cast(cython.p_char, take(self, size)), size)
        return data

    def read_boolean(self) -> bool:
        return bool(take_fixed(self, 1))

    def read_byte(self) -> int:
        return int(take_fixed(self, 1))

    def read_unsigned_byte(self) -> int:
        return int(take_fixed(self, 1) & 0xFF)

    def read_short(self) -> int:
        return int(take_fixed(self, 2))

    def read_unsigned_short(self) -> int:
        return int(take_fixed(self, 2) & 0xFFFF)

    def read_int(self) -> int:
        return int(take_fixed(self, 4))

    def read_long(self) -> int:
        return int(take_fixed(self, 8))

    def read_float(self) -> float:
        return float(struct.unpack(">f", self.read(4))[0])

    def read_double(self) -> float:
        return float(struct.unpack(">d", self.read(8))[0])

    def read_vlong(self) -> int:
        return int(take_vlong(self))

    def read_vint(self) -> int:
        value: int64_t = take_vlong(self)
        if value != cython.cast(cython.int, value):
            raise ValueError(f"a VInt holds {value}, which needs more than 32 bits")
        return int(value)

    def read_text(self) -> str:
        """What `Text.write` and `Text.writeString` write."""
        return self.read(take_vlong(self)).decode()

    def read_utf(self) -> str:
        """What `DataOutput.writeUTF` writes."""
        return decode_java_utf8(self.read(self.read_unsigned_short()))

    def read_writable(self, class_name: str) -> Any:
        """A field that is itself a Writable, built in or given in `writables`."""
        if self.resolve is None:
            raise ValueError("only a DataInput that a reader passes to a decoder knows classes")
        return self.resolve(class_name)(self)


def decode_java_utf8(data: bytes) -> str:
    """Java stores each half of a surrogate pair on its own, and may store NUL in two bytes."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        halves = data.replace(b"\xc0\x80", b"\0").decode("utf-8", "surrogatepass")
        return halves.encode("utf-16-le", "surrogatepass").decode("utf-16-le")


def peek_vlong(data: Any) -> tuple[int, int]:
    """The VLong that starts `data`, and its size. Of a cut one, only the size means anything."""
    source: DataInput = DataInput(bytes(data[:9]).ljust(9, b"\0"))
    value: int64_t = take_vlong(source)
    return value, 9 - source.left


def encode_vlong(value: int) -> bytes:
    out: Buffer = Buffer()
    put_vlong(out, value)
    encoded: bytes = out.tobytes()
    return encoded

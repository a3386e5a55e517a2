"""The Writables that hold other Writables: arrays and maps."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import cython
from cython.cimports.beam_tfrecord.core._buffer import Buffer
from cython.cimports.beam_tfrecord.sequencefile._wire import (
    DataInput,
    put_fixed,
    take,
    take_fixed,
)
from cython.cimports.beam_tfrecord.sequencefile._writable import (
    Column,
    Writable,
    add_number,
    end_item,
)
from cython.cimports.cpython.list import PyList_New, PyList_SET_ITEM
from cython.cimports.cpython.ref import Py_INCREF
from cython.cimports.libc.stdint import int64_t

from beam_tfrecord.sequencefile._numbers import Boolean, Char, Float, Integer, plain_number
from beam_tfrecord.sequencefile._strings import Bytes

MAX_DEPTH = 64
PACKAGE = "org.apache.hadoop.io."

_DTYPES = {"int16": "short", "int32": "int", "float32": "float", "float64": "double"}

# Every map knows these classes, by the ids from -127 up.
_PREDEFINED = [
    *["ArrayWritable", "BooleanWritable", "BytesWritable", "FloatWritable", "IntWritable"],
    *["LongWritable", "MapWritable", "MD5Hash", "NullWritable", "ObjectWritable"],
    *["SortedMapWritable", "Text", "TwoDArrayWritable", "VIntWritable", "VLongWritable"],
]
# Hadoop fails where two records of a file give one id to different classes, so ours are fixed.
_DECLARED = ["DoubleWritable", "ArrayPrimitiveWritable"]
_NAMES = dict(enumerate(_PREDEFINED, -127)) | dict(enumerate(_DECLARED, 1))
_IDS = {name: number for number, name in _NAMES.items()}
_ID_OF_TYPE: dict[Any, int] = {
    type(None): _IDS["NullWritable"],
    bool: _IDS["BooleanWritable"],
    int: _IDS["LongWritable"],
    float: _IDS["DoubleWritable"],
    str: _IDS["Text"],
    bytes: _IDS["BytesWritable"],
    bytearray: _IDS["BytesWritable"],
    dict: _IDS["MapWritable"],
    Mapping: _IDS["MapWritable"],
    list: _IDS["ArrayPrimitiveWritable"],
}


@cython.cclass
class Array(Writable):  # type: ignore[misc]
    """A subclass of ArrayWritable: a count, then the elements."""

    element: Writable

    def __init__(self, element: Writable) -> None:
        self.element = element

    @cython.cfunc
    def read(self, source: DataInput) -> object:
        return _read_elements(self.element, source, _read_count(source))

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def write(self, value: object, out: Buffer) -> cython.int:
        elements = _as_list(value)
        put_fixed(out, len(elements), 4)
        for element in elements:
            self.element.write(element, out)
        return 0

    def new_column(self, capacity: int) -> Any:
        return Column(0, [self.element.new_column(capacity)])

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def append(self, source: DataInput, column: Column) -> cython.int:
        _append_elements(self.element, source, _read_count(source), column)
        return 0

    def to_arrow(self, column: Column) -> Any:
        return column.lists(self.element.to_arrow(column.children[0]))


@cython.cclass
class TwoDArray(Writable):  # type: ignore[misc]
    """A subclass of TwoDArrayWritable: the number of rows, each row's count, then the elements."""

    element: Writable

    def __init__(self, element: Writable) -> None:
        self.element = element

    @cython.cfunc
    def read(self, source: DataInput) -> object:
        counts = [_read_count(source) for _ in range(_read_count(source))]
        return [_read_elements(self.element, source, count) for count in counts]

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def write(self, value: object, out: Buffer) -> cython.int:
        rows = [_as_list(row) for row in _as_list(value)]
        put_fixed(out, len(rows), 4)
        for row in rows:
            put_fixed(out, len(row), 4)
        for row in rows:
            for element in row:
                self.element.write(element, out)
        return 0

    def new_column(self, capacity: int) -> Any:
        return Column(0, [Array(self.element).new_column(capacity)])

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def append(self, source: DataInput, column: Column) -> cython.int:
        counts = [_read_count(source) for _ in range(_read_count(source))]
        for count in counts:
            _append_elements(self.element, source, count, column.children[0])
        end_item(column, len(counts))
        return 0

    def to_arrow(self, column: Column) -> Any:
        return column.lists(Array(self.element).to_arrow(column.children[0]))


@cython.cclass
class PrimitiveArray(Writable):  # type: ignore[misc]
    """The name of a Java primitive, a count, then the elements. A `byte[]` is `bytes`."""

    arrays: dict[bytes, Any]
    names: list[bytes]

    def __init__(self) -> None:
        self.arrays = {
            b"boolean": Array(Boolean()),
            b"byte": Bytes(),
            b"char": Array(Char()),
            b"short": Array(Integer(2)),
            b"int": Array(Integer(4)),
            b"long": Array(Integer(8)),
            b"float": Array(Float(4)),
            b"double": Array(Float(8)),
        }
        self.names = list(self.arrays)

    @cython.cfunc
    def read_name(self, source: DataInput) -> bytes:
        name: bytes = source.read(take_fixed(source, 2) & 0xFFFF)
        if name not in self.arrays:
            raise ValueError(f"{name[:40]!r} is not a primitive type")
        return name

    @cython.cfunc
    def read(self, source: DataInput) -> object:
        array: Writable = self.arrays[self.read_name(source)]
        return array.read(source)

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def write(self, value: object, out: Buffer) -> cython.int:
        name = "byte"
        if not isinstance(value, bytes | bytearray):
            name = _DTYPES.get(str(getattr(value, "dtype", ""))) or _primitive_for(_as_list(value))
        _write_name(name, out)
        array: Writable = self.arrays[name.encode()]
        array.write(value, out)
        return 0

    def new_column(self, capacity: int) -> Any:
        return Column(0, [array.new_column(0) for array in self.arrays.values()])

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def append(self, source: DataInput, column: Column) -> cython.int:
        name = self.read_name(source)
        code: cython.int = self.names.index(name)
        array: Writable = self.arrays[name]
        child: Column = column.children[code]
        column.objects.append(child.offsets.size // 8 - 1)
        add_number(column, code, 1)
        array.append(source, child)
        return 0

    def to_arrow(self, column: Column) -> Any:
        """A list type, or a union of them where the records differ."""
        import pyarrow as pa

        codes = sorted(set(column.values.tobytes())) or [0]
        arrays = [self.arrays[self.names[code]].to_arrow(column.children[code]) for code in codes]
        if len(arrays) == 1:
            return arrays[0]
        names = [self.names[code].decode() for code in codes]
        offsets = pa.array(column.objects, pa.int32())
        return pa.UnionArray.from_dense(column.numbers("int8"), offsets, arrays, names, codes)


@cython.cclass
class Map(Writable):  # type: ignore[misc]
    """Declarations of class ids, a count, then each key and value behind its class's id."""

    resolve: Any
    ordered: cython.bint
    by_id: list[Any]
    by_name: dict[bytes, Any]

    def __init__(self, resolve: Callable[[str], Any], ordered: bool) -> None:
        self.resolve, self.ordered = resolve, ordered
        self.by_id = [None] * 256  # Filled on first use, since a map can hold maps.
        self.by_name = {}

    @cython.cfunc
    def read(self, source: DataInput) -> object:
        if source.depth >= MAX_DEPTH:
            raise ValueError(f"maps are nested more than {MAX_DEPTH} deep")
        source.depth += 1
        try:
            declared: dict[int, bytes] = {}
            for _ in range(take(source, 1)[0]):
                number = take_fixed(source, 1)
                declared[number] = source.read(take_fixed(source, 2) & 0xFFFF)
            count: int64_t = _read_count(source)
            entries = {}
            for _ in range(count):
                key = self.class_of(take_fixed(source, 1), declared).read(source)
                entries[key] = self.class_of(take_fixed(source, 1), declared).read(source)
        finally:
            source.depth -= 1
        if len(entries) != count:
            raise ValueError("two keys of a map are equal in Python, as 1, 1.0 and True are")
        return entries

    @cython.cfunc
    def class_of(self, number: int64_t, declared: dict[int, bytes]) -> Writable:
        if -127 <= number <= -113:
            return self.fixed_class(number)
        name = declared.get(number)
        if name is None:
            raise ValueError(f"a map uses the class id {number}, which it does not declare")
        if name not in self.by_name:
            self.by_name[name] = self.resolve(name.decode(errors="replace"))
        return self.by_name[name]

    @cython.cfunc
    def fixed_class(self, number: int64_t) -> Writable:
        if self.by_id[number + 128] is None:
            self.by_id[number + 128] = self.resolve(PACKAGE + _NAMES[number])
        return self.by_id[number + 128]

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def write(self, value: object, out: Buffer) -> cython.int:
        return self.write_at(0, value, out)

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def write_at(self, depth: cython.int, value: object, out: Buffer) -> cython.int:
        if not isinstance(value, dict) and not isinstance(value, Mapping):
            raise TypeError(f"expected a dict, got {type(value).__name__}")
        if depth >= MAX_DEPTH:
            raise ValueError(f"maps are nested more than {MAX_DEPTH} deep")
        entries = list(value.items())
        if self.ordered and depth == 0:
            if len({_id_for(key) for key in value}) > 1:
                raise TypeError("the keys of a sorted map must be of one type")
            entries.sort()
        items = [item for entry in entries for item in entry]
        numbers = [_id_for(item) for item in items]
        if _IDS["ArrayPrimitiveWritable"] in numbers[::2]:
            raise TypeError("a key of a map must be None, a number, text or bytes")
        declared: cython.int = max(0, max(numbers, default=0))
        put_fixed(out, declared, 1)
        for index in range(declared):
            put_fixed(out, index + 1, 1)
            _write_name(PACKAGE + _DECLARED[index], out)
        put_fixed(out, len(entries), 4)
        for position, number in enumerate(numbers):
            put_fixed(out, number, 1)
            if number == _IDS["MapWritable"]:
                self.write_at(depth + 1, items[position], out)
            else:
                self.fixed_class(number).write(items[position], out)
        return 0


@cython.cfunc
@cython.exceptval(-1, check=False)
def _read_count(source: DataInput) -> int64_t:
    count: int64_t = take_fixed(source, 4)
    if not 0 <= count <= source.left:
        raise ValueError(f"a count of {count} items, where {source.left} bytes remain")
    return count


@cython.cfunc
def _read_elements(element: Writable, source: DataInput, count: int64_t) -> list[Any]:
    elements: list[Any] = PyList_New(count)  # Growing it would cost as much as reading numbers.
    index: int64_t
    for index in range(count):
        value = element.read(source)
        Py_INCREF(value)
        PyList_SET_ITEM(elements, index, value)
    return elements


@cython.cfunc
@cython.exceptval(-1, check=False)
def _append_elements(
    element: Writable, source: DataInput, count: int64_t, column: Column
) -> cython.int:
    elements: Column = column.children[0]
    for _ in range(count):
        element.append(source, elements)
    end_item(column, count)
    return 0


def _write_name(name: str, out: Buffer) -> None:
    put_fixed(out, len(name), 2)
    out.extend(name.encode())


def _as_list(value: Any) -> list[Any]:
    if not isinstance(value, list) and hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, str | bytes | bytearray) or not isinstance(value, Sequence):
        raise TypeError(f"expected a list, got {type(value).__name__}")
    return list(value)


def _primitive_for(elements: list[Any]) -> str:
    samples = {type(element): element for element in elements}.values()
    kinds = {_NAMES[_id_for(sample)] for sample in samples}
    if kinds == {"BooleanWritable"}:
        return "boolean"
    if not kinds <= {"LongWritable", "DoubleWritable"}:
        raise TypeError("expected a list of numbers, or a list of True and False")
    return "double" if "DoubleWritable" in kinds else "long"


@cython.cfunc
def _id_for(value: Any) -> Any:
    number = _ID_OF_TYPE.get(type(value))
    if number is not None:
        return number
    value = plain_number(value)
    for kind, number in _ID_OF_TYPE.items():
        if isinstance(value, kind):
            return number
    if isinstance(value, tuple) or hasattr(value, "tolist"):
        return _ID_OF_TYPE[list]
    raise TypeError(f"no Writable stands for a {type(value).__name__}")

"""Which Writable stands behind a Java class's name, and how users add classes of their own."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from beam_tfrecord.sequencefile._containers import PACKAGE, Array, Map, PrimitiveArray, TwoDArray
from beam_tfrecord.sequencefile._hbase import Result
from beam_tfrecord.sequencefile._numbers import Boolean, Float, Integer, Null
from beam_tfrecord.sequencefile._strings import UTF8, Bytes, Custom, MD5Hash, Serialized, Text
from beam_tfrecord.sequencefile._wire import DataInput as DataInput
from beam_tfrecord.sequencefile._writable import Writable

_BUILT_IN: dict[str, Callable[["Registry"], Any]] = {
    PACKAGE + "NullWritable": lambda _: Null(),
    PACKAGE + "BooleanWritable": lambda _: Boolean(),
    PACKAGE + "ByteWritable": lambda _: Integer(1),
    PACKAGE + "ShortWritable": lambda _: Integer(2),
    PACKAGE + "IntWritable": lambda _: Integer(4),
    PACKAGE + "LongWritable": lambda _: Integer(8),
    PACKAGE + "VIntWritable": lambda _: Integer(4, variable=True),
    PACKAGE + "VLongWritable": lambda _: Integer(8, variable=True),
    PACKAGE + "FloatWritable": lambda _: Float(4),
    PACKAGE + "DoubleWritable": lambda _: Float(8),
    PACKAGE + "Text": lambda registry: Text(registry.as_str),
    PACKAGE + "UTF8": lambda registry: UTF8(registry.as_str),
    PACKAGE + "BytesWritable": lambda _: Bytes(),
    PACKAGE + "MD5Hash": lambda _: MD5Hash(),
    PACKAGE + "ArrayPrimitiveWritable": lambda _: PrimitiveArray(),
    PACKAGE + "MapWritable": lambda registry: Map(registry.resolve, ordered=False),
    PACKAGE + "SortedMapWritable": lambda registry: Map(registry.resolve, ordered=True),
    "org.apache.hadoop.hbase.io.ImmutableBytesWritable": lambda _: Bytes(),
    "org.apache.hadoop.hbase.client.Result": lambda _: Result(),
}
_FULL_NAMES = {name.rpartition(".")[2]: name for name in _BUILT_IN}


@dataclass(frozen=True)
class ArrayOf:
    """A subclass of ArrayWritable, or with two dimensions of TwoDArrayWritable.

    `writables={"com.example.Words": ArrayOf("Text")}` reads that class as lists of `str`.
    """

    element: "Decoder"
    dimensions: int = 1

    def __post_init__(self) -> None:
        if self.dimensions not in (1, 2):
            raise ValueError(f"dimensions must be 1 or 2, got {self.dimensions!r}")


# A function of a DataInput, an array, or the name of a class that is stored in the same way.
Decoder = Callable[[DataInput], Any] | ArrayOf | str


@dataclass(frozen=True)
class CustomClass:
    """A key or value class to write that is not built in.

    Its values are serialized bytes, unless `like` names a built-in class or is an `ArrayOf`.
    """

    name: str
    like: ArrayOf | str | None = None


class UnknownClassError(ValueError):
    """A class that is neither built in nor given by the user."""


def full_name(name: str) -> str:
    """The full Java name of a built-in class. Any other name stays as it is."""
    return _FULL_NAMES.get(name, name)


class Registry:
    """The built-in classes, under those of the user."""

    def __init__(self, text: str = "str", writables: Mapping[str, Decoder] | None = None) -> None:
        if text not in ("str", "bytes"):
            raise ValueError(f'text must be "str" or "bytes", got {text!r}')
        if not isinstance(writables, Mapping | None):
            raise TypeError(f"writables must map class names to decoders, got {writables!r}")
        self.as_str: bool = text == "str"
        self._pending: dict[str, Decoder] = {}
        self._known = {name: make(self) for name, make in _BUILT_IN.items()}
        for name, decoder in (writables or {}).items():
            if not isinstance(name, str):
                raise TypeError(f"writables must be keyed by class names, got {name!r}")
            self._pending[full_name(name)] = decoder
        for name in list(self._pending):
            self.resolve(name)

    def resolve(self, name: str) -> Writable:
        name = full_name(name)
        if name in self._pending:  # Removed first, so that a circle of names is an unknown class.
            self._known[name] = self.build(self._pending.pop(name))
        writable: Writable | None = self._known.get(name)
        writable = writable or self._known.get(name.removeprefix(PACKAGE))
        if writable is None:
            raise UnknownClassError(
                f"the class {name[:200]!r} is not built in. Give its decoder in "
                "writables={class name: decoder}, or take its bytes with raw=True"
            )
        return writable

    def build(self, decoder: Decoder) -> Writable:
        if isinstance(decoder, str):
            return self.resolve(decoder)
        if isinstance(decoder, ArrayOf):
            element = self.build(decoder.element)
            if isinstance(element, Null):
                raise ValueError("an array of NullWritable is not supported")
            return Array(element) if decoder.dimensions == 1 else TwoDArray(element)
        if not callable(decoder):
            raise TypeError(f"expected a function, an ArrayOf or a class name, got {decoder!r}")
        return Custom(decoder)


def class_to_write(java_class: str | CustomClass) -> tuple[str, Writable]:
    """The name for a file's header, and the Writable that encodes the values."""
    if isinstance(java_class, str):
        java_class = CustomClass(full_name(java_class), like=java_class)
    if not isinstance(java_class, CustomClass) or not isinstance(java_class.name, str):
        raise TypeError(f"expected the name of a Java class, got {java_class!r}")
    if java_class.like is None:
        return full_name(java_class.name), Serialized()
    stored = java_class.like
    while isinstance(stored, ArrayOf):
        stored = stored.element  # type: ignore[assignment]
    if not isinstance(stored, str) or full_name(stored) not in _BUILT_IN:
        raise ValueError(
            f"cannot write the class {stored!r}. Use one of {', '.join(_FULL_NAMES)}, "
            "or describe it with CustomClass"
        )
    return full_name(java_class.name), Registry().build(java_class.like)

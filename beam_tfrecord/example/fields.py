"""The nested fields of an Arrow schema or a row type, and the features at their leaves."""

import collections.abc
import dataclasses
import types
import typing
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

from beam_tfrecord.example.dtypes import DType, as_dtype
from beam_tfrecord.example.specs import (
    FixedLenFeature,
    FixedLenSequenceFeature,
    RaggedFeature,
    Spec,
    VarLenFeature,
)

# Keys of an Arrow field's metadata.
ENCODING_KEY = b"beam_tfrecord.encoding"
FEATURE_KEY = b"beam_tfrecord.feature"


@dataclass(frozen=True)
class Field:
    """A node of a row. A list has one child, and a map is a list of key and value structs."""

    key: str
    form: Literal["value", "list", "map", "struct"]
    nullable: bool
    arrow: Any  # The exact type of its arrays.
    children: tuple["Field", ...] = ()
    dtype: DType | None = None
    size: int | None = None  # Of a fixed-size list.
    feature: str | None = None  # Where it differs from the key.
    raw: bool = False
    default: Any = None
    row_type: Any = None  # What a struct decodes to, if not a dict.

    @property
    def is_plain(self) -> bool:
        """Whether it is one feature, in the form that a feature spec gives it."""
        field = self.children[0] if self.form == "list" else self
        while field.form == "list" and field.size is not None:
            field = field.children[0]
        return field.form == "value"

    @cached_property
    def leaf_count(self) -> int:
        return sum(child.leaf_count for child in self.children) or 1

    def to_arrow(self) -> Any:
        import pyarrow as pa

        metadata = {FEATURE_KEY: self.feature, ENCODING_KEY: "raw" if self.raw else None}
        metadata = {key: value for key, value in metadata.items() if value is not None}
        return pa.field(self.key, self.arrow, self.nullable, metadata or None)


@dataclass(frozen=True)
class Leaf:
    """A feature, and the fields from the top of the row down to its values."""

    name: str
    path: tuple[Field, ...]

    @cached_property
    def dims(self) -> tuple[int | None, ...]:
        return tuple(field.size for field in self.path if field.form in ("list", "map"))

    @cached_property
    def depth(self) -> int:
        """How many list levels there are down to the last that varies in length."""
        return max((level + 1 for level, size in enumerate(self.dims) if size is None), default=0)

    @cached_property
    def length_names(self) -> list[str]:
        """The features that hold the row lengths of each of those levels but the first."""
        return [f"{self.name}$row_lengths_{level}" for level in range(1, self.depth)]

    @property
    def nullable(self) -> bool:
        """Only what is outside every list can be null."""
        for field in self.path:
            if field.nullable or field.form != "struct":
                return field.nullable
        return False

    def to_spec(self) -> Spec:
        dtype, shape = self.path[-1].dtype, self.dims[self.depth :]
        raw = any(field.raw for field in self.path)
        if self.depth == 0:
            default = self.path[0].default
            return FixedLenFeature(shape, dtype, default, optional=self.nullable, raw=raw)
        if self.depth == 1 and not shape:
            return VarLenFeature(dtype, raw=raw)
        if raw:
            raise ValueError("only a scalar, a list or a fixed shape can be stored raw")
        if self.depth == 1:
            return FixedLenSequenceFeature(shape, dtype, allow_missing=True)
        partitions: list[object] = [RaggedFeature.RowLengths(name) for name in self.length_names]
        partitions += [RaggedFeature.UniformRowLength(size or 0) for size in shape]
        return RaggedFeature(dtype, self.name, partitions)

    def to_step_spec(self) -> Spec:
        """As a feature list, whose steps are the items of the outermost list."""
        top = self.path[0]
        if top.form != "list" or top.size is not None or not top.children[0].is_plain or top.raw:
            raise ValueError("a feature list must be a list of scalars, lists or fixed shapes")
        step = Leaf(self.name, self.path[1:]).to_spec()
        if isinstance(step, FixedLenFeature):
            return FixedLenSequenceFeature(step.shape, step.dtype, allow_missing=True)
        if isinstance(step, FixedLenSequenceFeature):
            raise ValueError("a step of a feature list cannot be a list of fixed shapes")
        return step


def leaves_of(field: Field) -> Iterator[Leaf]:
    def below(name: str, path: tuple[Field, ...]) -> Iterator[Leaf]:
        node = path[-1]
        if node.form == "value":
            yield Leaf(name, path)
        elif not node.children:
            raise ValueError(f"field {name!r} is a struct with no fields")
        for child in node.children:
            inner = f"{name}.{child.feature or child.key}" if node.form == "struct" else name
            yield from below(inner, (*path, child))

    return below(field.feature or field.key, (field,))


def field_from_arrow(field: Any) -> Field:
    import pyarrow as pa

    metadata = field.metadata or {}
    if metadata.get(ENCODING_KEY, b"raw") != b"raw":
        raise ValueError(f"field {field.name!r}: unknown encoding {metadata[ENCODING_KEY]!r}")
    feature = metadata[FEATURE_KEY].decode() if FEATURE_KEY in metadata else None
    node = Field(
        field.name,
        "value",
        field.nullable,
        field.type,
        feature=feature,
        raw=ENCODING_KEY in metadata,
    )
    stored = storage_type(field.type)
    if pa.types.is_struct(stored):
        return replace(node, form="struct", children=tuple(map(field_from_arrow, stored)))
    if pa.types.is_map(stored):
        entry = pa.struct([stored.key_field.with_name("key"), stored.item_field.with_name("value")])
        return replace(node, form="map", children=(field_from_arrow(pa.field("item", entry)),))
    if is_list(stored):
        item = field_from_arrow(stored.value_field.with_name("item"))
        return replace(node, form="list", children=(item,), size=getattr(stored, "list_size", None))
    if pa.types.is_dictionary(field.type):  # Examples do not keep the order of its values.
        node = replace(node, arrow=pa.dictionary(field.type.index_type, field.type.value_type))
    return replace(node, dtype=_dtype(field.name, field.type))


def storage_type(arrow: Any) -> Any:
    """The type without its extension. A tensor becomes lists, nested to its stored shape."""
    import pyarrow as pa

    if isinstance(arrow, pa.FixedShapeTensorType):
        nested = arrow.value_type
        for size in reversed(arrow.shape):
            nested = pa.list_(nested, size)
        return nested
    return arrow.storage_type if isinstance(arrow, pa.BaseExtensionType) else arrow


def is_list(arrow: Any) -> bool:
    return hasattr(arrow, "value_field")


def is_row_type(hint: Any) -> bool:
    return isinstance(hint, type) and (hasattr(hint, "_fields") or dataclasses.is_dataclass(hint))


def fields_from_row_type(row_type: Any) -> tuple[Field, ...]:
    """Of a NamedTuple or a dataclass. Its defaults stand for absent required features."""
    hints = typing.get_type_hints(row_type)
    if dataclasses.is_dataclass(row_type):
        defaults = {field.name: field.default for field in dataclasses.fields(row_type)}
    else:
        defaults = {key: row_type._field_defaults.get(key) for key in row_type._fields}
    fields = []
    for key, default in defaults.items():
        field = _from_hint(key, hints.get(key))
        if field.form != "value" or field.nullable or default is dataclasses.MISSING:
            default = None
        fields.append(replace(field, default=default))
    return tuple(fields)


def _from_hint(key: str, hint: Any) -> Field:
    import pyarrow as pa

    origin, arguments = _generic(hint)
    if (
        origin in (typing.Union, types.UnionType)
        and len(arguments) == 2
        and type(None) in arguments
    ):
        (inner,) = (argument for argument in arguments if argument is not type(None))
        return replace(_from_hint(key, inner), nullable=True)
    if origin in (dict, collections.abc.Mapping) and arguments:
        pair = (_from_hint("key", arguments[0]), _from_hint("value", arguments[1]))
        entry = Field("item", "struct", False, pa.struct([part.to_arrow() for part in pair]), pair)
        return Field(key, "map", False, pa.map_(pair[0].arrow, pair[1].to_arrow()), (entry,))
    lists = (list, collections.abc.Sequence, collections.abc.Iterable)
    if (origin in lists and arguments) or (origin is tuple and arguments[1:] == (...,)):
        item = _from_hint("item", arguments[0])
        return Field(key, "list", False, pa.large_list(item.arrow), (item,))
    hint = getattr(hint, "user_type", hint)
    if is_row_type(hint):
        children = fields_from_row_type(hint)
        arrow = pa.struct([child.to_arrow() for child in children])
        return Field(key, "struct", False, arrow, children, row_type=hint)
    dtype = DType("float64") if hint is float else _dtype(key, hint)  # A double, as in Beam.
    return Field(key, "value", False, dtype.to_arrow(), dtype=dtype)


def _generic(hint: Any) -> tuple[Any, tuple[Any, ...]]:
    """The origin and arguments of a hint from `typing`, or of Beam's own form of it."""
    if hasattr(hint, "union_types"):
        return typing.Union, tuple(hint.union_types)
    if hasattr(hint, "key_type"):
        return dict, (hint.key_type, hint.value_type)
    if hasattr(hint, "inner_type"):
        return list, (hint.inner_type,)
    return typing.get_origin(hint), typing.get_args(hint)


def _dtype(key: str, given: Any) -> DType:
    try:
        return as_dtype(given)
    except ValueError as error:
        raise ValueError(f"field {key!r}: {error}") from None

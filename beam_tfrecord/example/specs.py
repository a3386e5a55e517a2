"""Feature specs, with the meaning that they have in `tf.io`.

A spec normalises its arguments: a shape becomes a tuple, a dtype a `DType`, an array a list.
"""

import operator
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any

from beam_tfrecord.example.dtypes import as_dtype


@dataclass(frozen=True)
class FixedLenFeature:
    """The same number of values in every record. The shape `[]` is a scalar.

    An absent feature decodes as `default_value`, which may be one value for the whole shape,
    or else as None if it is `optional`. With `raw`, numbers are stored as one little-endian string.
    """

    shape: Any
    dtype: Any
    default_value: Any = None
    _: KW_ONLY
    optional: bool = False
    raw: bool = False

    def __post_init__(self) -> None:
        _set(self, shape=_shape(self.shape), dtype=as_dtype(self.dtype))
        _set(self, default_value=_plain(self.default_value))
        _check_raw(self)


@dataclass(frozen=True)
class VarLenFeature:
    """Any number of values. With `raw`, numbers are stored as one little-endian string."""

    dtype: Any
    _: KW_ONLY
    raw: bool = False

    def __post_init__(self) -> None:
        _set(self, dtype=as_dtype(self.dtype))
        _check_raw(self)


@dataclass(frozen=True)
class FixedLenSequenceFeature:
    """Any number of elements of one shape. Batches are padded with `default_value`.

    As a feature list it has one element a step, and may be absent only with `allow_missing`.
    """

    shape: Any
    dtype: Any
    allow_missing: bool = False
    default_value: Any = None

    def __post_init__(self) -> None:
        _set(self, shape=_shape(self.shape), dtype=as_dtype(self.dtype))
        _set(self, default_value=_plain(self.default_value))
        if 0 in self.shape:
            raise ValueError(f"the elements of a sequence cannot be empty: shape {self.shape}")


@dataclass(frozen=True)
class SparseFeature:
    """Values, and a feature of indices for each dimension. A `size` of -1 is unknown.

    `index_key` and `size` become tuples of the same length.
    """

    index_key: Any
    value_key: str
    dtype: Any
    size: Any
    already_sorted: bool = False

    def __post_init__(self) -> None:
        keys = (self.index_key,) if isinstance(self.index_key, str) else tuple(self.index_key)
        sizes = self.size if isinstance(self.size, Iterable) else [self.size]
        size = tuple(-1 if length is None else operator.index(length) for length in sizes)
        if not keys or len(keys) != len(size) or min(size) < -1:
            raise ValueError(f"expected a size for each of the index keys {keys}, found {size}")
        _set(self, index_key=keys, size=size, dtype=as_dtype(self.dtype))


@dataclass(frozen=True)
class RaggedFeature:
    """Flat values, cut into rows by each of `partitions`, the outermost first.

    In a schema, `value_key` defaults to the feature's name.
    """

    @dataclass(frozen=True)
    class RowLengths:
        key: str

    @dataclass(frozen=True)
    class UniformRowLength:
        length: int

    dtype: Any
    value_key: str | None = None
    partitions: Any = ()
    row_splits_dtype: Any = "int32"
    validate: bool = False  # Accepted as in tf.io. Partitions are always checked.

    def __post_init__(self) -> None:
        partitions = tuple(_partition(partition) for partition in self.partitions)
        uniform = [isinstance(partition, self.UniformRowLength) for partition in partitions]
        if uniform != sorted(uniform):
            raise ValueError(f"Encountered ragged dimension after uniform in {partitions}")
        _set(self, dtype=as_dtype(self.dtype), partitions=partitions)
        _set(self, row_splits_dtype=getattr(self.row_splits_dtype, "name", self.row_splits_dtype))


Spec = FixedLenFeature | VarLenFeature | FixedLenSequenceFeature | SparseFeature | RaggedFeature
_SPEC_CLASSES = {cls.__name__: cls for cls in Spec.__args__}


def as_spec(spec: Any) -> Spec:
    """From one of these specs or its namesake in `tf.io`."""
    if isinstance(spec, Spec):
        return spec
    cls = _SPEC_CLASSES.get(type(spec).__name__)
    if cls is None:
        raise ValueError(f"expected a feature spec such as FixedLenFeature, found {spec!r}")
    names = [field.name for field in fields(cls) if hasattr(spec, field.name)]
    ours: Spec = cls(**{name: getattr(spec, name) for name in names})
    return ours


def _set(spec: Spec, **values: object) -> None:
    vars(spec).update(values)


def _shape(shape: Any) -> tuple[int, ...]:
    sizes = list(shape) if isinstance(shape, Iterable) else [shape]
    if any(size is None or operator.index(size) < 0 for size in sizes):
        raise ValueError(f"expected a fully known shape, found {shape}")
    return tuple(operator.index(size) for size in sizes)


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if hasattr(value, "numpy"):
        value = value.numpy()
    # `tolist` would drop the unit of a time.
    return value.tolist() if hasattr(value, "tolist") and value.dtype.kind not in "Mm" else value


def _check_raw(spec: FixedLenFeature | VarLenFeature) -> None:
    if spec.raw and not spec.dtype.is_number:
        raise ValueError(f"only numbers can be stored raw, not {spec.dtype}")


def _partition(partition: Any) -> Any:
    name = type(partition).__name__
    if name == "RowLengths":
        return RaggedFeature.RowLengths(partition.key)
    if name == "UniformRowLength" and partition.length > 0:
        return RaggedFeature.UniformRowLength(operator.index(partition.length))
    raise ValueError(f"expected RowLengths or a positive UniformRowLength, found {partition!r}")

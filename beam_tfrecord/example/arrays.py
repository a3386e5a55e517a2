"""Arrow arrays as levels of lists over values."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_tfrecord.example.dtypes import as_dtype
from beam_tfrecord.example.errors import ExampleError, mismatch, wrong_count
from beam_tfrecord.example.fields import is_list
from beam_tfrecord.example.values import NULL_IN_LIST

T = TypeVar("T")


class Level(NamedTuple):
    """The lengths of some lists, and which of them are null, if any. A null list has no items."""

    lengths: Any
    nulls: Any = None

    @property
    def offsets(self) -> Any:
        return np.concatenate([[0], np.cumsum(self.lengths, dtype=np.int64)])

    @property
    def validity(self) -> Any:
        """Arrow's bitmap of the lists that are not null."""
        return None if self.nulls is None else pa.array(~self.nulls).buffers()[1]

    def wrap(self, items: Any) -> Any:
        mask = None if self.nulls is None else pa.array(self.nulls)
        return pa.LargeListArray.from_arrays(self.offsets, items, mask=mask)

    def merge(self, inner: "Level") -> "Level":
        """These lists, with the items of the inner ones as their own."""
        return Level(np.diff(inner.offsets[self.offsets]), self.nulls)

    def refuse_nulls(self, feature: str) -> None:
        if self.nulls is not None:
            raise mismatch(feature, "a list", NULL_IN_LIST)

    def require_size(self, feature: str, size: int) -> None:
        wrong = self.lengths != size
        wrong = wrong if self.nulls is None else wrong & ~self.nulls
        if wrong.any():
            raise wrong_count(feature, size, self.lengths[wrong][0])


def nulls_of(array: Any) -> Any:
    return array.is_null().to_numpy(zero_copy_only=False) if array.null_count else None


def unwrap(array: Any) -> Any:
    """Undoes extension types and encodings. A map becomes a list of structs."""
    given = array.type
    if isinstance(given, pa.FixedShapeTensorType):
        return _tensor_lists(array)
    if isinstance(given, pa.BaseExtensionType):
        return unwrap(array.storage)
    if pa.types.is_dictionary(given):
        values = unwrap(array.dictionary)
        if values.type in (pa.string(), pa.binary()):  # Repeated, they may pass 2 GiB.
            values = values.cast(as_dtype(values.type).to_arrow())
        return values.take(array.indices)
    if given in (pa.string_view(), pa.binary_view()):
        return array.cast(as_dtype(given).to_arrow())
    if pa.types.is_map(given):
        entries = pa.StructArray.from_arrays(array.values.flatten(), ["key", "value"])
        buffers = array.buffers()[:2]
        return pa.Array.from_buffers(
            pa.list_(entries.type), len(array), buffers, offset=array.offset, children=[entries]
        )
    return array


def _tensor_lists(array: Any) -> Any:
    level, values = peel(array.storage)
    sizes = array.type.shape or [1]
    for size in reversed(sizes[1:]):
        values = pa.FixedSizeListArray.from_arrays(values, size)
    return Level(level.lengths // max(1, int(np.prod(sizes[1:]))), level.nulls).wrap(values)


def peel(array: Any) -> tuple[Level, Any]:
    """The outermost level of a list array, and its items."""
    lengths = pc.list_value_length(array).fill_null(0).to_numpy().astype(np.int64)
    return Level(lengths, nulls_of(array)), array.flatten()


def peel_all(array: Any) -> tuple[list[Level], Any]:
    levels = []
    while is_list((array := unwrap(array)).type):
        level, array = peel(array)
        levels.append(level)
    return levels, array


def spread(array: Any, nulls: Any) -> Any:
    """Puts nulls between the items, where `nulls` has them."""
    if nulls is None:
        return array
    indices = np.cumsum(~nulls) - 1
    try:
        return array.take(pa.array(indices, mask=nulls))
    except pa.ArrowNotImplementedError:  # For string views.
        null = pa.nulls(1, array.type)
        pairs = zip(indices.tolist(), nulls, strict=True)
        return pa.concat_arrays([null if gap else array.slice(index, 1) for index, gap in pairs])


def locating(convert: Callable[[Any], T], rows: Any) -> T:
    """Converts an array or a batch. After an error, bisects it to find the first bad row."""
    try:
        return convert(rows)
    except ExampleError as error:
        found, start, end = error, 0, len(rows)
    while end - start > 1:
        middle = (start + end) // 2
        try:
            convert(rows.slice(start, middle - start))
            start = middle
        except ExampleError as error:
            found, end = error, middle
    try:
        convert(rows.slice(start, 1))
    except ExampleError as error:
        found = error
    raise found.at(start)

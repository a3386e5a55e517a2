"""One component of a run of rows, held in flat arrays with no Python object for each row."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from beam_tfrecord.batching._dense import fill_ragged
from beam_tfrecord.batching.sparse import SparseValue, assemble
from beam_tfrecord.batching.values import Array

# The size that every entry has, or the n + 1 offsets that cut n entries out of the next axis.
Axis = int | Array


class Column:
    """`count` rows of `values`, nested along `axes`. `text` is the class of text values."""

    def __init__(
        self, count: int, values: Array, axes: Sequence[Axis] = (), text: type | None = None
    ) -> None:
        self.values, self.text = values, text
        self.padding: Any = None  # The schema's own padding value.
        self.fixed = tuple(axis if isinstance(axis, int) else None for axis in axes)
        sizes = [size for size in self.fixed if size is not None]
        self.dense = values.reshape(count, *sizes) if len(sizes) == len(axes) else None
        self.offsets: list[Array] = []
        for axis in axes:
            offsets = np.arange(count + 1, dtype=np.int64) * axis if isinstance(axis, int) else axis
            self.offsets.append(offsets)
            count = offsets[-1]
        self._lengths = [offsets[1:] - offsets[:-1] for offsets in self.offsets]

    def shape(self, start: int, stop: int) -> list[int]:
        """The shape that has room for these rows."""
        shape = [stop - start]
        for size, offsets, lengths in zip(self.fixed, self.offsets, self._lengths, strict=True):
            shape.append(int(lengths[start:stop].max(initial=0)) if size is None else size)
            start, stop = offsets[start], offsets[stop]
        return shape

    def is_rectangular(self, start: int, stop: int) -> bool:
        room = prod(self.shape(start, stop))
        for offsets in self.offsets:
            start, stop = offsets[start], offsets[stop]
        return bool(stop - start == room)

    def fill(self, batch: Array, start: int) -> None:
        fill_ragged(batch, self.values, self.offsets, start)

    def fill_lengths(self, lengths: Array, start: int) -> None:
        """Writes the true lengths of the first axis that `lengths` lacks."""
        axis = lengths.ndim - 1
        fill_ragged(lengths, self._lengths[axis], self.offsets[:axis], start)


@dataclass(frozen=True)
class SparseColumn:
    """Row `i` holds the entries `offsets[i]:offsets[i + 1]`. A size of -1 follows the indices."""

    offsets: Array
    cells: Array
    values: Array
    sizes: tuple[int, ...]

    def batch(self, start: int, stop: int) -> SparseValue:
        offsets = self.offsets[start : stop + 1]
        entries = slice(offsets[0], offsets[-1])
        cells = self.cells[entries]
        indices = np.empty((len(cells), 1 + len(self.sizes)), np.int64)
        indices[:, 0] = np.repeat(np.arange(stop - start), offsets[1:] - offsets[:-1])
        indices[:, 1:] = cells
        sizes = [
            size if size >= 0 else cells[:, axis].max(initial=-1) + 1
            for axis, size in enumerate(self.sizes)
        ]
        shape = np.array([stop - start, *sizes], np.int64)
        return assemble(indices, self.values[entries].copy(), shape)

"""Sorts elements into buckets by length, so that a batch needs little padding."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from beam_tfrecord.batching.batcher import is_table
from beam_tfrecord.batching.options import Options, Padding, at_least
from beam_tfrecord.batching.structure import fields_of

LengthFn = Callable[[Any], int] | str


class Buckets:
    """Bucket `i` takes the lengths in `[boundaries[i - 1], boundaries[i])`, with `options[i]`."""

    def __init__(
        self,
        length_fn: LengthFn,
        boundaries: Iterable[int],
        batch_sizes: Iterable[int],
        *,
        padded_shapes: Any = None,
        padding_values: Any = None,
        pad_to_bucket_boundary: bool = False,
        no_padding: bool = False,
        drop_remainder: bool = False,
        with_lengths: bool = False,
        defaults: Any = None,
        schema: Any = None,
    ) -> None:
        if not (callable(length_fn) or isinstance(length_fn, str)):
            raise TypeError(f"length_fn must be a function or a field's name, got {length_fn!r}")
        self._length_fn, self._defaults = length_fn, defaults or {}
        self._bounded = pad_to_bucket_boundary
        self._boundaries = [at_least(1, boundary, "each boundary") for boundary in boundaries]
        if any(low >= high for low, high in pairwise(self._boundaries)):
            raise ValueError(f"boundaries must increase, got {self._boundaries}")
        sizes = list(batch_sizes)
        if len(sizes) != len(self._boundaries) + 1:
            raise ValueError(
                f"{len(self._boundaries)} boundaries need {len(self._boundaries) + 1} batch "
                f"sizes, got {len(sizes)}"
            )
        padding = Padding(padded_shapes, padding_values, with_lengths)
        asks_padding = padded_shapes is not None or padding_values is not None
        if no_padding and (asks_padding or pad_to_bucket_boundary or with_lengths):
            raise ValueError("no_padding excludes the arguments that describe padding")
        if pad_to_bucket_boundary and not self._boundaries:
            raise ValueError("pad_to_bucket_boundary needs a boundary")
        widths = [end - 1 if pad_to_bucket_boundary else None for end in self._boundaries]
        self.options = [
            Options(
                size,
                drop_remainder,
                None if no_padding else replace(padding, width=width),
                defaults,
                schema,
            )
            for size, width in zip(sizes, [*widths, None], strict=True)
        ]

    def route(self, element: Any) -> Iterable[tuple[int, Any]]:
        """The element with its bucket's number, or a table's rows as one table for each bucket."""
        if is_table(element):
            return self._route_rows(element)
        return ((self._bucket(self._length(element)), element),)

    def _route_rows(self, table: Any) -> Iterator[tuple[int, Any]]:
        import pyarrow.compute as pc

        if not len(table):
            return
        if isinstance(self._length_fn, str):
            lengths = pc.list_value_length(table[self._length_fn])
            absent = len(self._defaults.get(self._length_fn, ())) if lengths.null_count else 0
            lengths = lengths.fill_null(absent).to_numpy()
        else:
            lengths = np.array([self._length(row) for row in table.to_pylist()])
        self._bucket(lengths.max())
        buckets = np.searchsorted(self._boundaries, lengths, side="right")
        for bucket in np.unique(buckets).tolist():
            yield bucket, table.take(np.flatnonzero(buckets == bucket))

    def _length(self, element: Any) -> int:
        if not isinstance(self._length_fn, str):
            return at_least(0, self._length_fn(element), "the result of length_fn")
        fields = fields_of(element) or {}
        if self._length_fn not in fields:
            raise ValueError(
                f"length_fn is {self._length_fn!r}, but the element has the fields {list(fields)}"
            )
        value = fields[self._length_fn]
        return len(self._defaults.get(self._length_fn, ()) if value is None else value)

    def _bucket(self, length: int) -> int:
        if self._bounded and length >= self._boundaries[-1]:
            raise ValueError(
                f"with pad_to_bucket_boundary, a length must be below the last boundary, "
                f"{self._boundaries[-1]}, got {length}"
            )
        return bisect_right(self._boundaries, length)

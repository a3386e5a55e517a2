"""tf.data's batching on any iterable. An Arrow table in it counts as a run of rows."""

from collections.abc import Iterable, Iterator
from typing import Any

from beam_tfrecord.batching.batcher import Batcher, elements_of
from beam_tfrecord.batching.buckets import Buckets, LengthFn
from beam_tfrecord.batching.options import Options, Padding
from beam_tfrecord.batching.rows import rows_of


def batch(
    iterable: Iterable[Any],
    batch_size: int,
    drop_remainder: bool = False,
    *,
    defaults: Any = None,
    schema: Any = None,
) -> Iterator[Any]:
    """Stacks each leaf of `batch_size` consecutive elements along a new first axis.

    Tuples, named tuples and dicts are structure. Scalars, text, lists, arrays and sparse values
    are leaves. `defaults` is a dict of the values that stand in for None. With the `schema` of
    the tables' Examples, sparse and ragged features arrive assembled.
    """
    return Batcher(Options(batch_size, drop_remainder, None, defaults, schema)).run(iterable)


def padded_batch(
    iterable: Iterable[Any],
    batch_size: int,
    padded_shapes: Any = None,
    padding_values: Any = None,
    drop_remainder: bool = False,
    *,
    with_lengths: bool = False,
    defaults: Any = None,
    schema: Any = None,
) -> Iterator[Any]:
    """Like `batch`, but pads each axis to its size in `padded_shapes`, or else to the longest.

    A longer element is a ValueError. `with_lengths` gives pairs of a batch and its true lengths.
    """
    padding = Padding(padded_shapes, padding_values, with_lengths)
    return Batcher(Options(batch_size, drop_remainder, padding, defaults, schema)).run(iterable)


def bucket_by_length(
    iterable: Iterable[Any],
    length_fn: LengthFn,
    boundaries: Iterable[int],
    batch_sizes: Iterable[int],
    **options: Any,
) -> Iterator[Any]:
    """Padded batches of elements of similar length. Takes the keywords of `BucketByLength`."""
    return _bucketed(iterable, Buckets(length_fn, boundaries, batch_sizes, **options))


def unbatch(iterable: Iterable[Any]) -> Iterator[Any]:
    """Cuts each batch along its first axis: the inverse of `batch`."""
    for one in elements_of(iterable):
        yield from rows_of(one)


def _bucketed(iterable: Iterable[Any], buckets: Buckets) -> Iterator[Any]:
    batchers = [Batcher(options) for options in buckets.options]
    for element in elements_of(iterable):
        for bucket, rows in buckets.route(element):
            yield from batchers[bucket].add(rows)
    for batcher in batchers:
        yield from batcher.finish()

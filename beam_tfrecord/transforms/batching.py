"""tf.data's batching in a pipeline. An Arrow table counts as a run of rows."""

from collections.abc import Iterable
from typing import Any

import apache_beam as beam

from beam_tfrecord.batching.buckets import Buckets, LengthFn
from beam_tfrecord.batching.options import Options, Padding
from beam_tfrecord.batching.rows import rows_of
from beam_tfrecord.transforms.full_batches import full_batches

__all__ = ["Batch", "BucketByLength", "PaddedBatch", "Unbatch"]


class _Batching(beam.PTransform):
    def __init__(self, options: list[Options], merge: bool, buckets: Buckets | None = None) -> None:
        super().__init__()
        if options[0].drop_remainder and not merge:
            raise ValueError("drop_remainder would cut every bundle with merge_leftovers=False")
        self._options, self._merge, self._buckets = options, merge, buckets

    def expand(self, elements: beam.PCollection) -> beam.PCollection:
        return full_batches(elements, self._options, self._buckets, self._merge)

    def display_data(self) -> dict[str, Any]:
        return {
            "batch_size": ", ".join(str(options.batch_size) for options in self._options),
            "drop_remainder": bool(self._options[0].drop_remainder),
            "merge_leftovers": bool(self._merge),
        }


class Batch(_Batching):
    """Stacks each leaf of `batch_size` elements along a new first axis, in no set order.

    Every batch is full, except at most one in each window, which `drop_remainder` drops.
    With `merge_leftovers=False` each bundle may end in a short batch, and nothing is shuffled.
    `defaults` is a dict of the values that stand in for None. With the `schema` of the tables'
    Examples, sparse and ragged features arrive assembled.
    """

    def __init__(
        self,
        batch_size: int,
        drop_remainder: bool = False,
        *,
        defaults: Any = None,
        schema: Any = None,
        merge_leftovers: bool = True,
    ) -> None:
        options = Options(batch_size, drop_remainder, None, defaults, schema)
        super().__init__([options], merge_leftovers)


class PaddedBatch(_Batching):
    """Like `Batch`, but pads each axis to its size in `padded_shapes`, or else to the longest.

    A longer element is a ValueError. `with_lengths` gives pairs of a batch and its true lengths.
    """

    def __init__(
        self,
        batch_size: int,
        padded_shapes: Any = None,
        padding_values: Any = None,
        drop_remainder: bool = False,
        *,
        with_lengths: bool = False,
        defaults: Any = None,
        schema: Any = None,
        merge_leftovers: bool = True,
    ) -> None:
        padding = Padding(padded_shapes, padding_values, with_lengths)
        options = Options(batch_size, drop_remainder, padding, defaults, schema)
        super().__init__([options], merge_leftovers)


class BucketByLength(_Batching):
    """Padded batches of elements of similar length, with one batch size for each bucket.

    `length_fn` is a function of the element, or the name of a field that holds a list. Bucket `i`
    takes the lengths in `[boundaries[i - 1], boundaries[i])`. `pad_to_bucket_boundary` pads each
    open size to the longest length that the bucket can take.
    """

    def __init__(
        self,
        length_fn: LengthFn,
        boundaries: Iterable[int],
        batch_sizes: Iterable[int],
        padded_shapes: Any = None,
        padding_values: Any = None,
        *,
        pad_to_bucket_boundary: bool = False,
        no_padding: bool = False,
        drop_remainder: bool = False,
        with_lengths: bool = False,
        defaults: Any = None,
        schema: Any = None,
        merge_leftovers: bool = True,
    ) -> None:
        buckets = Buckets(
            length_fn,
            boundaries,
            batch_sizes,
            padded_shapes=padded_shapes,
            padding_values=padding_values,
            pad_to_bucket_boundary=pad_to_bucket_boundary,
            no_padding=no_padding,
            drop_remainder=drop_remainder,
            with_lengths=with_lengths,
            defaults=defaults,
            schema=schema,
        )
        super().__init__(buckets.options, merge_leftovers, buckets)


class Unbatch(beam.PTransform):
    """Cuts each batch along its first axis: the inverse of `Batch`."""

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        return batches | beam.FlatMap(rows_of).with_output_types(Any)

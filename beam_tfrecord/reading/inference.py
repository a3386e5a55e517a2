"""Infers the schema of the Examples or SequenceExamples in some files."""

from collections.abc import Iterable

from beam_tfrecord.core.blocks import Block
from beam_tfrecord.core.patterns import FilePattern
from beam_tfrecord.core.ranges import ByteRange
from beam_tfrecord.example.errors import ExampleError
from beam_tfrecord.example.schema import Schema
from beam_tfrecord.example.statistics import SchemaAccumulator
from beam_tfrecord.reading.blocks import BlockReader
from beam_tfrecord.reading.decoding import place_of


def infer_schema(file_pattern: FilePattern, *, sample: int | None = None) -> Schema:
    """From every record, or from the first `sample`, in which case each feature is optional.

    A feature that always has one value is a scalar, and one that always has n has the shape [n].
    """
    blocks = BlockReader("tfrecord").read_files(file_pattern, ByteRange(), None)
    return survey_blocks(blocks, sample).schema(complete=sample is None)


def survey_blocks(
    blocks: Iterable[Block],
    sample: int | None = None,
    *,
    skip_bad: bool = False,
    columns: Iterable[str] | None = None,
) -> SchemaAccumulator:
    """The statistics of every record, or of the first `sample`. Only `columns` need be sound."""
    if sample is not None and sample < 1:
        raise ValueError(f"sample must be at least 1, not {sample}")
    accumulator = SchemaAccumulator(columns)
    for block in blocks:
        records = block.records
        if sample is not None and accumulator.records + len(records) > sample:
            records = records.take(range(sample - accumulator.records))
        try:
            accumulator.add(records, skip_bad=skip_bad)
        except ExampleError as error:
            raise ExampleError(f"{place_of(block, error.index or 0)}: {error.cause}") from None
        if accumulator.records == sample:
            break
    return accumulator

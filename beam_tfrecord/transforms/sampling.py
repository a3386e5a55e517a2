"""The schema of a reader that was given none."""

from collections.abc import Sequence
from itertools import chain, islice

from beam_tfrecord.core.patterns import FileInfo
from beam_tfrecord.core.ranges import ByteRange
from beam_tfrecord.example.schema import Schema
from beam_tfrecord.reading.blocks import BlockReader
from beam_tfrecord.reading.inference import survey_blocks

_SAMPLE_FILES = 16
_SAMPLE_BLOCKS = 32


def sampled_schema(
    files: list[FileInfo], reader: BlockReader, columns: Sequence[str] | None, *, dead_letters: bool
) -> Schema:
    """From the first blocks of files spread over the list, so each feature is optional."""
    chosen = files[:: -(-len(files) // _SAMPLE_FILES) or 1]
    on_damage = (lambda damage: None) if dead_letters else None  # The read itself reports it.
    blocks = chain.from_iterable(
        islice(reader.read(file.path, ByteRange(), on_damage), _SAMPLE_BLOCKS // len(chosen))
        for file in chosen
    )
    return survey_blocks(blocks, skip_bad=dead_letters, columns=columns).schema(complete=False)

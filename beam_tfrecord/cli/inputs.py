"""What the commands share in finding and reading their input."""

import argparse
import dataclasses
from collections.abc import Callable, Iterator

from beam_tfrecord import Block, Damage, RecordView, detect_format, match_files, read_blocks

FORMAT_NAMES = {
    "tfrecord": "TFRecord",
    "sequencefile": "SequenceFile",
    "parquet": "Parquet",
    "csv": "CSV",
    "jsonl": "JSON Lines",
}
RECORD_FORMATS = frozenset({"tfrecord", "sequencefile"})


def input_paths(arguments: argparse.Namespace) -> list[str]:
    return [file.path for file in match_files(arguments.input)]


def blocks_of(
    path: str, arguments: argparse.Namespace, on_damage: Callable[[Damage], object] | None = None
) -> Iterator[Block]:
    try:
        yield from read_blocks(
            path, on_damage=on_damage, max_record_bytes=arguments.max_record_size
        )
    except ValueError as error:
        if (found := detect_format(path)) in RECORD_FORMATS:
            raise
        raise ValueError(
            f"{path} is not a TFRecord file or a SequenceFile. It looks like "
            f"{FORMAT_NAMES[found]}, which only convert reads"
        ) from error


def record_blocks(arguments: argparse.Namespace) -> Iterator[Block]:
    """Without --records, a SequenceFile gives the Examples that it holds, or else its pairs."""
    for path in input_paths(arguments):
        view = None
        for block in blocks_of(path, arguments):
            side = arguments.records or (None if view else RecordView.example_side(block))
            view = view or RecordView(side or "pair", arguments.raw, {}, dict(arguments.writable))
            yield dataclasses.replace(block, records=view(block))

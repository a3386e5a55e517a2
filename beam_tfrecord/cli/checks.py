"""`count` and `verify`, which both read every record and check every checksum."""

import argparse
import contextlib
import os
from collections.abc import Callable, Iterator
from typing import Any

from beam_tfrecord import Damage, detect_format
from beam_tfrecord.cli.inputs import blocks_of, input_paths
from beam_tfrecord.cli.staging import staged
from beam_tfrecord.cli.terminal import counted, escaped


def count(arguments: argparse.Namespace) -> int:
    total = 0
    for path in input_paths(arguments):
        records = sum(map(len, blocks_of(path, arguments)))
        total += records
        if arguments.by_file:
            print(f"{records}\t{escaped(path)}")
    print(f"{total}\ttotal" if arguments.by_file else total)
    return 0


def verify(arguments: argparse.Namespace) -> int:
    paths = input_paths(arguments)
    records = ranges = 0

    def report(damage: Damage) -> None:
        nonlocal ranges
        ranges += 1
        end = damage.offset + damage.length
        print(escaped(f"{damage.path}, bytes {damage.offset} to {end}: {damage.cause}"))

    with _salvaging(arguments.salvage, paths) as keep:
        for path in paths:
            try:
                for block in blocks_of(path, arguments, report):
                    records += len(block)
                    keep(block)
            except ValueError as error:  # Such as a codec that cannot be read.
                if arguments.salvage:
                    raise
                ranges += 1
                print(escaped(str(error)))
    verdict = counted(ranges, "damaged range") if ranges else "no damage"
    print(f"{counted(len(paths), 'file')}, {counted(records, 'sound record')}, {verdict}")
    if arguments.salvage:
        print(f"Wrote {counted(records, 'record')} to {escaped(arguments.salvage)}")
    return 1 if ranges else 0


@contextlib.contextmanager
def _salvaging(output: str | None, paths: list[str]) -> Iterator[Callable[[Any], None]]:
    """Gives a function that writes a block to `output`, in the format of the first block."""
    if output is None:
        yield lambda block: None
        return
    if output in paths or os.path.exists(output):  # It may be the first file of a shell's glob.
        raise ValueError(f"--salvage names a new file to write, and {output} exists")
    with staged(output) as target, contextlib.ExitStack() as stack:
        writers: dict[object, Any] = {}

        def keep(block: Any) -> None:
            header = getattr(block, "header", None)
            kind = header and (header.key_class, header.value_class)
            if not writers:
                writers[kind] = stack.enter_context(_writer(target, header))
            if kind not in writers:
                raise ValueError(f"{block.path} differs in format from the files before it")
            for record in zip(block.keys, block.records, strict=True) if kind else zip(block):
                writers[kind].write(*record)

        yield keep
        if not writers:
            stack.enter_context(_writer(target, _header_of(paths[0])))


def _writer(path: str, header: Any) -> Any:
    from beam_tfrecord import CustomClass, SequenceFileWriter, TFRecordWriter

    if header is None:
        return TFRecordWriter(path)
    return SequenceFileWriter(
        path,
        CustomClass(header.key_class),
        CustomClass(header.value_class),
        compression=header.compression,
        codec=header.codec,
        metadata=header.metadata,
    )


def _header_of(path: str) -> Any:
    from beam_tfrecord import SequenceFileReader

    if detect_format(path) != "sequencefile":
        return None
    with SequenceFileReader(path) as reader:
        return reader.header

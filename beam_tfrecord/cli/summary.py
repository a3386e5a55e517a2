"""What `convert` prints when it is done."""

import argparse
from typing import Any

import beam_tfrecord as bt
from beam_tfrecord.cli.inputs import FORMAT_NAMES
from beam_tfrecord.cli.output import Output
from beam_tfrecord.cli.terminal import counted, escaped, size_text

_SHOWN_COLUMNS = 12


def summarise(
    counters: dict[str, int],
    files: list[Any],
    formats: dict[str, str],
    source: Any,
    output: Output,
    arguments: argparse.Namespace,
    seconds: float,
) -> None:
    read = " and ".join(FORMAT_NAMES[name] for name in formats)
    stored = f"{counted(len(files), 'file')} ({read}, {size_text(sum(f.size for f in files))})"
    if "shards_written" not in counters:
        print(escaped(f"Ran {stored} to {output.shown()}. This runner reports no counts"))
        return
    shards = counters["shards_written"]
    print(f"Read {counted(counters.get('records_read', 0), 'record')} from {stored}")
    if hasattr(source, "notes"):
        print(escaped(f"Columns: {_columns(source.schema)}"))
    if arguments.dead_letters:
        aside = counted(counters.get("skipped_ranges", 0), "dead letter")
        print(escaped(f"Set aside {aside} in {arguments.dead_letters}"))
    records = counted(counters.get("records_written", 0), "record")
    size = size_text(counters.get("bytes_written", 0))
    print(
        f"Wrote {records} ({size}) to {counted(shards, 'shard')} in "
        f"{seconds:.1f} s: {escaped(output.shown(shards))}"
    )


def _columns(schema: bt.Schema) -> str:
    fields = list(schema.to_arrow())
    shown = [f"{field.name} {_type_text(field.type)}" for field in fields[:_SHOWN_COLUMNS]]
    more = [f"and {len(fields) - len(shown)} more"] if len(fields) > len(shown) else []
    return ", ".join([*shown, *more]) or "none"


def _type_text(arrow: Any) -> str:
    if hasattr(arrow, "value_field"):
        return f"list of {_type_text(arrow.value_type)}"
    name = str(arrow).removeprefix("large_").partition("<")[0]
    return {"string": "text", "binary": "bytes", "int64": "int", "double": "float"}.get(name, name)

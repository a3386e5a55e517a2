"""What `convert` reads: the input's formats, the flags that fit them, and the source."""

import argparse
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import beam_tfrecord as bt
from beam_tfrecord.cli.arguments import TEXT_FLAGS
from beam_tfrecord.cli.inputs import FORMAT_NAMES, RECORD_FORMATS, blocks_of
from beam_tfrecord.cli.output import Output
from beam_tfrecord.cli.schemas import (
    export_schema,
    schema_format,
    schema_table,
    text_options,
    written_schema,
)
from beam_tfrecord.cli.staging import is_local

_CSV_FLAGS = ("delimiter", "quoting", "skip_footer", "names", "null")


def input_formats(files: list[Any], given: str | None) -> dict[str, str]:
    """Each format among the files, with the first file of it."""
    if given:
        return {given: files[0].path}
    paths = [file.path for file in files if file.size] or [files[0].path]
    found: dict[str, str] = {}
    with ThreadPoolExecutor(1 if is_local(paths[0]) else 16) as pool:
        for path, name in zip(paths, pool.map(bt.detect_format, paths), strict=True):
            found.setdefault(name, path)
    if len(found) > 1 and not found.keys() <= RECORD_FORMATS:
        one, *_, other = sorted(found, key=lambda name: name in RECORD_FORMATS)
        raise ValueError(
            f"{found[one]} is {FORMAT_NAMES[one]}, and {found[other]} is not. "
            "Narrow the input with a glob such as '*.parquet', or pass --from"
        )
    return found


def check_flags(arguments: argparse.Namespace, formats: dict[str, str], output: Output) -> None:
    """A flag that would do nothing is refused, as the user expects something of it."""
    given, target = formats.keys(), output.file_format
    names = " and ".join(FORMAT_NAMES[name] for name in given)
    if target != "tfrecord" and given != {"tfrecord"}:
        raise ValueError(f"{names} converts to TFRecord only, not to {FORMAT_NAMES[target]}")
    has_columns = not given <= RECORD_FORMATS or target in ("parquet", "jsonl")
    has_pairs = "sequencefile" in given
    tables = {*given, schema_format(arguments)}
    applies = {
        **dict.fromkeys(TEXT_FLAGS, bool(tables & {"csv", "jsonl"})),
        **dict.fromkeys(_CSV_FLAGS, "csv" in tables),
        "sample": bool(given & {"csv", "jsonl"}),
        "schema": has_columns,
        "columns": has_columns or (target == "sequencefile" and arguments.records == "pair"),
        **dict.fromkeys(["key_class", "value_class"], target == "sequencefile"),
        "types": has_columns or has_pairs,
        "records": has_pairs or target == "sequencefile",
        **dict.fromkeys(["raw", "writable"], has_pairs),
    }
    for flag, applied in applies.items():
        if not applied and getattr(arguments, flag):
            spelled = "type" if flag == "types" else flag.replace("_", "-")
            raise ValueError(f"--{spelled} has no effect from {names} to {FORMAT_NAMES[target]}")


def look_at_input(
    arguments: argparse.Namespace, formats: dict[str, str], output: Output, sample: int | None
) -> Any:
    """What `job.read` takes."""
    types = dict(arguments.types)
    if not formats.keys() <= RECORD_FORMATS:
        (file_format,) = formats
        is_text = file_format != "parquet"
        table = schema_format(arguments) and schema_table(arguments, input_is_text=is_text)
        return bt.TabularFiles(
            arguments.input,
            file_format,
            schema=table or written_schema(arguments),
            columns=None if table else arguments.columns,
            types=types,
            dead_letters=bool(arguments.dead_letters),
            sample=sample,
            **text_options(arguments),
        )
    if output.file_format in ("parquet", "jsonl"):
        return export_schema(arguments)
    if output.file_format == "sequencefile" and arguments.records == "pair":
        from beam_tfrecord.cli.job import pair_schema

        schema = pair_schema(arguments)
        return schema.select(arguments.columns) if arguments.columns else schema
    view = bt.RecordView(arguments.records, arguments.raw, types, dict(arguments.writable))
    if not arguments.dead_letters:
        for path in formats.values():
            for block in blocks_of(path, arguments):
                view(block)
                break
    return view

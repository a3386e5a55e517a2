"""What `convert` reads: the input's formats, the flags that fit them, and its schema."""

import argparse
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import beam_tfrecord as bt
from beam_tfrecord.cli.arguments import TEXT_FLAGS
from beam_tfrecord.cli.inputs import FORMAT_NAMES, RECORD_FORMATS, blocks_of
from beam_tfrecord.cli.output import Output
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
    applies = {
        **dict.fromkeys(TEXT_FLAGS, bool(given & {"csv", "jsonl"})),
        **dict.fromkeys(_CSV_FLAGS, "csv" in given),
        **dict.fromkeys(["schema", "columns"], has_columns),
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
        return bt.TabularFiles(
            arguments.input,
            next(iter(formats)),
            schema=_given_schema(arguments),
            columns=arguments.columns,
            types=types,
            dead_letters=bool(arguments.dead_letters),
            **{**_text_options(arguments), "sample": sample},
        )
    if output.file_format in ("parquet", "jsonl"):
        schema = _given_schema(arguments) or _inferred_schema(arguments)
        schema = schema.select(arguments.columns) if arguments.columns else schema
        if not schema.names:
            raise ValueError("the input has no features, so the output would have no columns")
        return bt.as_schema(bt.with_types(schema.to_arrow(), types)) if types else schema
    if output.file_format == "sequencefile" and arguments.records == "pair":
        from beam_tfrecord.cli.job import pair_schema

        return pair_schema(arguments)
    view = bt.RecordView(arguments.records, arguments.raw, types, dict(arguments.writable))
    if not arguments.dead_letters:
        for path in formats.values():
            for block in blocks_of(path, arguments):
                view(block)
                break
    return view


def _text_options(arguments: argparse.Namespace) -> dict[str, Any]:
    given = {flag: getattr(arguments, flag) for flag in TEXT_FLAGS}
    return {flag: value for flag, value in given.items() if value is not None}


def _given_schema(arguments: argparse.Namespace) -> bt.Schema | None:
    if arguments.schema is None:
        return None
    first = bt.match_files(arguments.schema)[0].path
    if first.lower().endswith(".pbtxt") or bt.detect_format(first) in RECORD_FORMATS:
        return bt.as_schema(first)
    return bt.TabularFiles(arguments.schema).schema


def _inferred_schema(arguments: argparse.Namespace) -> bt.Schema:
    on_damage = (lambda damage: None) if arguments.dead_letters else None
    blocks = bt.read_blocks(
        arguments.input, on_damage=on_damage, max_record_bytes=arguments.max_record_size
    )
    return bt.survey_blocks(blocks, skip_bad=bool(arguments.dead_letters)).schema()

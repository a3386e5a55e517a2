"""The schema that `convert` works by: the one of `--schema`, or one inferred from the records."""

import argparse
import contextlib
from collections.abc import Iterator
from functools import partial
from typing import Any

import beam_tfrecord as bt
from beam_tfrecord.cli.arguments import TEXT_FLAGS
from beam_tfrecord.cli.inputs import RECORD_FORMATS

_COMPARED_RECORDS = 100
_LAYOUT_FLAGS = {"encoding", "delimiter", "quoting", "skip_rows", "names"}


def schema_format(arguments: argparse.Namespace) -> str | None:
    """The format of the table that `--schema` names, if it names one."""
    if arguments.schema is None:
        return None
    first = bt.match_files(arguments.schema)[0].path
    found = None if first.lower().endswith(".pbtxt") else bt.detect_format(first)
    return None if found in RECORD_FORMATS else found


def text_options(arguments: argparse.Namespace) -> dict[str, Any]:
    given = {flag: getattr(arguments, flag) for flag in TEXT_FLAGS if flag != "sample"}
    return {flag: value for flag, value in given.items() if value is not None}


def schema_table(arguments: argparse.Namespace, *, input_is_text: bool) -> bt.TabularFiles:
    """The table of `--schema`. It takes the flags that it needs, as others are the input's."""
    look = partial(
        bt.TabularFiles,
        arguments.schema,
        columns=arguments.columns,
        types=dict(arguments.types),
        dead_letters=bool(arguments.dead_letters),
    )
    options = text_options(arguments)
    if not (input_is_text and options):
        return look(**options)
    spellings = {flag: options[flag] for flag in options.keys() - _LAYOUT_FLAGS}
    with contextlib.suppress(ValueError):
        if _is_laid_out(table := look(**spellings), options):
            return table
    try:
        return look(**options)
    except ValueError:
        with contextlib.suppress(ValueError):
            return look()
        raise


def _is_laid_out(table: bt.TabularFiles, options: dict[str, Any]) -> bool:
    """A file that needs --names or --delimiter can be read without, but gets wrong names."""
    names = [name.casefold() for name in table.schema.names]
    if "names" in options and set(names).isdisjoint(map(str.casefold, options["names"])):
        return False
    return not (len(names) == 1 and options.get("delimiter", "\n") in names[0])


def written_schema(arguments: argparse.Namespace) -> bt.Schema | None:
    """The TensorFlow Metadata schema of `--schema`."""
    return arguments.schema and bt.as_schema(bt.match_files(arguments.schema)[0].path)


def export_schema(arguments: argparse.Namespace) -> bt.Schema:
    """By which Examples become the rows of Parquet or JSON Lines."""
    if schema_format(arguments):
        schema = schema_table(arguments, input_is_text=False).schema
    else:
        schema = written_schema(arguments) or _inferred_schema(arguments)
        schema = schema.select(arguments.columns) if arguments.columns else schema
        schema = bt.with_types(schema, dict(arguments.types))
    if not schema.names:
        raise ValueError("the input has no features, so the output would have no columns")
    if arguments.schema and arguments.columns:
        _refuse_other_case(schema, arguments)
    return schema


def _inferred_schema(arguments: argparse.Namespace) -> bt.Schema:
    skip_bad = bool(arguments.dead_letters)
    return bt.survey_blocks(
        _blocks(arguments), skip_bad=skip_bad, columns=arguments.columns
    ).schema()


def _refuse_other_case(schema: bt.Schema, arguments: argparse.Namespace) -> None:
    """Features outside `--columns` are skipped, so such a column would come out empty."""
    first = bt.survey_blocks(_blocks(arguments), _COMPARED_RECORDS, skip_bad=True)
    stored = {feature.name for feature in first.statistics()}
    others = {name.casefold(): name for name in stored - schema.columns.keys()}
    for name in schema.columns.keys() - stored:
        if other := others.get(name.casefold()):
            raise ValueError(f"the records have no feature {name!r}: they spell it {other!r}")


def _blocks(arguments: argparse.Namespace) -> Iterator[bt.Block]:
    on_damage = (lambda damage: None) if arguments.dead_letters else None
    return bt.read_blocks(
        arguments.input, on_damage=on_damage, max_record_bytes=arguments.max_record_size
    )

"""The commands and their flags."""

import argparse
import re
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any, NoReturn

from beam_tfrecord.cli.terminal import escaped

TEXT_FLAGS = (
    *("encoding", "delimiter", "quoting", "skip_rows", "skip_footer"),
    *("names", "null", "decimal", "date_format", "sample"),
)
_SIDES = ("key", "value", "pair")


class _Parser(argparse.ArgumentParser):
    def __init__(self, **keywords: Any) -> None:
        super().__init__(allow_abbrev=False, **keywords)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {escaped(message)}. See --help\n")


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = _Parser(
        prog="beam-tfrecord",
        description="Converts and inspects TFRecord files and Hadoop SequenceFiles.",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="print the version")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, module: str, purpose: str) -> argparse.ArgumentParser:
        one = commands.add_parser(name, help=purpose, description=purpose)
        one.add_argument("input", nargs="+", metavar="INPUT", help="a file, a folder or a glob")
        one.add_argument("--traceback", action="store_true", help="show where an error arose")
        one.add_argument(
            "--max-record-size",
            type=_size,
            default=2 << 30,
            metavar="SIZE",
            help="refuse longer records (default: 2G)",
        )
        one.set_defaults(run=_lazily(module, name))
        return one

    _convert_flags(command("convert", "convert", "convert files to shards of another format"))

    head = command("head", "head", "show the first records")
    head.add_argument("-n", type=_at_least(0), default=5, metavar="N", help="how many (default: 5)")
    head.add_argument("--json", action="store_true", help="print a JSON object for each record")
    head.add_argument("--full", action="store_true", help="do not summarise long or binary values")
    head.add_argument("--columns", type=_names, metavar="A,B", help="show these features only")

    count = command("count", "checks", "count the records")
    count.add_argument("--by-file", action="store_true", help="also print each file's count")

    schema = command("schema", "schema", "list the features with their kind, shape and presence")
    schema.add_argument("--pbtxt", action="store_true", help="print a TensorFlow Metadata schema")
    schema.add_argument("--sample", type=_at_least(1), metavar="N", help="read N records, not all")
    for one in (head, schema):
        one.add_argument("--records", choices=_SIDES, help="the side of a SequenceFile to look at")
        _writable_flags(one.add_argument)

    verify = command("verify", "checks", "check every checksum, and list each damaged range")
    verify.add_argument("--salvage", metavar="OUT", help="write the sound records to this new file")

    arguments, others = parser.parse_known_args(argv)
    if others and arguments.command != "convert":
        parser.error(f"unrecognized arguments: {' '.join(others)}")
    arguments.beam_flags = others
    return arguments


def _convert_flags(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Other flags, such as --runner=DataflowRunner, go to Beam."
    parser.add_argument(
        "output",
        metavar="OUTPUT",
        help="the shards' prefix, or a file name such as out.tfrecord.gz, out.parquet or out.jsonl",
    )
    add = parser.add_argument_group("input").add_argument
    add(
        "--from",
        dest="input_format",
        choices=("tfrecord", "sequencefile", "parquet", "csv", "jsonl"),
        help="default: told from the files",
    )
    add("--schema", metavar="FILE", help="a .pbtxt schema, or a table whose columns serve as one")
    add("--columns", type=_names, metavar="A,B", help="keep these columns only")
    add(
        "--type",
        dest="types",
        type=_column_type,
        action="append",
        default=[],
        metavar="COLUMN=TYPE",
        help="text, bytes, int, float, bool, date, timestamp or instant; may be repeated",
    )
    add("--records", choices=_SIDES, help="the side of a SequenceFile that is the record")
    _writable_flags(add)
    add("--dead-letters", metavar="FILE", help="list bad rows and damage here, and go on")
    add("--no-split", action="store_true", help="give each record file to one worker")

    add = parser.add_argument_group("CSV and JSON Lines").add_argument
    add("--encoding", help="such as cp1252 or utf-16 (default: UTF-8)")
    add("--delimiter", type=_delimiter, help="one character, or tab (default: , ; tab or |)")
    add("--quoting", choices=("double", "backslash", "none"), help="how a cell holds a quote")
    add("--skip-rows", type=_at_least(0), metavar="N", help="lines above the header or the data")
    add("--skip-footer", type=_at_least(0), metavar="N", help="rows below the data")
    add("--names", type=_names, metavar="A,B", help="the columns of a file with no header")
    add("--null", action="append", metavar="TEXT", help="a cell that means no value")
    add("--decimal", choices=(".", ","), metavar="SIGN", help="the sign before a fraction: . or ,")
    add("--date-format", metavar="FORMAT", help="such as %%d/%%m/%%Y")
    add("--sample", type=_size, metavar="SIZE", help="take the types from this much, not from all")

    add = parser.add_argument_group("output").add_argument
    add(
        "--to",
        dest="output_format",
        choices=("tfrecord", "sequencefile", "parquet", "jsonl"),
        help="default: told from OUTPUT, or else tfrecord",
    )
    add("--compression", type=str.lower, help="such as gzip, zlib, zstd or none")
    add("--level", "--compression-level", type=int, metavar="N", help="the compression level")
    add("--shards", "--num-shards", type=_at_least(1), metavar="N", help="write exactly N shards")
    add("--shard-size", type=_size, metavar="SIZE", help="at most, before compression, as in 200M")
    add("--shard-records", type=_at_least(1), metavar="N", help="at most N records in a shard")
    add("--shuffle", action="store_true", help="write the records in random order")
    add("--seed", type=int, help="makes --shuffle repeatable")
    add("--overwrite", action="store_true", help="replace OUTPUT even if it looks like an input")
    add("--key-class", metavar="CLASS", help="of a SequenceFile written with --records pair")
    add("--value-class", metavar="CLASS", help="likewise (default: BytesWritable)")
    add("--workers", type=_at_least(1), default=1, metavar="N", help="local worker processes")


def _writable_flags(add: Callable[..., object]) -> None:
    add("--raw", action="store_true", help="leave Writables serialized")
    add(
        "--writable",
        type=_writable,
        action="append",
        default=[],
        metavar="CLASS=LIKE",
        help="read a class like a built-in one, as in Id=LongWritable or Words=Text[]",
    )


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *rest: Any, **more: Any) -> None:
        from importlib.metadata import distributions

        found = next(iter(distributions(name="beam-tfrecord")), None)
        print(f"beam-tfrecord {found.version if found else '(not installed)'}")
        parser.exit()


def _lazily(module: str, name: str) -> Callable[[argparse.Namespace], Any]:
    """A command pays for its own imports only."""
    return lambda arguments: getattr(import_module(f"{__package__}.{module}"), name)(arguments)


def _at_least(least: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not re.fullmatch("[0-9]+", text) or int(text) < least:
            raise argparse.ArgumentTypeError(f"expected a whole number from {least}, not {text!r}")
        return int(text)

    return parse


def _size(text: str) -> int:
    match = re.fullmatch(r"([0-9]+(?:\.[0-9]+)?) ?(?:([KMGT])I?)?B?", text.upper())
    size = int(float(match[1]) * 1024 ** " KMGT".index(match[2] or " ")) if match else 0
    if size < 1:
        raise argparse.ArgumentTypeError(f"expected a size such as 500K, 200M or 1G, not {text!r}")
    return size


def _names(text: str) -> list[str]:
    import csv

    if not text.strip():
        raise argparse.ArgumentTypeError("expected names with commas between them")
    return [name.strip() for name in next(csv.reader([text], skipinitialspace=True))]


def _column_type(text: str) -> tuple[str, str]:
    name, _, type_name = text.rpartition("=")
    if not name:
        raise argparse.ArgumentTypeError(f"expected COLUMN=TYPE, as in zip=text, not {text!r}")
    return name, {"string": "text", "str": "text"}.get(type_name, type_name)


def _writable(text: str) -> tuple[str, Any]:
    from beam_tfrecord import ArrayOf

    match = re.fullmatch(r"(.+)=([\w.]+)((?:\[\]){0,2})", text)
    if match is None:
        raise argparse.ArgumentTypeError(f"expected the like of Words=Text[], not {text!r}")
    return match[1], ArrayOf(match[2], len(match[3]) // 2) if match[3] else match[2]


def _delimiter(text: str) -> str:
    return "\t" if text in ("tab", "\\t") else text

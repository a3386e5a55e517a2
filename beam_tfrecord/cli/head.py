"""`head`: the first records, for people or as JSON."""

import argparse
import base64
import json
import math
import reprlib
import shutil
import struct
from collections.abc import Iterator
from itertools import islice
from typing import Any

from beam_tfrecord import (
    ExampleError,
    RecordView,
    SequenceFileReader,
    detect_format,
    is_example,
    parse_features,
)
from beam_tfrecord.cli.inputs import blocks_of, input_paths
from beam_tfrecord.cli.terminal import escaped, note, print_table

_MOST_VALUES = 8
_MOST_CHARACTERS = 60
_SHOWN_BYTES = 8


def head(arguments: argparse.Namespace) -> int:
    rows = (row for path in input_paths(arguments) for row in _rows(path, arguments))
    chosen: list[dict[str, Any]] = []
    try:
        chosen.extend(islice(rows, arguments.n))
    finally:  # The records before any damage are still shown.
        _show(chosen, arguments)
    return 0


def _rows(path: str, arguments: argparse.Namespace) -> Iterator[dict[str, Any]]:
    if detect_format(path) != "sequencefile":
        for block in blocks_of(path, arguments):
            yield from (_features(block.records[index]) for index in range(len(block)))
        return
    first = next(blocks_of(path, arguments), None)
    if first is None:
        return
    side = arguments.records or RecordView.example_side(first)
    if side and not arguments.records:
        note(f"the {side}s of {path} are Examples. --records pair shows the pairs")
    for key, value in _pairs(path, arguments):
        pair = {"key": key, "value": value}
        if side not in pair:
            yield pair
        else:
            yield _features(pair[side]) if isinstance(pair[side], bytes) else {side: pair[side]}


def _pairs(path: str, arguments: argparse.Namespace) -> Iterator[tuple[Any, Any]]:
    with SequenceFileReader(path) as reader:
        classes = {reader.header.key_class, reader.header.value_class}
    # Any class can at least be shown as its bytes.
    unknown = [name for name in classes if not name.startswith("org.apache.hadoop.")]
    writables = {**dict.fromkeys(unknown, _remaining_bytes), **dict(arguments.writable)}
    with SequenceFileReader(
        path,
        raw=arguments.raw,
        text="bytes",
        writables={} if arguments.raw else writables,
        max_record_bytes=arguments.max_record_size,
    ) as reader:
        yield from reader


def _remaining_bytes(data: Any) -> bytes:
    return bytes(data.read(data.remaining))


def _features(record: bytes) -> dict[str, Any]:
    try:
        features = parse_features(record)
    except ExampleError:
        return {"record": record}
    is_blank = record in (b"", b"\n\0") or (features and not any(features.values()))
    return _rounded(features) if is_blank or is_example(record) else {"record": record}


def _rounded(value: Any) -> Any:
    """Each float32 as the shortest decimal that stands for it."""
    if isinstance(value, dict):
        return {name: _rounded(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(_rounded, value))
    if isinstance(value, float) and abs(value) < 3e38:
        for digits in range(6, 10):
            short = float(f"{value:.{digits}g}")
            if struct.pack("f", short) == struct.pack("f", value):
                return short
    return value


def _show(rows: list[dict[str, Any]], arguments: argparse.Namespace) -> None:
    present = dict.fromkeys(name for row in rows for name in row)
    names = arguments.columns or list(present)
    for name in names if rows else ():
        if name not in present:
            note(f"no record shown has {name!r}. They have {reprlib.repr(list(present))}")
    plain = [
        {name: _plain(row[name], arguments.full) for name in names if name in row} for row in rows
    ]
    if arguments.json:
        for row in plain:
            print(_json(row))
        return
    cells = [[_cell(row[name]) if name in row else "-" for name in names] for row in plain]
    widths = [max(map(len, column)) + 2 for column in zip(names, *cells, strict=True)]
    if not names:
        print("(no features)\n" * len(rows), end="")
    elif sum(widths) <= shutil.get_terminal_size((120, 24)).columns:
        print_table([names, *cells] if cells else [])
    else:
        for number, line in enumerate(cells, 1):
            print(f"{'' if number == 1 else chr(10)}record {number}")
            print_table([[f"  {name}", cell] for name, cell in zip(names, line, strict=True)])


class _Summary(str):
    """Stands for something that was left out."""


def _plain(value: Any, full: bool) -> Any:
    """What JSON can hold."""
    if isinstance(value, bytes):
        try:
            value = value.decode()
        except UnicodeDecodeError as error:
            if full:
                return {"base64": base64.b64encode(error.object).decode()}
            more = "..." if len(error.object) > _SHOWN_BYTES else ""
            return _Summary(
                f"<{len(error.object)} bytes: {error.object[:_SHOWN_BYTES].hex()}{more}>"
            )
    if isinstance(value, str) and len(value) > _MOST_CHARACTERS and not full:
        return f"{value[:_MOST_CHARACTERS]}... <{len(value)} characters>"
    if isinstance(value, float) and not math.isfinite(value):
        return _Summary(json.dumps(value))
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {_key(_plain(key, True)): _plain(item, full) for key, item in value.items()}
    if isinstance(value, list | tuple):
        if full or len(value) <= _MOST_VALUES:
            return [_plain(item, full) for item in value]
        return [*_plain(value[:_MOST_VALUES], full), _Summary(f"... <{len(value)} values>")]
    return value


def _key(key: Any) -> str:
    return key if isinstance(key, str) else json.dumps(key)


def _json(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if text.isprintable() else json.dumps(value)


def _cell(value: Any) -> str:
    return escaped(_text(value[0] if isinstance(value, list) and len(value) == 1 else value))


def _text(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_text, value))}]"
    return value if isinstance(value, _Summary) else json.dumps(value, ensure_ascii=False)

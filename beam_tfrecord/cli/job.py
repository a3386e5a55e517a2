"""The steps of `convert`'s pipeline."""

import argparse
import base64
import json
from typing import Any

import apache_beam as beam

import beam_tfrecord as bt
from beam_tfrecord.cli.output import Output

_TFRECORD_COMPRESSIONS = {"none": "uncompressed", "zlib": "deflate", "xz": "lzma"}
_JAVA_PACKAGE = "org.apache.hadoop.io."
_PAIR_TYPES = {
    **dict.fromkeys(["BytesWritable", "Text"], bytes),
    **dict.fromkeys(["IntWritable", "LongWritable", "VIntWritable", "VLongWritable"], int),
    **dict.fromkeys(["FloatWritable", "DoubleWritable"], float),
    "BooleanWritable": bool,
}


def read(pipeline: Any, source: Any, letters: str | None, arguments: argparse.Namespace) -> Any:
    """`source` is `TabularFiles`, a `RecordView`, or the `Schema` to decode TFRecord files by.

    Any damage is listed in the file `letters`, or without that is an error.
    """
    options: Any = {
        "splittable": not arguments.no_split,
        "max_record_bytes": arguments.max_record_size,
    }
    transform: Any
    if isinstance(source, bt.RecordView):
        transform = bt.ReadRecords(arguments.input, source, **options)
    elif isinstance(source, bt.Schema):
        strict = not arguments.columns
        transform = bt.ReadFromTFRecordBatched(arguments.input, source, strict=strict, **options)
    else:
        transform = bt.ReadTabular(source)
    if not letters:
        return pipeline | "Read" >> transform
    if not isinstance(transform, bt.ReadTabular):
        transform = transform.with_exception_handling()
    tables, damage = pipeline | "Read" >> transform
    write_letters = beam.io.WriteToText(letters, shard_name_template="")
    damage | "Describe" >> beam.Map(_letter) | "WriteDeadLetters" >> write_letters
    return tables


def write(tables: Any, sink: Any, arguments: argparse.Namespace) -> None:
    if isinstance(sink, bt.WriteToSequenceFile):
        tables |= "Pair" >> beam.FlatMap(_pairs, arguments.records or "value")
    tables | "Write" >> sink


def sink(source: Any, output: Output, arguments: argparse.Namespace) -> Any:
    sharding: dict[str, Any] = {
        "file_name_suffix": output.suffix,
        "shard_name_template": "" if output.single else None,
        "num_shards": arguments.shards or 0,
        "max_bytes_per_shard": arguments.shard_size,
        "max_records_per_shard": arguments.shard_records,
        "shuffle": arguments.shuffle,
        "seed": arguments.seed,
        "skip_if_empty": bool(arguments.dead_letters),
    }
    compression = output.compression
    if output.file_format == "tfrecord":
        name = _TFRECORD_COMPRESSIONS.get(compression, compression)
        options = bt.TFRecordOptions(name, compression_level=arguments.level)
        return bt.WriteRecords(output.prefix, options=options, **sharding)
    if output.file_format == "sequencefile":
        return bt.WriteToSequenceFile(
            output.prefix,
            *_pair_classes(arguments),
            compression="none" if compression == "none" else "block",
            codec="default" if compression in ("none", "zlib") else compression,
            **sharding,
        )
    return bt.ExportExamples(
        output.prefix,
        source,
        output.file_format,
        compression=compression,
        level=arguments.level,
        **sharding,
    )


def _pair_classes(arguments: argparse.Namespace) -> tuple[str, str]:
    side = arguments.records or "value"
    key = arguments.key_class or ("NullWritable" if side == "value" else "BytesWritable")
    value = arguments.value_class or ("NullWritable" if side == "key" else "BytesWritable")
    key, value = key.removeprefix(_JAVA_PACKAGE), value.removeprefix(_JAVA_PACKAGE)
    if side != "pair" and (key if side == "value" else value) != "NullWritable":
        raise ValueError(
            f"a record is only the {side}. For a class on each side, pass --records pair"
        )
    return key, value


def pair_schema(arguments: argparse.Namespace) -> bt.Schema:
    """Of the Examples that `--records pair` takes apart."""
    specs = {}
    for side, name in zip(("key", "value"), _pair_classes(arguments), strict=True):
        if name not in _PAIR_TYPES and name != "NullWritable":
            raise ValueError(f"--{side}-class takes NullWritable, {', '.join(_PAIR_TYPES)}")
        if name in _PAIR_TYPES:
            specs[side] = bt.FixedLenFeature([], _PAIR_TYPES[name])
    return bt.as_schema(specs)


def _pairs(table: Any, side: str) -> Any:
    columns = table.to_pydict()
    columns[side] = columns.get("record")
    nulls = [None] * len(table)
    return zip(columns.get("key", nulls), columns.get("value", nulls), strict=True)


def _letter(damage: bt.Damage) -> str:
    letter: dict[str, Any] = damage._asdict()
    if damage.record is not None:
        try:
            letter["record"] = damage.record.decode()
        except UnicodeDecodeError:
            letter["record"] = {"base64": base64.b64encode(damage.record).decode()}
    return json.dumps(letter)

"""Turns a Bigtable or HBase export into Examples.

Each has `row_key`, and for each chosen column the value of its newest cell.
"""

import argparse
from collections.abc import Sequence
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions

from beam_tfrecord import ExampleProtoCoder, FixedLenFeature, ReadFromSequenceFile, WriteToTFRecord


def newest_values(pair: tuple[bytes, list[Any]], columns: list[str]) -> dict[str, bytes | None]:
    row_key, cells = pair
    if any(hasattr(cell, "type") for cell in cells):
        raise ValueError(f"row {row_key!r} has delete markers: export it without a raw scan")
    oldest_first = sorted(cells, key=lambda cell: cell.timestamp)
    values = {cell.family + b":" + cell.qualifier: cell.value for cell in oldest_first}
    return {"row_key": row_key, **{column: values.get(column.encode()) for column in columns}}


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("input", help="the export's folder")
    parser.add_argument("output", help="the shards' prefix")
    parser.add_argument("--column", action="append", required=True, metavar="FAMILY:QUALIFIER")
    arguments, flags = parser.parse_known_args(argv)
    if not all(":" in column for column in arguments.column):
        parser.error("--column takes FAMILY:QUALIFIER")
    features = {column: FixedLenFeature([], bytes, optional=True) for column in arguments.column}
    coder = ExampleProtoCoder({"row_key": FixedLenFeature([], bytes), **features})

    with beam.Pipeline(options=PipelineOptions(["--runner=FnApiRunner", *flags])) as pipeline:
        (
            pipeline
            | ReadFromSequenceFile(arguments.input)
            | beam.Map(newest_values, arguments.column)
            | WriteToTFRecord(arguments.output, coder, ".tfrecord.gz")
        )


if __name__ == "__main__":
    main()

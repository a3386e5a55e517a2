"""Turns Parquet into shuffled TFRecord shards in the folders train/ and eval/.

A row's split depends on its key alone, so it stays the same as the data grows.
"""

import argparse
import hashlib
from collections.abc import Sequence

import apache_beam as beam
import pyarrow as pa
from apache_beam.options.pipeline_options import PipelineOptions

from beam_tfrecord import TabularFiles, WriteToTFRecordBatched

SPLIT = "__split__"


def with_split(table: pa.Table, key: str, eval_share: float) -> pa.Table:
    def split_of(value: object) -> str:
        # Python's own hash() differs from process to process.
        digest = hashlib.blake2b(str(value).encode(), digest_size=8).digest()
        return "eval" if int.from_bytes(digest) < eval_share * 2**64 else "train"

    return table.append_column(SPLIT, pa.array(map(split_of, table[key].to_pylist()), pa.string()))


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("input", help="a glob of Parquet files")
    parser.add_argument("output", help="the folder for train/ and eval/")
    parser.add_argument("--key", required=True, help="the column that decides a row's split")
    parser.add_argument("--eval-share", type=float, default=0.1)
    arguments, flags = parser.parse_known_args(argv)

    with beam.Pipeline(options=PipelineOptions(["--runner=FnApiRunner", *flags])) as pipeline:
        (
            pipeline
            | beam.io.ReadFromParquetBatched(arguments.input)
            | beam.Map(with_split, arguments.key, arguments.eval_share)
            | WriteToTFRecordBatched(
                f"{arguments.output}/part",
                TabularFiles(arguments.input).schema,  # The files' own, so SPLIT is not written.
                file_name_suffix=".tfrecord.gz",
                destination=SPLIT,
                shuffle=True,
            )
        )


if __name__ == "__main__":
    main()

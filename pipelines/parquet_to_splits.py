"""Turns Parquet into shuffled TFRecord shards in the folders train/ and eval/.

A row's split depends on its key alone, so it stays the same as the data grows.
"""

import argparse
import hashlib
from collections.abc import Sequence

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions

from beam_tfrecord import ExampleProtoCoder, ReadTabular, TabularFiles, WriteToTFRecord


def split_of(key: object, eval_share: float) -> str:
    if isinstance(key, float) and key.is_integer():
        key = int(key)  # After one null, pandas writes ids as doubles.
    # Python's own hash() differs from process to process.
    digest = hashlib.blake2b(str(key).encode(), digest_size=8).digest()
    return "eval" if int.from_bytes(digest) < eval_share * 2**64 else "train"


def require_both(paths: list[str]) -> None:
    """The sink leaves a folder alone if it has no rows for it, earlier shards included."""
    for split in {"train", "eval"} - {path.split("/")[-2] for path in paths}:
        raise ValueError(f"no row fell into {split}/, so any shards there are from an earlier run")


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("input", help="a folder or a glob of Parquet files")
    parser.add_argument("output", help="the folder for train/ and eval/")
    parser.add_argument("--key", required=True, help="the column that decides a row's split")
    parser.add_argument("--eval-share", type=float, default=0.1)
    arguments, flags = parser.parse_known_args(argv)

    files, key, share = TabularFiles(arguments.input), arguments.key, arguments.eval_share
    key_coder = ExampleProtoCoder(files.schema.select([key]))
    with beam.Pipeline(options=PipelineOptions(["--runner=FnApiRunner", *flags])) as pipeline:
        (
            pipeline
            | ReadTabular(files)
            | beam.FlatMap(lambda table: table["record"].to_pylist())
            | WriteToTFRecord(
                f"{arguments.output}/part",
                file_name_suffix=".tfrecord.gz",
                destination=lambda record: split_of(key_coder.decode(record)[key], share),
                shuffle=True,
            )
            | beam.combiners.ToList()
            | beam.Map(require_both)
        )


if __name__ == "__main__":
    main()

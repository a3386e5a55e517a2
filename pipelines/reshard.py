"""Rewrites TFRecord files with another number of shards and another compression."""

import argparse
from collections.abc import Sequence

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions

from beam_tfrecord import ReadRecords, WriteRecords


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("input")
    parser.add_argument("output", help="the shards' prefix, which must differ from the input's")
    parser.add_argument("--shards", type=int, required=True)
    parser.add_argument("--suffix", default=".tfrecord.gz", help="it decides the compression")
    arguments, flags = parser.parse_known_args(argv)

    with beam.Pipeline(options=PipelineOptions(["--runner=FnApiRunner", *flags])) as pipeline:
        (
            pipeline
            | ReadRecords(arguments.input)
            | WriteRecords(
                arguments.output, file_name_suffix=arguments.suffix, num_shards=arguments.shards
            )
        )


if __name__ == "__main__":
    main()

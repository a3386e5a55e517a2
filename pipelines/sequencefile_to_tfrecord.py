"""Turns SequenceFile pairs into gzip TFRecord shards of Examples with `key` and `value`."""

import argparse
from collections.abc import Sequence

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions

from beam_tfrecord import ReadRecords, RecordView, WriteRecords


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("input", help="SequenceFiles; any TFRecord files among them pass through")
    parser.add_argument("output", help="the shards' prefix")
    parser.add_argument("--records", choices=["key", "value", "pair"], help="what becomes a record")
    arguments, flags = parser.parse_known_args(argv)

    with beam.Pipeline(options=PipelineOptions(["--runner=FnApiRunner", *flags])) as pipeline:
        # To work on the pairs, use ReadFromSequenceFile, and WriteToTFRecord with a coder.
        (
            pipeline
            | ReadRecords(arguments.input, RecordView(arguments.records))
            | WriteRecords(arguments.output, file_name_suffix=".tfrecord.gz")
        )


if __name__ == "__main__":
    main()

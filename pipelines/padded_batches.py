"""Pads a feature of token ids into batches, and writes how much of each batch is padding.

Put a model's inference in place of `describe`.
"""

import argparse
import json
from collections.abc import Sequence
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions

from beam_tfrecord import PaddedBatch, ReadFromTFRecordBatched, VarLenFeature

PADDING = -1


def describe(batch: dict[str, Any], feature: str) -> str:
    ids = batch[feature]  # A NumPy array with a row for each record.
    return json.dumps({"shape": ids.shape, "padding": int((ids == PADDING).sum())})


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("input")
    parser.add_argument("output", help="the prefix of the text files")
    parser.add_argument("--feature", default="tokens")
    parser.add_argument("--batch-size", type=int, default=32)
    arguments, flags = parser.parse_known_args(argv)

    with beam.Pipeline(options=PipelineOptions(["--runner=FnApiRunner", *flags])) as pipeline:
        (
            pipeline
            | ReadFromTFRecordBatched(arguments.input, {arguments.feature: VarLenFeature(int)})
            | PaddedBatch(arguments.batch_size, padding_values={arguments.feature: PADDING})
            | beam.Map(describe, arguments.feature)
            | beam.io.WriteToText(arguments.output, ".jsonl")
        )


if __name__ == "__main__":
    main()

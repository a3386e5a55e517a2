"""Writes a few SequenceFile and TFRecord shards to try the other programs on."""

import argparse
import os
import random
from collections.abc import Sequence

from beam_tfrecord import ExampleProtoCoder, FixedLenFeature, SequenceFileWriter, TFRecordWriter

WORDS = ["beam", "record", "shard", "worker", "bundle", "window", "feature", "tensor", "block"]


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--records", type=int, default=10_000, help="in each of the four shards")
    arguments = parser.parse_args(argv)
    os.makedirs(arguments.folder, exist_ok=True)
    words = random.Random(0)

    def pairs(shard: int) -> list[tuple[str, bytes]]:
        return [
            (f"doc-{shard}-{number:06}", " ".join(words.choices(WORDS, k=6)).encode())
            for number in range(arguments.records)
        ]

    for shard, compression in enumerate(["block", "none"]):
        path = os.path.join(arguments.folder, f"part-{shard:05}.seq")
        with SequenceFileWriter(path, "Text", "BytesWritable", compression=compression) as writer:
            for key, value in pairs(shard):
                writer.write(key, value)

    coder = ExampleProtoCoder(
        {"key": FixedLenFeature([], str), "value": FixedLenFeature([], bytes)}
    )
    for shard, suffix in enumerate([".tfrecord", ".tfrecord.gz"], 2):
        with TFRecordWriter(os.path.join(arguments.folder, f"part-{shard:05}{suffix}")) as records:
            for key, value in pairs(shard):
                records.write(coder.encode({"key": key, "value": value}))
    print(f"Wrote 2 SequenceFile and 2 TFRecord shards to {arguments.folder}")


if __name__ == "__main__":
    main()

"""Small inputs for each recipe, and the arguments that run it on them."""

import pyarrow as pa
import pyarrow.parquet as pq

import beam_tfrecord as bt
from beam_tfrecord.sequencefile.cells import Cell
from pipelines import make_sample_input
from tests.cli.files import numbered, write, write_pairs, write_records


def sequencefile_to_tfrecord():
    make_sample_input.main(["in", "--records", "50"])
    return ["in", "out/part"]


def parquet_to_splits(rows=1000):
    pq.write_table(pa.table({"user": [n // 2 for n in range(rows)], "n": range(rows)}), "a.parquet")
    return ["a.parquet", "out", "--key", "user", "--eval-share", "0.2"]


def hbase_export_to_tfrecord():
    cells = [
        Cell(b"r1", b"cf", b"a", 2, b"new"),
        Cell(b"r1", b"cf", b"a", 1, b"old"),
        Cell(b"r1", b"cf", b"other", 1, b"x"),
    ]
    write_pairs("export", ("ImmutableBytesWritable", "Result"), [(b"r1", cells)])
    return ["export", "out/part", "--column", "cf:a", "--column", "cf:b"]


def images_to_tfrecord():
    for name in ("dog/1.PNG", "cat/_2.jpg", "cat/notes.txt", "cat/._2.jpg", "_other/3.tif"):
        write(f"images/{name}", b"\x89" + name.encode())
    return ["images", "out/part"]


def reshard():
    write_records("a.gz", numbered(90))
    return ["a.gz", "out/part", "--shards", "3", "--suffix", ".zst"]


def padded_batches():
    coder = bt.ExampleProtoCoder({"tokens": bt.VarLenFeature(int)})
    write_records("a", [coder.encode({"tokens": [7] * n}) for n in (1, 3, 2)])
    return ["a", "out/batches", "--batch-size", "2"]

"""Inputs far smaller and larger than the five shapes, and the less usual ways to read and write."""

import random
import subprocess
import sys
import zlib
from collections import deque
from functools import partial
from resource import RUSAGE_CHILDREN, getrusage

import apache_beam as beam
import tensorflow as tf

import beam_tfrecord as bt
from benchmarks import pipelines
from benchmarks.harness import Case, Job, Side
from benchmarks.jobs_files import write_with
from benchmarks.jobs_pipelines import hashes
from benchmarks.shapes import WORDS

tensorflow_records = tf.compat.v1.io.tf_record_iterator


def sentences(count, longest=40):
    rng = random.Random(7)
    return [" ".join(rng.choices(WORDS, k=rng.randrange(longest))).encode() for _ in range(count)]


def checksum(records):
    crc = 0
    for record in records:
        crc = zlib.crc32(record, crc + 1)
    return crc


def _local_cases(scratch):
    inputs = {
        "100 records, 200 times": (sentences(100), 1, 200),
        "10 million records": (sentences(10_000, 5), 1000, 1),
        "one file of 3 GB": (sentences(1000, 2300), 300, 1),
    }
    for name, (records, copies, passes) in inputs.items():
        path = str(write_with(bt.TFRecordWriter, scratch / "data", records * copies, ""))

        def side(read, path=path, passes=passes):
            return Side(
                lambda: [deque(read(path), maxlen=0) for _ in range(passes)],
                lambda: checksum(read(path)),
            )

        yield Case(name, side(bt.tf_record_iterator), {"TensorFlow": side(tensorflow_records)})


def _write_cases(scratch):
    few, many = sentences(100), sentences(60_000)
    for name, records, passes, keywords in [
        ("100 records to gzip, 200 times", few, 200, {"compression_type": "GZIP"}),
        ("plain", many, 1, {"compression_type": ""}),
        ("text to gzip", many, 1, {"compression_type": "GZIP"}),
        ("text to ZLIB", many, 1, {"compression_type": "ZLIB"}),
        ("text to gzip, level 3", many, 1, {"compression_type": "GZIP", "compression_level": 3}),
    ]:

        def side(module, records=records, passes=passes, keywords=keywords):
            options = module.TFRecordOptions(**keywords)
            write = partial(write_with, module.TFRecordWriter, scratch / "data", records, options)
            return Side(
                lambda: [write() for _ in range(passes)],
                lambda: checksum(tensorflow_records(str(write()), keywords["compression_type"])),
            )

        yield Case(name, side(bt), {"TensorFlow": side(tf.io)})


def _with_dead_letters(pattern):
    read = bt.ReadFromTFRecord(pattern).with_exception_handling()
    return beam.ptransform_fn(lambda begin: (begin | read)[0])()


def _pipeline_cases(scratch):
    records, text = sentences(200_000), beam.coders.StrUtf8Coder()
    idle = write_with(bt.TFRecordWriter, scratch / "idle", records[:1], "")

    def reading(name, pattern, ours=bt.ReadFromTFRecord, theirs=beam.io.ReadFromTFRecord):
        sides = [pipelines.reading(source, pattern, idle, hashes) for source in (ours, theirs)]
        return Case(name, sides[0], {"Beam": sides[1]})

    for n in range(5000):
        write_with(bt.TFRecordWriter, scratch / f"small-{n}", records[n * 20 : n * 20 + 20], "")
    yield reading("read 5,000 files of 20 records", scratch / "small-*")
    path = write_with(bt.TFRecordWriter, scratch / "data", records, "")
    yield reading("read with dead letters on", path, ours=_with_dead_letters)
    sources = (partial(module.ReadFromTFRecord, coder=text) for module in (bt, beam.io))
    yield reading("read with Beam's text coder", path, *sources)
    for suffix in ("gz", "zst", "bz2", "xz"):
        some = records[: 40_000 if suffix in ("bz2", "xz") else None]
        yield reading(
            f"read .{suffix}", write_with(bt.TFRecordWriter, scratch / f"a.{suffix}", some, None)
        )
    ours, theirs = (
        pipelines.writing(
            partial(module.WriteToTFRecord, coder=text, file_name_suffix=".gz"),
            [record.decode() for record in records],
            scratch / "out",
            hashes,
        )
        for module in (bt, beam.io)
    )
    yield Case("write with Beam's text coder", ours, {"Beam": theirs})


def _import_side(statement):
    def run():
        before = sum(getrusage(RUSAGE_CHILDREN)[:2])
        subprocess.run([sys.executable, "-c", statement], check=True, capture_output=True)
        return sum(getrusage(RUSAGE_CHILDREN)[:2]) - before

    return Side(run, lambda: None, self_timed=True)


def _import_cases(scratch):
    for name, theirs in [
        ("tf_record_iterator", "import tensorflow"),
        ("ExampleProtoCoder", "import tensorflow_transform.coders"),
        ("ReadFromTFRecordBatched", "import tfx_bsl.public.tfxio"),
    ]:
        ours = _import_side(f"from beam_tfrecord import {name}")
        yield Case(name, ours, {theirs.split()[1].split(".")[0]: _import_side(theirs)})


JOBS = [
    Job("read plain files of other sizes", 2, _local_cases),
    Job("write with other sizes and options", 2, _write_cases),
    Job("other pipelines", 2, _pipeline_cases),
    Job("import", 2, _import_cases),
]

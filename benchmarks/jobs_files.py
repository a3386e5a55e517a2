"""TFRecord files read and written without a pipeline."""

import gzip
from collections import deque
from functools import partial
from itertools import chain

import tensorflow as tf
from apache_beam.io.filesystems import FileSystems
from apache_beam.io.tfrecordio import _TFRecordUtil

import beam_tfrecord
from benchmarks.harness import Case, Job, Side
from benchmarks.shapes import SHAPES


def write_with(writer_class, path, records, compression):
    with writer_class(str(path), compression) as writer:
        for record in records:
            writer.write(record)
    return path


def _beam_write(path, records):
    with FileSystems.create(str(path), compression_type="gzip") as file:
        for record in records:
            _TFRecordUtil.write_record(file, record)
    return path


def _beam_records(path, compression):
    with FileSystems.open(path, compression_type="gzip" if compression else "uncompressed") as file:
        yield from iter(partial(_TFRecordUtil.read_record, file), None)


def _dataset_records(path, compression):
    # Taking records one at a time from a dataset is many times slower.
    batches = tf.data.TFRecordDataset(path, compression).batch(256).as_numpy_iterator()
    return chain.from_iterable(batches)


def reading(records):
    return Side(run=lambda: deque(records(), maxlen=0), result=lambda: list(records()))


def read_case(name, path, compression):
    readers = {
        "tf_record_iterator": tf.compat.v1.io.tf_record_iterator,
        "TFRecordDataset": _dataset_records,
        "Beam": _beam_records,
    }
    peers = {peer: reading(partial(read, str(path), compression)) for peer, read in readers.items()}
    return Case(name, reading(partial(beam_tfrecord.tf_record_iterator, path)), peers)


def _read_cases(compression, scratch):
    for shape in SHAPES:
        path = write_with(tf.io.TFRecordWriter, scratch / "data", shape.records(), compression)
        yield read_case(shape.name, path, compression)


def _write_cases(scratch):
    for shape in SHAPES:
        records = shape.records()
        writers = {
            "ours": partial(
                write_with, beam_tfrecord.TFRecordWriter, scratch / "a", records, "GZIP"
            ),
            "TFRecordWriter": partial(
                write_with, tf.io.TFRecordWriter, scratch / "b", records, "GZIP"
            ),
            "Beam": partial(_beam_write, scratch / "c", records),
        }
        sizes = {name: write().stat().st_size for name, write in writers.items()}
        size = sizes.pop("ours") / min(sizes.values())
        assert size <= 1.03, f"{shape.name}: our file is {size:.3f}x the size"
        sides = {
            name: Side(write, lambda write=write: gzip.decompress(write().read_bytes()))
            for name, write in writers.items()
        }
        yield Case(shape.name, sides.pop("ours"), sides, note=f"{size:.3f}x the size")


JOBS = [
    Job("read a plain file", 3, partial(_read_cases, "")),
    Job("read a gzip file that TensorFlow wrote", 2, partial(_read_cases, "GZIP")),
    Job("write a gzip file", 5, _write_cases),
]

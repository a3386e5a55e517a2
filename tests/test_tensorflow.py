"""Runs where TensorFlow is installed, as in the benchmark's environment."""

import pytest

from beam_tfrecord import TFRecordOptions, WriteToTFRecord
from tests.tfrecord.files import read, some_records, write
from tests.transforms.test_sink import run

tf = pytest.importorskip("tensorflow")

RECORDS = some_records(3000, 2000)
OPTIONS = [
    {},
    {"compression_level": 0},
    {"compression_level": 1},
    {"compression_level": 9},
    {"window_bits": 8},
    {"flush_mode": 3, "input_buffer_size": 5000},
    {"compression_strategy": 2, "mem_level": 1},
]


def tensorflow_reads(path, compression):
    batches = tf.data.TFRecordDataset(str(path), compression).batch(1000).as_numpy_iterator()
    return [record for batch in batches for record in batch]


@pytest.mark.parametrize("compression", ["", "GZIP", "ZLIB"])
@pytest.mark.parametrize("keywords", OPTIONS, ids=str)
@pytest.mark.parametrize("count", [0, 3000])
def test_tensorflow_reads_what_we_write(tmp_path, compression, keywords, count):
    path = write(tmp_path / "a", RECORDS[:count], TFRecordOptions(compression, **keywords))
    assert tensorflow_reads(path, compression) == RECORDS[:count]


def test_tensorflow_reads_markers_wherever_its_buffer_ends(tmp_path, small_blocks):
    for padding in range(0, 450, 3):
        records = [bytes(261_700 + padding), b"x" * 600, b""]
        path = write(tmp_path / "a", records, TFRecordOptions("GZIP", compression_level=0))
        assert tensorflow_reads(path, "GZIP") == records


def test_tensorflow_reads_the_sinks_shards(tmp_path):
    run(RECORDS, WriteToTFRecord(tmp_path / "x", file_name_suffix=".gz", num_shards=2))
    found = [record for path in tmp_path.iterdir() for record in tensorflow_reads(path, "GZIP")]
    assert sorted(found) == sorted(RECORDS)


@pytest.mark.parametrize("compression", ["", "GZIP", "ZLIB"])
def test_we_read_what_tensorflow_writes(tmp_path, compression):
    with tf.io.TFRecordWriter(str(tmp_path / "a"), compression) as writer:
        for record in RECORDS:
            writer.write(record)
    assert read(tmp_path / "a") == RECORDS

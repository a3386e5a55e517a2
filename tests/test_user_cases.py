"""Whole situations that users meet, through the public API."""

import random

import apache_beam as beam
import pytest
from apache_beam.testing.util import assert_that, equal_to

from beam_tfrecord import (
    ExampleProtoCoder,
    FixedLenFeature,
    ReadFromSequenceFile,
    ReadFromTFRecordBatched,
    SequenceFileReader,
    SequenceFileWriter,
    read_blocks,
)
from tests.sequencefile.files import block, header, text
from tests.support import CORPUS, assert_holds, needs_corpus, pipeline
from tests.tfrecord.files import write


@needs_corpus
def test_every_value_of_an_unknown_class_is_available_raw_or_through_a_decoder():
    path = CORPUS / "public" / "rs-complex.seq"
    raw = [value for _, value in SequenceFileReader(path, raw=True)]
    writables = {"com.example.Complex": lambda data: data.read(data.remaining)}
    assert [value for _, value in SequenceFileReader(path, writables=writables)] == raw
    assert len(set(raw)) == 1000


@pytest.mark.parametrize("read", [SequenceFileReader, read_blocks, "pipeline"])
def test_no_reader_takes_a_missing_codec_for_an_empty_file(tmp_path, read):
    path = tmp_path / "lzo.seq"
    start = header(compression="block", codec="com.hadoop.compression.lzo.LzoCodec")
    path.write_bytes(start + block([(text("key"), text("value"))]))
    with pytest.raises(Exception, match=r"lzo\.seq.*com\.hadoop\.compression\.lzo\.LzoCodec"):
        if read == "pipeline":
            with pipeline() as p:
                p | ReadFromSequenceFile(path)
        else:
            list(read(path))


@pytest.mark.parametrize("compression", ["none", "record", "block"])
def test_examples_in_a_sequence_file_arrive_decoded_once_from_many_splits(tmp_path, compression):
    coder = ExampleProtoCoder({"image": FixedLenFeature([], bytes)})
    rows = [{"image": image} for image in map(random.Random(0).randbytes, [50_000] * 60)]
    path = tmp_path / "examples.seq"
    with SequenceFileWriter(path, "NullWritable", "BytesWritable", compression=compression) as out:
        for row in rows:
            out.write(None, coder.encode(row))
    assert 0 < sum(map(len, read_blocks(path, 0, 300_000))) < len(rows)
    with pipeline() as p:
        pairs = p | ReadFromSequenceFile(path, value_coder=coder, desired_bundle_size=300_000)
        assert_holds(pairs | beam.Values(), rows)


@pytest.mark.parametrize("compression", ["uncompressed", "gzip", "deflate"])
def test_a_record_larger_than_a_table_arrives_alone_in_any_compression(tmp_path, compression):
    coder = ExampleProtoCoder({"image": FixedLenFeature([], bytes)})
    images = map(random.Random(0).randbytes, [1000, 3_000_000, 1000])
    write(tmp_path / "a", [coder.encode({"image": image}) for image in images], compression)
    with pipeline() as p:
        tables = p | ReadFromTFRecordBatched(tmp_path, coder.schema)
        assert_that(tables | beam.Map(len), equal_to([1, 1, 1]))


def test_absent_features_count_towards_the_bound_on_a_table(tmp_path):
    write(tmp_path / "a", [b""] * 25)
    schema = {"absent": FixedLenFeature([100_000], float, optional=True)}
    with pipeline() as p:
        tables = p | ReadFromTFRecordBatched(tmp_path, schema)
        assert_that(tables | beam.Map(len), equal_to([10, 10, 5]))

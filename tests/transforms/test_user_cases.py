"""Situations that users of TFRecord files run into, each from end to end."""

import gzip
import io
import pickle
import zlib

import apache_beam as beam
import numpy as np
import pytest
from apache_beam.io.filesystem import FileMetadata, MatchResult
from apache_beam.io.filesystems import FileSystems
from apache_beam.testing.util import assert_that, equal_to

from beam_tfrecord import ReadFromTFRecord, TFRecordOptions, WriteToTFRecord
from tests.support import assert_holds, counter, pipeline
from tests.tfrecord.files import checksum, flipped, framed, some_records, write
from tests.tfrecord.test_options import text_records
from tests.transforms.test_sink import everything, run, shards

TEN = [b"private record %d" % n for n in range(10)]
FIFTH = len(framed(TEN[:4]))  # The offset of the fifth record.
OTHERS = TEN[:4] + TEN[5:]


def failure(source):
    with pytest.raises(Exception) as caught, pipeline() as p:
        p | source
    return str(caught.value)


def test_small_ranges_of_one_large_file_give_every_record_once(tmp_path, busy_ranges):
    records = some_records(10_000, 3000)
    path = write(tmp_path / "a", records, "uncompressed")
    boundary = len(framed(records[:400]))
    with pipeline() as p:
        found = p | ReadFromTFRecord(path, desired_bundle_size=boundary)
        hashes = found | beam.Map(hash) | beam.combiners.ToList() | beam.Map(sorted)
        assert_that(hashes, equal_to([sorted(map(hash, records))]))
    assert len(busy_ranges) > 20
    assert boundary in busy_ranges  # This range starts exactly on a record's first byte.


def test_the_error_says_which_file_record_and_checksum_but_not_the_payload(tmp_path):
    for name in ("a", "b", "c"):
        write(tmp_path / name, TEN)
    (tmp_path / "b").write_bytes(flipped(framed(TEN), FIFTH + 12 + len(TEN[4]) - 1))
    message = failure(ReadFromTFRecord(tmp_path / "*"))
    assert f"{tmp_path}/b, byte {FIFTH}: Mismatch of data mask" in message
    assert checksum(TEN[4])[::-1].hex().lstrip("0") in message
    assert "private" not in message and b"private".hex() not in message


@pytest.mark.parametrize("part", [12, 0], ids=["payload", "length"])
def test_dead_letters_carry_on_past_a_damaged_record(tmp_path, part):
    (tmp_path / "a").write_bytes(flipped(framed(TEN), FIFTH + part))
    write(tmp_path / "b", [b"another file"])
    assert f"a, byte {FIFTH}" in failure(ReadFromTFRecord(tmp_path))
    p = pipeline()
    records, damage = p | ReadFromTFRecord(tmp_path).with_exception_handling()
    assert_that(records, equal_to([*OTHERS, b"another file"]))
    lost = (str(tmp_path / "a"), FIFTH, len(framed(TEN[4:5])))
    assert_that(damage | beam.Map(lambda one: one[:3]), equal_to([lost]), label="damage")
    result = p.run()
    assert (counter(result, "skipped_ranges"), counter(result, "skipped_bytes")) == (1, lost[2])


def _gzip_without_its_end(data):
    compressor = zlib.compressobj(wbits=31)
    return compressor.compress(data) + compressor.flush(zlib.Z_SYNC_FLUSH)


@pytest.mark.parametrize(
    "stored",
    [framed(TEN)[:-7], _gzip_without_its_end(framed(TEN)), gzip.compress(framed(TEN))[:-8]],
    ids=["inside a record", "gzip at a record boundary", "gzip without its trailer"],
)
def test_an_unclosed_file_is_named_as_truncated(tmp_path, stored):
    (tmp_path / "a").write_bytes(stored)
    message = failure(ReadFromTFRecord(tmp_path))
    assert f"{tmp_path}/a, byte" in message and "truncated" in message


def test_a_store_that_serves_a_gzip_file_inflated_loses_nothing(monkeypatch):
    records = text_records(500)
    listed = [FileMetadata("s3://bucket/a.gz", len(gzip.compress(framed(records))))]
    monkeypatch.setattr(FileSystems, "match", lambda patterns: [MatchResult(*patterns, listed)])
    monkeypatch.setattr(FileSystems, "open", lambda *_, **__: io.BytesIO(framed(records)))
    with pipeline() as p:
        assert_holds(p | ReadFromTFRecord("s3://bucket/a.gz", desired_bundle_size=1000), records)


def test_a_stray_file_among_the_shards_is_named(tmp_path):
    for name in ("part-0", "part-1"):
        write(tmp_path / name, TEN)
    np.save(tmp_path / "labels.npy", np.arange(9))
    message = failure(ReadFromTFRecord(tmp_path / "*"))
    assert "labels.npy, byte 0: it is not a TFRecord file" in message


def test_one_pattern_reads_files_whose_names_hide_their_compression(tmp_path):
    (tmp_path / "a.tfrecord").write_bytes(gzip.compress(framed(TEN[:3])))
    (tmp_path / "b.tfrecord.zz").write_bytes(zlib.compress(framed(TEN[3:6])))
    (tmp_path / "c.tfrecord").write_bytes(framed(TEN[6:]))
    with pipeline() as p:
        assert_that(p | ReadFromTFRecord(tmp_path / "*"), equal_to(TEN))
    wrong = ReadFromTFRecord(tmp_path / "b*", compression_type="gzip")
    assert 'pass compression_type="deflate"' in failure(wrong)


def test_tensorflow_reads_each_level_that_a_pickled_sink_writes(tmp_path):
    tf = pytest.importorskip("tensorflow")
    records, sizes = text_records(2000), []
    for level in (1, 9):
        path, options = tmp_path / str(level), TFRecordOptions("GZIP", compression_level=level)
        sink = WriteToTFRecord(path, shard_name_template="", options=options)
        run(records, pickle.loads(pickle.dumps(sink)))
        assert list(tf.data.TFRecordDataset(str(path), "GZIP").as_numpy_iterator()) == records
        sizes.append(path.stat().st_size)
    assert sizes[1] < sizes[0]


@pytest.mark.parametrize("limit", [{"max_records_per_shard": 100}, {"max_bytes_per_shard": 11_600}])
def test_a_limit_bounds_each_shard_and_counts_bytes_before_compression(tmp_path, limit):
    records = [b"%0100d" % n for n in range(1000)]
    run(records, WriteToTFRecord(tmp_path / "x", file_name_suffix=".gz", **limit))
    assert list(map(len, shards(tmp_path).values())) == [100] * 10
    assert everything(tmp_path) == records

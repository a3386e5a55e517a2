import bz2
import gzip
import lzma
import os
import zlib

import numpy as np
import pytest
import zstandard
from apache_beam.io.filesystems import FileSystems
from apache_beam.io.tfrecordio import _TFRecordUtil

from beam_tfrecord import CorruptFileError, TFRecordOptions, TFRecordWriter, tf_record_iterator
from tests.tfrecord.files import COMPRESSIONS, framed, read, some_records, write

DECOMPRESS = {
    "uncompressed": bytes,
    "gzip": gzip.decompress,
    "deflate": zlib.decompress,
    "bzip2": bz2.decompress,
    "zstd": lambda data: (
        zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=True).read()
    ),
    "lzma": lzma.decompress,
}


def test_the_empty_record_has_tensorflows_bytes(tmp_path):
    assert write(tmp_path / "a", [b""]).read_bytes().hex() == "000000000000000029039807d8ea82a2"


@pytest.mark.parametrize("compression", COMPRESSIONS)
@pytest.mark.parametrize("count", [0, 1, 300])
def test_other_readers_get_what_was_written(tmp_path, small_blocks, compression, count):
    records = some_records(count, 700)
    path = write(tmp_path / "a", records, compression)
    assert DECOMPRESS[compression](path.read_bytes()) == framed(records)
    assert list(tf_record_iterator(path)) == records
    with FileSystems.open(str(path), compression_type=compression) as file:
        assert list(iter(lambda: _TFRecordUtil.read_record(file), None)) == records


@pytest.mark.parametrize("compression", COMPRESSIONS[1:])
def test_flushed_records_arrive_and_then_the_unclosed_file_is_an_error(tmp_path, compression):
    path, records = tmp_path / "a", some_records(30)
    with TFRecordWriter(path, compression) as writer:
        with pytest.raises(CorruptFileError, match="truncated"):  # As if it were killed now.
            read(path)
        for count, record in enumerate(records, 1):
            writer.write(record)
            if count % 10 == 0:
                writer.flush()
                seen = []
                with pytest.raises(CorruptFileError, match="truncated"):
                    seen.extend(tf_record_iterator(path))
                assert seen == records[:count]
    assert DECOMPRESS[compression](path.read_bytes()) == framed(records)
    assert read(path) == records


def test_leaving_on_an_exception_makes_the_file_read_as_cut(tmp_path):
    with pytest.raises(KeyError), TFRecordWriter(tmp_path / "a.gz") as writer:
        writer.write(b"one")
        raise KeyError
    records = tf_record_iterator(tmp_path / "a.gz")
    assert next(records) == b"one"
    with pytest.raises(CorruptFileError, match="truncated"):
        next(records)


def test_a_second_close_is_harmless_and_a_later_write_is_an_error(tmp_path):
    writer = TFRecordWriter(tmp_path / "a.gz")
    writer.write("é")
    writer.close()
    writer.close()
    for late in (lambda: writer.write(b"x"), writer.flush):
        with pytest.raises(ValueError, match="closed"):
            late()
    assert read(tmp_path / "a.gz") == ["é".encode()]


def test_a_writer_that_is_dropped_keeps_its_records(tmp_path):
    TFRecordWriter(tmp_path / "a.gz").write(b"one")
    assert read(tmp_path / "a.gz") == [b"one"]


def test_a_bad_path_fails_at_once(tmp_path):
    with pytest.raises(OSError):
        TFRecordWriter(tmp_path / "missing" / "a")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_is_an_error():
    with pytest.raises(OSError):
        write("/dev/full", [b"one"])


@pytest.mark.parametrize("record", [5, None, np.arange(3)], ids=str)
def test_only_bytes_and_text_are_records(tmp_path, record):
    with pytest.raises(TypeError, match="must be bytes"):
        write(tmp_path / "a", [record])


@pytest.mark.parametrize(
    ("name", "options", "compression"),
    [
        ("a.GZ", None, "gzip"),
        ("a.zst", TFRecordOptions(compression_level=9), "zstd"),
        ("a.deflate", TFRecordOptions(), "deflate"),
        ("a.gz", "", "uncompressed"),
        ("a.z", None, "uncompressed"),
    ],
)
def test_the_suffix_decides_where_the_options_do_not(tmp_path, name, options, compression):
    stored = write(tmp_path / name, [b"one"], options).read_bytes()
    assert DECOMPRESS[compression](stored) == framed([b"one"])


def test_the_same_records_give_the_same_file(tmp_path):
    records = some_records(9000)
    first, second = (write(tmp_path / name, records).read_bytes() for name in ("a.gz", "b.gz"))
    assert first == second

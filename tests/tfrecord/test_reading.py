import bz2
import gzip
import lzma
import zlib

import numpy as np
import pytest
import zstandard

from beam_tfrecord import CorruptFileError, TFRecordOptions, tf_record_iterator
from tests.support import CORPUS, corpus_json
from tests.tfrecord.files import digest, framed, read, some_records, write

COMPRESS = {
    "uncompressed": bytes,
    "gzip": gzip.compress,
    "deflate": zlib.compress,
    "bzip2": bz2.compress,
    "zstd": zstandard.compress,
    "lzma": lzma.compress,
}
CORPUS_FILES = [
    {**entry, "path": CORPUS / folder / entry["file"]}
    for folder in ("tfrecord", "public")
    for entry in corpus_json(f"{folder}/manifest.json", {"files": []})["files"]
    if "sha256" in entry and "records" in entry
]


@pytest.mark.parametrize("entry", CORPUS_FILES, ids=lambda entry: entry["file"])
def test_corpus_files_match_their_manifests_whole_and_in_splits(entry):
    path = entry["path"]
    records = list(tf_record_iterator(path))
    assert (len(records), digest(records)) == (entry["records"], entry["sha256"])
    size = path.stat().st_size
    for step in (size // 2 + 1, size // 7 + 1, size // 40 + 1):
        parts = [read(path, start, start + step) for start in range(0, size, step)]
        assert [record for part in parts for record in part] == records


@pytest.mark.parametrize("compression", COMPRESS)
def test_concatenated_streams_read_whole_whatever_the_name(tmp_path, small_blocks, compression):
    records = some_records(100)
    data = framed(records)
    streams = [data[:0], data[:1001], data[:0], data[1001:], data[:0]]
    path = tmp_path / "a.bz2"
    path.write_bytes(b"".join(map(COMPRESS[compression], streams)))
    assert list(tf_record_iterator(path)) == records
    assert list(tf_record_iterator(str(path), TFRecordOptions(compression))) == records


def test_our_gzip_files_can_be_concatenated(tmp_path, small_blocks):
    records = some_records(100)
    one = write(tmp_path / "a.gz", records).read_bytes()
    path = tmp_path / "both"
    path.write_bytes(one + one + gzip.compress(framed([b"last"])))
    parts = [read(path, start, start + 900) for start in range(0, 3 * len(one), 900)]
    assert sum(map(bool, parts)) > 3
    assert [record for part in parts for record in part] == [*records, *records, b"last"]


@pytest.mark.parametrize("length", [0x8B1F, 0x088B1F, 0x9C78, 0x685A42, 0x514553])
def test_a_first_length_that_spells_a_magic_is_still_a_length(tmp_path, length):
    path = write(tmp_path / "a", [bytes(length)])
    assert read(path) == [bytes(length)]


@pytest.mark.parametrize(
    ("stored", "asked"), [("gzip", ""), ("uncompressed", "GZIP"), ("deflate", 2)]
)
def test_a_wrong_compression_suggests_the_right_one(tmp_path, stored, asked):
    path = write(tmp_path / "a", [b"one"], stored)
    with pytest.raises(CorruptFileError, match=f'pass compression_type="{stored}"'):
        list(tf_record_iterator(path, asked))


def test_a_stray_file_is_named(tmp_path):
    write(tmp_path / "a", [b"one"])
    np.save(tmp_path / "b.npy", np.arange(9))
    with pytest.raises(CorruptFileError, match=r"b\.npy, byte 0: it is not a TFRecord file"):
        list(tf_record_iterator(tmp_path / "*"))


def test_a_missing_file_fails_before_iteration(tmp_path):
    with pytest.raises(FileNotFoundError, match="No files found"):
        tf_record_iterator(tmp_path / "a")

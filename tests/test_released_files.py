"""The files in released/ were written by the first release of each format. Never rewrite one."""

import gzip
from pathlib import Path

from beam_tfrecord import SequenceFileReader
from tests.tfrecord.files import framed, read

RELEASED = Path(__file__).parent / "released"
RECORDS = [b"record %d " % n * n for n in range(40)]


def test_gzip_version_1_opens_whole_and_in_splits():
    path = RELEASED / "gzip-version-1.tfrecord.gz"
    parts = [read(path, start, start + 100) for start in range(0, path.stat().st_size, 100)]
    assert sum(map(bool, parts)) > 5
    assert [record for part in parts for record in part] == read(path) == RECORDS
    assert gzip.decompress(path.read_bytes()) == framed(RECORDS)


def test_sequencefile_version_6_opens():
    pairs = SequenceFileReader(RELEASED / "sequencefile-version-6.seq")
    assert list(pairs) == list(enumerate(RECORDS))

import gzip
import random
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from beam_tfrecord import CorruptFileError, TFRecordOptions
from beam_tfrecord.tfrecord.markers import Marker
from tests.tfrecord.files import framed, read, some_records, write


def read_in_ranges(path, points):
    return [read(path, start, end) for start, end in pairwise([0, *sorted(points), None])]


def joined(parts):
    return [record for part in parts for record in part]


def payloads(longest_nested):
    inner = st.lists(st.binary(max_size=40), max_size=longest_nested // 56).map(framed)
    return st.one_of(
        st.just(b""),
        st.binary(max_size=100),
        st.integers(0, 3000).map(lambda size: random.Random(size).randbytes(size)),
        st.integers(0, 600).map(bytes),
        inner,
        inner.map(gzip.compress),
        inner.map(lambda file: b"lead" + framed([file]) + b"tail"),
    )


@pytest.mark.parametrize("compression", ["uncompressed", "gzip"])
def test_any_splits_give_the_records_of_a_sequential_read(tmp_path, small_blocks, compression):
    shared = []

    @settings(max_examples=250)
    @given(
        st.lists(payloads(1300), max_size=30), st.lists(st.floats(0, 1), min_size=1, max_size=12)
    )
    def check(records, shares):
        path = write(tmp_path / "a", records, compression)
        parts = read_in_ranges(path, [round(share * path.stat().st_size) for share in shares])
        assert joined(parts) == records
        shared.append(sum(map(bool, parts)) > 1)

    check()
    assert sum(shared) > 20


@pytest.mark.parametrize("options", ["", "GZIP", TFRecordOptions("GZIP", compression_level=0)])
def test_a_split_at_every_byte_gives_each_record_once(tmp_path, small_blocks, options):
    records = some_records(25, 150)
    path = write(tmp_path / "a", records, options)
    parts = read_in_ranges(path, range(1, path.stat().st_size))
    assert joined(parts) == records
    assert sum(map(bool, parts)) > 3


def test_a_nested_file_longer_than_the_lookahead_is_an_error_and_never_wrong(
    tmp_path, small_blocks
):
    records = [b"first", framed(some_records(60, 100)), b"last"]
    path = write(tmp_path / "a", records)
    outcomes = set()
    for point in range(1, path.stat().st_size, 23):
        try:
            assert joined(read_in_ranges(path, [point])) == records
            outcomes.add("right")
        except CorruptFileError as error:
            assert "splittable=False" in str(error)
            outcomes.add("refused")
    assert outcomes == {"right", "refused"}


def test_our_own_gzip_file_as_a_payload_misleads_no_split(tmp_path, small_blocks):
    inner = write(tmp_path / "inner.gz", some_records(40)).read_bytes()
    records = [inner, b"between", inner, inner]
    path = write(tmp_path / "a", records, TFRecordOptions("GZIP", compression_level=0))
    parts = read_in_ranges(path, range(100, path.stat().st_size, 100))
    assert joined(parts) == records
    assert sum(map(bool, parts)) == 3


def test_a_payload_that_forges_a_marker_is_an_error(tmp_path, small_blocks):
    stored = TFRecordOptions("GZIP", compression_level=0)
    offset = write(tmp_path / "a", [b"x" * 155], stored).read_bytes().index(b"xxx")
    path = write(tmp_path / "a", [Marker(offset, 12, 0).to_bytes()], stored)
    with pytest.raises(CorruptFileError):
        read_in_ranges(path, [offset])


def test_a_foreign_gzip_file_belongs_to_the_first_range(tmp_path):
    records = some_records(100)
    path = tmp_path / "a"
    path.write_bytes(gzip.compress(framed(records)))
    assert read_in_ranges(path, [0, 1, 500]) == [[], records, [], []]

import gzip
import pickle
import random
import zlib
from itertools import accumulate
from unittest.mock import Mock

import pytest

from beam_tfrecord import CorruptFileError, tf_record_iterator
from beam_tfrecord.tfrecord import boundaries
from tests.support import CORPUS, needs_corpus
from tests.tfrecord.files import (
    COMPRESSIONS,
    flipped,
    framed,
    header,
    read,
    read_past_damage,
    some_records,
    write,
)

RECORDS = some_records(14, 120)
OFFSETS = [0, *accumulate(len(record) + 16 for record in RECORDS)]


@pytest.fixture(params=[*COMPRESSIONS, "foreign gzip"])
def stored(request, tmp_path, small_blocks):
    if request.param == "foreign gzip":
        return gzip.compress(framed(RECORDS))
    return write(tmp_path / "whole", RECORDS, request.param).read_bytes()


def outcome(path, split=None):
    """The records that arrive, and whether an error follows."""
    records = []
    try:
        records.extend(
            read(path, 0, split) + read(path, split) if split else tf_record_iterator(path)
        )
    except CorruptFileError as error:
        assert error.path == str(path)
        assert str(error).startswith("Not a valid TFRecord.")
        return records, True
    return records, False


def test_a_cut_anywhere_is_an_error_unless_it_leaves_a_valid_file(tmp_path, stored):
    path = tmp_path / "a"
    for size in range(1, len(stored)):
        path.write_bytes(stored[:size])
        records, failed = outcome(path)
        assert records == RECORDS[: len(records)]
        assert failed != (stored == framed(RECORDS) and size in OFFSETS), size
        assert outcome(path, size // 2 + 1)[1] == failed, size
        salvaged, damage = read_past_damage(path)
        assert (salvaged, len(damage)) == (records, failed), size


def test_a_flipped_bit_gives_the_right_records_or_an_error(tmp_path, stored):
    path = tmp_path / "a"
    for offset in range(len(stored)):
        path.write_bytes(flipped(stored, offset, offset % 8))
        for split in (None, len(stored) // 2):
            records, failed = outcome(path, split)
            assert records == (RECORDS[: len(records)] if failed else RECORDS), offset
        salvaged, damage = read_past_damage(path)
        assert salvaged == [record for record in RECORDS if record in salvaged]
        assert damage or salvaged == RECORDS, offset


def test_the_error_names_the_file_the_offset_and_the_checksum(tmp_path):
    for name in "abc":
        write(tmp_path / name, RECORDS)
    (tmp_path / "b").write_bytes(flipped(framed(RECORDS), OFFSETS[5] + 13))
    seen = []
    with pytest.raises(CorruptFileError, match=f"b, byte {OFFSETS[5]}: Mismatch of data") as caught:
        seen.extend(tf_record_iterator(tmp_path))
    assert seen == RECORDS + RECORDS[:5]
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (copy.path, copy.offset, str(copy)) == (
        str(tmp_path / "b"),
        OFFSETS[5],
        str(caught.value),
    )


def test_in_a_plain_file_a_flipped_bit_loses_one_record_and_reports_its_range(
    tmp_path, small_blocks
):
    records = [*RECORDS[:3], framed(RECORDS * 3), b"", *RECORDS[3:6], b"in" + framed(RECORDS[:3])]
    offsets = [0, *accumulate(len(record) + 16 for record in records)]
    path = tmp_path / "a"
    for index, start in enumerate(offsets[:-1]):
        for offset in [*range(start, start + 13), offsets[index + 1] - 1]:
            path.write_bytes(flipped(framed(records), offset, 3))
            salvaged, [damage] = read_past_damage(path)
            assert salvaged == records[:index] + records[index + 1 :]
            assert (damage.offset, damage.length) == (start, offsets[index + 1] - start)


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_reading_resumes_after_each_zeroed_stretch(tmp_path, small_blocks, compress):
    data = bytearray(framed(RECORDS))
    for first in (2, 8):
        data[OFFSETS[first] : OFFSETS[first + 1] + 14] = bytes(
            OFFSETS[first + 1] + 14 - OFFSETS[first]
        )
    (tmp_path / "a").write_bytes(compress(bytes(data)))
    salvaged, damage = read_past_damage(tmp_path / "a")
    assert salvaged == RECORDS[:2] + RECORDS[4:8] + RECORDS[10:]
    assert len(damage) == 2


def test_nested_records_are_not_invented(tmp_path):
    nested = framed([framed(RECORDS)])
    path = tmp_path / "a"
    for data, expected in [(nested[:-4], []), (bytes(20) + nested[20:] + framed([b"x"]), [b"x"])]:
        path.write_bytes(data)
        salvaged, damage = read_past_damage(path)
        assert (salvaged, len(damage)) == (expected, 1)


@needs_corpus
def test_the_cut_nested_file_of_the_corpus_gives_no_record(tmp_path):
    (tmp_path / "a").write_bytes((CORPUS / "tfrecord/nested_single.tfrecord").read_bytes()[:-4])
    salvaged, damage = read_past_damage(tmp_path / "a")
    assert (salvaged, len(damage)) == ([], 1)


def test_our_gzip_resumes_at_the_next_marker_and_reports_once_across_ranges(tmp_path, small_blocks):
    records = some_records(200)
    data = write(tmp_path / "a.gz", records).read_bytes()
    path = tmp_path / "b"
    path.write_bytes(data[:5000] + bytes(200) + data[5200:])
    damage, starts = [], range(0, len(data), 700)
    salvaged = [r for at in starts for r in read(path, at, at + 700, on_damage=damage.append)]
    assert salvaged[-100:] == records[-100:]
    assert 185 < len(salvaged) < 200
    assert len(damage) == len(set(damage)) > 0
    assert damage[0].offset <= 5120 and damage[-1].offset + damage[-1].length >= 5080
    assert (salvaged, damage) == read_past_damage(path)


@pytest.mark.parametrize("compress", [gzip.compress, zlib.compress])
@pytest.mark.parametrize(
    "spoil", [lambda data: flipped(data, len(data) - 1), lambda data: data + bytes(9)]
)
def test_all_records_arrive_before_a_bad_stream_end_is_reported(tmp_path, compress, spoil):
    records = some_records(9000)
    (tmp_path / "a").write_bytes(spoil(compress(framed(records))))
    assert outcome(tmp_path / "a") == (records, True)


def test_a_flip_that_copies_another_sound_record_is_caught(tmp_path, small_blocks):
    # With frames of 32 bytes, a flipped distance bit makes a match copy a different whole frame.
    records = random.Random(0).choices([bytes([n]) * 16 for n in range(4)], k=60)
    stored = write(tmp_path / "a.gz", records).read_bytes()
    path, causes = tmp_path / "b", set()
    for position in range(8 * len(stored)):
        path.write_bytes(flipped(stored, *divmod(position, 8)))
        seen, failed = outcome(path)
        assert seen == records or failed
        causes.update(one.cause[:32] for one in read_past_damage(path)[1])
    assert "the next marker states the CRC32" in causes


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_a_length_of_a_terabyte_is_refused(tmp_path, compress):
    (tmp_path / "a").write_bytes(compress(framed([b"one"]) + header(1 << 40) + bytes(100)))
    with pytest.raises(
        CorruptFileError, match="claims 1099511627776 bytes, above max_record_bytes"
    ):
        read(tmp_path / "a")
    salvaged, damage = read_past_damage(tmp_path / "a")
    assert (salvaged, len(damage)) == ([b"one"], 1)


@pytest.mark.parametrize("compression", ["uncompressed", "gzip", "deflate"])
def test_dead_letters_skip_a_record_above_the_limit(tmp_path, small_blocks, compression):
    path, damage = write(tmp_path / "a", [b"one", bytes(9000), b"two"], compression), []
    assert read(path, max_record_bytes=100, on_damage=damage.append) == [b"one", b"two"]
    assert "max_record_bytes" in damage[0].cause


def test_the_search_for_a_damaged_records_end_passes_over_sound_runs(tmp_path, monkeypatch):
    records = [b"record %5d" % n for n in range(20_000)]
    path = tmp_path / "a"
    path.write_bytes(framed(records[:1]) + bytes(28) + framed(records[2:]))
    checksums = Mock(wraps=boundaries.crc32c)
    monkeypatch.setattr(boundaries, "crc32c", checksums)
    found, damage = read_past_damage(path)
    assert found == records[:1] + records[2:]
    assert [(one.offset, one.length) for one in damage] == [(28, 28)]
    assert 0 < checksums.call_count < 100


@pytest.mark.parametrize("compression", [bytes, gzip.compress])
@pytest.mark.parametrize(
    "payload",
    [framed([framed([b"inner"])]), framed([framed([bytes(1000)])]), (40).to_bytes(8, "little")],
    ids=["nested twice", "nested twice and long", "like a length"],
)
def test_an_inner_header_is_not_taken_for_a_damaged_records_end(
    tmp_path, small_blocks, compression, payload
):
    path = tmp_path / "a"
    path.write_bytes(compression(flipped(framed([b"a", payload, b"b", bytes(50)]), 17)))
    found, damage = read_past_damage(path)
    assert (found, len(damage)) == ([b"a", b"b", bytes(50)], 1)

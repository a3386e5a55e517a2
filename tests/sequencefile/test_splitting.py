import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from beam_tfrecord.core.blocks import BLOCK_BYTES
from beam_tfrecord.core.errors import CorruptFileError
from beam_tfrecord.core.ranges import ByteRange
from beam_tfrecord.sequencefile import window
from beam_tfrecord.sequencefile._framing import SyncFinder
from beam_tfrecord.sequencefile.header import is_sequence_file
from beam_tfrecord.sequencefile.splitting import read_range
from tests.sequencefile.files import (
    SYNC,
    MemorySource,
    blocks_of,
    header,
    joined,
    pairs_of,
    record,
    splits_of,
    text,
    text_file,
)

each_compression = pytest.mark.parametrize("compression", ["none", "record", "block"])
RUNS = [[(f"k{run}.{n}", "v" * (n * 7 + run)) for n in range(1 + run % 3)] for run in range(6)]


def large_file(compression, value_bytes=20_000):
    noise = random.Random(1)
    runs = [
        [(f"k{run}.{n}", noise.randbytes(value_bytes).hex()) for n in range(3)] for run in range(60)
    ]
    return text_file(compression, runs)[0], joined(runs)


class Cells(ByteRange):
    """Claims 30 bytes at a time, and gives the rest away after some claims."""

    def __init__(self, end, claims):
        super().__init__(0, end)
        self.claims, self.limit = claims, 0

    def claim(self, position):
        assert position >= self.limit
        if not self.claims:
            self._end = self.limit
        self.claims -= 1
        self.limit = min(self._end, (position // 30 + 1) * 30)
        return self.limit


@given(st.lists(st.sampled_from([SYNC, SYNC[:19], SYNC[1:], b"\xff", b"a", bytes(37)])), st.data())
def test_the_first_sync_is_found_at_any_alignment(parts, draws):
    data = b"".join(parts)
    start = draws.draw(st.integers(0, len(data)))
    expected = data.find(SYNC, start)
    assert SyncFinder(SYNC).find(data, start) == (len(data) if expected < 0 else expected)


@pytest.mark.parametrize("filler", [b"\0", b"\xff", SYNC[:19]])
def test_a_sync_is_found_at_every_place_in_long_data(filler):
    background, finder = (filler * 1700)[:1700], SyncFinder(SYNC)
    assert finder.find(background) == len(background)
    for place in range(len(background)):
        data = background[:place] + SYNC + background[place:]
        assert finder.find(data, place % 3 and 1) == data.find(SYNC, place % 3 and 1)


@each_compression
def test_a_byte_owns_the_records_behind_its_sync_point(compression):
    data, points = text_file(compression, RUNS)
    owned = {start: pairs_of(data, start, start + 1) for start in range(len(data))}
    assert {start: pairs for start, pairs in owned.items() if pairs} == dict(
        zip(points, RUNS, strict=True)
    )


@each_compression
def test_a_split_during_the_read_loses_and_repeats_nothing(compression):
    data, _ = text_file(compression, RUNS)
    kept = set()
    for claims in range(9):
        owned = Cells(len(data), claims)
        first = joined(read_range(MemorySource(data), owned))
        assert first + pairs_of(data, owned.end) == joined(RUNS)
        kept.add(len(first))
    assert len(kept) > 4


@each_compression
@pytest.mark.parametrize("piece", [1, 2, 7, 19, 20, 21, 50])
def test_records_are_the_same_however_the_file_is_fetched(compression, piece, monkeypatch):
    monkeypatch.setattr(window, "_SMALLEST_PIECE", piece)
    monkeypatch.setattr(window, "BLOCK_BYTES", piece)
    data, _ = text_file(compression, RUNS)
    assert pairs_of(data) == joined(RUNS)
    assert joined(splits_of(data, 45)) == [(text(k), text(v)) for k, v in joined(RUNS)]


@each_compression
def test_reads_go_forward_in_large_pieces(compression):
    data, pairs = large_file(compression)
    source = MemorySource(data)
    blocks = list(read_range(source, ByteRange()))
    assert joined(blocks) == pairs
    offsets, counts = zip(*source.reads, strict=True)
    assert list(offsets) == sorted(offsets)
    assert sum(counts) < 1.1 * len(data) + BLOCK_BYTES / 4
    assert len(offsets) <= 3 * len(blocks) + 2
    assert all(0 < block.records.nbytes < 3 * BLOCK_BYTES for block in blocks)


def test_a_range_without_a_sync_point_reads_little_past_its_end():
    source = MemorySource(header() + record(text("k"), text("v" * 1000)) * 8000)
    assert list(read_range(source, ByteRange(1 << 20, 2 << 20))) == []
    assert max(offset + count for offset, count in source.reads) < (2 << 20) + (128 << 10)


@each_compression
def test_records_larger_than_a_piece_arrive_whole_in_any_split(compression):
    noise = random.Random(2)
    runs = [[("a", "1"), ("b", noise.randbytes(1_700_000).hex()), ("c", "2")]] * 2
    data, _ = text_file(compression, runs)
    parts = [pairs_of(data, start, start + 700_001) for start in range(0, len(data), 700_001)]
    assert joined(parts) == joined(runs)


@pytest.mark.parametrize("compression", ["record", "block"])
def test_blocks_are_bounded_by_their_inflated_size(compression):
    data, _ = text_file(compression, [[("k", "v" * 100_000)] * 100])
    sizes = [block.records.nbytes for block in blocks_of(data)]
    assert sum(sizes) > 10_000_000
    assert max(sizes) < 3 * BLOCK_BYTES


def test_syncs_in_a_row_do_not_end_the_file():
    one = record(text("k"), text("v"))
    assert pairs_of(header() + SYNC + one + SYNC * 3 + one + SYNC) == [("k", "v")] * 2


def test_a_value_that_holds_the_files_own_sync_is_an_error_in_any_split():
    inner = SYNC + record(text("fake"), text("record"))
    data = header() + record(text("k"), text(inner))
    for size in [1, 30, len(data)]:
        with pytest.raises(CorruptFileError, match="runs over the next sync marker"):
            splits_of(data, size)


@pytest.mark.parametrize("error", [-5, 5])
def test_a_source_of_another_size_than_it_states_is_an_error(error):
    source = MemorySource(text_file("none", RUNS)[0])
    source.size += error
    with pytest.raises(OSError, match=r"memory.seq does not have its stated"):
        list(read_range(source, ByteRange()))


def test_any_version_is_recognised_but_text_is_not():
    assert all(is_sequence_file(b"SEQ" + bytes([version])) for version in range(1, 8))
    assert not any(map(is_sequence_file, [b"", b"SE", b"SEQ,name\n", b"SEQ\tname", b"PAR1"]))

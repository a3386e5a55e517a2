import bz2
import gzip
import random
import tracemalloc
import zlib

import cramjam
import pyarrow as pa
import pytest

from beam_tfrecord.core._buffer import Buffer
from beam_tfrecord.core.errors import CorruptFileError
from beam_tfrecord.core.ranges import ByteRange
from beam_tfrecord.sequencefile import layouts
from beam_tfrecord.sequencefile.codecs import load_codec
from beam_tfrecord.sequencefile.splitting import read_range
from tests.sequencefile.files import (
    CODECS,
    SYNC,
    MemorySource,
    block,
    blocks_of,
    header,
    i32,
    joined,
    pairs_of,
    record,
    splits_of,
    stored_block,
    streams,
    text,
    text_file,
    vint,
)

each_compression = pytest.mark.parametrize("compression", ["none", "record", "block"])
RUNS = [[(f"k{run}.{n}", f"value {n}") for n in range(2)] for run in range(3)]
PAIRS = [(text("a"), text("one")), (text("b"), text("two"))]
PLAIN, BLOCKS = header(), header(compression="block")
GOOD = record(*PAIRS[0])


def until_error(data, **options):
    pairs = []
    with pytest.raises(CorruptFileError) as caught:
        for sound in blocks_of(data, **options):
            pairs += sound
    assert str(caught.value).startswith(f"memory.seq, byte {caught.value.offset}: ")
    return pairs, caught.value


def changed_block(count=2, **changes):
    names = ["key_lengths", "keys", "value_lengths", "values"]
    parts = dict(zip(names, streams(PAIRS), strict=True)) | changes
    return stored_block(count, map(zlib.compress, parts.values()))


@pytest.mark.parametrize(
    ("data", "offset", "cause"),
    [
        (b"", 0, "truncated"),
        (b"PAR1" + PLAIN[4:], 0, "not a SequenceFile: the magic is b'PAR'"),
        (b"SEQ\5" + PLAIN[4:], 3, "version 5 is not supported"),
        (b"SEQ\7" + PLAIN[4:], 3, "version 7 is not supported"),
        (b"SEQ\6" + vint(-3) + PLAIN[5:], 4, "negative"),
        (b"SEQ\6" + vint(1 << 40) + PLAIN[5:], 4, "truncated"),
        (b"SEQ\6" + text(bytes(17 << 20)), 4, "longer than the limit"),
        (PLAIN[:56] + b"\0\1" + PLAIN[58:], 56, "compression flags"),
        (header(metadata=i32(-1)), 58, "metadata pairs, found -1"),
        (header(metadata=i32(2**31 - 1)), 58, "0 to 65536 metadata pairs"),
        (header(compression="block", codec="com.hadoop.compression.lzo.LzoCodec"), 58, "LzoCodec"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_header_fails_every_range_and_is_one_dead_letter(data, offset, cause):
    for start in [0, 50]:
        _, error = until_error(data, start=start)
        assert (error.offset, cause in error.cause) == (offset, True)
    damage = []
    assert joined(splits_of(data, len(data) // 4 + 1, on_damage=damage.append)) == []
    assert [(item.offset, item.length) for item in damage] == [(0, len(data))]


@pytest.mark.parametrize(
    ("start", "bad", "cause"),
    [
        (PLAIN, SYNC[:-1] + b"?", "sync marker differs"),
        (PLAIN, i32(-2, 0), "length is negative"),
        (PLAIN, i32(4, -1, 0), "key's length is -1"),
        (PLAIN, i32(4, 5, 0), "key's length is 5"),
        (PLAIN, i32(2**31 - 1, 1), "needs 2147483647 bytes"),
        (PLAIN, i32(6, 1, 0), "runs over the next sync"),
        (header(compression="record"), record(b"\0", b"not zlib"), "zlib stream is damaged"),
        (BLOCKS, SYNC[:-1] + b"?" + block(PAIRS)[20:], "sync marker differs"),
        (BLOCKS, SYNC, "found -1|runs over the next sync"),
        (BLOCKS, changed_block(count=-1), "records in a block, found -1"),
        (BLOCKS, changed_block(count=2**31 - 1), "0 to 67108864 records"),
        (BLOCKS, changed_block(count=3), "counts 3 records but has 2 key lengths"),
        (BLOCKS, changed_block(count=1), "counts 1 records but has more key lengths"),
        (BLOCKS, changed_block(value_lengths=b"\4"), "has 1 value lengths"),
        (BLOCKS, changed_block(value_lengths=vint(-4) + b"\4"), "lengths 2 and -4"),
        (BLOCKS, changed_block(keys=b"\1a"), "keys have 2 bytes, but their lengths say 4"),
        (BLOCKS, changed_block(values=bytes(9)), "values inflate past the 8 bytes"),
        (BLOCKS, changed_block(value_lengths=vint(2**30) * 2), "more than the limit"),
        (BLOCKS, SYNC + b"\2" + vint(-9), "negative"),
        (BLOCKS, SYNC + b"\2" + vint(1 << 50), "needs 1125899906842624 bytes"),
        (BLOCKS, block(PAIRS)[:-3], "runs over the next sync"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damage_is_named_after_the_records_before_it_and_skipped_to_the_next_sync(
    start, bad, cause
):
    value = zlib.compress(PAIRS[0][1]) if start != PLAIN else PAIRS[0][1]
    good = block(PAIRS[:1]) if start == BLOCKS else SYNC + record(PAIRS[0][0], value)
    data = start + good + bad + good
    pairs, error = until_error(data)
    assert (pairs, error.offset) == ([("a", "one")], len(start + good))
    assert any(words in error.cause for words in cause.split("|"))
    for size in [1, 50, len(data)]:
        damage = []
        assert joined(splits_of(data, size, on_damage=damage.append)) == PAIRS[:1] * 2
        assert damage == [("memory.seq", error.offset, len(bad), error.cause, None)]


@each_compression
def test_a_cut_is_an_error_unless_it_leaves_a_whole_file(compression):
    data, points = text_file(compression, RUNS)
    whole = set(points)
    if compression != "block":
        whole |= {point + len(SYNC) for point in points[1:]}
        whole |= {sum(part.extent(n)) for part in blocks_of(data) for n in range(len(part))}
    for size in range(len(data)):
        if size in whole:
            pairs = pairs_of(data[:size])
        else:
            pairs, error = until_error(data[:size])
            assert "truncated" in error.cause
            assert error.offset <= size
        assert pairs == joined(RUNS)[: len(pairs)]


@each_compression
def test_after_any_flipped_byte_all_splits_agree_and_other_runs_survive(compression):
    data, points = text_file(compression, RUNS)
    untouched = {(text(key), text(value)) for key, value in RUNS[2]}
    for position in range(points[0], points[2]):
        flipped = bytearray(data)
        flipped[position] ^= 0x41
        outcomes = []
        for size in [len(data), 37]:
            damage = []
            outcomes.append((joined(splits_of(flipped, size, on_damage=damage.append)), damage))
        assert outcomes[0] == outcomes[1]
        pairs, damage = outcomes[0]
        assert untouched <= set(pairs)
        assert len(pairs) == 6 or damage


def test_a_wrong_length_in_a_large_file_is_found_without_reading_that_far():
    run = SYNC + record(text("k"), text("v" * 100_000))
    source = MemorySource(PLAIN + i32(20_000_000, 1) + run * 250)
    with pytest.raises(CorruptFileError, match="runs over the next sync"):
        list(read_range(source, ByteRange()))
    far = MemorySource(PLAIN + i32(20_000_000, 1) + bytes(2 << 20) + run * 250)
    with pytest.raises(CorruptFileError, match="runs over the next sync"):
        list(read_range(far, ByteRange()))
    assert sum(count for _, count in source.reads + far.reads) < 5 << 20


@each_compression
def test_max_record_bytes_counts_a_key_and_its_inflated_value(compression):
    data, _ = text_file(compression, [[("k", "v" * 97)]])
    assert len(pairs_of(data, max_record_bytes=100)) == 1
    assert "max_record_bytes=99" in until_error(data, max_record_bytes=99)[1].cause


def test_the_limit_on_a_block_leaves_out_its_largest_record(monkeypatch):
    monkeypatch.setattr(layouts, "MAX_BLOCK_BYTES", 100)
    assert len(pairs_of(text_file("block", [[("a", "b"), ("k", "v" * 500)]])[0])) == 2
    assert "limit of 100" in until_error(text_file("block", [[("k", "v" * 500)] * 2])[0])[1].cause


def grouped(data, pack):
    chunk = bytes(pack(data))
    return i32(len(data), len(chunk)) + chunk


FOREIGN = {
    "default": zlib.compress,
    "deflate": zlib.compress,
    "gzip": gzip.compress,
    "bzip2": bz2.compress,
    "snappy": lambda data: grouped(data, cramjam.snappy.compress_raw),
    "lz4": lambda data: grouped(data, lambda d: cramjam.lz4.compress_block(d, store_size=False)),
    "zstd": lambda data: pa.compress(data, "zstd", asbytes=True),
}


@pytest.mark.parametrize("name", CODECS)
def test_a_bomb_is_stopped_just_past_the_limit(name):
    bomb, codec, out = memoryview(FOREIGN[name](bytes(16 << 20))), load_codec(name), Buffer()
    tracemalloc.start()
    fits = codec.inflate(bomb, out, 1000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert not fits
    assert len(out) <= 1000
    assert peak < 5 << 20


@pytest.mark.parametrize("name", CODECS)
@pytest.mark.parametrize("zeros", [0, 5 << 20])
def test_a_long_stream_fits_its_exact_size_and_no_less(name, zeros):
    plain, codec, out = random.Random(1).randbytes(3000) + bytes(zeros), load_codec(name), Buffer()
    stream = memoryview(FOREIGN[name](plain))
    assert not codec.inflate(stream, Buffer(), len(plain) - 1)
    assert codec.inflate(stream, out, len(plain))
    assert out.tobytes() == plain


@pytest.mark.parametrize("name", CODECS)
@pytest.mark.parametrize("noise", [0, 200, 2200])
def test_a_cut_or_lengthened_stream_is_an_error(name, noise):
    plain = b"the quick brown fox " * 20 + random.Random(1).randbytes(noise)
    stream, codec, out = FOREIGN[name](plain), load_codec(name), Buffer()
    assert codec.inflate(memoryview(stream), out, len(plain))
    assert out.tobytes() == plain
    for bad in [
        stream + b"x",
        stream + stream[-8:],
        stream + stream[-4:],
        *(stream[:size] for size in range(1, len(stream))),
    ]:
        with pytest.raises(ValueError, match="stream is damaged"):
            codec.inflate(memoryview(bad), Buffer(), 1 << 30)


@pytest.mark.parametrize("name", ["snappy", "lz4"])
@pytest.mark.parametrize("stated", [-1, 5, 7, 2**31 - 1])
def test_a_group_must_inflate_to_its_stated_size(name, stated):
    stream = i32(stated) + FOREIGN[name](b"abcdef")[4:]
    with pytest.raises(ValueError, match="stream is damaged"):
        load_codec(name).inflate(memoryview(stream), Buffer(), 1 << 31)

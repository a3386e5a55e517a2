"""Input past a limit is refused, and input below it is read, in capped memory and CPU time."""

import lzma
import os
import re
import sys
import zlib
from functools import cache

import pytest

from beam_tfrecord import ExampleProtoCoder, FixedLenFeature, SequenceFileWriter
from beam_tfrecord.sequencefile.codecs import load_codec
from tests.capped import CPU_SECONDS, HEADROOM_BYTES, capped
from tests.sequencefile import files as seq
from tests.sequencefile.files import CODECS, IO, i32, vint
from tests.tfrecord.files import COMPRESSIONS, framed, header, write

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

LIMIT = 90_000
BOMB_BYTES = 1000 * LIMIT  # More than the headroom.
LARGEST_INT = 2**31 - 1
RECORDS = "count(tf_record_iterator(path))"
PAIRS = "count(SequenceFileReader(path))"
ARROW = ["numpy", "pyarrow.compute"]
BATCHING = [*ARROW, "pandas"]  # Arrow imports pandas late, if it is installed.


@pytest.fixture
def path(tmp_path):
    return tmp_path / "input"


def assert_refused(expression, path, message, **options):
    error = capped(expression, path, **options).error
    assert re.search(message, error), error


def pack(compression, data):
    if compression == "lzma":
        return lzma.compress(data, preset=0)
    return data if compression == "uncompressed" else bytes(load_codec(compression).deflate(data))


@cache
def bomb(compression):
    """One stream. As a TFRecord file, it holds a record of `BOMB_BYTES` and then a short one."""
    return pack(compression, framed([bytes(BOMB_BYTES), b"next"]))


def test_the_caps_are_live():
    assert capped(f"len(bytearray({HEADROOM_BYTES // 2}))").value == HEADROOM_BYTES // 2
    assert capped(f"len(bytearray({BOMB_BYTES}))").error == "MemoryError: "
    limits = capped("resource.getrlimit(resource.RLIMIT_CPU)", imports=["resource"]).value
    assert limits == [CPU_SECONDS, CPU_SECONDS]


@pytest.mark.parametrize("compression", ["uncompressed", "gzip", "zstd"])
@pytest.mark.parametrize(
    ("length", "cause"),
    [(2**64 - 1, "above max_record_bytes"), (LARGEST_INT, "Fewer than .* it is truncated")],
)
def test_a_huge_tfrecord_length_is_refused(path, compression, length, cause):
    path.write_bytes(pack(compression, header(length) + bytes(100)))
    assert_refused(RECORDS, path, f"^CorruptFileError: .*input, byte 0: .*{cause}")


@pytest.mark.parametrize(
    "data",
    [
        lzma.compress(framed([b"a"]), lzma.FORMAT_ALONE) + b"\x5d" + b"\xff" * 12 + bytes(20),
        b"\x28\xb5\x2f\xfd\0" + bytes([(28 - 10) << 3]) + bytes(20),
    ],
    ids=["lzma, 4 GiB", "zstd, 256 MiB"],
)
def test_a_stream_that_asks_for_a_huge_dictionary_is_refused(path, data):
    path.write_bytes(data)
    assert_refused(RECORDS, path, "^CorruptFileError: .*input, byte .*(?i:memory)")


@pytest.mark.parametrize("compression", [*COMPRESSIONS[1:], "gzip with markers"])
def test_a_tfrecord_bomb_is_refused_or_skipped(path, compression):
    if compression in COMPRESSIONS:
        path.write_bytes(bomb(compression))
    else:
        write(path, [bytes(BOMB_BYTES), b"next"], "gzip")
    strict = f"count(tf_record_iterator(path, max_record_bytes={LIMIT}))"
    assert_refused(strict, path, f"^CorruptFileError: .*{BOMB_BYTES} bytes, above max_record_bytes")
    blocks = f"read_blocks(path, on_damage=id, max_record_bytes={LIMIT})"
    skipping = capped(f"[record.decode() for block in {blocks} for record in block]", path)
    assert (skipping.value, skipping.error) == (["next"], "")


HUGE_SEQUENCE_FILES = {
    "class name": (b"SEQ\6" + vint(LARGEST_INT), "header is truncated"),
    "metadata pairs": (seq.header(metadata=i32(LARGEST_INT)), "0 to 65536 metadata pairs"),
    "record": (seq.header() + i32(LARGEST_INT, 1) + bytes(100), "a length is wrong"),
    "text": (seq.header() + seq.record(b"\0", vint(LARGEST_INT)), f"{LARGEST_INT}"),
    "block count": (
        seq.header(compression="block") + seq.SYNC + vint(LARGEST_INT) + bytes(100),
        "0 to 67108864 records",
    ),
    "block stream": (
        seq.header(compression="block") + seq.SYNC + vint(1) + vint(LARGEST_INT) + bytes(100),
        "a length is wrong",
    ),
    "block total": (
        seq.header(compression="block")
        + seq.stored_block(3, map(zlib.compress, [bytes(3), b"", vint(1 << 30) * 3, b""])),
        "more than the limit of 536870912",
    ),
}


@pytest.mark.parametrize("field", HUGE_SEQUENCE_FILES)
def test_a_huge_sequence_file_length_is_refused(path, field):
    data, cause = HUGE_SEQUENCE_FILES[field]
    path.write_bytes(data)
    assert_refused(PAIRS, path, rf"^CorruptFileError: .*input, byte \d+: .*{cause}")


@pytest.mark.parametrize(
    ("start", "cause"),
    [
        (b"SEQ\6" + vint(BOMB_BYTES), "header is longer than the limit"),
        (seq.header() + i32(BOMB_BYTES, 1), "exceeds max_record_bytes"),
    ],
    ids=["header", "record"],
)
def test_a_huge_length_is_refused_where_the_file_is_that_long(path, start, cause):
    path.write_bytes(start)
    os.truncate(path, len(start) + BOMB_BYTES)
    expression = f"count(SequenceFileReader(path, max_record_bytes={LIMIT}))"
    assert_refused(expression, path, f"^CorruptFileError: .*{cause}")


@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize(
    ("layout", "stated", "cause"),
    [
        ("record", None, "max_record_bytes"),
        ("block", BOMB_BYTES, "exceeds max_record_bytes"),
        ("block", LIMIT, f"values inflate past the {LIMIT} bytes"),
    ],
)
def test_a_sequence_file_bomb_is_refused(path, codec, layout, stated, cause):
    with SequenceFileWriter(path, "NullWritable", "Text", compression=layout, codec=codec):
        pass
    start = path.read_bytes()[: -len(seq.MARKER)] + seq.MARKER
    if layout == "record":
        path.write_bytes(start + seq.record(b"", bomb(codec)))
    else:
        others = [pack(codec, stream) for stream in (vint(0), b"", vint(stated))]
        path.write_bytes(start + seq.stored_block(1, [*others, bomb(codec)]))
    expression = f"count(SequenceFileReader(path, max_record_bytes={LIMIT}))"
    assert_refused(expression, path, f"^CorruptFileError: .*{cause}")


CODER = "ExampleProtoCoder({'x': VarLenFeature(int)})"
HUGE_VARINT = b"\xff" * 8 + b"\x7f"


@pytest.mark.parametrize(
    "expression",
    [
        f"{CODER}.decode(path.read_bytes())",
        f"{CODER}.decode_batch([path.read_bytes()])",
        "parse_features(path.read_bytes())",
    ],
    ids=["row", "batch", "no schema"],
)
@pytest.mark.parametrize(
    ("record", "cause"),
    [
        (b"\x0a" + HUGE_VARINT, "runs past the end"),
        (b"\x0a\x13\x0a\x11\x0a\x01x\x12\x0c\x1a\x0a\x0a" + HUGE_VARINT, "runs past the end"),
        (b"\x1b" * 10**6 + b"\x1c" * 10**6, "nested too deeply"),
    ],
    ids=["features", "values", "groups"],
)
def test_a_huge_length_or_deep_groups_in_an_example_are_refused(path, expression, record, cause):
    path.write_bytes(record)
    imports = ARROW if "batch" in expression else ()
    message = f"^ExampleError: .*not a valid Example: .*{cause}"
    assert_refused(expression, path, message, imports=imports)


def test_deeply_nested_maps_are_refused(path):
    null_key, map_value = (-119).to_bytes(signed=True), (-121).to_bytes(signed=True)
    maps = (b"\0" + i32(1) + null_key + map_value) * 100_000 + b"\0" + i32(0)
    path.write_bytes(seq.header(IO + "NullWritable", IO + "MapWritable") + seq.record(b"", maps))
    assert_refused(PAIRS, path, "^CorruptFileError: .*input, byte .*nested more than 64 deep")


@pytest.mark.parametrize("depth", [20, 100_000])
def test_a_deeply_nested_json_row_is_refused(tmp_path, depth):
    path = tmp_path / "input.jsonl"
    path.write_text('{"a":[' * depth + "]}" * depth + "\n")
    message = "input.jsonl.*(nested more than 32 deep|not usable JSON)"
    assert_refused("TabularFiles(path).notes", path, message, imports=ARROW)


def assert_memory_is_flat(write_file, expression, path, **options):
    """Reads 10 MB and then 100 MB of records, and returns the second outcome."""
    outcomes = []
    for count in (10_000, 100_000):
        write_file(count)
        outcomes.append(capped(expression, path, **options))
        assert (outcomes[-1].value, outcomes[-1].error) == (count, "")
    assert outcomes[1].peak_bytes < outcomes[0].peak_bytes + (20 << 20)
    return outcomes[1]


@pytest.mark.parametrize("compression", ["uncompressed", "gzip", "deflate", "zstd"])
def test_a_tfrecord_file_ten_times_larger_takes_no_more_memory(path, compression):
    outcome = assert_memory_is_flat(
        lambda count: write(path, [bytes(1000)] * count, compression), RECORDS, path
    )
    assert not {"apache_beam", "tensorflow", "pyarrow"} & set(outcome.modules)


@pytest.mark.parametrize("layout", ["none", "record", "block"])
def test_a_sequence_file_ten_times_larger_takes_no_more_memory(path, layout):
    def write_file(count):
        options = {"compression": layout, "codec": "lz4" if layout == "record" else "default"}
        with SequenceFileWriter(path, "IntWritable", "BytesWritable", **options) as writer:
            for key in range(count):
                writer.write(key, bytes(1000))

    assert_memory_is_flat(write_file, PAIRS, path)


def rows_in_batches(schema, options=""):
    return f"sum(len(one['x0']) for one in read_batches(path, {schema}, 100, {options}))"


def test_shuffled_batches_of_a_file_ten_times_larger_take_no_more_memory(path):
    record = ExampleProtoCoder({"x0": FixedLenFeature([250], float)}).encode({"x0": [0.5] * 250})
    expression = rows_in_batches("{'x0': FixedLenFeature([250], float)}", "shuffle_buffer=1000")
    assert_memory_is_flat(
        lambda count: write(path, [record] * count), expression, path, imports=BATCHING
    )


def test_absent_features_do_not_multiply_a_blocks_memory(path):
    schema = "{f'x{n}': FixedLenFeature([20], float, 0.0) for n in range(100)}"
    write(path, [b""] * 40_000)  # One block, and 320 MB once it is decoded.
    outcome = capped(rows_in_batches(schema), path, imports=BATCHING, headroom=200 << 20)
    assert (outcome.value, outcome.error) == (40_000, "")

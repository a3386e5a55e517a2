import pickle
import struct
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pytest

from beam_tfrecord.core._buffer import Buffer
from beam_tfrecord.core.errors import CorruptFileError
from beam_tfrecord.sequencefile.cells import Cell, DeleteMarker
from beam_tfrecord.sequencefile.decoding import PairDecoder
from beam_tfrecord.sequencefile.writables import ArrayOf, CustomClass, DataInput, full_name
from beam_tfrecord.sequencefile.writer import SequenceFormat
from tests.sequencefile.files import IO, blocks_of, header, i32, record, text, vint
from tests.sequencefile.notation import noted
from tests.sequencefile.samples import SAMPLES, WRITABLES, name_of

each_class = pytest.mark.parametrize("java_class", SAMPLES, ids=name_of)
DECODER = PairDecoder(writables=WRITABLES)


def serialized(java_class, value):
    buffer = Buffer()
    SequenceFormat("NullWritable", java_class).encode_into((None, value), buffer)
    return buffer.tobytes()[8:]


def block_of(java_class, values):
    records = [record(i32(index), value) for index, value in enumerate(values)]
    start = header(IO + "IntWritable", full_name(name_of(java_class)))
    (block,) = blocks_of(start + b"".join(records))
    return block


def decoded(java_class, data, **options):
    return PairDecoder(**options).pairs(block_of(java_class, [data]))[0][1]


@each_class
def test_values_come_back_as_written_and_survive_beams_coder(java_class):
    from apache_beam.coders import FastPrimitivesCoder

    values, coder = SAMPLES[java_class], FastPrimitivesCoder()
    pairs = DECODER.pairs(block_of(java_class, [serialized(java_class, v) for v in values]))
    assert noted(pairs) == noted(list(enumerate(values)))
    assert repr(coder.decode(coder.encode(pairs))) == repr(pairs)


@each_class
def test_a_cut_or_lengthened_value_is_damage_and_the_others_arrive(java_class):
    good = serialized(java_class, SAMPLES[java_class][1])[:]
    bad = [good + b"\1", *(good[:size] for size in range(min(len(good), 400)))]
    block = block_of(java_class, [good, *bad, good])
    for decode in [DECODER.pairs, DECODER.table]:
        with pytest.raises(CorruptFileError, match="value does not decode as") as caught:
            decode(block)
        assert (caught.value.path, caught.value.offset) == ("memory.seq", block.extent(1)[0])
        damage = []
        assert len(decode(block, damage.append)) == 2
        assert [item.record for item in damage] == [i32(n) + v for n, v in enumerate(bad, 1)]
        assert [item[1:3] for item in damage] == [block.extent(n + 1) for n in range(len(bad))]


@pytest.mark.parametrize(
    ("java_class", "arrow_type"),
    [
        ("NullWritable", pa.null()),
        ("BooleanWritable", pa.bool_()),
        ("ByteWritable", pa.int8()),
        ("ShortWritable", pa.int16()),
        ("VIntWritable", pa.int32()),
        ("LongWritable", pa.int64()),
        ("FloatWritable", pa.float32()),
        ("DoubleWritable", pa.float64()),
        ("Text", pa.large_string()),
        ("UTF8", pa.large_string()),
        ("MD5Hash", pa.large_binary()),
        (CustomClass("SeqTool$TextArray", ArrayOf("Text")), pa.large_list(pa.large_string())),
        (
            CustomClass("com.example.Grid", ArrayOf("VIntWritable", 2)),
            pa.large_list(pa.large_list(pa.int32())),
        ),
    ],
)
def test_a_columns_type_follows_the_header(java_class, arrow_type):
    for values in [SAMPLES[java_class][:1], SAMPLES[java_class]]:
        table = DECODER.table(block_of(java_class, [serialized(java_class, v) for v in values]))
        table.validate(full=True)
        assert table.schema == pa.schema([("key", pa.int32()), ("value", arrow_type)])
        assert noted(table["value"].to_pylist()) == noted(values)


def test_cells_become_structs_with_their_type():
    put, marker = SAMPLES["Result"][1]
    table = DECODER.table(block_of("Result", [serialized("Result", [put, marker])]))
    assert table["value"].to_pylist() == [[{**put._asdict(), "type": 4}, marker._asdict()]]


def test_a_result_of_hbase_094_gives_the_same_cells():
    def key_value(kind):
        key = b"\0\3row\2cfqual" + struct.pack(">qB", 9, kind)
        return i32(8 + len(key) + 1, len(key), 1) + key + b"v"

    cells = key_value(4) + key_value(8)
    fields = b"row", b"cf", b"qual", 9, b"v"
    assert decoded("Result", i32(len(cells)) + cells) == [Cell(*fields), DeleteMarker(*fields, 8)]
    assert decoded("Result", i32(0)) == []


@pytest.mark.parametrize(
    ("maps", "arrow_type"),
    [
        ([{"a": 1}, {}, {"b": None}], pa.map_(pa.large_string(), pa.int64())),
        ([{1: [0.5]}, {2: None}], pa.map_(pa.int64(), pa.large_list(pa.float64()))),
        ([{"a": 2**62 + 1, "b": 0.5}, {"c": "x", "d": b"x", "e": True, "f": None}], None),
        ([{1: 1, "a": 2}], None),
    ],
)
def test_maps_become_arrow_maps_and_mixed_values_keep_their_types(maps, arrow_type):
    block = block_of("MapWritable", [serialized("MapWritable", value) for value in maps])
    column = DECODER.table(block)["value"]
    column.validate(full=True)
    assert noted([dict(entries) for entries in column.to_pylist()]) == noted(maps)
    assert arrow_type is None or column.type == arrow_type


def test_a_map_with_a_null_key_becomes_a_list_of_entries():
    table = DECODER.table(block_of("MapWritable", [serialized("MapWritable", {None: 1, "a": 2})]))
    assert table["value"].to_pylist() == [[{"key": None, "value": 1}, {"key": "a", "value": 2}]]


MAP, INT, LONG, NULL = (number.to_bytes(1, signed=True) for number in (-121, -123, -122, -119))


@pytest.mark.parametrize(
    ("java_class", "data", "cause"),
    [
        ("Text", text(b"\xed\xa0\xbd"), 'text="bytes"'),
        ("UTF8", b"\0\3\xed\xa0\xbd", 'text="bytes"'),
        ("Text", vint(-1), "negative"),
        ("BytesWritable", i32(2**31 - 1), "needs 2147483647 bytes"),
        ("VIntWritable", vint(2**31), "does not fit 32 bits"),
        ("SeqTool$IntArray", i32(2**31 - 1), "count of 2147483647"),
        ("ArrayPrimitiveWritable", b"\0\4void" + i32(0), "'void' is not a primitive"),
        ("MapWritable", b"\0" + i32(-1), "count of -1"),
        ("MapWritable", b"\0" + i32(1) + b"\5\5", "class id 5"),
        ("MapWritable", b"\1\1\0\3a.B" + i32(1) + b"\1\1", "'a.B' is not built in"),
        ("MapWritable", (b"\0" + i32(1) + NULL + MAP) * 100_000, "more than 64 deep"),
        ("MapWritable", b"\0" + i32(1) + MAP + b"\0" + i32(0) + NULL, "unhashable"),
        (
            "MapWritable",
            b"\0" + i32(2) + INT + i32(1) + NULL + LONG + i32(0, 1) + NULL,
            "keys of a map are equal",
        ),
        ("Result", b"\x0b" + b"\xff" * 11, "longer than 10 bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_hostile_value_is_an_error_with_its_cause(java_class, data, cause):
    for decode in [DECODER.pairs, DECODER.table]:
        with pytest.raises(CorruptFileError, match=cause):
            decode(block_of(java_class, [data]))


def test_halves_of_a_character_in_two_records_are_not_valid_text():
    with pytest.raises(CorruptFileError, match="not valid UTF-8"):
        DECODER.table(block_of("Text", [text(b"\xc3"), text(b"\xa9")]))


def test_text_can_stay_bytes_inside_containers_too():
    assert decoded("Text", text(b"\xff"), text="bytes") == b"\xff"
    assert decoded("MapWritable", serialized("MapWritable", {"a": "b"}), text="bytes") == {
        b"a": b"b"
    }


def test_raw_gives_both_sides_serialized():
    block, decoder = block_of("a.Unknown", [b"xyz"]), PairDecoder(raw=True)
    assert decoder.pairs(block) == [(i32(0), b"xyz")]
    assert decoder.table(block).to_pydict() == {"key": [i32(0)], "value": [b"xyz"]}


def test_an_unknown_class_is_no_dead_letter():
    for decode in [DECODER.pairs, DECODER.table]:
        with pytest.raises(ValueError, match=r"memory.seq.*'a.Unknown'.*writables=.*raw=True"):
            decode(block_of("a.Unknown", [b""]), lambda damage: None)


def test_data_input_reads_javas_primitives():
    data = DataInput(
        struct.pack(">?bBhHiqfd", True, -1, 255, -2, 65535, -3, -4, 1.5, 0.1)
        + vint(-200)
        + vint(1 << 40)
        + text("é")
        + b"\0\x08\xc0\x80\xed\xa0\xbd\xed\xb8\x80abc"
    )
    names = "boolean byte unsigned_byte short unsigned_short int long float double vint vlong text"
    values = [getattr(data, f"read_{name}")() for name in [*names.split(), "utf"]]
    assert values == [True, -1, 255, -2, 65535, -3, -4, 1.5, 0.1, -200, 1 << 40, "é", "\0😀"]
    assert (data.read(1), data.remaining) == (b"a", 2)
    with pytest.raises(ValueError, match="needs 4 bytes, only 2 remain"):
        data.read_int()
    assert data.read() == b"bc"


@dataclass
class Point:
    x: int
    tags: dict


def read_point(data):
    return Point(data.read_int(), data.read_writable("MapWritable"))


def test_a_users_decoder_serves_values_arrays_and_maps_after_pickling():
    writables = {"a.Points": ArrayOf("a.Point"), "a.Point": read_point}
    decoder = pickle.loads(pickle.dumps(PairDecoder(writables=writables)))
    data, point = i32(3) + serialized("MapWritable", {"k": "v"}), Point(3, {"k": "v"})
    in_map = b"\1\1\0\7a.Point" + i32(1) + NULL + b"\1" + data
    assert decoder.pairs(block_of("a.Point", [data])) == [(0, point)]
    assert decoder.pairs(block_of("a.Points", [i32(2) + data * 2])) == [(0, [point] * 2)]
    assert decoder.pairs(block_of("MapWritable", [in_map])) == [(0, {None: point})]
    table = decoder.table(block_of("a.Point", [data]))
    assert table["value"].to_pylist() == [{"x": 3, "tags": {"k": "v"}}]


def test_a_failing_decoder_is_named_with_the_record():
    with pytest.raises(CorruptFileError, match=r"as a.B: ZeroDivisionError") as caught:
        decoded("a.B", b"\0", writables={"a.B": lambda data: 1 / data.read_byte()})
    assert isinstance(caught.value.__cause__, ZeroDivisionError)


@pytest.mark.parametrize(
    "options",
    [
        {"text": "utf-8"},
        {"writables": [len]},
        {"writables": {"a.B": 5}},
        {"writables": {5: len}},
        {"writables": {"a.B": ArrayOf("a.Missing")}},
        {"writables": {"a.B": ArrayOf("a.B")}},
        {"writables": {"a.B": ArrayOf("NullWritable")}},
        {"writables": {"a.B": len}, "raw": True},
    ],
)
def test_bad_options_fail_when_the_decoder_is_made(options):
    with pytest.raises((TypeError, ValueError)):
        PairDecoder(**options)


def circular():
    value = {}
    value["self"] = value
    return value


@pytest.mark.parametrize(
    ("java_class", "value"),
    [
        ("NullWritable", 0),
        *(("BooleanWritable", value) for value in [2, "true", None]),
        ("ByteWritable", 128),
        ("ShortWritable", -32769),
        *(
            ("IntWritable", value)
            for value in [2**31, 1.9, "1", None, float("nan"), np.float32(0.5)]
        ),
        ("VIntWritable", 2**31),
        *(("LongWritable", value) for value in [2**63, np.uint64(2**63), np.datetime64(1, "ns")]),
        *(("FloatWritable", value) for value in [1e300, 2**24 + 1, "1.5"]),
        *(("DoubleWritable", value) for value in [2**53 + 1, 10**400, Fraction(1, 3), None]),
        *(("Text", value) for value in [5, None, "\ud800"]),
        *(("UTF8", value) for value in ["x" * 65536, "\ud800"]),
        *(("BytesWritable", value) for value in ["text", 3, [1], np.zeros(2)]),
        ("MD5Hash", b"short"),
        *(
            ("ArrayPrimitiveWritable", v)
            for v in ["ab", ["a"], [True, 2], [2**53 + 1, 0.5], [None]]
        ),
        *(("MapWritable", value) for value in [[], {"a": {1}}, {(1,): 1}, circular()]),
        ("SortedMapWritable", {1: 1, 2.5: 1}),
        (CustomClass("a.B", ArrayOf("Text")), "not a list"),
        *(("Result", value) for value in [b"", [(b"r",)], [("r", b"f", b"q", 1, b"v")]]),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) and value.isascii() else "",
)
def test_a_value_that_would_change_is_refused_and_leaves_nothing(java_class, value):
    buffer = Buffer()
    buffer.extend(b"before")
    with pytest.raises((TypeError, ValueError), match=r"cannot write the value as \w+\."):
        SequenceFormat("Text", java_class).encode_into(("key", value), buffer)
    assert buffer.tobytes() == b"before"


@pytest.mark.parametrize(
    ("java_class", "value", "expected"),
    [
        ("IntWritable", 2.0, 2),
        ("LongWritable", np.int8(-3), -3),
        ("BooleanWritable", np.True_, True),
        ("FloatWritable", 0.1, float(np.float32(0.1))),
        ("DoubleWritable", 2**53, 2.0**53),
        ("Text", b"bytes", "bytes"),
        ("Text", np.str_("é"), "é"),
        ("BytesWritable", memoryview(b"abcd")[::2], b"ac"),
        ("ArrayPrimitiveWritable", np.array([1.5], np.float32), [1.5]),
        ("MapWritable", {np.int32(1): np.float32(0.5), "a": np.arange(2)}, {1: 0.5, "a": [0, 1]}),
    ],
)
def test_an_equal_value_of_another_type_is_accepted(java_class, value, expected):
    assert noted(decoded(java_class, serialized(java_class, value))) == noted(expected)

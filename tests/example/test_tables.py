import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from beam_tfrecord import (
    ExampleError,
    ExampleProtoCoder,
    FixedLenFeature,
    SequenceExampleProtoCoder,
    VarLenFeature,
    as_schema,
)
from beam_tfrecord.core._spans import spans_of
from beam_tfrecord.example.coder import coder_for
from tests.example.support import exact, example, sequence_example, stored

RAW = {"beam_tfrecord.encoding": "raw"}
INTS = pa.list_(pa.int64())


def scalar(dtype, **options):
    return FixedLenFeature([], dtype, optional=True, **options)


def round_trip(table):
    coder = ExampleProtoCoder(table.schema)
    batch = coder.decode_batch(coder.encode_spans(table))
    batch.validate(full=True)
    return pa.Table.from_batches([batch])


TENSOR = pa.fixed_shape_tensor(pa.float32(), [2, 3])


@pytest.mark.parametrize(
    "array",
    [
        pa.array([1, None, 2**62], pa.timestamp("ns", "Europe/Paris")),
        pa.array([1, None, 86_399 * 10**9], pa.time64("ns")),
        pa.array([-1, None, 5], pa.duration("s")),
        pa.array([Decimal("1e40"), None, Decimal("-0.01")], pa.decimal256(50, 2)),
        pa.array([None, None, None]),
        pa.array([[], None, []]),
        pa.array([bytes(16), None, b"u" * 16], pa.uuid()),
        pa.array([[1], None, [2, 3]], pa.list_view(pa.int8())),
        pa.ExtensionArray.from_storage(
            TENSOR, pa.array([range(6), None, range(6, 12)], TENSOR.storage_type)
        ),
        pa.array([{"a": 1}, None, {"a": 2}], pa.struct([pa.field("a", pa.int8(), False)])),
    ],
    ids=lambda array: str(array.type),
)
def test_rarer_types_survive_the_round_trip(array):
    table = pa.table({"x": pa.chunked_array([array.slice(1), array[:0], array])})
    assert round_trip(table).equals(table)


def test_a_table_from_parquet_comes_back_fit_for_parquet(tmp_path):
    rows = [{"id": 1, "user": {"name": "é", "tags": ["a"]}, "grid": [[1, 2], []]}, {"id": 2}]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "in")
    table = pq.read_table(tmp_path / "in")
    pq.write_table(round_trip(table), tmp_path / "out")
    assert pq.read_table(tmp_path / "out").equals(table)
    assert stored(ExampleProtoCoder(table.schema).encode_batch(table)[0]) == {
        "id": [1],
        "user.name": ["é".encode()],
        "user.tags": [b"a"],
        "grid": [1, 2],
        "grid$row_lengths_1": [2, 0],
    }


@pytest.mark.parametrize(
    ("arrow", "value", "dtype"),
    [
        (pa.float64(), 0.1, "<f8"),
        (pa.bool_(), True, "?"),
        (pa.list_(pa.float64()), [0.1, 1e300], "<f8"),
        (pa.list_(pa.list_(pa.uint8(), 2), 2), [[1, 2], [3, 255]], "u1"),
        (pa.list_(pa.float16(), 1), [np.float16(0.5)], "<f2"),
    ],
)
def test_raw_columns_are_little_endian_bytes_and_stay_exact(arrow, value, dtype):
    rows = [{"x": value}, {"x": None}, {"x": value}]
    table = pa.Table.from_pylist(rows, pa.schema([pa.field("x", arrow, metadata=RAW)]))
    coder = ExampleProtoCoder(table.schema)
    record = example(x=[np.array(value, dtype).tobytes()])
    assert (
        coder.encode_batch(table) == [*map(coder.encode, rows)] == [record, example(x=None), record]
    )
    assert coder.decode(record) == rows[0]
    assert round_trip(table).equals(table)


@pytest.mark.parametrize(
    ("spec", "array", "expected"),
    [
        (scalar(int), pa.array([2.0]), [2]),
        (scalar(int), pa.array([[5]]), [5]),
        (scalar(int), pa.array([5], pa.timestamp("s")), [5]),
        (scalar(float), pa.array([2**40]), [2.0**40]),
        (scalar(float), pa.array([16777217.0]), [16777216.0]),
        (scalar(float), pa.array([Decimal("0.5")]), [0.5]),
        (scalar(bytes), pa.array(["a"]).dictionary_encode(), [b"a"]),
        (scalar(pa.timestamp("ms")), pa.array([5], pa.timestamp("s", "UTC")), [5000]),
        (scalar(pa.date32()), pa.array([dt.datetime(1970, 1, 3)]), [2]),
        (scalar(pa.decimal128(9, 3)), pa.array([Decimal("1.5")]), [b"1.500"]),
        (scalar("int16", raw=True), pa.array([2.0]), [b"\2\0"]),
        (VarLenFeature(int), pa.array([5], pa.int8()), [5]),
        (VarLenFeature(int), pa.array([None]), None),
        (FixedLenFeature([2, 2], int), pa.array([[[1, 2], [3, 4]]]), [1, 2, 3, 4]),
    ],
)
def test_columns_are_matched_by_name_and_converted(spec, array, expected):
    table = pa.table({"other": [object.__name__], "x": array})
    (record,) = ExampleProtoCoder({"x": spec}).encode_batch(table)
    assert exact(stored(record)) == exact({"x": expected})


@pytest.mark.parametrize(
    ("spec", "good", "bad", "arrow", "message"),
    [
        (scalar(int), 1.0, 1.9, None, "found float 1.9"),
        (scalar(int), 1.0, 2.0**63, None, "out of range"),
        (scalar(int), 1.0, float("nan"), None, "nan"),
        (scalar(int), 1, 2**63, pa.uint64(), "out of range"),
        (scalar(int), None, "1", None, "found str '1'"),
        (scalar("int8"), 1, 128, None, "out of range"),
        (scalar("uint64"), 1, -1, None, "out of range"),
        (scalar(float), 1, 2**24 + 1, None, "cannot hold exactly"),
        (scalar(float), 1.0, 1e300, None, "out of range"),
        (scalar("float64"), 0.1, 1700000001.0, None, "whole number 1700000001"),
        (scalar("float32", raw=True), 1, 2**24 + 1, None, "cannot hold exactly"),
        (scalar(str), b"a", b"\xff", None, "UTF-8"),
        (scalar(bytes), None, 1, None, "found int 1"),
        (scalar(pa.timestamp("s")), 1000, 1, pa.timestamp("ms"), r"timestamp\[s\]"),
        (scalar(pa.timestamp("ns")), 1, 2**40, pa.timestamp("s"), "out of range"),
        (FixedLenFeature([], int), 1, None, None, "required"),
        (FixedLenFeature([2], int), [1, 2], [1], None, "wrong number of values"),
        (FixedLenFeature([2, 2], int), [[1, 2], [3, 4]], [[1], [2, 3, 4]], None, "wrong number"),
        (VarLenFeature(int), [1], [1, None, 3], None, "a null inside a list"),
        (VarLenFeature(int), [1], [None], pa.list_(pa.int8()), "a null inside a list"),
        (VarLenFeature(int, raw=True), [1], [None], None, "a null inside a list"),
    ],
)
def test_a_bad_value_is_an_error_with_its_row_in_the_table(spec, good, bad, arrow, message):
    array = pa.array([good] * 4 + [bad, good], arrow)
    table = pa.table({"x": pa.chunked_array([array[:1], array[1:]])})
    with pytest.raises(ExampleError, match=f"^record 4: feature 'x'.*{message}") as caught:
        ExampleProtoCoder({"x": spec}).encode_spans(table)
    assert caught.value.index == 4


@pytest.mark.parametrize("bad", [[[1], None], [[None]]])
def test_a_null_deep_inside_lists_is_an_error_on_both_paths(bad):
    table = pa.table({"x": pa.array([[[1]], bad], pa.list_(INTS))})
    coder = ExampleProtoCoder(table.schema)
    with pytest.raises(ExampleError, match=r"record 1: feature 'x'.*a null inside a list"):
        coder.encode_batch(table)
    with pytest.raises(ExampleError, match=r"feature 'x'.*a null inside a list"):
        coder.encode({"x": bad})


def test_a_table_that_lacks_a_column_is_at_fault_as_a_whole():
    with pytest.raises(ExampleError, match=r"feature 'x'.*found the columns \['y'\]") as caught:
        ExampleProtoCoder({"x": scalar(int)}).encode_batch(pa.table({"y": [1]}))
    assert caught.value.index is None


def test_what_lies_under_a_null_list_is_ignored():
    offsets, values = pa.array([0, 2, 3], pa.int32()), pa.array([None, 1e300, 1.0])
    hidden = pa.ListArray.from_arrays(offsets, values, mask=pa.array([True, False]))
    for dtype in (int, float):
        records = ExampleProtoCoder({"x": VarLenFeature(dtype)}).encode_batch(
            pa.table({"x": hidden})
        )
        assert records == [example(x=None), example(x=[dtype(1)])]


def test_the_leaves_of_a_list_of_structs_must_have_one_length():
    coder = ExampleProtoCoder(
        pa.schema({"s": pa.list_(pa.struct({"a": pa.int8(), "b": pa.int8()}))})
    )
    records = [example(), example(**{"s.a": [1, 2], "s.b": [1]})]
    for decode in (coder.decode_rows, coder.decode_batch):
        with pytest.raises(ExampleError, match=r"record 1: feature 's.b' .* expected 2.* found 1"):
            decode(spans_of(records))


def test_records_come_as_a_list_spans_or_an_arrow_array():
    coder = ExampleProtoCoder({"x": scalar(int)})
    records = [example(x=[n]) for n in range(3)]
    array = pa.array([b"", *records]).slice(1)
    forms = [
        records,
        iter(records),
        spans_of(records),
        array,
        pa.chunked_array([array[:1], array[1:]]),
    ]
    for form in forms:
        assert coder.decode_batch(form)["x"].to_pylist() == [0, 1, 2]
    assert coder.decode_batch([]).schema == coder.schema.to_arrow()
    for form in ([records[0], None], pa.array([records[0], None])):
        with pytest.raises(ExampleError, match="record 1: expected a serialized record"):
            coder.decode_batch(form)


def test_a_batch_outlives_its_records_and_later_batches():
    coder = ExampleProtoCoder({"x": VarLenFeature(bytes), "n": scalar(int)})
    first = coder.decode_batch([example(x=[b"a" * 100], n=[1])] * 50)
    coder.decode_batch([example(x=[b"b" * 100], n=[2])] * 50)
    del coder
    assert first.to_pylist() == [{"x": [b"a" * 100], "n": 1}] * 50


def test_wide_records_decode_to_the_same_values_in_a_batch_as_one_by_one():
    table = pa.table({f"feature_{n}": np.arange(10_000) * n for n in range(200)})
    coder = ExampleProtoCoder(table.schema)
    records = coder.encode_batch(table)
    rows = pa.Table.from_pylist([coder.decode(record) for record in records])
    assert pa.table(coder.decode_batch(records)).equals(table) and rows.equals(table)


def test_selected_columns_skip_the_bytes_of_the_others():
    broken = example(a=[1]) + bytes.fromhex("0a080a060a01621201ff")
    schema = as_schema({"a": scalar(int), "b": scalar(int)})
    assert coder_for(schema.select(["a"])).decode_batch([broken]).to_pylist() == [{"a": 1}]
    assert coder_for(schema.select([])).decode_batch([broken]).num_rows == 1
    with pytest.raises(ExampleError, match="not a valid Example"):
        coder_for(schema).decode_batch([broken])


def test_a_dictionary_that_outgrows_its_indices_gets_wider_ones():
    coder = ExampleProtoCoder(pa.schema({"x": pa.dictionary(pa.int8(), pa.string())}))
    words = [str(n) for n in range(300)]
    assert (
        coder.decode_batch([example(x=[word.encode()]) for word in words])["x"].to_pylist() == words
    )


def test_a_column_past_2_gib_gets_large_offsets():
    value = b"x" * (1 << 20)
    coder = ExampleProtoCoder(pa.schema({"x": pa.binary()}))
    batch = coder.decode_batch([example(x=[value])] * 2049 + [example(x=[b"last"])])
    assert batch.schema.types == [pa.large_binary()]
    assert coder.encode_batch(batch[-2:]) == [example(x=[value]), example(x=[b"last"])]


def test_a_table_of_sequence_examples_carries_its_feature_lists_in_its_schema():
    lists = pa.schema({"tokens": pa.list_(pa.list_(pa.int32())), "scores": pa.list_(pa.float32())})
    coder = SequenceExampleProtoCoder(pa.schema({"id": pa.int8()}), lists)
    record = sequence_example({"id": [7]}, tokens=[[1, 2], None, int], scores=[[0.5]])
    batch = coder.decode_batch([record])
    assert batch.to_pylist() == [{"id": 7, "tokens": [[1, 2], None, []], "scores": [0.5]}]
    assert coder_for(batch.schema).encode_batch(batch) == [record]


def test_the_nulls_of_pandas_are_nulls_in_rows_too():
    frame = pd.DataFrame({"at": pd.to_datetime([None, "2024-01-01"]), "n": pd.array([None, 1])})
    table = pa.Table.from_pandas(frame)
    coder = ExampleProtoCoder(table.schema)
    assert list(map(coder.encode, frame.itertuples())) == coder.encode_batch(table)
    with pytest.raises(ValueError, match="a null inside a list"):
        ExampleProtoCoder(pa.schema({"v": pa.list_(pa.float32())})).encode(
            {"v": pd.Series([0.5, None], dtype="Float64")}
        )

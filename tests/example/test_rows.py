import collections
import dataclasses
import datetime as dt
import pickle
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from typing import NamedTuple

import apache_beam as beam
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from apache_beam.utils.timestamp import Timestamp

from beam_tfrecord import (
    ExampleError,
    ExampleProtoCoder,
    FixedLenFeature,
    FixedLenSequenceFeature,
    RaggedFeature,
    SequenceExampleProtoCoder,
    SparseFeature,
    VarLenFeature,
)
from beam_tfrecord.core._buffer import Buffer
from beam_tfrecord.core._spans import spans_of
from tests.example.support import exact, example, sequence_example, stored


def coder_of(spec, **options):
    return ExampleProtoCoder({"x": spec}, **options)


def scalar(dtype, **options):
    return FixedLenFeature([], dtype, **options)


MATRIX = np.arange(6).reshape(2, 3)


@pytest.mark.parametrize("kind", [int, float])
@pytest.mark.parametrize(
    "value",
    [
        MATRIX.tolist(),
        [0, 1, 2, 3, 4, 5],
        ((0, 1, 2), range(3, 6)),
        list(MATRIX),
        [[np.int8(0), np.float32(1), 2.0], [np.uint64(3), Decimal(4), np.array(5)]],
        np.asfortranarray(MATRIX),
        np.repeat(MATRIX, 2, axis=1)[:, ::2],
        np.ma.array(MATRIX),
        *(MATRIX.astype(code) for code in [*"bBhHiIlLqefdgO", ">i8", ">f4", ">f8"]),
    ],
)
def test_a_matrix_encodes_in_row_major_order_from_any_form(kind, value):
    record = coder_of(FixedLenFeature([2, 3], kind)).encode({"x": value})
    assert record == example(x=[kind(number) for number in range(6)])


@pytest.mark.parametrize(
    ("spec", "value", "expected"),
    [
        (scalar(int), 5, [5]),
        (scalar(int), 2.0, [2]),
        (scalar(int), np.True_, [1]),
        (scalar("uint64"), 2**64 - 1, [-1]),
        (scalar(float), 2**40, [2.0**40]),
        (scalar(float), 16777217.0, [16777216.0]),
        (scalar(float), Decimal("19.99"), [float(np.float32(19.99))]),
        (scalar(bytes), Decimal("1.10"), [b"1.10"]),
        (scalar(bytes), bytearray(b"ab"), [b"ab"]),
        (scalar(str), "東".encode(), ["東".encode()]),
        (scalar(pa.decimal128(5, 2)), Decimal("1.5"), [b"1.50"]),
        (scalar(int), dt.date(1970, 1, 11), [10]),
        (scalar(int), dt.datetime(1970, 1, 1, 1, tzinfo=dt.timezone(dt.timedelta(hours=1))), [0]),
        (scalar(int), dt.time(0, 0, 1), [10**6]),
        (scalar(pa.timestamp("ns")), pd.Timestamp(1001), [1001]),
        (scalar(pa.duration("ns")), pd.Timedelta(-1001), [-1001]),
        (scalar(pa.timestamp("ms")), np.datetime64(2, "s"), [2000]),
        (scalar(pa.timestamp("ms")), Timestamp(2), [2000]),
        (VarLenFeature(pa.date32()), np.array([1, 2], "M8[D]"), [1, 2]),
        (VarLenFeature(int), pd.Series([1, 2]), [1, 2]),
        (VarLenFeature(int), pa.array([1, 2]), [1, 2]),
        (VarLenFeature(bytes), "ab", [b"ab"]),
        (FixedLenSequenceFeature([2], int, True), [[1, 2], [3, 4]], [1, 2, 3, 4]),
        (VarLenFeature("int16", raw=True), np.array([1, 2], ">i2"), [b"\1\0\2\0"]),
    ],
)
def test_values_are_stored_exactly(spec, value, expected):
    assert exact(stored(coder_of(spec).encode({"x": value}))) == exact({"x": expected})


@pytest.mark.parametrize(
    ("spec", "value", "message"),
    [
        (
            FixedLenFeature([2, 3], float),
            [1.0] * 5,
            "wrong number of values: expected 6 .* found 5",
        ),
        (FixedLenFeature([2, 3], float), "text", r"shape \[2, 3\], found str 'text'"),
        (FixedLenFeature([2, 3], int), MATRIX.T, r"found shape \[3, 2\]"),
        (FixedLenSequenceFeature([2], int), [1, 2, 3], "a multiple of 2"),
        (scalar(int), 1.9, "expected int64, found float 1.9"),
        (scalar(int), float("nan"), "found float nan"),
        (scalar(int), 10**5000, "out of range"),
        (scalar(int), None, "required"),
        (scalar(int), b"\1", "found bytes"),
        (scalar(int, default_value=1), None, "required"),
        (scalar("int8"), 128, "128, which is out of range"),
        (scalar(bool), 2, "out of range"),
        (scalar("uint64"), -1, "out of range"),
        (scalar(float), 1e300, "out of range"),
        (scalar(float), 16777217, "cannot hold exactly"),
        (scalar(float), Decimal("16777217"), "cannot hold exactly"),
        (scalar(float), np.timedelta64(1, "s"), "found timedelta64"),
        (scalar(float), 1j, "found complex"),
        (scalar("float16"), 0.1, "cannot hold exactly"),
        (scalar("float64"), 1700000001.0, "whole number 1700000001"),
        (scalar(str), b"\xff", "UTF-8"),
        (scalar(bytes), {"a": 1}, "found dict"),
        (scalar(pa.decimal128(5, 2)), Decimal("1.234"), r"decimal\[5, 2\]"),
        (scalar(pa.decimal128(5, 2)), Decimal("1234"), r"decimal\[5, 2\]"),
        (scalar(pa.timestamp("s")), dt.datetime(2020, 1, 1, microsecond=1), r"timestamp\[s\]"),
        (scalar(pa.timestamp("us")), pd.NaT, "required"),
        (scalar(pa.timestamp("us")), dt.timedelta(1), "found timedelta"),
        (scalar(pa.date32()), dt.datetime(2020, 1, 1, 12), "found datetime"),
        (VarLenFeature(int), [1, 2**63], "out of range"),
        (VarLenFeature(int), np.array([0.5]), "0.5"),
        (VarLenFeature(int), np.ma.array([1, 2], mask=[0, 1]), "a null inside a list"),
        (VarLenFeature(int), {1, 2}, "found set"),
        (VarLenFeature(float), np.array([1e300]), "out of range"),
        (VarLenFeature(float), np.array([2**24 + 1]), "cannot hold exactly"),
        (VarLenFeature(bytes), np.array([1], np.uint8), "found int 1"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_value_that_does_not_fit_is_an_error_that_names_the_feature(spec, value, message):
    with pytest.raises(ExampleError, match=f"^feature 'x'.*{message}"):
        coder_of(spec).encode({"x": value})


@pytest.mark.parametrize(
    ("spec", "values", "message"),
    [
        (scalar(int), [1.0], "expected int64 values, found float values"),
        (scalar(int), [1, 2], "wrong number of values: expected 1, found 2"),
        (scalar(int), None, "required"),
        (scalar("int32"), [2**31], "2147483648, which is out of range"),
        (scalar(str), [b"\xed\xa0\x80"], "UTF-8"),
        (scalar("float16"), [0.1], "cannot hold exactly"),
        (scalar(pa.decimal128(5, 2)), [b"1e999"], "decimal"),
        (scalar(pa.decimal128(38, 0)), [str(2**128 + 1).encode()], "decimal"),
        (scalar(pa.time32("s")), [86_400], "out of range"),
        (scalar("float64", raw=True), [b"1234"], "8 bytes of raw float64, found 4"),
        (scalar(bool, raw=True), [b"\2"], "the byte 2"),
    ],
)
@pytest.mark.parametrize("way", ["decode_rows", "decode_batch"])
def test_a_stored_feature_that_does_not_fit_is_an_error_with_its_record(spec, values, message, way):
    coder = coder_of(spec)
    good = coder.encode({"x": "" if spec.dtype.name == "str" else 0})
    with pytest.raises(ExampleError, match=f"^record 2: feature 'x'.*{message}") as caught:
        getattr(coder, way)(spans_of([good, good, example(x=values), good]))
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (copy.index, f"record 2: {copy.cause}") == (2, str(caught.value))


def test_absent_and_kindless_decode_alike_and_differ_from_empty():
    records = [example(), example(x=None), example(x=int)]
    optional, rows = coder_of(VarLenFeature(int)), [{"x": None}, {"x": None}, {"x": []}]
    assert list(map(optional.decode, records)) == optional.decode_batch(records).to_pylist() == rows
    defaulted = coder_of(FixedLenFeature([2], int, [4, 5]))
    assert [defaulted.decode(record)["x"] for record in records[:2]] == [[4, 5], [4, 5]]
    for record, cause in zip(records, ["required", "required", "expected 1, found 0"], strict=True):
        with pytest.raises(ExampleError, match=f"^feature 'x'.*{cause}"):
            coder_of(scalar(int)).decode(record)


def test_a_list_of_one_value_stays_a_list_and_a_scalar_a_scalar():
    assert coder_of(VarLenFeature(bytes)).decode(example(x=[b"a"])) == {"x": [b"a"]}
    assert coder_of(scalar(bytes)).decode(example(x=[b"a"])) == {"x": b"a"}
    lists, records = coder_of(VarLenFeature(bytes)), [example(x=[b"a", b"b"]), example(x=[b"a"])]
    rows = [{"x": [b"a", b"b"]}, {"x": [b"a"]}]
    assert list(map(lists.decode, records)) == lists.decode_batch(records).to_pylist() == rows
    record = coder_of(scalar(int)).encode({"x": 5})
    assert (record, coder_of(scalar(int)).decode(record)) == (example(x=[5]), {"x": 5})


def test_as_numpy_gives_writable_arrays_of_the_declared_type_and_shape():
    specs = {
        "matrix": FixedLenFeature([2, 3], "int32"),
        "floats": VarLenFeature(float),
        "words": VarLenFeature(str),
        "image": scalar(bytes),
        "when": scalar(pa.timestamp("ns")),
        "exact": VarLenFeature("float64", raw=True),
    }
    coder = ExampleProtoCoder(specs, as_numpy=True)
    given = {
        "matrix": MATRIX,
        "floats": [],
        "words": ["a\0"],
        "image": b"",
        "when": 1,
        "exact": [0.1],
    }
    record = coder.encode(given)
    row = coder.decode(record)
    assert row.pop("image") == b""
    assert {name: (str(array.dtype), array.tolist()) for name, array in row.items()} == {
        "matrix": ("int32", MATRIX.tolist()),
        "floats": ("float32", []),
        "words": ("object", ["a\0"]),
        "when": ("datetime64[ns]", 1),
        "exact": ("float64", [0.1]),
    }
    assert all(array.flags.writeable for array in row.values())
    assert coder.encode(coder.decode(record)) == record


@pytest.mark.parametrize(
    ("arrow", "count", "value"),
    [
        (pa.timestamp("ns"), 1000, dt.datetime(1970, 1, 1, microsecond=1)),
        (pa.timestamp("ns"), 1001, np.datetime64(1001, "ns")),
        (pa.timestamp("s"), 2**60, np.datetime64(2**60, "s")),
        (pa.timestamp("s", "+02:00"), 0, dt.datetime(1970, 1, 1, tzinfo=dt.UTC)),
        (pa.date64(), 1, np.datetime64(1, "ms")),
        (pa.time64("ns"), 1, np.timedelta64(1, "ns")),
        (pa.duration("ms"), -1, dt.timedelta(milliseconds=-1)),
    ],
)
def test_times_decode_to_a_type_that_holds_them_exactly(arrow, count, value):
    coder = coder_of(scalar(arrow))
    found = coder.decode(example(x=[count]))["x"]
    assert (type(found), found) == (type(value), value)
    assert coder.encode({"x": found}) == example(x=[count])


def test_any_kind_of_row_will_do_and_other_keys_are_ignored():
    coder = ExampleProtoCoder({"a": scalar(int), "count": scalar(int)})
    rows = [
        {"count": 2, "a": 1, "other": object()},
        beam.Row(a=1, count=2),
        collections.namedtuple("First", "count a")(2, 1),
        collections.namedtuple("Second", "a other count")(1, None, 2),
        dataclasses.make_dataclass("Third", ["a", "count"])(1, 2),
        collections.ChainMap({"a": 1}, {"count": 2}),
    ]
    assert {coder.encode(row) for row in rows} == {example(a=[1], count=[2])}
    for row in (
        {"a": 1},
        collections.namedtuple("Short", "a")(1),
        collections.defaultdict(int, a=1),
    ):
        with pytest.raises(ExampleError, match=r"feature 'count': .* found the keys \['a'\]"):
            coder.encode(row)
    with pytest.raises(ExampleError, match="expected a dict"):
        coder.encode((1, 2))


def test_dotted_names_reach_into_the_nested_dicts_of_a_bigquery_row():
    coder = ExampleProtoCoder(
        {"user.id": scalar(int, optional=True), "items.sku": VarLenFeature(str)}
    )
    row = {"user": {"id": 3}, "items": [{"sku": "a"}, {"sku": "b"}]}
    assert stored(coder.encode(row)) == {"user.id": [3], "items.sku": [b"a", b"b"]}
    assert stored(coder.encode({"user": None, "items": []})) == {"user.id": None, "items.sku": []}


class Point(NamedTuple):
    x: float
    tags: Sequence[str]


class Photo(NamedTuple):
    image: bytes
    taken: Timestamp
    price: Decimal | None
    points: list[Point]
    counts: dict[str, np.int32]
    label: int = 7


def test_a_named_tuple_is_a_schema_and_the_type_of_decoded_rows():
    coder = ExampleProtoCoder(Photo, feature_names={"image": "image/encoded"})
    photo = Photo(
        b"x", Timestamp(2), Decimal("1.10"), [Point(0.5, ["a", "b"]), Point(1.0, [])], {"k": 1}, 3
    )
    record = coder.encode(photo)
    assert stored(record) == {
        "image/encoded": [b"x"],
        "taken": [2_000_000],
        "price": [b"1.10"],
        "points.x": [0.5, 1.0],
        "points.tags": [b"a", b"b"],
        "points.tags$row_lengths_1": [2, 0],
        "counts.key": [b"k"],
        "counts.value": [1],
        "label": [3],
    }
    decoded = coder.decode(record)
    assert (decoded, type(decoded), type(decoded.points[0])) == (photo, coder.row_type, Point)
    assert coder.encode_batch(coder.decode_batch([record])) == [record]
    least = example(**{"image/encoded": [b""], "taken": [0]})
    assert coder.decode(least) == Photo(b"", Timestamp(0), None, [], {}, 7)


def test_sparse_and_ragged_features_are_checked_against_their_parts():
    lengths, uniform = RaggedFeature.RowLengths, RaggedFeature.UniformRowLength
    sparse = coder_of(SparseFeature(["i", "j"], "v", int, [3, -1]))
    ragged = coder_of(RaggedFeature(int, "v", [lengths("i"), lengths("j"), uniform(2)]))
    for coder, row, message in [
        (
            sparse,
            {"i": [1], "j": [], "v": [1]},
            "'v' .* expected 0 to match the indices in 'j', found 1",
        ),
        (sparse, {"i": [3], "j": [0], "v": [1]}, "'i': expected int64 from 0 to 2, found 3"),
        (sparse, {"i": [0], "j": [-1], "v": [1]}, "'j'.* found -1"),
        (
            ragged,
            {"i": [2], "j": [1], "v": [1, 2]},
            "'j' .* expected 2 to match the row lengths in 'i'",
        ),
        (ragged, {"i": [1], "j": [1], "v": [1]}, "'v' .* expected 2 .* found 1"),
        (ragged, {"i": [2], "j": [2, -1], "v": [1, 2]}, "'j'.* found -1"),
    ]:
        with pytest.raises(ExampleError, match=message):
            coder.encode(row)


def test_a_sequence_example_round_trips_and_the_example_coder_refuses_it():
    context = {"id": scalar(int)}
    coder = SequenceExampleProtoCoder(context, {"tokens": VarLenFeature(int)})
    row = {"id": 7, "tokens": [[1, 2], [], [3]]}
    record = coder.encode(row)
    assert record == sequence_example({"id": [7]}, tokens=[[1, 2], int, [3]])
    assert coder.decode(record) == row
    with pytest.raises(ExampleError, match="found a SequenceExample"):
        ExampleProtoCoder(context).decode(record)


def test_steps_of_a_fixed_shape_must_all_have_it():
    coder = SequenceExampleProtoCoder(None, {"x": FixedLenSequenceFeature([3], int)})
    assert coder.decode(coder.encode({"x": MATRIX})) == {"x": MATRIX.tolist()}
    for steps, message in [
        ([[1, 2]], "wrong number"),
        ([None], "every step"),
        (None, "required"),
        (5, "steps"),
    ]:
        with pytest.raises(ExampleError, match=f"feature 'x'.*{message}"):
            coder.encode({"x": steps})


def test_feature_lists_that_hold_no_list_do_not_make_a_sequence_example():
    assert coder_of(scalar(int)).decode(example(x=[1]) + bytes.fromhex("12020801")) == {"x": 1}


def test_a_name_that_a_later_one_replaces_must_be_text_too():
    with pytest.raises(ExampleError, match="not UTF-8"):
        coder_of(VarLenFeature(int)).decode(bytes.fromhex("0a080a060a01ff0a0178"))


def test_a_strict_coder_refuses_a_feature_outside_its_schema():
    record = example(x=[1], y=[2])
    assert coder_of(scalar(int)).decode(record) == {"x": 1}
    with pytest.raises(ExampleError, match="feature 'y' is not in the schema"):
        coder_of(scalar(int), strict=True).decode(record)


def test_a_refused_row_adds_nothing_to_a_buffer():
    coder, buffer = coder_of(scalar(int), serialized=False), Buffer()
    coder.encode_into({"x": 1}, buffer)
    with pytest.raises(ExampleError):
        coder.encode_into({"x": 0.5}, buffer)
    coder.encode_into({"x": 2}, buffer)
    assert buffer.tobytes() == example(x=[1]) + example(x=[2])


def test_a_record_past_protobufs_limit_is_refused():
    with pytest.raises(ExampleError, match="2 GiB"):
        coder_of(VarLenFeature(bytes)).encode({"x": [bytes(1 << 20)] * 2048})


def test_threads_share_a_coder():
    # Decimals run Python code in the middle of a row, where another thread can then come in.
    coder = ExampleProtoCoder({"a": VarLenFeature(int), "b": scalar(Decimal), "c": scalar(str)})

    def round_trips(seed):
        rows = [{"a": [seed] * n, "b": Decimal(seed), "c": str(n)} for n in range(200)]
        records = [coder.encode(row) for row in rows]
        again = coder.encode_spans(coder.decode_batch(records))
        return [coder.decode(record) for record in again] == rows

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert all(pool.map(round_trips, range(24)))
    finally:
        sys.setswitchinterval(interval)

from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from beam_tfrecord.batching.functions import batch, bucket_by_length, padded_batch, unbatch
from beam_tfrecord.example.specs import RaggedFeature, SparseFeature
from tests.batching.helpers import assert_same, objects

SCHEMA = pa.schema(
    {
        "n": pa.int64(),
        "words": pa.large_list(pa.string()),
        "grid": pa.list_(pa.list_(pa.float64())),
        "pair": pa.struct({"xy": pa.list_(pa.int64(), 2), "flag": pa.bool_()}),
    }
)
ROWS = st.fixed_dictionaries(
    {
        "n": st.integers(-9, 9),
        "words": st.lists(st.text("aé\0", max_size=2), min_size=1, max_size=3),
        "grid": st.lists(st.lists(st.floats(), min_size=1, max_size=3), min_size=1, max_size=3),
        "pair": st.fixed_dictionaries(
            {"xy": st.lists(st.integers(0, 9), min_size=2, max_size=2), "flag": st.booleans()}
        ),
    }
)


@given(st.lists(ROWS, max_size=9), st.lists(st.integers(0, 9), max_size=3), st.integers(1, 5))
def test_tables_batch_like_their_rows_wherever_they_are_cut(rows, cuts, size):
    table = pa.Table.from_pylist(rows, SCHEMA)
    bounds = [0, *sorted(cuts), 9]
    tables = [table[start:stop] for start, stop in pairwise(bounds)]
    options = {"padding_values": {"grid": -1}, "with_lengths": True}
    expected = list(padded_batch(rows, size, **options))
    assert_same(list(padded_batch(tables, size, **options)), expected)
    for length_fn in ("words", lambda row: len(row["words"])):
        found, wanted = (
            sorted(
                [one["n"].tolist() for one in bucket_by_length(source, length_fn, [2], [size, 2])]
            )
            for source in (tables, rows)
        )
        assert found == wanted


@pytest.mark.parametrize("function", [batch, padded_batch])
@pytest.mark.parametrize(
    ("array", "expected"),
    [
        (pa.array([1, 2], pa.uint8()), np.array([1, 2], np.uint8)),
        (pa.array([b"a\0", b""]), objects([b"a\0", b""])),
        (pa.array(["a", "a"]).dictionary_encode(), objects(["a", "a"])),
        (pa.array([1, 2], pa.timestamp("ms", "UTC")), np.array([1, 2], "M8[ms]")),
        (pa.array([[1], [2]], pa.list_view(pa.int8())), np.array([[1], [2]], np.int8)),
        (pa.array([[], None], pa.list_(pa.int8())), np.zeros((2, 0), np.int8)),
        (
            pa.FixedShapeTensorArray.from_numpy_ndarray(np.arange(18).reshape(3, 2, 3))[1:],
            np.arange(6, 18).reshape(2, 2, 3),
        ),
        (
            pa.array([{"k": 1}, {"j": 2}], pa.map_(pa.string(), pa.int64())),
            {"key": objects([["k"], ["j"]]), "value": np.array([[1], [2]])},
        ),
    ],
)
def test_columns_keep_their_types(function, array, expected):
    assert_same(list(function(pa.record_batch({"c": array}), 2)), [{"c": expected}])


def test_arrays_are_writable_and_leave_the_table_alone():
    table = pa.table({"n": [1, 2], "ids": [[1], [2]]})
    for array in next(padded_batch([table], 2)).values():
        array[:] = 0
    assert table.to_pydict() == {"n": [1, 2], "ids": [[1], [2]]}


@pytest.mark.parametrize(
    "array",
    [
        pa.array([1, None]),
        pa.array([None, None]),
        pa.array([[1], [None]]),
        pa.array([[1], None], pa.list_(pa.int64(), 1)),
        pa.array(["a", None]).dictionary_encode(),
    ],
)
def test_a_null_value_is_an_error(array):
    with pytest.raises(ValueError, match="component 'c': it holds a null"):
        list(padded_batch([pa.table({"c": array})], 2))


def test_defaults_stand_in_for_nulls():
    table = pa.table(
        {
            "big": [2**62 + 1, None],
            "xy": pa.array([None, [1, 2]], pa.list_(pa.float32(), 2)),
            "ids": [None, [1]],
            "tag": [None, b"a"],
            "s": [{"n": 1}, None],
        }
    )
    defaults = {"big": -1, "xy": 0.5, "ids": [7], "tag": "?", "s": {"n": 3}}
    expected = {
        "big": np.array([2**62 + 1, -1]),
        "xy": np.array([[0.5, 0.5], [1, 2]], np.float32),
        "ids": np.array([[7], [1]]),
        "tag": objects([b"?", b"a"]),
        "s": {"n": np.array([1, 3])},
    }
    assert_same(list(batch([table], 2, defaults=defaults)), [expected])
    with pytest.raises(ValueError, match=r"default of component 'big'.*0\.5 does not fit"):
        list(batch([table], 2, defaults=defaults | {"big": 0.5}))


def test_lists_of_unequal_length_need_padding():
    table = pa.table({"ids": [[1], [2], [3, 4]]})
    with pytest.raises(ValueError, match=r"'ids': element 0 has shape \(1,\) but element 2"):
        list(batch([table], 3))
    with pytest.raises(ValueError, match=r"'ids': element 2 has shape \(2,\), which is longer"):
        list(padded_batch([table], 3, {"ids": [1]}))


@pytest.mark.parametrize("size", [1, 2])
def test_tables_must_have_the_same_columns(size):
    with pytest.raises(ValueError, match="different"):
        list(batch([pa.table({"a": [1]}), pa.table({"a": [1], "b": [2]})], size))


def test_the_order_of_columns_may_differ():
    tables = [pa.table({"a": [1], "b": [2]}), pa.table({"b": [4], "a": [3]})]
    assert_same(list(batch(tables, 2)), [{"a": np.array([1, 3]), "b": np.array([2, 4])}])
    assert list(unbatch(batch(tables, 1))) == list(unbatch(tables))


def test_the_encoding_of_text_may_differ():
    arrays = [
        pa.array(["a"]),
        pa.array(["b"], pa.large_string()),
        pa.array(["c"]).dictionary_encode(),
    ]
    tables = [pa.table({"c": array}) for array in arrays]
    assert_same(list(batch(tables, 3)), [{"c": objects(["a", "b", "c"])}])


@pytest.mark.parametrize("order", [1, -1])
def test_tables_and_rows_do_not_mix(order):
    with pytest.raises((TypeError, ValueError), match="cannot batch"):
        list(batch([pa.table({"a": [1]}), {"a": 1}][::order], 2))


@pytest.mark.parametrize(
    ("spec", "columns"),
    [
        (SparseFeature("i", "v", int, 5), {"i": [[0], []], "v": [[], [1]]}),
        (SparseFeature("i", "v", int, 5), {"i": [[5]], "v": [[1]]}),
        (RaggedFeature(int, "v", [RaggedFeature.RowLengths("i")]), {"i": [[2]], "v": [[1]]}),
        (RaggedFeature(int, "v", [RaggedFeature.UniformRowLength(2)]), {"v": [[1], [2]]}),
    ],
)
def test_parts_that_disagree_are_not_assembled(spec, columns):
    with pytest.raises(ValueError, match="cannot batch feature 'f'"):
        list(padded_batch([pa.table(columns)], 2, schema={"f": spec}))


@pytest.mark.parametrize(
    "value",
    [
        pa.array([2**60 + 1, None]),
        pa.chunked_array([[[1, None]]]),
        pd.Series([2**60 + 1, None], dtype="Int64"),
        pd.array([0.5, None], "Float64"),
        pd.DataFrame({"a": pd.array([1, None])}),
    ],
)
def test_nulls_in_an_array_do_not_become_nan(value):
    with pytest.raises(ValueError, match="nulls cannot be batched"):
        list(padded_batch([value], 1))

import collections
import enum
import pickle
import sys
from types import SimpleNamespace
from typing import Any, NamedTuple

import apache_beam as beam
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

from beam_tfrecord.batching.functions import batch, bucket_by_length, padded_batch, unbatch
from beam_tfrecord.batching.sparse import SparseValue
from tests.batching.helpers import assert_same, objects

BOTH = pytest.mark.parametrize("function", [batch, padded_batch])


class Pair(NamedTuple):
    x: Any
    y: Any


def only(batches):
    (one,) = batches
    return one


@pytest.mark.parametrize("source", [list, iter])
def test_ten_rows_in_fours_give_four_four_and_two(source):
    assert [len(one) for one in batch(source(range(10)), 4)] == [4, 4, 2]


def test_a_batch_takes_no_more_input_than_it_needs():
    numbers = iter(range(10))
    next(batch(numbers, 4))
    assert next(numbers) == 4


@BOTH
@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1, 2], np.array([1, 2])),
        ([True, False], np.array([True, False])),
        ([1, 2.5], np.array([1.0, 2.5])),
        ([[1, 2], [3, 0.5]], np.array([[1, 2], [3, 0.5]])),
        ([True, 2], np.array([1, 2])),
        ([1j, 2], np.array([1j, 2])),
        ([2**60, 0.5], np.array([2.0**60, 0.5])),
        ([0, np.float32(0.5)], np.array([0, 0.5], np.float32)),
        ([np.uint64(1), 2**64 - 1], np.array([1, 2**64 - 1], np.uint64)),
        ([np.int8(1), np.int8(2)], np.array([1, 2], np.int8)),
        ([[(1, 2)], [range(2)]], np.array([[[1, 2]], [[0, 1]]])),
        ([enum.IntEnum("Level", "LOW").LOW, 2], np.array([1, 2])),
        (["a\0", np.str_("b\0")], objects(["a\0", "b\0"])),
        ([np.bytes_(b"a\0"), bytearray(b"\0")], objects([b"a\0", b"\0"])),
        ([np.array(["a"]), np.array(["bc"])], objects([["a"], ["bc"]])),
        ([np.arange(4)[::2], np.arange(2).astype(">i8")], np.array([[0, 2], [0, 1]])),
        ([np.arange(4).reshape(2, 2).T] * 2, np.array([[[0, 2], [1, 3]]] * 2)),
        ([np.datetime64(1, "s"), np.datetime64(2, "s")], np.array([1, 2], "M8[s]")),
        ([pickle.loads(pickle.dumps(objects(["a"]))), ["b"]], objects([["a"], ["b"]])),
    ],
)
def test_values_arrive_exactly(function, values, expected):
    assert_same(only(function(values, 2)), expected)


@BOTH
@pytest.mark.parametrize(
    ("values", "error", "words"),
    [
        ([1, 2**63], ValueError, "9223372036854775808 does not fit in int64"),
        ([[1], [10**5000]], ValueError, "does not fit in int64"),
        ([0.5, 2**53 + 1], ValueError, "does not fit in float64"),
        ([np.int32(1), 1.5], ValueError, "1.5 does not fit in int32"),
        ([np.uint8(1), -1], ValueError, "-1 does not fit in uint8"),
        ([np.float32(1), 0.1], ValueError, "0.1 does not fit in float32"),
        ([np.array([1]), np.array([1.5])], TypeError, "int64 .* got float64"),
        ([np.datetime64(1, "s"), np.datetime64(1, "ms")], TypeError, "got datetime64"),
        ([1, "1"], TypeError, "does not match type int64"),
        ([["a"], [1]], TypeError, "does not match type text"),
        ([1, None], ValueError, "None"),
        ([[1], [None]], ValueError, "None"),
        ([1, {"a": 1}], TypeError, "got dict"),
        ([[1], SparseValue([[0]], [1], [1])], TypeError, "sparse"),
        ([np.ones(1), np.ma.masked_all(1)], ValueError, "masked"),
        ([[1], 1], ValueError, r"\(1,\) but element 1 has shape \(\)"),
        ([[[1], [2]], [[1], 2]], ValueError, "inside element 1"),
    ],
)
def test_a_value_that_would_change_is_refused_by_name(function, values, error, words):
    with pytest.raises(error, match=words) as raised:
        list(function([{"v": value} for value in values], 2))
    assert "component 'v'" in str(raised.value)
    assert "element 1" in str(raised.value)


@BOTH
def test_a_list_that_holds_itself_is_refused(function):
    loop = []
    loop.append(loop)
    with pytest.raises(ValueError, match="at most 32 axes"):
        list(function([loop], 1))


def test_unequal_shapes_name_the_component_the_shapes_and_the_position():
    rows = [{"a": (0, np.zeros((2, size)))} for size in (3, 3, 4)]
    words = r"component 'a\.1': element 0 has shape \(2, 3\) but element 2 has shape \(2, 4\)"
    with pytest.raises(ValueError, match=words):
        list(batch(rows, 3))


@pytest.mark.parametrize("make", [Pair, beam.Row, dict])
def test_structure_is_kept(make):
    found = only(batch([make(x=n, y=(n, {"z": [n]})) for n in range(2)], 2))
    assert type(found) is make
    fields = found if make is dict else found._asdict()
    assert_same(fields, {"x": np.arange(2), "y": (np.arange(2), {"z": np.array([[0], [1]])})})


def test_dicts_match_by_key():
    rows = [{"a": 1, "b": 2}, {"b": 4, "a": 3}, collections.OrderedDict(b=6, a=5)]
    assert_same(only(batch(rows[:2], 2)), {"a": np.array([1, 3]), "b": np.array([2, 4])})
    assert_same(only(batch(rows, 3)), {"a": np.array([1, 3, 5]), "b": np.array([2, 4, 6])})


@pytest.mark.parametrize(
    "rows",
    [
        [{"a": 1}, {"a": 1, "b": 2}],
        [{"a": 1}, {"b": 1}],
        [{"a": 1}, collections.defaultdict(int, b=1)],
        [(1, 2), (1, 2, 3)],
        [(1, 2), 1],
    ],
)
def test_a_different_structure_is_refused(rows):
    with pytest.raises(ValueError, match=r"different structure.*element 1"):
        list(batch(rows, 2))


@BOTH
def test_objects_are_neither_leaked_nor_freed(function):
    word = bytes(50)
    rows = [{"a": word, "b": objects([word]), "c": [word]}] * 4
    before = sys.getrefcount(word)
    batches = list(function(rows, 2))
    assert sys.getrefcount(word) == before + 12
    del batches
    assert sys.getrefcount(word) == before


def test_defaults_stand_in_for_none():
    rows = [{"n": None, "ids": None}, {"n": 2, "ids": [5]}]
    found = only(padded_batch(rows, 2, defaults={"n": -1, "ids": []}))
    assert_same(found, {"n": np.array([-1, 2]), "ids": np.array([[0], [5]])})


def test_each_feature_is_padded_on_its_own():
    rows = [{"a": [1], "b": [1.0, 2.0]}, {"a": [1, 2, 3], "b": []}]
    expected = {"a": np.array([[1, 0, 0], [1, 2, 3]]), "b": np.array([[1.0, 2.0], [0, 0]])}
    assert_same(only(padded_batch(rows, 2)), expected)
    expected = {"a": np.array([[1, 9, 9], [1, 2, 3]]), "b": np.array([[1.0, 2, 0], [0, 0, 0]])}
    assert_same(only(padded_batch(rows, 2, {"b": [3]}, {"a": 9})), expected)


def test_the_elements_decide_whether_a_tuple_is_a_shape():
    assert only(padded_batch([[[1]]], 1, (2, 3))).shape == (1, 2, 3)
    assert [leaf.shape for leaf in only(padded_batch([([1], [1])], 1, (2, 3)))] == [(1, 2), (1, 3)]
    assert only(padded_batch([Pair([1], [[1]])], 1, ((2,), (None, 3)))).y.shape == (1, 1, 3)


def test_a_tensor_shape_is_a_shape():
    shape = SimpleNamespace(rank=2, as_list=lambda: [None, 3])
    assert only(padded_batch([[[1]]], 1, shape)).shape == (1, 1, 3)


def test_a_setting_for_an_unknown_component_is_refused():
    with pytest.raises(ValueError, match="padding_values must follow the structure"):
        list(padded_batch([{"ids": [1]}], 1, padding_values={"idz": 1}))


def test_a_longer_element_is_named_and_never_cut():
    with pytest.raises(ValueError, match=r"element 1 has shape \(3,\), which is longer than"):
        list(padded_batch([[1], [1, 2, 3]], 2, [2]))


def test_empty_lists_take_the_dtype_of_their_neighbours():
    first, second = padded_batch([np.array([]), np.array([1], np.int8), [], []], 2)
    assert_same(first, np.array([[0], [1]], np.int8))
    assert_same(second, np.zeros((2, 0), np.int8))
    assert_same(only(padded_batch([[]], 1, [1, 1], "-")), objects([[["-"]]]))


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        ("int64", 0.5),
        ("int64", float("nan")),
        ("int64", 2**63),
        ("uint8", -1),
        ("uint8", np.int64(256)),
        ("bool", 2),
        ("float32", 1e300),
        ("float32", 2**24 + 1),
    ],
)
def test_a_padding_value_that_does_not_fit_is_refused(dtype, value):
    with pytest.raises(ValueError, match=f"padding value .* does not fit in {dtype}"):
        list(padded_batch([np.ones(1, dtype)], 1, [2], value))


@pytest.mark.parametrize(
    ("element", "value", "padding"),
    [
        (np.ones(1, np.uint64), 2**64 - 1, 2**64 - 1),
        (np.ones(1, np.float32), 0.1, float(np.float32(0.1))),
        (np.ones(1, np.float32), -np.inf, -np.inf),
        ([1, 1.5], 0.5, 0.5),
        ([1], 2.0, 2),
        ([b"a"], b"\0", b"\0"),
        (["a"], b"-", "-"),
        (["a"], None, ""),
    ],
)
def test_a_padding_value_that_fits_is_used(element, value, padding):
    assert repr(only(padded_batch([element], 1, [3], value)).tolist()[0][2]) == repr(padding)


def test_one_padding_value_ignores_scalars():
    found = only(padded_batch([("a", [1]), ("b", [])], 2, padding_values=-1))
    assert_same(found, (objects(["a", "b"]), np.array([[1], [-1]])))


def test_true_lengths_follow_the_structure():
    rows = [{"n": 1, "a": [0, 0], "b": [[1], [2, 3]]}, {"n": 2, "a": [], "b": [[]]}]
    found, lengths = only(padded_batch(rows, 2, {"a": [4]}, with_lengths=True))
    assert found["b"].tolist() == [[[1, 0], [2, 3]], [[0, 0], [0, 0]]]
    nested = np.array([2, 1]), np.array([[1, 2], [0, 0]])
    assert_same(lengths, {"n": None, "a": np.array([2, 0]), "b": nested})


@given(st.data(), st.sampled_from(["int8", "float32", "complex128", "bool"]), st.integers(0, 3))
def test_padding_agrees_with_numpy(data, dtype, rank):
    shapes = npst.array_shapes(min_dims=rank, max_dims=rank, min_side=0, max_side=3)
    arrays = data.draw(st.lists(npst.arrays(dtype, shapes), min_size=1, max_size=4))
    expected = np.ones((len(arrays), *np.max([a.shape for a in arrays], axis=0).astype(int)), dtype)
    for index, array in enumerate(arrays):
        expected[(index, *map(slice, array.shape))] = array
    assert_same(only(padded_batch(arrays, 4, padding_values=1)), expected)


@st.composite
def sparse_values(draw):
    cells = draw(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 3)), max_size=4))
    return SparseValue(cells, objects([b"%d" % n for n in range(len(cells))]), [3, 4])


@given(st.lists(st.tuples(sparse_values(), st.text("aé\0"), st.integers(0, 9))), st.integers(1, 4))
def test_unbatch_is_the_inverse_of_batch(rows, size):
    assert list(unbatch(batch(rows, size))) == rows


@pytest.mark.parametrize("value", [{"a": [1, 2], "b": [1]}, (np.ones(2), 3), "text"])
def test_unbatch_needs_one_first_axis(value):
    with pytest.raises(ValueError, match="cannot unbatch"):
        list(unbatch([value]))


def test_sparse_values_compare_and_pickle_by_value():
    value = SparseValue([[0], [2]], [1.0, float("nan")], [3])
    assert value == pickle.loads(pickle.dumps(value))
    assert value != value._replace(dense_shape=[4])
    assert value != value._replace(values=[1.0, 2.0])
    assert value != value._replace(indices=[[0], [1]])
    assert value != tuple(value)


def test_anything_with_the_three_parts_is_sparse():
    theirs = collections.namedtuple("Theirs", "values indices dense_shape")
    rows = [
        theirs(np.array([7]), np.array([[1]], np.int32), np.array([2])),
        SimpleNamespace(indices=[], values=[], dense_shape=(5,)),
    ]
    assert_same(only(batch(rows, 2)), SparseValue([[0, 1]], [7], [2, 5]))


def test_a_row_with_more_than_the_three_parts_keeps_them_all():
    row = collections.namedtuple("Row", "indices values dense_shape label")
    assert only(batch([row([[0]], [1], [1], 9)], 1)).label.tolist() == [9]


def test_sparse_batches_of_unequal_size_batch_again():
    rows = [SparseValue([[n]], [n], [n + 1]) for n in range(3)]
    expected = SparseValue([[0, 0, 0], [0, 1, 1], [1, 0, 2]], [0, 1, 2], [2, 2, 3])
    assert_same(only(batch(batch(rows, 2), 2)), expected)


@pytest.mark.parametrize(
    ("second", "error", "words"),
    [
        (SparseValue([[3]], [1], [3]), ValueError, "outside the dense shape"),
        (SparseValue([[-1]], [1], [3]), ValueError, "outside the dense shape"),
        (SparseValue([[0, 0]], [1], [1, 1]), ValueError, r"has shape \(1, 1\)"),
        (SparseValue([[0]], [0.5], [1]), TypeError, "got float64"),
        (SimpleNamespace(indices=[[0.5]], values=[1], dense_shape=[1]), TypeError, "integers"),
        (SimpleNamespace(indices=[[0]], values=[], dense_shape=[1]), ValueError, "shapes"),
        ([1], TypeError, "expected a sparse value"),
    ],
)
def test_a_faulty_sparse_value_is_refused(second, error, words):
    with pytest.raises(error, match=f"element 1.*{words}"):
        list(batch([SparseValue([[0]], [1], [9]), second], 2))


def test_a_boundary_starts_the_next_bucket():
    rows = [[length] * length for length in (1, 3, 2, 5, 4, 6, 7)]
    found = bucket_by_length(rows, len, [3, 5], [2, 9, 2])
    assert [one[:, 0].tolist() for one in found] == [[1, 2], [5, 6], [3, 4], [7]]


def test_buckets_can_be_padded_to_their_boundaries():
    arguments = "ids", [3, 6], [1, 1, 1]
    rows = [{"ids": [1]}, {"ids": [1] * 3}, {"ids": [1] * 6}]
    found = bucket_by_length(rows, *arguments, pad_to_bucket_boundary=True)
    assert [next(found)["ids"].shape for _ in range(2)] == [(1, 2), (1, 5)]
    with pytest.raises(ValueError, match="below the last boundary"):
        next(found)


def test_buckets_without_padding_take_sparse_values():
    rows = [SparseValue([[0]], [1], [2])] * 2
    found = bucket_by_length(rows, lambda row: len(row.values), [], [2], no_padding=True)
    assert only(found) == SparseValue([[0, 0], [1, 0]], [1, 1], [2, 2])


def test_a_length_field_that_an_element_lacks_is_named():
    with pytest.raises(ValueError, match=r"length_fn is 'b', but .* the fields \['a'\]"):
        list(bucket_by_length([{"a": [1]}], "b", [2], [1, 1]))

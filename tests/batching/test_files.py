"""From files to batches: `read_batches`, and a batched read into `PaddedBatch`."""

import gzip
from itertools import islice

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from beam_tfrecord import ExampleProtoCoder, read_blocks
from beam_tfrecord.batching.features import NOTE_KEY, note_of
from beam_tfrecord.batching.functions import padded_batch
from beam_tfrecord.batching.sparse import SparseValue
from beam_tfrecord.core.errors import CorruptFileError
from beam_tfrecord.core.patterns import FileInfo
from beam_tfrecord.example.coder import coder_for
from beam_tfrecord.example.schema import as_schema, as_sequence_schema
from beam_tfrecord.example.specs import (
    FixedLenFeature,
    FixedLenSequenceFeature,
    RaggedFeature,
    SparseFeature,
    VarLenFeature,
)
from beam_tfrecord.reading.batches import read_batches, share_of, shuffled
from beam_tfrecord.reading.decoding import decode_tables, decode_values
from beam_tfrecord.tfrecord.writer import TFRecordWriter
from beam_tfrecord.transforms.batching import PaddedBatch
from beam_tfrecord.transforms.tfrecord import ReadFromTFRecordBatched
from tests.batching.helpers import assert_same, collect, objects
from tests.support import RUNNERS
from tests.tfrecord.files import write as write_records

IDS = {"id": FixedLenFeature([], int)}
SPEC = {
    **IDS,
    "tags": FixedLenSequenceFeature([], bytes, True, b"\xff"),
    "ids": VarLenFeature(int),
    "cells": SparseFeature(["row", "column"], "weight", float, [3, -1]),
    "lines": RaggedFeature(str, "words", [RaggedFeature.RowLengths("counts")]),
    "points": RaggedFeature(int, "xy", [RaggedFeature.UniformRowLength(2)]),
}
COLUMNS = {
    "id": [1, 2, 3],
    "tags": [[b"a"], [], None],
    "ids": [[1, 2], None, [3]],
    "row": [[2, 0], None, [1]],
    "column": [[0, 4], None, [1]],
    "weight": [[0.5, 1.5], None, [2.5]],
    "words": [["a", "b", "c"], None, ["d"]],
    "counts": [[1, 2], None, [0, 1]],
    "xy": [[1, 2, 3, 4], [], [5, 6]],
}
ASSEMBLED = {
    "id": np.array([1, 2, 3]),
    "tags": objects([[b"a"], [b"\xff"], [b"\xff"]]),
    "ids": np.array([[1, 2], [0, 0], [3, 0]]),
    "cells": SparseValue(
        [[0, 0, 4], [0, 2, 0], [2, 1, 1]], np.array([1.5, 0.5, 2.5], np.float32), [3, 3, 5]
    ),
    "lines": objects([[["a", ""], ["b", "c"]], [["", ""], ["", ""]], [["", ""], ["d", ""]]]),
    "points": np.array([[[1, 2], [3, 4]], [[0, 0], [0, 0]], [[5, 6], [0, 0]]]),
}


def write(path, schema, rows, options=None):
    coder = coder_for(schema)
    with TFRecordWriter(str(path), options) as writer:
        for row in rows:
            writer.write(coder.encode(row))
    return str(path)


def write_ids(path, numbers):
    return write(path, IDS, [{"id": number} for number in numbers])


def ids(batches):
    return [number for one in batches for number in one["id"].tolist()]


@pytest.fixture
def features(tmp_path):
    return write(tmp_path / "features", SPEC, pa.table(COLUMNS).to_pylist())


def test_features_arrive_assembled_with_their_true_lengths(features):
    ((found, lengths),) = read_batches(features, SPEC, 3, with_lengths=True)
    assert_same(found, ASSEMBLED)
    assert lengths["ids"].tolist() == [2, 0, 1]
    assert [part.tolist() for part in lengths["lines"]] == [[2, 0, 2], [[1, 2], [0, 0], [0, 1]]]
    assert lengths["id"] is lengths["cells"] is None
    arrays = [*found.pop("cells"), *found.values()]
    assert all(array.flags.writeable for array in arrays)


@pytest.mark.parametrize("runner", RUNNERS)
@pytest.mark.parametrize("size", [3, 4])
def test_features_arrive_assembled_in_a_pipeline(features, runner, size):
    def build(root):
        return root | ReadFromTFRecordBatched(features, SPEC) | PaddedBatch(size)

    assert_same(collect(build, runner), [ASSEMBLED])


IMAGE = {"image": FixedLenFeature([], bytes)}


def image_tables(tmp_path, sizes):
    path = write(tmp_path / "images", IMAGE, [{"image": bytes(size)} for size in sizes])
    return path, collect(lambda root: root | ReadFromTFRecordBatched(path, IMAGE))


def test_tables_are_bounded_in_bytes_and_batches_in_rows(tmp_path):
    path, tables = image_tables(tmp_path, [1_000_000] * 10)
    assert max(table.nbytes for table in tables) < 2 << 20
    assert [len(one["image"]) for one in read_batches(path, IMAGE, 4)] == [4, 4, 2]


def test_a_record_larger_than_a_table_arrives_alone(tmp_path):
    _, tables = image_tables(tmp_path, [400_000, 3_000_000, 400_000])
    assert [len(table) for table in tables if table.nbytes > 2 << 20] == [1]


def test_a_table_that_carries_the_note_needs_no_schema():
    schema = as_schema(SPEC)
    table = pa.table(COLUMNS, schema.to_arrow().with_metadata({NOTE_KEY: note_of(schema)}))
    assert_same(list(padded_batch([table[:1], table[1:]], 3)), [ASSEMBLED])


def test_columns_selects_whole_features(features):
    found = list(read_batches(features, SPEC, 3, columns=["lines", "id"]))
    assert_same(found, [{name: ASSEMBLED[name] for name in ["lines", "id"]}])


def test_feature_lists_are_padded_along_steps_and_values(tmp_path):
    schema = as_sequence_schema(IDS, {"tokens": VarLenFeature(int)})
    rows = [{"id": 7, "tokens": [[1, 2], [], [3]]}, {"id": 8, "tokens": [[4]]}]
    (found,) = read_batches(write(tmp_path / "a", schema, rows), schema, 2)
    assert found["tokens"].tolist() == [[[1, 2], [0, 0], [3, 0]], [[4, 0], [0, 0], [0, 0]]]


def test_a_null_scalar_needs_a_default(tmp_path):
    optional = {"id": FixedLenFeature([], int, optional=True)}
    path = write(tmp_path / "a", optional, [{"id": 1}, {"id": None}])
    with pytest.raises(ValueError, match="'id': it holds a null"):
        list(read_batches(path, optional, 2))
    assert ids(read_batches(path, optional, 2, defaults={"id": -1})) == [1, -1]
    assert ids(read_batches(path, {"id": FixedLenFeature([], int, 9)}, 2)) == [1, 9]


def test_batches_span_files_and_passes(tmp_path):
    paths = [write_ids(tmp_path / "a", range(3)), write_ids(tmp_path / "b", range(3, 5))]
    found = [one["id"].tolist() for one in read_batches(paths, IDS, 4, repeat=2)]
    assert found == [[0, 1, 2, 3], [4, 0, 1, 2], [3, 4]]
    assert len(list(read_batches(paths, IDS, 4, repeat=2, drop_remainder=True))) == 2
    assert ids(islice(read_batches(paths, IDS, 5, repeat=None), 9)) == [*range(5)] * 9


def test_one_file_feeds_many_loaders(tmp_path):
    path = write_ids(tmp_path / "a", range(1000))
    shares = [ids(read_batches(path, IDS, 64, shard=(index, 7))) for index in range(7)]
    assert [number for share in shares for number in share] == list(range(1000))
    assert min(map(len, shares)) > 130


def test_files_that_cannot_be_split_reach_every_loader(tmp_path):
    for start, stop in [(0, 1), (1, 900), (900, 1000)]:
        path = tmp_path / f"part-{start}"
        write_ids(path, range(start, stop))
        path.write_bytes(gzip.compress(path.read_bytes()))
    shares = [ids(read_batches(tmp_path, IDS, 64, shard=(index, 3))) for index in range(3)]
    assert sorted(map(len, shares)) == [1, 100, 899]


@given(st.lists(st.integers(0, 40), min_size=1, max_size=9), st.integers(1, 5))
def test_shares_cover_each_byte_once(sizes, count):
    files = [FileInfo(str(number), size) for number, size in enumerate(sizes)]
    owned = [
        (path, byte)
        for index in range(count)
        for path, start, end in share_of(files, index, count)
        for byte in range(sizes[int(path)])[start:end]
    ]
    assert sorted(owned) == [(path, byte) for path, size in files for byte in range(size)]


@pytest.mark.parametrize("repeat", [1, None])
def test_an_empty_share_is_an_error(tmp_path, repeat):
    path = write_ids(tmp_path / "a", [1])
    with pytest.raises(ValueError, match="shard 1 of 2 is empty"):
        next(read_batches(path, IDS, 4, shard=(1, 2), repeat=repeat))


def test_a_seed_fixes_the_shuffle_and_each_pass_differs(tmp_path):
    path = write_ids(tmp_path / "a", range(100))

    def read(seed):
        return ids(read_batches(path, IDS, 8, shuffle_buffer=30, seed=seed, repeat=2))

    first, second = read(1)[:100], read(1)[100:]
    assert sorted(first) == sorted(second) == list(range(100)) != first != second
    assert read(1) == read(1) != read(2)


def test_the_shuffle_mixes_across_tables_and_holds_a_bounded_pool():
    taken, found = [], []
    tables = (taken.append(n) or pa.table({"id": range(n, n + 10)}) for n in range(0, 2000, 10))
    for table in shuffled(tables, 100, np.random.default_rng(0)):
        assert 10 * len(taken) - len(found) <= 160
        found += table["id"].to_pylist()
    assert sorted(found) == list(range(2000))
    assert len({number // 10 for number in found[:30]}) > 8


def test_damage_and_bad_records_name_the_file(tmp_path):
    path = tmp_path / "broken"
    write_ids(path, range(9))
    with pytest.raises(ValueError, match=r"broken.*'id'"):
        list(read_batches(path, {"id": FixedLenFeature([], bytes)}, 4))
    path.write_bytes(path.read_bytes()[:-3])
    with pytest.raises(CorruptFileError, match="broken"):
        list(read_batches(path, IDS, 4))


@pytest.mark.parametrize(
    "arguments",
    [
        {"batch_size": 0},
        {"shard": (2, 2)},
        {"shard": (-1, 2)},
        {"repeat": -1},
        {"shuffle_buffer": -1},
        {"columns": ["absent"]},
    ],
)
def test_bad_arguments_fail_before_reading(features, arguments):
    with pytest.raises(ValueError, match=r"must|no column"):
        read_batches(features, SPEC, **{"batch_size": 1, **arguments})


def test_short_records_of_a_wide_schema_decode_in_bounded_runs_with_exact_damage(tmp_path):
    schema = {
        "n": FixedLenFeature([], int),
        "absent": FixedLenFeature([100_000], float, optional=True),
    }
    coder = ExampleProtoCoder(schema)
    records = [coder.encode({"n": n, "absent": None}) for n in range(25)]
    records[12] = b"\xff"
    (block,) = read_blocks(write_records(tmp_path / "a", records))
    expected, damage = [n for n in range(25) if n != 12], []
    tables = list(decode_tables(coder, block, damage.append))
    assert [len(table) for table in tables] == [10, 9, 5]
    assert [n for table in tables for n in table["n"].to_pylist()] == expected
    assert [row["n"] for row in decode_values(coder, block, damage.append)] == expected
    assert [one.offset for one in damage] == [12 * (len(records[0]) + 16)] * 2

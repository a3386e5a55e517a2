from pathlib import Path

import pyarrow as pa
import pytest

import beam_tfrecord as bt
from tests.cli.files import column, parquet, rows, write


def test_row_groups_are_shared_out_and_each_row_comes_once(small_runs):
    files = bt.TabularFiles(parquet("data", {"v": range(1000)}, row_group_size=100))
    assert len(list(files.pieces(files.files[0]))) > 2
    assert column("v", "data") == list(range(1000))


def test_a_value_that_the_file_stores_once_is_not_unpacked_all_at_once():
    indices = pa.array([0] * 2000, pa.int32())
    values = pa.DictionaryArray.from_arrays(indices, [b"x" * 100_000])
    files = bt.TabularFiles(parquet("a.parquet", {"v": values}, store_schema=False))
    (piece,) = files.pieces(files.files[0])
    before = pa.total_allocated_bytes()
    runs = [(len(run), pa.total_allocated_bytes() - before) for run in files.examples(piece)]
    assert sum(count for count, _ in runs) == 2000
    assert max(held for _, held in runs) < 30 << 20


def test_a_bad_row_is_named_by_its_number_in_the_file(small_runs):
    parquet("a.parquet", {"id": [0.0] * 700 + [16777217.0]}, row_group_size=100)
    with pytest.raises(ValueError, match=r"a.parquet, row 701: .* float32 cannot hold"):
        rows("a.parquet")
    assert column("id", "a.parquet", types={"id": "int"})[-1] == 16777217
    damage = []
    assert len(rows("a.parquet", damage)) == 700 and len(damage) == 1


def test_files_whose_columns_grew_are_read_together():
    parquet("in/a.parquet", {"v": pa.array([1], pa.int32())})
    parquet("in/b.parquet", {"w": ["x"], "v": [2**40]})
    assert rows("in") == [{"v": 1, "w": None}, {"v": 2**40, "w": b"x"}]
    parquet("in/c.parquet", {"v": ["text"]})
    with pytest.raises(ValueError, match=r"c\.parquet has columns that clash"):
        rows("in")


def test_partition_folders_below_the_input_become_columns():
    parquet("run=1/year=2024/city=S%C3%A3o/a.parquet", {"v": [1]})
    parquet("run=1/year=2025/city=__HIVE_DEFAULT_PARTITION__/a.parquet", {"v": [2]})
    expected = [
        {"v": 1, "year": 2024, "city": "São".encode()},
        {"v": 2, "year": 2025, "city": None},
    ]
    assert rows("run=1") == rows("run=1/*/*/*.parquet") == expected


def test_a_schema_picks_features_out_of_nested_columns():
    parquet("a.parquet", {"user": [{"id": 1, "name": "a"}], "n": ["12"], "other": [0]})
    schema = {"user.id": bt.FixedLenFeature([], int), "n": bt.VarLenFeature(int)}
    assert rows("a.parquet", schema=schema) == [{"user.id": 1, "n": 12}]
    with pytest.raises(ValueError, match="no column 'nope'"):
        rows("a.parquet", columns=["nope"])


def test_damage_names_the_file():
    parquet("a.parquet", {"v": range(1000)}, write_page_checksum=True, compression="none")
    data = Path("a.parquet").read_bytes()
    for damaged in (data[:-20], data[:500] + b"\xff" + data[501:]):
        with pytest.raises(ValueError, match=r"b\.parquet cannot be read as Parquet"):
            rows(write("b.parquet", damaged))

import json
from importlib import import_module
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import beam_tfrecord as bt
from pipelines import parquet_to_splits
from tests.cli.files import features, numbered, write
from tests.pipelines import samples


def run(name, *sizes):
    import_module(f"pipelines.{name}").main(getattr(samples, name)(*sizes))


def test_the_sample_shards_become_examples_of_their_pairs():
    run("sequencefile_to_tfrecord")
    pairs = [{"key": [k.encode()], "value": [v]} for k, v in bt.SequenceFileReader("in/*.seq")]
    assert len(pairs) == 100
    assert features("out/part-*.tfrecord.gz") == pairs + features("in/*.tfrecord*")


def test_a_key_keeps_its_split_as_the_data_grows():
    users = []
    for rows in (1000, 2000):
        run("parquet_to_splits", rows)
        train, held_out = features("out/train"), features("out/eval")
        numbers = [row["n"][0] for row in train]
        assert numbers != sorted(numbers) and train[0].keys() == {"user", "n"}
        assert sorted(numbers + [row["n"][0] for row in held_out]) == list(range(rows))
        users.append({row["user"][0] for row in held_out})
        assert users[-1].isdisjoint(row["user"][0] for row in train)
        assert 0.15 < len(held_out) / rows < 0.25
    assert users[0] == {user for user in users[1] if user < 500}


def test_a_key_has_one_split_in_partitions_that_store_it_as_integer_or_double():
    splits = []
    for kind in (pa.int64(), pa.float64()):
        pq.write_table(pa.table({"k": pa.array(range(100), kind)}), write(f"in/y={kind}/a", b""))
        parquet_to_splits.main(["in", "out", "--key", "k"])
        splits.append({row["k"][0] for row in features("out/eval")})
    assert splits[0] == splits[1]
    assert {row["y"][0] for row in features("out/eval")} == {b"int64", b"double"}
    with pytest.raises(Exception, match="no row fell into eval/"):
        parquet_to_splits.main(["in", "out", "--key", "k", "--eval-share", "0"])


def test_an_export_gives_the_newest_cell_of_each_chosen_column():
    run("hbase_export_to_tfrecord")
    assert features("out") == [{"row_key": [b"r1"], "cf:a": [b"new"], "cf:b": None}]


def test_images_keep_their_bytes_and_take_their_folder_as_label():
    run("images_to_tfrecord")
    found = sorted((row["image/class/label"], row["image/encoded"]) for row in features("out"))
    assert found == [
        ([0], [b"\x89_other/3.tif"]),
        ([1], [b"\x89cat/_2.jpg"]),
        ([2], [b"\x89dog/1.PNG"]),
    ]


def test_resharding_keeps_the_records():
    run("reshard")
    shards = [list(bt.tf_record_iterator(path, "zstd")) for path in Path("out").iterdir()]
    assert list(map(len, shards)) == [30] * 3
    assert sorted(record for shard in shards for record in shard) == sorted(numbered(90))


def test_batches_are_padded_to_their_longest_row():
    run("padded_batches")
    (path,) = Path("out").iterdir()
    assert list(map(json.loads, path.read_text().splitlines())) == [
        {"shape": [2, 3], "padding": 2},
        {"shape": [1, 2], "padding": 0},
    ]

from typing import NamedTuple

import apache_beam as beam
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from apache_beam.dataframe.convert import to_dataframe, to_pcollection
from apache_beam.testing.util import assert_that, equal_to

from beam_tfrecord import (
    ExampleProtoCoder,
    FixedLenFeature,
    ReadAllFromTFRecordBatched,
    ReadFromTFRecord,
    ReadFromTFRecordBatched,
    WriteToTFRecord,
    WriteToTFRecordBatched,
)
from tests.support import RUNNERS, pipeline
from tests.tfrecord.files import write
from tests.transforms.test_sink import everything, run, shards

ROWS = [
    {"id": n, "split": "eval" if n % 5 == 0 else "train", "ids": list(range(n % 4)), "x": n / 2}
    for n in range(200)
]
TABLE = pa.Table.from_pylist(ROWS)
CODER = ExampleProtoCoder(TABLE.schema)


def rows_of(tables):
    return tables | beam.FlatMap(lambda table: table.to_pylist())


def decoded(records):
    return sorted(map(CODER.decode, records), key=lambda row: row["id"])


@pytest.mark.parametrize("runner", RUNNERS)
def test_parquet_goes_to_tfrecord_and_back(tmp_path, runner):
    pq.write_table(TABLE, tmp_path / "in.parquet", row_group_size=30)
    schema = pq.read_schema(tmp_path / "in.parquet")
    with pipeline(runner) as p:
        tables = p | beam.io.ReadFromParquetBatched(f"{tmp_path}/in.parquet")
        tables | WriteToTFRecordBatched(tmp_path / "out/x", file_name_suffix=".gz")
    with pipeline(runner) as p:
        tables = p | ReadFromTFRecordBatched(tmp_path / "out", schema)
        tables | beam.io.WriteToParquetBatched(f"{tmp_path}/back/x", schema)
    assert (
        pq.read_table(tmp_path / "back")
        .sort_by("id")
        .equals(pq.read_table(tmp_path / "in.parquet"))
    )


@pytest.mark.parametrize("runner", RUNNERS)
def test_readers_infer_a_schema_and_select_columns(tmp_path, runner):
    path = write(tmp_path / "a", CODER.encode_batch(TABLE))
    ids = [{"id": row["id"]} for row in ROWS]
    with pipeline(runner) as p:
        inferred = p | ReadFromTFRecordBatched(path) | beam.FlatMap(lambda t: t["ids"].to_pylist())
        assert_that(inferred, equal_to([row["ids"] for row in ROWS]))
        chosen = p | "Chosen" >> ReadFromTFRecordBatched(path, columns=["id"])
        every = (
            p | beam.Create([str(path)]) | ReadAllFromTFRecordBatched(TABLE.schema, columns=["id"])
        )
        assert_that(rows_of((chosen, every) | beam.Flatten()), equal_to(ids * 2), label="ids")


@pytest.mark.parametrize("columns", [None, ["id"]])
def test_no_files_and_no_schema_give_no_tables(tmp_path, columns):
    with pipeline() as p:
        tables = p | ReadFromTFRecordBatched(tmp_path / "*", columns=columns, validate=False)
        assert_that(tables, equal_to([]))


def test_a_feature_that_the_sample_lacks_is_an_error(tmp_path, small_blocks):
    odd = ExampleProtoCoder({"rare": FixedLenFeature([], int), "id": FixedLenFeature([], int)})
    plain = ExampleProtoCoder({"id": FixedLenFeature([], int)})
    write(tmp_path / "a", [plain.encode({"id": 1})] * 2000 + [odd.encode({"id": 1, "rare": 1})])
    with pytest.raises(Exception, match=r"a, byte \d+.*'rare'"), pipeline() as p:
        p | ReadFromTFRecordBatched(tmp_path)


@pytest.mark.parametrize("schema", [TABLE.schema, None, "rows"])
def test_records_that_do_not_decode_become_dead_letters(tmp_path, schema):
    records = CODER.encode_batch(TABLE)
    bad = [b"\xff%d" % n for n in range(70)]
    write(tmp_path / "a", records[:5] + bad[:1] + records[5:] + bad[1:])
    source = (
        ReadFromTFRecord(tmp_path, CODER)
        if schema == "rows"
        else ReadFromTFRecordBatched(tmp_path, schema)
    )
    with pipeline() as p:
        good, damage = p | source.with_exception_handling()
        rows = good if schema == "rows" else rows_of(good)
        assert_that(rows | beam.Map(lambda row: row["id"]), equal_to(range(200)))
        assert_that(damage | beam.Map(lambda one: one.record), equal_to(bad), label="damage")


def test_tables_are_bounded_in_bytes(tmp_path):
    coder = ExampleProtoCoder({"image": FixedLenFeature([], bytes)})
    write(tmp_path / "a.gz", [coder.encode({"image": bytes(size)}) for size in [1 << 20] * 5])
    with pipeline() as p:
        tables = p | ReadFromTFRecordBatched(tmp_path, coder.schema)
        assert_that(tables | beam.Map(len), equal_to([1] * 5))


def test_a_column_names_the_destination(tmp_path):
    batches = TABLE.set_column(1, "split", TABLE["split"].dictionary_encode()).to_batches(64)
    run(batches, WriteToTFRecordBatched(tmp_path / "x", destination="split"))
    assert {name: decoded(records) for name, records in shards(tmp_path).items()} == {
        f"{split}/x-00000-of-00001": [row for row in ROWS if row["split"] == split]
        for split in ("eval", "train")
    }


def test_rows_of_a_table_are_rejected_one_by_one(tmp_path):
    rows = [
        {"to": "a", "v": [1]},
        {"to": "a", "v": [None]},
        {"to": None, "v": [3]},
        {"to": "a", "v": []},
    ]
    sink = WriteToTFRecordBatched(tmp_path / "x", destination="to").with_exception_handling()
    with pipeline() as p:
        _, rejected = p | beam.Create([pa.Table.from_pylist(rows)]) | sink
        assert_that(rejected | beam.Keys(), equal_to(rows[1:3]))
    assert len(everything(tmp_path)) == 2


def test_tables_with_different_schemas_fail_before_the_commit(tmp_path):
    with pytest.raises(Exception, match=r"differ in their schemas.* 'a' of (int64|double), where"):
        tables = [pa.table({"same": [0], "a": [value]}) for value in (1, 1.5)]
        run(tables, WriteToTFRecordBatched(tmp_path / "x"))
    assert not list(tmp_path.iterdir())


def test_a_strict_reader_refuses_features_outside_its_schema(tmp_path):
    run([pa.table({"a": [1], "b": [2]})], WriteToTFRecordBatched(tmp_path / "x"))
    schema = pa.schema({"a": pa.int64()})
    with pytest.raises(Exception, match="'b' is not in the schema"), pipeline() as p:
        p | ReadFromTFRecordBatched(tmp_path, schema, strict=True)
    with pytest.raises(ValueError, match="columns= skips them"):
        ReadFromTFRecordBatched(tmp_path, schema, columns=["a"], strict=True)


def test_one_pipeline_cannot_write_one_name_twice(tmp_path):
    records = pipeline() | beam.Create([b"a"])
    records | "First" >> WriteToTFRecord(tmp_path / "x")
    records | "Other" >> WriteToTFRecord(tmp_path / "x", file_name_suffix=".gz")
    with pytest.raises(ValueError, match="already writes"):
        records | "Again" >> WriteToTFRecord(f"{tmp_path}/./x", num_shards=2)


def test_a_schema_in_place_of_a_coder_is_refused_early(tmp_path):
    with pytest.raises(TypeError, match=r"ExampleProtoCoder\(schema\)"):
        pipeline() | beam.Create([{}]) | WriteToTFRecord(tmp_path / "x", {})
    with pytest.raises(TypeError, match=r"ExampleProtoCoder\(schema\)"):
        ReadFromTFRecord(tmp_path, "schema.pbtxt", validate=False)


class Sale(NamedTuple):
    shop: str
    amount: int


def test_a_named_tuple_schema_gives_a_beam_schema(tmp_path):
    coder = ExampleProtoCoder(Sale)
    run([Sale("a", 1), Sale("a", 2), Sale("b", 5)], WriteToTFRecord(tmp_path / "x", coder))
    with pipeline() as p:
        sales = p | ReadFromTFRecord(tmp_path, coder)
        totals = (
            sales
            | beam.Select("shop", "amount")
            | beam.GroupBy("shop").aggregate_field("amount", sum, "total")
        )
        assert_that(totals | beam.Map(tuple), equal_to([("a", 3), ("b", 5)]))
        doubled = to_pcollection(to_dataframe(sales).amount * 2)
        assert_that(doubled, equal_to([2, 4, 10]), label="frame")


def test_our_coder_works_in_beams_own_transforms(tmp_path):
    run(ROWS, beam.io.WriteToTFRecord(f"{tmp_path}/x", CODER))
    with pipeline() as p:
        assert_that(p | beam.io.ReadFromTFRecord(f"{tmp_path}/x*", CODER), equal_to(ROWS))


@pytest.mark.parametrize("runner", RUNNERS)
@pytest.mark.parametrize("inferred", [False, True])
def test_a_wide_schema_gets_larger_tables_and_still_exact_offsets(tmp_path, runner, inferred):
    coder = ExampleProtoCoder({f"feature {n}": FixedLenFeature([], int) for n in range(2000)})
    record = coder.encode(dict.fromkeys(coder.schema.specs, 1))
    write(tmp_path / "a", [record] * 90 + [b"\xff"] + [record] * 10)
    with pipeline(runner) as p:
        source = ReadFromTFRecordBatched(tmp_path, None if inferred else coder.schema)
        tables, damage = p | source.with_exception_handling()
        assert_that(tables | beam.Map(len), equal_to([100]))
        offsets = damage | beam.Map(lambda one: one.offset)
        assert_that(offsets, equal_to([90 * (len(record) + 16)]), label="damage")

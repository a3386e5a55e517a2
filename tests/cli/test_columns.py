"""--columns, --type and --schema, alone and together, on the way there and back."""

import datetime
import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import beam_tfrecord as bt
from tests.cli.files import column, features, parquet, rows, write, write_records

USER = {"user": {"id": 1, "email": "a@b.c", "visits": [{"at": 5, "ip": "x"}]}, "y": 2}


def lines(name, *objects):
    return write(name, "".join(json.dumps(one) + "\n" for one in objects))


def exported(name):
    return list(map(json.loads, Path(name).read_text().splitlines()))


@pytest.mark.parametrize("kind", ["jsonl", "parquet"])
def test_a_nested_name_keeps_that_field_alone(kind):
    path = lines("a", USER) if kind == "jsonl" else parquet("a", pa.Table.from_pylist([USER]))
    assert rows(path, columns=["user.id", "y"]) == [{"user.id": 1, "y": 2}]
    assert rows(path, columns=["user.visits.at"]) == [{"user.visits.at": 5}]
    assert rows(path, columns=["user.visits"])[0].keys() == {"user.visits.at", "user.visits.ip"}
    assert len(rows(path, columns=["user.id", "user"])[0]) == 4
    with pytest.raises(ValueError, match=r"no column 'user\.nope': it has .*'user\.id'"):
        rows(path, columns=["user.nope"])


def test_a_nested_field_takes_a_type(fails):
    lines("a.jsonl", {"o": {"amount": 20000001, "n": 1}}, {"o": {"amount": 1.5, "n": 2}})
    assert "--type COLUMN=float" in fails("convert", "a.jsonl", "o")
    assert column("o.amount", "a.jsonl", types={"o.amount": "float"}) == [20000000.0, 1.5]


def test_an_optional_key_in_a_list_of_objects_can_be_left_out(fails):
    lines("a.jsonl", {"turns": [{"text": "a"}, {"text": "b", "weight": 0}]})
    assert "only some of its objects have a key" in fails("convert", "a.jsonl", "o")
    assert rows("a.jsonl", columns=["turns.text"]) == [{"turns.text": [b"a", b"b"]}]


@pytest.mark.parametrize("columns", [None, ["ID", "z"]])
def test_parquet_files_may_differ_in_letter_case_and_in_categories(columns):
    parquet("in/a.parquet", {"ID": [1], "z": pa.array(["x"]).dictionary_encode()})
    parquet("in/b.parquet", {"id": [2], "z": ["y"]})
    assert rows("in", columns=columns) == [{"ID": 1, "z": b"x"}, {"ID": 2, "z": b"y"}]


@pytest.mark.parametrize(
    ("name", "text"), [("a.csv", "T,t\n1,2\n"), ("a.jsonl", '{"T":1}\n{"T":1,"t":2}')]
)
def test_an_exact_name_leaves_its_twin_in_another_case_alone(name, text):
    assert rows(write(name, text), types={"t": "text"})[-1] == {"T": 1, "t": b"2"}
    files = bt.TabularFiles(name, columns=["t"])
    assert files.schema.names == ["t"]
    assert files.notes == ["column 'T' is left out, as the input also has 't'"]


def test_a_partition_column_takes_a_type():
    parquet("in/d=1970-01-03/n=7/a.parquet", {"v": [1]})
    assert rows("in", types={"d": "date", "n": "text"}) == [{"v": 1, "d": 2, "n": b"7"}]
    with pytest.raises(ValueError, match=r"a\.parquet: column 'd' holds '1970-01-03'"):
        rows("in", types={"d": "int"})


def test_numbers_become_dates_only_by_a_format():
    lines("a.jsonl", {"day": 19700103, "days": [1]})
    assert column("day", "a.jsonl", types={"day": "date"}, date_format="%Y%m%d") == [2]
    for path, name in [("a.jsonl", "day"), ("a.jsonl", "days"), (parquet("b", {"t": [1]}), "t")]:
        with pytest.raises(ValueError, match="could count any unit of time"):
            rows(path, types={name: "timestamp"})


@pytest.mark.parametrize("schema", ["train.csv", "schema.pbtxt"])
def test_dates_are_stored_alike_with_and_without_a_schema(succeeds, small_runs, schema):
    succeeds("convert", write("train.csv", "id,day\n1,31/01/2024\n"), "train.gz")
    write("schema.pbtxt", succeeds("schema", "train.gz", "--pbtxt"))
    write("eval.csv", "id,day\n" + "2,01/02/2024\n" * 100 + "3,28/02/2024\n")
    succeeds("convert", "eval.csv", "eval.gz", "--schema", schema)
    assert features("eval.gz")[-2:] == [
        {"id": [2], "day": [b"2024-02-01"]},
        {"id": [3], "day": [b"2024-02-28"]},
    ]
    succeeds("convert", "eval.csv", "eval.gz", "--schema", schema, "--type", "day=text")
    assert features("eval.gz")[-1]["day"] == [b"28/02/2024"]


def test_a_table_as_schema_decides_how_dates_are_stored(succeeds, fails):
    write("dates.csv", "n,d\n1,31/01/2024\n")
    write("words.csv", "n,d\n1,31/01/2024\n2,unknown\n")
    write("either.csv", "n,d\n1,01/02/2024\n")
    for schema, stored in [("dates.csv", b"2024-02-01"), ("words.csv", b"01/02/2024")]:
        succeeds("convert", "either.csv", "o.gz", "--schema", schema)
        assert features("o.gz") == [{"n": [1], "d": [stored]}]
    assert "line 3: column 'd'" in fails("convert", "words.csv", "o.gz", "--schema", "dates.csv")


def test_the_schemas_table_is_read_with_the_same_flags(succeeds):
    write("train.csv", "name,x\na,2\nb,3\nAverage,2.5\n")
    write("eval.csv", "name,x\nc,4\nAverage,4\n")
    succeeds("convert", "eval.csv", "o.gz", "--schema", "train.csv", "--skip-footer", 1)
    (row,) = features("o.gz")
    assert row == {"name": [b"c"], "x": [4]} and type(row["x"][0]) is int


def test_keys_of_the_schema_may_be_missing_from_json(run, small_runs):
    lines("train.jsonl", {"n": 1, "rare": "x", "u": {"a": 1, "b": 2}})
    lines("eval.jsonl", {"n": 2, "u": {"a": 3}})
    assert "['rare', 'u.b']" in run("convert", "eval.jsonl", "o.gz", "--schema", "train.jsonl").err
    assert features("o.gz") == [{"n": [2], "rare": None, "u.a": [3], "u.b": None}]
    lines("late.jsonl", *[{"n": 2}] * 500, {"n": 3, "RARE": "y", "u": {"b": 4}})
    assert run("convert", "late.jsonl", "o.gz", "--schema", "train.jsonl").status == 0
    assert features("o.gz")[-1] == {"n": [3], "rare": [b"y"], "u.a": None, "u.b": [4]}
    lines("flat.jsonl", *[{"n": 2}] * 500, {"n": 3, "RARE": "y"})
    flags = "--schema", "train.jsonl", "--columns", "n,rare"
    assert run("convert", "flat.jsonl", "o.gz", *flags).status == 0
    assert features("o.gz")[-1] == {"n": [3], "rare": [b"y"]}


def test_partition_columns_alone_keep_the_rows():
    write("in/month=1/a.csv", "a,b\n1,2\n3,4\n")
    assert rows("in", columns=["month"]) == [{"month": 1}] * 2


def test_maps_and_nested_keys_take_types():
    entries = pa.array([[("k", 16777217.0)]], pa.map_(pa.string(), pa.float64()))
    parquet("a", {"m": entries})
    assert rows("a", types={"m.value": "int"}) == [{"m.key": b"k", "m.value": 16777217}]
    assert rows("a", columns=["m.key"]) == [{"m.key": b"k"}]
    lines("b", {"u": {"id": 1, "x": 1.50}}, {"u": {"id": 2, "x": "s"}})
    assert column("u.x", "b", types={"u.x": "text"}) == [b"1.5", b"s"]
    assert rows("b", columns=["u.id"], types={"u.x": "text"}) == [{"u.id": 1}, {"u.id": 2}]


def test_a_nested_twin_in_another_case_is_pointed_out():
    files = bt.TabularFiles(lines("a", {"u": {"id": 1}}, {"u": {"ID": 2}}), columns=["u.id"])
    assert files.notes == ["column 'u.ID' is left out, as the input also has 'u.id'"]


@pytest.mark.parametrize("clean", [True, False])
@pytest.mark.parametrize(
    ("name", "text", "flags"),
    [
        ("a.csv", "x,2.5\n", "--names ä,b"),
        ("a.csv", "ä;b\nx;2.5\n", "--delimiter ;"),
        ("a.csv", "ä~b\nx~2.5\n", "--delimiter ~"),
        ("a.csv", "Title\nä,b\nx,2.5\n", "--skip-rows 1"),
        ("a.csv", "ä,b\nx,2.5\n".encode("cp1252"), "--encoding cp1252"),
        ("a.csv", "ä\tb\nx\t2,5\n", "--decimal ,"),
        ("a.jsonl", '# export\n{"ä": "x", "b": 2.5}\n', "--skip-rows 1"),
    ],
)
def test_the_schemas_table_takes_the_flags_that_it_needs(succeeds, name, text, flags, clean):
    schema = write("clean.csv", "ä,b\ny,1.5\nz,3\n") if clean else name
    succeeds("convert", write(name, text), "o.gz", "--schema", schema, *flags.split())
    assert features("o.gz") == [{"ä": [b"x"], "b": [2.5]}]


def test_pairs_drop_no_feature_unasked(succeeds, fails):
    succeeds("convert", lines("a.jsonl", {"key": "k", "value": "v", "label": 1}), "a.gz")
    pairs = "convert", "a.gz", "b.seq", "--records", "pair"
    assert "feature 'label' is not in the schema" in fails(*pairs)
    succeeds(*pairs, "--columns", "key,value")
    assert list(bt.SequenceFileReader("b.seq")) == [(b"k", b"v")]
    assert "pass --records pair" in fails("convert", "a.gz", "c.seq", "--key-class", "Text")


@pytest.mark.parametrize(
    ("name", "text", "flags", "back"),
    [
        ("a.csv", "ID,Price,x\n1,1.5,0\n", "--columns id,price", {"id": 1, "price": 1.5}),
        ("a.csv", "n,d\n1,01/02/2024\n", "--date-format %d/%m/%Y", {"n": 1, "d": "2024-02-01"}),
        ("a.jsonl", '{"m":"x"}\n{"m":1}\n', "--type m=text", {"m": "1"}),
        ("a.jsonl", json.dumps(USER), "--columns user.id", {"user": {"id": 1}}),
        (
            "a.jsonl",
            '{"b":"x"}\n{"b":{"base64":"/w=="}}',
            "--type b=bytes",
            {"b": {"base64": "/w=="}},
        ),
    ],
)
def test_the_same_flags_lead_back(succeeds, name, text, flags, back):
    succeeds("convert", write(name, text), "a.gz", *flags.split())
    succeeds("convert", "a.gz", "back.jsonl", "--schema", name, *flags.split())
    assert exported("back.jsonl")[-1] == back


def test_exported_bytes_come_back_as_bytes(fails):
    lines("a.jsonl", {"b": "x", "c": ["y"]}, {"b": {"base64": "/w=="}, "c": [{"base64": "AA=="}]})
    assert "--type b=bytes" in fails("convert", "a.jsonl", "o")
    found = rows("a.jsonl", types={"b": "bytes", "c": "bytes"})
    assert found == [{"b": b"x", "c": b"y"}, {"b": b"\xff", "c": b"\0"}]
    (note,) = bt.TabularFiles(lines("b.jsonl", {"b": {"base64": "/w=="}})).notes
    assert "--type b=bytes" in note
    parquet("schema", {"b": [b""]})
    assert "--type COLUMN=bytes" in fails("convert", "b.jsonl", "o", "--schema", "schema")


def test_the_way_back_drops_and_blanks_no_feature(succeeds, fails):
    succeeds("convert", write("a.csv", "ID,x\n1,2\n"), "a.gz", "--columns", "id,x")
    back = "convert", "a.gz", "back.jsonl", "--schema", "a.csv"
    assert "feature 'id' is not in the schema" in fails(*back)
    assert "they spell it 'id'" in fails(*back, "--columns", "ID")
    succeeds(*back, "--columns", "x")
    assert exported("back.jsonl") == [{"x": 2}]


def test_a_time_in_another_unit_is_never_exported_as_a_placeholder(succeeds, fails):
    parquet("a.parquet", {"t": pa.array([datetime.datetime(2024, 1, 1)], pa.timestamp("ms"))})
    succeeds("convert", "a.parquet", "a.gz", "--type", "t=timestamp")
    back = "convert", "a.gz", "back.jsonl", "--schema", "a.parquet"
    assert "Check the schema's unit" in fails(*back)
    succeeds(*back, "--type", "t=timestamp")
    assert exported("back.jsonl") == [{"t": "2024-01-01 00:00:00.000000"}]


def test_categories_do_not_claim_an_order_that_they_lost(succeeds):
    sizes = pa.DictionaryArray.from_arrays([1, 0], ["small", "large"], ordered=True)
    succeeds("convert", parquet("a.parquet", {"size": sizes}), "a.gz")
    succeeds("convert", "a.gz", "back.parquet", "--schema", "a.parquet")
    back = pq.read_table("back.parquet")["size"]
    assert back.to_pylist() == ["large", "small"] and not back.type.ordered


def test_context_features_of_sequence_examples_take_a_type(succeeds):
    coder = bt.SequenceExampleProtoCoder(
        {"id": bt.FixedLenFeature([], str)}, {"steps": bt.VarLenFeature(int)}
    )
    write_records("a", [coder.encode({"id": "x", "steps": [[1]]})])
    succeeds("convert", "a", "o.jsonl", "--columns", "id", "--type", "id=text")
    assert exported("o.jsonl") == [{"id": "x"}]


def test_a_feature_of_two_kinds_matters_only_if_it_is_chosen(succeeds, fails):
    def record(odd):
        schema = {"id": bt.FixedLenFeature([], int), "odd": bt.FixedLenFeature([], type(odd))}
        return bt.ExampleProtoCoder(schema).encode({"id": 1, "odd": odd})

    write_records("a", [record(1), record("x")])
    succeeds("convert", "a", "o.jsonl", "--columns", "id")
    assert exported("o.jsonl") == [{"id": 1}] * 2
    assert "feature 'odd'" in fails("convert", "a", "o.jsonl", "--columns", "odd")

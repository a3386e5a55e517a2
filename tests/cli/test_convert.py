import datetime
import decimal
import glob
import gzip
import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import grpc._server
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import beam_tfrecord as bt
from tests.cli.files import features, numbered, write, write_pairs, write_records
from tests.support import CORPUS, corpus_json, needs_corpus

TABLE = pa.table(
    {
        "id": [2**62 + 1, None, 3],
        "score": [0.5, 2.0, None],
        "text": ['a"\\\n', "\x1b", "é"],
        "blob": [b"\xff", b"x", None],
        "tokens": [[1, 2], [], None],
        "user": [{"age": 1, "tags": ["a"]}] * 3,
        "day": [datetime.date(2020, 1, 2)] * 3,
        "price": [decimal.Decimal("1.50")] * 3,
    }
)


def listing():
    return sorted(os.listdir())


def test_mixed_shards_become_gzip_examples_with_no_network(succeeds, monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("opened a connection"))
    write("in/_SUCCESS", "")
    write_pairs("in/a", ("Text", "BytesWritable"), [("k", b"\xff")])
    write_pairs("in/b", ("NullWritable", "LongWritable"), [(None, 7)])
    write_records("in/c", numbered(1))
    printed = succeeds("convert", "in", "out/part")
    assert os.listdir("out") == ["part-00000-of-00001.tfrecord.gz"]
    assert gzip.decompress(Path("out/part-00000-of-00001.tfrecord.gz").read_bytes())
    assert features("out") == [{"key": [b"k"], "value": [b"\xff"]}, {"value": [7]}, {"n": [0]}]
    assert "Read 3 records from 3 files" in printed and "to 1 shard in" in printed


def test_examples_inside_are_never_wrapped_unawares(succeeds, fails):
    write("in/_SUCCESS", "")
    write_pairs("in/a", ("Text", "Text"), [("k", "v")])
    write_pairs("in/b", ("BytesWritable", "NullWritable"), [(one, None) for one in numbered(3)])
    assert "the keys of in/b are Examples already. Pass --records key" in fails(
        "convert", "in", "o"
    )
    assert listing() == ["in"]
    succeeds("convert", "in/b", "o.tfrecord", "--records", "key")
    assert list(bt.tf_record_iterator("o.tfrecord", "")) == numbered(3)


def test_an_unknown_class_matters_only_on_the_side_that_is_taken(succeeds, fails):
    write_pairs("a", (bt.CustomClass("com.example.Key"), "BytesWritable"), [(b"\1\2", b"v")])
    assert "--raw" in fails("convert", "a", "o")
    assert "not bytes or text" in fails(
        "convert", write_pairs("b", ("Text", "IntWritable"), [("k", 1)]), "o", "--records", "value"
    )
    succeeds("convert", "a", "o.gz", "--records", "value")
    assert list(bt.tf_record_iterator("o.gz")) == [b"v"]


def test_an_array_class_is_read_once_its_elements_are_named(succeeds):
    words = bt.CustomClass("com.example.Words", like=bt.ArrayOf("Text"))
    write_pairs("a", ("NullWritable", words), [(None, ["x", "y"])])
    succeeds("convert", "a", "o.gz", "--writable", "com.example.Words=Text[]")
    assert features("o.gz") == [{"value": [b"x", b"y"]}]


def test_parquet_survives_the_round_trip_through_its_own_schema(succeeds):
    pq.write_table(TABLE, "a.parquet")
    succeeds("convert", "a.parquet", "shards/")
    succeeds("convert", "shards", "back.parquet", "--schema", "a.parquet")
    assert pq.read_table("back.parquet").equals(pq.read_table("a.parquet"))
    succeeds("convert", "shards", "back.jsonl.gz", "--schema", "a.parquet")
    lines = list(map(json.loads, gzip.decompress(Path("back.jsonl.gz").read_bytes()).splitlines()))
    assert lines[0]["blob"] == {"base64": "/w=="} and lines[0]["day"] == "2020-01-02"
    for name in ("id", "score", "text", "tokens", "user"):
        assert [line[name] for line in lines] == TABLE[name].to_pylist()
    assert type(lines[1]["score"]) is float


def test_a_printed_schema_serves_for_the_next_file(succeeds):
    succeeds("convert", write("a.csv", "zip,price\n007,1.5\n008,\n"), "a.gz")
    write("schema.pbtxt", succeeds("schema", "a.gz", "--pbtxt"))
    succeeds(
        "convert", write("b.csv", "PRICE,Zip,more\n2,12,x\n"), "b.gz", "--schema", "schema.pbtxt"
    )
    assert features("b.gz") == [{"price": [2.0], "zip": [b"12"]}]
    succeeds("convert", "b.csv", "c.gz", "--schema", "schema.pbtxt", "--columns", "ZIP")
    assert features("c.gz") == [{"zip": [b"12"]}]


def test_pairs_survive_the_round_trip(succeeds):
    pairs = [("a", 1), ("b", 2**40)]
    succeeds("convert", write_pairs("a", ("Text", "LongWritable"), pairs), "a.gz")
    classes = ["--key-class", "Text", "--value-class", "LongWritable", "--compression", "snappy"]
    succeeds("convert", "a.gz", "b.seq", "--records", "pair", *classes)
    with bt.SequenceFileReader("b.seq") as reader:
        assert (list(reader), reader.header.codec) == (pairs, "snappy")


@pytest.mark.parametrize("target", ["parquet", "jsonl"])
def test_a_rerun_leaves_no_stale_shard_and_a_failure_changes_nothing(succeeds, fails, target):
    write_records("a", numbered(10))
    succeeds("convert", "a", "out/part", "--to", target, "--shards", 3)
    succeeds("convert", "a", "out/part", "--to", target, "--shard-records", 6)
    before = {path.name: path.read_bytes() for path in Path("out").iterdir()}
    assert sorted(before) == [f"part-0000{n}-of-00002.{target}" for n in range(2)]
    write("schema.pbtxt", succeeds("schema", "a", "--pbtxt"))
    write("cut", Path(write_records("long", numbered(80_000))).read_bytes()[:-1])
    assert "cut, byte" in fails(
        "convert", "cut", "out/part", "--to", target, "--schema", "schema.pbtxt"
    )
    assert {path.name: path.read_bytes() for path in Path("out").iterdir()} == before


def test_no_records_do_not_replace_a_file(succeeds, fails):
    write_records("out.tfrecord", numbered(2))
    assert "no records" in fails("convert", write("a.csv", "a,b\n"), "out.tfrecord")
    assert len(features("out.tfrecord")) == 2 and listing() == ["a.csv", "out.tfrecord"]


def test_shuffling_keeps_every_record_and_follows_the_seed(succeeds):
    write_records("a", numbered(100))
    for name in ("one.zst", "two.zst"):
        succeeds("convert", "a", name, "--shuffle", "--seed", 1, "--level", 5)
    one, two = (list(bt.tf_record_iterator(name, "zstd")) for name in ("one.zst", "two.zst"))
    assert one == two != numbered(100) and sorted(one) == sorted(numbered(100))


def test_a_type_that_changes_late_starts_the_run_again(small_runs, succeeds):
    write("a.csv", "zip,price\n" + "1,1\n" * 500 + "007,0.5\n")
    assert "zip text, price float" in succeeds("convert", "a.csv", "out/")
    assert features("out") == [{"zip": [b"1"], "price": [1.0]}] * 500 + [
        {"zip": [b"007"], "price": [0.5]}
    ]
    assert len(os.listdir("out")) == 1


def test_a_late_number_that_reads_two_ways_is_not_guessed(small_runs, fails):
    write("a.csv", "id;count\n" + "1;1\n" * 500 + "2;12.000\n")
    assert "'12.000', which can be read in two ways" in fails("convert", "a.csv", "out")


def test_dead_letters_take_a_record_that_is_no_example(succeeds):
    write_records("a", [*numbered(2), b"\xff"])
    assert "1 dead letter" in succeeds("convert", "a", "a.jsonl", "--dead-letters", "bad")
    assert Path("a.jsonl").read_text() == '{"n":0}\n{"n":1}\n'


def test_a_failed_run_with_dead_letters_leaves_nothing(fails, monkeypatch):
    def failing(_):
        raise OSError("injected")

    write_records("a", numbered(2))
    monkeypatch.setattr(os, "fsync", failing)
    assert "injected" in fails("convert", "a", "out", "--dead-letters", "bad")
    assert listing() == ["a"]


def test_wide_examples_are_exported_in_large_tables(succeeds, monkeypatch):
    coder = bt.ExampleProtoCoder({f"feature {n}": bt.FixedLenFeature([], int) for n in range(2000)})
    write_records("a", [coder.encode(dict.fromkeys(coder.schema.specs, 1))] * 100)
    sizes, decode = [], bt.ExampleProtoCoder.decode_batch
    monkeypatch.setattr(
        bt.ExampleProtoCoder,
        "decode_batch",
        lambda self, records: sizes.append(len(records)) or decode(self, records),
    )
    succeeds("convert", "a", "a.parquet")
    assert os.path.getsize("a") > 4 << 20 and set(sizes) == {100}


def test_one_named_file_is_one_file_under_beams_own_worker_flags(succeeds):
    for n in range(8):
        write_records(write(f"in/{n}", b""), [b"%d" % n])
    flags = ["--direct_num_workers=2", "--direct_running_mode=multi_threading"]
    succeeds("convert", "in", "out.tfrecord", *flags)
    assert sorted(bt.tf_record_iterator("out.tfrecord")) == [b"%d" % n for n in range(8)]


IN_THE_BACKGROUND = """
import signal, sys
from beam_tfrecord.cli.main import main
signal.signal(signal.SIGINT, signal.SIG_IGN)
sys.executable = sys.argv[1]
sys.exit(main(sys.argv[2:]))
"""


def test_workers_start_from_a_path_with_spaces_and_their_death_ends_even_a_background_job():
    python = Path(write("my env/python", "#!/bin/sh\nexit 9\n")).absolute()
    python.chmod(0o755)
    arguments = ["convert", write("a.csv", "a,b\n1,2\n"), "out", "--workers", "2"]
    command = [sys.executable, "-c", IN_THE_BACKGROUND, python, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 1
    assert "exited with return code 9. Memory may be short" in done.stderr


def test_dead_letters_list_this_runs_damage_only(succeeds):
    data = Path(write_records("a", [b"one", b"two", b"six"])).read_bytes()
    write("damaged", data.replace(b"two", b"twa"))
    assert "1 dead letter" in succeeds("convert", "damaged", "o", "--dead-letters", "bad.jsonl")
    letter = json.loads(Path("bad.jsonl").read_text())
    assert (letter["path"], letter["offset"], letter["length"]) == ("damaged", 19, 19)
    assert list(bt.tf_record_iterator("o-*")) == [b"one", b"six"]
    succeeds("convert", "a", "o", "--dead-letters", "bad.jsonl")
    assert Path("bad.jsonl").read_text() == ""


def test_dead_letters_do_not_turn_a_wholly_bad_input_into_success(fails):
    write("a.csv", "n,v\n1,x\n2,y\n")
    assert "no record" in fails("convert", "a.csv", "o", "--type", "v=int", "--dead-letters", "bad")
    assert listing() == ["a.csv", "bad"]


@pytest.mark.parametrize(
    "arguments",
    [
        ["data", "data/part"],
        ["data/*", "data/"],
        ["link", "./data/../data/part"],
        ["data", "link/part-00000-of-00001.tfrecord.gz"],
        ["data", "out", "--dead-letters", "data/part-00000-of-00001.tfrecord.gz"],
    ],
)
def test_the_input_is_never_written_over(fails, arguments):
    write_records(write("data/part-00000-of-00001.tfrecord.gz", b""), numbered(2))
    os.symlink("data", "link")
    assert "is part of the input" in fails("convert", *arguments)
    assert len(features("data")) == 2


@pytest.mark.parametrize(
    ("files", "pattern"),
    [
        ([f"d/t-0000{n}-of-00003.tfrecord.gz" for n in range(3)], "d/*"),
        (["part-9.tfrecord", "part-10.tfrecord"], "*"),
        (["test.tfrecord", "train.tfrecord", "valid.tfrecord"], "*.tfrecord"),
        ([f"{split}/part-00000-of-00001.tfrecord.gz" for split in "abc"], "*/"),
        ([f"s/{split}/part-00000-of-00001.tfrecord.gz" for split in ("eval", "train")], "s/*"),
        (["g/eval.tfrecord", "g/train.tfrecord"], "g/*"),
        (["eval/data.tfrecord", "train/data.tfrecord"], "*/data.tfrecord"),
        (["a.tfrecord", "b.tfrecord.gz", "c.tfrecord"], "*"),
    ],
)
def test_a_shell_glob_with_no_output_after_it_costs_no_shard(fails, files, pattern):
    for name in files:
        write_records(write(name, b""), numbered(2))
    assert "OUTPUT seems to be missing" in fails("convert", *sorted(glob.glob(pattern)))
    assert [len(features(name)) for name in files] == [2] * len(files)


def test_a_merge_can_be_repeated(succeeds):
    inputs = [write_records(name, numbered(2)) for name in ("a.tfrecord", "b.tfrecord")]
    for _ in range(2):
        succeeds("convert", *inputs, "all.tfrecord")
    assert len(features("all.tfrecord")) == 4
    succeeds("convert", "all.tfrecord", "b.tfrecord")
    succeeds("convert", "a.tfrecord", "all.tfrecord", "--overwrite")
    assert (len(features("all.tfrecord")), len(features("b.tfrecord"))) == (2, 4)


def test_dead_letters_replace_only_earlier_ones(succeeds, fails):
    for name in ("a.csv", "b.csv"):
        write(name, "n,v\n1,2\n3\n")
    assert "a.csv holds other data" in fails("convert", "--dead-letters", "a.csv", "b.csv", "o")
    for _ in range(2):
        succeeds("convert", "--dead-letters", "bad", "a.csv", "b.csv", "o")
    assert len(Path("bad").read_text().splitlines()) == len(features("o-*")) == 2


@pytest.mark.parametrize(
    "arguments",
    [
        "a back.jsonl --schema s.jsonl --dead-letters s.jsonl",
        "a s.jsonl --schema s.jsonl",
        "a out/part --dead-letters ./out/part-00000-of-00001.tfrecord.gz",
    ],
)
def test_neither_the_schema_nor_a_shard_is_written_over(fails, arguments):
    write_records("a", numbered(1))
    write("s.jsonl", '{"n": 7}\n')
    assert "Write elsewhere" in fails("convert", *arguments.split())
    assert listing() == ["a", "s.jsonl"] and Path("s.jsonl").read_text() == '{"n": 7}\n'


def test_shards_that_a_rerun_leaves_are_pointed_out(run):
    write_records("out.tfrecord", numbered(4))
    assert run("convert", "out.tfrecord", "out", "--shards", 2).err == ""
    assert run("convert", "out.tfrecord", "out.jsonl").err == ""
    note = run("convert", "out.tfrecord", "out", "--compression", "zstd").err
    assert "did not replace out-00000-of-00002.tfrecord.gz and 1 more" in note


def test_a_pipe_is_refused_by_name(fails):
    ends = os.pipe()
    assert f"/dev/fd/{ends[0]}: a pipe cannot be read" in fails("count", f"/dev/fd/{ends[0]}")
    for end in ends:
        os.close(end)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("nothing o", "No files found"),
        ("a.csv o --shufle", "neither convert nor Beam knows --shufle"),
        ("a.csv o --shards 0", "expected a whole number from 1"),
        ("a.csv o --shards 2 --shard-size 1M", "cannot be combined"),
        ("a.csv o --type v=blob", "'blob' is not a type"),
        ("a.csv o --type w=int", "no column 'w': it has 'n', 'v'"),
        ("a.csv o --columns w", "no column 'w'"),
        ("a.csv o --level 12", "must be -1 to 9"),
        ("a.csv o.parquet", "CSV converts to TFRecord only"),
        ("a.csv o.gz --compression zstd", "does not fit"),
        ("a.csv a.tfrecord o", "a.csv is CSV, and a.tfrecord is not"),
        ("a.tfrecord o.csv", "does not write CSV"),
        ("a.tfrecord o --columns n", "--columns has no effect"),
        ("a.npy o", "a.npy, byte 0"),
        ("a.csv a.npy/o", "a.npy"),
    ],
)
def test_a_mistake_gets_one_line_and_no_output(fails, arguments, message):
    write("a.csv", "n,v\n1,2\n")
    write("a.npy", b"\x93NUMPY\x01\x00v\x00{'descr': '<i8'}")
    write_records("a.tfrecord", numbered(1))
    assert message in fails("convert", *arguments.split())
    assert len(listing()) == 3


def test_ctrl_c_inside_the_pipeline_ends_the_run_and_leaves_nothing(run, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(bt.TabularFiles, "examples", interrupted)
    assert run("convert", write("a.csv", "a,b\n1,2\n"), "out") == (130, "", "")
    assert listing() == ["a.csv"]


def test_progress_shows_on_a_terminal_only(run, monkeypatch):
    write_records("a", numbered(5))
    assert run("convert", "a", "o").err == ""
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert "5 records read" in run("convert", "a", "o").err


def test_workers_share_the_files_on_loopback_and_fail_in_one_line(succeeds, fails, monkeypatch):
    asked, bind = [], grpc._server._Server.add_insecure_port
    monkeypatch.setattr(
        grpc._server._Server,
        "add_insecure_port",
        lambda server, address: asked.append(address) or bind(server, address),
    )
    for n in range(4):
        write(f"in/{n}.csv", f"n,v\n{n},x\n")
    assert "to 2 shards" in succeeds("convert", "in", "out/", "--workers", 2)
    assert sorted(row["n"] for row in features("out")) == [[0], [1], [2], [3]]
    assert set(asked) == {"localhost:0"}
    error = fails("convert", "in/0.csv", "out/", "--workers", 2, "--type", "v=int")
    assert error.startswith("beam-tfrecord: in/0.csv, line 2: column 'v' holds 'x'")


@needs_corpus
def test_the_corpus_converts_with_the_counts_of_its_manifests(succeeds):
    plain = ("Text", "BytesWritable")
    files = {
        CORPUS / "sequencefile" / one["file"]: one["records"]
        for one in corpus_json("sequencefile/manifest.json")["files"]
        if "records" in one
        and one["key_class"].endswith(plain)
        and one["value_class"].endswith(plain)
    }
    for one in corpus_json("public/manifest.json")["files"]:
        if one["format"] == "tfrecord":
            files[CORPUS / "public" / one["file"]] = one["records"]
    assert len(files) > 40
    succeeds("convert", *files, "out/", "--records", "pair")
    assert int(succeeds("count", "out")) == sum(files.values())

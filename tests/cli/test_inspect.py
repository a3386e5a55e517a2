import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import beam_tfrecord as bt
from tests.cli.files import numbered, write, write_pairs, write_records

CODER = bt.ExampleProtoCoder(
    {
        "id": bt.FixedLenFeature([], int),
        "pair": bt.FixedLenFeature([2], float),
        "text": bt.FixedLenFeature([], bytes, optional=True),
        "tokens": bt.VarLenFeature(int),
    }
)
ROWS = [
    {"id": 1, "pair": [0.1, 2], "text": b"\x89PNG" * 50, "tokens": list(range(20))},
    {"id": 2, "pair": [1, 2], "text": None, "tokens": []},
]
COMMAND = [sys.executable, "-m", "beam_tfrecord"]


@pytest.fixture
def examples():
    return write_records("a.gz", map(CODER.encode, ROWS))


def test_head_summarises_long_and_binary_values_unless_asked(succeeds, examples):
    header, first, second = succeeds("head", examples).splitlines()
    assert header.split() == ["id", "pair", "text", "tokens"]
    assert "[0.1, 2.0]" in first and "<200 bytes: 89504e47" in first and "<20 values>" in first
    assert second.split() == ["2", "[1.0,", "2.0]", "null", "[]"]
    full = json.loads(succeeds("head", examples, "-n", 1, "--json", "--full"))
    assert full["tokens"] == list(range(20)) and full["text"][0]["base64"].startswith("iVBOR")


def test_head_lists_features_downwards_where_a_table_is_too_wide(succeeds, examples, monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    assert succeeds("head", examples).splitlines()[:2] == ["record 1", "  id      1"]


def test_head_shows_other_records_and_pairs(succeeds):
    write_records("plain", [b"hello"])
    write_pairs("pairs", ("LongWritable", bt.CustomClass("com.example.X")), [(7, b"\xff")])
    write_pairs("inside", ("NullWritable", "BytesWritable"), [(None, numbered(1)[0])])
    lines = succeeds("head", "plain", "pairs", "inside", "--json").splitlines()
    assert list(map(json.loads, lines)) == [
        {"record": "hello"},
        {"key": 7, "value": "<1 bytes: ff>"},
        {"n": [0]},
    ]


@pytest.mark.parametrize("command", ["head", "head --json", "schema", "schema --pbtxt", "verify"])
def test_control_characters_do_not_reach_the_terminal(run, command):
    nasty = "\x1b[2J\x9b\x7f\u202e"
    coder = bt.ExampleProtoCoder({nasty: bt.FixedLenFeature([], str)})
    data = Path(write_records("a", [coder.encode({nasty: nasty})])).read_bytes()
    done = run(*command.split(), write(nasty, data[:-1] if command == "verify" else data))
    assert "[2J" in done.out and done.out.replace("\n", "").isprintable()


def test_count_adds_up_both_formats(succeeds, examples):
    write_pairs("b.seq", ("Text", "Text"), [("k", "v")] * 3)
    assert succeeds("count", "*") == "5\n"
    assert succeeds("count", "*", "--by-file") == "2\ta.gz\n3\tb.seq\n5\ttotal\n"


def test_schema_gives_kind_shape_and_presence(succeeds, examples):
    assert [line.split() for line in succeeds("schema", examples).splitlines()[1:5]] == [
        ["id", "int64", "scalar", "100%"],
        ["pair", "float", "[2]", "100%"],
        ["text", "bytes", "scalar", "50.0%"],
        ["tokens", "int64", "[0..20]", "100%"],
    ]
    write("schema.pbtxt", succeeds("schema", examples, "--pbtxt"))
    assert bt.ExampleProtoCoder("schema.pbtxt").decode(CODER.encode(ROWS[1]))["pair"] == [1, 2]


def test_verify_lists_damage_and_salvages_the_rest(run, succeeds, fails):
    data = Path(write_records("a", [b"one", b"two", b"six", b"ten"])).read_bytes()
    assert "4 sound records, no damage" in succeeds("verify", "a")
    done = run("verify", write("b", data.replace(b"two", b"twa")[:-1]), "--salvage", "saved.gz")
    assert done.status == 1
    assert [line.split(":")[0] for line in done.out.splitlines()[:2]] == [
        "b, bytes 19 to 38",
        "b, bytes 57 to 75",
    ]
    assert list(bt.tf_record_iterator("saved.gz", "GZIP")) == [b"one", b"six"]
    assert "./b exists" in fails("verify", "b", "--salvage", "./b")
    assert "saved.gz exists" in fails("verify", "--salvage", "saved.gz", "b")


def test_verify_checks_the_gzip_trailer(run, examples):
    data = bytearray(Path(examples).read_bytes())
    data[-6] ^= 1
    assert run("verify", write("b.gz", bytes(data))).status == 1


def test_a_salvaged_sequencefile_keeps_its_header(run):
    pairs = [(n, "x" * 1000) for n in range(300)]
    write_pairs("a", ("IntWritable", "Text"), pairs, compression="none", metadata={"m": "1"})
    assert run("verify", write("b", Path("a").read_bytes()[:-1]), "--salvage", "c").status == 1
    with bt.SequenceFileReader("c") as reader:
        assert (list(reader), reader.header.metadata) == (pairs[:-1], {"m": "1"})


@pytest.mark.parametrize("command", ["head", "count", "schema"])
def test_errors_are_one_line(fails, command):
    assert "No files found" in fails(command, "nothing")
    assert "looks like CSV" in fails(command, write("a.csv", "a,b\n1,2\n" * 9))
    assert "cut, byte" in fails(
        command, write("cut", Path(write_records("a", numbered(2))).read_bytes()[:-1])
    )


@pytest.mark.parametrize("command", ["head", "count", "schema", "verify"])
def test_looking_at_a_file_imports_nothing_heavy(examples, command):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], command, examples],
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {line.split()[-1].partition(".")[0] for line in done.stderr.splitlines()}
    assert "beam_tfrecord" in imported
    assert not imported & {"apache_beam", "pyarrow", "numpy", "tensorflow"}


def test_a_closed_pipe_is_quiet(examples):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*COMMAND, "head", examples], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")

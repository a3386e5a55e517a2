import json
from datetime import date
from pathlib import Path

import numpy as np
import pytest
from apache_beam.typehints.schemas import typing_from_runner_api, typing_to_runner_api
from apache_beam.yaml import main as yaml_main

import beam_tfrecord as bt
from pipelines import make_sample_input
from tests.cli.files import features, numbered, write, write_pairs, write_records

PACKAGE = Path(bt.__file__).parent


def run(*transforms):
    """Each transform takes the one before it, unless it names its input."""
    steps = [
        {"name": f"T{n}", **({"input": f"T{n - 1}"} if n else {}), **one}
        for n, one in enumerate(transforms)
    ]
    spec = {
        "pipeline": {"transforms": steps},
        "providers": [{"include": f"{PACKAGE}/providers.yaml"}],
    }
    yaml_main.run([f"--yaml_pipeline={json.dumps(spec)}", "--runner=FnApiRunner"])


def step(kind, input=None, **config):
    return {"type": kind, "config": config, **({"input": input} if input else {})}


def mapped(input=None, **fields):
    typed = {
        name: {"expression": text, "output_type": kind} for name, (text, kind) in fields.items()
    }
    return step("MapToFields", input, language="python", fields=typed)


def test_the_example_converts_the_sample_shards():
    make_sample_input.main(["in", "--records", "5"])
    yaml_main.run(
        [
            f"--yaml_pipeline_file={PACKAGE.parent}/pipelines/sequencefile_to_tfrecord.yaml",
            '--jinja_variables={"input": "in/*.seq", "output": "out"}',
            "--runner=FnApiRunner",
        ]
    )
    pairs = bt.SequenceFileReader("in/*.seq")
    assert features("out") == [{"key": [key.encode()], "value": [value]} for key, value in pairs]


def test_examples_arrive_as_typed_rows_and_keep_their_names_on_request():
    coder = bt.ExampleProtoCoder(
        {
            "image/name": bt.FixedLenFeature([], str),
            "ids": bt.VarLenFeature(int),
            "score": bt.FixedLenFeature([], float, optional=True),
        }
    )
    rows = [
        {"image/name": name, "ids": ids, "score": score}
        for name, ids, score in [("a", [1, 2], 0.5), ("b", [], None), ("c", [3], 1.0)]
    ]
    write_records("a", map(coder.encode, rows))
    run(
        step("ReadExamples", path="a", types={"image/name": "text"}),
        step("Filter", language="python", keep="image_name != 'c'"),
        step("WriteExamples", path="out/part", feature_names={"image_name": "image/name"}),
    )
    assert list(map(coder.decode, bt.tf_record_iterator("out", "GZIP"))) == rows[:2]


def test_times_and_names_in_any_script_pass_through_and_a_field_is_a_destination():
    row = {"名前": 1, "住所": 19_723, "größe": [1_704_067_200_000_001, 5]}
    schema = {name: bt.FixedLenFeature(np.shape(value), int) for name, value in row.items()}
    write_records("a", [bt.ExampleProtoCoder(schema).encode(row)])
    types = {"größe": "instant"}
    if typing_from_runner_api(typing_to_runner_api(date)) is date:  # Older Beams have no dates.
        types["住所"] = "date"
    run(
        step("ReadExamples", path="a", types=types),
        step("Filter", language="python", keep="größe[1].micros == 5"),
        step("WriteExamples", path="out/part", destination="名前"),
    )
    assert features("out/1") == features("a")


def test_the_schema_comes_from_a_sample_and_what_does_not_fit_it_is_set_aside(monkeypatch):
    monkeypatch.setattr("beam_tfrecord.transforms.sampling._SAMPLE_FILES", 1)
    rare = bt.ExampleProtoCoder({"rare": bt.FixedLenFeature([], int)}).encode({"rare": 1})
    write_records(write("in/a", b""), [*numbered(2), b"\xff"])
    write_records("in/b", [rare])
    run(
        step("ReadExamples", path="in", error_handling={"output": "bad"}),
        step("WriteExamples", path="good/part"),
        mapped("T0.bad", path=("element.path", "string"), why=("msg", "string")),
        step("WriteExamples", path="bad/part"),
    )
    assert features("good") == [{"n": [0]}, {"n": [1]}]
    causes = {row["path"][0]: row["why"][0] for row in features("bad")}
    assert causes.keys() == {b"in/a", b"in/b"} and b"'rare'" in causes[b"in/b"]


def test_pairs_keep_their_types_and_damage_goes_to_the_error_output():
    write_pairs("a", ("LongWritable", "Text"), [(1, "one"), (2, "two")], compression="none")
    write("cut", Path("a").read_bytes()[:-1])
    run(
        step("ReadSequenceFile", path="cut", error_handling={"output": "bad"}),
        step("WriteSequenceFile", path="good/part", codec="zstd"),
        mapped("T0.bad", key=("element.path", "string"), value=("msg", "string")),
        step("WriteSequenceFile", path="bad/part"),
    )
    assert list(bt.SequenceFileReader("good")) == [(1, "one")]
    ((path, message),) = bt.SequenceFileReader("bad")
    assert path == "cut" and "truncated" in message


def test_rows_that_do_not_encode_go_to_the_error_output():
    run(
        step("Create", elements=[{"v": 0.5}, {"v": 16777217.0}]),
        step("WriteExamples", path="good/part", error_handling={"output": "bad"}),
        mapped("T1.bad", v=("int(element.v)", "integer"), why=("msg", "string")),
        step("WriteExamples", path="bad/part"),
    )
    assert features("good") == [{"v": [0.5]}]
    (bad,) = features("bad")
    assert bad["v"] == [16777217] and b"float32" in bad["why"][0]


def test_fields_that_a_pair_cannot_hold_are_refused():
    with pytest.raises(ValueError, match="fields key and value"):
        run(step("Create", elements=[{"key": 1, "more": 2}]), step("WriteSequenceFile", path="o"))

"""The coders beside pickle, Beam, TensorFlow and both implementations of protobuf."""

import importlib.util
import os
import pickle
import subprocess
import sys
from collections.abc import Sequence
from typing import NamedTuple

import apache_beam as beam
import cloudpickle
import pytest
from apache_beam.testing.util import assert_that, equal_to

from beam_tfrecord import (
    ExampleProtoCoder,
    ReadFromTFRecord,
    SequenceExampleProtoCoder,
    VarLenFeature,
    WriteToTFRecord,
    tf_record_iterator,
)
from tests.example.support import example
from tests.support import pipeline

SPECS = {"x": VarLenFeature(int)}


class Visit(NamedTuple):
    page: str
    ids: Sequence[int]


@pytest.mark.parametrize("pickler", [pickle, cloudpickle])
@pytest.mark.parametrize(
    ("coder", "row"),
    [
        (ExampleProtoCoder(SPECS), {"x": [1]}),
        (ExampleProtoCoder(SPECS, serialized=False), {"x": [1]}),
        (ExampleProtoCoder(Visit), Visit("a", [1])),
        (SequenceExampleProtoCoder({}, SPECS, serialized=False), {"x": [[1]]}),
    ],
)
def test_coders_their_methods_and_their_messages_pickle_repeatedly(pickler, coder, row):
    record = coder.encode(row)
    coder.encode_batch(coder.decode_batch([record]))
    parts = (coder, coder.encode, coder.decode, record)
    for _ in range(3):
        parts = copy, encode, decode, copied = pickler.loads(pickler.dumps(parts))
        assert copy == coder
        assert encode(row) == copied == record
        assert decode(record) == row


class PageCoder(ExampleProtoCoder):
    def encode(self, row):
        return super().encode(row._replace(page=row.page.upper()))

    def decode(self, record):
        return super().decode(record).page


def test_sinks_and_readers_call_the_methods_of_a_subclass(tmp_path):
    coder = PageCoder(Visit)
    with pipeline() as p:
        p | beam.Create([Visit("home", [1])]) | WriteToTFRecord(tmp_path / "out", coder)
    assert list(tf_record_iterator(tmp_path)) == [example(ids=[1], page=[b"HOME"])]
    with pipeline() as p:
        assert_that(p | ReadFromTFRecord(tmp_path, coder) | beam.Reshuffle(), equal_to(["HOME"]))


def test_beams_own_transforms_take_a_coder_or_its_methods(tmp_path):
    coder, rows = ExampleProtoCoder(SPECS), [{"x": [1, 2]}, {"x": None}]
    with pipeline() as p:
        mapped = p | beam.Create(rows) | beam.Map(coder.encode) | beam.Map(coder.decode)
        mapped | beam.io.WriteToTFRecord(str(tmp_path / "out"), coder=coder)
    with pipeline() as p:
        assert_that(
            p | beam.io.ReadFromTFRecord(str(tmp_path / "out*"), coder=coder), equal_to(rows)
        )


SET_UP = """
import pickle, sys
from beam_tfrecord import ExampleProtoCoder, VarLenFeature
coder = ExampleProtoCoder({"x": VarLenFeature(int)}, serialized=False)
"""
USE = """
coder = ExampleProtoCoder(coder.schema.to_tfmd(), serialized=False)
message = pickle.loads(pickle.dumps(coder.encode({"x": [1, 2]})))
assert list(message.features.feature["x"].int64_list.value) == coder.decode(message)["x"] == [1, 2]
"""
IMPORT = "import tensorflow as tf\n"
IS_THEIRS = "assert type(message) is tf.train.Example\n"


def run(code, implementation="upb"):
    environment = {**os.environ, "PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION": implementation}
    subprocess.run([sys.executable, "-c", code], env=environment, check=True)


@pytest.mark.parametrize("implementation", ["upb", "python"])
def test_messages_need_no_tensorflow(implementation):
    run(SET_UP + USE + "assert 'tensorflow' not in sys.modules", implementation)


@pytest.mark.skipif(not importlib.util.find_spec("tensorflow"), reason="TensorFlow is absent")
@pytest.mark.parametrize("implementation", ["upb", "python"])
@pytest.mark.parametrize("before", [IMPORT + SET_UP, SET_UP + USE + IMPORT], ids=["first", "last"])
def test_messages_are_tensorflows_own_once_it_is_imported(before, implementation):
    run(before + USE + IS_THEIRS, implementation)


def test_tensorflow_parses_a_sequence_example_to_the_same_values():
    tf = pytest.importorskip("tensorflow")
    context = {"id": tf.io.FixedLenFeature([], tf.int64)}
    lists = {"tokens": tf.io.RaggedFeature(tf.int64)}
    row = {"id": 7, "tokens": [[1, 2], [], [3]]}
    record = SequenceExampleProtoCoder(context, lists).encode(row)
    features, steps = tf.io.parse_single_sequence_example(record, context, lists)
    assert {"id": features["id"].numpy(), "tokens": steps["tokens"].to_list()} == row


def test_rows_need_no_heavy_import():
    run(
        SET_UP
        + """
from beam_tfrecord.example.features import parse_features
coder = ExampleProtoCoder(coder.schema)
assert parse_features(coder.encode({"x": 1})) == coder.decode(coder.encode({"x": [1]}))
assert not {"apache_beam", "pyarrow", "numpy", "google.protobuf"} & set(sys.modules)
"""
    )

"""Situations that users run into with no pipeline."""

import importlib.util
import subprocess
import sys

import pytest

OURS = """
from beam_tfrecord import ExampleProtoCoder, VarLenFeature
coder = ExampleProtoCoder({"x": VarLenFeature(int)}, serialized=False)
ours = coder.encode({"x": [1, 2]}).SerializeToString()
"""
THEIRS = """
import tensorflow as tf
theirs = tf.train.Example(features={"feature": {"x": {"int64_list": {"value": [3]}}}})
"""
EXCHANGE = """
assert coder.decode(theirs.SerializeToString()) == {"x": [3]}
parsed = tf.io.parse_single_example(ours, {"x": tf.io.FixedLenFeature([2], tf.int64)})
assert parsed["x"].numpy().tolist() == [1, 2]
"""


@pytest.mark.skipif(not importlib.util.find_spec("tensorflow"), reason="TensorFlow is absent")
@pytest.mark.parametrize("imports", [OURS + THEIRS, THEIRS + OURS], ids=["ours first", "ours last"])
def test_beside_tensorflow_each_parses_the_others_bytes(imports):
    subprocess.run([sys.executable, "-c", imports + EXCHANGE], check=True)

"""Compares batches exactly, and collects them from a pipeline."""

import pickle
import tempfile
import uuid
from pathlib import Path

import apache_beam as beam
import numpy as np

from beam_tfrecord.batching.sparse import SparseValue
from tests.support import pipeline


def described(value):
    """A plain form in which structure, dtypes, shapes and values all count."""
    if isinstance(value, np.ndarray):
        return value.dtype.name, value.shape, repr(value.tolist())
    if isinstance(value, SparseValue):
        return "sparse", *map(described, value)
    if isinstance(value, dict):
        return {key: described(child) for key, child in value.items()}
    if isinstance(value, list | tuple):
        return type(value).__name__, *map(described, value)
    return value


def assert_same(actual, expected):
    assert described(actual) == described(expected)


def objects(values):
    return np.array(values, object)


def _save(value, folder, window=beam.DoFn.WindowParam):
    (Path(folder) / uuid.uuid4().hex).write_bytes(pickle.dumps((window, value)))


def collect_windowed(build, runner="FnApiRunner", *flags):
    """Runs `build(pipeline)` and returns its elements, each with its window."""
    with tempfile.TemporaryDirectory() as folder:
        with pipeline(runner, *flags) as root:
            build(root) | beam.Map(_save, folder)
        return [pickle.loads(path.read_bytes()) for path in Path(folder).iterdir()]


def collect(build, runner="FnApiRunner", *flags):
    return [value for _, value in collect_windowed(build, runner, *flags)]


def in_order(root, elements, label="Elements"):
    """The elements in one bundle, in order, and untouched by any coder."""
    emit = beam.FlatMap(lambda _: elements).with_output_types(beam.typehints.Any)
    return root | f"{label}/Start" >> beam.Impulse() | label >> emit

"""The cases that tf.data made, through the functions and through the transforms."""

import apache_beam as beam
import numpy as np
import pytest

from beam_tfrecord.batching.functions import batch, padded_batch
from beam_tfrecord.batching.sparse import SparseValue
from beam_tfrecord.transforms.batching import Batch, PaddedBatch
from tests.batching.helpers import assert_same, collect, described, in_order
from tests.support import corpus_json, needs_corpus

CASES = corpus_json("batch/cases.json")
SOUND = [case for case in CASES if "batches" in case]
FAULTY = [case for case in CASES if "error" in case]
FUNCTIONS = {"batch": batch, "padded_batch": padded_batch}
TRANSFORMS = {"batch": Batch, "padded_batch": PaddedBatch}


def untag(value):
    match value:
        case list():
            return [untag(item) for item in value]
        case {"hex": digits}:
            return bytes.fromhex(digits)
        case {"float": name}:
            return float(name)
        case {"ndarray": items, "dtype": dtype, "shape": shape}:
            return np.array(untag(items), dtype).reshape(shape)
        case {"scalar": item, "dtype": dtype}:
            return np.dtype(dtype).type(item)
        case {"tuple": items}:
            return tuple(untag(items))
        case {"sparse": parts}:
            return SparseValue(**{name: untag(part) for name, part in parts.items()})
        case {"dict": fields}:
            return {key: untag(field) for key, field in fields.items()}
    return value


def arguments(case):
    return {name: untag(value) for name, value in case["args"].items()}


def expected_batches(case):
    """TensorFlow narrows Python floats and encodes text, and this package does neither."""

    def restore(value):
        if isinstance(value, tuple):
            return tuple(map(restore, value))
        if value.dtype == object:
            return np.frompyfunc(bytes.decode, 1, 1)(value)
        return value.astype(np.float64) if value.dtype == np.float32 else value

    batches = untag(case["batches"])
    changed = "unicode" in case["name"] or case["name"] == "python_lists"
    return list(map(restore, batches)) if changed else batches


def error_class(case):
    return TypeError if case["error"]["type"] == "TypeError" else ValueError


@pytest.mark.parametrize("case", SOUND, ids=lambda case: case["name"])
def test_functions_give_the_batches_of_tf_data(case):
    batches = FUNCTIONS[case["op"]](untag(case["elements"]), **arguments(case))
    assert_same(list(batches), expected_batches(case))


@pytest.mark.parametrize("case", FAULTY, ids=lambda case: case["name"])
def test_functions_refuse_what_tf_data_refuses(case):
    with pytest.raises(error_class(case), match=r"cannot|must"):
        list(FUNCTIONS[case["op"]](untag(case["elements"]), **arguments(case)))


def transformed(root, case):
    name = case["name"]
    transform = TRANSFORMS[case["op"]](**arguments(case))
    batches = in_order(root, untag(case["elements"]), name) | f"{name}/Batch" >> transform
    return batches | f"{name}/Name" >> beam.Map(lambda one: (name, one))


@needs_corpus
@pytest.mark.parametrize(("runner", "step"), [("FnApiRunner", 1), ("BundleBasedDirectRunner", 8)])
def test_transforms_give_the_batches_of_tf_data(runner, step):
    chosen = SOUND[::step]  # The second runner is slow, so it takes a sample.
    for start in range(0, len(chosen), 4):
        cases = chosen[start : start + 4]
        found = collect(
            lambda root, cases=cases: [transformed(root, case) for case in cases] | beam.Flatten(),
            runner,
        )
        for case in cases:
            batches = [repr(described(one)) for name, one in found if name == case["name"]]
            expected = [repr(described(one)) for one in expected_batches(case)]
            assert sorted(batches) == sorted(expected), case["name"]


@pytest.mark.parametrize("case", FAULTY, ids=lambda case: case["name"])
def test_transforms_refuse_what_tf_data_refuses(case):
    with pytest.raises(error_class(case), match=r"cannot|must"):
        collect(lambda root: transformed(root, case))

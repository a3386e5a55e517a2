"""Builds and reads records with the protobuf library, and reads the corpus's cases."""

import numpy as np
import pytest
from google.protobuf import text_format
from tensorflow_metadata.proto.v0 import schema_pb2

from beam_tfrecord.example.messages import own_class
from tests.support import corpus_json

Example = own_class("Example")
SequenceExample = own_class("SequenceExample")
LISTS = {int: "int64_list", float: "float_list", bytes: "bytes_list"}


def fill(feature, values, kind=None):
    """None leaves the feature with no kind."""
    feature.SetInParent()
    if values is not None:
        stored = getattr(feature, LISTS[kind or type(values[0])])
        stored.SetInParent()
        stored.value.extend(values)


def example(**features):
    """Each feature is None, a list of values, or the type of an empty list."""
    message = Example()
    for name, values in features.items():
        arguments = ([], values) if isinstance(values, type) else (values,)
        fill(message.features.feature[name], *arguments)
    return message.SerializeToString(deterministic=True)


def sequence_example(context, **feature_lists):
    message = SequenceExample.FromString(example(**context))
    for name, steps in feature_lists.items():
        stored = message.feature_lists.feature_list[name]
        for values in steps:
            fill(stored.feature.add(), *(([], values) if isinstance(values, type) else (values,)))
    return message.SerializeToString(deterministic=True)


def values_of(feature):
    kind = feature.WhichOneof("kind")
    return list(getattr(feature, kind).value) if kind else None


def stored(record):
    """The features and feature lists of a record, as protobuf reads them."""
    message = SequenceExample.FromString(record)
    found = {name: values_of(feature) for name, feature in message.context.feature.items()}
    for name, steps in message.feature_lists.feature_list.items():
        found[name] = [values_of(step) for step in steps.feature]
    return found


def exact(value):
    """A form in which NaN equals itself, and 0.0, -0.0, 0 and False all differ."""
    if isinstance(value, dict):
        return {key: exact(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [exact(item) for item in value]
    return repr(value)


def tfmd(text):
    return text_format.Parse(text, schema_pb2.Schema())


def cases(name):
    found = corpus_json(f"example/{name}_cases.json")
    return pytest.mark.parametrize("case", found, ids=[case["name"] for case in found])


def untag(value):
    match value:
        case {"hex": str(text)}:
            return bytes.fromhex(text)
        case {"float": str(text)}:
            return float(text)
        case {"ndarray": values, "dtype": dtype, "shape": shape}:
            return np.array(untag(values), dtype).reshape(shape)
        case {"scalar": number, "dtype": dtype}:
            return np.dtype(dtype).type(number)
        case {"tuple": items}:
            return tuple(untag(items))
        case dict():
            return {key: untag(item) for key, item in value.items()}
        case list():
            return [untag(item) for item in value]
    return value

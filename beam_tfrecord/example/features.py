"""Looks into a record with no schema."""

from typing import Any

from beam_tfrecord.example._survey import parse
from beam_tfrecord.example.errors import ExampleError
from beam_tfrecord.example.messages import to_bytes


def parse_features(record: Any) -> dict[str, Any]:
    """Each feature's list of values, or None for no kind, and each feature list's list of those.

    A feature list that shares a context feature's name gets the suffix " (feature list)".
    """
    features, feature_lists = parse_sequence(record)
    for name, steps in feature_lists.items():
        while name in features:
            name += " (feature list)"
        features[name] = steps
    return features


def parse_sequence(record: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """The features and, apart from them, the feature lists, of which an Example has none."""
    return parse(record if type(record) is bytes else to_bytes(record))


def is_example(record: Any) -> bool:
    """Whether these bytes are an Example or a SequenceExample with a named feature.

    Other messages and text can be valid as an Example of unknown fields, or of one map of nothing,
    so a feature must also have a kind or steps.
    """
    try:
        return any(name and values is not None for name, values in parse_features(record).items())
    except ExampleError:
        return False

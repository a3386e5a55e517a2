"""What the source and the sink share."""

import os
import pickle
from collections.abc import Callable, Iterable
from typing import Any

import apache_beam as beam
from apache_beam.metrics import Metrics
from apache_beam.options.value_provider import ValueProvider


class BulkCoder(beam.coders.Coder):
    """Pickles objects that know their `nbytes`, so that sampling their size costs nothing."""

    def encode(self, value: Any) -> bytes:
        return pickle.dumps(value, 5)

    def decode(self, encoded: bytes) -> Any:
        return pickle.loads(encoded)

    def estimate_size(self, value: Any) -> int:
        return int(value.nbytes)


def once(label: str, make: Callable[[], Iterable[Any]]) -> beam.PTransform:
    """Emits what `make` returns when the pipeline runs, so that each run of a template differs."""
    return label >> (beam.Create([None]) | beam.FlatMap(lambda _: make()))


def count(name: str, amount: int = 1) -> None:
    Metrics.counter("beam_tfrecord", name).inc(amount)


def is_known(value: Any) -> bool:
    """False for a ValueProvider that has its value only at run time."""
    return not isinstance(value, ValueProvider) or bool(value.is_accessible())


def value_of(value: Any) -> Any:
    value = value.get() if isinstance(value, ValueProvider) else value
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def shown(value: Any) -> str:
    """For display data."""
    return str(value_of(value) if is_known(value) else value)

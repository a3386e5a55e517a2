"""What some records say about their features, and the schema that follows from it."""

from collections.abc import Iterable
from dataclasses import dataclass

from beam_tfrecord.core._spans import Spans
from beam_tfrecord.example._survey import Survey
from beam_tfrecord.example.dtypes import BYTES, FLOAT, INT64, KIND_NAMES
from beam_tfrecord.example.schema import Schema, as_schema, as_sequence_schema
from beam_tfrecord.example.specs import (
    FixedLenFeature,
    FixedLenSequenceFeature,
    Spec,
    VarLenFeature,
)

_DTYPES = {KIND_NAMES[BYTES]: bytes, KIND_NAMES[FLOAT]: float, KIND_NAMES[INT64]: int}
# In a sample, fewer lists than this may well share a length by chance.
_ENOUGH_LISTS = 16


@dataclass(frozen=True)
class FeatureStatistics:
    """`fewest` and `most` count the values of a record, or of a step in a feature list."""

    name: str
    kind: str | None  # "bytes", "float" or "int64", or None if it never had one.
    is_feature_list: bool
    records: int  # Those that have it, with a kind.
    presence: float  # Their share of all records.
    fewest: int
    most: int
    # None where the length varies, and () for a scalar.
    shape: tuple[int, ...] | None


class SchemaAccumulator:
    """Gathers statistics from records. Two kinds in one feature raise `ExampleError`.

    With `columns`, they do so only in those, and any other feature keeps its first kind.
    """

    def __init__(self, columns: Iterable[str] | None = None) -> None:
        self._survey = Survey(None if columns is None else set(columns))

    @property
    def records(self) -> int:
        return int(self._survey.records)

    def add(self, records: Spans, *, skip_bad: bool = False) -> None:
        """With `skip_bad`, a record that would raise is left out."""
        self._survey.add(records, skip_bad)

    def statistics(self, *, complete: bool = True) -> list[FeatureStatistics]:
        """Sorted by name, with the feature lists last. A sample is not `complete`."""
        found = []
        for name, steps, tally in self._survey.results():
            if not (tally["records"] or tally["kindless"]):  # Met only in skipped records.
                continue
            length = tally["most"]
            fixed = tally["fewest"] == length > 0 and not (steps and tally["kindless"])
            trusted = complete or length == 1 or tally["cells"] >= _ENOUGH_LISTS
            found.append(
                FeatureStatistics(
                    name=name,
                    kind=KIND_NAMES[tally["kind"]] if tally["kind"] else None,
                    is_feature_list=steps,
                    records=tally["records"],
                    presence=tally["records"] / max(self.records, 1),
                    fewest=tally["fewest"],
                    most=length,
                    shape=(() if length == 1 else (length,)) if fixed and trusted else None,
                )
            )
        return sorted(found, key=lambda feature: (feature.is_feature_list, feature.name))

    def schema(self, *, complete: bool = True) -> Schema:
        """Only `complete` data can show that a feature is required."""
        features: dict[str, Spec] = {}
        lists: dict[str, Spec] = {}
        for feature in self.statistics(complete=complete):
            optional = not complete or feature.records < self.records
            specs = lists if feature.is_feature_list else features
            specs[feature.name] = _spec(feature, optional)
        return as_sequence_schema(features, lists) if lists else as_schema(features)


def _spec(feature: FeatureStatistics, optional: bool) -> Spec:
    dtype = _DTYPES[feature.kind or "bytes"]
    if feature.shape is None:
        return VarLenFeature(dtype)
    if feature.is_feature_list:
        return FixedLenSequenceFeature(feature.shape, dtype, allow_missing=optional)
    return FixedLenFeature(feature.shape, dtype, optional=optional)

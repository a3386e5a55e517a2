"""Assembles sparse and ragged features from the columns in which Examples store them.

What a schema knows of them beyond the columns' types is kept as a note, in JSON, which a table
can carry in its metadata.
"""

import json
from math import prod
from typing import Any

import numpy as np

from beam_tfrecord.batching.columns import Axis, Column, SparseColumn
from beam_tfrecord.example.columns import stored_names
from beam_tfrecord.example.schema import Schema
from beam_tfrecord.example.specs import FixedLenSequenceFeature, RaggedFeature, SparseFeature

NOTE_KEY = b"beam_tfrecord.features"


def note_of(schema: Schema) -> bytes:
    features: dict[str, dict[str, Any]] = {}
    # Tables of an Arrow schema or a row type are nested already.
    for name, spec in schema.specs.items() if schema.fields is None else ():
        parts = stored_names(name, spec)
        if isinstance(spec, SparseFeature) and name not in (schema.feature_lists or ()):
            features[name] = {"parts": parts, "sizes": spec.size, "sorted": spec.already_sorted}
        elif isinstance(spec, RaggedFeature):
            uniform = [partition.length for partition in spec.partitions[len(parts) - 1 :]]
            features[name] = {"parts": parts, "uniform": uniform}
        elif isinstance(spec, FixedLenSequenceFeature) and spec.default_value is not None:
            features[name] = {"parts": parts, "padding": spec.default_value}
    # A part that is a feature in its own right stays in the batch.
    kept = schema.specs.keys() - features.keys()
    for feature in features.values():
        feature["drop"] = [part for part in feature["parts"] if part not in kept]
    return json.dumps(features, default=_tagged).encode()


def assemble_features(columns: dict[str, Any], note: bytes) -> dict[str, Any]:
    """Puts each feature whose columns are all there in their place."""
    assembled: dict[str, Any] = {}
    dropped = set()
    for name, feature in json.loads(note, object_hook=_untagged).items():
        if not all(part in columns for part in feature["parts"]):
            continue
        parts = [columns[part] for part in feature["parts"]]
        if not all(isinstance(part, Column) and part.offsets for part in parts):
            raise ValueError(f"cannot batch feature {name!r}: {feature['parts']} must hold lists")
        try:
            if "sizes" in feature:
                assembled[name] = _sparse(
                    parts[:-1], parts[-1], feature["sizes"], feature["sorted"]
                )
            elif "uniform" in feature:
                assembled[name] = _ragged(parts[0], parts[1:], feature["uniform"])
            else:
                assembled[name] = parts[0]
                parts[0].padding = feature["padding"]
        except ValueError as error:
            raise ValueError(f"cannot batch feature {name!r}: {error}") from None
        dropped.update(feature["drop"])
    return {name: column for name, column in columns.items() if name not in dropped} | assembled


def _sparse(indices: list[Column], values: Column, sizes: list[int], ordered: bool) -> SparseColumn:
    (offsets,) = values.offsets
    for index, size in zip(indices, sizes, strict=True):
        if not np.array_equal(index.offsets, [offsets]):
            raise ValueError("a row has unequal numbers of indices and values")
        found = _integers(index)
        if found.min(initial=0) < 0 or found.max(initial=-1) >= size >= 0:
            raise ValueError(f"an index lies outside the size {size}")
    cells = np.column_stack([_integers(index) for index in indices])
    order: Any = slice(None)
    if not ordered:  # As tf.io.parse_example does.
        rows = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
        if np.any((cells[1:] < cells[:-1]).any(axis=1) & (rows[1:] == rows[:-1])):
            order = np.lexsort([*cells.T[::-1], rows])
    return SparseColumn(offsets, cells[order], values.values[order], tuple(sizes))


def _ragged(values: Column, lengths: list[Column], uniform: list[int]) -> Column:
    block = prod(uniform)
    if np.any(values.offsets[-1] % block):
        raise ValueError(f"a row's values are no multiple of {block}")
    ends = [*(part.offsets[-1] for part in lengths), values.offsets[-1] // block]
    axes: list[Axis] = [*values.offsets[:-1], ends[0]]
    for part, outer, inner in zip(lengths, ends, ends[1:], strict=False):
        offsets = np.concatenate([[0], np.cumsum(_integers(part))])
        if np.any(offsets[1:] < offsets[:-1]) or not np.array_equal(offsets[outer], inner):
            raise ValueError("a row's lengths do not add up to its number of values")
        axes.append(offsets)
    return Column(len(values.offsets[0]) - 1, values.values, [*axes, *uniform], values.text)


def _integers(column: Column) -> Any:
    if column.values.size and column.values.dtype.kind not in "iu":
        raise ValueError(f"indices and lengths must be integers, got {column.values.dtype}")
    return column.values.astype(np.int64, copy=False)


def _tagged(value: Any) -> Any:
    return {"hex": value.hex()} if isinstance(value, bytes) else str(value)


def _untagged(fields: dict[str, Any]) -> Any:
    return bytes.fromhex(fields["hex"]) if isinstance(fields.get("hex"), str) else fields

"""Takes a batch apart."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from beam_tfrecord.batching.batcher import is_table
from beam_tfrecord.batching.sparse import as_sparse, is_sparse, sparse_rows
from beam_tfrecord.batching.structure import Structure, component_name
from beam_tfrecord.batching.values import plain


def rows_of(batch: Any) -> Iterable[Any]:
    """The elements along the first axis. Their arrays are views of the batch's."""
    if is_table(batch):
        rows: list[Any] = batch.to_pylist()
        return rows
    structure = Structure(batch)
    names = [component_name(path) for path in structure.paths()]
    leaves = structure.split([batch])
    columns = [_rows(leaf, name) for (leaf,), name in zip(leaves, names, strict=True)]
    for column, name in zip(columns, names, strict=True):
        if len(column) != len(columns[0]):
            raise ValueError(
                f"cannot unbatch: {names[0]} has {len(columns[0])} rows "
                f"but {name} has {len(column)}"
            )
    return (structure.build(iter(row)) for row in zip(*columns, strict=True))


def _rows(leaf: Any, name: str) -> Any:
    if isinstance(leaf, list):
        return leaf
    if is_sparse(leaf):
        if len(leaf.dense_shape):
            return list(sparse_rows(as_sparse(leaf)))
    elif leaf is not None and np.ndim(leaf := plain(leaf)):
        return leaf
    raise ValueError(f"cannot unbatch {name}: it is a scalar, with no axis to cut along")

"""Dense, padded and sparse batches in memory, and padded batches straight from files."""

from collections import deque
from functools import partial

import numpy as np

from beam_tfrecord.batching.functions import batch, padded_batch
from beam_tfrecord.batching.sparse import SparseValue
from beam_tfrecord.reading.batches import read_batches
from benchmarks.harness import Case, Job, Side
from benchmarks.shapes import SHAPES

BATCH_SIZE = 128
MIN_ROWS = 5000  # Fewer would be batched too quickly to time.
DTYPES = {int: np.int64, float: np.float32, bytes: object}
SPARSE_VALUES = [0, 1, 5, 10, 100]
SPARSE_BATCH_SIZES = [1, 32, 64, 128, 1024]


def side(batches):
    """Each batch is dropped when the next arrives, as in a training loop."""
    return Side(lambda: deque(batches(), maxlen=1), lambda: list(batches()))


def same(ours, theirs):
    """Compares values. TensorFlow has narrowed Python's floats, but these are exact as float32."""
    if hasattr(ours, "dense_shape") and hasattr(theirs, "dense_shape"):
        theirs = theirs.indices, theirs.values, theirs.dense_shape
    if isinstance(ours, dict):
        return ours.keys() == theirs.keys() and all(same(ours[key], theirs[key]) for key in ours)
    if isinstance(ours, list | tuple):
        return len(ours) == len(theirs) and all(map(same, ours, theirs))
    return np.array_equal(ours, theirs)


def chunks(rows, size=BATCH_SIZE):
    return (rows[start : start + size] for start in range(0, len(rows), size))


def forms(shape):
    """The rows as Python values and, where they hold lists, with arrays in their place."""
    yield shape.name, shape.rows()
    lists = {name: DTYPES[kind] for name, (kind, size) in shape.features.items() if size != ()}
    if lists:
        yield (
            f"{shape.name}, arrays",
            [
                row | {name: np.array(row[name], dtype) for name, dtype in lists.items()}
                for row in shape.rows()
            ],
        )


def is_dense(shape):
    return all(size is not None for _, size in shape.features.values())


def numpy_dense(rows, dtypes):
    for chunk in chunks(rows):
        yield {name: np.array([row[name] for row in chunk], dtype) for name, dtype in dtypes}


def dense_case(name, rows, shape):
    import tensorflow as tf

    dtypes = [(key, DTYPES[kind]) for key, (kind, _) in shape.features.items()]
    tensors = {key: tf.constant(np.array([row[key] for row in rows], to)) for key, to in dtypes}
    dataset = tf.data.Dataset.from_tensor_slices(tensors)
    if (passes := MIN_ROWS // len(rows)) > 1:
        dataset, rows = dataset.repeat(passes), rows * passes
    dataset = dataset.batch(BATCH_SIZE)
    peers = {
        "tf.data": side(dataset.as_numpy_iterator),
        "NumPy": side(lambda: numpy_dense(rows, dtypes)),
    }
    return Case(name, side(lambda: batch(rows, BATCH_SIZE)), peers, same)


def dense_cases(_):
    for shape in filter(is_dense, SHAPES):
        for name, rows in forms(shape):
            yield dense_case(name, rows, shape)


def numpy_padded(rows):
    for chunk in chunks(rows):
        lists = [row["ids"] for row in chunk]
        ids = np.zeros((len(lists), max(map(len, lists))), np.int64)
        for index, values in enumerate(lists):
            ids[index, : len(values)] = values
        yield {"ids": ids}


def padded_case(name, rows):
    import tensorflow as tf

    lists = [row["ids"] for row in rows]
    ragged = tf.RaggedTensor.from_row_lengths(np.concatenate(lists), list(map(len, lists)))
    dataset = tf.data.Dataset.from_tensor_slices(ragged).map(lambda ids: {"ids": ids})
    # The run that checks the results fills the cache, which leaves plain tensors in memory.
    dataset = dataset.cache().padded_batch(BATCH_SIZE)
    peers = {"tf.data": side(dataset.as_numpy_iterator), "NumPy": side(lambda: numpy_padded(rows))}
    return Case(name, side(lambda: padded_batch(rows, BATCH_SIZE)), peers, same)


def padded_cases(_):
    for shape in SHAPES:
        if not is_dense(shape):
            for name, rows in forms(shape):
                yield padded_case(name, rows)


def numpy_sparse(rows, size):
    for chunk in chunks(rows, size):
        cells, values, shapes = zip(*chunk, strict=True)
        counts = list(map(len, values))
        indices = np.empty((sum(counts), 2), np.int64)
        indices[:, 0] = np.arange(len(chunk)).repeat(counts)
        indices[:, 1:] = np.concatenate(cells)
        width = np.concatenate(shapes).max()
        yield indices, np.concatenate(values), np.array([len(chunk), width])


def sparse_case(count, size):
    import tensorflow as tf

    random = np.random.default_rng(7)
    rows = [
        SparseValue(
            np.sort(random.choice(1000, count, replace=False))[:, None],
            random.integers(1000, size=count),
            [1000],
        )
        for _ in range(2048 if size == 1 else 16384)
    ]
    whole = tf.SparseTensor(*next(numpy_sparse(rows, len(rows))))
    dataset = tf.data.Dataset.from_tensor_slices(whole).batch(size)
    peers = {
        "tf.data": side(dataset.__iter__),
        "NumPy": side(lambda: numpy_sparse(rows, size)),
    }
    return Case(f"{count} values, batches of {size}", side(lambda: batch(rows, size)), peers, same)


def sparse_cases(_):
    for count in SPARSE_VALUES:
        for size in SPARSE_BATCH_SIZES:
            yield sparse_case(count, size)


def files_case(shape, path):
    import tensorflow as tf

    with tf.io.TFRecordWriter(path) as writer:
        for record in shape.records():
            writer.write(record)
    # With these parse_example pads by itself, and makes no sparse tensor on the way.
    padded = {
        name: tf.io.FixedLenSequenceFeature([], spec.dtype, allow_missing=True)
        for name, spec in shape.spec(tf.io).items()
        if isinstance(spec, tf.io.VarLenFeature)
    }
    spec = shape.spec(tf.io) | padded
    dataset = tf.data.TFRecordDataset(path).batch(BATCH_SIZE)
    dataset = dataset.map(lambda records: tf.io.parse_example(records, spec))
    ours = side(lambda: read_batches(path, spec, BATCH_SIZE))
    return Case(shape.name, ours, {"tf.data": side(dataset.as_numpy_iterator)}, same)


def files_cases(scratch):
    for shape in SHAPES:
        yield files_case(shape, str(scratch / f"{shape.name}.tfrecord"))


def pipeline_cases(merge, _):
    import apache_beam as beam

    from beam_tfrecord import Batch, PaddedBatch
    from benchmarks.pipelines import transforming

    for shape in SHAPES:
        rows = shape.rows() * 3
        dtypes = [(key, DTYPES[kind]) for key, (kind, _) in shape.features.items()]
        ours, stack = (Batch, partial(numpy_dense, dtypes=dtypes))
        if not is_dense(shape):
            ours, stack = PaddedBatch, numpy_padded

        def by_bundle(stack=stack):
            return beam.BatchElements(BATCH_SIZE, BATCH_SIZE) | beam.FlatMap(stack)

        def all_full(stack=stack):
            groups = beam.WithKeys(0) | beam.GroupIntoBatches(BATCH_SIZE)
            return groups | beam.FlatMapTuple(lambda _, group: stack(list(group)))

        name, theirs = ("GroupIntoBatches", all_full) if merge else ("BatchElements", by_bundle)
        mine = transforming(partial(ours, BATCH_SIZE, merge_leftovers=merge), rows)
        yield Case(shape.name, mine, {name: transforming(theirs, rows)}, same)


JOBS = [
    Job("dense batch", 2, dense_cases),
    Job("padded batch", 2, padded_cases),
    Job("sparse batch", 2, sparse_cases),
    Job("files to padded batches", 2, files_cases),
    Job("batch in a pipeline, all batches full", 2, partial(pipeline_cases, True)),
    Job("batch in a pipeline, leftovers unmerged", 2, partial(pipeline_cases, False)),
]

"""The coders beside tensorflow-transform, tfx-bsl, protobuf and `tf.io.parse_example`.

Each side works through blocks of about 1 MiB and drops each result, as a pipeline does.
"""

import random
from collections import deque
from dataclasses import replace

import numpy as np
import pyarrow as pa
import tensorflow as tf
from google.protobuf.wrappers_pb2 import BytesValue
from tensorflow_transform.coders import ExampleProtoCoder as TransformCoder
from tfx_bsl.coders.example_coder import ExamplesToRecordBatchDecoder, RecordBatchToExamplesEncoder
from tfx_bsl.coders.sequence_example_coder import SequenceExamplesToRecordBatchDecoder

import beam_tfrecord as ours
from beam_tfrecord.reading.decoding import table_bytes
from benchmarks.harness import Case, Job, Side
from benchmarks.shapes import SHAPES, WORDS, Shape

LISTS = {int: "int64_list", float: "float_list", bytes: "bytes_list"}
CHECKED = 20  # The rows or blocks on which the sides are compared.
BY_NAME = {shape.name: shape for shape in SHAPES}


def scalars(name, width, count):
    """Like the tabular shape, at another width."""
    kinds = [int, int, float, float, bytes]
    features = {f"feature_{n:04}": (kinds[n % 5], ()) for n in range(width)}

    def make_row(rng, index):
        numbers = rng.integers(0, 10 ** (1 + np.arange(width) % 6)).tolist()
        make = {int: int, float: float, bytes: lambda n: WORDS[n % len(WORDS)].encode()}
        return {
            key: make[kind](n)
            for (key, (kind, _)), n in zip(features.items(), numbers, strict=True)
        }

    return Shape(name, features, count, make_row)


def _sparse(rng, index):
    indices = np.unique(rng.integers(100_000, size=rng.integers(1, 60)))
    return {"index": indices.tolist(), "value": rng.random(len(indices), np.float32).tolist()}


def _ragged(rng, index):
    lengths = rng.integers(0, 20, size=rng.integers(1, 12))
    return {"ids": rng.integers(30_000, size=lengths.sum()).tolist(), "lengths": lengths.tolist()}


def _text(rng, index):
    words = [WORDS[n].encode() for n in rng.integers(len(WORDS), size=rng.integers(20, 200))]
    return {"body": b" ".join(words), "words": words}


WIDE = [scalars("200 features", 200, 1_500), scalars("5,000 features", 5_000, 60)]
IRREGULAR = [
    Shape("sparse", {"index": (int, None), "value": (float, None)}, 20_000, _sparse),
    Shape("ragged", {"ids": (int, None), "lengths": (int, None)}, 20_000, _ragged),
    Shape("text", {"body": (bytes, ()), "words": (bytes, None)}, 5_000, _text),
]


def spec_of(shape, module):
    if shape.name == "sparse":
        return {"x": module.SparseFeature("index", "value", tf.float32, 100_000)}
    if shape.name == "ragged":
        return {
            "x": module.RaggedFeature(tf.int64, "ids", [module.RaggedFeature.RowLengths("lengths")])
        }
    return shape.spec(module)


def coder_of(shape):
    return ours.ExampleProtoCoder(spec_of(shape, ours))


def in_blocks(records, block_bytes=1 << 20):
    size = max(1, len(records) * block_bytes // sum(map(len, records)))
    return [records[start : start + size] for start in range(0, len(records), size)]


def side(function, inputs, comparable=lambda result: result):
    return Side(
        run=lambda: deque(map(function, inputs), maxlen=0),
        result=lambda: [comparable(function(item)) for item in inputs[:CHECKED]],
    )


def parsed(records):
    return [tf.train.Example.FromString(record) for record in records]


def encode_rows(shape, rows=None):
    coder, parse = coder_of(shape), tf.train.Example.FromString
    rows = rows or shape.rows()
    peer = TransformCoder(coder.schema.to_tfmd())
    peers = {"tensorflow-transform": side(peer.encode, rows, parse)}
    return Case(shape.name, side(coder.encode, rows, parse), peers)


def encode_numpy_rows(shape):
    dtypes = {int: np.int64, float: np.float32, bytes: object}
    rows = [
        {name: np.array(row[name], dtypes[kind])[()] for name, (kind, _) in shape.features.items()}
        for row in shape.rows()
    ]
    return encode_rows(shape, rows)


def decode_rows(shape, records=None):
    plan = [(name, LISTS[kind], size == ()) for name, (kind, size) in shape.features.items()]
    parse = tf.train.Example.FromString

    def with_protobuf(record):
        features = parse(record).features.feature
        # Slicing is protobuf's fastest way to a list.
        return {
            name: getattr(features[name], kind).value[0]
            if scalar
            else getattr(features[name], kind).value[:]
            for name, kind, scalar in plan
        }

    records = records or shape.records()
    peers = {"protobuf": side(with_protobuf, records)}
    return Case(shape.name, side(coder_of(shape).decode, records), peers)


def encode_arrow(shape):
    coder, blocks = coder_of(shape), in_blocks(shape.records())
    # Each side gets the batches that its own decoder makes.
    decoder = ExamplesToRecordBatchDecoder(coder.schema.to_tfmd().SerializeToString())
    peer = side(RecordBatchToExamplesEncoder().encode, [*map(decoder.DecodeBatch, blocks)], parsed)
    batches = [*map(coder.decode_batch, blocks)]
    return Case(shape.name, side(coder.encode_batch, batches, parsed), {"tfx-bsl": peer})


def flat_values(array):
    while hasattr(array.type, "value_type"):
        array = array.flatten()
    return array.to_pylist()


def batch_values(batch):
    return {name: flat_values(batch[name]) for name in batch.schema.names}


def tensor_values(tensors):
    return {
        name: getattr(tensor, "values", tensor).numpy().ravel().tolist()
        for name, tensor in tensors.items()
    }


def decode_arrow(shape, records=None):
    coder, blocks = coder_of(shape), in_blocks(records or shape.records())
    decoder = ExamplesToRecordBatchDecoder(coder.schema.to_tfmd().SerializeToString())
    # Ragged features are TensorFlow's cheapest form of a variable length.
    spec = {
        name: tf.io.RaggedFeature(spec.dtype) if isinstance(spec, tf.io.VarLenFeature) else spec
        for name, spec in shape.spec(tf.io).items()
    }
    graph = tf.function(lambda block: tf.io.parse_example(block, spec), autograph=False)
    parse = graph.get_concrete_function(tf.TensorSpec([None], tf.string))
    peers = {
        "tfx-bsl": side(decoder.DecodeBatch, blocks, batch_values),
        "parse_example": side(parse, [*map(tf.constant, blocks)], tensor_values),
    }
    return Case(shape.name, side(coder.decode_batch, blocks, batch_values), peers)


def shuffled(shape):
    """The records, each with its features in an order of its own."""
    rng, records = random.Random(7), []
    coders = {name: ours.ExampleProtoCoder({name: spec}) for name, spec in shape.spec(ours).items()}
    for row in shape.rows():
        entries = [coder.encode(row)[2:] for coder in coders.values()]
        rng.shuffle(entries)
        # A BytesValue is one field 1 with a length, as an Example is.
        records.append(BytesValue(value=b"".join(entries)).SerializeToString())
    return records


def every_way(shapes):
    for shape in shapes:
        for way in (encode_rows, decode_rows, encode_arrow, decode_arrow):
            yield replace(way(shape), name=f"{shape.name}, {way.__name__.replace('_', ' ')}")


def shuffled_cases(scratch):
    for shape in (BY_NAME["tabular"], WIDE[-1]):
        records = shuffled(shape)
        yield replace(decode_rows(shape, records), name=f"{shape.name}, decode rows")
        yield replace(decode_arrow(shape, records), name=f"{shape.name}, decode arrow")


def _own_ways(shape, records):
    """Our four ways over about three million values, in tables of the size that readers make."""
    coder, rows, records = coder_of(shape), shape.rows() * 10, records * 10
    blocks = in_blocks(records, table_bytes(coder))
    work = {
        "encode rows": (coder.encode, rows),
        "decode rows": (coder.decode, records),
        "encode arrow": (coder.encode_batch, [*map(coder.decode_batch, blocks)]),
        "decode arrow": (coder.decode_batch, blocks),
    }
    values = sum(map(len, rows))
    return {way: replace(side(*step), result=lambda: values) for way, step in work.items()}


def per_value_cases(scratch):
    """The peer is this package, on as many values in 40 features in the schema's order."""
    usual, wide = scalars("40 features", 40, 7_500), WIDE[-1]
    peers = _own_ways(usual, usual.records())
    for name, shape, records, verb in [
        (wide.name, wide, wide.records(), ""),
        ("shuffled", usual, shuffled(usual), "decode"),
    ]:
        for way, one in _own_ways(shape, records).items():
            if verb in way:
                yield Case(f"{name}, {way}", one, {usual.name: peers[way]})


def sequence_cases(scratch):
    rng = np.random.default_rng(7)
    rows = [
        {
            "id": index,
            "clicks": [rng.integers(50_000, size=rng.integers(6)).tolist() for _ in range(steps)],
            "scores": rng.random((steps, 8), np.float32).tolist(),
        }
        for index, steps in enumerate(rng.integers(1, 40, size=4_000))
    ]
    context = {"id": tf.io.FixedLenFeature([], tf.int64)}
    lists = {
        "clicks": tf.io.RaggedFeature(tf.int64),
        "scores": tf.io.FixedLenSequenceFeature([8], tf.float32),
    }
    coder = ours.SequenceExampleProtoCoder(context, lists)
    kinds = {"clicks": "int64_list", "scores": "float_list"}
    parse = tf.train.SequenceExample.FromString

    def encode(row):
        message = tf.train.SequenceExample()
        message.context.feature["id"].int64_list.value.append(row["id"])
        for name, kind in kinds.items():
            add = message.feature_lists.feature_list[name].feature.add
            for step in row[name]:
                getattr(add(), kind).value.extend(step)
        return message.SerializeToString()

    def decode(record):
        message = parse(record)
        row = {"id": message.context.feature["id"].int64_list.value[0]}
        for name, kind in kinds.items():
            steps = message.feature_lists.feature_list[name].feature
            row[name] = [getattr(step, kind).value[:] for step in steps]
        return row

    def struct_values(batch):
        steps = pa.RecordBatch.from_struct_array(batch["##SEQUENCE##"])
        return {"id": flat_values(batch["id"]), **batch_values(steps)}

    records = [*map(coder.encode, rows)]
    blocks = in_blocks(records)
    decoder = SequenceExamplesToRecordBatchDecoder(
        "##SEQUENCE##", coder.schema.to_tfmd().SerializeToString()
    )
    yield Case(
        "encode rows", side(coder.encode, rows, decode), {"protobuf": side(encode, rows, decode)}
    )
    yield Case("decode rows", side(coder.decode, records), {"protobuf": side(decode, records)})
    peers = {"tfx-bsl": side(decoder.DecodeBatch, blocks, struct_values)}
    yield Case("decode arrow", side(coder.decode_batch, blocks, batch_values), peers)


JOBS = [
    Job("encode rows", 8, lambda scratch: map(encode_rows, SHAPES)),
    Job("decode rows", 4, lambda scratch: map(decode_rows, SHAPES)),
    Job("encode Arrow", 3, lambda scratch: map(encode_arrow, SHAPES)),
    Job("decode to Arrow", 2, lambda scratch: map(decode_arrow, SHAPES)),
    Job("coders, wide schemas", 2, lambda scratch: every_way(WIDE)),
    Job("coders, against their own cost for a value in 40 features", 0.5, per_value_cases),
    Job("coders, shuffled features", 2, shuffled_cases),
    Job("coders, sparse, ragged and text", 2, lambda scratch: every_way(IRREGULAR)),
    Job("coders, NumPy inputs", 2, lambda scratch: map(encode_numpy_rows, SHAPES)),
    Job("coders, SequenceExample", 2, sequence_cases),
]

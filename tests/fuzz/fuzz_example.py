"""Any bytes either decode as protobuf reads them, to the same rows and Arrow, or are refused."""

import pyarrow as pa
from google.protobuf.message import DecodeError

from beam_tfrecord.core._spans import spans_of
from beam_tfrecord.example.coder import ExampleProtoCoder, coder_for
from beam_tfrecord.example.errors import ExampleError
from beam_tfrecord.example.features import parse_sequence
from beam_tfrecord.example.specs import FixedLenFeature, RaggedFeature, SparseFeature, VarLenFeature
from beam_tfrecord.example.statistics import SchemaAccumulator
from tests.example.support import SequenceExample, exact, example, values_of

CODERS = [
    ExampleProtoCoder(
        {"i": VarLenFeature(int), "f": VarLenFeature(float), "b": VarLenFeature(bytes)}
    ),
    ExampleProtoCoder(
        {
            "i": FixedLenFeature([2, 2], "int16", 7),
            "f": FixedLenFeature([], float, optional=True),
            "b": VarLenFeature(str),
            "raw": VarLenFeature("float64", raw=True),
        }
    ),
    ExampleProtoCoder(
        {
            "sparse": SparseFeature("i", "f", float, 1000),
            "b": RaggedFeature(bytes, partitions=[RaggedFeature.RowLengths("n")]),
        }
    ),
    ExampleProtoCoder(
        pa.schema(
            {
                "b": pa.list_(pa.list_(pa.string())),
                "s": pa.list_(pa.struct({"x": pa.bool_(), "y": pa.decimal128(5, 2)})),
            }
        )
    ),
]


def attempt(function, argument):
    try:
        return function(argument)
    except ExampleError:
        return None


def check_coder(coder, data):
    row, batch = attempt(coder.decode, data), attempt(coder.decode_batch, [data, data])
    assert (row is None) == (batch is None)
    if row is not None:
        batch.validate(full=True)
        assert exact(batch.to_pylist()) == exact([row, row])
        for record in (coder.encode(row), *coder.encode_batch(batch)):
            assert exact(coder.decode(record)) == exact(row)


def check_against_protobuf(data):
    parsed = attempt(parse_sequence, data)
    try:
        message = SequenceExample.FromString(data)
    except DecodeError:
        assert parsed is None
        return
    size = message.ByteSize()
    message.DiscardUnknownFields()
    if message.ByteSize() < size:  # Protobuf then may set a whole entry aside.
        return
    features = {name: values_of(feature) for name, feature in message.context.feature.items()}
    lists = message.feature_lists.feature_list
    steps = {name: [values_of(step) for step in lists[name].feature] for name in lists}
    assert exact(parsed) == exact([features, steps])


def check_inference(data):
    accumulator = SchemaAccumulator()
    try:
        accumulator.add(spans_of([data]))
        schema = accumulator.schema()
    except ValueError:
        return
    coder = coder_for(schema, strict=True)
    assert coder.decode(data).keys() == set(schema.names)
    check_coder(coder, data)


def check(data: bytes) -> None:
    check_against_protobuf(data)
    check_inference(data)
    for coder in CODERS:
        check_coder(coder, data)


def seeds() -> list[bytes]:
    return [
        example(i=[1, 2, 300, 4], f=[0.5], b=["é".encode(), b""], raw=[bytes(16)]),
        example(i=[3, 9], f=[1.0, 2.0], b=[b"a", b"b", b"c"], n=[1, 0, 2]),
        example(i=[(-3) ** power for power in range(39)], f=None, b=bytes),
        example(**{"b": [b"x"], "b$row_lengths_1": [0, 1], "s.x": [1], "s.y": [b"1.50"]}),
        example(i=[1]) + example(i=[2], a_name_of_more_than_sixteen_bytes=[b"\xff"]),
        # Unpacked values, and a group among the fields.
        bytes.fromhex("0a0d0a0b0a016912061a04080108026b08016c"),
    ]

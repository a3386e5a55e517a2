"""The checks of `fuzz_example`, on records with feature lists."""

from beam_tfrecord.example.coder import SequenceExampleProtoCoder
from beam_tfrecord.example.specs import (
    FixedLenFeature,
    FixedLenSequenceFeature,
    RaggedFeature,
    VarLenFeature,
)
from tests.example.support import sequence_example
from tests.fuzz.fuzz_example import check_against_protobuf, check_coder, check_inference

CODERS = [
    SequenceExampleProtoCoder(
        {"id": FixedLenFeature([], int, 0)},
        {
            "i": VarLenFeature(int),
            "f": FixedLenSequenceFeature([2], float, allow_missing=True),
            "b": FixedLenSequenceFeature([], str, allow_missing=True),
        },
    ),
    SequenceExampleProtoCoder(
        {}, {"b": RaggedFeature(bytes, partitions=[RaggedFeature.RowLengths("i")])}
    ),
]


def check(data: bytes) -> None:
    check_against_protobuf(data)
    check_inference(data)
    for coder in CODERS:
        check_coder(coder, data)


def seeds() -> list[bytes]:
    return [
        sequence_example({"id": [7]}, i=[[1, 2], int, None, [300]], f=[[0.5, 1.5]], b=[[b"a"]]),
        sequence_example({}, i=[[1, 1], [0]], b=[[b"a", b"b"], bytes]),
        sequence_example({"id": None}, i=[]) + sequence_example({}, i=[list(range(100, 200))]),
    ]

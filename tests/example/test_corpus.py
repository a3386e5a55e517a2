"""Agreement with what TensorFlow, tensorflow-transform and protobuf recorded."""

import pickle

import pytest

from beam_tfrecord import (
    ExampleError,
    ExampleProtoCoder,
    SequenceExampleProtoCoder,
    as_schema,
    infer_schema,
    tf_record_iterator,
)
from beam_tfrecord.example.coder import coder_for
from beam_tfrecord.example.features import parse_features
from tests.example.support import cases, exact, stored, tfmd, untag
from tests.support import CORPUS, needs_corpus

PHRASES_KEPT = (
    "got wrong number of values",
    "Encountered ragged dimension after uniform",
    "min_fraction",
    "did not exist in the schema",
    "is not supported",
    "out of range",
    "surrogates not allowed",
    "wanted",
)
# The oracle refuses these for no good reason.
ACCEPTED = {"bool_ndarray": [1, 1, 1, 1], "tuple_into_varlen": [1, 2]}


@cases("encode")
def test_rows_encode_to_the_oracles_bytes(case):
    schema, row = tfmd(case["schema"]), untag(case["row"])
    if case["name"] in ACCEPTED:
        record = ExampleProtoCoder(schema).encode(row)
        assert list(stored(record).values()) == [ACCEPTED[case["name"]]]
    elif "error" in case or "quirk" in case:
        phrase = case.get("error", {}).get("phrase")
        with pytest.raises(ValueError, match=phrase if phrase in PHRASES_KEPT else "feature '"):
            ExampleProtoCoder(schema).encode(row)
    else:
        coder = pickle.loads(pickle.dumps(ExampleProtoCoder(schema)))
        record = bytes.fromhex(case["example"])
        assert coder.encode(row) == record
        assert coder.encode_batch(coder.decode_batch([record])) == [record]
        assert ExampleProtoCoder(coder.schema.to_tfmd()).encode(row) == record


def check_decoding(coder, record, row):
    if row is None:
        for decode in (coder.decode, lambda record: coder.decode_batch([record])):
            with pytest.raises(ExampleError):
                decode(record)
        return
    batch = coder.decode_batch([record])
    batch.validate(full=True)
    assert exact(coder.decode(record)) == exact(row) == exact(batch.to_pylist()[0])


@cases("decode")
def test_records_decode_to_the_oracles_rows(case):
    row = untag(case.get("row"))
    if case["name"] == "unknown_in_entry":  # The oracle drops the feature.
        row = {"x": [403, 636, 6]}
    elif "quirk" in case or case["name"] == "sequence_example_as_example":
        row = None
    check_decoding(ExampleProtoCoder(tfmd(case["schema"])), bytes.fromhex(case["example"]), row)


@cases("decode")
def test_features_with_no_schema_are_those_that_protobuf_finds(case):
    record = bytes.fromhex(case["example"])
    if case["features"] is None:
        with pytest.raises(ExampleError, match="not a valid Example"):
            parse_features(record)
    else:
        found = parse_features(record)
        assert exact({name: found[name] for name in case["features"]}) == exact(
            untag(case["features"])
        )
        assert len(found) - len(case["features"]) == (
            case["name"] in ("unknown_in_entry", "sequence_example_as_example")
        )


@cases("sequence")
def test_sequence_examples_decode_to_the_oracles_rows_and_back(case):
    coder = SequenceExampleProtoCoder(tfmd(case["schema"]))
    row = None if "error" in case else untag(case["context"] | case["feature_lists"])
    check_decoding(coder, bytes.fromhex(case["example"]), row)
    if row:
        record = coder.encode(row)
        assert coder.decode(record) == row
        assert coder.encode_batch(coder.decode_batch([record])) == [record]


def with_values(record):
    return {name: values for name, values in stored(record).items() if values is not None}


@needs_corpus
@pytest.mark.parametrize("inferred", [False, True])
@pytest.mark.parametrize(
    ("file", "schema"),
    [
        ("taxi-eval-00000.gz", "taxi"),
        ("taxi-transformed-eval.gz", "taxi-transformed"),
        ("penguin-train.gz", "penguin"),
        ("sequence-eval.gz", "sequence"),
        ("images-validation.tfrecord.gz", "images"),
    ],
)
def test_public_files_decode_and_encode_back(file, schema, inferred):
    path = CORPUS / "public" / file
    schema = infer_schema(path) if inferred else as_schema(path.with_name(f"{schema}.schema.pbtxt"))
    coder = coder_for(schema, strict=True)
    records = list(tf_record_iterator(path))
    batch = coder.decode_batch(records)
    batch.validate(full=True)
    again = [coder.encode(coder.decode(record)) for record in records]
    assert coder.encode_batch(batch) == again
    assert [with_values(record) for record in again] == [with_values(record) for record in records]


@needs_corpus
def test_the_kindless_features_of_the_taxi_file_decode_as_none():
    path = CORPUS / "public" / "taxi-eval-00000.gz"
    coder = ExampleProtoCoder(path.with_name("taxi.schema.pbtxt"))
    decoded = [
        coder.decode(record)[name]
        for record in tf_record_iterator(path)
        for name, values in stored(record).items()
        if values is None
    ]
    assert set(decoded) == {None}

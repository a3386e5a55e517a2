import pytest

from beam_tfrecord import (
    ExampleError,
    FixedLenFeature,
    FixedLenSequenceFeature,
    SequenceFileWriter,
    TFRecordWriter,
    VarLenFeature,
    infer_schema,
    read_blocks,
)
from beam_tfrecord.example.coder import coder_for
from beam_tfrecord.example.features import is_example, parse_features
from beam_tfrecord.reading.inference import survey_blocks
from tests.example.support import example, sequence_example


@pytest.fixture
def write(tmp_path):
    def write(*records):
        with TFRecordWriter(tmp_path / "data") as writer:
            for record in records:
                writer.write(record)
        return tmp_path / "data"

    return write


RECORDS = [
    example(id=[1], pair=[0.5, 1.5], words=[b"a"], sometimes=[1], never=None, short=[1]),
    example(id=[2], pair=[0.5, 1.5], words=[b"a", b"b"], sometimes=None, short=int),
]


def test_the_whole_data_gives_the_narrowest_schema_that_loses_nothing(write):
    assert infer_schema(write(*RECORDS)).specs == {
        "id": FixedLenFeature([], int),
        "never": VarLenFeature(bytes),
        "pair": FixedLenFeature([2], float),
        "short": VarLenFeature(int),
        "sometimes": FixedLenFeature([], int, optional=True),
        "words": VarLenFeature(bytes),
    }


def test_a_sample_makes_features_optional_and_needs_many_lists_to_fix_a_length(write):
    path = write(*RECORDS * 10)
    few, many = (infer_schema(path, sample=sample).specs for sample in (2, 20))
    assert few["id"] == FixedLenFeature([], int, optional=True)
    assert (few["pair"], many["pair"]) == (
        VarLenFeature(float),
        FixedLenFeature([2], float, optional=True),
    )
    assert survey_blocks(read_blocks(path)).schema(complete=False).specs == many


@pytest.mark.parametrize(
    ("later", "message"), [({"y": [1]}, "not in the schema"), ({"x": [1, 2]}, "wrong number")]
)
def test_a_record_beyond_the_sample_that_does_not_fit_is_an_error(write, later, message):
    schema = infer_schema(write(example(x=[1]), example(**later)), sample=1)
    with pytest.raises(ExampleError, match=message):
        coder_for(schema, strict=True).decode(example(**later))


def test_feature_lists_make_a_schema_of_sequence_examples(write):
    record = sequence_example(
        {"id": [1]}, tokens=[[1], [2, 3]], scores=[[0.5], [1.5]], gaps=[[1], None]
    )
    schema = infer_schema(write(record))
    assert schema.specs["scores"] == FixedLenSequenceFeature([], float)
    row = {"id": 1, "tokens": [[1], [2, 3]], "scores": [0.5, 1.5], "gaps": [[1], None]}
    assert coder_for(schema).decode(record) == row


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (example(a=[1], x=[0.5]), "feature 'x': expected int64 values, as before"),
        (example(a=[1]) + b"\xff", "not a valid Example"),
    ],
)
def test_a_bad_record_is_an_error_with_its_place_or_is_skipped_whole(write, bad, message):
    good = example(x=[1])
    path = write(good, bad, good)
    with pytest.raises(ExampleError, match=f"data, byte {len(good) + 16}: {message}"):
        infer_schema(path)
    assert survey_blocks(read_blocks(path), skip_bad=True).schema().names == ["x"]


def test_statistics_give_kind_shape_and_presence(write):
    found = {
        feature.name: feature
        for feature in survey_blocks(read_blocks(write(*RECORDS))).statistics()
    }
    summary = {
        name: (one.kind, one.shape, one.presence, one.fewest, one.most)
        for name, one in found.items()
    }
    assert summary["sometimes"] == ("int64", (), 0.5, 1, 1)
    assert summary["words"] == ("bytes", None, 1.0, 1, 2)
    assert summary["never"] == (None, None, 0.0, 0, 0)


def test_features_are_reachable_with_no_schema():
    record = sequence_example({"a": [1], "b": None}, a=[[b"x"], None])
    assert parse_features(record) == {"a": [1], "b": None, "a (feature list)": [[b"x"], None]}


def test_only_bytes_with_a_feature_are_taken_for_an_example():
    assert is_example(example(x=[1])) and is_example(sequence_example({}, x=[[1]]))
    assert not any(map(is_example, [b"", b"\n\0", b"plain text", b"\x08\x01", example(x=[1])[:-1]]))


def test_a_sequence_file_is_refused_as_such(tmp_path):
    with SequenceFileWriter(tmp_path / "data", "NullWritable", "BytesWritable") as writer:
        writer.write(None, b"")
    with pytest.raises(ValueError, match="it is a SequenceFile"):
        infer_schema(tmp_path)

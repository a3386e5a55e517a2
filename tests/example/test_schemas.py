import pickle
from typing import NamedTuple

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pytest
from apache_beam.typehints.row_type import RowTypeConstraint

from beam_tfrecord import (
    ExampleProtoCoder,
    FixedLenFeature,
    FixedLenSequenceFeature,
    RaggedFeature,
    SequenceExampleProtoCoder,
    SparseFeature,
    VarLenFeature,
    as_schema,
)
from beam_tfrecord.example.schema import as_sequence_schema
from tests.example.support import example, tfmd

LENGTHS, UNIFORM = RaggedFeature.RowLengths, RaggedFeature.UniformRowLength
SPECS = {
    "scalar": FixedLenFeature([], int),
    "matrix": FixedLenFeature([2, 3], float, 0.5),
    "words": VarLenFeature(bytes),
    "sparse": SparseFeature(["row", "column"], "value", float, [4, -1], already_sorted=True),
    "ragged": RaggedFeature(int, "ids", [LENGTHS("lengths"), UNIFORM(2)]),
}


def test_specs_survive_tfmd_its_text_file_and_pickle(tmp_path):
    schema = as_schema(SPECS)
    (tmp_path / "schema.pbtxt").write_text(str(schema.to_tfmd()))
    copies = [schema.to_tfmd(), tmp_path / "schema.pbtxt", pickle.loads(pickle.dumps(schema))]
    assert {as_schema(copy) for copy in copies} == {schema}
    assert schema != as_schema({**SPECS, "words": VarLenFeature(int)})


def test_tfmd_keeps_the_feature_lists_apart():
    schema = as_sequence_schema({"id": SPECS["scalar"]}, {"steps": VarLenFeature(int)})
    again = as_schema(schema.to_tfmd())
    assert (again.names, again.feature_lists) == (["id", "steps"], {"steps"})
    with pytest.raises(ValueError, match="use SequenceExampleProtoCoder"):
        ExampleProtoCoder(again)


def test_a_dense_representation_reads_the_column_that_it_names():
    text = """feature { name: "stored" type: INT } tensor_representation_group { key: "" value {
        tensor_representation { key: "shown" value { dense_tensor { column_name: "stored" } } }
    } }"""
    assert ExampleProtoCoder(tfmd(text)).decode(example(stored=[1])) == {"stored": 1}


def test_one_dtype_has_many_spellings():
    assert (
        len(
            {
                VarLenFeature(dtype)
                for dtype in (int, np.int64, "int64", np.dtype(">i8"), pa.int64())
            }
        )
        == 1
    )


def test_tensorflows_specs_are_taken_as_ours():
    tf = pytest.importorskip("tensorflow")
    theirs = {
        "scalar": tf.io.FixedLenFeature(tf.TensorShape([]), tf.int64),
        "matrix": tf.io.FixedLenFeature([2, 3], tf.float32, tf.constant(0.5)),
        "words": tf.io.VarLenFeature(tf.string),
        "sparse": tf.io.SparseFeature(["row", "column"], "value", tf.float32, [4, -1], True),
        "ragged": tf.io.RaggedFeature(
            tf.int64,
            "ids",
            [tf.io.RaggedFeature.RowLengths("lengths"), tf.io.RaggedFeature.UniformRowLength(2)],
        ),
    }
    assert as_schema(theirs) == as_schema(SPECS)


def test_beams_row_type_is_a_schema():
    row_type = RowTypeConstraint.from_fields(
        [("a", np.int32), ("b", list[str]), ("c", beam.typehints.Optional[float])]
    )
    assert as_schema(row_type).specs == {
        "a": FixedLenFeature([], np.int32),
        "b": VarLenFeature(str),
        "c": FixedLenFeature([], np.float64, optional=True),
    }


def test_select_keeps_the_given_order_and_takes_parts_or_wholes():
    schema = as_schema(SPECS)
    assert schema.select(["words", "ragged", "row"]).names == ["words", "ids", "lengths", "row"]
    with pytest.raises(ValueError, match="no column 'nope': it has 'scalar', "):
        schema.select(["nope"])
    arrow = pa.schema({"a": pa.int8(), "s": pa.struct({"x": pa.string()})})
    assert as_schema(arrow).select(["s"]).to_arrow() == arrow.remove(0)
    sequence = as_sequence_schema({"id": SPECS["scalar"]}, {"steps": VarLenFeature(int)})
    assert sequence.select(["id"]).is_sequence


class Unsupported(NamedTuple):
    x: complex


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (
            lambda: RaggedFeature(int, "v", [UNIFORM(2), LENGTHS("n")]),
            "Encountered ragged dimension after uniform",
        ),
        (lambda: FixedLenFeature([None], int), "fully known shape"),
        (lambda: FixedLenSequenceFeature([0], int), "cannot be empty"),
        (lambda: VarLenFeature(None), "not supported"),
        (lambda: VarLenFeature(bytes, raw=True), "only numbers"),
        (lambda: SparseFeature(["i", "j"], "v", int, 3), "a size for each"),
        (lambda: as_schema({"x": int}), "feature 'x': expected a feature spec"),
        (
            lambda: as_schema({"x": FixedLenFeature([2**20, 2**20], int, 0)}),
            "feature 'x' has more than",
        ),
        (lambda: as_schema({**SPECS, "ids": VarLenFeature(float)}), "feature 'ids' .* clash"),
        (lambda: as_schema(Unsupported), "field 'x': .* not supported"),
        (
            lambda: as_schema(pa.schema({"a.b": pa.int8(), "a": pa.struct({"b": pa.int8()})})),
            "clash.*'a.b'",
        ),
        (lambda: as_schema(pa.schema({"a": pa.struct({})})), "no fields"),
        (lambda: as_schema(SPECS, feature_names={"b": "c"}), "not a field"),
        (lambda: as_schema(__file__), "not a schema in TFMD's text form"),
        (lambda: ExampleProtoCoder({"x": FixedLenFeature([2], int, [1])}), "default value .* 'x'"),
        (lambda: SequenceExampleProtoCoder(SPECS, {"words": VarLenFeature(int)}), "both"),
    ],
)
def test_a_bad_schema_is_refused_at_once(make, message):
    with pytest.raises(ValueError, match=message):
        make()

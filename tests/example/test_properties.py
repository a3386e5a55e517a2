"""On random schemas and rows, protobuf, the row path and the Arrow path all agree."""

import decimal
import random

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from beam_tfrecord import (
    ExampleProtoCoder,
    FixedLenFeature,
    SequenceExampleProtoCoder,
    VarLenFeature,
)
from tests.example.support import SequenceExample, exact, fill
from tests.fuzz import fuzz_example, fuzz_sequence_example

VALUES = {
    int: st.integers(-(2**63), 2**63 - 1) | st.integers(0, 2**29),
    float: st.floats(width=32, allow_nan=False),
    bytes: st.binary(max_size=200),
}
NAMES = st.text(max_size=3) | st.sampled_from(
    ["a", "ab", "a" * 16, "a" * 8 + "b" + "a" * 8, "a" * 17]
)


@st.composite
def flat_cases(draw):
    """Kinds and sizes by name, which of them are feature lists, and some rows."""
    forms = st.tuples(st.sampled_from(list(VALUES)), st.none() | st.integers(0, 3))
    features = draw(st.dictionaries(NAMES, forms, min_size=1, max_size=5))
    lists = {name for name in features if draw(st.integers(0, 3)) == 0}

    def values(name):
        kind, size = features[name]
        if size is not None and name not in lists:
            return st.none() | st.lists(VALUES[kind], min_size=size, max_size=size)
        one = st.none() | st.lists(VALUES[kind], max_size=60 if kind is int else 4)
        return st.none() | st.lists(one, max_size=3) if name in lists else one

    rows = st.fixed_dictionaries({name: values(name) for name in features})
    return features, lists, draw(st.lists(rows, max_size=4))


@settings(max_examples=60)
@given(flat_cases())
def test_rows_and_arrow_give_the_bytes_of_protobuf_and_read_them_back(case):
    features, lists, rows = case
    specs = {
        name: VarLenFeature(kind)
        if size is None or name in lists
        else FixedLenFeature([size], kind, optional=True)
        for name, (kind, size) in features.items()
    }
    context = {name: spec for name, spec in specs.items() if name not in lists}
    steps = {name: spec for name, spec in specs.items() if name in lists}
    coder = SequenceExampleProtoCoder(context, steps) if lists else ExampleProtoCoder(context)
    messages = [SequenceExample() for _ in rows]
    for row, message in zip(rows, messages, strict=True):
        for name, (kind, _) in features.items():
            if name not in lists:
                fill(message.context.feature[name], row[name], kind)
            elif row[name] is not None:
                stored = message.feature_lists.feature_list[name]
                for step in row[name]:
                    fill(stored.feature.add(), step, kind)
    records = [coder.encode(row) for row in rows]
    assert [SequenceExample.FromString(record) for record in records] == messages
    table = pa.Table.from_pylist(rows, coder.schema.to_arrow())
    assert coder.encode_batch(table) == coder.encode_spans(table).tolist() == records
    theirs = [message.SerializeToString() for message in messages]
    batch = coder.decode_batch(theirs)
    batch.validate(full=True)
    assert exact([*map(coder.decode, theirs)]) == exact(rows) == exact(batch.to_pylist())


LEAVES = {
    pa.bool_(): st.booleans(),
    pa.int8(): st.integers(-128, 127),
    pa.uint32(): st.integers(0, 2**32 - 1),
    pa.int64(): VALUES[int],
    pa.uint64(): st.integers(0, 2**64 - 1),
    pa.float16(): st.floats(width=16, allow_nan=False).map(np.float16),
    pa.float32(): VALUES[float],
    pa.float64(): VALUES[float],
    pa.string(): st.text(max_size=5),
    pa.string_view(): st.text(max_size=20),
    pa.large_binary(): st.binary(max_size=5),
    pa.binary(2): st.binary(min_size=2, max_size=2),
    pa.dictionary(pa.int8(), pa.string()): st.sampled_from("abc"),
    pa.date32(): st.dates(),
    pa.date64(): st.dates(),
    pa.timestamp("us"): st.datetimes(),
    pa.time64("us"): st.times(),
    pa.time32("s"): st.times().map(lambda time: time.replace(microsecond=0)),
    pa.decimal128(12, 9): st.integers(-(10**12) + 1, 10**12 - 1).map(
        lambda n: decimal.Decimal(n).scaleb(-9)
    ),
}
TYPES = st.recursive(
    st.sampled_from(list(LEAVES)),
    lambda inner: st.one_of(
        inner.map(pa.list_),
        inner.map(pa.large_list),
        st.builds(pa.list_, inner, st.integers(1, 2)),
        st.lists(inner, min_size=1, max_size=2).map(
            lambda types: pa.struct(zip("xy", types, strict=False))
        ),
        inner.map(lambda value: pa.map_(pa.string(), value)),
    ),
    max_leaves=4,
)


def values_of(arrow, nullable):
    if pa.types.is_struct(arrow):
        values = st.fixed_dictionaries(
            {part.name: values_of(part.type, nullable) for part in arrow}
        )
        values = values.map(lambda row: None if all(item is None for item in row.values()) else row)
    elif pa.types.is_map(arrow):
        values = st.dictionaries(st.text(max_size=2), values_of(arrow.item_type, False), max_size=2)
    elif hasattr(arrow, "value_field"):
        size = getattr(arrow, "list_size", None)
        values = st.lists(
            values_of(arrow.value_type, False), min_size=size or 0, max_size=size or 3
        )
    else:
        values = LEAVES[arrow]
    return st.one_of(values, values, st.none()) if nullable else values


@settings(max_examples=200)
@given(st.data(), TYPES, st.integers(0, 2))
def test_a_column_of_any_type_survives_both_paths(data, arrow, skipped):
    values = data.draw(st.lists(values_of(arrow, True), min_size=skipped, max_size=6))
    table = pa.table({"c": pa.array(values, arrow)}).slice(skipped)
    rows = [{"c": value} for value in values[skipped:]]
    coder = ExampleProtoCoder(table.schema)
    records = coder.encode_batch(table)
    assert [coder.encode(row) for row in rows] == records
    assert [coder.decode(record) for record in records] == rows
    batch = coder.decode_batch(records)
    batch.validate(full=True)
    assert batch.schema == table.schema
    assert batch.to_pylist() == table.to_pylist()
    # The same features, under a schema that knows nothing of the nesting.
    flat = ExampleProtoCoder(coder.schema.flat())
    assert flat.encode_batch(flat.decode_batch(records)) == flat.encode_batch(table) == records


@pytest.mark.parametrize("harness", [fuzz_example, fuzz_sequence_example])
def test_damaged_records_are_read_as_protobuf_reads_them_or_refused(harness):
    rng = random.Random(1)
    for _ in range(800):
        data = bytearray(rng.choice(harness.seeds()))
        for _ in range(rng.randint(1, 2)):
            at = rng.randrange(len(data))
            data[at : at + rng.choice([1, 1, 1, 1, 0, 2])] = [
                rng.choice([rng.randrange(256), rng.randrange(32)])
            ]
        harness.check(bytes(data))

"""Values at the edges of each class that can be written."""

from beam_tfrecord.sequencefile.cells import Cell, DeleteMarker
from beam_tfrecord.sequencefile.writables import ArrayOf, CustomClass


def integers(bits):
    near = [sign * (1 << n) + step for n in range(64) for sign in (1, -1) for step in (-1, 0)]
    return sorted({n for n in [*near, -112, -113] if -(1 << bits - 1) <= n < 1 << bits - 1})


STRINGS = ["", "a", "nul\0", "café", "日本語", "😀 astral", "x" * 127, "x" * 128, "x" * 40_000]
FLOATS = [0.0, -0.0, 1.5, 2.0**-149, float("inf"), float("-inf"), float("nan")]
MIXED = {"t": True, "i": -5, "f": 0.1, "s": "é", "b": b"\xff", "n": None, 7: 1, b"k": {"x": 2.5}}

# Hadoop can load these classes.
HADOOP_SAMPLES = {
    "NullWritable": [None] * 3,
    "BooleanWritable": [True, False],
    "ByteWritable": integers(8),
    "ShortWritable": integers(16),
    "IntWritable": integers(32),
    "LongWritable": integers(64),
    "VIntWritable": integers(32),
    "VLongWritable": integers(64),
    "FloatWritable": FLOATS,
    "DoubleWritable": [*FLOATS, 0.1, 1e300],
    "Text": STRINGS,
    "UTF8": STRINGS,
    "BytesWritable": [b"", b"\xff" * 40, bytes(range(256))],
    "MD5Hash": [bytes(16), bytes(range(16))],
    "ArrayPrimitiveWritable": [[], [True, False], [1, -(2**63)], [0.1, 2.0], b"\0\xff"],
    "MapWritable": [{}, {"list": [1, 2]}, MIXED, {"f": 0.5}, {"a": {"b": {}}}],
    # Hadoop does not empty a sorted map that it reuses, so each has the keys of those before.
    "SortedMapWritable": [{}, {"b": 1.5, "a": MIXED}, {"c": 1, "b": None, "a": "a"}],
    CustomClass("SeqTool$TextArray", ArrayOf("Text")): [[], STRINGS],
    CustomClass("SeqTool$IntArray", ArrayOf("IntWritable")): [[], integers(32)],
}
SAMPLES = HADOOP_SAMPLES | {
    "ImmutableBytesWritable": [b"", b"row"],
    "Result": [
        [],
        [Cell(b"r", b"f", b"q", 2**63 - 1, b"v" * 300), DeleteMarker(b"r", b"f", b"", 5, b"", 14)],
    ],
    CustomClass("com.example.Grid", ArrayOf("VIntWritable", 2)): [[], [[], [1, 300], [-4]]],
    CustomClass("com.example.Name", "Text"): STRINGS,
}


def name_of(java_class):
    return getattr(java_class, "name", java_class)


WRITABLES = {custom.name: custom.like for custom in SAMPLES if isinstance(custom, CustomClass)}

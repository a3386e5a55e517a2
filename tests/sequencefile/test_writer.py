import io
import pickle
import random

import pytest

from beam_tfrecord.core._buffer import Buffer
from beam_tfrecord.core.errors import CorruptFileError
from beam_tfrecord.sequencefile.reader import SequenceFileReader
from beam_tfrecord.sequencefile.writables import ArrayOf, CustomClass
from beam_tfrecord.sequencefile.writer import SequenceFileWriter, SequenceFormat
from tests.sequencefile.files import (
    LAYOUTS,
    MARKER,
    blocks_of,
    header,
    i32,
    joined,
    pairs_of,
    record,
    text,
)

each_compression = pytest.mark.parametrize("compression", ["none", "record", "block"])


def test_an_uncompressed_file_has_the_formats_bytes_and_a_marker_of_its_own(tmp_path):
    markers = set()
    for path in [tmp_path / "a", tmp_path / "b"]:
        with SequenceFileWriter(
            path, "Text", "Text", compression="none", metadata={"m": "é"}
        ) as out:
            out.write("k", "v")
        marker = SequenceFileReader(path).header.sync_marker
        expected = header(metadata=i32(1) + text("m") + text("é")) + record(text("k"), text("v"))
        assert path.read_bytes() == expected.replace(MARKER, marker)
        markers.add(marker)
    assert len(markers) == 2


@pytest.mark.parametrize(("compression", "codec"), LAYOUTS)
def test_every_layout_reads_back_in_several_splits(compression, codec, tmp_path):
    noise = random.Random(3)
    pairs = [(n, noise.randbytes(n % 5 * 100) * 30) for n in range(200)]
    pairs[50] = (50, noise.randbytes(300_000))
    path = tmp_path / "file"
    with SequenceFileWriter(
        path, "IntWritable", "BytesWritable", compression=compression, codec=codec
    ) as writer:
        for pair in pairs:
            writer.write(*pair)
    data = path.read_bytes()
    parts = [pairs_of(data, start, start + 50_000) for start in range(0, len(data), 50_000)]
    assert joined(parts) == pairs
    assert sum(map(bool, parts)) > 1
    assert len(data) < (1_600_000 if compression == "none" else 500_000)


@each_compression
@pytest.mark.parametrize("pairs_per_call", [1, 77, 5000])
def test_a_stream_takes_runs_of_any_size_and_holds_back_one_block(compression, pairs_per_call):
    layout = pickle.loads(
        pickle.dumps(SequenceFormat("IntWritable", "Text", compression=compression, codec="lz4"))
    )
    pairs, file = [(n, "v" * 700) for n in range(5000)], io.BytesIO()
    stream, buffer = layout.open(file), Buffer()
    for start in range(0, len(pairs), pairs_per_call):
        for pair in pairs[start : start + pairs_per_call]:
            layout.encode_into(pair, buffer)
        stream.write_encoded(buffer)
        buffer.truncate(0)
    assert len(pairs_of(file.getvalue())) > 3500
    stream.finish()
    assert pairs_of(file.getvalue()) == pairs


def test_blocks_of_empty_records_are_closed_too(tmp_path):
    with SequenceFileWriter(tmp_path / "file", "NullWritable", "NullWritable") as writer:
        for _ in range(200_000):
            writer.write(None, None)
    blocks = list(blocks_of((tmp_path / "file").read_bytes()))
    assert [len(block) for block in blocks] == [125_000, 75_000]


@each_compression
def test_flush_shows_the_pairs_so_far_and_a_refused_pair_changes_nothing(compression, tmp_path):
    path = tmp_path / "file"
    with SequenceFileWriter(path, "Text", "IntWritable", compression=compression) as writer:
        writer.flush()
        assert list(SequenceFileReader(path)) == []
        writer.write("a", 1)
        with pytest.raises(TypeError, match=r"cannot write the key as org.apache.hadoop.io.Text"):
            writer.write(5, 1)
        writer.flush()
        assert list(SequenceFileReader(path)) == [("a", 1)]
        writer.write("b", 2)
    assert list(SequenceFileReader(path)) == [("a", 1), ("b", 2)]
    writer.close()
    with pytest.raises(ValueError, match="closed"):
        writer.write("c", 3)


@each_compression
def test_a_file_left_on_an_exception_reads_as_cut(compression, tmp_path):
    path = tmp_path / "file"
    with (
        pytest.raises(KeyError),
        SequenceFileWriter(path, "Text", "Text", compression=compression) as writer,
    ):
        writer.write("a", "b")
        raise KeyError
    reader = SequenceFileReader(path)
    assert next(reader) == ("a", "b")
    with pytest.raises(CorruptFileError, match="truncated"):
        next(reader)


def test_a_writer_that_is_never_closed_loses_nothing(tmp_path):
    SequenceFileWriter(tmp_path / "file", "Text", "Text").write("a", "b")
    assert list(SequenceFileReader(tmp_path / "file")) == [("a", "b")]


def test_a_custom_class_takes_serialized_bytes(tmp_path):
    with SequenceFileWriter(tmp_path / "file", "NullWritable", CustomClass("a.B")) as writer:
        writer.write(None, b"xyz")
    reader = SequenceFileReader(tmp_path / "file", raw=True)
    assert (reader.header.value_class, list(reader)) == ("a.B", [(b"", b"xyz")])


@pytest.mark.parametrize("pair", ["ab", ("a",), ("a", "b", "c"), {"a": 1, "b": 2}, None])
def test_only_a_pair_is_a_pair(pair):
    with pytest.raises((TypeError, ValueError), match=r"expected a \(key, value\) pair"):
        SequenceFormat("Text", "Text").encode_into(pair, Buffer())


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"value_class": "Txt"}, "Txt"),
        ({"value_class": "ArrayWritable"}, "CustomClass"),
        ({"value_class": CustomClass("a.B", ArrayOf(len))}, "len"),
        ({"value_class": str}, "Java class"),
        ({"compression": "gzip"}, "compression"),
        ({"codec": "lzo"}, "lzo"),
        ({"metadata": {"a": 1}}, "metadata"),
        ({"metadata": {"a": "x" * (16 << 20)}}, "metadata"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_options_fail_before_the_file_is_touched(options, named, tmp_path):
    with pytest.raises((TypeError, ValueError), match=named):
        SequenceFileWriter(tmp_path / "f", **{"key_class": "Text", "value_class": "Text"} | options)
    assert not (tmp_path / "f").exists()

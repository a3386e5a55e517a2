import itertools
import json
import subprocess
import sys
import zlib

import cramjam
import pytest

from beam_tfrecord.core.errors import CorruptFileError
from beam_tfrecord.sequencefile.reader import SequenceFileReader
from tests.sequencefile.files import (
    IO,
    SYNC,
    block,
    header,
    i32,
    joined,
    pairs_of,
    record,
    stored_block,
    streams,
    text,
    text_file,
)

each_compression = pytest.mark.parametrize("compression", ["none", "record", "block"])
RUNS = [[(f"k{run}.{n}", "v") for n in range(3)] for run in range(3)]


def write(path, data):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(data)
    return path


def test_a_job_output_and_a_mapfile_directory_read_as_they_are(tmp_path):
    write(tmp_path / "part-00000", text_file("block", RUNS[:1])[0])
    write(tmp_path / "part-00001", header())
    write(tmp_path / "part-00002" / "data", text_file("none", RUNS[1:])[0])
    index = header(value=IO + "LongWritable") + record(text("k1.0"), bytes(8))
    write(tmp_path / "part-00002" / "index", index)
    write(tmp_path / "_SUCCESS", b"")
    write(tmp_path / ".part-00000.crc", b"crc\0")
    with SequenceFileReader(tmp_path) as reader:
        assert reader.header.compression == "block"
        assert list(reader) == joined(RUNS)
        assert reader.header.compression == "none"


@each_compression
def test_every_position_resumes_at_the_next_pair_across_files(compression, tmp_path):
    for name in "ab":
        write(tmp_path / name, text_file(compression, RUNS)[0])
    pairs, reader = joined(RUNS) * 2, SequenceFileReader(tmp_path)
    positions = [reader.position, *(reader.position for _ in reader)]
    assert len(positions) == len(pairs) + 1
    for done, position in enumerate(positions):
        saved = json.loads(json.dumps(position))
        assert list(SequenceFileReader(tmp_path, position=saved)) == pairs[done:]
        reader.seek(position)
        assert reader.position == position
        assert list(itertools.islice(reader, 2)) == pairs[done : done + 2]


@each_compression
def test_a_position_deep_in_a_large_file_needs_none_of_the_start(compression, tmp_path):
    runs = [[(f"k{run}.{n}", "v" * 30_000) for n in range(50)] for run in range(5)]
    data, points = text_file(compression, runs)
    with SequenceFileReader(write(tmp_path / "file", data)) as reader:
        assert len(list(itertools.islice(reader, 222))) == 222
    write(tmp_path / "file", data[: points[0]] + b"?" * 40 + data[points[0] + 40 :])
    assert list(SequenceFileReader(tmp_path, position=reader.position)) == joined(runs)[222:]


def test_a_position_of_another_file_is_refused(tmp_path):
    data = text_file("none", RUNS)[0]
    position = SequenceFileReader(write(tmp_path / "a", data)).position
    with pytest.raises(ValueError, match="does not read"):
        SequenceFileReader(write(tmp_path / "b", data), position=position)
    with pytest.raises(ValueError, match="no place"):
        SequenceFileReader(tmp_path, position=position._replace(offset=position.offset + 1))
    with pytest.raises(ValueError, match="past the end"):
        list(SequenceFileReader(tmp_path, position=position._replace(records=10)))
    write(tmp_path / "a", data.replace(SYNC[4:], bytes(range(16))))
    with pytest.raises(ValueError, match="replaced"):
        SequenceFileReader(tmp_path, position=position)


@pytest.mark.parametrize("bad", [record(text("k"), text(b"\xff")), b"cut"])
def test_the_pairs_before_damage_arrive_and_the_error_repeats(bad, tmp_path):
    data = text_file("none", RUNS)[0]
    reader = SequenceFileReader(write(tmp_path / "file", data + bad))
    assert list(itertools.islice(reader, 9)) == joined(RUNS)
    for _ in range(2):
        with pytest.raises(CorruptFileError, match=f"file, byte {len(data)}: "):
            next(reader)


def test_a_closed_reader_does_not_look_finished(tmp_path):
    with SequenceFileReader(write(tmp_path / "file", text_file("none", RUNS)[0])) as reader:
        next(reader)
    with pytest.raises(ValueError, match="closed"):
        next(reader)


def test_a_missing_codec_is_named_even_in_a_file_without_records(tmp_path):
    data = header(compression="block", codec="com.hadoop.compression.lzo.LzoCodec")
    with pytest.raises(CorruptFileError, match=r"lzo.seq.*com.hadoop.compression.lzo.LzoCodec"):
        SequenceFileReader(write(tmp_path / "lzo.seq", data))


def test_a_snappy_value_in_groups_of_several_chunks_reads_whole():
    def group(data):
        parts = [data[start : start + 218_421] for start in range(0, len(data), 218_421)]
        chunks = [bytes(cramjam.snappy.compress_raw(part)) for part in parts]
        return i32(len(data)) + b"".join(i32(len(chunk)) + chunk for chunk in chunks)

    value = bytes(range(250)) * 4000
    stored = group(i32(len(value))) + group(value) + i32(0)
    classes = IO + "NullWritable", IO + "BytesWritable"
    as_record = header(*classes, "record", "Snappy") + record(b"", stored)
    *others, _ = streams([(b"", i32(len(value)) + value)])
    as_block = header(*classes, "block", "Snappy") + stored_block(1, [*map(group, others), stored])
    assert pairs_of(as_record) == pairs_of(as_block) == [(None, value)]


def test_reading_pairs_imports_nothing_heavy(tmp_path):
    path = write(tmp_path / "file", text_file("block", RUNS)[0])
    program = (
        "import sys; from beam_tfrecord.sequencefile.reader import SequenceFileReader;"
        "assert len(list(SequenceFileReader(sys.argv[1]))) == 9;"
        "print(*{'numpy', 'pyarrow', 'apache_beam'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program, path]).strip() == b""


@each_compression
def test_examples_in_bytes_writables_decode_in_any_split(compression):
    from beam_tfrecord import ExampleProtoCoder, FixedLenFeature

    coder = ExampleProtoCoder({"id": FixedLenFeature([], int)})
    rows = [{"id": number} for number in range(6)]
    data = header(IO + "NullWritable", IO + "BytesWritable", compression)
    for example in map(coder.encode, rows):
        value = i32(len(example)) + example
        stored = zlib.compress(value) if compression == "record" else value
        data += block([(b"", value)]) if compression == "block" else SYNC + record(b"", stored)
    for size in [1, 50, len(data)]:
        pairs = joined(pairs_of(data, start, start + size) for start in range(0, len(data), size))
        assert [coder.decode(value) for _, value in pairs] == rows

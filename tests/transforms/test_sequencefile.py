import apache_beam as beam
import pytest
from apache_beam.testing.util import assert_that, equal_to

from beam_tfrecord import (
    ExampleProtoCoder,
    FixedLenFeature,
    ReadAllFromSequenceFile,
    ReadFromSequenceFile,
    ReadFromSequenceFileBatched,
    ReadFromTFRecord,
    SequenceFileReader,
    SequenceFileWriter,
    WriteToSequenceFile,
)
from tests.support import CORPUS, RUNNERS, assert_holds, needs_corpus, pipeline
from tests.tfrecord.files import digest, some_records, write
from tests.transforms.test_sink import run

PAIRS = [(f"key {n}", record) for n, record in enumerate(some_records(400, 20_000))]
CODER = ExampleProtoCoder({"n": FixedLenFeature([], int)})


def write_pairs(path, pairs, **keywords):
    with SequenceFileWriter(path, "Text", "BytesWritable", **keywords) as writer:
        for pair in pairs:
            writer.write(*pair)
    return path


@pytest.mark.parametrize("runner", RUNNERS)
@pytest.mark.parametrize("compression", ["none", "record", "block"])
def test_pairs_come_back_once_through_many_splits(tmp_path, busy_ranges, runner, compression):
    sink = WriteToSequenceFile(tmp_path / "x", "Text", "BytesWritable", compression=compression)
    run(PAIRS, sink, runner)
    (tmp_path / "_SUCCESS").touch()
    (tmp_path / ".x.crc").write_bytes(b"crc")
    with pipeline(runner) as p:
        pairs = p | ReadFromSequenceFile(tmp_path, desired_bundle_size=200_000)
        assert_holds(pairs, PAIRS)
    assert len(busy_ranges) > 2


@needs_corpus
@pytest.mark.parametrize("bundle_bytes", [700, 9000])
def test_corpus_files_give_the_same_pairs_in_a_pipeline(bundle_bytes):
    def summary(pairs):
        return digest(sorted(digest(pair).encode() for pair in pairs))

    paths = [
        *CORPUS.glob("sequencefile/*.seq"),
        *CORPUS.glob("public/*.seq*file"),
        *CORPUS.glob("public/*.seq"),
    ]
    local = {str(path): list(SequenceFileReader(path, raw=True)) for path in paths}
    source = ReadFromSequenceFile(
        paths, raw=True, with_filename=True, desired_bundle_size=bundle_bytes
    )
    with pipeline() as p:
        found = p | source | beam.GroupByKey() | beam.MapTuple(lambda k, v: (k, summary(v)))
        assert_that(found, equal_to([(k, summary(v)) for k, v in local.items() if v]))


@pytest.mark.parametrize("runner", RUNNERS)
def test_read_all_and_batched_agree(tmp_path, runner):
    path = write_pairs(tmp_path / "a", PAIRS[:20], codec="snappy")
    with pipeline(runner) as p:
        assert_that(p | beam.Create([str(path)]) | ReadAllFromSequenceFile(), equal_to(PAIRS[:20]))
        rows = p | ReadFromSequenceFileBatched(path) | beam.FlatMap(lambda table: table.to_pylist())
        assert_that(rows, equal_to([{"key": k, "value": v} for k, v in PAIRS[:20]]), label="rows")


def test_a_value_coder_decodes_the_examples_inside(tmp_path):
    path = write_pairs(tmp_path / "a", [("a", CODER.encode({"n": 1})), ("b", b"\xff")])
    with pipeline() as p:
        pairs, damage = p | ReadFromSequenceFile(path, value_coder=CODER).with_exception_handling()
        assert_that(pairs, equal_to([("a", {"n": 1})]))
        assert_that(damage | beam.Map(lambda one: one.record), equal_to([b"\xff"]), label="damage")


def test_dead_letters_resume_at_the_next_sync(tmp_path):
    data = write_pairs(tmp_path / "a", PAIRS, compression="record").read_bytes()
    (tmp_path / "a").write_bytes(data[:500_000] + bytes(30_000) + data[530_000:])

    keys = [key for key, _ in PAIRS]

    def check(found):
        assert set(keys[-200:]) < set(found) < set(keys)

    with pipeline() as p:
        source = ReadFromSequenceFile(tmp_path, desired_bundle_size=100_000)
        pairs, damage = p | source.with_exception_handling()
        assert_that(pairs | beam.Keys(), check)
        assert_that(
            damage | beam.Map(lambda one: one.path) | beam.Distinct(),
            equal_to([f"{tmp_path}/a"]),
            label="damage",
        )


def test_pairs_that_do_not_fit_their_writables_are_rejected(tmp_path):
    sink = WriteToSequenceFile(tmp_path / "x", "Text", "IntWritable").with_exception_handling()
    with pipeline() as p:
        _, rejected = p | beam.Create([("a", 1), ("b", 2**40)]) | sink
        assert_that(rejected | beam.Keys(), equal_to([("b", 2**40)]))
    assert list(SequenceFileReader(tmp_path)) == [("a", 1)]


def test_each_reader_refuses_the_other_format(tmp_path):
    with pytest.raises(Exception, match="use ReadFromSequenceFile"), pipeline() as p:
        p | ReadFromTFRecord(write_pairs(tmp_path / "a", PAIRS[:1]))
    with pytest.raises(Exception, match="b, byte 0"), pipeline() as p:
        p | ReadFromSequenceFile(write(tmp_path / "b", [b"one"]))

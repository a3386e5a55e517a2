import gzip
import inspect
import random
import threading
from contextlib import contextmanager

import apache_beam as beam
import pytest
from apache_beam.io import fileio, tfrecordio
from apache_beam.metrics.metric import Lineage
from apache_beam.options.value_provider import RuntimeValueProvider, StaticValueProvider
from apache_beam.runners.portability.fn_api_runner import fn_runner
from apache_beam.testing.util import assert_that, equal_to
from apache_beam.transforms.display import DisplayData

import beam_tfrecord
from beam_tfrecord import (
    ExampleProtoCoder,
    FixedLenFeature,
    ReadAllFromTFRecord,
    ReadFromSequenceFile,
    ReadFromTFRecord,
    SequenceFileWriter,
    WriteToTFRecord,
)
from tests.support import RUNNERS, counter, pipeline
from tests.tfrecord.files import COMPRESSIONS, digest, flipped, framed, read, some_records, write
from tests.tfrecord.test_reading import CORPUS_FILES

RECORDS = some_records(300)


@pytest.mark.parametrize("runner", RUNNERS)
@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_ten_thousand_examples_come_back_once_through_many_splits(
    tmp_path, small_blocks, busy_ranges, runner, suffix
):
    rng = random.Random(0)
    rows = [{"index": n, "value": rng.getrandbits(64) - 2**63} for n in range(10_000)]
    coder = ExampleProtoCoder({name: FixedLenFeature([], int) for name in rows[0]})
    with pipeline(runner) as p:
        chunks = p | beam.Create([rows]) | beam.FlatMap(lambda rows: rows)
        chunks | WriteToTFRecord(tmp_path / "out", coder, suffix, num_shards=1)

    def check(pairs):
        assert sorted(pairs) == [tuple(row.values()) for row in rows]

    with pipeline(runner) as p:
        back = p | ReadFromTFRecord(tmp_path, coder, desired_bundle_size=10_000)
        pairs = back | beam.Map(lambda row: (row["index"], row["value"]))
        assert_that(pairs, check)
    assert len(busy_ranges) > 10


@pytest.mark.skipif(not CORPUS_FILES, reason="the reference corpus is absent")
@pytest.mark.parametrize("bundle_bytes", [5000, 70_000, 64 << 20])
def test_corpus_files_match_their_manifests_in_a_pipeline(bundle_bytes):
    full = [entry for entry in CORPUS_FILES if entry["records"]]
    expected = [(str(entry["path"]), digest(sorted(read(entry["path"])))) for entry in full]
    paths = [entry["path"] for entry in CORPUS_FILES]
    with pipeline() as p:
        found = p | ReadFromTFRecord(paths, with_filename=True, desired_bundle_size=bundle_bytes)
        digests = found | beam.GroupByKey() | beam.MapTuple(lambda k, v: (k, digest(sorted(v))))
        assert_that(digests, equal_to(expected))


_reached, _resume = threading.Event(), threading.Event()


def _gate(element):
    _reached.set()
    assert _resume.wait(20)
    return element


@contextmanager
def split_during_the_read(fraction):
    """Holds the read at its first record and splits it. Gives the residuals."""
    _reached.clear()
    _resume.clear()
    residuals = []

    def splitter(element_count):
        if not _resume.is_set():
            yield None
            _reached.wait(20)
            result = yield fraction
            _resume.set()
            residuals.extend(result.residual_roots)

    with fn_runner.split_manager("Read/ReadBlocks", splitter):
        yield residuals


@pytest.mark.parametrize("fraction", [0, 0.3, 0.9])
@pytest.mark.parametrize("kind", ["uncompressed", "gzip", "deflate", "sequencefile"])
def test_a_split_during_the_read_loses_and_doubles_nothing(tmp_path, busy_ranges, kind, fraction):
    rng = random.Random(1)
    records = [rng.randbytes(rng.choice([0, 9, 40_000, 400_000])) for _ in range(150)]
    path = tmp_path / "a"
    if kind == "sequencefile":
        with SequenceFileWriter(
            path, "NullWritable", "BytesWritable", compression="none"
        ) as writer:
            for record in records:
                writer.write(None, record)
        source, expected = ReadFromSequenceFile(path), [(None, record) for record in records]
    else:
        source, expected = ReadFromTFRecord(write(path, records, kind)), records
    flags = ["--direct_running_mode=multi_threading"]
    with split_during_the_read(fraction) as residuals, pipeline("FnApiRunner", *flags) as p:
        hashes = p | "Read" >> source | beam.Map(_gate) | beam.Map(hash)
        assert_that(hashes, equal_to(list(map(hash, expected))))
    assert (len(residuals), len(busy_ranges)) == ((0, 1) if kind == "deflate" else (1, 2))


@pytest.mark.parametrize("keywords", [{}, {"num_shards": 3}, {"shuffle": True}], ids=str)
def test_a_split_during_the_read_doubles_nothing_in_the_sink(tmp_path, keywords):
    records = [b"%d" % n + bytes(50_000) for n in range(100)]
    source = ReadFromTFRecord(write(tmp_path / "a", records))
    flags = ["--direct_running_mode=multi_threading"]
    with split_during_the_read(0.5) as residuals, pipeline("FnApiRunner", *flags) as p:
        p | "Read" >> source | beam.Map(_gate) | WriteToTFRecord(tmp_path / "out/x", **keywords)
    assert residuals
    assert sorted(read(tmp_path / "out")) == sorted(records)


@pytest.mark.parametrize("name", ["ReadFromTFRecord", "ReadAllFromTFRecord", "WriteToTFRecord"])
def test_the_positional_arguments_are_those_of_beams_transform(name):
    def positional(module):
        parameters = inspect.signature(getattr(module, name)).parameters.values()
        return [(p.name, p.default) for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]

    assert positional(beam_tfrecord) == positional(tfrecordio)


@pytest.mark.parametrize("compression", COMPRESSIONS)
@pytest.mark.parametrize(
    ("writer", "reader"), [(tfrecordio, beam_tfrecord), (beam_tfrecord, tfrecordio)]
)
def test_either_import_reads_what_the_other_wrote(tmp_path, compression, writer, reader):
    words, coder = ["one", "", "drei", "四"], beam.coders.StrUtf8Coder()
    path = f"{tmp_path}/x_00_1.rec"
    with pipeline() as p:
        sink = writer.WriteToTFRecord(f"{tmp_path}/x", coder, ".rec", 1, "_SS_N", compression, None)
        assert_that(p | beam.Create(words) | sink, equal_to([path]))
    with pipeline() as p:
        found = p | reader.ReadFromTFRecord(f"{tmp_path}/x*", coder, compression, True)
        assert_that(found, equal_to(words))
        named = p | beam.Create([path]) | reader.ReadAllFromTFRecord(coder, compression, True)
        assert_that(named, equal_to([(path, word) for word in words]), label="named")


@pytest.mark.parametrize("runner", RUNNERS)
def test_read_all_takes_patterns_folders_and_file_metadata(tmp_path, runner):
    write(tmp_path / "a", [b"a"])
    write(tmp_path / "b.gz", [b"b"])
    with pipeline(runner) as p:
        patterns = p | beam.Create([str(tmp_path), f"{tmp_path}/b*", f"{tmp_path}/none"])
        assert_that(patterns | ReadAllFromTFRecord(), equal_to([b"a", b"b", b"b"]))
        matched = p | fileio.MatchFiles(f"{tmp_path}/a") | "Matched" >> ReadAllFromTFRecord()
        assert_that(matched, equal_to([b"a"]), label="matched")


def test_no_match_fails_at_construction_unless_validation_is_off(tmp_path):
    with pytest.raises(OSError, match="No files found based on the file pattern"):
        ReadFromTFRecord(f"{tmp_path}/*")
    with pipeline() as p:
        assert_that(p | ReadFromTFRecord(f"{tmp_path}/*", validate=False), equal_to([]))


def test_value_providers_are_read_when_the_pipeline_runs(tmp_path):
    RuntimeValueProvider.set_runtime_options(None)  # An earlier pipeline may have set them.
    source = ReadFromTFRecord(RuntimeValueProvider("input", str, f"{tmp_path}/in"))
    prefix = RuntimeValueProvider("output", str, f"{tmp_path}/out")
    sink = WriteToTFRecord(prefix, file_name_suffix=RuntimeValueProvider("suffix", str, ".gz"))
    write(tmp_path / "in", [b"a"])
    with pipeline() as p:
        p | source | sink
    assert gzip.decompress((tmp_path / "out-00000-of-00001.gz").read_bytes()) == framed([b"a"])


def test_counters_lineage_and_display_data_describe_the_job(tmp_path):
    path = str(write(tmp_path / "in", RECORDS))
    source = ReadFromTFRecord(StaticValueProvider(str, path), desired_bundle_size=9000)
    sink = WriteToTFRecord(f"{tmp_path}/out", num_shards=1)
    p = pipeline()
    p | source | sink
    result = p.run()
    for side in ("read", "written"):
        assert counter(result, f"records_{side}") == len(RECORDS)
        assert counter(result, f"bytes_{side}") == len(framed(RECORDS))
    assert any(path in entry for entry in Lineage.query(result.metrics(), Lineage.SOURCE))
    assert any("out-00000-of" in entry for entry in Lineage.query(result.metrics(), Lineage.SINK))
    shown = [item.value for one in (source, sink) for item in DisplayData.create_from(one).items]
    assert {path, f"{tmp_path}/out-SSSSS-of-NNNNN"} <= set(shown)


def test_damage_fails_the_pipeline_with_its_place(tmp_path):
    (tmp_path / "bad").write_bytes(flipped(framed([b"one", b"two"]), 32))
    with pytest.raises(Exception, match="bad, byte 19: Mismatch of data mask"), pipeline() as p:
        p | ReadFromTFRecord(tmp_path)


@pytest.mark.parametrize("runner", RUNNERS)
def test_dead_letters_take_damage_and_rejected_records(tmp_path, runner):
    (tmp_path / "a").write_bytes(flipped(framed([b"one", b"two", b"\xff", b"four"]), 32))
    (tmp_path / "b").write_bytes(b"neither format")
    write(tmp_path / "c", [b"five"])
    p = pipeline(runner)
    source = ReadFromTFRecord(tmp_path, beam.coders.StrUtf8Coder(), desired_bundle_size=10)
    words, damage = p | source.with_exception_handling()
    assert_that(words, equal_to(["one", "four", "five"]))
    places = damage | beam.Map(lambda one: (one.path[-1], one.offset, one.length, one.record))
    expected = [("a", 19, 19, None), ("a", 38, 17, b"\xff"), ("b", 0, 14, None)]
    assert_that(places, equal_to(expected), label="damage")
    result = p.run()
    result.wait_until_finish()
    assert (counter(result, "skipped_ranges"), counter(result, "records_read")) == (3, 3)


def test_a_coders_error_names_the_file_and_offset(tmp_path):
    write(tmp_path / "a", [b"one", b"\xff"])
    with pytest.raises(Exception, match="a, byte 19"), pipeline() as p:
        p | ReadFromTFRecord(tmp_path, beam.coders.StrUtf8Coder())


def test_splittable_false_reads_a_file_that_would_mislead_splits(tmp_path, small_blocks):
    records = [framed(RECORDS)]
    path = write(tmp_path / "a", records)
    with pytest.raises(Exception, match="splittable=False"), pipeline() as p:
        p | ReadFromTFRecord(path, desired_bundle_size=9000)
    with pipeline() as p:
        whole = p | ReadFromTFRecord(path, desired_bundle_size=9000, splittable=False)
        assert_that(whole, equal_to(records))


def _reader_thread(record):
    return threading.get_ident(), record


def test_many_small_files_spread_over_the_workers(tmp_path):
    for n in range(2000):
        (tmp_path / str(n)).write_bytes(framed([b"%d" % n]))

    def check(shares):
        assert sum(count for _, count in shares) == 2000
        assert max(count for _, count in shares) < 1500

    flags = ["--direct_running_mode=multi_threading", "--direct_num_workers=2"]
    with pipeline("FnApiRunner", *flags) as p:
        threads = p | ReadFromTFRecord(tmp_path) | beam.Map(_reader_thread)
        assert_that(threads | beam.combiners.Count.PerKey(), check)

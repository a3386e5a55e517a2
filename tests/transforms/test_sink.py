import gzip
import os
import pickle
from collections import Counter

import apache_beam as beam
import pytest
from apache_beam.testing.util import assert_that, equal_to

from beam_tfrecord import ExampleProtoCoder, FixedLenFeature, TFRecordOptions, WriteToTFRecord
from tests.support import RUNNERS, pipeline
from tests.tfrecord.files import framed, read, some_records, write
from tests.tfrecord.test_options import text_records

RECORDS = some_records(1000)
CODER = ExampleProtoCoder({"n": FixedLenFeature([], int)})


_elements = []  # Beam is slow to pickle much data into a pipeline.


def _feed(_):
    return _elements


def run(elements, sink, runner="FnApiRunner", *flags):
    """Feeds the elements in order, in one bundle."""
    _elements[:] = elements
    with pipeline(runner, *flags) as p:
        p | beam.Impulse() | beam.FlatMap(_feed) | sink


def shards(folder):
    """Each file's records by its relative path. Hidden files count."""
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): read(path) for path in paths}


def everything(folder):
    return sorted(read(folder))


@pytest.mark.parametrize("runner", RUNNERS)
def test_num_shards_gives_even_shards_and_no_temporary_files(tmp_path, runner):
    names = [f"x-{n:05}-of-00007.gz" for n in range(7)]
    with pipeline(runner) as p:
        records = p | beam.Create([RECORDS]) | beam.FlatMap(lambda records: records)
        paths = records | WriteToTFRecord(tmp_path / "x", file_name_suffix=".gz", num_shards=7)
        assert_that(paths, equal_to([str(tmp_path / name) for name in names]))
    assert sorted(os.listdir(tmp_path)) == names
    assert {len(records) for records in shards(tmp_path).values()} == {142, 143}
    assert everything(tmp_path) == sorted(RECORDS)


@pytest.mark.parametrize(
    "keywords", [{}, {"shuffle": True}, {"destination": lambda r: r[:1]}], ids=",".join
)
def test_limits_on_records_and_bytes_hold_in_every_mode(tmp_path, keywords):
    records = [*RECORDS, b"9" * 20_000]
    run(records, WriteToTFRecord(tmp_path / "a/x", max_records_per_shard=70, **keywords))
    assert max(map(len, shards(tmp_path / "a").values())) == 70
    run(records, WriteToTFRecord(tmp_path / "b/x", max_bytes_per_shard=9000, **keywords))
    sizes = sorted(len(framed(records)) for records in shards(tmp_path / "b").values())
    assert 8700 < sizes[-2] <= 9000 and sizes[-1] == 20_016
    assert everything(tmp_path / "a") == everything(tmp_path / "b") == sorted(records)


@pytest.mark.parametrize(
    ("keywords", "phrase"),
    [
        ({"num_shards": 2, "max_records_per_shard": 5}, "cannot hold with num_shards"),
        ({"shard_name_template": "", "max_bytes_per_shard": 5}, "cannot hold with num_shards"),
        ({"max_records_per_shard": 0}, "at least 1"),
        ({"num_shards": -1}, "negative"),
        ({"num_shards": {"a": 1}}, "needs destination"),
        ({"shard_name_template": "-NN"}, "S\\+ not found"),
        ({"options": "GZIP", "compression_type": "deflate"}, "conflicts"),
        ({"seed": 1}, "shuffle=True"),
    ],
    ids=str,
)
def test_bad_arguments_fail_when_the_sink_is_built(keywords, phrase):
    with pytest.raises(ValueError, match=phrase):
        WriteToTFRecord("x", **keywords)


def test_options_reach_the_compressor_of_a_pickled_sink(tmp_path):
    records = text_records(2000)
    for level in (1, 9):
        options = TFRecordOptions(compression_level=level)
        sink = WriteToTFRecord(tmp_path / str(level), options=options, file_name_suffix=".gz")
        run(records, pickle.loads(pickle.dumps(sink)))
    fast, small = (path.read_bytes() for path in sorted(tmp_path.iterdir()))
    assert len(small) < len(fast)
    assert gzip.decompress(small) == gzip.decompress(fast) == framed(records)


def test_the_sink_writes_the_same_file_as_the_local_writer(tmp_path):
    records = some_records(20_000)
    run(records, WriteToTFRecord(tmp_path / "a.gz", shard_name_template=""))
    assert (tmp_path / "a.gz").read_bytes() == write(tmp_path / "b.gz", records).read_bytes()


@pytest.mark.parametrize("runner", RUNNERS)
def test_empty_input_gives_valid_empty_files_or_none(tmp_path, runner):
    run([], WriteToTFRecord(tmp_path / "a", file_name_suffix=".gz"), runner)
    run([], WriteToTFRecord(tmp_path / "a", file_name_suffix=".gz"), runner)
    run([], WriteToTFRecord(tmp_path / "b", skip_if_empty=True), runner)
    run([b"one"], WriteToTFRecord(tmp_path / "c", num_shards=2), runner)
    expected = {"a-00000-of-00001.gz": [], "c-00000-of-00002": [b"one"], "c-00001-of-00002": []}
    assert shards(tmp_path) == expected
    assert gzip.decompress((tmp_path / "a-00000-of-00001.gz").read_bytes()) == b""


@pytest.mark.parametrize(
    ("template", "bystanders"),
    [
        (None, ["x2-00000-of-00001.t", "x-00000-of-00001.tt", "x-00000-of-00001", "x-a-of-b.t"]),
        ("SS-of-NN", ["x100-of-02.t", "x000-of-02.t"]),
        ("-SSS", ["x-2024.t", "x-01.t", "y-000.t"]),
    ],
)
def test_a_rerun_replaces_the_earlier_output_and_nothing_else(tmp_path, template, bystanders):
    folder = tmp_path / "[odd] 100% *"
    folder.mkdir()
    for name in bystanders:
        write(folder / name, [])
    for count, records in [(10, RECORDS), (3, [b"new"] * 9)]:
        keywords = {"file_name_suffix": ".t", "shard_name_template": template}
        run(records, WriteToTFRecord(folder / "x", num_shards=count, **keywords))
    assert len(shards(folder)) == 3 + len(bystanders)
    assert set(bystanders) < set(shards(folder))
    assert everything(folder) == [b"new"] * 9


def test_a_template_with_a_uuid_deletes_nothing(tmp_path):
    for record in (b"a", b"b"):
        run([record], WriteToTFRecord(tmp_path / "x", shard_name_template="-U-S"))
    assert everything(tmp_path) == [b"a", b"b"]


def test_shards_that_outgrew_their_template_are_not_left_beside_new_ones(tmp_path):
    run(RECORDS, WriteToTFRecord(tmp_path / "x", num_shards=12, shard_name_template="-S"))
    with pytest.raises(Exception, match="x-10 would be left"):
        run([b"new"], WriteToTFRecord(tmp_path / "x", num_shards=2, shard_name_template="-S"))
    assert everything(tmp_path) == sorted(RECORDS)


def test_a_rerun_with_nothing_to_write_leaves_the_earlier_shards(tmp_path):
    def sink(**keywords):
        return WriteToTFRecord(tmp_path / "x", CODER, **keywords)

    run([{"n": 1}], sink(num_shards=2))
    before = shards(tmp_path)
    for rows, rerun, phrase in [
        ([], sink(), "has no records"),
        ([{"n": 1.5}], sink(), "'n'"),
        ([{"n": 1.5}], sink().with_exception_handling(), "1 of 1 rows were rejected"),
        ([{"n": 1}, {}, {}], sink().with_exception_handling(0.5), "2 of 3 rows were rejected"),
    ]:
        with pytest.raises(Exception, match=phrase):
            run(rows, rerun)
    run([], sink(skip_if_empty=True))
    assert shards(tmp_path) == before


@pytest.mark.parametrize("runner", RUNNERS)
def test_rejected_rows_go_to_the_second_output(tmp_path, runner):
    rows = [{"n": 1, "to": "a"}, {"n": "x", "to": "a"}, {"n": 3, "to": "../b"}, {"n": 4, "to": "a"}]
    sink = WriteToTFRecord(tmp_path / "x", CODER, destination=lambda row: row["to"])
    with pipeline(runner) as p:
        _, rejected = p | beam.Create(rows) | sink.with_exception_handling(threshold=0.5)
        causes = rejected | beam.MapTuple(lambda row, why: (row, "'n'" in why, "../b" in why))
        assert_that(causes, equal_to([(rows[1], True, False), (rows[2], False, True)]))
    assert [CODER.decode(record)["n"] for record in everything(tmp_path)] == [1, 4]


def test_destinations_have_their_own_folders_and_counts(tmp_path):
    def sink(counts):
        return WriteToTFRecord(tmp_path / "x", num_shards=counts, destination=lambda r: r[:-1])

    run([b"train1", b"train2", b"eval1", b"old/one1"], sink({"train": 2, "eval": 1}))
    run([b"train3", b"eval2"], sink(1))
    assert shards(tmp_path) == {
        "eval/x-00000-of-00001": [b"eval2"],
        "old/one/x-00000-of-00001": [b"old/one1"],
        "train/x-00000-of-00001": [b"train3"],
    }


@pytest.mark.parametrize(
    "text", ["", "..", "../a", "/a", "a//b", "a/", "_a", "beam-temp-a", "a/.b", "a\\b", None]
)
def test_a_destination_cannot_lead_out_of_the_folder(tmp_path, text):
    with pytest.raises(Exception, match="destination"):
        run([b"a"], WriteToTFRecord(tmp_path / "out/x", destination=lambda record: text))
    assert not list(tmp_path.rglob("*"))


def test_thousands_of_destinations_need_few_open_files(tmp_path):
    resource = pytest.importorskip("resource")
    records = [b"%d" % n for n in range(6000)]
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (500, limits[1]))
    try:
        run(records, WriteToTFRecord(tmp_path / "x", destination=lambda r: int(r) % 2000))
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert shards(tmp_path) == {f"{n}/x-00000-of-00001": records[n::2000] for n in range(2000)}


@pytest.mark.parametrize("labels", ["sorted", "alternating"])
@pytest.mark.parametrize("memory", [1 << 30, 20_000])
def test_shuffling_mixes_labels_across_and_within_shards(tmp_path, monkeypatch, labels, memory):
    monkeypatch.setattr("beam_tfrecord.sharding.mixing.IN_MEMORY_BYTES", memory)
    records = [b"a"] * 4000 + [b"b"] * 4000 if labels == "sorted" else [b"a", b"b"] * 4000
    run(records, WriteToTFRecord(tmp_path / "x", num_shards=4, shuffle=True, seed=1))
    assert everything(tmp_path) == sorted(records)
    for shard in shards(tmp_path).values():
        for start in range(0, 2000, 250):
            assert 90 < Counter(shard[start : start + 250])[b"a"] < 160


def test_the_seed_decides_the_order(tmp_path, monkeypatch):
    monkeypatch.setattr("beam_tfrecord.transforms.shard_writers._SHUFFLED_SHARD_BYTES", 50_000)
    for name, seed in [("a", 1), ("b", 1), ("c", 2)]:
        run(RECORDS, WriteToTFRecord(tmp_path / name / "x", shuffle=True, seed=seed))
    assert len(shards(tmp_path / "a")) > 2
    assert shards(tmp_path / "a") == shards(tmp_path / "b") != shards(tmp_path / "c")


def test_several_worker_processes_write_each_record_once(tmp_path):
    flags = ["--direct_running_mode=multi_processing", "--direct_num_workers=2"]
    modes = {
        "free": {},
        "counted": {"num_shards": 3},
        "limited": {"max_records_per_shard": 50},
        "shuffled": {"shuffle": True},
        "routed": {"destination": lambda record: len(record) % 40},
    }
    with pipeline("FnApiRunner", *flags) as p:
        records = p | beam.Create(RECORDS)
        for name, keywords in modes.items():
            records | name >> WriteToTFRecord(tmp_path / name / "x", **keywords)
    for name in modes:
        assert everything(tmp_path / name) == sorted(RECORDS)
    assert len(shards(tmp_path / "free")) == 2

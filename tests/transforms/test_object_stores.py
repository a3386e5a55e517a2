import io
import random
import shutil

import apache_beam as beam
import pytest
from apache_beam.io.filesystem import FileMetadata
from apache_beam.io.filesystems import FileSystems
from apache_beam.io.gcp import gcsio
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.testing.util import assert_that, equal_to

from beam_tfrecord import (
    ReadAllFromTFRecord,
    ReadFromSequenceFile,
    ReadFromTFRecord,
    WriteToSequenceFile,
    WriteToTFRecord,
    match_files,
)
from tests.support import assert_holds, pipeline
from tests.tfrecord.files import read, some_records, write
from tests.transforms.gcs import FakeStorageClient
from tests.transforms.s3 import s3_server
from tests.transforms.test_sink import run

RECORDS = some_records(300, 30_000)

# One worker runs them all, so that one server starts.
pytestmark = pytest.mark.xdist_group("object stores")


@pytest.fixture(scope="module")
def relay(tmp_path_factory):
    if not shutil.which("weed"):
        pytest.skip("SeaweedFS is not installed")
    folder = tmp_path_factory.mktemp("s3")
    with s3_server("weed", folder) as relay:
        yield relay
    shutil.rmtree(folder)


@pytest.fixture
def s3_flags(relay):
    flags = [f"--s3_endpoint_url=http://127.0.0.1:{relay.server_address[1]}"]
    flags += [
        "--s3_access_key_id=test",
        "--s3_secret_access_key=test",
        "--s3_region_name=us-east-1",
    ]
    FileSystems.set_options(PipelineOptions(flags))
    return flags


@pytest.fixture
def gcs(monkeypatch):
    client = FakeStorageClient()
    monkeypatch.setattr(gcsio, "create_storage_client", lambda *_, **__: client)
    monkeypatch.setattr(gcsio.GcsIO, "get_project_number", lambda *_: None)
    return client


@pytest.fixture(params=["s3", "gs"])
def store(request, tmp_path):
    """A folder of its own, and the flags that reach it."""
    if request.param == "gs":
        request.getfixturevalue("gcs")
        return f"gs://bucket/{tmp_path.name}", []
    return f"s3://bucket/{tmp_path.name}", request.getfixturevalue("s3_flags")


def listing(folder):
    return sorted(file.path for file in FileSystems.match([folder + "/**"])[0].metadata_list)


@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_a_round_trip_with_splits_and_a_rerun(store, busy_ranges, suffix):
    folder, flags = store
    folder += "/[a]"
    for count, records in [(3, [b"old"]), (2, RECORDS)]:
        sink = WriteToTFRecord(f"{folder}/x", file_name_suffix=suffix, num_shards=count)
        run(records, sink, "FnApiRunner", *flags)
    assert listing(store[0]) == [f"{folder}/x-0000{n}-of-00002{suffix}" for n in range(2)]
    with pipeline("FnApiRunner", *flags) as p:
        assert_holds(p | ReadFromTFRecord(folder, desired_bundle_size=500_000), RECORDS)
    assert len(busy_ranges) > 2


def test_sequence_files_make_the_round_trip(store, busy_ranges):
    folder, flags = store
    pairs = list(enumerate(RECORDS))
    run(
        pairs,
        WriteToSequenceFile(f"{folder}/x", "IntWritable", "BytesWritable"),
        "FnApiRunner",
        *flags,
    )
    with pipeline("FnApiRunner", *flags) as p:
        found = p | ReadFromSequenceFile(f"{folder}/x*", desired_bundle_size=500_000)
        assert_holds(found, pairs)
    assert len(busy_ranges) > 1


def test_the_local_api_takes_remote_paths_and_patterns(store):
    folder, _ = store
    for name in ["a.gz", "sub/b", "_SUCCESS", "sub/.c", "_logs/d"]:
        write(f"{folder}/{name}", [name.encode()])
    for pattern in [
        folder,
        f"{folder}/",
        f"{folder}/*",
        f"{folder}/**/[ab]*",
        f"{folder}/**[zb]",
        [f"{folder}/a.gz", f"{folder}/s?b"],
    ]:
        assert read(pattern) == [b"a.gz", b"sub/b"]
    assert match_files(f"{folder}/a", allow_empty=True) == []


def test_sixteen_splits_of_a_gigabyte_fetch_little_more_than_it(relay, s3_flags):
    record = random.Random(0).randbytes(10_000)
    path = write("s3://bucket/large", (record for _ in range(107_000)))
    [file] = match_files(path)
    relay.sent.clear()
    relay.requests.clear()
    with pipeline("FnApiRunner", *s3_flags) as p:
        records = p | ReadFromTFRecord(path, desired_bundle_size=64 << 20)
        assert_that(records | beam.combiners.Count.Globally(), equal_to([107_000]))
    assert file.size < sum(relay.sent) < 1.3 * file.size
    assert 16 <= len(relay.requests) < 16 * 10


def test_gcs_is_read_in_few_requests(gcs):
    path = write("gs://bucket/a", [bytes(10_000)] * 13_000)
    parts = [read(path, start, start + (64 << 20)) for start in (0, 64 << 20)]
    assert all(parts) and sum(map(len, parts)) == 13_000
    assert sum(gcs.downloads) < 1.05 * len(gcs.objects["a"])
    assert len(gcs.downloads) < 16


class _Trickle(io.BytesIO):
    def read(self, count):
        return super().read(min(count, 7))


@pytest.mark.parametrize("compression", ["", "GZIP"])
def test_short_reads_lose_nothing(tmp_path, monkeypatch, compression):
    records = [random.Random(0).randbytes(1_000_000)]
    data = write(tmp_path / "a", records, compression).read_bytes()
    monkeypatch.setattr(FileSystems, "open", lambda *_, **__: _Trickle(data))
    with pipeline() as p:
        files = p | beam.Create([FileMetadata("s3://bucket/a", len(data))])
        assert_holds(files | ReadAllFromTFRecord(), records)


def test_a_file_with_more_bytes_than_listed_is_read_to_its_end(tmp_path, busy_ranges):
    path = write(tmp_path / "a", RECORDS)
    with pipeline() as p:
        files = p | beam.Create([FileMetadata(str(path), 300_000)])
        assert_holds(files | ReadAllFromTFRecord(desired_bundle_size=100_000), RECORDS)
    assert len(busy_ranges) == 3

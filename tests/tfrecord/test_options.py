import gzip
import hashlib
import random
import zlib
from types import SimpleNamespace

import pytest

from beam_tfrecord import (
    TFRecordCompressionType,
    TFRecordOptions,
    TFRecordWriter,
    tf_record_iterator,
)
from tests.support import CORPUS, corpus_json, needs_corpus
from tests.tfrecord.files import framed, read, some_records, write

MANIFEST = corpus_json("tfrecord/manifest.json", {"sizes": [], "compression_types": []})


@pytest.mark.parametrize("case", MANIFEST["compression_types"], ids=str)
def test_compression_types_are_tensorflows(case):
    def name():
        value = case["value"]
        for _ in range(case["wrapped"]):
            value = TFRecordOptions(value)
        return TFRecordOptions.get_compression_type_string(value)

    if case["value"] == "gzip":  # Beam's names work too.
        assert name() == "GZIP"
    elif "error" in case:
        with pytest.raises(ValueError, match=case["error"]["phrase"]):
            name()
    else:
        assert name() == case["string"]


def test_the_map_names_each_type():
    assert TFRecordOptions.compression_type_map == {0: "", 1: "ZLIB", 2: "GZIP"}
    assert TFRecordOptions.get_compression_type_string(TFRecordCompressionType.ZLIB) == "ZLIB"


@pytest.mark.parametrize(
    "keywords",
    [
        {"compression_type": 5},
        {"compression_type": "BZ2"},
        {"compression_type": ["GZIP"]},
        {"compression_level": 10},
        {"mem_level": 0},
        {"compression_method": 7},
        {"window_bits": 7},
        {"compression_strategy": 9},
        {"output_buffer_size": 1},
        {"input_buffer_size": 0},
        {"flush_mode": zlib.Z_FINISH},
        {"compression_type": "ZLIB", "window_bits": 31},
        {"compression_type": "zstd", "mem_level": 3},
    ],
    ids=str,
)
def test_bad_options_fail_when_they_are_made(keywords):
    with pytest.raises(ValueError, match=list(keywords)[-1]):
        TFRecordOptions(**keywords)


def test_nested_options_keep_the_inner_settings(tmp_path):
    records = some_records(200)
    stored = write(
        tmp_path / "a", records, TFRecordOptions(TFRecordOptions(2, compression_level=0))
    )
    assert stored.stat().st_size > len(framed(records))
    assert gzip.decompress(stored.read_bytes()) == framed(records)


def test_an_option_set_after_construction_counts(tmp_path):
    options = TFRecordOptions("ZLIB")
    options.compression_level = 12
    with pytest.raises(ValueError, match="compression_level"):
        write(tmp_path / "a", [], options)


@needs_corpus
@pytest.mark.parametrize("case", MANIFEST["sizes"][1:], ids=lambda case: str(case["options"]))
def test_each_option_changes_the_size_as_in_tensorflow(tmp_path, case):
    records = read(CORPUS / "tfrecord/sizes.tfrecord.z")
    default = write(tmp_path / "default", records, "ZLIB").stat().st_size
    path = write(tmp_path / "other", records, TFRecordOptions("ZLIB", **case["options"]))
    size = path.stat().st_size
    assert (size > default) - (size < default) == case["sign"]
    assert list(tf_record_iterator(path, "ZLIB")) == records


@needs_corpus
@pytest.mark.parametrize("case", MANIFEST["sizes"], ids=lambda case: str(case["options"]))
def test_on_zlib_itself_the_bytes_are_tensorflows(tmp_path, case):
    options = TFRecordOptions("ZLIB", mem_level=9, **case["options"])
    path = write(tmp_path / "a", read(CORPUS / "tfrecord/sizes.tfrecord.z"), options)
    assert hashlib.sha256(path.read_bytes()).hexdigest() == case["file_sha256"]


def text_records(count):
    rng = random.Random(1)
    words = [rng.randbytes(rng.randrange(1, 6)).hex().encode() for _ in range(400)]
    return [b" ".join(rng.choices(words, k=30)) for _ in range(count)]


@pytest.mark.parametrize("compression", ["GZIP", "ZLIB"])
@pytest.mark.parametrize(
    "keywords",
    [
        {"compression_level": 1},
        {"window_bits": 9},
        {"mem_level": 1},
        {"compression_strategy": zlib.Z_HUFFMAN_ONLY},
        {"compression_strategy": zlib.Z_FILTERED},
        {"flush_mode": zlib.Z_FULL_FLUSH, "input_buffer_size": 1000},
    ],
    ids=str,
)
def test_every_option_reaches_the_compressor(tmp_path, compression, keywords):
    records = text_records(500)
    default = write(tmp_path / "a", records, compression).read_bytes()
    stored = write(tmp_path / "b", records, TFRecordOptions(compression, **keywords)).read_bytes()
    assert abs(len(stored) / len(default) - 1) > 0.01
    assert zlib.decompress(stored, 31 if compression == "GZIP" else 15) == framed(records)


@pytest.mark.parametrize("kinds", ["text", "random", "counters", "random text", "text counters"])
def test_default_gzip_is_within_three_percent_of_level_six(tmp_path, kinds):
    rng = random.Random(2)
    makers = {
        "text": lambda: text_records(12_000),
        "random": lambda: [rng.randbytes(50_000) for _ in range(50)],
        "counters": lambda: [b"count=%d" % n for n in range(90_000)],
    }
    records = [record for kind in kinds.split() for record in makers[kind]()]
    size = write(tmp_path / "a.gz", records).stat().st_size
    assert size <= 1.03 * len(gzip.compress(framed(records), 6))


def test_tensorflows_own_options_are_taken_by_their_attributes(tmp_path):
    ours = TFRecordOptions("ZLIB", compression_level=1)
    for name, options in [("ours", ours), ("theirs", SimpleNamespace(**vars(ours)))]:
        with TFRecordWriter(tmp_path / name, options) as writer:
            writer.write(b"record" * 100)
        assert list(tf_record_iterator(tmp_path / name, options)) == [b"record" * 100]
    assert (tmp_path / "theirs").read_bytes() == (tmp_path / "ours").read_bytes()

"""Files that Hadoop, Spark, Bigtable and other libraries wrote."""

import pickle

import pytest

from beam_tfrecord.core.errors import CorruptFileError
from beam_tfrecord.sequencefile.cells import Cell
from beam_tfrecord.sequencefile.decoding import PairDecoder
from beam_tfrecord.sequencefile.reader import SequenceFileReader
from beam_tfrecord.sequencefile.writer import SequenceFileWriter
from tests.sequencefile.files import blocks_of, joined, splits_of
from tests.sequencefile.notation import WRITABLES, noted, parsed
from tests.support import CORPUS, corpus_json, needs_corpus

pytestmark = needs_corpus

HADOOP = corpus_json("sequencefile/manifest.json", {"files": []})["files"]
PUBLIC = corpus_json("public/manifest.json", {"files": []})["files"]
PUBLIC = [entry for entry in PUBLIC if entry["format"] == "sequencefile"]
each_hadoop_file = pytest.mark.parametrize("entry", HADOOP, ids=lambda entry: entry["file"])
each_public_file = pytest.mark.parametrize("entry", PUBLIC, ids=lambda entry: entry["file"])


def path_of(entry):
    return CORPUS / ("public" if "format" in entry else "sequencefile") / entry["file"]


def options_for(entry):
    return {"writables": WRITABLES, "text": "bytes" if "invalid" in entry["file"] else "str"}


def expected_pairs(entry):
    lines = (CORPUS / "sequencefile" / entry["expected"]).read_text().splitlines()
    pairs = [parsed(line) for line in lines]
    if "invalid" in entry["file"]:
        return [[item.encode() if isinstance(item, str) else item for item in p] for p in pairs]
    return pairs


@each_hadoop_file
def test_header_and_pairs_are_those_that_hadoop_wrote(entry):
    with SequenceFileReader(path_of(entry), **options_for(entry)) as reader:
        header, pairs = reader.header, list(reader)
    assert noted(pairs) == noted(expected_pairs(entry))
    assert noted(pickle.loads(pickle.dumps(pairs))) == noted(pairs)
    assert (header.key_class, header.value_class) == (entry["key_class"], entry["value_class"])
    assert (header.compression.upper(), header.codec_class) == (
        entry["compression"],
        entry["codec"],
    )
    assert (header.metadata, header.length) == (entry["metadata"], entry["header_bytes"])


@each_hadoop_file
def test_tables_hold_the_same_values(entry):
    decoder, pairs = PairDecoder(**options_for(entry)), []
    for block in blocks_of(path_of(entry).read_bytes()):
        table = decoder.table(block)
        table.validate(full=True)
        pairs += zip(*table.to_pydict().values(), strict=True)
    expected = expected_pairs(entry)
    if "Map" in entry["value_class"]:
        pairs = [(key, as_dict(value)) for key, value in pairs]
    assert noted(pairs) == noted(expected)


def as_dict(value):
    return {key: as_dict(item) for key, item in value} if isinstance(value, list) else value


@each_hadoop_file
def test_each_range_owns_the_records_that_it_owns_in_hadoop(entry):
    data = path_of(entry).read_bytes()
    for size, counts in entry["hadoop_splits"].items():
        ours = [len(pairs) for pairs in splits_of(data, int(size))]
        assert sum(ours) == entry["records"]
        assert ours == counts or "hadoop_reads_only" in entry


@pytest.mark.parametrize("entry", HADOOP + PUBLIC, ids=lambda entry: entry["file"])
def test_ranges_of_any_size_give_each_record_once(entry):
    data = path_of(entry).read_bytes()
    (whole,) = splits_of(data, len(data))
    assert len(whole) == entry["records"]
    for size in [1, 2, 3, 19, 20, 21, 64, 333, 4096, 100_000]:
        if len(data) // size < 1500 and "1024" not in entry["file"]:
            assert joined(splits_of(data, size)) == whole


@each_public_file
def test_public_files_start_with_their_known_pairs(entry):
    pairs = list(SequenceFileReader(path_of(entry), writables={"com.example.Complex": repr}))
    serialized = list(SequenceFileReader(path_of(entry), raw=True))
    assert len(pairs) == entry["records"]
    for index, known in enumerate(entry["first"]):
        for side, item in enumerate(known):
            if isinstance(item, dict) and "raw_hex" in item:
                assert serialized[index][side].hex() == item["raw_hex"]
            else:
                expected = bytes.fromhex(item["hex"]) if isinstance(item, dict) else item
                assert pairs[index][side] == expected


@pytest.mark.parametrize(
    "name",
    [
        *["boolean", "byte", "short", "int", "long", "vint", "vlong", "float", "double"],
        *["md5", "utf8", "unicode", "bytes", "null-both"],
    ],
)
def test_values_are_encoded_as_hadoop_encodes_them(name, tmp_path):
    original = CORPUS / "sequencefile" / f"{name}.none.seq"
    reader = SequenceFileReader(original)
    classes = reader.header.key_class, reader.header.value_class
    with SequenceFileWriter(tmp_path / "copy", *classes) as writer:
        for pair in reader:
            writer.write(*pair)
    copy = SequenceFileReader(tmp_path / "copy", raw=True)
    assert list(copy) == list(SequenceFileReader(original, raw=True))


def test_a_bigtable_export_gives_cells_which_encode_to_the_same_bytes(tmp_path):
    original = CORPUS / "public" / "bigtable-export.seq"
    pairs = list(SequenceFileReader(original))
    assert [(key, cell.value) for key, (cell,) in pairs] == [
        (b"row1", b"one"),
        (b"row2", b"two"),
        (b"row3", b"three"),
    ]
    assert pairs[0][1] == [Cell(b"row1", b"cf", b"", 1529523011838, b"one")]
    with SequenceFileWriter(tmp_path / "copy", "ImmutableBytesWritable", "Result") as writer:
        for pair in pairs:
            writer.write(*pair)
    copy = SequenceFileReader(tmp_path / "copy", raw=True)
    assert list(copy) == list(SequenceFileReader(original, raw=True))


def test_an_unknown_class_needs_a_decoder_or_raw():
    path = CORPUS / "public" / "rs-complex.seq"
    with pytest.raises(ValueError, match=r"rs-complex.seq.*example.Complex.*writables=.*raw=True"):
        list(SequenceFileReader(path))

    def words(data):
        data.read(11)
        return [data.read_text() for _ in range(data.read_int())]

    pairs = list(SequenceFileReader(path, writables={"com.example.Complex": words}))
    assert len(pairs) == 1000
    assert pairs[0][1][0] == "dbzstkvxqdxsuw"


def test_invalid_text_names_the_option_that_reads_it():
    with pytest.raises(CorruptFileError, match='text="bytes"'):
        list(SequenceFileReader(CORPUS / "sequencefile" / "invalid-utf8.none.seq"))

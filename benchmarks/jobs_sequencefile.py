"""Reads SequenceFiles that Hadoop wrote, beside Hadoop's own reader. Needs a JDK and pyspark.

There is no peer for zstd, whose codec needs a native library that pyspark lacks, nor for HBase.
"""

import importlib.util
import struct
import subprocess
import zlib
from collections import deque
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from subprocess import DEVNULL, PIPE

import numpy as np

from beam_tfrecord.core._buffer import Buffer
from beam_tfrecord.core.files import open_source
from beam_tfrecord.core.ranges import ByteRange
from beam_tfrecord.sequencefile.codecs import CODEC_CLASSES
from beam_tfrecord.sequencefile.decoding import PairDecoder
from beam_tfrecord.sequencefile.reader import SequenceFileReader
from beam_tfrecord.sequencefile.splitting import read_range
from beam_tfrecord.sequencefile.writables import ArrayOf, CustomClass
from beam_tfrecord.sequencefile.writer import SequenceFileWriter, SequenceFormat
from benchmarks.harness import Case, Job, Side
from benchmarks.shapes import WORDS

WORD_ARRAY = CustomClass("HadoopReader$Words", ArrayOf("Text"))
WRITABLES = {WORD_ARRAY.name: WORD_ARRAY.like}
COPIES = 8


@dataclass(frozen=True)
class Pairs:
    name: str
    key_class: str
    value_class: str | CustomClass
    count: int
    make_value: Callable[[np.random.Generator], object]

    def write(self, path, count):
        random = np.random.default_rng(7)
        with SequenceFileWriter(path, self.key_class, self.value_class, compression="none") as out:
            for index in range(count):
                key = f"row{index:09}" if self.key_class == "Text" else index
                out.write(key, self.make_value(random))

    def digest(self, pairs):
        """The number of pairs, and the byte sum and CRC32 of their serialized form."""
        encode_into = SequenceFormat(self.key_class, self.value_class).encode_into
        buffer, data, count = Buffer(), bytearray(), 0
        for pair in pairs:
            buffer.truncate(0)
            encode_into(pair, buffer)
            data += buffer.tobytes()[struct.calcsize(">ii") :]
            count += 1
        return count, int(np.frombuffer(data, np.uint8).sum(dtype=np.int64)), zlib.crc32(data)

    def table_sums(self, tables):
        """The part of the digest that does not depend on the order."""
        columns = (table.to_pydict().values() for table in tables)
        return self.digest(pair for sides in columns for pair in zip(*sides, strict=True))[:2]


def words(random, count):
    return [WORDS[byte % len(WORDS)] for byte in random.bytes(count)]


def half_random(size, random):
    """Bytes that compress about 2:1."""
    return np.repeat(
        np.frombuffer(random.bytes(size // 2), np.uint8).reshape(-1, 25), 2, 0
    ).tobytes()


SIZES = [
    Pairs("small", "Text", "Text", 300_000, lambda random: " ".join(words(random, 11))),
    Pairs("1 KB", "LongWritable", "BytesWritable", 40_000, partial(half_random, 1_000)),
    Pairs("100 KB", "Text", "BytesWritable", 400, partial(half_random, 100_000)),
]
OTHER_WRITABLES = [
    Pairs("Int, Double", "IntWritable", "DoubleWritable", 500_000, lambda random: random.random()),
    Pairs("VLong, Null", "VLongWritable", "NullWritable", 500_000, lambda random: None),
    Pairs("MD5Hash", "VIntWritable", "MD5Hash", 200_000, lambda random: random.bytes(16)),
    Pairs("UTF8", "IntWritable", "UTF8", 200_000, lambda random: " ".join(words(random, 5))),
    Pairs("accented Text", "Text", "Text", 200_000, lambda random: "é ".join(words(random, 9))),
    Pairs("array of Text", "Text", WORD_ARRAY, 50_000, lambda random: words(random, 20)),
    Pairs("double[]", "Text", "ArrayPrimitiveWritable", 20_000, lambda random: random.random(100)),
    Pairs(
        "Map",
        "Text",
        "MapWritable",
        50_000,
        lambda random: {word: len(word) for word in words(random, 10)},
    ),
]
MAIN = [
    (pairs, *layout)
    for layout in [("none", "default"), ("block", "default"), ("block", "snappy")]
    for pairs in SIZES
]
DEFAULT_BLOCKS = [(pairs, "block", "default") for pairs in SIZES]
OTHER_CODECS = [(pairs, "block", codec) for codec in ["gzip", "lz4", "bzip2"] for pairs in SIZES]
RECORD = [(pairs, "record", codec) for codec in ["default", "snappy", "lz4"] for pairs in SIZES]
OTHER_CLASSES = [(pairs, "none", "default") for pairs in OTHER_WRITABLES]


def tables(path):
    decoder = PairDecoder(writables=WRITABLES)
    with open_source(path) as source:
        yield from map(decoder.table, read_range(source, ByteRange()))


def pairs_in_tables(path):
    for table in tables(path):
        keys, values = table.to_pydict().values()
        is_map = str(table.schema.field("value").type).startswith("map")
        yield from zip(keys, map(dict, values) if is_map else values, strict=True)


def python_pairs(path):
    return SequenceFileReader(path, writables=WRITABLES)


class HadoopRun:
    """A JVM that writes one file when first asked for it, and then reads it on request."""

    def __init__(self, scratch, pairs, compression, codec):
        self.scratch, self.pairs, self.compression, self.codec = scratch, pairs, compression, codec
        self.path = scratch / "hadoop.seq"
        self.java = None

    @cached_property
    def digest(self):
        jars = Path(importlib.util.find_spec("pyspark").origin).parent / "jars"
        classes = f"{jars}/*:{self.scratch}"
        if not (self.scratch / "HadoopReader.class").exists():
            program = Path(__file__).with_name("HadoopReader.java")
            build = ["javac", "-proc:none", "-cp", classes, "-d", self.scratch, program]
            subprocess.run(build, check=True)
        source = self.scratch / "source.seq"
        self.pairs.write(source, self.pairs.count // (10 if self.codec == "bzip2" else 1))
        layout = [self.compression.upper(), CODEC_CLASSES[self.codec]]
        command = ["java", "-cp", classes, "HadoopReader", source, self.path, *layout]
        self.java = subprocess.Popen(command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, text=True)
        count, total, crc = map(int, self.java.stdout.readline().split())
        return count, total, crc

    def file(self):
        assert self.digest
        return self.path

    def seconds(self):
        print(file=self.java.stdin, flush=True)
        return float(self.java.stdout.readline())

    def close(self):
        if self.java:
            self.java.communicate()
            self.path.unlink()


def make_case(read, read_pairs, hadoop):
    pairs = hadoop.pairs
    layout = "none" if hadoop.compression == "none" else f"{hadoop.compression} {hadoop.codec}"
    # Hadoop orders a map's entries in its own way, which leaves the byte sum to compare.
    compared = 2 if pairs.value_class == "MapWritable" else 3
    ours = Side(
        lambda: deque(read(hadoop.file()), maxlen=0),
        lambda: pairs.digest(read_pairs(hadoop.file()))[:compared],
    )
    peer = Side(hadoop.seconds, lambda: hadoop.digest[:compared], self_timed=True)
    return Case(f"{pairs.name}, {layout}", ours, {"Hadoop": peer})


def cases(files, make, scratch):
    for file in files:
        with closing(HadoopRun(scratch, *file)) as hadoop:
            yield make(hadoop)


def pipeline_case(hadoop):
    """The file is read under many names, to outweigh the noise of a pipeline's start-up."""
    from beam_tfrecord import ReadFromSequenceFileBatched
    from benchmarks import pipelines

    pairs, idle = hadoop.pairs, hadoop.scratch / "idle.seq"
    pairs.write(idle, 1)
    for copy in range(COPIES):
        (hadoop.scratch / f"{pairs.name}-{copy}").hardlink_to(hadoop.file())
    pattern = hadoop.scratch / f"{pairs.name}-*"
    ours = pipelines.reading(ReadFromSequenceFileBatched, pattern, idle, pairs.table_sums)
    peer = Side(
        lambda: sum(hadoop.seconds() for _ in range(COPIES)),
        lambda: tuple(COPIES * part for part in hadoop.digest[:2]),
        self_timed=True,
    )
    return Case(f"{pairs.name}, block default", ours, {"Hadoop": peer})


JOBS = [
    Job(f"read a SequenceFile to {result}{group}", target, partial(cases, files, make))
    for group, files in [
        (", main layouts", MAIN),
        (", other codecs", OTHER_CODECS),
        (", record compression", RECORD),
        (", other Writables", OTHER_CLASSES),
    ]
    for result, target, make in [
        ("Arrow", 2, partial(make_case, tables, pairs_in_tables)),
        ("Python pairs", 1, partial(make_case, python_pairs, python_pairs)),
    ]
]
JOBS.append(
    Job(
        "read a SequenceFile to Arrow in a pipeline",
        2,
        partial(cases, DEFAULT_BLOCKS, pipeline_case),
    )
)

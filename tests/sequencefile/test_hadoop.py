"""Real Hadoop reads what we write. HADOOP_PYTHON names an interpreter that has pyspark."""

import json
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from beam_tfrecord.sequencefile.writer import SequenceFileWriter
from tests.sequencefile.files import LAYOUTS, splits_of
from tests.sequencefile.notation import noted, parsed
from tests.sequencefile.samples import HADOOP_SAMPLES, name_of
from tests.support import CORPUS

ORACLE = CORPUS.parent / "oracles" / "SeqTool.java"
SPLIT_BYTES = 30_000
# Runs many of the oracle's commands in one JVM.
BATCH = """
public class Batch {
  public static void main(String[] files) throws Exception {
    for (String file : files) {
      System.setOut(new java.io.PrintStream(file + ".out"));
      SeqTool.main(new String[] {"splits", file, "SPLIT_BYTES"});
      SeqTool.main(new String[] {"dump", file});
    }
  }
}
""".replace("SPLIT_BYTES", str(SPLIT_BYTES))


def mixed_sizes():
    noise = random.Random(4)
    pairs = [(f"row {n}", noise.randbytes(n % 7 * 40) * 25) for n in range(350)]
    pairs[100] = ("several chunks", noise.randbytes(300_000))
    return pairs


FILES = {
    f"{compression}-{codec}-{name}": ("Text", value_class, compression, codec, pairs)
    for name, value_class, pairs in [
        ("mixed", "BytesWritable", mixed_sizes()),
        ("null", "NullWritable", [("a", None), ("b", None)]),
        ("empty", "Text", []),
    ]
    for compression, codec in LAYOUTS
} | {
    f"{compression}-{name_of(cls)}": (cls, cls, compression, "default", [(v, v) for v in values])
    for cls, values in HADOOP_SAMPLES.items()
    for compression in ["none", "record", "block"]
}
METADATA = {"": "no name", "clé": "値"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    python = os.environ.get("HADOOP_PYTHON", sys.executable)
    locate = "import importlib.util as util; print(util.find_spec('pyspark').origin)"
    found = subprocess.run([python, "-c", locate], capture_output=True, text=True)
    if found.returncode or not shutil.which("javac") or not ORACLE.exists():
        pytest.skip("needs pyspark, a JDK and the Hadoop oracle")
    folder = tmp_path_factory.mktemp("hadoop")
    for name, (key_class, value_class, compression, codec, pairs) in FILES.items():
        options = {"compression": compression, "codec": codec, "metadata": METADATA}
        with SequenceFileWriter(folder / name, key_class, value_class, **options) as writer:
            for pair in pairs:
                writer.write(*pair)
    (folder / "Batch.java").write_text(BATCH)
    classes = ["-cp", f"{Path(found.stdout.strip()).parent}/jars/*:."]
    build = ["javac", "-proc:none", "-d", ".", *classes, ORACLE, "Batch.java"]
    subprocess.run(build, cwd=folder, check=True)
    subprocess.run(["java", *classes, "Batch", *FILES], cwd=folder, check=True)
    return folder


@pytest.mark.parametrize("name", FILES)
def test_hadoop_reads_the_same_pairs_whole_and_in_splits(name, folder):
    *_, compression, _, pairs = FILES[name]
    splits, header, *lines = (folder / f"{name}.out").read_text().splitlines()
    counts, header = json.loads(splits), json.loads(header)
    assert (header["compression"], header["metadata"]) == (compression.upper(), METADATA)
    assert noted([parsed(line) for line in lines]) == noted(pairs)
    assert counts == [len(part) for part in splits_of((folder / name).read_bytes(), SPLIT_BYTES)]
    assert sum(counts) == len(pairs)
    assert max(counts) < len(pairs) or "mixed" not in name

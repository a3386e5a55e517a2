"""The command line, against the programs that people write in its place."""

import contextlib
import csv
import io
import json
import os
import shutil
import subprocess
import sys
from functools import partial

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import tensorflow as tf
from tensorflow_transform.coders import ExampleProtoCoder as TransformCoder
from tensorflow_transform.tf_metadata.schema_utils import schema_from_feature_spec

from beam_tfrecord.cli.main import main
from benchmarks import pipelines
from benchmarks.harness import Case, Job, Side
from benchmarks.jobs_files import write_with
from benchmarks.shapes import SHAPES

TINY, TABULAR, TOKENS, EMBEDDING, IMAGE = SHAPES
COPIES = 3
GIGABYTE_ROWS = 330_000

# The program reports its own peak, as the kernel's figure for a child starts at its parent's size.
OURS = """
import sys
from beam_tfrecord.cli.main import main
status = main(sys.argv[1:])
print(next(line for line in open("/proc/self/status") if "VmHWM" in line), file=sys.stderr)
sys.exit(status)
"""
PARQUET_SCRIPT = """
import os, sys
import tensorflow as tf, apache_beam as beam
from tensorflow_transform.coders import ExampleProtoCoder
from tensorflow_transform.tf_metadata.schema_utils import schema_from_feature_spec
Fixed = tf.io.FixedLenFeature
spec = {"id": Fixed([], tf.int64), "vector": Fixed([768], tf.float32)}
coder = ExampleProtoCoder(schema_from_feature_spec(spec))
with beam.Pipeline("FnApiRunner", argv=[]) as p:
    p | beam.io.ReadFromParquet(sys.argv[1]) | beam.io.WriteToTFRecord(sys.argv[2], coder, ".gz")
os._exit(0)  # With these libraries loaded together, the interpreter can crash as it shuts down.
"""
TENSORFLOW_START = """
import itertools, json, sys
import tensorflow as tf
records = tf.compat.v1.io.tf_record_iterator(sys.argv[1], "GZIP")
"""
TENSORFLOW_SCRIPTS = {
    "count": "print(sum(1 for _ in records))",
    "verify": "print(f'1 file, {sum(1 for _ in records):,} sound records, no damage')",
    "head": """
for record in itertools.islice(records, 5):
    features = tf.train.Example.FromString(record).features.feature
    print(json.dumps({name: len(getattr(one, one.WhichOneof("kind")).value)
                      for name, one in features.items()}))
""",
    "schema": """
kinds = {}
for record in records:
    for name, one in tf.train.Example.FromString(record).features.feature.items():
        kinds[name] = one.WhichOneof("kind")
for name in sorted(kinds):
    print(name, kinds[name].removesuffix("_list"))
""",
}


def run_program(*arguments):
    """Its CPU seconds, start-up included, and what it printed."""
    before = os.times()
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    after = os.times()
    return sum(after[2:4]) - sum(before[2:4]), done


def _measured(seconds, result):
    return Side(lambda: seconds, lambda: result, self_timed=True)


def _shards(folder):
    return pipelines.example_hashes(pipelines.gzip_records(folder))


def _gigabyte_cases(scratch):
    path, random = scratch / "data.parquet", np.random.default_rng(7)
    schema = pa.schema({"id": pa.int64(), "vector": pa.list_(pa.float32())})
    with pq.ParquetWriter(path, schema, use_dictionary=False) as writer:
        for ids in np.array_split(np.arange(GIGABYTE_ROWS), 8):  # Row groups of about 128 MB.
            values = random.standard_normal(768 * len(ids), np.float32)
            vectors = pa.ListArray.from_arrays(768 * np.arange(len(ids) + 1), values)
            writer.write_table(pa.table([ids, vectors], schema))
    ours, done = run_program("-c", OURS, "convert", path, scratch / "ours/part")
    theirs, _ = run_program("-c", PARQUET_SCRIPT, path, scratch / "theirs/part")
    peak = int(done.stderr.split()[-2]) >> 10
    yield Case(
        "embedding",
        _measured(ours, _shards(scratch / "ours")),
        {"Beam and tensorflow-transform": _measured(theirs, _shards(scratch / "theirs"))},
        note=f"{path.stat().st_size / 1e9:.2f} GB, start-up included, our peak memory {peak} MiB",
    )


def _write_parquet(path, rows):
    table = pa.Table.from_pylist(rows)
    narrow = {pa.float64(): pa.float32(), pa.list_(pa.float64()): pa.list_(pa.float32())}
    types = [(field.name, narrow.get(field.type, field.type)) for field in table.schema]
    pq.write_table(table.cast(pa.schema(types)), path)


def _write_csv(path, rows):
    pyarrow.csv.write_csv(pa.Table.from_pylist(rows), path)


def _write_json(path, rows):
    path.write_text("".join(json.dumps(row, default=bytes.decode) + "\n" for row in rows))


def _converting(convert, path, idle_path, folder):
    def run(path):
        shutil.rmtree(folder, ignore_errors=True)
        convert(str(path), f"{folder}/part")

    def result():
        run(path)
        return _shards(folder)

    return Side(partial(run, path), result, idle=partial(run, idle_path))


def _ours(path, prefix):
    with contextlib.redirect_stdout(io.StringIO()):
        assert main(["convert", path, prefix]) == 0


def _theirs(read, coder, path, prefix):
    pipelines.run(lambda p: read(p, path) | beam.io.WriteToTFRecord(prefix, coder, ".gz"))


def _convert_cases(suffix, write, read, shapes, scratch):
    for shape in shapes:
        paths = scratch / f"{shape.name}.{suffix}", scratch / f"idle-{shape.name}.{suffix}"
        write(paths[0], shape.rows() * COPIES)
        write(paths[1], shape.rows()[:1])
        coder = TransformCoder(schema_from_feature_spec(shape.spec(tf.io)))
        ours, theirs = (
            _converting(convert, *paths, scratch / "out")
            for convert in (_ours, partial(_theirs, read, coder))
        )
        yield Case(shape.name, ours, {"Beam and tensorflow-transform": theirs})


def _read_parquet(pipeline, path):
    return pipeline | beam.io.ReadFromParquet(path)


def _read_csv(pipeline, path):
    (shape,) = (shape for shape in SHAPES if shape.name in os.path.basename(path))
    kinds = [(name, str if kind is bytes else kind) for name, (kind, _) in shape.features.items()]

    def parse(line):
        cells = next(csv.reader([line]))
        return {name: kind(cell) for (name, kind), cell in zip(kinds, cells, strict=True)}

    return pipeline | beam.io.ReadFromText(path, skip_header_lines=1) | beam.Map(parse)


def _read_json(pipeline, path):
    return pipeline | beam.io.ReadFromText(path) | beam.Map(json.loads)


def _inspect_cases(scratch):
    path = write_with(tf.io.TFRecordWriter, scratch / "data", TABULAR.records() * 5, "GZIP")
    for command, script in TENSORFLOW_SCRIPTS.items():
        flags = ["--json"] if command == "head" else []
        ours, our_run = run_program("-m", "beam_tfrecord", command, path, *flags)
        theirs, their_run = run_program("-c", TENSORFLOW_START + script, path)
        printed, expected = our_run.stdout.splitlines(), their_run.stdout.splitlines()
        if command == "head":
            printed = [{k: len(v) for k, v in json.loads(line).items()} for line in printed]
            expected = list(map(json.loads, expected))
        elif command == "schema":
            printed = [" ".join(line.split()[:2]) for line in printed[1:-2]]
        peers = {"TensorFlow script": _measured(theirs, expected)}
        yield Case(command, _measured(ours, printed), peers)


JOBS = [
    Job("convert 1 GB of Parquet", 5, _gigabyte_cases),
    Job(
        "convert Parquet",
        5,
        partial(_convert_cases, "parquet", _write_parquet, _read_parquet, SHAPES),
    ),
    Job("convert CSV", 2, partial(_convert_cases, "csv", _write_csv, _read_csv, [TINY, TABULAR])),
    Job(
        "convert JSON Lines",
        2,
        partial(_convert_cases, "jsonl", _write_json, _read_json, SHAPES[:4]),
    ),
    Job("inspect a gzip file, start-up included", 2, _inspect_cases),
]

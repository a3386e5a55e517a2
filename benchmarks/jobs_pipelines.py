"""TFRecord files read and written in a pipeline."""

from functools import partial

import apache_beam as beam
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf
from tensorflow_transform.coders import ExampleProtoCoder as TransformCoder
from tensorflow_transform.tf_metadata.schema_utils import schema_from_feature_spec
from tfx_bsl.public.tfxio import TFExampleRecord

import beam_tfrecord as bt
from benchmarks import pipelines
from benchmarks.harness import Case, Job, Side
from benchmarks.jobs_files import write_with
from benchmarks.shapes import SHAPES
from benchmarks.worker_clock import clocked_read

# A pipeline's start-up varies by some milliseconds, so these jobs need more data than the others.
READ_COPIES = {"tiny": 2, "tabular": 6, "tokens": 5, "embedding": 10, "image": 16}
WRITE_COPIES = 2


def hashes(records):
    return sorted(map(hash, records))


def _files(shape, scratch):
    return [
        write_with(tf.io.TFRecordWriter, scratch / name, records, "")
        for name, records in [
            ("data", shape.records() * READ_COPIES[shape.name]),
            ("idle", shape.records()[:1]),
        ]
    ]


def _read_cases(scratch):
    for shape in SHAPES:
        files = _files(shape, scratch)
        ours = pipelines.reading(bt.ReadFromTFRecord, *files, hashes)
        yield Case(
            shape.name, ours, {"Beam": pipelines.reading(beam.io.ReadFromTFRecord, *files, hashes)}
        )


def _summaries(tables):
    """A digest of each column's values, apart from their nesting and order."""
    columns = {}
    for name in tables[0].schema.names:
        values = pa.concat_tables(map(pa.table, tables))[name]
        while values.type.num_fields or isinstance(values.type, pa.ExtensionType):
            is_tensor = isinstance(values.type, pa.ExtensionType)
            values = values.combine_chunks().storage if is_tensor else pc.list_flatten(values)
        if pa.types.is_primitive(values.type):
            bits = values.to_numpy().view(f"u{values.type.byte_width}").astype("u8")
            columns[name] = len(bits), bits.sum(), (bits * bits * bits).sum()
        else:
            columns[name] = hashes(values.to_pylist())
    return columns


def _arrow_cases(scratch):
    for shape in SHAPES:
        files, schema = _files(shape, scratch), schema_from_feature_spec(shape.spec(tf.io))

        def theirs(pattern, schema=schema):
            source = TFExampleRecord(pattern, schema=schema, telemetry_descriptors=["benchmark"])
            return source.BeamSource()

        ours = partial(bt.ReadFromTFRecordBatched, schema=schema)
        peers = {"tfx-bsl": pipelines.reading(theirs, *files, _summaries)}
        yield Case(shape.name, pipelines.reading(ours, *files, _summaries), peers)


def _write_cases(num_shards, scratch):
    for shape in SHAPES:
        rows, schema = shape.rows() * WRITE_COPIES, schema_from_feature_spec(shape.spec(tf.io))
        ours, theirs = (
            pipelines.writing(
                partial(sink, coder=coder(schema), file_name_suffix=".gz", num_shards=num_shards),
                rows,
                scratch / "out",
                pipelines.example_hashes,
            )
            for sink, coder in [
                (bt.WriteToTFRecord, bt.ExampleProtoCoder),
                (beam.io.WriteToTFRecord, TransformCoder),
            ]
        )
        yield Case(shape.name, ours, {"tensorflow-transform and Beam": theirs})


def _worker_cases(scratch):
    """The busier of two worker processes against one alone, on one file of about 1 GB."""
    records = SHAPES[1].records() * 55
    for name in ("plain", "own gzip", "SequenceFile"):
        path = scratch / "data"
        if name == "SequenceFile":
            with bt.SequenceFileWriter(path, "NullWritable", "BytesWritable") as writer:
                for record in records:
                    writer.write(None, record)
        else:
            write_with(bt.TFRecordWriter, path, records, "GZIP" if name == "own gzip" else "")
        source = bt.ReadFromSequenceFile if name == "SequenceFile" else bt.ReadFromTFRecord
        two, one = (clocked_read(source(path), workers, scratch) for workers in (2, 1))
        assert one.records == len(records)
        sides = [
            Side(lambda run=run: run.busiest_cpu, lambda run=run: run.records, self_timed=True)
            for run in (two, one)
        ]
        share = two.busiest_cpu / one.busiest_cpu
        note = f"CPU share {share:.2f}, wall {two.wall:.2f} s against {one.wall:.2f} s"
        yield Case(name, sides[0], {"one worker": sides[1]}, note=note)


JOBS = [
    Job("read records in a pipeline", 4, _read_cases),
    Job("read to Arrow in a pipeline", 8, _arrow_cases),
    Job("rows to gzip shards in a pipeline", 5, partial(_write_cases, 0)),
    Job("rows to gzip shards in a pipeline, num_shards=8", 5, partial(_write_cases, 8)),
    Job("two workers on one file", round(1 / 0.6, 2), _worker_cases),
]

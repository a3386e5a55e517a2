"""Runs a pipeline as one side of a case."""

import logging
import shutil
from functools import partial

import apache_beam as beam
import grpc._server
import tensorflow as tf
from apache_beam.options.pipeline_options import PipelineOptions

from benchmarks.harness import Side

# Inputs and outputs pass through here, so that the runner does not pickle them.
_inputs: list = []
_outputs: list = []

logging.getLogger().setLevel(logging.ERROR)

# Beam's local runner otherwise listens on every interface.
_bind = grpc._server._Server.add_insecure_port
grpc._server._Server.add_insecure_port = lambda self, address: _bind(
    self, address.replace("[::]", "localhost")
)


def run(build, *flags):
    with beam.Pipeline("FnApiRunner", options=PipelineOptions(list(flags))) as pipeline:
        build(pipeline)


def _emit_inputs(_):
    # Beam would walk all of a list that it can see here, to infer its type.
    return globals()["_inputs"]


def _keep(element):
    _outputs.append(element)


def reading(source, pattern, idle_pattern, summarise=sorted):
    """`source` makes a transform from a pattern. What it emits is dropped when timed."""

    def result():
        _outputs.clear()
        run(lambda p: p | source(str(pattern)) | beam.Map(_keep))
        try:
            return summarise(_outputs)
        finally:
            _outputs.clear()

    def read(pattern):
        run(lambda p: p | source(str(pattern)))

    return Side(partial(read, pattern), result, idle=partial(read, idle_pattern))


def transforming(transform, elements):
    """`transform` makes a transform of the elements. What it emits is dropped when timed."""

    def apply(elements, keep=False):
        def build(p):
            emitted = p | beam.Impulse() | beam.FlatMap(_emit_inputs) | transform()
            return emitted | beam.Map(_keep) if keep else emitted

        _inputs[:] = elements
        _outputs.clear()
        run(build)
        return list(_outputs)

    return Side(
        partial(apply, elements), partial(apply, elements, True), partial(apply, elements[:1])
    )


def writing(sink, elements, folder, summarise=sorted):
    """`sink` makes a transform from a prefix. TensorFlow reads the result."""

    def write(elements):
        _inputs[:] = elements
        shutil.rmtree(folder, ignore_errors=True)
        run(lambda p: p | beam.Impulse() | beam.FlatMap(_emit_inputs) | sink(f"{folder}/part"))

    def result():
        write(elements)
        return summarise(gzip_records(folder))

    return Side(partial(write, elements), result, idle=partial(write, elements[:1]))


def gzip_records(folder):
    for path in sorted(folder.iterdir()):
        yield from tf.compat.v1.io.tf_record_iterator(str(path), "GZIP")


def example_hashes(records):
    """Equal for equal Examples, whatever the order of the records and of their features."""
    parsed = map(tf.train.Example.FromString, records)
    return sorted(hash(example.SerializeToString(deterministic=True)) for example in parsed)

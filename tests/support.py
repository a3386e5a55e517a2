"""What tests of every layer share."""

import hashlib
import json
from pathlib import Path

import pytest

CORPUS = Path(__file__).parent.parent.parent / "shared" / "corpus"
RUNNERS = ["FnApiRunner", "BundleBasedDirectRunner"]

needs_corpus = pytest.mark.skipif(not CORPUS.is_dir(), reason="the reference corpus is absent")


def corpus_json(name, default=()):
    """A JSON file of the corpus, or `default`, which parametrizes no test, without the corpus."""
    path = CORPUS / name
    return json.loads(path.read_text()) if path.exists() else default


def pipeline(runner="FnApiRunner", *flags):
    """A pipeline on a named runner, since Beam's default tries to download one."""
    import apache_beam as beam
    from apache_beam.options.pipeline_options import PipelineOptions

    return beam.Pipeline(runner, options=PipelineOptions(list(flags)))


def counter(result, name):
    from apache_beam.metrics.metric import MetricsFilter

    query = MetricsFilter().with_namespace("beam_tfrecord").with_name(name)
    return sum(found.committed for found in result.metrics().query(query)["counters"])


def _fingerprint(element):
    return hashlib.md5(repr(element).encode()).digest()


def assert_holds(pcollection, expected):
    """`assert_that` with `equal_to`, for data that is too large to pickle into a pipeline."""
    import apache_beam as beam
    from apache_beam.testing.util import assert_that, equal_to

    assert_that(pcollection | beam.Map(_fingerprint), equal_to(list(map(_fingerprint, expected))))

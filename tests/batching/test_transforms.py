import pickle
from collections import Counter

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pytest
from apache_beam.testing.test_stream import TestStream as Stream
from apache_beam.transforms import trigger, window
from hypothesis import given, settings
from hypothesis import strategies as st

from beam_tfrecord.batching.batcher import Batcher, count_rows
from beam_tfrecord.batching.options import Options
from beam_tfrecord.batching.sparse import SparseValue
from beam_tfrecord.transforms import full_batches
from beam_tfrecord.transforms.batching import Batch, BucketByLength, PaddedBatch, Unbatch
from tests.batching.helpers import collect, collect_windowed, in_order
from tests.support import RUNNERS, pipeline

STREAMING = "BundleBasedDirectRunner", "--streaming"
WORKERS = "FnApiRunner", "--direct_num_workers=3"
on_runners = pytest.mark.parametrize("runner", RUNNERS)


def in_bundles(root, bundles):
    """Each list from a source of its own, which a runner may cut further or join."""
    parts = [in_order(root, bundle, f"Bundle{index}") for index, bundle in enumerate(bundles)]
    return parts | beam.Flatten()


def stamped(numbers):
    return [window.TimestampedValue(number, number) for number in numbers]


def by_window(found):
    """Each window's start, with the sizes of its batches and all of their values."""
    windows = {}
    for own, one in found:
        sizes, values = windows.setdefault(int(own.start), ([], []))
        sizes.append(len(one))
        values += one.tolist()
    return {start: (sorted(sizes), sorted(values)) for start, (sizes, values) in windows.items()}


CUTS = st.lists(st.integers(0, 12), min_size=1, max_size=5), st.integers(1, 6), *[st.booleans()] * 2


def numbered(counts, tables):
    numbers = iter(range(sum(counts)))
    bundles = [[{"n": next(numbers)} for _ in range(count)] for count in counts]
    if not tables:
        return bundles
    return [[pa.Table.from_pylist(rows[:2]), pa.Table.from_pylist(rows[2:])] for rows in bundles]


def assert_each_once(batches, total, size, drop):
    rest = [total % size] if total % size and not drop else []
    assert sorted(len(one["n"]) for one in batches) == rest + [size] * (total // size)
    values = [number for one in batches for number in one["n"].tolist()]
    assert len(set(values)) == len(values)
    assert set(values) <= set(range(total))


@given(*CUTS)
def test_any_cut_into_bundles_shuffles_only_their_leftovers(counts, size, tables, drop):
    options, batches, shuffled = [Options(size, drop)], [], []
    stage = full_batches._BatchBundle(options, None, merge=True)
    for count, bundle in zip(counts, numbered(counts, tables), strict=True):
        stage.start_bundle()
        for element in bundle:
            batches += stage.process(element) or []
        parts = [pickle.loads(pickle.dumps(out.value.value[1])) for out in stage.finish_bundle()]
        assert sum(map(count_rows, parts)) == count % size
        shuffled += parts
    batches += full_batches._batch_group((0, shuffled), options)
    assert_each_once(batches, sum(counts), size, drop)


@pytest.mark.parametrize("runner", [WORKERS, ("BundleBasedDirectRunner",)])
@settings(max_examples=6)
@given(*CUTS)
def test_several_workers_lose_and_double_no_element(runner, counts, size, tables, drop):
    bundles = numbered(counts, tables)
    found = collect(lambda root: in_bundles(root, bundles) | Batch(size, drop), *runner)
    assert_each_once(found, sum(counts), size, drop)


def test_workers_in_threads_fill_every_batch_but_one():
    def build(root):
        return root | beam.Create(range(103)) | beam.Reshuffle() | Batch(10)

    found = collect(build, *WORKERS, "--direct_running_mode=multi_threading")
    assert sorted(map(len, found)) == [3] + [10] * 10
    assert sorted(np.concatenate(found)) == list(range(103))


@pytest.mark.parametrize("tables", [False, True])
def test_unmerged_leftovers_end_their_bundle_and_are_not_shuffled(tables):
    def build(root):
        (bundle,) = numbered([7], tables)
        batches = in_order(root, bundle) | Batch(3, merge_leftovers=False)
        urns = {step.spec.urn for step in root.to_runner_api().components.transforms.values()}
        assert "beam:transform:pardo:v1" in urns
        assert not urns & {"beam:transform:flatten:v1", "beam:transform:group_by_key:v1"}
        return batches

    assert_each_once(collect(build), 7, 3, drop=False)


@on_runners
@pytest.mark.parametrize(
    "transform",
    [
        lambda: PaddedBatch(3, merge_leftovers=False),
        lambda: BucketByLength(lambda n: n % 2, [1], [3, 2], merge_leftovers=False),
    ],
)
def test_unmerged_leftovers_stay_in_their_windows(runner, transform):
    def build(root):
        bundles = [stamped([0, 20, 1, 5, 2, 3]), stamped([21, 4, 22, 6, 23])]
        return in_bundles(root, bundles) | beam.WindowInto(window.FixedWindows(5)) | transform()

    found = by_window(collect_windowed(build, runner))
    assert {start: values for start, (_, values) in found.items()} == {
        0: [0, 1, 2, 3, 4],
        5: [5, 6],
        20: [20, 21, 22, 23],
    }
    assert max(size for sizes, _ in found.values() for size in sizes) <= 3


def test_a_table_leaves_only_its_leftover_rows_to_ship():
    batcher = Batcher(Options(1000))
    assert len(list(batcher.add(pa.table({"n": np.arange(100_003)})))) == 100
    assert len(pickle.dumps(batcher.leftovers())) < 2000


@on_runners
@pytest.mark.parametrize(
    ("windows", "expected"),
    [
        (window.FixedWindows(5), {0: range(5), 5: range(5, 7), 20: range(20, 24)}),
        (window.Sessions(3), {0: range(7), 20: range(20, 24)}),
        (
            window.SlidingWindows(20, 10),
            {-10: range(7), 0: range(7), 10: range(20, 24), 20: range(20, 24)},
        ),
    ],
)
def test_batches_never_mix_windows(runner, windows, expected):
    def build(root):
        bundles = [stamped([0, 20, 1, 5, 2, 3]), stamped([21, 4, 22, 6, 23])]
        return in_bundles(root, bundles) | beam.WindowInto(windows) | Batch(3)

    assert by_window(collect_windowed(build, runner)) == {
        start: (sorted(min(3, len(own) - n) for n in range(0, len(own), 3)), list(own))
        for start, own in expected.items()
    }


@on_runners
def test_a_bundle_with_many_windows_passes_its_leftovers_on_early(runner, monkeypatch):
    monkeypatch.setattr(full_batches, "MAX_OPEN_BATCHES", 2)

    def build(root):
        numbers = in_order(root, stamped([0, 10, 20, 1, 11, 21, 2, 12, 22]))
        return numbers | beam.WindowInto(window.FixedWindows(10)) | Batch(2)

    expected = {start: ([1, 2], [start, start + 1, start + 2]) for start in (0, 10, 20)}
    assert by_window(collect_windowed(build, runner)) == expected


def stream(root):
    events = Stream().add_elements(stamped([1, 2])).add_elements(stamped([3, 4, 11]))
    events = events.advance_watermark_to(10).add_elements(stamped([12, 13]))
    return root | events.add_elements(stamped([14, 15])).advance_watermark_to_infinity()


EAGER = {
    "trigger": trigger.Repeatedly(trigger.AfterCount(1)),
    "accumulation_mode": trigger.AccumulationMode.ACCUMULATING,
}


@pytest.mark.parametrize("panes", [{}, EAGER])
def test_a_stream_is_batched_by_window_whatever_its_trigger(panes):
    def build(root):
        return stream(root) | beam.WindowInto(window.FixedWindows(10), **panes) | Batch(3)

    expected = {0: ([1, 3], [1, 2, 3, 4]), 10: ([2, 3], [11, 12, 13, 14, 15])}
    assert by_window(collect_windowed(build, *STREAMING)) == expected


@pytest.mark.parametrize(("drop", "sizes"), [(False, [1, 4, 4]), (True, [4, 4])])
def test_a_stream_in_the_global_window_is_batched(drop, sizes):
    found = collect(lambda root: stream(root) | Batch(4, drop), *STREAMING)
    assert sorted(map(len, found)) == sizes
    assert len(set(np.concatenate(found))) == sum(sizes)


def test_late_elements_are_batched_too():
    def build(root):
        events = Stream().add_elements(stamped([1])).advance_watermark_to(20)
        events = events.add_elements(stamped([2])).advance_watermark_to_infinity()
        windows = beam.WindowInto(window.FixedWindows(10), allowed_lateness=100)
        return root | events | windows | Batch(3)

    assert sorted(np.concatenate(collect(build, *STREAMING))) == [1, 2]


@on_runners
def test_a_trigger_does_not_cut_or_repeat_bounded_leftovers(runner):
    def build(root):
        tables = [[pa.table({"n": [n, n + 1]})] for n in range(0, 8, 2)]
        windows = beam.WindowInto(window.GlobalWindows(), **EAGER)
        return in_bundles(root, tables) | windows | Batch(3) | beam.Map(lambda one: one["n"])

    found = collect(build, runner)
    assert sorted(map(len, found)) == [2, 3, 3]
    assert sorted(np.concatenate(found)) == list(range(8))


def test_sessions_with_accumulating_panes_are_refused():
    sessions = pipeline() | beam.Create([1]) | beam.WindowInto(window.Sessions(1), **EAGER)
    with pytest.raises(ValueError, match="twice"):
        sessions | Batch(2)


@on_runners
@pytest.mark.parametrize("tables", [False, True])
def test_each_bucket_has_its_own_batch_size_and_one_remainder(runner, tables):
    bundles = [[{"ids": [1] * length} for length in (1, 2, 5, 6, 7)]] * 3
    if tables:
        bundles = [[pa.Table.from_pylist(rows)] for rows in bundles]
    transform = BucketByLength("ids", [4, 9], [4, 2, 1], pad_to_bucket_boundary=True)
    found = collect(lambda root: in_bundles(root, bundles) | transform, runner)
    assert Counter(one["ids"].shape for one in found) == {
        (4, 3): 1,
        (2, 3): 1,
        (2, 8): 4,
        (1, 8): 1,
    }
    assert sum(one["ids"].sum() for one in found) == 63


@on_runners
def test_unbatch_undoes_batch_across_a_shuffle(runner):
    rows = [{"n": n, "text": "a\0" * n, "cells": SparseValue([[n]], [n], [9])} for n in range(5)]

    def build(root):
        return root | beam.Create(rows) | Batch(2) | beam.Reshuffle() | Unbatch()

    assert sorted(collect(build, runner), key=lambda row: row["n"]) == rows


@pytest.mark.parametrize(
    ("build", "error"),
    [
        (lambda: Batch(0), ValueError),
        (lambda: Batch(2.5), TypeError),
        (lambda: Batch(2, drop_remainder=True, merge_leftovers=False), ValueError),
        (lambda: Batch(2, defaults=0), TypeError),
        (lambda: Batch(2, schema=5), TypeError),
        (lambda: PaddedBatch(2, {"a": [[1], [2]]}), ValueError),
        (lambda: PaddedBatch(2, np.ones((1, 1), int)), ValueError),
        (lambda: PaddedBatch(2, ([1], [-2])), ValueError),
        (lambda: PaddedBatch(2, (None, 2.0)), TypeError),
        (lambda: PaddedBatch(2, padding_values={"a": [0]}), ValueError),
        (lambda: PaddedBatch(2, padding_values=object()), TypeError),
        (lambda: BucketByLength(len, [5, 5], [1, 1, 1]), ValueError),
        (lambda: BucketByLength(len, [5], [1]), ValueError),
        (lambda: BucketByLength(len, [5], [1, 0]), ValueError),
        (lambda: BucketByLength(len, [5], [1, 1], [3], no_padding=True), ValueError),
        (lambda: BucketByLength(None, [5], [1, 1]), TypeError),
    ],
)
def test_bad_arguments_fail_when_the_transform_is_built(build, error):
    with pytest.raises(error):
        build()

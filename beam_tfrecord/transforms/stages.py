"""The sink's graph from chunks to final paths: write, plan, remove the earlier output, rename."""

import dataclasses
import time
from collections.abc import Iterator
from typing import Any

import apache_beam as beam
from apache_beam.io.filesystems import FileSystems
from apache_beam.transforms import trigger, window
from apache_beam.typehints import typehints

from beam_tfrecord.sharding import commit
from beam_tfrecord.sharding.names import Naming, names_window
from beam_tfrecord.transforms.common import count, once, value_of
from beam_tfrecord.transforms.packing import Chunk
from beam_tfrecord.transforms.shard_writers import (
    SPILLED,
    Deal,
    KeyedChunk,
    Sharding,
    WriteBundles,
    write_group,
    write_pane,
)

_PlanInWindow = tuple[commit.Plan, Any]


@dataclasses.dataclass(frozen=True)
class Output:
    """Where a write goes and how. Its prefix and suffix may be ValueProviders."""

    prefix: Any
    template: str
    suffix: Any
    sharding: Sharding
    pinned_folder: str | None = None

    def naming(self) -> Naming:
        return Naming(value_of(self.prefix), self.template, value_of(self.suffix))

    def temp_folder(self) -> str:
        return self.pinned_folder or self.naming().new_temp_folder()

    def plan(self, results: Any, folder: str) -> commit.Plan:
        return commit.plan(results, folder, self.naming(), self.sharding.spec, self.sharding.policy)


def write_bounded(
    chunks: beam.PCollection, tallies: list[beam.PCollection], output: Output
) -> beam.PCollection:
    return _commit(_plan_once(chunks, tallies, output), output) | "Paths" >> beam.Keys()


def write_stream(chunks: beam.PCollection, output: Output) -> beam.PCollection:
    """Commits each pane on its own."""
    plans = _by_destination(chunks) | "Write" >> beam.Map(_plan_pane, output, time.time())
    # Reshuffle drops late panes on some runners, so the commit runs in the global window.
    published = _commit(plans | "PlansIntoGlobalWindow" >> into_global_window(), output)
    restore = beam.WindowInto(_PlannedWindows(), allowed_lateness=chunks.windowing.allowed_lateness)
    return published | "RestoreWindows" >> restore | "Paths" >> beam.Keys()


def into_global_window() -> beam.PTransform:
    return beam.WindowInto(window.GlobalWindows(), trigger=trigger.DefaultTrigger())


def _by_destination(chunks: beam.PCollection) -> beam.PCollection:
    key = beam.Map(lambda chunk: (chunk.destination, chunk)).with_output_types(tuple[str, Chunk])
    return chunks | "KeyByDestination" >> key | "GroupByDestination" >> beam.GroupByKey()


def _plan_once(
    chunks: beam.PCollection, tallies: list[beam.PCollection], output: Output
) -> beam.PCollection:
    """One plan for all of a bounded input, even an empty one."""
    folders = chunks.pipeline | once("TempFolder", lambda: [output.temp_folder()])
    folders.element_type = str
    folder = beam.pvalue.AsSingleton(folders)
    if names_window(output.template):
        write = beam.FlatMap(write_pane, output.sharding, folder)
        files = _by_destination(chunks) | "Write" >> write
        results = [
            files | "FilesIntoGlobalWindow" >> into_global_window(),
            *(one | "TalliesIntoGlobalWindow" >> into_global_window() for one in tallies),
        ]
    else:
        results = [*_write_shards(chunks, output.sharding, folder), *tallies]
    return (
        [*results, chunks.pipeline | once("EvenIfEmpty", lambda: [commit.Tally()])]
        | "AllResults" >> beam.Flatten()
        | "OneKey" >> beam.Map(lambda result: ("", result)).with_output_types(tuple[str, Any])
        | "Gather" >> beam.GroupByKey()
        | "Plan" >> beam.Map(lambda group, at: (output.plan(group[1], at), None), folder)
    )


def _write_shards(chunks: beam.PCollection, sharding: Sharding, folder: Any) -> list[Any]:
    results = []
    if sharding.policy.num_shards:
        keyed = chunks | "Deal" >> beam.ParDo(Deal(sharding))
    elif sharding.shuffle:
        sizes = (
            chunks
            | "Measure" >> beam.Map(lambda chunk: (chunk.destination, chunk.nbytes))
            | "Sum" >> beam.CombinePerKey(sum)
        )
        keyed = chunks | "Deal" >> beam.ParDo(Deal(sharding), beam.pvalue.AsDict(sizes))
    else:
        write = beam.ParDo(WriteBundles(sharding.spec), folder)
        written = chunks | "WriteBundles" >> write.with_outputs(SPILLED, main="files")
        if not sharding.policy.many_targets:
            return [written.files]
        results, keyed = [written.files], written[SPILLED]
        keyed.element_type = typehints.normalize(KeyedChunk)
    groups = keyed | "GroupByShard" >> beam.GroupByKey()
    return [*results, groups | "WriteGroups" >> beam.FlatMap(write_group, sharding, folder)]


def _plan_pane(
    group: Any,
    output: Output,
    started: float,
    window: Any = beam.DoFn.WindowParam,
    pane: Any = beam.DoFn.PaneInfoParam,
) -> _PlanInWindow:
    folder = output.naming().new_temp_folder()
    files = write_pane(group, output.sharding, folder, window, pane)
    if files and files[0].target.pane == 0:
        commit.remove_stale_panes(output.naming(), files[0].target, started)
    return output.plan(files, folder), window


def _commit(plans: beam.PCollection, output: Output) -> beam.PCollection:
    """Each Reshuffle keeps a retry of one step from repeating the step before it."""
    return (
        plans
        | "FixPlan" >> beam.Reshuffle()
        | "RemoveEarlier" >> beam.MapTuple(lambda plan, span: (commit.remove_earlier(plan), span))
        | "FixRemoval" >> beam.Reshuffle()
        | "Publish" >> beam.FlatMap(_publish, output)
    )


class _PlannedWindows(window.NonMergingWindowFn):
    def assign(self, context: Any) -> list[Any]:
        _, planned = context.element
        return [planned]

    def get_window_coder(self) -> Any:
        return beam.coders.coders.IntervalWindowCoder()


def _publish(planned: _PlanInWindow, output: Output) -> Iterator[tuple[str, Any]]:
    plan, span = planned
    paths = commit.publish(plan)
    count("shards_written", len(paths))
    count("records_written", sum(file.records for file, _ in plan.moves))
    count("bytes_written", sum(file.size for file, _ in plan.moves))
    globs = {output.naming().glob(file.target) for file, _ in plan.moves}
    for path in paths if len(paths) <= 10 else sorted(globs)[:100]:
        FileSystems.report_sink_lineage(path)
    yield from ((path, span) for path in paths)

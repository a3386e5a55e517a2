"""The one sink under every writing transform."""

import dataclasses
import operator
from collections.abc import Iterator, Mapping
from typing import Any, Self, TypedDict

import apache_beam as beam
from apache_beam.io.filesystems import FileSystems
from apache_beam.options.value_provider import ValueProvider
from apache_beam.transforms import trigger, window
from apache_beam.typehints import typehints

from beam_tfrecord.core.blocks import BLOCK_BYTES
from beam_tfrecord.core.ranges import NO_END
from beam_tfrecord.sharding import commit
from beam_tfrecord.sharding.names import Naming, check_template, destination_text, names_window
from beam_tfrecord.sharding.shards import FileFormat, ShardSpec
from beam_tfrecord.transforms.common import count, is_known, once, shown, value_of
from beam_tfrecord.transforms.packing import REJECTED, TALLIES, Chunk, Pack, Packing
from beam_tfrecord.transforms.shard_writers import (
    SPILLED,
    Deal,
    KeyedChunk,
    Sharding,
    WriteBundles,
    write_group,
    write_pane,
)

ShardCounts = int | Mapping[Any, int] | None

_TEMPLATE = "-SSSSS-of-NNNNN"
_MOST_HELD_BLOCKS = 32


class WriteOptions(TypedDict, total=False):
    """The keywords that all writers take. Their defaults stand in `Write`."""

    max_records_per_shard: int | None
    max_bytes_per_shard: int | None
    skip_if_empty: bool
    destination: Any
    shuffle: bool
    seed: int | None


@dataclasses.dataclass(frozen=True)
class _Output:
    """Where a write goes and how. Its prefix and suffix may be ValueProviders."""

    prefix: Any
    template: str
    suffix: Any
    sharding: Sharding

    def naming(self) -> Naming:
        return Naming(value_of(self.prefix), self.template, value_of(self.suffix))

    def plan(self, results: Any, folder: str) -> commit.Plan:
        return commit.plan(results, folder, self.naming(), self.sharding.spec, self.sharding.policy)


class Write(beam.PTransform):
    """Writes shards under temporary names, commits them, and emits their final paths."""

    def __init__(
        self,
        file_path_prefix: Any,
        file_format: FileFormat,
        file_name_suffix: Any,
        num_shards: ShardCounts,
        shard_name_template: str | None,
        triggering_frequency: float | None,
        *,
        max_records_per_shard: int | None = None,
        max_bytes_per_shard: int | None = None,
        skip_if_empty: bool = False,
        destination: Any = None,
        shuffle: bool = False,
        seed: int | None = None,
    ) -> None:
        super().__init__()
        for name, text in (
            ("file_path_prefix", file_path_prefix),
            ("file_name_suffix", file_name_suffix),
        ):
            if not isinstance(text, ValueProvider) and not isinstance(value_of(text), str):
                raise TypeError(f"{name} must be a string, a path or a ValueProvider, not {text!r}")
        template = _TEMPLATE if shard_name_template is None else shard_name_template
        check_template(template)
        counts = _shard_counts(1 if template == "" else num_shards, destination)
        spec = ShardSpec(
            file_format,
            _limit("max_records_per_shard", max_records_per_shard, counts),
            _limit("max_bytes_per_shard", max_bytes_per_shard, counts),
        )
        if seed is not None and not shuffle:
            raise ValueError("seed has no effect without shuffle=True")
        policy = commit.Policy(counts, skip_if_empty, by_destination=destination is not None)
        sharding = Sharding(spec, policy, shuffle, None if seed is None else operator.index(seed))
        self._output = _Output(file_path_prefix, template, file_name_suffix, sharding)
        if is_known(file_path_prefix) and is_known(file_name_suffix):
            self._output.naming().new_temp_folder()  # Refuses a prefix that cannot work.
        self._triggering_frequency = triggering_frequency
        self._destination = destination
        self._threshold: float | None = None

    def with_exception_handling(self, threshold: float = 1.0) -> Self:
        """Makes the output `(paths, rejected)`, where `rejected` holds `(row, cause)`.

        The write fails before its commit if every row, or more than the share `threshold` of
        them, is rejected.
        """
        if not 0 <= threshold <= 1:
            raise ValueError(f"threshold is a share from 0 to 1, not {threshold}")
        self._threshold = threshold
        return self

    def pack(self, packing: Packing, *, bounded: bool) -> Pack:
        raise NotImplementedError

    def expand(self, elements: beam.PCollection) -> Any:
        bounded = elements.is_bounded
        output = self._settled(bounded)
        windowed = names_window(output.template)
        if not bounded:
            elements = self._stream_windows(elements, output.template)
        elif not windowed and not elements.windowing.is_default():
            elements |= "IntoGlobalWindow" >> _into_global_window()
        packing = Packing(
            self._destination,
            0 if windowed else BLOCK_BYTES * self._held_blocks(),
            dead_letters=self._threshold is not None,
        )
        pack = beam.ParDo(self.pack(packing, bounded=bounded)).with_output_types(Chunk)
        packed = elements | "Pack" >> pack.with_outputs(REJECTED, TALLIES, main="chunks")
        packed.chunks.element_type = Chunk
        if bounded:
            plans = _plan_once(packed.chunks, packed[TALLIES], output, windowed)
        else:
            plans = _by_destination(packed.chunks) | "Write" >> beam.Map(_plan_pane, output)
        # Each Reshuffle keeps a retry of one step from repeating the step before it.
        paths = (
            plans
            | "FixPlan" >> beam.Reshuffle()
            | "RemoveEarlier" >> beam.Map(commit.remove_earlier)
            | "FixRemoval" >> beam.Reshuffle()
            | "Publish" >> beam.FlatMap(_publish, output)
        )
        return paths if self._threshold is None else (paths, packed[REJECTED])

    def display_data(self) -> dict[str, Any]:
        output = self._output
        return {
            "file_pattern": f"{shown(output.prefix)}{output.template}{shown(output.suffix)}",
            "format": str(output.sharding.spec.file_format),
            "shards": str(output.sharding.policy.num_shards),
            "shuffle": output.sharding.shuffle,
        }

    def _settled(self, bounded: bool) -> _Output:
        output = self._output
        template = (
            f"-W{_TEMPLATE}" if not bounded and output.template == _TEMPLATE else output.template
        )
        policy = dataclasses.replace(
            output.sharding.policy,
            by_destination=output.sharding.policy.by_destination or names_window(template),
            threshold=1.0 if self._threshold is None else self._threshold,
        )
        sharding = dataclasses.replace(output.sharding, policy=policy)
        return dataclasses.replace(output, template=template, sharding=sharding)

    def _held_blocks(self) -> int:
        """Enough to give each shard or destination a good piece at a time."""
        sharding = self._output.sharding
        if self._destination is not None or sharding.shuffle:
            return _MOST_HELD_BLOCKS
        return min(sharding.policy.shards_for("") or 1, _MOST_HELD_BLOCKS)

    def _stream_windows(self, elements: beam.PCollection, template: str) -> beam.PCollection:
        windowing = elements.windowing
        if not names_window(template):
            raise ValueError(
                "for unbounded input, shard_name_template must name the window: W or V"
            )
        if self._threshold not in (None, 1):
            raise ValueError("threshold needs bounded input, as a stream has no total")
        if windowing.accumulation_mode == trigger.AccumulationMode.ACCUMULATING:
            raise ValueError("accumulating panes would write records twice: use DISCARDING")
        if self._triggering_frequency:
            return elements | "IntoFixedWindows" >> beam.WindowInto(
                window.FixedWindows(self._triggering_frequency),
                trigger=trigger.AfterWatermark(late=trigger.AfterCount(1)),
                accumulation_mode=trigger.AccumulationMode.DISCARDING,
                allowed_lateness=windowing.allowed_lateness,
            )
        if isinstance(windowing.windowfn, window.GlobalWindows):
            raise ValueError("unbounded input in the global window needs triggering_frequency")
        return elements


def _shard_counts(num_shards: Any, destination: Any) -> int | dict[str, int]:
    if not isinstance(num_shards, Mapping):
        if operator.index(num_shards or 0) < 0:
            raise ValueError(f"num_shards must not be negative: {num_shards}")
        return operator.index(num_shards or 0)
    counts = {destination_text(key): operator.index(value) for key, value in num_shards.items()}
    if destination is None or min(counts.values(), default=0) < 1:
        raise ValueError("a dict as num_shards needs destination=, and counts of at least 1")
    return counts


def _limit(name: str, limit: int | None, counts: object) -> int:
    if limit is not None and counts:
        raise ValueError(f"{name} cannot hold with num_shards or an empty shard_name_template")
    if limit is not None and limit < 1:
        raise ValueError(f"{name} must be at least 1, not {limit}")
    return NO_END if limit is None else int(limit)


def _into_global_window() -> beam.PTransform:
    return beam.WindowInto(window.GlobalWindows(), trigger=trigger.DefaultTrigger())


def _by_destination(chunks: beam.PCollection) -> beam.PCollection:
    key = beam.Map(lambda chunk: (chunk.destination, chunk)).with_output_types(tuple[str, Chunk])
    return chunks | "KeyByDestination" >> key | "GroupByDestination" >> beam.GroupByKey()


def _plan_once(
    chunks: beam.PCollection, tallies: beam.PCollection, output: _Output, windowed: bool
) -> beam.PCollection:
    """One plan for all of a bounded input, even an empty one."""
    folders = chunks.pipeline | once("TempFolder", lambda: [output.naming().new_temp_folder()])
    folder = beam.pvalue.AsSingleton(folders)
    if windowed:
        files = _by_destination(chunks) | "Write" >> beam.FlatMap(_write_pane, output, folder)
        results = [
            files | "FilesIntoGlobalWindow" >> _into_global_window(),
            tallies | "TalliesIntoGlobalWindow" >> _into_global_window(),
        ]
    else:
        results = [*_write_shards(chunks, output.sharding, folder), tallies]
    return (
        [*results, chunks.pipeline | once("EvenIfEmpty", lambda: [commit.Tally()])]
        | "AllResults" >> beam.Flatten()
        | "OneKey" >> beam.Map(lambda result: ("", result)).with_output_types(tuple[str, Any])
        | "Gather" >> beam.GroupByKey()
        | "Plan" >> beam.Map(lambda group, folder: output.plan(group[1], folder), folder)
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
        if not sharding.policy.by_destination:
            return [written.files]
        results, keyed = [written.files], written[SPILLED]
        keyed.element_type = typehints.normalize(KeyedChunk)
    groups = keyed | "GroupByShard" >> beam.GroupByKey()
    return [*results, groups | "WriteGroups" >> beam.FlatMap(write_group, sharding, folder)]


def _write_pane(
    group: Any,
    output: _Output,
    folder: str,
    window: Any = beam.DoFn.WindowParam,
    pane: Any = beam.DoFn.PaneInfoParam,
) -> list[Any]:
    return write_pane(group, output.sharding, folder, window, pane)


def _plan_pane(
    group: Any,
    output: _Output,
    window: Any = beam.DoFn.WindowParam,
    pane: Any = beam.DoFn.PaneInfoParam,
) -> commit.Plan:
    folder = output.naming().new_temp_folder()
    return output.plan(write_pane(group, output.sharding, folder, window, pane), folder)


def _publish(plan: commit.Plan, output: _Output) -> Iterator[str]:
    paths = commit.publish(plan)
    count("shards_written", len(paths))
    count("records_written", sum(file.records for file, _ in plan.moves))
    count("bytes_written", sum(file.size for file, _ in plan.moves))
    globs = {output.naming().glob(file.target) for file, _ in plan.moves}
    for path in paths if len(paths) <= 10 else sorted(globs)[:100]:
        FileSystems.report_sink_lineage(path)
    yield from paths

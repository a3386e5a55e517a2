"""The one sink under every writing transform."""

import dataclasses
import operator
from collections.abc import Mapping
from typing import Any, Self, TypedDict
from weakref import WeakKeyDictionary

import apache_beam as beam
from apache_beam.options.value_provider import ValueProvider
from apache_beam.transforms import trigger, window
from apache_beam.utils.timestamp import Duration

from beam_tfrecord.core.blocks import BLOCK_BYTES
from beam_tfrecord.core.patterns import file_identity
from beam_tfrecord.core.ranges import NO_END
from beam_tfrecord.sharding import commit
from beam_tfrecord.sharding.names import Target, check_template, destination_text, names_window
from beam_tfrecord.sharding.shards import FileFormat, ShardSpec
from beam_tfrecord.transforms.common import is_known, shown, value_of
from beam_tfrecord.transforms.packing import REJECTED, TALLIES, Chunk, Pack, Packing
from beam_tfrecord.transforms.shard_writers import Sharding
from beam_tfrecord.transforms.stages import Output, into_global_window, write_bounded, write_stream

ShardCounts = int | Mapping[Any, int] | None

_NAMES: WeakKeyDictionary[beam.Pipeline, set[str]] = WeakKeyDictionary()
_TEMPLATE = "-SSSSS-of-NNNNN"
_MOST_HELD_BLOCKS = 32
_YEAR_SECONDS = 365 * 24 * 3600


class WriteOptions(TypedDict, total=False):
    """The keywords that all writers take. Their defaults stand in `Write`."""

    max_records_per_shard: int | None
    max_bytes_per_shard: int | None
    skip_if_empty: bool
    destination: Any
    shuffle: bool
    seed: int | None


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
        policy = commit.Policy(counts, skip_if_empty, many_targets=destination is not None)
        sharding = Sharding(spec, policy, shuffle, None if seed is None else operator.index(seed))
        self._output = Output(file_path_prefix, template, file_name_suffix, sharding)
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

    def pin_temp_folder(self) -> str:
        """Chooses the hidden folder of a bounded write now, and returns its path.

        The caller can then delete it after a failure. The pipeline must not be run twice at once,
        as a template can be.
        """
        folder = self._output.temp_folder()
        self._output = dataclasses.replace(self._output, pinned_folder=folder)
        return folder

    def pack(self, packing: Packing, *, bounded: bool) -> Pack:
        raise NotImplementedError

    def expand(self, elements: beam.PCollection) -> Any:
        bounded = elements.is_bounded
        output = self._settled(bounded)
        windowed = names_window(output.template)
        if self._destination is None and not windowed:
            _claim_name(elements.pipeline, output)
        if not bounded:
            elements = self._stream_windows(elements, output.template)
        elif not windowed and not elements.windowing.is_default():
            elements |= "IntoGlobalWindow" >> into_global_window()
        packing = Packing(
            self._destination,
            0 if windowed else BLOCK_BYTES * self._held_blocks(),
            dead_letters=self._threshold is not None,
        )
        pack = self.pack(packing, bounded=bounded)
        packed = elements | "Pack" >> beam.ParDo(pack).with_outputs(
            REJECTED, TALLIES, main="chunks"
        )
        packed.chunks.element_type = Chunk
        if bounded:
            paths = write_bounded(
                packed.chunks, [packed[TALLIES]] if pack.keeps_tally else [], output
            )
        else:
            paths = write_stream(packed.chunks, output)
        return paths if self._threshold is None else (paths, packed[REJECTED])

    def display_data(self) -> dict[str, Any]:
        output = self._output
        return {
            "file_pattern": f"{shown(output.prefix)}{output.template}{shown(output.suffix)}",
            "format": str(output.sharding.spec.file_format),
            "shards": str(output.sharding.policy.num_shards),
            "shuffle": output.sharding.shuffle,
        }

    def _settled(self, bounded: bool) -> Output:
        output = self._output
        template = (
            f"-W{_TEMPLATE}" if not bounded and output.template == _TEMPLATE else output.template
        )
        policy = dataclasses.replace(
            output.sharding.policy,
            many_targets=output.sharding.policy.many_targets or names_window(template),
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
        is_global = isinstance(windowing.windowfn, window.GlobalWindows)
        if self._triggering_frequency:
            # Nothing is late in the global window, so our own windows must not drop it.
            lateness = max(windowing.allowed_lateness, Duration(_YEAR_SECONDS if is_global else 0))
            return elements | "IntoFixedWindows" >> beam.WindowInto(
                window.FixedWindows(self._triggering_frequency),
                trigger=trigger.AfterWatermark(late=trigger.AfterCount(1)),
                accumulation_mode=trigger.AccumulationMode.DISCARDING,
                allowed_lateness=lateness,
            )
        if is_global:
            raise ValueError("unbounded input in the global window needs triggering_frequency")
        return elements


def _claim_name(pipeline: beam.Pipeline, output: Output) -> None:
    """The later of two writes to one name would take the other's shards for an earlier run's."""
    if is_known(output.prefix) and is_known(output.suffix) and "U" not in output.template:
        name = output.naming().glob(Target())
        names = _NAMES.setdefault(pipeline, set())
        if file_identity(name) in names:
            raise ValueError(
                f"this pipeline already writes {name}. Flatten the inputs, or rename one"
            )
        names.add(file_identity(name))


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

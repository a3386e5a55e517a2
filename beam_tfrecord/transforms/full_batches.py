"""Makes full batches however the runner cuts bundles.

Each bundle batches what it can. Only its leftovers are shuffled, to one place for each window
and bucket, where they are batched in turn. Unless they are merged, they end the bundle as they are.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import apache_beam as beam
from apache_beam.runners.direct.direct_runner import BundleBasedDirectRunner, SwitchingDirectRunner
from apache_beam.transforms import userstate
from apache_beam.transforms.timeutil import TimeDomain
from apache_beam.transforms.trigger import (
    AccumulationMode,
    AfterCount,
    AfterWatermark,
    DefaultTrigger,
)
from apache_beam.transforms.window import GlobalWindows
from apache_beam.utils.windowed_value import WindowedValue

from beam_tfrecord.batching.batcher import Batcher, count_rows
from beam_tfrecord.batching.buckets import Buckets
from beam_tfrecord.batching.options import Options

# A bundle that meets more windows and buckets than this passes its leftovers on early.
MAX_OPEN_BATCHES = 1000

_DIRECT_RUNNERS = BundleBasedDirectRunner, SwitchingDirectRunner
_LEFTOVERS = "leftovers"
# A bucket's number and elements, or tables, that do not fill a batch.
_Leftovers = tuple[int, Any]


def full_batches(
    elements: beam.PCollection, options: list[Options], buckets: Buckets | None, merge: bool
) -> beam.PCollection:
    windowing = elements.windowing
    fires_once = isinstance(windowing.triggerfn, DefaultTrigger)
    if windowing.windowfn.is_merging():
        repeats = not fires_once or windowing.allowed_lateness > 0
        if repeats and windowing.accumulation_mode == AccumulationMode.ACCUMULATING:
            raise ValueError("merging windows with accumulating panes would batch elements twice")
        # No window is known before the merge, so everything is shuffled.
        route = beam.FlatMap(_as_leftovers, buckets).with_output_types(_Leftovers)
        return _batch_groups(elements | "Route" >> route, options)
    timeless = elements.is_bounded and windowing.is_default()
    stage = (_BatchBundle if timeless else _BatchBundleByWindow)(options, buckets, merge)
    if not merge:
        return elements | "BatchBundles" >> beam.ParDo(stage)
    outputs = elements | "BatchBundles" >> beam.ParDo(stage).with_outputs(
        _LEFTOVERS, main="batches"
    )
    leftovers = outputs[_LEFTOVERS]
    leftovers.element_type = beam.typehints.Tuple[int, beam.typehints.Any]
    leftovers.is_bounded = outputs.batches.is_bounded = elements.is_bounded
    if elements.is_bounded and fires_once:
        rest = _batch_groups(leftovers, options)
    else:
        is_direct = isinstance(elements.pipeline.runner, _DIRECT_RUNNERS)
        if is_direct and not elements.is_bounded and not options[0].drop_remainder:
            leftovers = _with_window_ends(leftovers)
        rest = leftovers | "BatchLeftovers" >> beam.ParDo(_BatchAsTheyCome(options))
    parts = [outputs.batches | "Wrap" >> beam.Map(_Whole), rest | "WrapRest" >> beam.Map(_Whole)]
    return parts | beam.Flatten() | "Unwrap" >> beam.Map(_unwrap)


@dataclass
class _Whole:
    """Local runners encode what is flattened. This gets one pickle, not one for each leaf."""

    batch: Any


def _unwrap(whole: _Whole) -> Any:
    return whole.batch


def _as_leftovers(element: Any, buckets: Buckets | None) -> Iterator[_Leftovers]:
    for bucket, rows in buckets.route(element) if buckets else [(0, element)]:
        yield bucket, [rows]


def _with_window_ends(leftovers: beam.PCollection) -> beam.PCollection:
    """Adds `(bucket, None)` as each window ends.

    On the direct runner a timer does not hold the watermark, so later steps drop what it emits.
    """
    at_the_end = beam.WindowInto(
        leftovers.windowing.windowfn,
        AfterWatermark(late=AfterCount(1)),
        AccumulationMode.DISCARDING,
        allowed_lateness=leftovers.windowing.allowed_lateness,
    )
    ends = (
        leftovers
        | "Mark" >> beam.MapTuple(_as_end).with_output_types(_Leftovers)
        | "Untrigger" >> at_the_end
        | "AwaitEnd" >> beam.GroupByKey()
        | "End" >> beam.MapTuple(_as_end).with_output_types(_Leftovers)
    )
    ends._windowing = leftovers.windowing  # As Reshuffle restores it. Flatten wants them equal.
    return [leftovers, ends] | "WithEnds" >> beam.Flatten()


def _as_end(bucket: int, _: Any) -> _Leftovers:
    return bucket, None


def _batch_groups(leftovers: beam.PCollection, options: list[Options]) -> beam.PCollection:
    batch = beam.FlatMap(_batch_group, options).with_output_types(Any)
    return leftovers | beam.GroupByKey() | "BatchLeftovers" >> batch


def _batch_group(group: tuple[int, Iterable[Any]], options: list[Options]) -> Iterator[Any]:
    bucket, parts = group
    return Batcher(options[bucket]).run(element for part in parts for element in part)


class _BatchBundle(beam.DoFn):
    """For the global window. Asking Beam for an element's window would take most of the time."""

    def __init__(self, options: list[Options], buckets: Buckets | None, merge: bool) -> None:
        self._options, self._buckets, self._merge = options, buckets, merge

    def start_bundle(self) -> None:
        self._batchers = [Batcher(options) for options in self._options]

    def process(self, element: Any) -> Iterable[Any] | None:
        if self._buckets is None:
            return self._batchers[0].add(element) or None
        routed = self._buckets.route(element)
        return [batch for bucket, rows in routed for batch in self._batchers[bucket].add(rows)]

    def finish_bundle(self) -> Iterator[Any]:
        for bucket, batcher in enumerate(self._batchers):
            yield from self._close(bucket, batcher, GlobalWindows.windowed_value(None))

    def _close(self, bucket: int, batcher: Batcher, place: WindowedValue) -> Iterator[Any]:
        if not self._merge:
            yield from map(place.with_value, batcher.finish())
        elif leftovers := batcher.leftovers():
            yield beam.pvalue.TaggedOutput(_LEFTOVERS, place.with_value((bucket, leftovers)))


class _BatchBundleByWindow(_BatchBundle):
    def start_bundle(self) -> None:
        # By window and bucket: the batcher, and the timestamp of its latest element.
        self._open: dict[tuple[Any, int], list[Any]] = {}

    def process(
        self,
        element: Any,
        window: Any = beam.DoFn.WindowParam,
        timestamp: Any = beam.DoFn.TimestampParam,
    ) -> Iterator[Any]:
        for bucket, rows in self._buckets.route(element) if self._buckets else ((0, element),):
            entry = self._open.get((window, bucket))
            if entry is None:
                if len(self._open) >= MAX_OPEN_BATCHES:
                    yield from self.finish_bundle()
                entry = self._open[window, bucket] = [Batcher(self._options[bucket]), None]
            entry[1] = timestamp
            yield from entry[0].add(rows)

    def finish_bundle(self) -> Iterator[Any]:
        entries, self._open = self._open, {}
        for (window, bucket), (batcher, timestamp) in entries.items():
            yield from self._close(bucket, batcher, WindowedValue(None, timestamp, (window,)))


class _BatchAsTheyCome(beam.DoFn):
    """Holds leftovers in state, since a trigger would cut, drop or repeat them."""

    WAITING = userstate.BagStateSpec("waiting", beam.coders.FastPrimitivesCoder())
    ROWS = userstate.ReadModifyWriteStateSpec("rows", beam.coders.VarIntCoder())
    WINDOW_END = userstate.TimerSpec("window_end", TimeDomain.WATERMARK)

    def __init__(self, options: list[Options]) -> None:
        self._options = options

    def process(
        self,
        leftovers: _Leftovers,
        window: Any = beam.DoFn.WindowParam,
        waiting: Any = beam.DoFn.StateParam(WAITING),  # noqa: B008
        rows: Any = beam.DoFn.StateParam(ROWS),  # noqa: B008
        window_end: Any = beam.DoFn.TimerParam(WINDOW_END),  # noqa: B008
    ) -> Iterator[Any]:
        bucket, elements = leftovers
        if elements is None:
            yield from self.flush(bucket, waiting, rows)
            return
        options = self._options[bucket]
        count = (rows.read() or 0) + count_rows(elements)
        if count >= options.batch_size:
            batcher = Batcher(options)
            for element in [*waiting.read(), *elements]:
                yield from batcher.add(element)
            waiting.clear()
            elements = batcher.leftovers()
        for element in elements:
            waiting.add(element)
        rows.write(count % options.batch_size)
        if not options.drop_remainder:
            window_end.set(window.max_timestamp())

    @userstate.on_timer(WINDOW_END)
    def flush(
        self,
        bucket: Any = beam.DoFn.KeyParam,
        waiting: Any = beam.DoFn.StateParam(WAITING),  # noqa: B008
        rows: Any = beam.DoFn.StateParam(ROWS),  # noqa: B008
    ) -> Iterator[Any]:
        yield from Batcher(self._options[bucket]).run(waiting.read())
        waiting.clear()
        rows.clear()

"""Runs `convert`'s pipeline: in this process, in local workers, or on the user's runner."""

import contextlib
import re
import sys
from collections import Counter
from collections.abc import Callable
from typing import Any

import apache_beam as beam
from apache_beam.metrics.metric import MetricsFilter
from apache_beam.options.pipeline_options import DirectOptions, PipelineOptions, StandardOptions

from beam_tfrecord.cli import local
from beam_tfrecord.cli.progress import progress


class Runner:
    def __init__(self, beam_flags: list[str], workers: int) -> None:
        self._options = PipelineOptions(beam_flags)
        self._workers = workers
        self.is_local = self._options.view_as(StandardOptions).runner is None
        if not self.is_local and workers > 1:
            raise ValueError("--workers is for local runs. With --runner, use that runner's flags")
        if self.is_local:
            _refuse_unknown(beam_flags)
        direct = self._options.view_as(DirectOptions)
        if workers > 1:
            direct.direct_num_workers = workers
        self.has_one_worker = self.is_local and direct.direct_num_workers == 1

    def prepare_file_systems(self) -> None:
        """Flags such as --s3_endpoint_url must hold for the first look at the files too."""
        beam.io.filesystems.FileSystems.set_options(self._options)

    def run(self, build: Callable[[Any, Callable[[Any], Any]], None]) -> dict[str, int]:
        """`build` gets the pipeline, and a function to pass the tables through for progress.

        Returns the counters, of which some runners have none.
        """
        with contextlib.ExitStack() as stack:
            runner = stack.enter_context(local.runner(self._workers)) if self.is_local else None
            shows = self.is_local and sys.stderr.isatty()
            watch = stack.enter_context(progress()) if shows else lambda tables: tables
            pipeline = beam.Pipeline(runner, self._options)
            build(pipeline, watch)
            try:
                result = pipeline.run()
                state = result.wait_until_finish()
            except RuntimeError as error:  # Beam turns Ctrl-C inside a step into this.
                if re.search(r"^KeyboardInterrupt\b", str(error), re.MULTILINE):
                    raise KeyboardInterrupt from None
                raise
        if state not in (None, "DONE"):
            raise ValueError(f"the pipeline ended as {state}")
        return _counters(result)


def _counters(result: Any) -> dict[str, int]:
    try:
        found = result.metrics().query(MetricsFilter().with_namespace("beam_tfrecord"))["counters"]
    except NotImplementedError:
        return {}
    totals = Counter({"records_written": 0} if found else {})
    for counter in found:
        totals[counter.key.metric.name] += counter.result
    return dict(totals)


def _refuse_unknown(flags: list[str]) -> None:
    """Beam would ignore a misspelt flag."""
    known = PipelineOptions([]).get_all_options() if flags else {}
    for position, flag in enumerate(flags):
        name = flag.partition("=")[0]
        is_value = position > 0 and not name.startswith("-")
        is_beams = name.startswith("--") and {name[2:], name.removeprefix("--no_")} & known.keys()
        if not (is_value or is_beams):
            raise ValueError(f"neither convert nor Beam knows {name}. See --help")

"""Runs `convert`'s pipeline: in this process, in local workers, or on the user's runner."""

import contextlib
import functools
import json
import logging
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any
from unittest import mock

import apache_beam as beam
import grpc._server  # type: ignore[import-untyped]
from apache_beam.metrics.metric import MetricsFilter
from apache_beam.options.pipeline_options import PipelineOptions, StandardOptions
from apache_beam.runners.portability import local_job_service


class Runner:
    def __init__(self, beam_flags: list[str], workers: int) -> None:
        self.is_local = PipelineOptions(beam_flags).view_as(StandardOptions).runner is None
        self.is_in_process = self.is_local and workers == 1
        if not self.is_local and workers > 1:
            raise ValueError("--workers is for local runs. With --runner, use that runner's flags")
        if self.is_local:
            _refuse_unknown(beam_flags)
            # Beam's default runner would first try to download Prism.
            beam_flags = [*beam_flags, "--runner=FnApiRunner"]
        if workers > 1:
            beam_flags += [
                "--direct_running_mode=multi_processing",
                f"--direct_num_workers={workers}",
            ]
        self._options = PipelineOptions(beam_flags)

    def prepare_file_systems(self) -> None:
        """Flags such as --s3_endpoint_url must hold for the first look at the files too."""
        beam.io.filesystems.FileSystems.set_options(self._options)

    def run(self, build: Callable[[Any, Callable[[Any], Any]], None]) -> dict[str, int]:
        """`build` gets the pipeline, and a function to pass the tables through for progress.

        Returns the counters, of which some runners have none.
        """
        with contextlib.ExitStack() as stack:
            if self.is_local:
                stack.enter_context(_without_logs())
                stack.enter_context(_on_loopback())
            if self.is_local and not self.is_in_process:
                stack.enter_context(_minding_workers())
            shows = self.is_local and sys.stderr.isatty()
            watch = stack.enter_context(_progress()) if shows else lambda tables: tables
            pipeline = beam.Pipeline(options=self._options)
            build(pipeline, watch)
            if self.is_local:
                stack.enter_context(_removing_leftovers(pipeline))
            try:
                result = pipeline.run()
                state = result.wait_until_finish()
            except RuntimeError as error:  # Beam turns Ctrl-C inside a step into this.
                if re.search(r"^KeyboardInterrupt\b", str(error), re.MULTILINE):
                    raise KeyboardInterrupt from None
                raise
        if state not in (None, "DONE"):
            raise ValueError(f"the pipeline ended as {state}")
        try:
            found = result.metrics().query(MetricsFilter().with_namespace("beam_tfrecord"))
        except NotImplementedError:
            return {}
        counters = {"records_written": 0} if found["counters"] else {}
        for counter in found["counters"]:
            name = counter.key.metric.name
            counters[name] = counters.get(name, 0) + counter.result
        return counters


def _refuse_unknown(flags: list[str]) -> None:
    """Beam would ignore a misspelt flag."""
    if flags:
        known = PipelineOptions([]).get_all_options()
        for flag in flags:
            name = flag.partition("=")[0]
            is_beams = name.startswith("--") and name[2:].removeprefix("no_") in known
            if not is_beams and name[2:] not in known and (name[0:1] == "-" or flag is flags[0]):
                raise ValueError(f"neither convert nor Beam knows {name}. See --help")


@contextlib.contextmanager
def _without_logs() -> Iterator[None]:
    """Beam logs a traceback for each error that it then raises."""
    logging.disable(logging.CRITICAL)
    try:
        with mock.patch.dict(os.environ, GRPC_VERBOSITY="NONE"):
            yield
    finally:
        logging.disable(logging.NOTSET)


@contextlib.contextmanager
def _minding_workers() -> Iterator[None]:
    """Keeps workers' tracebacks off the terminal, and ends the wait for a worker that has died."""
    deaths: list[str] = []

    def on_thread_error(failure: threading.ExceptHookArgs) -> None:
        if "subprocess exited" in str(failure.exc_value) and not deaths:
            deaths.append(str(failure.exc_value))
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)

    quiet = functools.partial(subprocess.Popen, stderr=subprocess.DEVNULL)
    with (
        mock.patch.object(local_job_service, "subprocess", SimpleNamespace(Popen=quiet)),
        mock.patch.object(threading, "excepthook", on_thread_error),
    ):
        try:
            yield
        except KeyboardInterrupt:
            if deaths:
                raise OSError(f"{deaths[0]}. Memory may be short: try fewer --workers") from None
            raise


@contextlib.contextmanager
def _removing_leftovers(pipeline: Any) -> Iterator[None]:
    """A sink that fails before its commit leaves its hidden folder, which it names as it runs."""
    steps = list(pipeline.transforms_stack[0].parts)
    with tempfile.NamedTemporaryFile("r") as log:
        for step in steps:
            if step.full_label == "Write/TempFolder":
                step.outputs[None] | "NoteTempFolder" >> beam.Map(_append, log.name)
            steps += step.parts
        try:
            yield
        except BaseException:
            for folder in map(json.loads, log):
                shutil.rmtree(folder, ignore_errors=True)
            raise


def _append(value: object, path: str) -> None:
    with open(path, "a") as log:
        log.write(json.dumps(value) + "\n")


def _on_loopback() -> Any:
    """Beam's local runner would listen on every interface, with no authentication."""
    bind = grpc._server._Server.add_insecure_port
    return mock.patch.object(
        grpc._server._Server,
        "add_insecure_port",
        lambda server, address: bind(server, address.replace("[::]", "localhost")),
    )


@contextlib.contextmanager
def _progress() -> Iterator[Callable[[Any], Any]]:
    """Workers append their counts to a file, as Beam's counters arrive only at the end."""
    done, start = threading.Event(), time.monotonic()

    def show(log: Any) -> None:
        records, is_last = 0, False
        while not is_last:
            is_last = done.wait(0.25)
            records += sum(map(int, log.read().split()))
            line = f"{records:,} records read, {time.monotonic() - start:.0f} s"
            print(f"\r{line}\033[K", end="", file=sys.stderr, flush=True)
        print("\r\033[K", end="", file=sys.stderr, flush=True)

    with tempfile.NamedTemporaryFile() as log:
        thread = threading.Thread(target=show, args=(log,), daemon=True)
        thread.start()
        try:
            yield lambda elements: elements | "Progress" >> beam.ParDo(_Tick(log.name))
        finally:
            done.set()
            thread.join()


class _Tick(beam.DoFn):
    def __init__(self, path: str) -> None:
        self._path = path

    def process(self, table: Any) -> list[Any]:
        _append(len(table), self._path)
        return [table]

"""`convert`: checks the request, looks at the input, runs the pipeline and sums it up."""

import argparse
import contextlib
import dataclasses
import glob
import os
import shutil
import time
from typing import Any

import beam_tfrecord as bt
from beam_tfrecord.cli.output import Output, plan_output
from beam_tfrecord.cli.overwriting import check_overwriting, stale_note
from beam_tfrecord.cli.source import check_flags, input_formats, look_at_input
from beam_tfrecord.cli.staging import is_local, staged
from beam_tfrecord.cli.summary import summarise
from beam_tfrecord.cli.terminal import note, status

_GUESS_BYTES = 1 << 20


def convert(arguments: argparse.Namespace) -> int:
    start = time.monotonic()
    output = plan_output(arguments)
    # Beam is slow to import, so mistakes are found first, unless its flags are needed for that.
    runner = _runner(arguments) if arguments.beam_flags else None
    files = bt.match_files(arguments.input)
    paths = [file.path for file in files]
    formats = input_formats(files, arguments.input_format)
    check_overwriting(arguments, output, paths, formats)
    check_flags(arguments, formats, output)

    def look(sample: int | None) -> Any:
        with status("Looking at the input"):
            return look_at_input(arguments, formats, output, sample)

    # Text is parsed once where its start tells all. Dead letters would hide a wrong guess.
    may_guess = not (arguments.sample or arguments.dead_letters or arguments.beam_flags)
    guess = None
    if may_guess and formats.keys() & {"csv", "jsonl"}:
        with contextlib.suppress(ValueError):  # The rest of the text may settle the doubt.
            guess = look(_GUESS_BYTES)
    source = guess or look(arguments.sample)
    runner = runner or _runner(arguments)
    try:
        counters = _run(runner, source, output, arguments)
    except (ValueError, RuntimeError):
        if not (guess and guess.is_sampled) or (source := look(None)).reads_like(guess):
            raise
        counters = _run(runner, source, output, arguments)
    for text in filter(None, [*getattr(source, "notes", ()), stale_note(output, paths)]):
        note(text)
    summarise(counters, files, formats, source, output, arguments, time.monotonic() - start)
    return 0


def _runner(arguments: argparse.Namespace) -> Any:
    from beam_tfrecord.cli.running import Runner

    runner = Runner(arguments.beam_flags, arguments.workers)
    runner.prepare_file_systems()
    return runner


def _run(runner: Any, source: Any, output: Output, arguments: argparse.Namespace) -> dict[str, int]:
    can_stage = output.single and runner.has_one_worker and is_local(output.prefix)
    if not can_stage or arguments.shuffle:
        return _run_pipeline(runner, source, output, arguments)
    # To promise one file, the sink gathers all records, which the local runner does in memory.
    # With one worker it writes one shard anyway.
    with staged(output.shown()) as target:
        sharded = dataclasses.replace(output, prefix=target, suffix="", single=False)
        counters = _run_pipeline(runner, source, sharded, arguments)
        (shard,) = glob.glob(glob.escape(target) + "-*")
        if not counters.get("records_written") and os.path.exists(output.shown()):
            raise ValueError(f"the input has no records, so {output.shown()} is left as it was")
        os.rename(shard, target)
    return counters


def _run_pipeline(
    runner: Any, source: Any, output: Output, arguments: argparse.Namespace
) -> dict[str, int]:
    from beam_tfrecord.cli import job

    sink = job.sink(source, output, arguments)
    letters = arguments.dead_letters

    def build(pipeline: Any, watch: Any) -> None:
        job.write(watch(job.read(pipeline, source, letters, arguments)), sink, arguments)

    with contextlib.ExitStack() as stack:
        # A sink that fails leaves its temporary folder, unless a local run removes it here.
        if runner.is_local and is_local(output.prefix):
            stack.callback(shutil.rmtree, sink.pin_temp_folder(), ignore_errors=True)
        if runner.is_local and letters:
            letters = stack.enter_context(staged(letters))
        counters: dict[str, int] = runner.run(build)
    if arguments.dead_letters and counters.get("records_written") == 0:
        raise ValueError(f"no record is left to write. See {arguments.dead_letters}")
    return counters

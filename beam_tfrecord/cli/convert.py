"""`convert`: checks the request, looks at the input, runs the pipeline and sums it up."""

import argparse
import contextlib
import dataclasses
import glob
import os
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import beam_tfrecord as bt
from beam_tfrecord.cli.arguments import TEXT_FLAGS
from beam_tfrecord.cli.inputs import FORMAT_NAMES, RECORD_FORMATS, blocks_of, refuse_to_replace
from beam_tfrecord.cli.output import Output, plan_output
from beam_tfrecord.cli.staging import is_local, staged
from beam_tfrecord.cli.summary import summarise
from beam_tfrecord.cli.terminal import note

_CSV_FLAGS = ("delimiter", "quoting", "skip_footer", "names", "null")
_GUESS_BYTES = 1 << 20


def convert(arguments: argparse.Namespace) -> int:
    start = time.monotonic()
    output = plan_output(arguments)
    # Beam is slow to import, so mistakes are found first, unless its flags are needed for that.
    runner = _runner(arguments) if arguments.beam_flags else None
    files = bt.match_files(arguments.input)
    paths = [file.path for file in files]
    output.refuse_to_replace(paths)
    if arguments.dead_letters:
        refuse_to_replace(arguments.dead_letters, [*paths, output.shown()])
    formats = _formats(files, arguments.input_format)
    _check_flags(arguments, formats, output)

    def look(sample: int | None) -> Any:
        with _status("Looking at the input"):
            return _source(arguments, formats, output, sample)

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
    for text in getattr(source, "notes", ()):
        note(text)
    summarise(counters, files, formats, source, output, arguments, time.monotonic() - start)
    return 0


def _runner(arguments: argparse.Namespace) -> Any:
    from beam_tfrecord.cli.running import Runner

    runner = Runner(arguments.beam_flags, arguments.workers)
    runner.prepare_file_systems()
    return runner


def _formats(files: list[Any], given: str | None) -> dict[str, str]:
    """Each format among the files, with the first file of it."""
    if given:
        return {given: files[0].path}
    paths = [file.path for file in files if file.size] or [files[0].path]
    found: dict[str, str] = {}
    with ThreadPoolExecutor(1 if is_local(paths[0]) else 16) as pool:
        for path, name in zip(paths, pool.map(bt.detect_format, paths), strict=True):
            found.setdefault(name, path)
    if len(found) > 1 and not found.keys() <= RECORD_FORMATS:
        one, *_, other = sorted(found, key=lambda name: name in RECORD_FORMATS)
        raise ValueError(
            f"{found[one]} is {FORMAT_NAMES[one]}, and {found[other]} is not. "
            "Narrow the input with a glob such as '*.parquet', or pass --from"
        )
    return found


def _check_flags(arguments: argparse.Namespace, formats: dict[str, str], output: Output) -> None:
    """A flag that would do nothing is refused, as the user expects something of it."""
    given, target = formats.keys(), output.file_format
    names = " and ".join(FORMAT_NAMES[name] for name in given)
    if target != "tfrecord" and given != {"tfrecord"}:
        raise ValueError(f"{names} converts to TFRecord only, not to {FORMAT_NAMES[target]}")
    has_columns = not given <= RECORD_FORMATS or target in ("parquet", "jsonl")
    has_pairs = "sequencefile" in given
    applies = {
        **dict.fromkeys(TEXT_FLAGS, bool(given & {"csv", "jsonl"})),
        **dict.fromkeys(_CSV_FLAGS, "csv" in given),
        **dict.fromkeys(["schema", "columns"], has_columns),
        **dict.fromkeys(["key_class", "value_class"], target == "sequencefile"),
        "types": has_columns or has_pairs,
        "records": has_pairs or target == "sequencefile",
        **dict.fromkeys(["raw", "writable"], has_pairs),
    }
    for flag, applied in applies.items():
        if not applied and getattr(arguments, flag):
            spelled = "type" if flag == "types" else flag.replace("_", "-")
            raise ValueError(f"--{spelled} has no effect from {names} to {FORMAT_NAMES[target]}")


def _source(
    arguments: argparse.Namespace, formats: dict[str, str], output: Output, sample: int | None
) -> Any:
    """What `job.read` takes."""
    types = dict(arguments.types)
    if not formats.keys() <= RECORD_FORMATS:
        return bt.TabularFiles(
            arguments.input,
            next(iter(formats)),
            schema=_given_schema(arguments),
            columns=arguments.columns,
            types=types,
            dead_letters=bool(arguments.dead_letters),
            **{**_text_options(arguments), "sample": sample},
        )
    if output.file_format in ("parquet", "jsonl"):
        schema = _given_schema(arguments) or _inferred_schema(arguments)
        schema = schema.select(arguments.columns) if arguments.columns else schema
        if not schema.names:
            raise ValueError("the input has no features, so the output would have no columns")
        return bt.as_schema(bt.with_types(schema.to_arrow(), types)) if types else schema
    if output.file_format == "sequencefile" and arguments.records == "pair":
        from beam_tfrecord.cli.job import pair_schema

        return pair_schema(arguments)
    view = bt.RecordView(arguments.records, arguments.raw, types, dict(arguments.writable))
    if not arguments.dead_letters:
        for path in formats.values():
            for block in blocks_of(path, arguments):
                view(block)
                break
    return view


def _text_options(arguments: argparse.Namespace) -> dict[str, Any]:
    given = {flag: getattr(arguments, flag) for flag in TEXT_FLAGS}
    return {flag: value for flag, value in given.items() if value is not None}


def _given_schema(arguments: argparse.Namespace) -> bt.Schema | None:
    if arguments.schema is None:
        return None
    first = bt.match_files(arguments.schema)[0].path
    if first.lower().endswith(".pbtxt") or bt.detect_format(first) in RECORD_FORMATS:
        return bt.as_schema(first)
    return bt.TabularFiles(arguments.schema).schema


def _inferred_schema(arguments: argparse.Namespace) -> bt.Schema:
    on_damage = (lambda damage: None) if arguments.dead_letters else None
    blocks = bt.read_blocks(
        arguments.input, on_damage=on_damage, max_record_bytes=arguments.max_record_size
    )
    return bt.survey_blocks(blocks).schema()


def _run(runner: Any, source: Any, output: Output, arguments: argparse.Namespace) -> dict[str, int]:
    from beam_tfrecord.cli import job

    def run(output: Output) -> dict[str, int]:
        counters: dict[str, int] = runner.run(
            lambda pipeline, watch: job.write(
                watch(job.read(pipeline, source, arguments)), source, output, arguments
            )
        )
        if arguments.dead_letters and counters.get("records_written") == 0:
            raise ValueError(f"no record is left to write. See {arguments.dead_letters}")
        return counters

    if (
        not (output.single and runner.is_in_process and is_local(output.prefix))
        or arguments.shuffle
    ):
        return run(output)
    # To promise one file, the sink gathers all records, which the local runner does in memory.
    # In one process it writes one shard anyway.
    with staged(output.shown()) as target:
        counters = run(dataclasses.replace(output, prefix=target, suffix="", single=False))
        (shard,) = glob.glob(glob.escape(target) + "-*")
        if not counters.get("records_written") and os.path.exists(output.shown()):
            raise ValueError(f"the input has no records, so {output.shown()} is left as it was")
        os.rename(shard, target)
    return counters


@contextlib.contextmanager
def _status(text: str) -> Iterator[None]:
    shows = sys.stderr.isatty()
    print(f"{text}..." * shows, end="", file=sys.stderr, flush=True)
    try:
        yield
    finally:
        print("\r\033[K" * shows, end="", file=sys.stderr, flush=True)

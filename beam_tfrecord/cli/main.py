"""Runs a command, and turns its failure into one line."""

import io
import os
import re
import sys
from collections.abc import Sequence

from beam_tfrecord.cli.arguments import parse_arguments
from beam_tfrecord.cli.terminal import escaped

# The library's advice names keywords, and here the user has flags.
_AS_FLAGS = {
    r"Give its decoder in writables=.*raw=True": "Pass --writable CLASS=LIKE or --raw",
    r"splittable=False": "--no-split",
    r"max_record_bytes": "--max-record-size",
    r", or pass skip_if_empty=True to keep it": " if that is meant",
    r"Declare the feature as an integer, as raw, or as float32 to round it": (
        "Pass --type COLUMN=int, or --type COLUMN=float to round it"
    ),
    r"Give a schema that has it, or infer one from all the records": (
        "Name the features to keep with --columns. Or, for a table, give --schema the input "
        "and the flags that made the records"
    ),
    r"a null inside a list": (
        "a null inside a list, as where only some of its objects have a key. An Example's lists "
        "have no gaps: see --columns and --type COLUMN=text"
    ),
    r"struct<base64: \w+>": r"\g<0>. Pass --type COLUMN=bytes to decode it",
    r"\s*\[while running '.*": "",
}
_LAST_OF_TRACEBACK = re.compile(r"^(?:\w+\.)*\w*(?:Error|Exception|Misfit|Invalid): (.*)", re.M)


def main(argv: Sequence[str] | None = None) -> int:
    """The exit status is 0, 1 for damage and other failures, or 2 for flags that do not parse."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    arguments = parse_arguments(argv)
    try:
        status: int = arguments.run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        # Otherwise Python's own flush at exit complains.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        if arguments.traceback:
            raise
        print(f"beam-tfrecord: {one_line(error)}", file=sys.stderr)
        return 1
    return status


def one_line(error: Exception) -> str:
    text = str(error)
    if "Traceback (most recent call last)" in text:  # A worker's error arrives as text.
        text = ([text, *_LAST_OF_TRACEBACK.findall(text)])[-1]
    elif isinstance(error, OSError) and error.filename and error.strerror:
        text = f"{error.filename}: {error.strerror}"
    elif not isinstance(error, ValueError | OSError):
        text = f"{type(error).__name__}: {text}"
    for advice, flag in _AS_FLAGS.items():
        text = re.sub(advice, flag, text, flags=re.DOTALL)
    return escaped(re.sub(r"\s*\n\s*", " ", text.strip()))

"""Keeps `convert` from replacing files that the user did not mean to lose."""

import argparse
import glob
import os
import re
from collections.abc import Collection, Sequence

import beam_tfrecord as bt
from beam_tfrecord.cli.output import Output
from beam_tfrecord.cli.staging import same_file

_DEAD_LETTER = re.compile(rb'\{"path": ".*", "offset": \d+, "length": \d+, "cause": "')


def check_overwriting(
    arguments: argparse.Namespace, output: Output, paths: Sequence[str], formats: Collection[str]
) -> None:
    if arguments.schema:
        paths = [*paths, *(file.path for file in bt.match_files(arguments.schema))]
    letters = arguments.dead_letters
    for path in paths:
        if output.may_write(path) or (letters and same_file(letters, path)):
            raise ValueError(f"{path} is part of the input, and would be replaced. Write elsewhere")
    if letters:
        if output.may_write(letters):
            raise ValueError(f"--dead-letters {letters} is a name of the output. Write elsewhere")
        if _holds_other_data(letters):
            raise ValueError(
                f"--dead-letters names the file to write, and {letters} holds other data"
            )
    may_be_input = output.file_format in formats and not arguments.overwrite
    if may_be_input and _may_be_a_glob([*arguments.input, arguments.output]):
        for path in filter(output.may_write, output.namesakes()):
            raise ValueError(
                f"OUTPUT seems to be missing, as {arguments.output} looks like the last of the "
                f"inputs. Add it, or pass --overwrite to replace {path}"
            )


def stale_note(output: Output, paths: Sequence[str]) -> str | None:
    """A rerun with another compression, or with no shards, leaves the earlier files."""
    others = [path for path in output.namesakes() if not output.may_write(path)]
    inputs = set(map(os.path.realpath, paths if others else ()))
    stale = [path for path in others if os.path.realpath(path) not in inputs]
    if not stale:
        return None
    more = f" and {len(stale) - 1} more" if stale[1:] else ""
    return f"this run did not replace {stale[0]}{more}. A reader of the folder gets those too"


def _holds_other_data(path: str) -> bool:
    """Whether a local file is neither empty nor a list of dead letters."""
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        start = file.read(1 << 16)
    return bool(start) and not _DEAD_LETTER.match(start)


def _may_be_a_glob(names: Sequence[str]) -> bool:
    """Whether the shell may have made all these names from one pattern."""
    last, parts = names[-1], [name.split("/") for name in names]
    if len(set(map(len, parts))) > 1 or not os.path.exists(last):
        return False
    if re.sub(r"\d+", "0", names[-2]) == re.sub(r"\d+", "0", last):
        return True
    # Shells sort by bytes or, in most locales, by letters and digits alone.
    if last not in (max(names), max(names, key=lambda name: re.sub(r"[\W_]", "", name.casefold()))):
        return False
    pattern = "/".join(map(_narrowest_glob, zip(*parts, strict=True)))
    return set(glob.glob(pattern)) == set(names)


def _narrowest_glob(names: Sequence[str]) -> str:
    if len(set(names)) == 1:
        return glob.escape(names[0])
    start = _shared_start(names)
    end = _shared_start([name[len(start) :][::-1] for name in names])[::-1]
    return f"{glob.escape(start)}*{glob.escape(end)}"


def _shared_start(names: Sequence[str]) -> str:
    return os.path.commonprefix(list(names))  # noqa: RUF071 (letter by letter is meant)

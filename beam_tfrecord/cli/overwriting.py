"""Keeps `convert` from replacing files that the user did not mean to lose."""

import argparse
import os
import re
from collections.abc import Collection, Sequence

import beam_tfrecord as bt
from beam_tfrecord.cli.inputs import refuse_to_replace, same_file
from beam_tfrecord.cli.output import Output


def check_overwriting(
    arguments: argparse.Namespace, output: Output, paths: Sequence[str], formats: Collection[str]
) -> None:
    if arguments.schema:
        paths = [*paths, *(file.path for file in bt.match_files(arguments.schema))]
    refuse_to_replace(filter(output.may_write, paths))
    if letters := arguments.dead_letters:
        refuse_to_replace(path for path in paths if same_file(letters, path))
        if output.may_write(letters):
            raise ValueError(f"--dead-letters {letters} is a name of the output. Write elsewhere")
    if output.file_format in formats and _ends_a_glob(arguments.output, arguments.input):
        for path in filter(output.may_write, output.namesakes()):
            raise ValueError(
                f"OUTPUT seems to be missing, as {arguments.output} looks like the last of the "
                f"inputs. Add it, or delete {path} first if it is meant to be replaced"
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


def _ends_a_glob(last: str, earlier: Sequence[str]) -> bool:
    """Whether the shell may have made all these names from one pattern."""
    names = [name.rstrip("/") for name in (*earlier, last)]
    if not os.path.exists(last):
        return False
    if re.sub(r"\d+", "0", names[-2]) == re.sub(r"\d+", "0", names[-1]):
        return True
    kinds = {(os.path.dirname(name), os.path.splitext(name)[1]) for name in names}
    in_order = names in (sorted(names), sorted(names, key=str.casefold))
    return len(names) > 2 and len(kinds) == 1 and in_order

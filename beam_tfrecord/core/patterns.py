"""Turns paths, globs and directories into the data files that they stand for."""

import fnmatch
import glob
import os
import re
from collections.abc import Callable, Container, Iterable, Iterator
from typing import NamedTuple

from beam_tfrecord.core.files import StrPath, is_remote, open_source

FilePattern = StrPath | Iterable[StrPath]

WILDCARD = re.compile(r"((?:^|(?<=/))\*\*/|\*\*|\*|\?|\[!?\]?[^]]*\])")
_REGEXES = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


class FileInfo(NamedTuple):
    path: str
    size: int


def as_patterns(file_pattern: FilePattern) -> list[str]:
    patterns = [file_pattern] if isinstance(file_pattern, str | os.PathLike) else file_pattern
    return [os.fspath(pattern) for pattern in patterns]


def match_files(file_pattern: FilePattern, *, allow_empty: bool = False) -> list[FileInfo]:
    """Lists each matched file once: pattern by pattern, and by name within a pattern.

    Directories are read recursively. Below a pattern's fixed part, names that start with `_` or
    `.` are skipped, and so is a MapFile's index. A pattern with no match is a FileNotFoundError.
    """
    patterns = as_patterns(file_pattern)
    if not patterns and not allow_empty:
        raise FileNotFoundError("No files found based on the file pattern []")
    found: dict[str, FileInfo] = {}
    for pattern in patterns:
        files = sorted(_match(pattern))
        if not files and not allow_empty:
            raise FileNotFoundError(f"No files found based on the file pattern {pattern}")
        for file in files:
            found.setdefault(file_identity(file.path), file)
    return list(found.values())


def file_identity(path: str) -> str:
    """Equal for two spellings of one path.

    Links to one file stay apart, as stores of deduplicated files make them for equal shards.
    """
    folder, name = os.path.split(path)
    return path if is_remote(path) else os.path.join(os.path.realpath(folder), name)


def _match(pattern: str) -> list[FileInfo]:
    files = _list_remote(pattern) if is_remote(pattern) else _list_local(pattern)
    return [file for file in files if file.path == pattern or _holds_data(file.path, pattern)]


def _list_local(pattern: str) -> list[FileInfo]:
    # A name such as "[0.0, 60.0)" is first of all a name.
    if os.path.exists(pattern):
        paths = list(_walk(pattern, set()))
    elif "**" not in pattern:
        paths = [path for match in glob.iglob(pattern) for path in _walk(match, set())]
    else:
        tops = glob.iglob(pattern[: pattern.index("**")] + "*")
        matches = _matcher(re.sub("(?<=.)/{2,}", "/", pattern))
        asked = [part[0] for part in _names(pattern[pattern.index("**") :]) if is_hidden(part)]
        paths = [path for top in tops for path in _walk(top, set(), asked) if matches(path)]
    return [FileInfo(path, os.path.getsize(path)) for path in paths]


def _walk(path: str, visited: set[str], asked: Container[str] = ()) -> Iterator[str]:
    """Leaves out hidden names, unless their first character is `asked` for."""
    if not os.path.isdir(path):
        yield path
    elif (real := os.path.realpath(path)) not in visited:  # A link can lead back up.
        visited.add(real)
        for name in sorted(os.listdir(path)):
            if not is_hidden(name) or name[0] in asked:
                yield from _walk(os.path.join(path, name), visited, asked)


def _list_remote(pattern: str) -> list[FileInfo]:
    from beam_tfrecord.core.remote import match_remote

    stem = pattern.rstrip("/")
    may_be_file = stem == pattern and "/" in stem.partition("://")[2]
    files = match_remote(glob.escape(stem)) if may_be_file else []
    files = files or match_remote(glob.escape(stem) + "/**")
    fixed, *wildcards = WILDCARD.split(stem)
    if not files and wildcards:
        matches = _matcher(stem)
        files = [file for file in match_remote(glob.escape(fixed) + "**") if matches(file[0])]
    return [FileInfo(*file) for file in files]


def _matcher(pattern: str) -> Callable[[str], object]:
    """Takes the files that a glob matches, and those in the folders that it matches."""
    regex = "".join(
        _REGEXES.get(part) or fnmatch.translate(part)[:-2] if position % 2 else re.escape(part)
        for position, part in enumerate(WILDCARD.split(pattern.rstrip("/")))
    )
    return re.compile(f"{regex}(?:/.*)?", re.DOTALL).fullmatch


def _holds_data(path: str, pattern: str) -> bool:
    wanted, names = _names(pattern), _names(path)
    # A name counts as asked for where the pattern spells out its first character.
    for depth, name in enumerate(names):
        asked = (part[0] for part in _facing(wanted, depth) if is_hidden(part))
        if is_hidden(name) and name[0] not in asked:
            return False
    return wanted[-1] == "index" or not _is_mapfile_index(path)


def _facing(wanted: list[str], depth: int) -> list[str]:
    """The parts of a pattern that can have matched the name at `depth`."""
    deep = [index for index, part in enumerate(wanted[: depth + 1]) if "**" in part]
    return wanted[deep[0] :] if deep else wanted[depth : depth + 1]


def _names(path: str) -> list[str]:
    return [name for name in path.replace(os.sep, "/").split("/") if name] or [""]


def is_hidden(name: str) -> bool:
    return name.startswith(("_", ".", "beam-temp-"))  # The last is what Beam's own sinks leave.


def _is_mapfile_index(path: str) -> bool:
    if _names(path)[-1] != "index":
        return False
    with open_source(path) as source:
        head = source.read(0, 1024)
    return head.startswith(b"SEQ") and b"org.apache.hadoop.io.LongWritable" in head

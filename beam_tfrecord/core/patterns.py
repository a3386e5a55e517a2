"""Turns paths, globs and directories into the data files that they stand for."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from beam_tfrecord.core.files import StrPath, is_remote, open_source

FilePattern = StrPath | Iterable[StrPath]

WILDCARD = re.compile(r"[*?\[]")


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
    """Equal for two spellings of one path."""
    return path if is_remote(path) else os.path.abspath(path)


def _match(pattern: str) -> list[FileInfo]:
    if is_remote(pattern):
        from beam_tfrecord.core.remote import list_remote

        files = [FileInfo(*file) for file in list_remote(pattern)]
    else:
        files = [FileInfo(path, os.path.getsize(path)) for path in _list_local(pattern)]
    return [file for file in files if file.path == pattern or _holds_data(file.path, pattern)]


def _list_local(pattern: str) -> Iterator[str]:
    # A name such as "[0.0, 60.0)" is first of all a name.
    for path in [pattern] if os.path.exists(pattern) else glob.iglob(pattern, recursive=True):
        if os.path.isdir(path):
            yield from _walk(path)
        else:
            yield path


def _walk(folder: str) -> Iterator[str]:
    for entry in list(os.scandir(folder)):
        if not entry.is_dir():
            if not _is_hidden(entry.name):
                yield entry.path
        elif not _is_hidden(entry.name):
            yield from _walk(entry.path)


def _holds_data(path: str, pattern: str) -> bool:
    wanted, names = _names(pattern), _names(path)
    # A name counts as asked for where the pattern spells out its first character.
    for depth, name in enumerate(names):
        if _is_hidden(name) and not any(_is_hidden(part) for part in _facing(wanted, depth)):
            return False
    return wanted[-1] == "index" or not _is_mapfile_index(path)


def _facing(wanted: list[str], depth: int) -> list[str]:
    """The parts of a pattern that can have matched the name at `depth`."""
    if "**" in wanted[: depth + 1]:
        return wanted[wanted.index("**") :]
    return wanted[depth : depth + 1]


def _names(path: str) -> list[str]:
    return [name for name in path.replace(os.sep, "/").split("/") if name] or [""]


def _is_hidden(name: str) -> bool:
    return name.startswith(("_", "."))


def _is_mapfile_index(path: str) -> bool:
    if _names(path)[-1] != "index":
        return False
    with open_source(path) as source:
        head = source.read(0, 1024)
    return head.startswith(b"SEQ") and b"org.apache.hadoop.io.LongWritable" in head

"""Opens files, locally or through Beam's file systems."""

import errno
import os
import re
from abc import ABC, abstractmethod
from typing import BinaryIO, Self

StrPath = str | os.PathLike[str]

_SCHEME = re.compile(r"[a-zA-Z][-a-zA-Z0-9+.]*://")


def is_remote(path: str) -> bool:
    return _SCHEME.match(path) is not None


class Source(ABC):
    """A file open for reading at any offset."""

    path: str
    size: int

    @abstractmethod
    def read(self, offset: int, count: int) -> bytes:
        """Returns fewer than `count` bytes only at the end of the file."""

    def expect(self, end: int) -> None:  # noqa: B027
        """Says where reading will probably stop, so that little is fetched beyond it."""

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class LocalSource(Source):
    def __init__(self, path: str) -> None:
        self.path = path
        self._file = open(path, "rb", buffering=0)  # noqa: SIM115
        if not self._file.seekable():
            self._file.close()
            raise OSError(errno.ESPIPE, "a pipe cannot be read. Save its data as a file", path)
        self.size = self._file.seek(0, os.SEEK_END)

    def read(self, offset: int, count: int) -> bytes:
        return read_fully(self._file, offset, min(count, self.size - offset))

    def close(self) -> None:
        self._file.close()


def read_fully(file: BinaryIO, offset: int, count: int) -> bytes:
    """Reads through short reads, up to the end of the file."""
    parts = []
    if count > 0:
        file.seek(offset)
    while count > 0 and (part := file.read(count)):
        parts.append(part)
        count -= len(part)
    return b"".join(parts)


def open_source(path: StrPath) -> Source:
    path = os.fspath(path)
    if not is_remote(path):
        return LocalSource(path)
    from beam_tfrecord.core.remote import RemoteSource

    return RemoteSource(path)


def create_file(path: StrPath) -> BinaryIO:
    """Opens `path` for writing the bytes as they are, whatever its suffix."""
    path = os.fspath(path)
    if not is_remote(path):
        return open(path, "wb")
    from beam_tfrecord.core.remote import create_remote

    return create_remote(path)

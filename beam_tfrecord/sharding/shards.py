"""Writes encoded records to temporary shards."""

import contextlib
import uuid
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO, Protocol

from beam_tfrecord.core._spans import Spans
from beam_tfrecord.core.ranges import NO_END
from beam_tfrecord.sharding.names import Target
from beam_tfrecord.sharding.storage import storage_for


class OpenShard(Protocol):
    def write_encoded(self, data: memoryview, /) -> None: ...

    def finish(self) -> None: ...


class FileFormat(Protocol):
    def open(self, file: BinaryIO, /) -> OpenShard: ...


@dataclass(frozen=True, order=True)
class TempFile:
    """A whole shard under its temporary name. Shards are numbered in the order of these."""

    target: Target
    order: tuple[int, int]
    path: str
    size: int
    records: int


@dataclass(frozen=True)
class ShardSpec:
    """What shards are like. `max_bytes` counts encoded bytes, before compression."""

    file_format: FileFormat
    max_records: int = NO_END
    max_bytes: int = NO_END


class ShardSeries:
    """Writes one shard after another, each within the limits or of a single record."""

    def __init__(self, spec: ShardSpec, folder: str, target: Target, group: int = 0) -> None:
        self._spec, self._folder, self._target, self._group = spec, folder, target, group
        self._storage = storage_for(folder)
        self._done: list[TempFile] = []
        self._file: BinaryIO | None = None
        self._records = self._bytes = 0

    def write(self, encoded: Spans) -> None:
        data, offsets = encoded.joined(), memoryview(encoded.offsets()).cast("q")
        start = 0
        while start < len(encoded):
            by_bytes = bisect_right(offsets, offsets[start] + self._spec.max_bytes - self._bytes)
            stop = min(by_bytes - 1, start + self._spec.max_records - self._records)
            if stop <= start and self._records:
                self._end_shard()
                continue
            stop = max(stop, start + 1)
            self._open_shard().write_encoded(data[offsets[start] : offsets[stop]])
            self._records += stop - start
            self._bytes += offsets[stop] - offsets[start]
            start = stop

    def close(self) -> list[TempFile]:
        """A series with no records gives one empty shard."""
        self._end_shard()
        return self._done

    def abandon(self) -> None:
        if self._file is not None:
            file, self._file = self._file, None
            with contextlib.suppress(Exception):
                file.close()

    def _open_shard(self) -> OpenShard:
        if self._file is None:
            self._path = f"{self._folder}/{uuid.uuid4().hex}"
            self._file = self._storage.create(self._path)
            self._shard = self._spec.file_format.open(self._file)
        return self._shard

    def _end_shard(self) -> None:
        self._open_shard().finish()
        assert self._file is not None
        size = self._file.tell()
        self._storage.close(self._file)
        order = (self._group, len(self._done))
        self._done.append(TempFile(self._target, order, self._path, size, self._records))
        self._file, self._records, self._bytes = None, 0, 0


@contextlib.contextmanager
def abandoning(*series: ShardSeries) -> Iterator[None]:
    try:
        yield
    finally:
        for one in series:
            one.abandon()

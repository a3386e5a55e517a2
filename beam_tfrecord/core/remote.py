"""Object stores and other file systems, through Beam's `FileSystems`."""

import os
from collections import deque
from typing import Any, BinaryIO

from apache_beam.io.filesystem import CompressionTypes
from apache_beam.io.filesystems import FileSystems

from beam_tfrecord.core.files import Source, read_fully

_HEAD_BYTES = 1 << 16
_LEAST_FETCH_BYTES = 1 << 20
_MOST_FETCH_BYTES = 16 << 20
_KEPT_BYTES = 24 << 20


class RemoteSource(Source):
    """Fetches large pieces up to the expected end, and keeps the latest for looking back."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._opened = _open_unbuffered(path)  # Dropping this would close its raw stream.
        self._file = getattr(self._opened, "raw", self._opened)
        self._file.seek(0, os.SEEK_END)
        self.size = self._file.tell()
        self._expected_end = 0
        self._head = b""
        self._pieces: deque[tuple[int, bytes]] = deque()

    def expect(self, end: int) -> None:
        self._expected_end = end

    def read(self, offset: int, count: int) -> bytes:
        end, parts = min(offset + count, self.size), []
        while offset < end:
            start, piece = self._piece_at(offset, end)
            if offset >= start + len(piece):
                raise OSError(f"{self.path} ends at byte {offset}, but its size is {self.size}")
            parts.append(memoryview(piece)[offset - start : end - start])
            offset += len(parts[-1])
        return b"".join(parts)

    def _piece_at(self, offset: int, end: int) -> tuple[int, bytes]:
        if not self._head and end <= _HEAD_BYTES:
            self._head = read_fully(self._file, 0, min(_HEAD_BYTES, self.size))
        for start, piece in [(0, self._head), *self._pieces]:
            if start <= offset < start + len(piece):
                return start, piece
        wanted = max(end - offset, self._expected_end - offset, _LEAST_FETCH_BYTES)
        count = min(wanted, _MOST_FETCH_BYTES, self.size - offset)
        while sum(len(piece) for _, piece in self._pieces) > _KEPT_BYTES:
            self._pieces.popleft()
        self._pieces.append((offset, read_fully(self._file, offset, count)))
        return self._pieces[-1]

    def close(self) -> None:
        self._opened.close()


def _open_unbuffered(path: str) -> Any:
    """Beam's own buffer turns every small read into a fetch of 16 MiB."""
    if path.startswith("gs://"):
        return FileSystems.get_filesystem(path)._gcsIO().open(path, read_buffer_size=1)
    return FileSystems.open(path, compression_type=CompressionTypes.UNCOMPRESSED)


def create_remote(path: str) -> BinaryIO:
    file: BinaryIO = FileSystems.create(path, compression_type=CompressionTypes.UNCOMPRESSED)
    if path.startswith("s3://"):
        # Beam completes an empty upload with no parts, which S3 servers refuse.
        uploader = file.raw._uploader  # type: ignore[attr-defined]
        finish = uploader.finish

        def finish_with_a_part() -> None:
            if not uploader.parts and not uploader.buffer:
                uploader._write_to_s3(b"")
            finish()

        uploader.finish = finish_with_a_part
    return file


def match_remote(pattern: str) -> list[tuple[str, int]]:
    """The paths and sizes that a glob matches, without the markers that stand for folders."""
    [result] = FileSystems.match([pattern])
    files = result.metadata_list
    return [(file.path, file.size_in_bytes) for file in files if not file.path.endswith("/")]

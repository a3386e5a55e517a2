"""A file's uncompressed bytes, as the frame reader sees them."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator

from beam_tfrecord.core.files import Source
from beam_tfrecord.tfrecord.streams import Inflation


class Window(ABC):
    @abstractmethod
    def view(self, offset: int, need: int, want: int = 0) -> bytes | memoryview:
        """Bytes from `offset` on: at least `need` unless they end, and about `want` if cheap."""

    def release(self, offset: int) -> None:  # noqa: B027
        """Says that nothing before `offset` will be viewed again."""


class PlainWindow(Window):
    def __init__(self, source: Source) -> None:
        self._source = source
        self._offset = 0
        self._data = memoryview(b"")

    def view(self, offset: int, need: int, want: int = 0) -> memoryview:
        at = offset - self._offset
        if at < 0 or at + need > len(self._data):
            self._data = memoryview(self._source.read(offset, max(need, want)))
            self._offset, at = offset, 0
        return self._data[at:]


class InflatedWindow(Window):
    """Keeps the pieces of an inflation until they are released."""

    def __init__(self, inflation: Inflation, pieces: Iterator[bytes]) -> None:
        self._inflation = inflation
        self._incoming = pieces
        # Each piece with its offset, and a stored offset at or before its source.
        self._pieces: deque[tuple[int, memoryview, int]] = deque()
        self._released = 0
        self.size = 0  # How many bytes have come out.

    def view(self, offset: int, need: int, want: int = 0) -> bytes | memoryview:
        while self.size < offset + need and self._pull():
            self.release(self._released)
        parts = []
        for start, data, _ in self._pieces:
            if start <= offset and offset + need <= start + len(data):
                return data[offset - start :]
            if start >= offset + need:
                break
            parts.append(data[max(offset - start, 0) : offset + need - start])
        return b"".join(parts)

    def release(self, offset: int) -> None:
        self._released = offset
        while self._pieces and self._pieces[0][0] + len(self._pieces[0][1]) <= offset:
            self._pieces.popleft()

    def stored_offset(self) -> int:
        """At or before the source of the first byte that is not released."""
        return self._pieces[0][2] if self._pieces else self._inflation.input_start

    def _pull(self) -> bool:
        stored = self._inflation.input_start
        piece = next(self._incoming, None)
        if piece is not None:
            self._pieces.append((self.size, memoryview(piece), stored))
            self.size += len(piece)
        return piece is not None

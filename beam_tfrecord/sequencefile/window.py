"""Reads a file forwards in large pieces, and shows it as contiguous bytes."""

from collections.abc import Callable

from beam_tfrecord.core._buffer import Buffer
from beam_tfrecord.core.blocks import BLOCK_BYTES
from beam_tfrecord.core.files import Source

_SMALLEST_PIECE = 64 << 10


class Window:
    """The bytes from `position` on. Only what straddles two pieces is copied.

    Pieces are smaller near `stop`, where the reader expects to finish.
    """

    def __init__(self, source: Source) -> None:
        self.source = source
        self.position = 0
        self.stop = 0
        self._piece = self._ahead = memoryview(b"")
        self._piece_start = 0

    @property
    def remaining(self) -> int:
        return self.source.size - self.position

    def view(self, count: int, give_up: Callable[[memoryview], bool] | None = None) -> memoryview:
        """At least `count` bytes, unless the file ends or `give_up` says so of a whole piece."""
        count = min(count, self.remaining)
        if len(self._ahead) >= count:
            return self._ahead
        if not self._ahead:
            self._fetch(self.position)
            self._ahead = self._piece
            return self.view(count, give_up)
        joined = Buffer(min(count, 2 * BLOCK_BYTES))
        joined.extend(self._ahead)
        while (missing := count - len(joined)) > 0:
            end = self.position + len(joined)
            if end == self._piece_start + len(self._piece):
                self._fetch(end)
            part = self._piece[end - self._piece_start :][:missing]
            joined.extend(part)
            if give_up and missing > len(part) >= _SMALLEST_PIECE and give_up(part):
                break
        self._ahead = joined.view()
        return self._ahead

    def move_to(self, position: int) -> None:
        """Never moves back."""
        if position >= self._piece_start:
            self._ahead = self._piece[position - self._piece_start :]
        else:
            self._ahead = self._ahead[position - self.position :]
        self.position = position

    def _fetch(self, offset: int) -> None:
        size = max(_SMALLEST_PIECE, min(abs(self.stop - offset), BLOCK_BYTES))
        piece = self.source.read(offset, size)
        if len(piece) != min(size, self.source.size - offset):
            raise OSError(f"{self.source.path} does not have its stated {self.source.size} bytes")
        self._piece, self._piece_start = memoryview(piece), offset

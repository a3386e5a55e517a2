"""Reads a file forwards in large pieces, and shows it as contiguous bytes."""

from collections.abc import Callable

from beam_tfrecord.core._buffer import Buffer
from beam_tfrecord.core.blocks import BLOCK_BYTES
from beam_tfrecord.core.files import Source

_SMALLEST_PIECE = 8 << 10


class Window:
    """The bytes from `position` on. What straddles two pieces is read again, not joined.

    Pieces have `piece_bytes`, and are smaller near `stop`, where the reader expects to finish.
    """

    def __init__(self, source: Source) -> None:
        self.source = source
        self.position = 0
        self.stop = 0
        self.piece_bytes = 3 * BLOCK_BYTES // 2  # Much more falls out of the processor's cache.
        self._ahead = memoryview(b"")

    @property
    def remaining(self) -> int:
        return self.source.size - self.position

    def view(self, count: int, give_up: Callable[[memoryview], bool] | None = None) -> memoryview:
        """At least `count` bytes, unless the file ends or `give_up` says so of a whole piece."""
        if len(self._ahead) < count and len(self._ahead) < self.remaining:
            self._ahead = self._fetch(min(count, self.remaining), give_up)
        return self._ahead

    def move_to(self, position: int) -> None:
        """Never moves back."""
        self._ahead = self._ahead[position - self.position :]
        self.position = position

    def _fetch(self, count: int, give_up: Callable[[memoryview], bool] | None) -> memoryview:
        if count <= 2 * BLOCK_BYTES:
            # Behind a long item, little is read ahead: the next would straddle the piece too.
            usual = min(abs(self.stop - self.position), self.piece_bytes)
            return self._read(0, max(count + _SMALLEST_PIECE, usual if 4 * count < usual else 0))
        joined = Buffer(2 * BLOCK_BYTES)
        while missing := count - len(joined):
            piece = self._read(len(joined), min(missing, BLOCK_BYTES))
            joined.extend(piece)
            if give_up and give_up(piece):
                break
        return joined.view()

    def _read(self, skip: int, count: int) -> memoryview:
        piece = self.source.read(self.position + skip, count)
        if len(piece) != min(count, self.remaining - skip):
            raise OSError(f"{self.source.path} does not have its stated {self.source.size} bytes")
        return memoryview(piece)

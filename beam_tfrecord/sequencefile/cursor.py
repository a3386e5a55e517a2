"""A reader's place among a file's sync points."""

from beam_tfrecord.core.errors import CorruptFileError
from beam_tfrecord.core.ranges import NO_END, ByteRange
from beam_tfrecord.sequencefile._framing import SyncFinder
from beam_tfrecord.sequencefile.header import SYNC_BYTES, Header
from beam_tfrecord.sequencefile.window import Window

_OVERHANG = SYNC_BYTES - 1  # How far a sync that starts inside some bytes can reach beyond them.


class Cursor:
    """Finds and claims sync points. Those below `limit` are owned for good."""

    def __init__(self, window: Window, header: Header, owned: ByteRange) -> None:
        self.window = window
        self.header = header
        self.finder = SyncFinder(header.sync)
        self.limit = 0
        self._owned = owned

    def enter(self) -> bool:
        """Moves from the header's end to the range's first sync point, if it has one."""
        window, owned = self.window, self._owned
        window.stop = owned.end
        window.source.expect(min(owned.end, window.source.size))
        if owned.start <= window.position:
            return True
        window.move_to(min(owned.start, window.source.size))
        return self._find_sync(within_range=True)

    def claim(self) -> bool:
        """Whether the sync point at the window's position is this reader's."""
        if not self.window.remaining:
            return False
        if self.window.position >= self.limit:
            self.limit = min(self._owned.claim(self.window.position), NO_END)
            self.window.stop = self._owned.end
        return self.window.position < self.limit

    def skip_damage(self, offset: int) -> None:
        """Moves to the first sync after `offset`, or to the end. None was passed since then."""
        self.window.move_to(max(self.window.position, offset + 1))
        self._find_sync(within_range=False)

    def view(self, count: int) -> memoryview:
        """Enough to tell whether a sync starts in the next `count` bytes, and if not, those.

        A damaged length thus costs little more memory than the way to the next sync.
        """
        return self.window.view(count + _OVERHANG, self._holds_sync)

    def error(self, offset: int, cause: object) -> CorruptFileError:
        return CorruptFileError(self.window.source.path, offset, str(cause))

    def _holds_sync(self, data: memoryview) -> bool:
        return self.finder.find(data, 1) < len(data)

    def _find_sync(self, within_range: bool) -> bool:
        window = self.window
        while window.remaining >= SYNC_BYTES:
            if within_range and window.position >= self._owned.end:
                return False
            data = window.view(2 * SYNC_BYTES)
            found = self.finder.find(data)
            if found < len(data):
                window.move_to(window.position + found)
                return True
            window.move_to(window.position + len(data) - _OVERHANG)
        window.move_to(window.source.size)
        return False

"""Which part of a file one reader owns."""

import sys

NO_END = sys.maxsize


class ByteRange:
    """Owns the sync points in `[start, end)`, and with each all that follows up to the next.

    A reader claims each sync point before it emits the records behind it, so that a subclass
    can give the rest of the range away during the read. `end` never grows.
    """

    def __init__(self, start: int = 0, end: int | None = None) -> None:
        if start < 0 or (end is not None and end < start):
            raise ValueError(f"expected 0 <= start <= end, got start={start} and end={end}")
        self.start = start
        self._end = NO_END if end is None else end

    @property
    def end(self) -> int:
        return self._end

    def claim(self, position: int) -> int:
        """Returns the offset below which sync points are now owned for good.

        A result of at most `position` refuses the claim, and is the final end. Positions must
        not decrease from call to call.
        """
        return self._end

"""Picks the deflate library: by the data where no option is set, and else by the options."""

import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from isal import isal_zlib
from zlib_ng import zlib_ng

from beam_tfrecord.tfrecord._frames import FRAME_BYTES, HEADER_BYTES
from beam_tfrecord.tfrecord.options import TFRecordOptions

NewCompressor = Callable[[], Any]

_RAW = -15
_TENSORFLOW_MEM_LEVEL = 9
_TENSORFLOW_BUFFER_BYTES = 1 << 18

_FASTEST_FIRST: list[NewCompressor] = [
    *(partial(isal_zlib.compressobj, level, zlib.DEFLATED, _RAW) for level in (1, 2)),
    *(partial(zlib_ng.compressobj, level, zlib.DEFLATED, _RAW) for level in (2, 3, 4, 5, 6, 7)),
    partial(zlib.compressobj, 6, zlib.DEFLATED, _RAW),
]
_UNJUDGED = partial(zlib_ng.compressobj, 6, zlib.DEFLATED, _RAW)
# The promise is 3%. The rest is a margin for the difference between a sample and its block.
_TOLERANCE = 1.02
_SAMPLE_PIECE_BYTES = 48 << 10
_BLOCKS_PER_JUDGEMENT = 64


def configured(options: TFRecordOptions, *, raw: bool) -> NewCompressor:
    """A compressor on which each of the options has the effect that it has in TensorFlow."""
    level = -1 if options.compression_level is None else options.compression_level
    bits = max((options.window_bits or 15) & 15, 9)  # zlib takes 8 as 9.
    strategy = options.compression_strategy or zlib.Z_DEFAULT_STRATEGY
    # zlib-ng ignores Z_FILTERED and mem_level's hash size, and its level 1 is far weaker.
    faithful = strategy == zlib.Z_FILTERED or options.mem_level is not None or level == 1
    return partial(
        zlib.compressobj if faithful else zlib_ng.compressobj,
        level,
        zlib.DEFLATED,
        -bits if raw else bits,
        options.mem_level or _TENSORFLOW_MEM_LEVEL,
        strategy,
    )


class Judge:
    """Finds the fastest compressor whose output is within 3% of zlib's at level 6.

    It judges a sample, and again after some blocks or when the compression ratio moves.
    """

    def __init__(self) -> None:
        self._choice: NewCompressor = _UNJUDGED
        self._blocks_left = 0
        self._ratio: float | None = None

    def choose(self, block: memoryview) -> NewCompressor:
        # Judging a small block would take longer than compressing it well.
        if self._blocks_left <= 0 and len(block) >= 6 * _SAMPLE_PIECE_BYTES:
            starts = (len(block) // 6, 2 * len(block) // 3)
            sample = b"".join(block[start : start + _SAMPLE_PIECE_BYTES] for start in starts)
            most = _size(_FASTEST_FIRST[-1], sample) * _TOLERANCE
            self._choice = next(new for new in _FASTEST_FIRST if _size(new, sample) <= most)
            self._blocks_left, self._ratio = _BLOCKS_PER_JUDGEMENT, None
        return self._choice

    def still_holds(self, ratio: float) -> bool:
        """Takes the ratio of a finished block, and says whether it resembles the one judged."""
        self._ratio = self._ratio or ratio
        holds = abs(ratio / self._ratio - 1) < 0.08
        self._blocks_left = self._blocks_left - 1 if holds else 0
        return holds


def _size(new_compressor: NewCompressor, data: bytes) -> int:
    compressor = new_compressor()
    return len(compressor.compress(data)) + len(compressor.flush())


class FlushSchedule:
    """Applies `flush_mode` where TensorFlow does: each time that its input buffer drains."""

    def __init__(self, options: TFRecordOptions) -> None:
        self._mode = options.flush_mode
        self._capacity = options.input_buffer_size or _TENSORFLOW_BUFFER_BYTES
        self._filled = 0

    def compress(self, compressor: Any, frames: memoryview) -> bytes:
        parts, start = [], 0
        for point in self._points(frames) if self._mode else ():
            parts += [compressor.compress(frames[start:point]), compressor.flush(self._mode)]
            start = point
        return b"".join([*parts, compressor.compress(frames[start:])])

    def _points(self, frames: memoryview) -> Iterator[int]:
        at = 0
        while at < len(frames):
            length = int.from_bytes(frames[at : at + 8], "little")
            for piece in (HEADER_BYTES, length, FRAME_BYTES - HEADER_BYTES):
                if self._filled + piece > self._capacity:
                    yield at
                    self._filled = 0
                at += piece
                if piece > self._capacity:
                    yield at
                else:
                    self._filled += piece

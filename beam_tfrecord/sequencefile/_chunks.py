"""Hadoop's framing of Snappy and LZ4: groups of length-prefixed chunks."""

from typing import Any

import cython
from cython.cimports.beam_tfrecord.core._buffer import Buffer, reserve
from cython.cimports.beam_tfrecord.sequencefile._wire import DataInput, put_fixed, take, take_fixed
from cython.cimports.cpython.buffer import PyBUF_READ, PyBUF_WRITE
from cython.cimports.cpython.memoryview import PyMemoryView_FromMemory
from cython.cimports.libc.stdint import int64_t

# Hadoop fails on a chunk above 256 KiB, whether stored or inflated.
_CHUNK_BYTES = 192 << 10


@cython.final
@cython.cclass
class Chunked:
    """`unpack(chunk, room)` returns how many bytes it wrote: at most `max_ratio` for each read."""

    pack: Any
    unpack: Any
    max_ratio: int64_t

    def __init__(self, pack: Any, unpack: Any, max_ratio: int) -> None:
        self.pack, self.unpack, self.max_ratio = pack, unpack, max_ratio

    def inflate(self, data: object, out: Buffer, limit: int64_t) -> bool:
        source: DataInput = DataInput(data)
        while source.left:
            missing: int64_t = take_fixed(source, 4)
            if not 0 <= missing <= source.left * self.max_ratio:
                raise ValueError(f"{source.left} bytes cannot inflate to {missing}")
            if missing > limit:
                return False
            limit -= missing
            while missing:
                size: int64_t = take_fixed(source, 4)
                start = cython.cast(cython.p_char, take(source, size))
                chunk = PyMemoryView_FromMemory(start, size, PyBUF_READ)
                room: int64_t = min(missing, size * self.max_ratio)
                start = cython.cast(cython.p_char, reserve(out, room))
                made: int64_t = self.unpack(
                    chunk, PyMemoryView_FromMemory(start, room, PyBUF_WRITE)
                )
                if not 0 < made <= room:
                    raise ValueError(f"a chunk inflates to {made} bytes")
                out.size += made
                missing -= made
        return True

    def deflate(self, data: Any) -> Any:
        out: Buffer = Buffer()
        view = memoryview(data)
        if not len(view):
            put_fixed(out, 0, 4)
        for start in range(0, len(view), _CHUNK_BYTES):
            plain = view[start : start + _CHUNK_BYTES]
            chunk = self.pack(plain)
            put_fixed(out, len(plain), 4)
            put_fixed(out, len(chunk), 4)
            out.extend(chunk)
        return out

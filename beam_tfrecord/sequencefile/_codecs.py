"""Drives the compression libraries. It is compiled because every record can be a stream."""

from __future__ import annotations

from typing import Any

import cython
from cython.cimports.beam_tfrecord.core._buffer import Buffer, reserve
from cython.cimports.beam_tfrecord.core._spans import Spans
from cython.cimports.beam_tfrecord.sequencefile._wire import load_int, put_bytes, put_fixed
from cython.cimports.cpython.buffer import PyBUF_READ, PyBUF_WRITE
from cython.cimports.cpython.bytes import PyBytes_AS_STRING
from cython.cimports.cpython.memoryview import PyMemoryView_FromMemory
from cython.cimports.libc.stdint import int64_t
from cython.cimports.libc.string import memchr, memcmp

# Hadoop fails on a chunk above 256 KiB, whether stored or inflated.
_CHUNK_BYTES = 192 << 10
# Inflated at a time, so that a bomb is stopped just past the limit.
_STEP = cython.declare(object, 128 << 10)
_TINY_STREAM = cython.declare(int64_t, 128)
_LONG_STREAM = cython.declare(int64_t, 2048)


@cython.cclass
class Codec:
    """Turns bytes into one whole stream and back. Its library raises `errors` for damage."""

    name: str
    pack: Any
    errors: tuple[type[Exception], ...]

    def __init__(self, name: str, pack: Any, errors: Any) -> None:
        self.name, self.pack, self.errors = name, pack, (ValueError, *errors)

    def deflate(self, data: Any) -> Any:
        return self.pack(data)

    def inflate(self, data: object, out: Buffer, limit: int64_t) -> bool:
        """Appends to `out`. Returns False, early, if the stream holds more than `limit` bytes."""
        view: Spans = Spans(data)
        return bool(self.expand(view.base, view.base_size, out, limit))

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def expand(
        self, data: cython.p_const_uchar, size: int64_t, out: Buffer, limit: int64_t
    ) -> cython.int:
        try:
            return self.expand_unchecked(data, size, out, limit) if size else 1
        except self.errors as error:
            raise ValueError(f"the {self.name} stream is damaged: {error}") from None

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def expand_unchecked(
        self, data: cython.p_const_uchar, size: int64_t, out: Buffer, limit: int64_t
    ) -> cython.int:
        raise NotImplementedError


@cython.cclass
class Streamed(Codec):
    """`start` makes a decompressor like the standard library's."""

    start: Any

    def __init__(self, name: str, pack: Any, errors: Any, start: Any) -> None:
        super().__init__(name, pack, errors)
        self.start = start

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def expand_unchecked(
        self, data: cython.p_const_uchar, size: int64_t, out: Buffer, limit: int64_t
    ) -> cython.int:
        stream = self.start()
        part: bytes = stream.decompress(_view(data, size, PyBUF_READ), _STEP)
        while len(part) <= limit:
            limit -= len(part)
            put_bytes(out, PyBytes_AS_STRING(part), len(part))
            if stream.eof:
                if stream.unused_data:
                    raise ValueError("more bytes follow its end")
                return 1
            part = stream.decompress(getattr(stream, "unconsumed_tail", b""), _STEP)
            if not part and not stream.eof:
                raise ValueError("it ends early")
        return 0


@cython.cclass
class Deflated(Streamed):
    """Inflates zlib or gzip in one call. Streaming is left to find more room, or a fault's cause.

    The `tiny` and `short` libraries, which set up fastest, take what zlib's `decompress` takes.
    `long`, which runs fastest, takes the stream and the most that it may hold.
    """

    gzip: cython.bint
    tiny: Any
    short: Any
    long: Any
    checksum: Any

    def __init__(self, *streamed: Any, tiny: Any, short: Any, long: Any, checksum: Any) -> None:
        super().__init__(*streamed)
        self.gzip = self.name == "gzip"
        self.tiny, self.short, self.long, self.checksum = tiny, short, long, checksum

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def expand_unchecked(
        self, data: cython.p_const_uchar, size: int64_t, out: Buffer, limit: int64_t
    ) -> cython.int:
        room: int64_t = min(limit, 8 * size + (2 << 20), 16 << 20)
        plain = self.at_once(_view(data, size, PyBUF_READ), size, room)
        if plain is not None and len(plain) <= room:
            # The libraries ignore bytes behind the stream, which could be data if room is left.
            first: int64_t = 0 if len(plain) < room else max(size - 8, 0)
            rest = cython.cast(cython.p_const_uchar, cython.address(data[first]))
            if self.ends_at_trailer(rest, size - first, plain):
                out.extend(plain)
                return 1
        return Streamed.expand_unchecked(self, data, size, out, limit)

    @cython.cfunc
    def at_once(self, stream: object, size: int64_t, room: int64_t) -> Any:
        try:
            if size < _LONG_STREAM:  # It cannot hold more than 2 MiB, so it needs no limit.
                inflate = self.tiny if size < _TINY_STREAM else self.short
                return inflate(stream, 31 if self.gzip else 15, 3 * size)
            return self.long(stream, room) if size <= 2 * room else None
        except self.errors:
            return None

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def ends_at_trailer(self, data: cython.p_const_uchar, size: int64_t, plain: Any) -> cython.int:
        """Whether the first place in `data` that holds the trailer for `plain` is its end."""
        trailer = cython.declare(cython.uchar[8])  # type: ignore[misc, valid-type]
        checksum: int64_t = self.checksum(plain)
        length: int64_t = len(plain)
        index: cython.int
        for index in range(4):
            trailer[index] = checksum >> 8 * (index if self.gzip else 3 - index) & 0xFF
            trailer[4 + index] = length >> 8 * index & 0xFF
        width: int64_t = 8 if self.gzip else 4
        found: cython.bint = size >= width and _find(data, size, trailer, width) == size - width
        return found


@cython.cclass
class Chunked(Codec):
    """Hadoop's framing of Snappy and LZ4: groups of length-prefixed chunks.

    `unpack(chunk, room)` returns how many bytes it wrote: at most `max_ratio` for each read.
    """

    unpack: Any
    max_ratio: int64_t

    def __init__(self, name: str, pack: Any, errors: Any, unpack: Any, max_ratio: int) -> None:
        super().__init__(name, pack, errors)
        self.unpack, self.max_ratio = unpack, max_ratio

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

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def expand_unchecked(
        self, data: cython.p_const_uchar, size: int64_t, out: Buffer, limit: int64_t
    ) -> cython.int:
        at: int64_t = 0
        missing: int64_t = 0  # From the current group.
        while at < size or missing:
            if size - at < 4:
                raise ValueError("it ends early")
            length: int64_t = load_int(cython.address(data[at]))
            at += 4
            if not 0 <= length <= (size - at) * (1 if missing else self.max_ratio):
                raise ValueError(f"it states {length} bytes where {size - at} remain")
            if not missing:
                if length > limit:
                    return 0
                missing, limit = length, limit - length
                continue
            room: int64_t = min(missing, length * self.max_ratio)
            start = cython.cast(cython.p_const_uchar, cython.address(data[at]))
            chunk = _view(start, length, PyBUF_READ)
            made: int64_t = self.unpack(chunk, _view(reserve(out, room), room, PyBUF_WRITE))
            if not 0 < made <= room:
                raise ValueError(f"a chunk inflates to {made} bytes")
            out.size += made
            missing -= made
            at += length
        return 1


@cython.cfunc
@cython.exceptval(check=False)
def _find(
    data: cython.p_const_uchar, size: int64_t, sought: cython.p_const_uchar, width: int64_t
) -> int64_t:
    """Like `bytes.find`, without the copy."""
    at: int64_t = 0
    while at + width <= size:
        found = memchr(cython.address(data[at]), sought[0], size - width + 1 - at)
        if found == cython.NULL:
            break
        at = cython.cast(cython.size_t, found) - cython.cast(cython.size_t, data)
        if not memcmp(found, sought, width):
            return at
        at += 1
    return -1


@cython.cfunc
@cython.inline
def _view(data: cython.p_const_uchar, size: int64_t, access: cython.int) -> Any:
    return PyMemoryView_FromMemory(cython.cast(cython.p_char, data), size, access)

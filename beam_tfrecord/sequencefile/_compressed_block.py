"""Takes apart one block of a block-compressed file."""

from typing import Any

import cython
from cython.cimports.beam_tfrecord.core._buffer import Buffer
from cython.cimports.beam_tfrecord.core._spans import Spans, add_span
from cython.cimports.beam_tfrecord.sequencefile._codecs import Codec
from cython.cimports.beam_tfrecord.sequencefile._wire import DataInput, take, take_vlong
from cython.cimports.libc.stdint import int64_t

_SYNC = cython.declare(int64_t, 20)
_VINT_BYTES = cython.declare(int64_t, 5)
_STREAMS = ("key lengths", "keys", "value lengths", "values")


@cython.final
@cython.cclass
class CompressedBlock:
    """A sync, a count and four streams. Call `locate`, then `inflate`, then `cut`.

    `max_bytes` limits the inflated block, apart from its largest record.
    """

    size = cython.declare(int64_t, visibility="readonly")  # Stored, or needed to go on locating.
    count = cython.declare(int64_t, visibility="readonly")
    max_count: int64_t
    max_bytes: int64_t
    max_record_bytes: int64_t
    stored: DataInput
    streams: list[Any]
    starts = cython.declare(cython.longlong[4])  # type: ignore[misc, valid-type]
    sizes = cython.declare(cython.longlong[4])  # type: ignore[misc, valid-type]

    def __init__(self, max_count: int, max_bytes: int, max_record_bytes: int) -> None:
        self.max_count, self.max_bytes = max_count, max_bytes
        self.max_record_bytes = min(max_record_bytes, 1 << 32)
        self.size = _SYNC

    def locate(self, data: object, next_sync: int64_t, remaining: int64_t) -> bool:
        """Whether `data` holds the whole block, and 19 more bytes unless the file ends.

        `next_sync` is where another sync starts in `data`, or else its length.
        """
        source: DataInput = DataInput(data)
        base: cython.p_const_uchar = source.data
        have: int64_t = source.left
        sure: int64_t = have if have >= remaining else have - (_SYNC - 1)
        has_sync: cython.bint = next_sync < have
        at: int64_t = _SYNC
        field: cython.int
        for field in range(5):
            if has_sync and at > next_sync:
                break
            if not has_sync and sure < min(at + 9, remaining):
                self.size = at + 9
                return False
            source.data, source.left = cython.address(base[at]), have - at
            try:
                number: int64_t = take_vlong(source)
            except ValueError:
                raise ValueError("the file is truncated: it ends inside a block") from None
            at = have - source.left
            if field == 0:
                self.set_count(number)
            else:
                self.check_stream(number, remaining - at)
                self.starts[field - 1], self.sizes[field - 1] = at, number
                at += number
        if has_sync and at > next_sync:
            raise ValueError("the block runs over the next sync marker")
        self.size = at
        if at > sure:
            return False
        source.data, self.stored = base, source
        return True

    @cython.cfunc
    def set_count(self, count: int64_t) -> None:
        if not 0 <= count <= self.max_count:
            raise ValueError(f"expected 0 to {self.max_count} records in a block, found {count}")
        self.count = count

    @cython.cfunc
    def check_stream(self, size: int64_t, remaining: int64_t) -> None:
        limit: int64_t = 2 * (self.max_bytes + self.max_record_bytes)  # No codec doubles its input.
        if size < 0:
            raise ValueError(f"a length in the block is negative ({size})")
        if size > remaining:
            raise ValueError(
                f"the file is truncated, or a length is wrong: part of a block needs {size} "
                f"bytes, only {remaining} remain"
            )
        if size > limit:
            raise ValueError(
                f"part of a block has {size} stored bytes, more than the limit of {limit}"
            )

    def inflate(self, codec: Codec) -> None:
        """Checks the whole block. The lengths say how far the keys and values may inflate."""
        if self.stored is None or codec is None:
            raise TypeError("expected a located block and a codec")
        key_lengths: Buffer = self.expand(codec, 0, self.count * _VINT_BYTES)
        value_lengths: Buffer = self.expand(codec, 2, self.count * _VINT_BYTES)
        key_bytes, value_bytes, largest = _sum_lengths(
            _input(key_lengths), _input(value_lengths), self.count
        )
        if largest > self.max_record_bytes:
            raise ValueError(
                f"a record of {largest} bytes exceeds max_record_bytes={self.max_record_bytes}"
            )
        if key_bytes + value_bytes - largest > self.max_bytes:
            raise ValueError(
                f"the block inflates to {key_bytes + value_bytes} bytes, more than the limit of "
                f"{self.max_bytes} beside its largest record"
            )
        keys, values = self.expand(codec, 1, key_bytes), self.expand(codec, 3, value_bytes)
        self.streams = [_input(key_lengths), _input(keys), _input(value_lengths), _input(values)]
        self.stored = None

    @cython.cfunc
    def expand(self, codec: Codec, stream: cython.int, size: int64_t) -> Buffer:
        out: Buffer = Buffer(min(size, 32 * self.sizes[stream]))
        start = cython.cast(
            cython.p_const_uchar, cython.address(self.stored.data[self.starts[stream]])
        )
        name = _STREAMS[stream]
        if not codec.expand(start, self.sizes[stream], out, size):
            raise ValueError(
                f"the block's {name} inflate past the {size} bytes that its counts allow"
            )
        if stream % 2 and out.size != size:
            raise ValueError(
                f"the block's {name} have {out.size} bytes, but their lengths say {size}"
            )
        return out

    def cut(self, max_weight: int64_t) -> tuple[Any, Any]:
        """The next keys and values."""
        key_lengths: DataInput = self.streams[0]
        keys: DataInput = self.streams[1]
        value_lengths: DataInput = self.streams[2]
        values: DataInput = self.streams[3]
        key_spans: Spans = Spans()
        value_spans: Spans = Spans()
        key_spans.owner, value_spans.owner = keys.owner, values.owner
        weight: int64_t = 0
        while key_lengths.left and weight < max_weight:
            key_size: int64_t = take_vlong(key_lengths)
            value_size: int64_t = take_vlong(value_lengths)
            add_span(key_spans, take(keys, key_size), key_size)
            add_span(value_spans, take(values, value_size), value_size)
            weight += 8 + key_size + value_size
        return key_spans, value_spans


@cython.cfunc
def _input(buffer: Buffer) -> DataInput:
    source: DataInput = DataInput.__new__(DataInput)
    source.owner, source.data, source.left = buffer, buffer.data, buffer.size
    return source


@cython.cfunc
def _sum_lengths(keys: DataInput, values: DataInput, count: int64_t) -> tuple[Any, ...]:
    """The bytes of a block's keys, of its values and of its largest record."""
    key_total: int64_t = 0
    value_total: int64_t = 0
    largest: int64_t = 0
    index: int64_t
    for index in range(count):
        if not keys.left or not values.left:
            side = "value" if keys.left else "key"
            raise ValueError(f"the block counts {count} records but has {index} {side} lengths")
        key_size: int64_t = take_vlong(keys)
        value_size: int64_t = take_vlong(values)
        if not 0 <= key_size | value_size <= 0x7FFFFFFF:
            raise ValueError(f"a key and its value have the lengths {key_size} and {value_size}")
        key_total += key_size
        value_total += value_size
        largest = max(largest, key_size + value_size)
    if keys.left or values.left:
        side = "key" if keys.left else "value"
        raise ValueError(f"the block counts {count} records but has more {side} lengths")
    return key_total, value_total, largest

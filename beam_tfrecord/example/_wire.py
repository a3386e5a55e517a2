"""Reads protobuf's wire format from bytes that may be hostile."""

import cython
from cython.cimports.beam_tfrecord.core._spans import Span
from cython.cimports.beam_tfrecord.example._wire import (
    ByteTable,
    Field,
    FieldPtr,
    Input,
    Text,
    UInt64s,
)
from cython.cimports.libc.stdint import uint64_t
from cython.cimports.libc.string import memcpy

from beam_tfrecord.example.errors import ExampleError

HIGH_BITS = cython.declare(uint64_t, 0x8080808080808080)
# Multiplying a single bit by this puts a different number in the top six bits for each position.
DE_BRUIJN = cython.declare(uint64_t, 0x03F79D71B4CB0A89)
BIT_POSITIONS = cython.declare(ByteTable)
for _position in range(64):
    BIT_POSITIONS[(DE_BRUIJN << cython.cast(cython.int, _position)) >> 58] = _position


@cython.cfunc
@cython.with_gil
@cython.exceptval(-1, check=False)
def malformed(cause: Text) -> cython.int:
    raise ExampleError(f"not a valid Example: {cause.decode()}")


@cython.cfunc
@cython.nogil
def read_varint(at: Input, end: Input, value: UInt64s) -> Input:
    """Returns the position after it."""
    total: uint64_t = 0
    shift: cython.int = 0
    while at < end and shift < 70:
        total |= cython.cast(uint64_t, at[0] & 127) << shift
        at += 1
        if at[-1] < 128:
            value[0] = total
            return at
        shift += 7
    malformed(b"a varint is unfinished or longer than ten bytes")
    return end


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def read_any_field(at: Input, end: Input, field: FieldPtr, depth: cython.int) -> cython.int:
    tag: uint64_t = 0
    size: uint64_t = 0
    start: Input = read_varint(at, end, cython.address(tag))
    if tag < 8 or tag >> 32 or start - at > 5:
        return malformed(b"a field's number is out of range")
    wire_type: cython.int = tag & 7
    if wire_type == 0:
        size = read_varint(start, end, cython.address(size)) - start
    elif wire_type == 1:
        size = 8
    elif wire_type == 2:
        start = read_varint(start, end, cython.address(size))
    elif wire_type == 3:
        size = _skip_group(start, end, tag + 1, depth + 1) - start
    elif wire_type == 5:
        size = 4
    elif wire_type != 4 or depth == 0:
        return malformed(b"a field has an impossible wire type")
    if size > cython.cast(uint64_t, end - start):
        return malformed(b"a field runs past the end of its message")
    field.tag, field.start, field.end = tag, start, start + size
    return 0


@cython.cfunc
@cython.nogil
def _skip_group(at: Input, end: Input, closing: uint64_t, depth: cython.int) -> Input:
    field = cython.declare(Field)
    while at < end and depth <= 100:
        read_any_field(at, end, cython.address(field), depth)
        at = field.end
        if field.tag == closing:
            return at
        if field.tag & 7 == 4:
            break
    malformed(b"a group is unclosed or nested too deeply")
    return end


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def read_varints(at: Input, end: Input, values: UInt64s) -> cython.Py_ssize_t:
    """Reads a packed run, and returns its count. `values` has room for one a byte."""
    count: cython.Py_ssize_t = 0
    # Finding the ends of 64 bytes' varints at once spares a mispredicted branch for each.
    while end - at >= 72:
        ends: uint64_t = _last_bytes(at)
        if ends == 0:
            break
        first: cython.int = 0
        while ends:
            after: cython.int = BIT_POSITIONS[((ends & (~ends + 1)) * DE_BRUIJN) >> 58] + 1
            ends &= ends - 1
            if after - first <= 8:
                values[count] = _squeeze(_word(at + first), after - first)
            else:
                read_varint(at + first, end, values + count)
            count += 1
            first = after
        at += first
    while at < end:
        at = read_varint(at, end, values + count)
        count += 1
    return count


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _word(at: Input) -> uint64_t:
    word: uint64_t = 0
    memcpy(cython.address(word), at, 8)
    return word


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _last_bytes(at: Input) -> uint64_t:
    """A bit for each of 64 bytes, set where the byte ends a varint."""
    gather: uint64_t = 0x0002040810204081
    ends: uint64_t = 0
    index: cython.int
    for index in range(8):
        ends |= ((~_word(at + 8 * index) & HIGH_BITS) * gather) >> 56 << (8 * index)
    return ends


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _squeeze(word: uint64_t, size: cython.int) -> uint64_t:
    """Joins the low seven bits of the first `size` bytes."""
    sevens: uint64_t = 0x007F007F007F007F
    fourteens: uint64_t = 0x00003FFF00003FFF
    word &= ~HIGH_BITS >> (64 - 8 * size)
    word = (word & sevens) | (word & ~sevens) >> 1
    word = (word & fourteens) | (word & ~fourteens) >> 2
    return cython.cast(cython.uint, word) | word >> 32 << 28


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def is_utf8(text: Span) -> cython.bint:
    at: Input = text.data
    end: Input = at + text.size
    while at < end:
        if end - at >= 8 and not _word(at) & HIGH_BITS:
            at += 8
            continue
        lead: cython.int = at[0]
        at += 1
        if lead < 0x80:
            continue
        more: cython.int = 1 + (lead >= 0xE0) + (lead >= 0xF0)
        if not 0xC2 <= lead <= 0xF4 or end - at < more:
            return False
        # The second byte rules out overlong forms, surrogates and what lies past U+10FFFF.
        low: cython.int = 0xA0 if lead == 0xE0 else 0x90 if lead == 0xF0 else 0x80
        high: cython.int = 0x9F if lead == 0xED else 0x8F if lead == 0xF4 else 0xBF
        if not low <= at[0] <= high or at[more - 1] >> 6 != 2 or at[more // 2] >> 6 != 2:
            return False
        at += more
    return True

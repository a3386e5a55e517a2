"""Finds the features of a record by name, in whatever order they are stored."""

from typing import Any

import cython
from cython.cimports.beam_tfrecord.core._buffer import Buffer, claim
from cython.cimports.beam_tfrecord.core._spans import Span
from cython.cimports.beam_tfrecord.example._scanner import (
    REFUSE,
    SKIP,
    Entry,
    EntryPtr,
    Key,
    KeyPtr,
)
from cython.cimports.beam_tfrecord.example._unpack import unpack_feature, unpack_steps
from cython.cimports.beam_tfrecord.example._wire import (
    FIELD_1,
    FIELD_2,
    NO_KIND,
    Address,
    Field,
    Input,
    Int32s,
    is_utf8,
    malformed,
    read_field,
)
from cython.cimports.cpython.bytes import PyBytes_FromStringAndSize
from cython.cimports.libc.stdint import uint32_t, uint64_t
from cython.cimports.libc.string import memcmp, memcpy, memset

from beam_tfrecord.example.errors import ExampleError

MIXER = cython.declare(uint64_t, 0x9E3779B97F4A7C15)


@cython.final
@cython.cclass
class Scanner:
    """A hash table of names. After `scan`, each name's entry says where its value lies."""

    entries: Any
    buckets: Any
    found: Any
    count: cython.Py_ssize_t
    found_count: cython.Py_ssize_t
    serial: uint64_t
    seed: uint64_t
    shift: cython.int
    unknown: cython.int
    sequence: cython.bint
    names: list[bytes]
    entry_memory: Buffer
    bucket_memory: Buffer
    found_memory: Buffer
    discarded: Buffer
    discarded_steps: Buffer

    def __init__(self, unknown: int, sequence: bool) -> None:
        self.unknown, self.sequence = unknown, sequence
        self.seed = (
            hash(__name__) % 2**63
        )  # Differs by process, so names cannot be made to collide.
        self.names = []
        self.entry_memory, self.found_memory = Buffer(), Buffer()
        self.discarded, self.discarded_steps = Buffer(), Buffer()
        _rehash(self, 4)

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def add(self, name: bytes, steps: cython.bint) -> cython.Py_ssize_t:
        """Returns the position of the new entry."""
        self.names.append(name)
        entry = cython.cast(EntryPtr, claim(self.entry_memory, cython.sizeof(Entry)))
        entry.key, entry.serial = _key(cython.cast(Input, name), len(name), steps), 0
        self.entries = cython.cast(EntryPtr, self.entry_memory.data)
        claim(self.found_memory, 4)
        self.found = cython.cast(Int32s, self.found_memory.data)
        self.count += 1
        if 32 * self.count > self.bucket_memory.size:  # Few collisions, with an eighth in use.
            _rehash(self, 65 - self.shift)
        else:
            _bucket(self, entry.key)[0] = self.count - 1
        return self.count - 1

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def scan(self, record: Span) -> cython.int:
        self.serial += 1
        self.found_count = 0
        field: Field = Field(0, record.data, record.data)
        end: Input = record.data + record.size
        while field.end < end:
            read_field(field.end, end, cython.address(field))
            if field.tag == FIELD_1 or field.tag == FIELD_2:
                _scan_map(self, field.start, field.end, field.tag == FIELD_2)
        return 0


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def _scan_map(scanner: Scanner, at: Input, end: Input, steps: cython.bint) -> cython.int:
    pair: Field = Field(0, at, at)
    while pair.end < end:
        read_field(pair.end, end, cython.address(pair))
        if pair.tag != FIELD_1:
            continue
        if steps and not scanner.sequence:
            _refuse_sequence()
        part: Field = Field(0, pair.start, pair.start)
        name: Field = part
        value: Input = pair.start
        while part.end < pair.end:
            first: cython.bint = part.end == pair.start
            read_field(part.end, pair.end, cython.address(part))
            if part.tag == FIELD_1:
                if not first:  # A later name replaces an earlier one, which must be sound too.
                    _check_name(name.start, name.end)
                name = part
                value = part.end if first else value
        key: Key = _key(name.start, name.end - name.start, steps)
        index: cython.Py_ssize_t = _bucket(scanner, key)[0]
        if index < 0:
            _check_name(name.start, name.end)
            if scanner.unknown == SKIP:
                continue
            index = _meet(scanner, key.data, key.size, steps)
        entry: EntryPtr = scanner.entries + index
        if entry.serial == scanner.serial:
            _discard(scanner, entry)
        else:
            scanner.found[scanner.found_count] = index
            scanner.found_count += 1
        entry.start, entry.end, entry.serial = value, pair.end, scanner.serial
    return 0


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def _check_name(start: Input, end: Input) -> cython.int:
    if not is_utf8(Span(start, end - start)):
        malformed(b"a feature's name is not UTF-8")
    return 0


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def _discard(scanner: Scanner, entry: EntryPtr) -> cython.int:
    """The last entry of a name wins, but the earlier ones must be sound too."""
    kind: cython.int = NO_KIND
    scanner.discarded.size = scanner.discarded_steps.size = 0
    if entry.key.steps:
        unpack_steps(entry.start, entry.end, scanner.discarded, scanner.discarded_steps)
    else:
        unpack_feature(entry.start, entry.end, scanner.discarded, cython.address(kind))
    return 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _key(data: Input, size: cython.Py_ssize_t, steps: cython.bint) -> Key:
    head: uint64_t = 0
    tail: uint64_t = 0
    low: uint32_t = 0
    high: uint32_t = 0
    if size >= 8:
        memcpy(cython.address(head), data, 8)
        memcpy(cython.address(tail), data + size - 8, 8)
    elif size >= 4:
        memcpy(cython.address(low), data, 4)
        memcpy(cython.address(high), data + size - 4, 4)
        head, tail = low, high
    elif size:
        head = data[0] | data[size >> 1] << 8 | data[size - 1] << 16
    return Key(head, tail, size, data, steps)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _mix(state: uint64_t, word: uint64_t) -> uint64_t:
    state = (state ^ word) * MIXER
    return state ^ state >> 32


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _bucket(scanner: Scanner, key: Key) -> Int32s:
    """The bucket that holds the key's position, or else the empty one where it belongs."""
    state: uint64_t = _mix(scanner.seed + key.size, key.head)
    word: uint64_t = 0
    offset: cython.Py_ssize_t
    for offset in range(8, key.size - 8, 8):
        memcpy(cython.address(word), key.data + offset, 8)
        state = _mix(state, word)
    position: uint64_t = _mix(state, key.tail) * MIXER >> scanner.shift
    while scanner.buckets[position] >= 0:
        known: KeyPtr = cython.address(scanner.entries[scanner.buckets[position]].key)
        if (
            known.head == key.head
            and known.tail == key.tail
            and known.size == key.size
            and known.steps == key.steps
            and (key.size <= 16 or memcmp(known.data, key.data, key.size) == 0)
        ):
            break
        position = (position + 1) << scanner.shift >> scanner.shift
    bucket: Int32s = scanner.buckets + position
    return bucket


@cython.cfunc
def _rehash(scanner: Scanner, bits: cython.int) -> None:
    size: cython.Py_ssize_t = cython.cast(cython.Py_ssize_t, 4) << bits
    scanner.bucket_memory = Buffer(size)
    empty: Address = memset(claim(scanner.bucket_memory, size), 255, size)
    scanner.buckets, scanner.shift = cython.cast(Int32s, empty), 64 - bits
    index: cython.Py_ssize_t
    for index in range(scanner.count):
        _bucket(scanner, scanner.entries[index].key)[0] = index


@cython.cfunc
@cython.with_gil
@cython.exceptval(-1, check=False)
def _meet(
    scanner: Scanner, data: Input, size: cython.Py_ssize_t, steps: cython.bint
) -> cython.Py_ssize_t:
    name: bytes = PyBytes_FromStringAndSize(cython.cast(cython.p_char, data), size)
    if scanner.unknown == REFUSE:
        raise ExampleError(
            f"{'feature list' if steps else 'feature'} {name.decode()!r} is not in the schema. "
            "Give a schema that has it, or infer one from all the records"
        )
    return scanner.add(name, steps)


@cython.cfunc
@cython.with_gil
@cython.exceptval(-1, check=False)
def _refuse_sequence() -> cython.int:
    raise ExampleError(
        "expected an Example, found a SequenceExample with feature lists: "
        "read it with SequenceExampleProtoCoder"
    )

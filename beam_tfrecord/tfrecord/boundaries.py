"""Finds record boundaries with no index: at the start of a range, and after damage.

A payload can itself be a TFRecord file, so a sound header alone proves nothing.
"""

from collections.abc import Iterator
from itertools import chain

from crc32c import crc32c

from beam_tfrecord.core import blocks
from beam_tfrecord.core._spans import Spans
from beam_tfrecord.tfrecord._frames import (
    FRAME_BYTES,
    HEADER_BYTES,
    find_header,
    masked,
    scan_frames,
    skip_frames,
    stated_length,
)
from beam_tfrecord.tfrecord.windows import Window

# How far a chain of sound records must run for its first header to be believed.
LOOKAHEAD_BYTES = 4 << 20
# How far past the first header to look for the true end of a record whose header is damaged.
RECOVERY_BYTES = 64 << 20
_STEP_BYTES = 1 << 18
_RUN_BYTES = 1 << 16


def framed_size(records: Spans) -> int:
    return records.nbytes + FRAME_BYTES * len(records)


def first_header(window: Window, start: int, end: int, longest: int) -> int | None:
    """The first record's offset in `[start, end)`, if any. `fooled_at` covers a wrong answer."""
    if start == 0:
        return 0
    found = next(_headers(window, start, end), None)
    if found is None or _chain_break(window, found, longest) is None:
        return found
    return _walk_headers(window, start)


def fooled_at(window: Window, start: int, end: int, longest: int) -> int | None:
    """An offset in `[start, end)`, which lies inside a record, that `first_header` would trust."""
    # Headers on a chain that broke need no second look: they meet the same break sooner.
    doubted: set[int] = set()
    for found in _headers(window, start, end):
        if found not in doubted and _chain_break(window, found, longest) is None:
            return found
        if size := _sound_size(window, found, longest):
            doubted.add(found + size)
        doubted.discard(found)
    return None


def resume_after(window: Window, damaged: int, longest: int) -> int:
    """Where reading resumes after the bad header at `damaged`: a header, or the end."""
    crc, covered = 0, damaged + HEADER_BYTES
    first = None
    for offset, data in _steps(window, damaged + 1):
        last = len(data) < _STEP_BYTES + HEADER_BYTES - 1
        for found in chain(_run_starts(offset, data), [offset + len(data)] if last else []):
            first = found if first is None else first
            if found - 4 >= covered:
                crc, covered = _extend(window, crc, covered, found - 4), found - 4
                stored = int.from_bytes(window.view(covered, 4)[:4], "little")
                # An inner header is also eight bytes and their checksum.
                if stored == masked(crc) and not (
                    found == damaged + 2 * HEADER_BYTES
                    and _sound_size(window, damaged + HEADER_BYTES, longest)
                ):
                    return found
        if first is None and offset > covered:
            crc, covered = _extend(window, crc, covered, offset), offset
            window.release(covered)
        elif first is not None and offset > first + RECOVERY_BYTES:
            break
    # The payload is damaged too. Pass over chains that end where an outer record would.
    position = damaged + 1 if first is None else first
    while (broken := _chain_break(window, position, longest)) is not None and broken > position:
        after = window.view(broken, 4 + HEADER_BYTES)
        if len(after) != 4 and stated_length(after[4:]) is None:
            break
        position = broken + 4
    return position


def _extend(window: Window, crc: int, start: int, end: int) -> int:
    for offset in range(start, end, _STEP_BYTES):
        count = min(_STEP_BYTES, end - offset)
        crc = crc32c(window.view(offset, count, _STEP_BYTES)[:count], crc)
    return crc


def _steps(window: Window, start: int) -> Iterator[tuple[int, bytes | memoryview]]:
    """Pieces that overlap so that each header lies whole in exactly one."""
    size = _STEP_BYTES + HEADER_BYTES - 1
    while True:
        data = window.view(start, size)[:size]
        yield start, data
        if len(data) < size:
            return
        start += _STEP_BYTES


def _headers_in(offset: int, data: bytes | memoryview) -> Iterator[int]:
    at = -1
    while (at := find_header(data, at + 1)) >= 0:
        yield offset + at


def _run_starts(offset: int, data: bytes | memoryview) -> Iterator[int]:
    """Passes over most headers in and behind sound records, where no damaged record can end."""
    at = 0
    while (at := find_header(data, at)) >= 0:
        yield offset + at
        at += framed_size(scan_frames(memoryview(data)[at:], _RUN_BYTES, len(data))) or 1


def _headers(window: Window, start: int, end: int) -> Iterator[int]:
    for offset, data in _steps(window, start):
        yield from _headers_in(offset, data[: end - offset + HEADER_BYTES - 1])
        if offset + _STEP_BYTES >= end:
            return


def _sound_size(window: Window, position: int, longest: int) -> int:
    """The size of the frame at `position`, or 0 unless both of its checksums hold."""
    length = stated_length(window.view(position, HEADER_BYTES))
    if length is None or length > longest:
        return 0
    return framed_size(scan_frames(window.view(position, length + FRAME_BYTES), 1, longest))


def _chain_break(window: Window, position: int, longest: int) -> int | None:
    """Where the records from `position` stop being sound, or None if that is not in sight."""
    horizon = position + LOOKAHEAD_BYTES
    while position < horizon and (head := window.view(position, HEADER_BYTES, _STEP_BYTES)):
        length = stated_length(head)
        if length is None or length > longest:
            return position
        data = window.view(position, length + FRAME_BYTES, blocks.BLOCK_BYTES)
        records = scan_frames(data, horizon - position, longest)
        if not records:
            return position
        position += framed_size(records)
    return None


def _walk_headers(window: Window, target: int) -> int:
    """Follows lengths from the file's start to the first header at or after `target`.

    A bad header ends the walk early, so that reading from the result reports it.
    """
    position = 0
    while position < target:
        data = window.view(position, HEADER_BYTES, blocks.BLOCK_BYTES)
        step = skip_frames(data, target - position)
        if not step:
            break
        position += step
    return position

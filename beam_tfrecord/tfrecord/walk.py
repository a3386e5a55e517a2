"""Reads the frames of a window into blocks, and says what is wrong where that fails."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from crc32c import crc32c

from beam_tfrecord.core import blocks
from beam_tfrecord.core._spans import Spans, join_spans
from beam_tfrecord.core.ranges import ByteRange
from beam_tfrecord.tfrecord._frames import (
    FRAME_BYTES,
    HEADER_BYTES,
    masked,
    scan_frames,
    stated_length,
)
from beam_tfrecord.tfrecord.boundaries import framed_size, resume_after
from beam_tfrecord.tfrecord.windows import Window

# Read past a block's planned end, so that its last record seldom needs a read of its own.
_SLACK_BYTES = 1 << 14


class Run(NamedTuple):
    """Sound records in the window's bytes `[start, end)`."""

    start: int
    end: int
    records: Spans


class Fault(NamedTuple):
    """What is wrong with the frame at `start`. `end` is None where its length is unknown."""

    start: int
    end: int | None
    cause: str


def walk(
    window: Window, position: int, owned: ByteRange, longest: int, may_resume: Callable[[], bool]
) -> Iterator[Run | Fault]:
    """Yields what the owned headers from `position` on lead to. A fault ends it, or is skipped."""
    while (limit := owned.claim(position)) > position:
        window.release(position)
        run = _sound_run(window, position, min(limit, position + blocks.BLOCK_BYTES), longest)
        if run.records:
            yield run
            position = run.end
            continue
        fault = diagnose(window, position, longest)
        if fault is None:
            break
        if not may_resume():
            yield fault
            break
        end = fault.end or resume_after(window, position, longest)
        yield fault._replace(end=end)
        position = end


def _sound_run(window: Window, start: int, limit: int, longest: int) -> Run:
    parts, position, need = [], start, FRAME_BYTES
    while position < limit:
        data = window.view(position, need, limit - position + _SLACK_BYTES)
        records = scan_frames(data, limit - position, longest)
        if records:
            parts.append(records)
            position += framed_size(records)
            need = FRAME_BYTES
            continue
        length = stated_length(data)
        if length is None or length > longest or length + FRAME_BYTES <= need:
            break
        need = length + FRAME_BYTES
        if parts and length > blocks.BLOCK_BYTES:  # It gets a block of its own.
            break
    return Run(start, position, parts[0] if len(parts) == 1 else join_spans(parts))


def diagnose_header(window: Window, position: int, longest: int) -> Fault | None:
    """None for a sound header, and at the end of the data."""
    head = window.view(position, HEADER_BYTES)[:HEADER_BYTES]
    if not head:
        return None
    if len(head) < HEADER_BYTES:
        cause = f"Fewer than 12 bytes remain for a record's header ({len(head)}): it is truncated"
        return Fault(position, position + len(head), cause)
    length = stated_length(head)
    if length is None:
        cause = _mismatch("length", head[:8], head[8:])
        if position == 0:
            cause = f"it is not a TFRecord file, or it is damaged. {cause}"
        return Fault(position, None, cause)
    if length > longest:
        cause = f"the record claims {length} bytes, above max_record_bytes ({longest})"
        return Fault(position, position + length + FRAME_BYTES, cause)
    return None


def diagnose(window: Window, position: int, longest: int) -> Fault | None:
    """Why no record could be read at `position`, or None at the end of the data."""
    length = stated_length(window.view(position, HEADER_BYTES))
    if length is None or length > longest:
        return diagnose_header(window, position, longest)
    size = length + FRAME_BYTES
    frame = memoryview(window.view(position, size))[:size]
    if len(frame) < size:
        cause = f"Fewer than {size} bytes remain for the record ({len(frame)}): it is truncated"
        return Fault(position, position + len(frame), cause)
    return Fault(position, position + size, _mismatch("data", frame[HEADER_BYTES:-4], frame[-4:]))


def _mismatch(part: str, data: bytes | memoryview, checksum: bytes | memoryview) -> str:
    stored, computed = int.from_bytes(checksum, "little"), masked(crc32c(data))
    return f"Mismatch of {part} mask: checksum {stored:#010x} is stored, {computed:#010x} computed"

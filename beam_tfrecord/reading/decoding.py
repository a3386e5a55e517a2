"""Decodes a block's records, and names the file and offset of any that the coder rejects."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import TYPE_CHECKING, Any, TypeVar

from beam_tfrecord.core._spans import Spans
from beam_tfrecord.core.blocks import BLOCK_BYTES, Block
from beam_tfrecord.core.errors import Damage, OnDamage
from beam_tfrecord.example.errors import ExampleError

if TYPE_CHECKING:
    import pyarrow as pa

    from beam_tfrecord.example.coder import ProtoCoder

T = TypeVar("T")

# Absent features take memory too, so short records of a wide schema are decoded in several runs.
_VALUES_PER_RUN = 1 << 20


def decode_values(coder: Any, block: Block, on_damage: OnDamage | None = None) -> Iterable[Any]:
    """One value for each record, from any object with a `decode` method."""
    if decode := getattr(coder, "decode_rows", None):
        return chain.from_iterable(
            part for run in _runs(coder, block) for part in _decode(decode, block, run, on_damage)
        )
    values = []
    for index, record in enumerate(block.records):
        try:
            values.append(coder.decode(record))
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            if on_damage is None:
                raise ValueError(f"{place_of(block, index)}: the coder raised {cause}") from error
            on_damage(Damage(block.path, *block.extent(index), cause, record))
    return values


def table_bytes(coder: "ProtoCoder") -> int:
    """How many bytes of records make a table. Each column has a fixed cost, which rows share."""
    return min(max(BLOCK_BYTES, 3000 * len(coder.schema.columns)), 16 * BLOCK_BYTES)


def decode_tables(
    coder: "ProtoCoder", block: Block, on_damage: OnDamage | None = None
) -> Iterator["pa.Table"]:
    """Usually one table. Each is bounded in bytes, and holds a record or more."""
    import pyarrow as pa

    for run in _runs(coder, block):
        if batches := list(_decode(coder.decode_batch, block, run, on_damage)):
            yield pa.Table.from_batches(batches)


def _runs(coder: "ProtoCoder", block: Block) -> Iterator[range]:
    step = max(_VALUES_PER_RUN // max(coder.schema.least_values, 1), 1)
    return (range(len(block))[start : start + step] for start in range(0, len(block), step))


def _decode(
    decode: Callable[[Spans], T], block: Block, run: range, on_damage: OnDamage | None
) -> Iterator[T]:
    """Decodes the whole run at once, or else the parts between its rejected records."""

    def attempt(start: int, stop: int) -> T:
        whole = stop - start == len(block)
        return decode(block.records if whole else block.records.take(range(start, stop)))

    def reject(index: int, error: ExampleError) -> None:
        if on_damage is None:
            raise ExampleError(f"{place_of(block, index)}: {error.cause}") from None
        on_damage(Damage(block.path, *block.extent(index), error.cause, block.records[index]))

    return around_rejects(attempt, reject, run.start, run.stop)


def place_of(block: Block, index: int) -> str:
    offset, length = block.extent(index)
    if (offset, length) == (block.offset, block.length) and len(block) > 1:
        return f"{block.path}, record {index} of the block at byte {offset}"
    return f"{block.path}, byte {offset}"


def around_rejects(
    attempt: Callable[[int, int], T],
    reject: Callable[[int, ExampleError], None],
    start: int,
    stop: int,
) -> Iterator[T]:
    """Applies `attempt` to runs that cover `[start, stop)`, leaving out the items that fail."""
    if start == stop:
        return
    try:
        yield attempt(start, stop)
        return
    except ExampleError as error:
        if error.index is None:
            raise
        bad, failure = start + error.index, error
    yield from around_rejects(attempt, reject, start, bad)
    reject(bad, failure)
    # Halving keeps the cost near linear where many items fail.
    middle = (bad + 1 + stop) // 2
    yield from around_rejects(attempt, reject, bad + 1, middle)
    yield from around_rejects(attempt, reject, middle, stop)

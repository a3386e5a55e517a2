"""Turns blocks of serialized keys and values into Python pairs or Arrow tables."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from beam_tfrecord.core._spans import Spans
from beam_tfrecord.core.errors import CorruptFileError, Damage, OnDamage
from beam_tfrecord.sequencefile._strings import Serialized
from beam_tfrecord.sequencefile._writable import Writable, decode_column, decode_pairs
from beam_tfrecord.sequencefile.writables import Decoder, Registry, UnknownClassError

if TYPE_CHECKING:
    import pyarrow as pa

    from beam_tfrecord.sequencefile.blocks import SequenceBlock

Pair = tuple[Any, Any]

# This many pairs are made, used and freed within the processor's cache.
_RUN_PAIRS = 256


class PairDecoder:
    """Decodes the blocks of any file, by the classes in its header. Threads may share it.

    With `raw`, keys and values stay serialized. A record that does not decode raises
    CorruptFileError, or goes to `on_damage` with its serialized key and value, joined, as
    `record`. A header that names an unknown class is a ValueError in both cases.
    """

    def __init__(
        self,
        *,
        raw: bool = False,
        text: str = "str",
        writables: Mapping[str, Decoder] | None = None,
    ) -> None:
        self._registry = Registry(text, writables)
        if raw and writables:
            raise ValueError("raw=True decodes nothing, so it cannot be combined with writables")
        self.raw, self.text, self.writables = raw, text, dict(writables or {})
        self._latest: tuple[Any, Any] = (None, None)  # A header, and its classes.

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(PairDecoder, raw=self.raw, text=self.text, writables=self.writables), ()

    def pairs(self, block: SequenceBlock, on_damage: OnDamage | None = None) -> list[Pair]:
        return self._sift(block, on_damage)[0]

    def runs(self, block: SequenceBlock, start: int = 0) -> Iterator[list[Pair]]:
        """The pairs from `start` on, in short lists. An error follows the pairs before it."""
        classes = self._classes(block)
        for first in range(start, len(block), _RUN_PAIRS):
            pairs, error = self._decode(classes, block, first, first + _RUN_PAIRS)
            yield pairs
            if error:
                raise error

    def table(self, block: SequenceBlock, on_damage: OnDamage | None = None) -> pa.Table:
        """The columns `key` and `value`."""
        classes = self._classes(block)
        try:
            return self._table(classes, block.keys, block.records)
        except Exception:  # Only decoding record by record tells which of them fail, and why.
            damaged = self._sift(block, on_damage)[1]
        sound = [index for index in range(len(block)) if index not in damaged]
        try:
            return self._table(classes, block.keys.take(sound), block.records.take(sound))
        except (TypeError, ValueError, OverflowError) as error:
            raise ValueError(f"{block.path}: decoded values have no Arrow type: {error}") from error

    def _table(self, classes: tuple[Writable, Writable], keys: Spans, values: Spans) -> pa.Table:
        import pyarrow as pa

        resolve = self._registry.resolve
        arrays = [
            decode_column(classes[0], keys, resolve),
            decode_column(classes[1], values, resolve),
        ]
        return pa.Table.from_arrays(arrays, ["key", "value"])

    def _decode(
        self, classes: tuple[Writable, Writable], block: SequenceBlock, start: int, stop: int
    ) -> tuple[list[Pair], CorruptFileError | None]:
        """The pairs up to the first that does not decode, and that one's error."""
        pairs, side, failure = decode_pairs(
            *classes, block.keys, block.records, start, stop, self._registry.resolve
        )
        if failure is None:
            return pairs, None
        name = block.header.key_class if side == "key" else block.header.value_class
        cause = f"the {side} does not decode as {name}: {_explain(failure)}"
        error = CorruptFileError(block.path, block.extent(start + len(pairs))[0], cause)
        error.__cause__ = failure
        return pairs, error

    def _sift(
        self, block: SequenceBlock, on_damage: OnDamage | None
    ) -> tuple[list[Pair], set[int]]:
        """The sound pairs, and the indices of the others."""
        classes = self._classes(block)
        pairs, error = self._decode(classes, block, 0, len(block))
        damaged: set[int] = set()
        while error:
            if on_damage is None:
                raise error
            index = len(pairs) + len(damaged)
            damaged.add(index)
            record = block.keys[index] + block.records[index]
            on_damage(Damage(block.path, *block.extent(index), error.cause, record))
            more, error = self._decode(classes, block, index + 1, len(block))
            pairs += more
        return pairs, damaged

    def _classes(self, block: SequenceBlock) -> tuple[Writable, Writable]:
        header, classes = self._latest
        if header is not block.header:
            header, resolve = block.header, self._registry.resolve
            try:
                names = header.key_class, header.value_class
                classes = tuple(Serialized() if self.raw else resolve(name) for name in names)
            except UnknownClassError as error:
                raise UnknownClassError(f"{block.path}: {error}") from None
            self._latest = header, classes
        return classes[0], classes[1]


def _explain(error: Exception) -> str:
    if isinstance(error, UnicodeDecodeError):
        return f'its text is not valid UTF-8 ({error.reason}). Read it with text="bytes"'
    return str(error) if isinstance(error, ValueError) else f"{type(error).__name__}: {error}"

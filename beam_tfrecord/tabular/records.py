"""What counts as the record of a SequenceFile's pair."""

import dataclasses
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from beam_tfrecord.core._spans import Spans, join_spans, spans_between
from beam_tfrecord.core.blocks import Block
from beam_tfrecord.core.errors import Damage, OnDamage
from beam_tfrecord.example.errors import ExampleError
from beam_tfrecord.example.features import is_example
from beam_tfrecord.reading.decoding import around_rejects
from beam_tfrecord.sequencefile.blocks import SequenceBlock
from beam_tfrecord.sequencefile.decoding import PairDecoder

_NULL = "org.apache.hadoop.io.NullWritable"
_BYTE_STRINGS = ("Text", "BytesWritable", "ImmutableBytesWritable")
_FIRST_PAYLOADS = 16


@dataclasses.dataclass(frozen=True)
class RecordView:
    """Gives the serialized records of a block of either format. TFRecord's pass as they are.

    `records` is "key", "value", or "pair" for an Example of both without a Null side. None is
    "pair", but refuses a file that starts with Examples. `raw` and `writables` are as in
    `SequenceFileReader`, and `types` as in `TabularFiles`.
    """

    records: str | None = None
    raw: bool = False
    types: Mapping[str, str] = dataclasses.field(default_factory=dict)
    writables: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    @cached_property
    def _decoder(self) -> PairDecoder:
        # An Example's bytes need not be UTF-8.
        return PairDecoder(raw=self.raw, text="bytes", writables=self.writables)

    def __post_init__(self) -> None:
        if self.records not in (None, "key", "value", "pair"):
            raise ValueError(f'records must be "key", "value" or "pair", not {self.records!r}')

    def __call__(self, block: Block, on_damage: OnDamage | None = None) -> Spans:
        if not isinstance(block, SequenceBlock):
            return block.records
        if self.records in ("key", "value"):
            return self._payloads(block, self.records, on_damage)
        is_first = block.ordinal == 0 and block.sync_point <= block.header.length
        if self.records is None and is_first and (side := self.example_side(block)):
            raise ValueError(
                f"the {side}s of {block.path} are Examples already. Pass --records {side} to "
                "take them as they are, or --records pair to wrap each pair in a new Example"
            )
        return self._pairs(block, on_damage)

    @staticmethod
    def example_side(block: Block) -> str | None:
        """The side of a SequenceFile's block whose first payloads are all Examples, if any."""
        if isinstance(block, SequenceBlock):
            for side in ("value", "key"):
                if _class_of(block, side).rpartition(".")[2] in _BYTE_STRINGS:
                    first = _one_side(block, side, min(len(block), _FIRST_PAYLOADS))
                    pairs = RecordView()._decoder.pairs(first, lambda damage: None)
                    if pairs and all(is_example(payload) for _, payload in pairs):
                        return side
        return None

    def _payloads(self, block: SequenceBlock, side: str, on_damage: OnDamage | None) -> Spans:
        from beam_tfrecord.tabular.cells import is_text, spans_of_text

        table = self._decoder.table(_one_side(block, side, len(block)), on_damage)
        if not is_text(table["value"].type):
            raise ValueError(
                f"the {side}s of {block.path} are {_class_of(block, side)}, not bytes or text. "
                "Pass --records pair, or --raw for their serialized bytes"
            )
        return spans_of_text(table["value"].combine_chunks())

    def _pairs(self, block: SequenceBlock, on_damage: OnDamage | None) -> Spans:
        table = self._decoder.table(block, on_damage)
        sides = [side for side in ("key", "value") if _class_of(block, side) != _NULL]
        try:
            coder = _coder(table.select(sides).schema, self.types)
        except ValueError as error:
            raise ValueError(f"{block.path}: {error}. --raw takes the serialized bytes") from None

        def encode(start: int, stop: int) -> Spans:
            spans: Spans = coder.encode_spans(table.slice(start, stop - start))
            return spans

        def reject(index: int, error: ExampleError) -> None:
            whole = len(table) == len(block)
            offset, length = block.extent(index) if whole else (block.offset, block.length)
            if on_damage is None:
                raise ValueError(f"{block.path}, byte {offset}: {error.cause}")
            pair = ascii(table.slice(index, 1).to_pylist()[0]).encode()
            on_damage(Damage(block.path, offset, length, error.cause, pair))

        runs = list(around_rejects(encode, reject, 0, len(table)))
        return runs[0] if len(runs) == 1 else join_spans(runs)


def _class_of(block: SequenceBlock, side: str) -> str:
    return block.header.key_class if side == "key" else block.header.value_class


def _one_side(block: SequenceBlock, side: str, count: int) -> SequenceBlock:
    """That side as the values of Null keys, as the other side's class may be unknown."""
    spans = block.keys if side == "key" else block.records
    return dataclasses.replace(
        block,
        header=dataclasses.replace(
            block.header, key_class=_NULL, value_class=_class_of(block, side)
        ),
        keys=spans_between(b"", bytes(8 * count + 8)),
        records=spans if count == len(spans) else spans.take(range(count)),
    )


def _coder(schema: Any, types: Mapping[str, str]) -> Any:
    # Imported here, so that a look at a TFRecord file does not load pyarrow.
    from beam_tfrecord.example.coder import coder_for
    from beam_tfrecord.tabular.types import with_types

    return coder_for(with_types(schema, types))

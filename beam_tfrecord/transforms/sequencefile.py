"""Transforms that read and write Hadoop SequenceFiles, as `(key, value)` pairs."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Unpack

import pyarrow as pa
from apache_beam import typehints

import beam_tfrecord.transforms.arrow  # noqa: F401
from beam_tfrecord.core.errors import Damage, OnDamage
from beam_tfrecord.sequencefile.blocks import SequenceBlock
from beam_tfrecord.sequencefile.decoding import PairDecoder
from beam_tfrecord.sequencefile.writables import CustomClass
from beam_tfrecord.sequencefile.writer import SequenceFormat
from beam_tfrecord.transforms.packing import Pack, PackElements, Packing
from beam_tfrecord.transforms.sink import ShardCounts, Write, WriteOptions
from beam_tfrecord.transforms.source import FileSet, Read, ReadOptions


class _ReadPairs(Read):
    def __init__(
        self,
        files: FileSet | None,
        *,
        raw: bool = False,
        text: str = "str",
        writables: Mapping[str, Any] | None = None,
        key_coder: Any = None,
        value_coder: Any = None,
        with_filename: bool = False,
        **options: Unpack[ReadOptions],
    ) -> None:
        decoder = PairDecoder(raw=raw, text=text, writables=writables)
        decode = _Pairs(decoder, key_coder, value_coder)
        pair = typehints.Tuple[Any, getattr(value_coder, "row_type", None) or Any]
        super().__init__(
            files, "sequencefile", None, decode, pair, with_filename=with_filename, **options
        )


class ReadFromSequenceFile(_ReadPairs):
    """Emits `(key, value)` pairs. Files are split at their sync markers.

    Keywords: `raw`, `text` and `writables` as for `SequenceFileReader`; `key_coder` and
    `value_coder`, whose `decode` gets what the Writable holds; and those of `ReadFromTFRecord`.
    """

    def __init__(self, file_pattern: Any, *, validate: bool = True, **keywords: Any) -> None:
        super().__init__(FileSet(file_pattern, validate), **keywords)


class ReadAllFromSequenceFile(_ReadPairs):
    """`ReadFromSequenceFile` for a PCollection of patterns, which may match nothing."""

    def __init__(self, **keywords: Any) -> None:
        super().__init__(None, **keywords)


class ReadFromSequenceFileBatched(Read):
    """Emits `pyarrow.Table`s with the columns `key` and `value`."""

    def __init__(
        self,
        file_pattern: Any,
        *,
        raw: bool = False,
        text: str = "str",
        writables: Mapping[str, Any] | None = None,
        validate: bool = True,
        with_filename: bool = False,
        **options: Unpack[ReadOptions],
    ) -> None:
        decode = partial(_as_table, PairDecoder(raw=raw, text=text, writables=writables))
        files = FileSet(file_pattern, validate)
        super().__init__(
            files, "sequencefile", None, decode, pa.Table, with_filename=with_filename, **options
        )


class WriteToSequenceFile(Write):
    """Writes `(key, value)` pairs, and emits the final paths. It shards as `WriteToTFRecord`."""

    def __init__(
        self,
        file_path_prefix: Any,
        key_class: str | CustomClass,
        value_class: str | CustomClass,
        *,
        compression: str = "block",
        codec: str = "default",
        metadata: Mapping[str, str] | None = None,
        file_name_suffix: Any = "",
        num_shards: ShardCounts = 0,
        shard_name_template: str | None = None,
        triggering_frequency: float | None = None,
        **sharding: Unpack[WriteOptions],
    ) -> None:
        self._format = SequenceFormat(
            key_class, value_class, compression=compression, codec=codec, metadata=metadata
        )
        super().__init__(
            file_path_prefix,
            self._format,
            file_name_suffix,
            num_shards,
            shard_name_template,
            triggering_frequency,
            **sharding,
        )

    def pack(self, packing: Packing, *, bounded: bool) -> Pack:
        file_format = self._format
        return PackElements(packing, lambda: file_format.encode_into)


@dataclass(frozen=True)
class _Pairs:
    decoder: PairDecoder
    key_coder: Any
    value_coder: Any

    def __call__(self, block: SequenceBlock, on_damage: OnDamage | None) -> list[Any]:
        pairs = self.decoder.pairs(block, on_damage)
        if self.key_coder is None and self.value_coder is None:
            return pairs
        decoded = []
        for index, pair in enumerate(pairs):
            sides = []
            for coder, side in zip((self.key_coder, self.value_coder), pair, strict=True):
                try:
                    sides.append(side if coder is None else coder.decode(side))
                except Exception as error:
                    cause = f"{type(error).__name__}: {error}"
                    if on_damage is None:
                        place = f"{block.path}, record {index} of the block at byte {block.offset}"
                        raise ValueError(f"{place}: the coder raised {cause}") from error
                    record = side if isinstance(side, bytes) else str(side).encode()
                    on_damage(Damage(block.path, block.offset, block.length, cause, record))
                    break
            else:
                decoded.append(tuple(sides))
        return decoded


def _as_table(
    decoder: PairDecoder, block: SequenceBlock, on_damage: OnDamage | None
) -> list[pa.Table]:
    table = decoder.table(block, on_damage)
    return [table] if table.num_rows else []

"""Moves serialized records between formats, with no Python object for each.

They travel as `pyarrow.Table`s with one binary column, `record`.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any, Unpack

import apache_beam as beam
import pyarrow as pa
from apache_beam.io.filesystems import FileSystems

import beam_tfrecord.transforms.arrow  # noqa: F401
from beam_tfrecord.core._spans import Spans
from beam_tfrecord.core.blocks import Block
from beam_tfrecord.core.errors import Damage, OnDamage
from beam_tfrecord.core.patterns import FileInfo
from beam_tfrecord.example.coder import coder_for
from beam_tfrecord.tabular.cells import spans_of_text
from beam_tfrecord.tabular.files import TabularFiles
from beam_tfrecord.tabular.records import RecordView
from beam_tfrecord.tabular.rows import Piece
from beam_tfrecord.tabular.writers import TableFormat
from beam_tfrecord.tfrecord._frames import frame_all
from beam_tfrecord.transforms.common import count, once
from beam_tfrecord.transforms.packing import Pack, Packing, PackTables
from beam_tfrecord.transforms.sink import ShardCounts, Write, WriteOptions
from beam_tfrecord.transforms.source import FileSet, Read, ReadOptions
from beam_tfrecord.transforms.tfrecord import WriteToTFRecord


class ReadRecords(Read):
    """Emits the records of TFRecord files and SequenceFiles, which may be mixed.

    `view` says what the record of a SequenceFile's pair is.
    """

    def __init__(
        self, file_pattern: Any, view: RecordView | None = None, **options: Unpack[ReadOptions]
    ) -> None:
        decode = partial(_viewed, view or RecordView())
        super().__init__(FileSet(file_pattern, True), None, "auto", decode, pa.Table, **options)


class ReadTabular(beam.PTransform):
    """Emits each row of Parquet, CSV or JSON Lines files as a serialized Example.

    Where the files were opened with `dead_letters`, the output is `(records, damage)`.
    """

    def __init__(self, files: TabularFiles) -> None:
        super().__init__()
        self._files = files

    def expand(self, start: Any) -> Any:
        files = self._files
        listed = files.files
        read = beam.FlatMap(_read_piece, files).with_output_types(pa.Table)
        outputs = (
            start
            | once("List", lambda: listed)
            | "SpreadFiles" >> beam.Reshuffle()
            | "Cut" >> beam.FlatMap(_cut, files)
            | "SpreadPieces" >> beam.Reshuffle()
            | "Read"
            >> (read.with_outputs("damage", main="records") if files.dead_letters else read)
        )
        if not files.dead_letters:
            return outputs
        outputs.records.element_type, outputs.damage.element_type = pa.Table, Damage
        return outputs.records, outputs.damage


class WriteRecords(WriteToTFRecord):
    """`WriteToTFRecord` for what `ReadRecords` and `ReadTabular` emit. It takes no coder."""

    def __init__(self, file_path_prefix: Any, **keywords: Any) -> None:
        if keywords.get("destination") is not None or "coder" in keywords:
            raise TypeError("WriteRecords takes neither coder nor destination")
        super().__init__(file_path_prefix, **keywords)

    def pack(self, packing: Packing, *, bounded: bool) -> Pack:
        return _PackRecords(packing)


class ExportExamples(Write):
    """Writes tables of decoded Examples as "parquet" or "jsonl", with TFRecord's safe commit.

    Rows pass through the sink as Examples of `schema`, so doubles are rounded, and
    `max_bytes_per_shard` counts those Examples' bytes.
    """

    def __init__(
        self,
        file_path_prefix: Any,
        schema: Any,
        file_format: str,
        *,
        compression: str | None = None,
        level: int | None = None,
        file_name_suffix: Any = "",
        num_shards: ShardCounts = 0,
        shard_name_template: str | None = None,
        **sharding: Unpack[WriteOptions],
    ) -> None:
        self._coder = coder_for(schema)
        super().__init__(
            file_path_prefix,
            TableFormat(file_format, self._coder, compression, level),
            file_name_suffix,
            num_shards,
            shard_name_template,
            None,
            **sharding,
        )

    def pack(self, packing: Packing, *, bounded: bool) -> Pack:
        return PackTables(packing, self._coder)


class _PackRecords(Pack):
    def start_bundle(self) -> None:
        self._begin(None)

    def process(self, table: pa.Table) -> Iterator[Any]:
        for records in table["record"].cast(pa.large_binary()).chunks:
            if records.null_count:
                raise ValueError("the column 'record' holds a null")
            if self._packer.extend(frame_all(spans_of_text(records))):
                yield from self._chunks()


def _as_table(records: Spans) -> pa.Table:
    return pa.Table.from_arrays([records.to_arrow()], ["record"])


def _viewed(view: RecordView, block: Block, on_damage: OnDamage | None) -> list[pa.Table]:
    records = view(block, on_damage)
    return [_as_table(records)] if records else []


def _cut(file: FileInfo, files: TabularFiles) -> Iterator[Piece]:
    FileSystems.report_source_lineage(file.path)
    yield from files.pieces(file)


def _read_piece(piece: Piece, files: TabularFiles) -> Iterator[Any]:
    damage: list[Damage] = []

    def drained() -> list[Any]:
        count("skipped_ranges", len(damage))
        tagged = [beam.pvalue.TaggedOutput("damage", one) for one in damage]
        damage.clear()
        return tagged

    for records in files.examples(piece, damage.append if files.dead_letters else None):
        count("records_read", len(records))
        yield _as_table(records)
        yield from drained()
    yield from drained()

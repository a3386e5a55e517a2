"""Transforms that read and write TFRecord files.

The arguments before `*` are those of `apache_beam.io.tfrecordio`.
"""

import copy
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from typing import Any, BinaryIO, Unpack

import apache_beam as beam
import pyarrow as pa
from apache_beam.coders import BytesCoder

import beam_tfrecord.transforms.arrow  # noqa: F401
from beam_tfrecord.batching.features import NOTE_KEY, note_of
from beam_tfrecord.core.blocks import Block
from beam_tfrecord.core.errors import OnDamage
from beam_tfrecord.example.coder import ProtoCoder, coder_for
from beam_tfrecord.example.schema import as_schema
from beam_tfrecord.reading.blocks import BlockReader
from beam_tfrecord.reading.decoding import decode_tables, decode_values, table_bytes
from beam_tfrecord.tfrecord._frames import Framer, append_frame
from beam_tfrecord.tfrecord.options import AnyOptions, TFRecordOptions, settle
from beam_tfrecord.tfrecord.writer import FrameWriter
from beam_tfrecord.transforms.common import is_known, once, value_of
from beam_tfrecord.transforms.packing import Pack, PackElements, Packing, PackTables
from beam_tfrecord.transforms.sampling import sampled_schema
from beam_tfrecord.transforms.sink import ShardCounts, Write, WriteOptions
from beam_tfrecord.transforms.source import Decode, FileSet, Read, ReadOptions

_BYTES = BytesCoder()
_note_of = lru_cache(16)(note_of)


class ReadFromTFRecord(Read):
    """Emits `coder.decode(record)` for each record, or `(path, value)` with `with_filename`.

    Plain files and gzip files written by this package are split between workers. With "auto",
    the content decides the compression. Damage raises `CorruptFileError`.
    """

    def __init__(
        self,
        file_pattern: Any,
        coder: Any = _BYTES,
        compression_type: AnyOptions = "auto",
        validate: bool = True,
        *,
        with_filename: bool = False,
        **options: Unpack[ReadOptions],
    ) -> None:
        files = FileSet(file_pattern, validate)
        super().__init__(
            files,
            "tfrecord",
            compression_type,
            *_as_values(coder),
            with_filename=with_filename,
            **options,
        )


class ReadAllFromTFRecord(Read):
    """`ReadFromTFRecord` for a PCollection of patterns, which may match nothing."""

    def __init__(
        self,
        coder: Any = _BYTES,
        compression_type: AnyOptions = "auto",
        with_filename: bool = False,
        **options: Unpack[ReadOptions],
    ) -> None:
        super().__init__(
            None,
            "tfrecord",
            compression_type,
            *_as_values(coder),
            with_filename=with_filename,
            **options,
        )


class _ReadTables(Read):
    def __init__(
        self,
        files: FileSet | None,
        schema: Any,
        columns: Sequence[str] | None,
        strict: bool,
        compression_type: AnyOptions,
        with_filename: bool,
        options: ReadOptions,
    ) -> None:
        super().__init__(
            files,
            "tfrecord",
            compression_type,
            _as_tables,
            pa.Table,
            with_filename=with_filename,
            **options,
        )
        if strict and columns is not None:
            raise ValueError("strict=True refuses other features, and columns= skips them")
        self._columns = columns
        self._coder = None if files and schema is None else _table_coder(schema, columns, strict)

    def step_arguments(self, pipeline: beam.Pipeline) -> tuple[Any, list[Any]]:
        if self._coder is not None:
            return table_bytes(self._coder), [self._coder]
        infer = partial(_infer_coder, self._files, self._reader, self._columns, self._dead_letters)
        coders = pipeline | once("InferSchema", infer)
        sizes = coders | "TableBytes" >> beam.Map(table_bytes)
        return beam.pvalue.AsSingleton(sizes), [beam.pvalue.AsSingleton(coders)]


class ReadFromTFRecordBatched(_ReadTables):
    """Emits Examples as `pyarrow.Table`s, each from about 1 MiB of records, or more if very wide.

    With no schema it infers one from a sample, and a record that does not fit is an error.
    With `strict`, so is a feature outside a given schema.
    """

    def __init__(
        self,
        file_pattern: Any,
        schema: Any = None,
        *,
        columns: Sequence[str] | None = None,
        strict: bool = False,
        compression_type: AnyOptions = "auto",
        validate: bool = True,
        with_filename: bool = False,
        **options: Unpack[ReadOptions],
    ) -> None:
        files = FileSet(file_pattern, validate)
        super().__init__(files, schema, columns, strict, compression_type, with_filename, options)


class ReadAllFromTFRecordBatched(_ReadTables):
    """`ReadFromTFRecordBatched` for a PCollection of patterns."""

    def __init__(
        self,
        schema: Any,
        *,
        columns: Sequence[str] | None = None,
        strict: bool = False,
        compression_type: AnyOptions = "auto",
        with_filename: bool = False,
        **options: Unpack[ReadOptions],
    ) -> None:
        super().__init__(None, schema, columns, strict, compression_type, with_filename, options)


class WriteToTFRecord(Write):
    """Writes `coder.encode(element)` for each element, and emits the final paths.

    With "auto" and no type in `options`, the suffix decides the compression. A rerun replaces
    the earlier output of the same name.
    """

    def __init__(
        self,
        file_path_prefix: Any,
        coder: Any = _BYTES,
        file_name_suffix: Any = "",
        num_shards: ShardCounts = 0,
        shard_name_template: str | None = None,
        compression_type: AnyOptions = "auto",
        triggering_frequency: float | None = None,
        *,
        options: AnyOptions = None,
        **sharding: Unpack[WriteOptions],
    ) -> None:
        file_format = _Format(options, compression_type, file_path_prefix, file_name_suffix)
        super().__init__(
            file_path_prefix,
            file_format,
            file_name_suffix,
            num_shards,
            shard_name_template,
            triggering_frequency,
            **sharding,
        )
        self._coder = coder

    def pack(self, packing: Packing, *, bounded: bool) -> Pack:
        coder = _checked(self._coder, "encode")
        is_bytes = type(coder) is BytesCoder
        return PackElements(packing, lambda: append_frame if is_bytes else Framer(coder))


class WriteToTFRecordBatched(WriteToTFRecord):
    """Writes each row of `pyarrow.Table`s or `RecordBatch`es as an Example.

    With no schema the tables' own serves, and the write fails if they differ. `destination` names
    a column. The other arguments are those of `WriteToTFRecord`.
    """

    def __init__(
        self, file_path_prefix: Any, schema: Any = None, *arguments: Any, **keywords: Any
    ) -> None:
        coder = None if schema is None else coder_for(schema)
        super().__init__(file_path_prefix, coder, *arguments, **keywords)

    def pack(self, packing: Packing, *, bounded: bool) -> Pack:
        if self._coder is None and not bounded:
            raise ValueError("unbounded input needs schema=, as its tables cannot all be compared")
        return PackTables(packing, self._coder)


class _Format:
    """Settles the options when the name, which may come from ValueProviders, is known."""

    def __init__(self, options: AnyOptions, compression_type: AnyOptions, *name: Any) -> None:
        self._settle = partial(settle, copy.copy(options), copy.copy(compression_type))
        self._name = name
        self._shown = repr(self._options() if all(map(is_known, name)) else self._settle(""))

    def open(self, file: BinaryIO) -> FrameWriter:
        return FrameWriter(file, self._options())

    def __str__(self) -> str:
        return self._shown

    def _options(self) -> TFRecordOptions:
        return self._settle("".join(str(value_of(part)) for part in self._name))


def _checked(coder: Any, method: str) -> Any:
    if isinstance(coder, str) or not hasattr(coder, method):
        raise TypeError(
            f"coder must have a method {method}. For a schema, pass ExampleProtoCoder(schema)"
        )
    return coder


def _as_values(coder: Any) -> tuple[Decode, Any]:
    """How to decode a block, and the type of the elements."""
    if type(coder) is BytesCoder:
        return lambda block, on_damage: block.records, bytes
    decode = partial(decode_values, _checked(coder, "decode"))
    return decode, getattr(coder, "row_type", None) or Any


def _as_tables(block: Block, on_damage: OnDamage | None, coder: ProtoCoder) -> Iterator[pa.Table]:
    for table in decode_tables(coder, block, on_damage):
        if (note := _note_of(coder.schema)) != b"{}":  # For batching to assemble sparse features.
            table = table.replace_schema_metadata({**(table.schema.metadata or {}), NOTE_KEY: note})
        yield table


def _table_coder(schema: Any, columns: Sequence[str] | None, strict: bool) -> ProtoCoder:
    return coder_for(
        schema if columns is None else as_schema(schema).select(columns), strict=strict
    )


def _infer_coder(
    files: Any, reader: BlockReader, columns: Sequence[str] | None, dead_letters: bool
) -> list[ProtoCoder]:
    found = files.match()
    schema = sampled_schema(found, reader, columns, dead_letters=dead_letters)
    return [_table_coder(schema, columns if found else None, strict=columns is None)]

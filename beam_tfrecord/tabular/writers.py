"""Parquet and JSON Lines as formats of the sink, whose shards take framed Examples."""

import base64
import json
from dataclasses import dataclass
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from beam_tfrecord.core.ranges import NO_END
from beam_tfrecord.example.coder import ProtoCoder
from beam_tfrecord.example.fields import is_list
from beam_tfrecord.tabular.cells import spans_of_text
from beam_tfrecord.tfrecord._frames import scan_frames

_ROW_GROUP_BYTES = 64 << 20
_CODECS = {
    "parquet": ("snappy", "none", "gzip", "zstd", "lz4", "brotli"),
    "jsonl": ("none", "gzip", "zstd", "bzip2"),
}
_STRING = pa.large_string()


@dataclass(frozen=True)
class TableFormat:
    name: str
    coder: ProtoCoder
    compression: str | None
    level: int | None

    def __post_init__(self) -> None:
        if self.name not in _CODECS:
            raise ValueError(f'file_format must be "parquet" or "jsonl", not {self.name!r}')
        if self.compression not in (None, *_CODECS[self.name]):
            allowed = ", ".join(_CODECS[self.name])
            raise ValueError(
                f"{self.name} takes the compressions {allowed}: not {self.compression}"
            )
        if self.level is not None:
            if self.codec in ("none", "snappy"):
                raise ValueError(f"the compression {self.codec} has no levels")
            least, most = (
                bound(self.arrow_codec)
                for bound in (
                    pa.Codec.minimum_compression_level,
                    pa.Codec.maximum_compression_level,
                )
            )
            if not least <= self.level <= most:
                raise ValueError(f"{self.codec} has the levels {least} to {most}: not {self.level}")
        if self.name == "jsonl" and self.level is not None:
            raise ValueError("JSON Lines is compressed at its codec's default level")

    @property
    def codec(self) -> str:
        return self.compression or _CODECS[self.name][0]

    @property
    def arrow_codec(self) -> str:
        return "bz2" if self.codec == "bzip2" else self.codec

    def open(self, file: BinaryIO) -> "_ParquetShard | _JsonShard":
        shard = _ParquetShard if self.name == "parquet" else _JsonShard
        return shard(_KeptOpen(file), self)

    def decode(self, frames: memoryview) -> pa.RecordBatch:
        return self.coder.decode_batch(scan_frames(frames, len(frames), NO_END))

    def __str__(self) -> str:
        return f"{self.name}, {self.codec}"


class _KeptOpen:
    """pyarrow closes what it writes to, and that is the sink's job."""

    closed = False

    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def write(self, data: Any) -> None:
        if not self._file.closed:  # pyarrow also finishes a shard that the sink has abandoned.
            self._file.write(data)

    def flush(self) -> None:
        pass

    def close(self) -> None:
        self.closed = True


class _ParquetShard:
    def __init__(self, file: _KeptOpen, table_format: TableFormat) -> None:
        self._format = table_format
        self._schema = table_format.coder.schema.to_arrow()
        self._held: list[pa.Table] = []
        self._held_bytes = 0
        self._writer = pq.ParquetWriter(
            pa.PythonFile(file, "w"),
            self._schema,
            compression=table_format.codec,
            compression_level=table_format.level,
            write_page_checksum=True,
        )

    def write_encoded(self, frames: memoryview) -> None:
        self._held.append(pa.table(self._format.decode(frames)).cast(self._schema))
        self._held_bytes += self._held[-1].nbytes
        if self._held_bytes >= _ROW_GROUP_BYTES:
            self._write_group()

    def finish(self) -> None:
        self._write_group()
        self._writer.close()

    def _write_group(self) -> None:
        if self._held:
            self._writer.write_table(pa.concat_tables(self._held))
        self._held, self._held_bytes = [], 0


class _JsonShard:
    def __init__(self, file: _KeptOpen, table_format: TableFormat) -> None:
        self._format = table_format
        self._stream = pa.PythonFile(file, "w")
        if table_format.codec != "none":
            self._stream = pa.CompressedOutputStream(self._stream, table_format.arrow_codec)

    def write_encoded(self, frames: memoryview) -> None:
        lines = _join(to_json(self._format.decode(frames).to_struct_array()), "\n")
        self._stream.write(spans_of_text(lines).joined())

    def finish(self) -> None:
        self._stream.close()


def to_json(values: pa.Array) -> pa.Array:
    """Each value's JSON text. Bytes that are not UTF-8 become {"base64": "..."}."""
    text = _present_as_json(values).fill_null("null")
    return pc.if_else(values.is_null(), _literal("null"), text) if values.null_count else text


def _present_as_json(values: pa.Array) -> pa.Array:
    arrow, types = values.type, pa.types
    if isinstance(arrow, pa.BaseExtensionType):
        return to_json(values.storage)
    if types.is_dictionary(arrow):
        return to_json(values.dictionary_decode())
    if types.is_struct(arrow):
        parts: list[Any] = []
        for field, child in zip(arrow, values.flatten(), strict=True):
            key = json.dumps(field.name, ensure_ascii=False)
            parts += [f"{',' if parts else '{'}{key}:", to_json(child)]
        return _join(*parts, "}") if parts else pa.repeat(_literal("{}"), len(values))
    if types.is_map(arrow):
        entry = pa.struct([arrow.key_field, arrow.item_field])
        return to_json(values.cast(pa.large_list(entry)))
    if is_list(arrow):
        lengths = pc.list_value_length(values).fill_null(0).cast(pa.int64())
        offsets = pa.concat_arrays([pa.array([0]), pc.cumulative_sum(lengths)])
        items = pa.LargeListArray.from_arrays(offsets, to_json(values.flatten()))
        return _join("[", pc.binary_join(items, _literal(",")), "]")
    if types.is_floating(arrow):
        text = (values.cast(pa.float32()) if arrow == pa.float16() else values).cast(_STRING)
        # A point keeps 1.0 a float for the next reader.
        text = pc.if_else(pc.ascii_is_decimal(pc.ascii_ltrim(text, "-")), _join(text, ".0"), text)
        if pc.all(pc.is_finite(values.cast(pa.float64()))).as_py():
            return text
        return pc.replace_substring(pc.replace_substring(text, "nan", "NaN"), "inf", "Infinity")
    if types.is_integer(arrow) or types.is_boolean(arrow) or types.is_duration(arrow):
        return values.cast(_STRING)
    try:
        text = values.cast(_STRING)
    except pa.ArrowInvalid:
        return pa.array(map(_value_as_json, values.to_pylist()), _STRING)
    if pc.any(pc.match_substring_regex(text, r"[\x00-\x08\x0b-\x1f]")).as_py():
        return pa.array(map(_value_as_json, text.to_pylist()), _STRING)
    for raw, escaped in [("\\", "\\\\"), ('"', '\\"'), ("\n", "\\n"), ("\t", "\\t")]:
        text = pc.replace_substring(text, raw, escaped)
    return _join('"', text, '"')


def _value_as_json(value: str | bytes | None) -> str:
    if isinstance(value, bytes):
        try:
            value = value.decode()
        except UnicodeDecodeError as error:
            return f'{{"base64":"{base64.b64encode(error.object).decode()}"}}'
    return json.dumps(value, ensure_ascii=False)


def _literal(text: str) -> pa.Scalar:
    return pa.scalar(text, _STRING)


def _join(*parts: Any) -> pa.Array:
    parts = tuple(_literal(part) if isinstance(part, str) else part for part in parts)
    return pc.binary_join_element_wise(*parts, _literal(""))

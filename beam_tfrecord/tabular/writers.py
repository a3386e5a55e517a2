"""Parquet and JSON Lines as formats of the sink, whose shards take framed Examples."""

from dataclasses import dataclass
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from beam_tfrecord.core.ranges import NO_END
from beam_tfrecord.example.coder import ProtoCoder
from beam_tfrecord.tabular.cells import spans_of_text
from beam_tfrecord.tabular.json_text import json_lines
from beam_tfrecord.tfrecord._frames import scan_frames

_ROW_GROUP_BYTES = 64 << 20
_CODECS = {
    "parquet": ("snappy", "none", "gzip", "zstd", "lz4", "brotli"),
    "jsonl": ("none", "gzip", "zstd", "bzip2"),
}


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
        lines = json_lines(self._format.decode(frames))
        self._stream.write(spans_of_text(lines).joined())

    def finish(self) -> None:
        self._stream.close()

"""Reads Parquet in batches of bounded size, a few row groups to a worker."""

import io
from collections.abc import Collection, Iterator
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet as pq

from beam_tfrecord.core.files import Source, is_remote, open_source
from beam_tfrecord.tabular.rows import PIECE_BYTES, RUN_BYTES, Piece

_MOST_ROWS = 1 << 16
_FIRST_ROWS = 16


class _SourceFile(io.RawIOBase):
    def __init__(self, source: Source) -> None:
        self._source, self._position = source, 0

    def read(self, size: int = -1) -> bytes:
        data = self._source.read(self._position, self._source.size if size < 0 else size)
        self._position += len(data)
        return data

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = offset + (0, self._position, self._source.size)[whence]
        return self._position

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True


@contextmanager
def _open(path: str) -> Iterator[pq.ParquetFile]:
    with open_source(path) as source:
        try:
            # A buffer keeps pyarrow from loading whole row groups, which can be a whole file.
            yield pq.ParquetFile(
                _SourceFile(source),
                buffer_size=1 << 20 if is_remote(path) else 1 << 17,
                pre_buffer=False,
                page_checksum_verification=True,
            )
        except (pa.ArrowException, OSError) as error:
            raise ValueError(f"{path} cannot be read as Parquet: {error}") from None


def read_schema(path: str) -> pa.Schema:
    with _open(path) as file:
        return file.schema_arrow


def cut(path: str) -> Iterator[Piece]:
    with _open(path) as file:
        groups = list(map(file.metadata.row_group, range(file.num_row_groups)))
    piece, size, rows = Piece(path), 0, 0
    for stop, group in enumerate(groups, 1):
        size, rows = size + group.total_byte_size, rows + group.num_rows
        if size >= PIECE_BYTES or stop == len(groups):
            yield piece._replace(stop=stop)
            piece, size = Piece(path, stop, None, rows + 1), 0


def read_parquet(piece: Piece, wanted: Collection[str]) -> Iterator[pa.RecordBatch]:
    with _open(piece.path) as file:
        columns = [name for name in file.schema_arrow.names if name in wanted]
        for index in range(piece.start, piece.stop or 0):
            group = file.metadata.row_group(index)
            rows = min(_MOST_ROWS, 1 + RUN_BYTES * group.num_rows // (group.total_byte_size + 1))
            read = 0
            batches = file.iter_batches(min(rows, _FIRST_ROWS), [index], columns, use_threads=False)
            for batch in batches:
                # Repeated values take little room in the file and much in memory.
                fitting = 1 + RUN_BYTES * batch.num_rows // (batch.nbytes + 1)
                file.reader.set_batch_size(min(rows, fitting))
                read += batch.num_rows
                yield batch
            if read != group.num_rows:
                raise OSError(f"row group {index} gave {read} of its {group.num_rows} rows")

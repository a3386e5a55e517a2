"""The sink's first step: encodes elements into chunks, so that later steps pay for none singly."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from apache_beam.pvalue import TaggedOutput
from apache_beam.transforms.window import GlobalWindows

from beam_tfrecord.core._spans import Spans
from beam_tfrecord.example.coder import ProtoCoder, coder_for
from beam_tfrecord.example.errors import ExampleError
from beam_tfrecord.reading.decoding import around_rejects, table_bytes
from beam_tfrecord.sharding._packer import Packer
from beam_tfrecord.sharding.commit import Tally
from beam_tfrecord.sharding.names import destination_text
from beam_tfrecord.tfrecord._frames import frame_all
from beam_tfrecord.transforms.common import BulkCoder, count

REJECTED, TALLIES = "rejected", "tallies"


@dataclass(frozen=True)
class Chunk:
    """Records in their file format's encoding, before compression."""

    destination: str
    records: Spans

    @property
    def nbytes(self) -> int:
        return self.records.nbytes


beam.coders.registry.register_coder(Chunk, BulkCoder)


@dataclass(frozen=True)
class Packing:
    """A `chunk_bytes` of 0 holds nothing back, so that each record keeps its window and time."""

    destination: Any
    chunk_bytes: int
    dead_letters: bool


class Pack(beam.DoFn):
    """Emits `Chunk`s, `(element, cause)` as REJECTED, and a `Tally` a bundle as TALLIES."""

    def __init__(self, packing: Packing) -> None:
        self._packing = packing
        self.keeps_tally = packing.dead_letters

    def _begin(self, encode_into: Any) -> None:
        self._packer = Packer(encode_into, self._packing.chunk_bytes)
        self._tally = Tally()

    def finish_bundle(self) -> Iterator[Any]:
        yield from map(GlobalWindows.windowed_value, self._chunks())
        for tally in self._tallies():
            yield TaggedOutput(TALLIES, GlobalWindows.windowed_value(tally))

    def _tallies(self) -> list[Tally]:
        tally, self._tally = self._tally, Tally()
        return [tally] if tally != Tally() else []

    def _note(self, **changes: Any) -> list[TaggedOutput]:
        """Changes the tally. Only the global window can wait for the bundle's end."""
        self._tally = replace(self._tally, **changes)
        if self._packing.chunk_bytes:
            return []
        return [TaggedOutput(TALLIES, tally) for tally in self._tallies()]

    def _chunks(self) -> list[Chunk]:
        return [Chunk(*run) for run in self._packer.drain()]

    def _reject(self, element: Any, error: Exception) -> list[TaggedOutput]:
        if not self._packing.dead_letters or isinstance(error, MemoryError):
            raise error
        cause = (
            error.cause if isinstance(error, ExampleError) else f"{type(error).__name__}: {error}"
        )
        count("rows_rejected")
        notes = self._note(rejected=self._tally.rejected + 1, cause=cause)
        return [TaggedOutput(REJECTED, (element, cause)), *notes]


class PackElements(Pack):
    """`new_encoder` gives a function that appends one element to a Buffer."""

    def __init__(self, packing: Packing, new_encoder: Callable[[], Any]) -> None:
        super().__init__(packing)
        if packing.destination is not None and not callable(packing.destination):
            raise TypeError("destination must be a function of the element")
        self._new_encoder = new_encoder
        self._destination = packing.destination

    def start_bundle(self) -> None:
        self._begin(self._new_encoder())
        self._add = self._packer.add

    def process(self, element: Any) -> Iterable[Any] | None:
        try:
            if self._destination is None:
                full = self._add(element)
            else:
                full = self._add(element, destination_text(self._destination(element)))
        except Exception as error:
            return self._reject(element, error)
        return self._chunks() if full else None


class PackTables(Pack):
    """Frames each row of a table as a TFRecord. With no coder, a table's own schema serves."""

    def __init__(self, packing: Packing, coder: ProtoCoder | None) -> None:
        super().__init__(packing)
        if not isinstance(packing.destination, str | None):
            raise TypeError("for tables, destination must be the name of a column")
        self._coder = coder
        self.keeps_tally |= coder is None

    def start_bundle(self) -> None:
        self._begin(None)
        self._latest: tuple[pa.Schema, ProtoCoder] | None = None

    def process(self, table: Any) -> Iterator[Any]:
        if not isinstance(table, pa.Table | pa.RecordBatch):
            raise TypeError(f"expected a pyarrow Table or RecordBatch, not {type(table).__name__}")
        if not table.num_rows:
            return
        coder = self._coder or self._own_coder(table.schema)
        if self._coder is None and coder.schema not in self._tally.schemas:
            yield from self._note(schemas=(*self._tally.schemas, coder.schema))
        for destination, part in self._by_destination(table):
            # Slices keep the encoded bytes in the cache, and their memory bounded.
            step = 1 + part.num_rows * table_bytes(coder) // (part.nbytes + 16 * part.num_rows)
            for start in range(0, part.num_rows, step):
                yield from self._pack(coder, part.slice(start, step), start, destination)

    def _pack(
        self, coder: ProtoCoder, table: Any, first: int, destination: object
    ) -> Iterator[Any]:
        rejected: list[TaggedOutput] = []

        def reject(index: int, error: ExampleError) -> None:
            [row] = table.slice(index, 1).to_pylist()
            rejected.extend(self._reject(row, error.at(first + index)))

        def encode(start: int, stop: int) -> Spans:
            return coder.encode_spans(table.slice(start, stop - start))

        try:
            folder = "" if self._packing.destination is None else destination_text(destination)
        except ValueError as error:
            for row in table.to_pylist():
                yield from self._reject(row, error)
            return
        for records in around_rejects(encode, reject, 0, table.num_rows):
            if self._packer.extend(frame_all(records), folder):
                yield from self._chunks()
        yield from rejected

    def _by_destination(self, table: Any) -> Iterator[tuple[object, Any]]:
        name = self._packing.destination
        if name is None:
            yield None, table
            return
        if name not in table.schema.names:
            raise ValueError(f"destination={name!r} is not among the columns {table.schema.names}")
        column = table.column(name)
        if pa.types.is_dictionary(column.type):
            column = column.cast(column.type.value_type)
        values = pc.unique(column)
        codes = np.asarray(pc.index_in(column, value_set=values))
        in_order = table if len(values) == 1 else table.take(np.argsort(codes, kind="stable"))
        start = 0
        for value, size in zip(values.to_pylist(), np.bincount(codes).tolist(), strict=True):
            yield value, in_order.slice(start, size)
            start += size

    def _own_coder(self, schema: pa.Schema) -> ProtoCoder:
        if self._latest is None or not self._latest[0].equals(schema, check_metadata=True):
            self._latest = schema, coder_for(schema)
        return self._latest[1]

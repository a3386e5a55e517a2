"""Importing this makes Beam ship Arrow tables as IPC streams.

A pickled slice would carry the whole of its parent's buffers.
"""

import apache_beam as beam
import pyarrow as pa


class TableCoder(beam.coders.Coder):
    def encode(self, table: pa.Table) -> bytes:
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
        encoded: bytes = sink.getvalue().to_pybytes()
        return encoded

    def decode(self, encoded: bytes) -> pa.Table:
        return pa.ipc.open_stream(encoded).read_all()

    def estimate_size(self, table: pa.Table) -> int:
        return int(table.nbytes)

    def to_type_hint(self) -> object:
        return pa.Table


beam.coders.registry.register_coder(pa.Table, TableCoder)

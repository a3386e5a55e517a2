"""Gathers encoded records into runs, one for each destination."""

from typing import Any

import cython
from cython.cimports.beam_tfrecord.core._buffer import Buffer, claim
from cython.cimports.beam_tfrecord.core._spans import Span, Spans, span_at
from cython.cimports.libc.string import memcpy

from beam_tfrecord.core._spans import spans_between


@cython.final
@cython.cclass
class _Run:
    data: Buffer
    offsets: Buffer

    def __init__(self, capacity: int) -> None:
        self.data = Buffer(capacity)
        self.offsets = Buffer()
        self.mark()

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def mark(self) -> cython.int:
        cython.cast(cython.p_longlong, claim(self.offsets, 8))[0] = self.data.size
        return 0


@cython.final
@cython.cclass
class Packer:
    """`add` and `extend` return whether `limit` bytes are held, and it is time to `drain`."""

    encode_into: Any
    limit: cython.Py_ssize_t
    held: cython.Py_ssize_t
    capacity: cython.Py_ssize_t
    runs: dict[str, _Run]

    def __init__(self, encode_into: Any, limit: int) -> None:
        self.encode_into = encode_into
        self.limit = limit
        self.runs = {}

    @cython.cfunc
    def run(self, destination: str) -> _Run:
        run = self.runs.get(destination)
        if run is None:
            run = self.runs[destination] = _Run(self.capacity)
            self.held += 256
        return run

    def add(self, value: object, destination: str = "") -> bool:
        """A value that fails to encode leaves nothing behind."""
        run: _Run = self.run(destination)
        start: cython.Py_ssize_t = run.data.size
        try:
            self.encode_into(value, run.data)
        except BaseException:
            run.data.size = start
            raise
        run.mark()
        self.held += run.data.size - start
        return self.held >= self.limit

    def extend(self, encoded: Spans, destination: str = "") -> bool:
        run: _Run = self.run(destination)
        for index in range(encoded.count):
            span: Span = span_at(encoded, index)
            memcpy(claim(run.data, span.size), span.data, span.size)
            run.mark()
        self.held += encoded.nbytes
        return self.held >= self.limit

    def drain(self) -> list[tuple[str, Any]]:
        """Hands over each destination's records as Spans."""
        runs, self.runs = self.runs, {}
        # A lone run is likely to grow as large again, and growing by steps would copy it.
        self.capacity = self.held + self.held // 4 if list(runs) == [""] else 0
        self.held = 0
        drained = []
        run: _Run
        for destination, run in runs.items():
            if run.offsets.size > 8:
                drained.append((destination, spans_between(run.data, run.offsets)))
        return drained

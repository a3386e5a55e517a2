"""Collects elements, or the rows of tables, until they fill a batch."""

import sys
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

import numpy as np

from beam_tfrecord.batching.features import NOTE_KEY, assemble_features, note_of
from beam_tfrecord.batching.options import Options
from beam_tfrecord.batching.plan import Plan


def is_table(element: Any) -> bool:
    arrow = sys.modules.get("pyarrow")  # Nothing can be a table before Arrow is imported.
    return arrow is not None and isinstance(element, (arrow.Table, arrow.RecordBatch))


def elements_of(iterable: Iterable[Any]) -> Iterable[Any]:
    """A lone table is one element, not an iterable of columns."""
    return [iterable] if is_table(iterable) else iterable


def count_rows(elements: list[Any]) -> int:
    return sum(len(element) if is_table(element) else 1 for element in elements)


class Batcher:
    """Takes either elements or tables. What `add` and `finish` return must be consumed."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._size = min(options.batch_size, sys.maxsize)
        self._note = options.schema and note_of(options.schema)
        self._plan: Plan | None = None
        self._takes_tables: bool | None = None
        self._waiting: list[Any] = []
        self._rows = 0

    def add(self, element: Any) -> Iterable[Any]:
        """Returns the batches that `element` completes."""
        if self._takes_tables is None:
            self._takes_tables = is_table(element)
        if self._takes_tables:
            return self._add_table(element)
        self._waiting.append(element)
        return self._drain() if len(self._waiting) == self._size else ()

    def finish(self) -> Iterable[Any]:
        """Returns the batch that is not full, if there is one and it is to be kept."""
        return self._drain() if self._waiting and not self._options.drop_remainder else ()

    def leftovers(self) -> list[Any]:
        """Gives up what has not filled a batch, for another batcher to `add`."""
        waiting, self._waiting = self._waiting, []
        if self._takes_tables and waiting:
            from beam_tfrecord.batching.tables import join_tables

            # A slice would take all of its parent's memory along.
            waiting, self._rows = [join_tables(waiting).take(np.arange(self._rows))], 0
        return waiting

    def run(self, iterable: Iterable[Any]) -> Iterator[Any]:
        """All the batches of `iterable`, for a new batcher."""
        elements = iter(elements_of(iterable))
        head = list(islice(elements, 1))
        if head and is_table(head[0]):
            for table in chain(head, elements):
                yield from self.add(table)
        else:
            for chunk in _chunks(iterable, head, elements, self._size):
                if len(chunk) < self._size:
                    self._waiting = chunk
                else:
                    yield (self._plan or self._plan_for(chunk[0])).from_elements(chunk)
        yield from self.finish()

    def _add_table(self, table: Any) -> Iterable[Any]:
        if not is_table(table):
            raise TypeError(f"cannot batch a {type(table).__name__} together with Arrow tables")
        if len(table):
            self._waiting.append(sys.modules["pyarrow"].table(table))
            self._rows += len(table)
        return self._cut(self._rows - self._rows % self._size) if self._rows >= self._size else ()

    def _drain(self) -> Iterable[Any]:
        if self._takes_tables:
            return self._cut(self._rows)
        elements, self._waiting = self._waiting, []
        return (self._plan_for(elements[0]).from_elements(elements),)

    def _cut(self, count: int) -> Iterator[Any]:
        from beam_tfrecord.batching.tables import columns_of, join_tables

        table = join_tables(self._waiting)
        self._rows -= count
        self._waiting = [table.slice(count)] if self._rows else []
        by_name = columns_of(table.slice(0, count), self._options.defaults)
        if note := self._note or (table.schema.metadata or {}).get(NOTE_KEY):
            by_name = assemble_features(by_name, note)
        plan = self._plan or Plan(by_name, self._options)
        self._plan = plan
        columns = plan.order(by_name)
        for start in range(0, count, self._size):
            yield plan.from_columns(columns, start, min(start + self._size, count))

    def _plan_for(self, first: Any) -> Plan:
        if self._note:
            raise TypeError("a schema applies to Arrow tables, but the input holds other elements")
        if self._plan is None:
            self._plan = Plan(first, self._options)
        return self._plan


def _chunks(
    iterable: Iterable[Any], head: list[Any], rest: Iterator[Any], size: int
) -> Iterator[list[Any]]:
    """Cuts `iterable`, which is `head` and then `rest`."""
    if type(iterable) is list:  # A slice takes half the time of iterating.
        yield from (iterable[start : start + size] for start in range(0, len(iterable), size))
        return
    chunk = head + list(islice(rest, size - 1))
    while len(chunk) == size:
        yield chunk
        chunk = list(islice(rest, size))
    yield chunk

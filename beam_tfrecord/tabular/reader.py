"""What a reader of one tabular format is asked, and what it gives."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import pyarrow as pa

from beam_tfrecord.core.errors import OnDamage
from beam_tfrecord.core.patterns import FileInfo
from beam_tfrecord.tabular.cells import Rule, is_text
from beam_tfrecord.tabular.options import TextOptions
from beam_tfrecord.tabular.rows import Piece, Rows
from beam_tfrecord.tabular.types import leaf_type, same_column, same_columns


class Part(NamedTuple):
    """Some rows of a file. `reject(index, cause, on_damage)` reports one with its place."""

    table: pa.Table
    reject: Callable[[int, str, OnDamage | None], None]


@dataclasses.dataclass(frozen=True)
class Request:
    """`wanted` names the columns to read, or is None for all.

    `stated` is the user's schema, and the types in `chosen` were given one by one. Where the
    schema is that of a table, `date_formats` says how each of its columns was respelled.
    """

    options: TextOptions
    wanted: Sequence[str] | None
    stated: pa.Schema
    chosen: dict[str, pa.DataType]
    date_formats: dict[str, str | None] | None
    dead_letters: bool

    def wants(self, name: str) -> bool:
        return self.wanted is None or same_column(name, self.wanted) is not None

    def types_for(self, names: Collection[str]) -> dict[str, pa.DataType]:
        """The user's types for those of the columns `names` that have one."""
        return _by_column(self._stated_types, names) | _by_column(self.chosen, names)

    def verbatim(self, names: Collection[str]) -> dict[str, pa.DataType]:
        """Those of the columns whose values become text as they are written, whatever they are."""
        return {name: one for name, one in _by_column(self.chosen, names).items() if is_text(one)}

    def inherited_rules(self, names: Collection[str]) -> dict[str, Rule]:
        """For the columns of text, so that they are stored as the schema's table stores them."""
        if self.date_formats is None:
            return {}
        formats = _by_column(self.date_formats, names)
        return {
            name: Rule(pa.large_string(), date_format=formats.get(name))
            for name, stated in self.types_for(names).items()
            if is_text(stated)
        }

    @cached_property
    def _stated_types(self) -> dict[str, pa.DataType]:
        return {field.name: leaf_type(field.type) for field in self.stated}

    @property
    def on_damage(self) -> OnDamage | None:
        """For the first look. The read itself reports what this drops."""
        return (lambda damage: None) if self.dead_letters else None


class Reader(ABC):
    """After `survey`, `schema` has the columns as read, and `rules` how to read their text."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.schema = pa.schema([])
        self.rules: dict[str, Rule] = {}
        self.notes: list[str] = []
        self.is_sampled = False

    @abstractmethod
    def survey(self, paths: list[str]) -> None: ...

    @abstractmethod
    def cut(self, file: FileInfo) -> Iterable[Piece]: ...

    @abstractmethod
    def read(self, piece: Piece, on_damage: OnDamage | None) -> Iterator[Part]: ...

    def _sampled(
        self, runs: Iterable[tuple[Rows, Any]], is_enough: Callable[[], bool]
    ) -> Iterator[tuple[Rows, Any]]:
        left = self.request.options.sample
        for rows, columns in runs:
            if left is not None and left <= 0 and is_enough():
                self.is_sampled = True
                return
            yield rows, columns
            left = None if left is None else left - rows.text.nbytes


def _by_column(settings: dict[str, Any], names: Collection[str]) -> dict[str, Any]:
    return {column: settings[name] for column, name in same_columns(settings, names).items()}

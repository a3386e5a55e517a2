"""The one model that every form of schema becomes."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from beam_tfrecord.example.columns import Column, Rule, columns_of, rules_of, stored_names
from beam_tfrecord.example.fields import (
    Field,
    Leaf,
    field_from_arrow,
    fields_from_row_type,
    is_row_type,
    leaves_of,
)
from beam_tfrecord.example.specs import RaggedFeature, Spec, VarLenFeature, as_spec

# Marks the fields of an Arrow schema that are the feature lists of a SequenceExample.
FEATURE_LIST_KEY = b"beam_tfrecord.feature_list"


@dataclass(frozen=True)
class Schema:
    """The features of an Example or a SequenceExample, and the rows and tables that hold them.

    `specs` maps each logical feature to its spec, and `feature_lists` names those that are
    feature lists. Rows and tables have an entry for each of `columns`, the stored features, unless
    the schema came from Arrow or a row type: then they follow its `fields`. See `flat`.
    """

    specs: dict[str, Spec]
    feature_lists: frozenset[str] | None = None
    fields: tuple[Field, ...] | None = None
    row_type: Any = None
    metadata: dict[bytes, bytes] | None = field(default=None, compare=False, repr=False)

    def __post_init__(self) -> None:
        self.columns  # noqa: B018 (a clash is an error now, not on a worker)

    def __hash__(self) -> int:
        return hash(frozenset(self.specs))

    def __reduce__(self) -> tuple[Any, ...]:
        return Schema, (self.specs, self.feature_lists, self.fields, self.row_type, self.metadata)

    @property
    def is_sequence(self) -> bool:
        return self.feature_lists is not None

    @cached_property
    def columns(self) -> dict[str, Column]:
        columns = columns_of(self.specs, self.feature_lists or ())
        # A list that cannot be null reads as empty where it is absent, as it does in TensorFlow.
        for leaf in (leaf for top in self.fields or () for leaf in leaves_of(top)):
            if leaf.depth and not leaf.nullable:
                for name in stored_names(leaf.name, self.specs[leaf.name]):
                    columns[name] = replace(columns[name], optional=False, default=[])
        return columns

    @cached_property
    def rules(self) -> list[Rule]:
        return list(rules_of(self.specs))

    @cached_property
    def least_values(self) -> int:
        """How many values a decoded row has room for, however few its record holds."""
        sizes = (1 if one.variable or one.raw else one.size for one in self.columns.values())
        return sum(max(size, 1) for size in sizes)

    @cached_property
    def nested_fields(self) -> list[tuple[Field, list[Leaf]]]:
        """Each of `fields`, with its leaves unless it is just one column as it stands."""
        tops = [(top, list(leaves_of(top))) for top in self.fields or ()]
        lists = self.feature_lists or ()
        return [
            (top, [] if top.is_plain or leaves[0].name in lists else leaves) for top, leaves in tops
        ]

    @property
    def names(self) -> list[str]:
        """The keys of a row, which are the columns of a table."""
        return list(self.columns) if self.fields is None else [top.key for top in self.fields]

    def flat(self) -> "Schema":
        """The same features, with rows and tables keyed by the stored features' names."""
        return self if self.fields is None else Schema(self.specs, self.feature_lists)

    def select(self, names: Iterable[str]) -> "Schema":
        """Only these columns, in this order, with dicts for rows.

        The name of a sparse or ragged feature stands for all of its columns.
        """
        names = list(dict.fromkeys([names] if isinstance(names, str) else names))
        known = {*self.names, *(self.specs if self.fields is None else ())}
        for name in names:
            if name not in known:
                raise ValueError(f"the schema has no column {name!r}: {_list_names(self.names)}")
        if self.fields is not None:
            tops = {top.key: top for top in self.fields}
            lists = self.feature_lists
            return _from_fields([tops[name] for name in names], lists, metadata=self.metadata)
        specs = {
            name: self.specs.get(name) or VarLenFeature(self.columns[name].dtype) for name in names
        }
        if self.feature_lists is None:
            return Schema(specs)
        is_list = (
            name for name, spec in specs.items() if self.columns[stored_names(name, spec)[0]].steps
        )
        return Schema(specs, frozenset(is_list))

    def to_tfmd(self) -> Any:
        """TFMD knows only int64, float and bytes, and gives an optional feature no shape."""
        from beam_tfrecord.example.tfmd import specs_to_tfmd

        return specs_to_tfmd(self.specs, self.columns, self.feature_lists)

    def to_arrow(self) -> Any:
        """The schema of the batches that a coder decodes."""
        return self._arrow

    @cached_property
    def _arrow(self) -> Any:
        import pyarrow as pa

        tops = self.fields or [_as_field(column) for column in self.columns.values()]
        fields = [top.to_arrow() for top in tops]
        for index, top in enumerate(tops if self.feature_lists else ()):
            if self.columns[next(leaves_of(top)).name].steps:
                marked = {**(fields[index].metadata or {}), FEATURE_LIST_KEY: b"true"}
                fields[index] = fields[index].with_metadata(marked)
        return pa.schema(fields, self.metadata)


def as_schema(schema: Any, *, feature_names: Mapping[str, str] | None = None) -> Schema:
    """From a TFMD schema or its text file, feature specs, an Arrow schema or a row type.

    `feature_names` maps the fields of the last two to the features that they stand for.
    """
    schema = getattr(schema, "user_type", schema)  # Beam's RowTypeConstraint.
    if feature_names:
        plain = as_schema(schema)
        keys = [top.key for top in plain.fields or ()]
        for key in feature_names.keys() - keys:
            raise ValueError(f"feature_names has {key!r}, which is not a field of the schema")
        tops = [
            replace(top, feature=feature_names.get(top.key, top.feature))
            for top in plain.fields or ()
        ]
        lists = plain.feature_lists and frozenset(
            feature_names.get(name, name) for name in plain.feature_lists
        )
        return _from_fields(tops, lists, plain.row_type, plain.metadata)
    if isinstance(schema, Schema):
        return schema
    if isinstance(schema, Mapping):
        return Schema({name: _named_spec(name, spec) for name, spec in schema.items()})
    if is_row_type(schema):
        return _from_fields(fields_from_row_type(schema), row_type=schema)
    if isinstance(schema, str | os.PathLike):
        return as_schema(_read_text(os.fspath(schema)))
    if hasattr(schema, "tensor_representation_group"):
        from beam_tfrecord.example.tfmd import specs_from_tfmd

        specs, list_specs = specs_from_tfmd(schema)
        return as_schema(specs) if list_specs is None else as_sequence_schema(specs, list_specs)
    if hasattr(schema, "empty_table"):
        tops = [field_from_arrow(arrow) for arrow in schema]
        marked = [FEATURE_LIST_KEY in (arrow.metadata or ()) for arrow in schema]
        lists = _leaf_names(top for top, mark in zip(tops, marked, strict=True) if mark)
        return _from_fields(tops, lists or None, metadata=schema.metadata)
    raise TypeError(
        "expected a TFMD schema or its path, a dict of feature specs, an Arrow schema or a "
        f"NamedTuple class, found {type(schema).__name__}"
    )


def as_sequence_schema(context: Any, sequence: Any = None) -> Schema:
    """The schema of SequenceExamples. `context` may hold the feature lists too, or be None."""
    first = as_schema({} if context is None else context)
    if sequence is None:
        return replace(first, feature_lists=first.feature_lists or frozenset())
    second = as_schema(sequence)
    for name in first.specs.keys() & second.specs.keys():
        raise ValueError(f"{name!r} is both a context feature and a feature list")
    if first.fields is None and second.fields is None:
        lists = frozenset(second.specs).union(first.feature_lists or ())
        return Schema({**first.specs, **second.specs}, lists)
    if any(part.specs and part.fields is None for part in (first, second)):
        raise ValueError(
            "give both schemas as feature specs, or both as Arrow schemas or row types"
        )
    lists = _leaf_names(second.fields or ()).union(first.feature_lists or ())
    return _from_fields([*(first.fields or ()), *(second.fields or ())], lists)


def _from_fields(
    fields: Iterable[Field],
    feature_lists: frozenset[str] | None = None,
    row_type: Any = None,
    metadata: dict[bytes, bytes] | None = None,
) -> Schema:
    fields = tuple(fields)
    specs: dict[str, Spec] = {}
    taken: set[str] = set()
    for top in fields:
        for leaf in leaves_of(top):
            steps = leaf.name in (feature_lists or ())
            try:
                specs[leaf.name] = leaf.to_step_spec() if steps else leaf.to_spec()
            except ValueError as error:
                raise ValueError(f"feature {leaf.name!r}: {error}") from None
            for name in stored_names(leaf.name, specs[leaf.name]):
                if name in taken:
                    raise ValueError(f"a clash of names: two fields give the feature {name!r}")
                taken.add(name)
    if len({top.key for top in fields}) < len(fields):
        raise ValueError(f"a clash of names among the fields {[top.key for top in fields]}")
    lists = None if feature_lists is None else feature_lists.intersection(specs)
    return Schema(specs, lists, fields, row_type, metadata)


def _leaf_names(fields: Iterable[Field]) -> frozenset[str]:
    return frozenset(leaf.name for top in fields for leaf in leaves_of(top))


def _as_field(column: Column) -> Field:
    nullable = column.optional and column.default is None
    return Field(column.name, "value", nullable, column.to_arrow(), raw=column.raw)


def _named_spec(name: str, spec: Any) -> Spec:
    if not isinstance(name, str):
        raise ValueError(f"a feature's name must be a str, found {name!r}")
    try:
        ours = as_spec(spec)
    except ValueError as error:
        raise ValueError(f"feature {name!r}: {error}") from None
    if isinstance(ours, RaggedFeature) and ours.value_key is None:
        return replace(ours, value_key=name)
    return ours


def _read_text(path: str) -> Any:
    from beam_tfrecord.core.files import open_source
    from beam_tfrecord.example.tfmd import parse_text

    with open_source(path) as source:
        return parse_text(bytes(source.read(0, source.size)), path)


def _list_names(names: list[str]) -> str:
    return "it has " + ", ".join(map(repr, names[:20])) + (", ..." if len(names) > 20 else "")

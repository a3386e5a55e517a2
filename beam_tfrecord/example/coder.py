"""Coders between serialized Examples and rows or Arrow tables."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from beam_tfrecord.core._buffer import Buffer
from beam_tfrecord.core._spans import Spans
from beam_tfrecord.example._decode_rows import RowDecoder
from beam_tfrecord.example._encode_rows import RowEncoder
from beam_tfrecord.example.errors import ExampleError
from beam_tfrecord.example.messages import to_message
from beam_tfrecord.example.rows import RowLayout
from beam_tfrecord.example.schema import Schema, as_schema, as_sequence_schema
from beam_tfrecord.example.values import restorer

if TYPE_CHECKING:
    from beam_tfrecord.example.table_input import TableInput
    from beam_tfrecord.example.table_output import TableOutput


class ProtoCoder:
    """What the two coders share. They pickle, and threads may share them.

    A bad row or record raises `ExampleError`. With `strict`, so does a feature outside the schema.
    """

    # Shortcuts for sinks and readers. Each is None in a subclass that overrides what it bypasses.
    encode_into: Callable[[Any, Buffer], None] | None  # Appends nothing if the row is refused.
    decode_rows: Callable[[Spans], list[Any]] | None

    def __init__(self, schema: Schema, serialized: bool, as_numpy: bool, strict: bool) -> None:
        self.schema = schema
        self.serialized, self.as_numpy, self.strict = serialized, as_numpy, strict
        self._compile()

    def _compile(self) -> None:
        self._encoder = _row_encoder(self.schema)
        self._decoder = _row_decoder(self.schema, self.as_numpy, self.strict)
        self.encode_into = self.decode_rows = None
        # On small rows, a Python frame around the kernel would cost as much as the kernel does.
        if type(self).encode is ProtoCoder.encode:
            self.encode_into = self._encoder.encode_into
            if self.serialized:
                vars(self)["encode"] = self._encoder.encode
        if type(self).decode is ProtoCoder.decode:
            self.decode_rows = self._decoder.decode_all
            vars(self)["decode"] = self._decoder.decode

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _COMPILED}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._compile()

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, ProtoCoder)
            and type(other) is type(self)
            and other.__getstate__() == self.__getstate__()
        )

    def __hash__(self) -> int:
        return hash(self.schema)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self.schema.columns)} features>"

    @property
    def row_type(self) -> Any:
        """The class of decoded rows, or None where they are dicts or a subclass makes them."""
        return self.schema.row_type if self.decode_rows else None

    def encode(self, row: Any) -> Any:
        """`bytes`, or a message if the coder is not `serialized`."""
        record = self._encoder.encode(row)
        return record if self.serialized else self._to_message(record)

    def decode(self, record: Any) -> Any:
        return self._decoder.decode(record)

    def encode_batch(self, table: Any) -> list[Any]:
        """What `encode` gives, for each row of a Table or RecordBatch. Columns match by name."""
        records = self._table_input.to_list(table)
        return records if self.serialized else [self._to_message(record) for record in records]

    def encode_spans(self, table: Any) -> Spans:
        return self._table_input.to_spans(table)

    def decode_batch(self, records: Any) -> Any:
        """A RecordBatch of `schema.to_arrow()`, from a list, Spans or an Arrow binary array.

        A column that outgrows its type's 32-bit offsets or dictionary indices gets wider ones.
        """
        return self._table_output.decode(records)

    def _to_message(self, record: bytes) -> Any:
        return to_message("SequenceExample" if self.schema.is_sequence else "Example", record)

    @cached_property
    def _table_input(self) -> "TableInput":
        from beam_tfrecord.example.table_input import TableInput

        return TableInput(self.schema)

    @cached_property
    def _table_output(self) -> "TableOutput":
        from beam_tfrecord.example.table_output import TableOutput

        return TableOutput(self.schema, _encode_defaults(self.schema), self.strict)


_COMPILED = {
    "encode",
    "decode",
    "encode_into",
    "decode_rows",
    "_encoder",
    "_decoder",
    "_table_input",
    "_table_output",
}


class ExampleProtoCoder(ProtoCoder):
    """Between `tf.train.Example` and rows or Arrow tables.

    `schema` is a TFMD schema or its text file, a dict of feature specs, an Arrow schema or a
    NamedTuple. `feature_names` maps fields of the last two to names such as "image/encoded".
    """

    def __init__(
        self,
        schema: Any,
        serialized: bool = True,
        *,
        as_numpy: bool = False,
        feature_names: Mapping[str, str] | None = None,
        strict: bool = False,
    ) -> None:
        schema = as_schema(schema, feature_names=feature_names)
        if schema.is_sequence:
            raise ValueError(
                "this schema describes SequenceExamples: use SequenceExampleProtoCoder"
            )
        super().__init__(schema, serialized, as_numpy, strict)


class SequenceExampleProtoCoder(ProtoCoder):
    """Between `tf.train.SequenceExample` and rows or Arrow tables.

    A row holds the context features and, beside them, each feature list as a list of its steps.
    A TFMD schema or an inferred one describes both, and needs no `sequence_schema`.
    """

    def __init__(
        self,
        context_schema: Any,
        sequence_schema: Any = None,
        serialized: bool = True,
        *,
        as_numpy: bool = False,
        strict: bool = False,
    ) -> None:
        schema = as_sequence_schema(context_schema, sequence_schema)
        super().__init__(schema, serialized, as_numpy, strict)


def coder_for(schema: Any, *, strict: bool = False) -> ProtoCoder:
    """The coder of Examples or of SequenceExamples, whichever the schema describes."""
    schema = as_schema(schema)
    coder = SequenceExampleProtoCoder if schema.is_sequence else ExampleProtoCoder
    return coder(schema, strict=strict)


def _row_encoder(schema: Schema) -> RowEncoder:
    layout = RowLayout(schema)
    encoder = RowEncoder(list(schema.columns.values()), schema.rules, layout.keys, layout.flatten)
    encoder.recipe = _row_encoder, (schema,)  # For `beam.Map(coder.encode)`.
    return encoder


def _row_decoder(schema: Schema, as_numpy: bool, strict: bool) -> RowDecoder:
    layout, columns = RowLayout(schema), list(schema.columns.values())
    reading = (columns, schema.rules, _encode_defaults(schema), schema.is_sequence, strict)
    restorers = [restorer(column, as_numpy) for column in columns]
    decoder = RowDecoder(*reading, layout.keys, restorers, layout.build)
    decoder.recipe = _row_decoder, (schema, as_numpy, strict)
    return decoder


def _encode_defaults(schema: Schema) -> bytes:
    """A record with the features that have a default."""
    defaults = {
        name: column.default
        for name, column in schema.columns.items()
        if column.default is not None
    }
    columns = [schema.columns[name] for name in defaults]
    try:
        return RowEncoder(columns, [], list(defaults), None).encode(defaults)
    except ExampleError as error:
        raise ValueError(f"a default value does not fit: {error}") from None

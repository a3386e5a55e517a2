"""The transforms of Beam YAML, which take and give schema rows. `providers.yaml` lists them."""

import datetime
import keyword
import unicodedata
from collections.abc import Mapping
from operator import attrgetter
from typing import Any, Optional

import apache_beam as beam
import pyarrow as pa
from apache_beam.typehints.row_type import RowTypeConstraint
from apache_beam.typehints.schemas import named_tuple_from_schema, schema_from_element_type
from apache_beam.utils.timestamp import Timestamp

from beam_tfrecord.core.errors import Damage
from beam_tfrecord.core.patterns import match_files
from beam_tfrecord.example.coder import ExampleProtoCoder, coder_for
from beam_tfrecord.example.schema import as_schema
from beam_tfrecord.reading.blocks import BlockReader, read_blocks
from beam_tfrecord.sequencefile.decoding import PairDecoder
from beam_tfrecord.sequencefile.reader import SequenceFileReader
from beam_tfrecord.tabular.types import adjusted, leaf_type
from beam_tfrecord.transforms.sampling import sampled_schema
from beam_tfrecord.transforms.sequencefile import ReadFromSequenceFile, WriteToSequenceFile
from beam_tfrecord.transforms.tfrecord import ReadFromTFRecord, WriteToTFRecord

_WRITABLES = {
    str: "Text",
    bytes: "BytesWritable",
    int: "LongWritable",
    float: "DoubleWritable",
    bool: "BooleanWritable",
}
_DAMAGE = RowTypeConstraint.from_fields(
    [("path", str), ("offset", int), ("length", int), ("record", Optional[bytes])]  # noqa: UP045
)


@beam.ptransform_fn
def read_examples(
    start: Any,
    path: Any,
    schema: str | None = None,
    columns: list[str] | None = None,
    types: Mapping[str, str] | None = None,
    error_handling: Mapping[str, Any] | None = None,
) -> Any:
    """Reads TFRecord files as rows with a field for each feature."""
    found = schema or sampled_schema(
        match_files(path), BlockReader("tfrecord"), columns, dead_letters=bool(error_handling)
    )
    known = adjusted(as_schema(found), columns or None, types or {})
    fields = {name: _field_name(name) for name in known.names}
    if len(set(fields.values())) < len(fields):
        raise ValueError(f"two features would share a field's name: choose among {fields}")
    row_type = RowTypeConstraint.from_fields(
        [(fields[field.name], _hint(field.type, field.nullable)) for field in known.to_arrow()]
    )
    timed = [one.name for one in known.to_arrow() if pa.types.is_timestamp(leaf_type(one.type))]

    def as_row(row: dict[str, Any]) -> Any:
        row.update((name, _as_timestamps(row[name])) for name in timed)
        return beam.Row(**{fields[name]: row[name] for name in fields})

    read = ReadFromTFRecord(path, coder_for(known, strict=not (schema or columns)))
    return _read(start, read, beam.Map(as_row).with_output_types(row_type), error_handling)


@beam.ptransform_fn
def read_sequence_file(
    start: Any,
    path: Any,
    raw: bool = False,
    text: str = "str",
    error_handling: Mapping[str, Any] | None = None,
) -> Any:
    """Reads SequenceFiles as rows with the fields `key` and `value`, less a Null side."""
    types = _pair_types(path, PairDecoder(raw=raw, text=text))
    sides = {field.name: at for at, field in enumerate(types) if field.type != pa.null()}
    row_type = RowTypeConstraint.from_fields(
        [(side, _hint(types.field(side).type, False)) for side in sides]
    )
    to_row = beam.Map(lambda pair: beam.Row(**{side: pair[at] for side, at in sides.items()}))
    read = ReadFromSequenceFile(path, raw=raw, text=text)
    return _read(start, read, to_row.with_output_types(row_type), error_handling)


@beam.ptransform_fn
def write_examples(
    rows: Any,
    path: str,
    schema: str | None = None,
    feature_names: Mapping[str, str] | None = None,
    file_name_suffix: str = ".tfrecord.gz",
    error_handling: Mapping[str, Any] | None = None,
    **keywords: Any,
) -> Any:
    """Writes rows as Examples. `destination` names a field. Other keys are `WriteToTFRecord`'s."""
    coder = (
        ExampleProtoCoder(schema or _row_class(rows), feature_names=feature_names)
        if feature_names or not schema
        else coder_for(schema)
    )
    if field := keywords.get("destination"):
        keywords["destination"] = attrgetter(field)
    write = WriteToTFRecord(path, coder, file_name_suffix, **keywords)
    return _write(rows, rows.element_type, write, error_handling)


@beam.ptransform_fn
def write_sequence_file(
    rows: Any,
    path: str,
    key_class: str | None = None,
    value_class: str | None = None,
    error_handling: Mapping[str, Any] | None = None,
    **keywords: Any,
) -> Any:
    """Writes the fields `key` and `value`. Further keys are those of `WriteToSequenceFile`."""
    row_class = _row_class(rows)
    fields = row_class._fields
    if not fields or set(fields) - {"key", "value"}:
        raise ValueError(f"expected rows of the fields key and value, not of {list(fields)}")
    types = as_schema(row_class).to_arrow()

    def writable(side: str) -> str:
        if side not in fields:
            return "NullWritable"
        if (hint := _hint(types.field(side).type, False)) not in _WRITABLES:
            raise ValueError(f"{side}_class must be given for a field of the type {hint}")
        return _WRITABLES[hint]

    write = WriteToSequenceFile(
        path, key_class or writable("key"), value_class or writable("value"), **keywords
    )
    pairs = rows | "Pair" >> beam.Map(
        lambda row: (getattr(row, "key", None), getattr(row, "value", None))
    )

    def row_of(pair: tuple[Any, Any]) -> Any:
        return beam.Row(**{side: pair[side == "value"] for side in fields})

    return _write(pairs, rows.element_type, write, error_handling, row_of)


def _read(start: Any, read: Any, to_row: Any, error_handling: Mapping[str, Any] | None) -> Any:
    if not error_handling:
        return start | "Read" >> read | "ToRow" >> to_row
    if error_handling.keys() != {"output"}:
        raise ValueError("a reader's error_handling takes the key output, and no other")
    elements, damage = start | "Read" >> read.with_exception_handling()
    errors = damage | "ToError" >> beam.Map(_damage_row).with_output_types(_error_type(_DAMAGE))
    return {"good": elements | "ToRow" >> to_row, error_handling["output"]: errors}


def _write(
    elements: Any,
    row_type: Any,
    write: Any,
    error_handling: Mapping[str, Any] | None,
    row_of: Any = lambda row: row,
) -> Any:
    to_row = beam.Map(lambda path: beam.Row(path=str(path)))
    if not error_handling:
        return elements | "Write" >> write | "ToRow" >> to_row
    if "output" not in error_handling or error_handling.keys() - {"output", "threshold"}:
        raise ValueError("a writer's error_handling takes the key output, and perhaps threshold")
    write = write.with_exception_handling(error_handling.get("threshold", 1.0))
    paths, rejected = elements | "Write" >> write
    to_error = beam.Map(lambda bad: beam.Row(element=row_of(bad[0]), msg=bad[1], stack=""))
    errors = rejected | "ToError" >> to_error.with_output_types(_error_type(row_type))
    return {"good": paths | "ToRow" >> to_row, error_handling["output"]: errors}


def _damage_row(damage: Damage) -> Any:
    path, offset, length, cause, record = damage
    element = beam.Row(path=path, offset=offset, length=length, record=record)
    return beam.Row(element=element, msg=cause, stack="")


def _error_type(element: Any) -> Any:
    return RowTypeConstraint.from_fields([("element", element), ("msg", str), ("stack", str)])


def _row_class(rows: Any) -> Any:
    return named_tuple_from_schema(schema_from_element_type(rows.element_type))


def _pair_types(path: Any, decoder: PairDecoder) -> pa.Schema:
    """Those of the first block, or of bytes where the files have none."""
    SequenceFileReader(path).close()  # Refuses another format.
    for block in read_blocks(path, on_damage=lambda damage: None):
        return decoder.table(block, lambda damage: None).schema  # type: ignore[arg-type]
    return pa.schema({"key": pa.binary(), "value": pa.binary()})


def _as_timestamps(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_as_timestamps, value))
    return value and Timestamp.from_utc_datetime(value.replace(tzinfo=datetime.UTC))


def _field_name(feature: str) -> str:
    """Beam's fields are Python names, so image/encoded becomes image_encoded."""
    letters = unicodedata.normalize("NFKC", feature)
    name = "".join(letter if f"_{letter}".isidentifier() else "_" for letter in letters)
    is_usable = name.isidentifier() and name[0] != "_" and not keyword.iskeyword(name)
    return name if is_usable else f"f_{name}"


def _hint(arrow: pa.DataType, nullable: bool) -> Any:
    types = pa.types
    hint: Any
    if types.is_struct(arrow):
        hint = RowTypeConstraint.from_fields([(one.name, _hint(one.type, False)) for one in arrow])
    elif hasattr(arrow, "value_field"):
        hint = beam.typehints.List[_hint(arrow.value_type, False)]
    elif types.is_integer(arrow) or types.is_floating(arrow):
        hint = int if types.is_integer(arrow) else float
    elif types.is_timestamp(arrow) or types.is_date(arrow):
        hint = Timestamp if types.is_timestamp(arrow) else datetime.date
    elif arrow in (pa.string(), pa.large_string(), pa.bool_()):
        hint = bool if arrow == pa.bool_() else str
    else:
        hint = bytes if "binary" in str(arrow) and not arrow.num_fields else Any
    return beam.typehints.Optional[hint] if nullable else hint

"""Spells Arrow values as JSON, a column at a time. pyarrow has no writer for it."""

import base64
import json
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from beam_tfrecord.example.fields import is_list

_STRING = pa.large_string()


def json_lines(batch: pa.RecordBatch) -> pa.Array:
    """Each row as an object and a line feed."""
    return _join(_to_json(batch.to_struct_array()), "\n")


def _to_json(values: pa.Array) -> pa.Array:
    """Each value's JSON text. Bytes that are not UTF-8 become {"base64": "..."}."""
    text = _present_as_json(values).fill_null("null")
    return pc.if_else(values.is_null(), _literal("null"), text) if values.null_count else text


def _present_as_json(values: pa.Array) -> pa.Array:
    arrow, types = values.type, pa.types
    if isinstance(arrow, pa.BaseExtensionType):
        return _to_json(values.storage)
    if types.is_dictionary(arrow):
        return _to_json(values.dictionary_decode())
    if types.is_struct(arrow):
        parts: list[Any] = []
        for field, child in zip(arrow, values.flatten(), strict=True):
            key = json.dumps(field.name, ensure_ascii=False)
            parts += [f"{',' if parts else '{'}{key}:", _to_json(child)]
        return _join(*parts, "}") if parts else pa.repeat(_literal("{}"), len(values))
    if types.is_map(arrow):
        entry = pa.struct([arrow.key_field, arrow.item_field])
        return _to_json(values.cast(pa.large_list(entry)))
    if is_list(arrow):
        lengths = pc.list_value_length(values).fill_null(0).cast(pa.int64())
        offsets = pa.concat_arrays([pa.array([0]), pc.cumulative_sum(lengths)])
        items = pa.LargeListArray.from_arrays(offsets, _to_json(values.flatten()))
        return _join("[", pc.binary_join(items, _literal(",")), "]")
    if types.is_floating(arrow):
        text = (values.cast(pa.float32()) if arrow == pa.float16() else values).cast(_STRING)
        # A point keeps 1.0 a float for the next reader.
        text = pc.if_else(pc.ascii_is_decimal(pc.ascii_ltrim(text, "-")), _join(text, ".0"), text)
        if pc.all(pc.is_finite(values.cast(pa.float64()))).as_py():
            return text
        return pc.replace_substring(pc.replace_substring(text, "nan", "NaN"), "inf", "Infinity")
    if types.is_integer(arrow) or types.is_boolean(arrow) or types.is_duration(arrow):
        return values.cast(_STRING)
    try:
        text = values.cast(_STRING)
    except pa.ArrowInvalid:
        return pa.array(map(_value_as_json, values.to_pylist()), _STRING)
    if types.is_temporal(arrow) and pc.any(unspelled := pc.starts_with(text, "<")).as_py():
        found = text.filter(unspelled)[0]
        raise ValueError(f"a {arrow} has no spelling as a date: {found}. Check the schema's unit")
    if pc.any(pc.match_substring_regex(text, r"[\x00-\x08\x0b-\x1f]")).as_py():
        return pa.array(map(_value_as_json, text.to_pylist()), _STRING)
    for raw, escaped in [("\\", "\\\\"), ('"', '\\"'), ("\n", "\\n"), ("\t", "\\t")]:
        text = pc.replace_substring(text, raw, escaped)
    return _join('"', text, '"')


def _value_as_json(value: str | bytes | None) -> str:
    if isinstance(value, bytes):
        try:
            value = value.decode()
        except UnicodeDecodeError as error:
            return f'{{"base64":"{base64.b64encode(error.object).decode()}"}}'
    return json.dumps(value, ensure_ascii=False)


def _literal(text: str) -> pa.Scalar:
    return pa.scalar(text, _STRING)


def _join(*parts: Any) -> pa.Array:
    parts = tuple(_literal(part) if isinstance(part, str) else part for part in parts)
    return pc.binary_join_element_wise(*parts, _literal(""))

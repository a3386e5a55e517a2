"""Reads JSON Lines with pyarrow, under a schema that Python works out from the odd lines.

pyarrow's own inference turns text into timestamps and long integers into doubles.
"""

import base64
import json
import math
import re
import reprlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from beam_tfrecord.core.errors import OnDamage
from beam_tfrecord.tabular.json_shape import Misfit, Shape, is_base64
from beam_tfrecord.tabular.rows import Rows

_FIRST_LINES = 16
_PYTHON_BYTES = 1 << 16
_MOST_CELLS = 1 << 22  # Each key takes memory in every row, even where it is missing.
_LONG_INTEGER = re.compile(rb"[:,\[]\s*-?\d{16,}\s*[,\]}]")


class JsonLines:
    """Reads the keys `wanted`, or all. Any value of a key in `as_text` becomes text or bytes.

    Both match in any letter case, but `as_text` leaves the keys `others` alone.
    """

    def __init__(
        self,
        wanted: Collection[str] | None,
        as_text: Mapping[str, pa.DataType],
        others: Collection[str] = (),
    ) -> None:
        self._wanted = None if wanted is None else {name.casefold() for name in wanted}
        self._changes = {
            name.casefold(): _as_bytes if arrow == pa.large_binary() else _as_text
            for name, arrow in as_text.items()
        }
        self._others = others
        self._root = Shape(dict)
        self.schema = pa.schema([])

    def read(
        self, rows: Rows, on_damage: OnDamage | None, *, widen: bool = False
    ) -> Iterator[tuple[Rows, pa.Table]]:
        """With `widen`, the schema grows to hold the lines."""
        if not len(rows):
            return
        fits = len(rows) == 1 or len(rows) * self._root.leaves() <= _MOST_CELLS
        is_few = rows.text.nbytes <= _PYTHON_BYTES and self.schema
        if fits and (table := self._with_arrow(rows, widen)) is not None:
            yield rows, table
        elif len(rows) <= (1 if self.schema else _FIRST_LINES) or (fits and is_few):
            yield self._with_python(rows, on_damage, widen)
        else:
            middle = len(rows) // 2
            for half in (np.arange(middle), np.arange(middle, len(rows))):
                yield from self.read(rows.take(half), on_damage, widen=widen)

    def expect(self, paths: Iterable[Sequence[str]]) -> list[str]:
        """Adds the keys that no line had, as columns with no value, and returns their names."""
        added = [".".join(path) for path in paths if self._root.add_key(path)]
        self.schema = pa.schema(self._root.to_arrow())
        return added

    def _with_arrow(self, rows: Rows, widen: bool) -> pa.Table | None:
        data = rows.text.joined()
        starts = np.frombuffer(rows.text.offsets(), np.int64)[:-1]
        # pyarrow crashes on a line that is just null.
        if not self.schema or (np.frombuffer(data, np.uint8)[starts] != ord("{")).any():
            return None
        # Ignoring keys would also hide new ones inside a wanted object.
        ignore = self._wanted is not None and "struct" not in str(self.schema.types)
        ignore = ignore and not (widen and len(self.schema) < len(self._wanted or ()))
        try:
            table = pyarrow.json.read_json(
                pa.BufferReader(data),
                pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
                pyarrow.json.ParseOptions(self.schema, False, "ignore" if ignore else "error"),
            )
            table.validate(full=True)  # Half a surrogate pair would pass as text.
        except pa.ArrowException:
            return None
        if any(map(_has_huge_float, table.columns)) and _LONG_INTEGER.search(data):
            return None
        return table if table.num_rows == len(rows) else None

    def _with_python(
        self, rows: Rows, on_damage: OnDamage | None, widen: bool
    ) -> tuple[Rows, pa.Table]:
        sound = {}
        for index, line in enumerate(rows.text):
            try:
                row = self._parse(line.decode())
                self._root.admit(row, (), widen=widen)
                sound[index] = row
            except Misfit as misfit:
                rows.reject(index, str(misfit), on_damage)
        row_type = self._root.to_arrow()
        self.schema = pa.schema(row_type)
        table = pa.Table.from_struct_array(pa.array(list(sound.values()), row_type))
        return rows.take(list(sound)), table

    def _parse(self, line: str) -> dict[str, Any]:
        if not line.lstrip().startswith("{"):
            advice = "For one JSON array, jq -c '.[]' writes an object a line"
            raise Misfit(
                f"expected a JSON object, found {reprlib.repr(line.strip())}. "
                + (advice if line.lstrip().startswith("[") else "See --skip-rows, --dead-letters")
            )
        try:
            row = json.loads(line, object_pairs_hook=_without_repeats, parse_float=_Written)
            kept = {
                key: self._changed(key, value)
                for key, value in row.items()
                if self._wanted is None or key.casefold() in self._wanted
            }
            # Fails on half a surrogate pair.
            json.dumps(kept, ensure_ascii=False, default=len).encode()
        except json.JSONDecodeError as error:
            raise Misfit(
                f"not valid JSON at character {error.pos + 1}: {error.msg}. Each line must be "
                "one whole object, as jq -c writes them. --dead-letters sets others aside"
            ) from None
        except (ValueError, RecursionError) as error:
            raise Misfit(f"not usable JSON: {error}") from None
        return kept

    def _changed(self, name: str, value: Any) -> Any:
        if name not in self._others and (change := self._changes.get(name.casefold())):
            return change(value)
        if isinstance(value, dict):
            return {key: self._changed(f"{name}.{key}", item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._changed(name, item) for item in value]
        if isinstance(value, _Written) and math.isinf(value):
            raise ValueError(f"the number {value.text[:40]} is too large")
        return float(value) if isinstance(value, _Written) else value


class _Written(float):
    """A fraction that remembers its spelling."""

    def __init__(self, text: str) -> None:
        self.text = text


def _as_text(value: Any) -> str | None:
    if isinstance(value, _Written):
        return value.text
    if value is None or isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False)


def _as_bytes(value: Any) -> Any:
    """Undoes how bytes are exported."""
    if isinstance(value, list):
        return list(map(_as_bytes, value))
    if is_base64(value):
        return base64.b64decode(value["base64"], validate=True)
    return None if (text := _as_text(value)) is None else text.encode()


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"the key {reprlib.repr(key)} stands twice in one object")
        found[key] = value
    return found


def _has_huge_float(values: Any) -> bool:
    if pa.types.is_struct(values.type):
        return any(map(_has_huge_float, values.flatten()))
    if pa.types.is_list(values.type):
        return _has_huge_float(pc.list_flatten(values))
    return bool(values.type == pa.float64() and (pc.max(pc.abs(values)).as_py() or 0) >= 2**53)

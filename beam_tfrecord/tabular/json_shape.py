"""The types that the values of JSON Lines have had so far, and what does not fit them."""

import reprlib
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from beam_tfrecord.core.scalars import SCALAR_TYPES
from beam_tfrecord.tabular.types import same_column, top_name

MAX_DEPTH = 32
MAX_KEYS = 10_000
MAX_NESTED_KEYS = 1000
_KINDS = {
    bool: "true or false",
    int: "a number",
    float: "a number",
    str: "text",
    bytes: "bytes",
    list: "a list",
    dict: "an object",
}


class Misfit(ValueError):
    pass


@dataclass
class Shape:
    """The type of the values at one place in the lines. A list's items are its child ""."""

    kind: type | None = None
    children: dict[str, "Shape"] = field(default_factory=dict)
    long: int = 0  # An integer seen here that a double would round.

    def to_arrow(self) -> pa.DataType:
        if self.kind is dict:
            return pa.struct({key: child.to_arrow() for key, child in self.children.items()})
        if self.kind is list:
            return pa.list_(self.children.get("", Shape()).to_arrow())
        return SCALAR_TYPES[self.kind] if self.kind else pa.null()

    def leaves(self) -> int:
        return sum(child.leaves() for child in self.children.values()) or 1

    def admit(self, value: Any, path: tuple[str, ...], *, widen: bool) -> None:
        kind = type(value)
        if value is None:
            return
        if len(path) > MAX_DEPTH:
            raise _misfit(path, f"is nested more than {MAX_DEPTH} deep")
        if kind is int and not -(2**63) <= value < 2**63:
            raise _misfit(path, f"holds {reprlib.repr(value)}, which no int64 can hold")
        long = value if kind is int and abs(value) > 2**53 else self.long
        if long and {kind, self.kind} == {int, float}:
            raise _misfit(path, f"has both fractions and {long}, which is too long for a float")
        if widen and (self.kind is None or (self.kind, kind) == (int, float)):
            self.kind = kind
        elif kind is not self.kind and (self.kind, kind) != (float, int):
            earlier = "an integer" if self.kind is int else _KINDS.get(self.kind, "null")  # type: ignore[arg-type]
            keep_as = "bytes" if is_base64(value) or "base64" in self.children else "text"
            raise _misfit(path, f"holds {reprlib.repr(value)}, but elsewhere {earlier}", keep_as)
        self.long = long
        if kind is list or kind is dict:
            for key, item in value.items() if kind is dict else (("", item) for item in value):
                if key not in self.children and not widen:
                    raise _misfit((*path, key), "is not in the --sample")
                most = MAX_NESTED_KEYS if path else MAX_KEYS
                if key not in self.children and len(self.children) >= most:
                    raise _misfit(path or (key,), f"brings more than {most} different keys")
                self.children.setdefault(key, Shape()).admit(item, (*path, key), widen=widen)

    def add_key(self, path: Sequence[str]) -> bool:
        """Gives a key that no value had a place. Returns whether it was such a key."""
        if top_name(path[0]) != path[0] and same_column(top_name(path[0]), self.children):
            return False  # The coder finds such a feature inside that key.
        shape = self
        for key in path:
            while shape.kind is list:
                shape = shape.children.get("", Shape())
            if shape.kind is not dict:
                break
            if (found := same_column(key, shape.children)) is None:
                shape.children[key] = Shape()
                return True
            shape = shape.children[found]
        return False


def is_base64(value: Any) -> bool:
    return isinstance(value, dict) and [*map(type, value.values())] == [str] and "base64" in value


def _misfit(path: tuple[str, ...], what: str, keep_as: str = "text") -> Misfit:
    name = ".".join(filter(None, path))[:200]
    holder = path[0][:200] if len(path) > MAX_DEPTH else name
    return Misfit(
        f"{name!r} {what}. Pass --type {shlex.quote(f'{holder}={keep_as}')} to keep it as "
        f"{keep_as}, or see --dead-letters"
    )

"""The error for a row or a record that does not fit its schema."""

import reprlib
from typing import Any


class ExampleError(ValueError):
    """A bad row or record. `index` is its position in the batch, or None outside a batch."""

    def __init__(self, cause: str, index: int | None = None) -> None:
        super().__init__(cause if index is None else f"record {index}: {cause}")
        self.cause = cause
        self.index = index

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.cause, self.index)

    def at(self, index: int) -> "ExampleError":
        return ExampleError(self.cause, index)


def mismatch(feature: str, expected: object, found: object) -> ExampleError:
    return ExampleError(f"feature {feature!r}: expected {expected}, found {found}")


def wrong_count(feature: str, expected: object, found: object) -> ExampleError:
    return ExampleError(
        f"feature {feature!r} got wrong number of values: expected {expected}, found {found}"
    )


def not_text(feature: str, found: bytes) -> ExampleError:
    return mismatch(feature, "UTF-8 text", describe(found))


def describe(value: object) -> str:
    """A value and its type, cut short enough for a message."""
    if value is None:
        return "None"
    if isinstance(value, int) and value.bit_length() > 128:
        return f"an int of {value.bit_length()} bits"
    return f"{type(value).__name__} {reprlib.repr(value)}"

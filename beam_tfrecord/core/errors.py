"""How damage is reported: as an error by default, or as a value for dead letters."""

from collections.abc import Callable
from typing import Any, NamedTuple


class CorruptFileError(ValueError):
    """A file that cannot be read on from `offset`, which counts stored bytes."""

    def __init__(self, path: str, offset: int, cause: str, prefix: str = "") -> None:
        super().__init__(f"{prefix}{path}, byte {offset}: {cause}")
        self.path = path
        self.offset = offset
        self.cause = cause
        self._prefix = prefix

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.path, self.offset, self.cause, self._prefix)


class Damage(NamedTuple):
    """A skipped range of stored bytes. `record` is set where a sound record did not decode."""

    path: str
    offset: int
    length: int
    cause: str
    record: bytes | None = None


OnDamage = Callable[[Damage], object]

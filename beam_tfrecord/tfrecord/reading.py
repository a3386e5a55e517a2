"""What the readers of plain and of compressed files share."""

from dataclasses import dataclass

from beam_tfrecord.core.blocks import MAX_RECORD_BYTES
from beam_tfrecord.core.errors import CorruptFileError, Damage, OnDamage
from beam_tfrecord.core.files import Source


@dataclass(frozen=True)
class Reading:
    """One read of one TFRecord file."""

    source: Source
    on_damage: OnDamage | None = None
    max_record_bytes: int = MAX_RECORD_BYTES

    def report(self, start: int, end: int, cause: str) -> None:
        """Raises, or with dead letters on, reports the stored bytes `[start, end)` as skipped."""
        start, end = min(start, self.source.size), min(end, self.source.size)
        if self.on_damage is None:
            raise CorruptFileError(self.source.path, start, cause, "Not a valid TFRecord. ")
        self.on_damage(Damage(self.source.path, start, end - start, cause))

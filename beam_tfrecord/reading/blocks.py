"""The one way into a file: under the splittable DoFn, the command line and the local readers."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Literal

from beam_tfrecord.core.blocks import BLOCK_BYTES, MAX_RECORD_BYTES, Block, joined
from beam_tfrecord.core.errors import OnDamage
from beam_tfrecord.core.files import Source, open_source
from beam_tfrecord.core.patterns import FilePattern, match_files
from beam_tfrecord.core.ranges import ByteRange
from beam_tfrecord.sequencefile import splitting as sequencefile
from beam_tfrecord.sequencefile.header import is_sequence_file
from beam_tfrecord.tfrecord import splitting as tfrecord
from beam_tfrecord.tfrecord.options import AnyOptions, compression_name
from beam_tfrecord.tfrecord.reading import Reading

Format = Literal["tfrecord", "sequencefile"]


@dataclass(frozen=True)
class BlockReader:
    """How to read. A `file_format` or `compression` of None is told from the content."""

    file_format: Format | None = None
    compression: str | None = None
    max_record_bytes: int = MAX_RECORD_BYTES
    block_bytes: int = BLOCK_BYTES  # More joins the blocks of a TFRecord file.

    def __post_init__(self) -> None:
        if self.max_record_bytes < 0:
            raise ValueError(f"max_record_bytes must not be negative: {self.max_record_bytes}")

    def can_split(self, path: str, *, dead_letters: bool) -> bool:
        with open_source(path) as source:
            head = source.read(0, tfrecord.HEAD_BYTES)
        return _holds_sequence_file(head) or tfrecord.can_split(head, dead_letters=dead_letters)

    def read(
        self, path: str, owned: ByteRange, on_damage: OnDamage | None
    ) -> Generator[Block, None, None]:
        with open_source(path) as source:
            yield from self._read(source, owned, on_damage)

    def read_files(
        self, pattern: FilePattern, owned: ByteRange, on_damage: OnDamage | None
    ) -> Iterator[Block]:
        """A pattern with no match is an error at once."""
        files = match_files(pattern)
        return (block for file in files for block in self.read(file.path, owned, on_damage))

    def _read(
        self, source: Source, owned: ByteRange, on_damage: OnDamage | None
    ) -> Iterator[Block]:
        is_sequence = _holds_sequence_file(source.read(0, tfrecord.HEAD_BYTES))
        if self.file_format == "sequencefile" or (is_sequence and self.file_format is None):
            source.expect(owned.end)
            return sequencefile.read_range(
                source, owned, on_damage=on_damage, max_record_bytes=self.max_record_bytes
            )
        reading = Reading(source, on_damage, self.max_record_bytes)
        if not is_sequence:
            blocks = tfrecord.read_range(reading, owned, self.compression)
            return joined(blocks, self.block_bytes) if self.block_bytes > BLOCK_BYTES else blocks
        if owned.start == 0 and owned.claim(0):
            cause = "it is a SequenceFile: use ReadFromSequenceFile or SequenceFileReader"
            reading.report(0, source.size, cause)
        return iter(())


def _holds_sequence_file(head: bytes) -> bool:
    return tfrecord.detect_compression(head) is None and is_sequence_file(head)


def read_blocks(
    path: FilePattern,
    start: int = 0,
    end: int | None = None,
    *,
    on_damage: OnDamage | None = None,
    max_record_bytes: int = MAX_RECORD_BYTES,
) -> Iterator[Block]:
    """Yields the blocks that the stored bytes `[start, end)` own, in each matched file.

    Ranges that cover a file give each record once, or an error. A file that cannot be split
    belongs to the range that holds byte 0. Damage raises `CorruptFileError`, or goes to
    `on_damage` and is skipped. Every checksum is checked, the gzip trailer's included.
    """
    reader = BlockReader(max_record_bytes=max_record_bytes)
    return reader.read_files(path, ByteRange(start, end), on_damage)


def tf_record_iterator(
    path: FilePattern, options: AnyOptions = None, *, max_record_bytes: int = MAX_RECORD_BYTES
) -> Iterator[bytes]:
    """Yields the records of TFRecord files in order. With no type given, it detects compression."""
    reader = BlockReader("tfrecord", compression_name(options), max_record_bytes)
    return chain.from_iterable(reader.read_files(path, ByteRange(), None))

"""The start of a SequenceFile, which says how the rest is stored."""

from dataclasses import dataclass, field

from beam_tfrecord.core.errors import CorruptFileError
from beam_tfrecord.core.files import Source
from beam_tfrecord.sequencefile._wire import encode_vlong, peek_vlong
from beam_tfrecord.sequencefile.codecs import CODEC_CLASSES
from beam_tfrecord.sequencefile.window import Window

MAGIC = b"SEQ"
VERSION = 6
SYNC_ESCAPE = b"\xff" * 4
MARKER_BYTES = 16
SYNC_BYTES = len(SYNC_ESCAPE) + MARKER_BYTES
MAX_METADATA_PAIRS = 65_536
MAX_HEADER_BYTES = 16 << 20

# Whether a file is compressed, and whether in blocks.
_FLAGS = {"none": b"\0\0", "record": b"\1\0", "block": b"\1\1"}
COMPRESSIONS = tuple(_FLAGS)


@dataclass(frozen=True)
class Header:
    """Classes have their full Java names. `compression` and `codec` are as a writer takes them.

    `codec` is None in an uncompressed file. `length` counts the header's bytes, marker included.
    """

    key_class: str
    value_class: str
    compression: str
    codec: str | None
    metadata: dict[str, str] = field(hash=False)
    sync_marker: bytes
    length: int = 0

    @property
    def codec_class(self) -> str | None:
        return CODEC_CLASSES[self.codec] if self.codec else None

    @property
    def sync(self) -> bytes:
        return SYNC_ESCAPE + self.sync_marker

    def encode(self) -> bytes:
        parts = [MAGIC, bytes([VERSION]), _text(self.key_class), _text(self.value_class)]
        parts += [_FLAGS[self.compression], _text(self.codec_class) if self.codec_class else b""]
        parts += [len(self.metadata).to_bytes(4)]
        parts += [_text(name) + _text(value) for name, value in sorted(self.metadata.items())]
        return b"".join([*parts, self.sync_marker])


def is_sequence_file(head: bytes) -> bool:
    """Whether a file that starts with `head` claims to be a SequenceFile, of any version."""
    # A version is no printable character or white space, as what follows "SEQ" in a text is.
    return head[:3] == MAGIC and (len(head) == 3 or (head[3] < 32 and head[3] not in b"\t\n\r"))


def read_header(source: Source) -> Header:
    """Raises CorruptFileError for damage, and for a version or codec that cannot be read."""
    return parse_header(Window(source))


def parse_header(window: Window) -> Header:
    """Leaves `window` at the header's end."""
    fields = _Fields(window)
    try:
        return fields.header()
    except ValueError as error:
        raise CorruptFileError(window.source.path, fields.start, str(error)) from None


class _Fields:
    def __init__(self, window: Window) -> None:
        self._window = window
        self.start = 0  # Of the field that was read last.

    def header(self) -> Header:
        head = bytes(self._window.view(4)[:4])
        if not MAGIC.startswith(head[:3]):
            raise ValueError(f"not a SequenceFile: the magic is {head[:3]!r}, not {MAGIC!r}")
        self._take(3)
        if (version := self._take(1)[0]) != VERSION:
            raise ValueError(f"SequenceFile version {version} is not supported, only {VERSION} is")
        key_class, value_class = self._text(), self._text()
        flags = self._take(2)
        compression = next((name for name in _FLAGS if _FLAGS[name] == flags), None)
        if compression is None:
            raise ValueError(f"the compression flags {flags.hex(' ')} are invalid")
        codec = None if compression == "none" else self._codec()
        count = int.from_bytes(self._take(4), signed=True)
        if not 0 <= count <= MAX_METADATA_PAIRS:
            raise ValueError(f"expected 0 to {MAX_METADATA_PAIRS} metadata pairs, found {count}")
        metadata = {self._text(): self._text() for _ in range(count)}
        marker = self._take(MARKER_BYTES)
        length = self._window.position
        return Header(key_class, value_class, compression, codec, metadata, marker, length)

    def _codec(self) -> str:
        found = self._text()
        for name, java_class in CODEC_CLASSES.items():
            if found == java_class:
                return name
        supported = ", ".join(CODEC_CLASSES)
        raise ValueError(f"the codec {found[:200]!r} is not supported, only {supported} are")

    def _text(self) -> str:
        self.start = self._window.position
        size, prefix_size = peek_vlong(self._window.view(9))
        if size < 0 and prefix_size <= self._window.remaining:
            raise ValueError(f"a length in the header is negative ({size})")
        # A Text can hold any bytes. These come back as they were when the metadata is written.
        data = self._take(prefix_size + max(size, 0))[prefix_size:]
        return data.decode(errors="surrogateescape")

    def _take(self, count: int) -> bytes:
        window = self._window
        self.start = window.position
        if count > window.remaining:
            raise ValueError(
                f"the header is truncated: a field needs {count} bytes, "
                f"only {window.remaining} remain"
            )
        if window.position + count > MAX_HEADER_BYTES:
            raise ValueError(f"the header is longer than the limit of {MAX_HEADER_BYTES} bytes")
        data = bytes(window.view(count)[:count])
        window.move_to(window.position + count)
        return data


def _text(text: str) -> bytes:
    data = text.encode(errors="surrogateescape")
    return encode_vlong(len(data)) + data

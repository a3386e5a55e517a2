"""Tells a file's format from its content, and where that cannot tell, from its name."""

import re

from beam_tfrecord.core.files import Source, StrPath, open_source
from beam_tfrecord.sequencefile.header import is_sequence_file
from beam_tfrecord.tfrecord._frames import stated_length
from beam_tfrecord.tfrecord.streams import Inflation, compression_by_magic

_BY_NAME = {
    "csv": "csv|tsv|tab|psv",
    "jsonl": "jsonl|ndjson|json",
    "parquet": "parquet|pq",
}
_HEAD_BYTES = 256
_TEXT = re.compile(rb"[^\x00-\x08\x0e-\x1a]+")


def detect_format(path: StrPath) -> str:
    """One of "tfrecord", "sequencefile", "parquet", "csv" and "jsonl".

    What is like none of them counts as TFRecord, whose reader says what is wrong with it.
    """
    with open_source(path) as source:
        head = source.read(0, _HEAD_BYTES)
        if stated_length(head) is not None:
            return "tfrecord"
        if is_sequence_file(head):
            return "sequencefile"
        if head.startswith(b"PAR1") and not _TEXT.fullmatch(head):
            return "parquet"
        head = _inflated_head(source, head)
    if stated_length(head) is not None:
        return "tfrecord"
    name = source.path.lower()
    for file_format, ends in _BY_NAME.items():
        if re.search(rf"\.({ends})(\.(gz|bz2|zst|zstd|xz))?$", name):
            return file_format
    if re.match(rb'(\xef\xbb\xbf)?\s*\{\s*"', head):
        return "jsonl"
    is_delimited = _TEXT.fullmatch(head) and re.match(rb"[^\r\n]*[,;\t|]", head)
    return "csv" if is_delimited and ".tfrec" not in name.rpartition("/")[2] else "tfrecord"


def stream_compression(head: bytes) -> str | None:
    """How a text file is compressed. Ordinary words can pass for zlib's two bytes, or for BZh."""
    compression = compression_by_magic(head)
    if compression == "bzip2" and head[4:10] not in (b"1AY&SY", b"\x17rE8P\x90"):
        return None
    return None if compression == "deflate" else compression


def _inflated_head(source: Source, head: bytes) -> bytes:
    compression = stream_compression(head)
    if compression is None:
        return head
    inflated = b""
    for part in Inflation(source, compression, 0, source.size).all_streams():
        inflated += part[:_HEAD_BYTES]
        if len(inflated) >= _HEAD_BYTES:
            break
    return inflated[:_HEAD_BYTES]

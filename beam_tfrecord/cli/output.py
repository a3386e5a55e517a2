"""What `convert` writes: the format, the compression and the names."""

import argparse
import glob
import os
import re
from dataclasses import dataclass

from beam_tfrecord.cli.inputs import FORMAT_NAMES
from beam_tfrecord.cli.staging import is_local, same_file

# The first of each is the one that this command adds to a prefix.
_FORMAT_ENDS = {
    "tfrecord": (".tfrecord", ".tfrecords", ".tfrec", ".tfr"),
    "parquet": (".parquet", ".pq"),
    "jsonl": (".jsonl", ".ndjson", ".json"),
    "sequencefile": (".seq", ".sequencefile"),
    "csv": (".csv", ".tsv"),
}
_COMPRESSION_ENDS = {
    "gzip": (".gz",),
    "zlib": (".zz", ".deflate"),
    "bzip2": (".bz2",),
    "zstd": (".zst", ".zstd"),
    "xz": (".xz",),
}
# The first of each is the default.
_COMPRESSIONS = {
    "tfrecord": ("gzip", "zlib", "bzip2", "zstd", "xz", "none"),
    "parquet": ("snappy", "gzip", "zstd", "lz4", "brotli", "none"),
    "jsonl": ("none", "gzip", "bzip2", "zstd"),
    "sequencefile": ("zlib", "gzip", "bzip2", "snappy", "lz4", "zstd", "none"),
}
_SHARD = r"-\d{5,}-of-\d{5,}"
_SYNONYMS = {"uncompressed": "none", "deflate": "zlib", "default": "zlib", "lzma": "xz"}


@dataclass(frozen=True)
class Output:
    """With `single`, the prefix and the suffix are the name of the one file."""

    file_format: str
    compression: str
    prefix: str
    suffix: str
    single: bool

    def shown(self, shards: int | None = None) -> str:
        if self.single:
            return self.prefix + self.suffix
        index, count = "00000" if shards == 1 else "*", "*" if shards is None else f"{shards:05}"
        return f"{self.prefix}-{index}-of-{count}{self.suffix}"

    def may_write(self, path: str) -> bool:
        """Whether `path` is one of this output's names, under which a run replaces a file."""
        folder, base = os.path.split(self.prefix)
        shard = "" if self.single else _SHARD
        ours = re.compile(re.escape(base) + shard + re.escape(self.suffix), re.IGNORECASE)
        spellings = {path, os.path.realpath(path) if is_local(path) else path}
        names = filter(ours.fullmatch, map(os.path.basename, spellings))
        return any(same_file(os.path.join(folder, name), path) for name in names)

    def namesakes(self) -> list[str]:
        """The local files of this name and format, with any compression and any shards."""
        ends = "|".join(map(re.escape, _FORMAT_ENDS[self.file_format]))
        stem = glob.escape(self.prefix)
        return sorted(
            path
            for path in (glob.glob(stem + "[-.]*") if is_local(self.prefix) else ())
            if re.fullmatch(rf"({_SHARD})?({ends})(\.\w+)?", path[len(self.prefix) :], re.I)
        )


def plan_output(arguments: argparse.Namespace) -> Output:
    name: str = arguments.output
    if not name:
        raise ValueError("OUTPUT is empty")
    if name.endswith("/") or (is_local(name) and os.path.isdir(name)):
        name = os.path.join(name, "part")
    stem, named_compression = _split(name, _COMPRESSION_ENDS)
    stem, named_format = _split(stem, _FORMAT_ENDS)
    file_format = arguments.output_format or named_format or "tfrecord"
    if file_format == "csv":
        raise ValueError("convert does not write CSV. Write .parquet or .jsonl")
    if named_format not in (None, file_format):
        raise ValueError(f"--to {file_format} contradicts the name {name}")

    allowed = _COMPRESSIONS[file_format]
    in_name = file_format in ("tfrecord", "jsonl")  # The others compress inside the file.
    flagged = _SYNONYMS.get(arguments.compression, arguments.compression)
    if named_compression and (flagged not in (None, named_compression) or not in_name):
        raise ValueError(f"the name {name} does not fit the format or --compression")
    plain_name = "none" if named_format and in_name else None
    compression = flagged or named_compression or plain_name or allowed[0]
    if compression not in allowed:
        raise ValueError(
            f"{FORMAT_NAMES[file_format]} takes --compression {', '.join(allowed)}, "
            f"not {compression}"
        )
    if arguments.level is not None and (compression == "none" or file_format == "sequencefile"):
        raise ValueError("--level needs compressed TFRecord or Parquet output")

    sharded = any([arguments.shards, arguments.shard_size, arguments.shard_records])
    if arguments.shards and (arguments.shard_size or arguments.shard_records):
        raise ValueError("--shards cannot be combined with --shard-size or --shard-records")
    if arguments.seed is not None and not arguments.shuffle:
        raise ValueError("--seed has no effect without --shuffle")
    if stem != name:
        return Output(file_format, compression, stem, name[len(stem) :], not sharded)
    end = _COMPRESSION_ENDS.get(compression, [""])[0] if in_name else ""
    return Output(file_format, compression, name, _FORMAT_ENDS[file_format][0] + end, False)


def _split(name: str, ends: dict[str, tuple[str, ...]]) -> tuple[str, str | None]:
    stem, end = os.path.splitext(name)
    found = next((key for key in ends if end.lower() in ends[key]), None)
    return (stem, found) if found else (name, None)

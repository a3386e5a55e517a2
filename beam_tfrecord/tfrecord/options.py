"""Compression settings, under TensorFlow's names and Beam's."""

import enum
import operator
from collections.abc import Container
from typing import ClassVar, TypeAlias, TypeGuard


class TFRecordCompressionType(enum.IntEnum):
    NONE = 0
    ZLIB = 1
    GZIP = 2


AnyOptions: TypeAlias = "TFRecordOptions | str | int | None"

# Inside the package a compression goes by Beam's name.
_SUFFIXES = {
    "uncompressed": (),
    "gzip": (".gz",),
    "deflate": (".deflate",),
    "bzip2": (".bz2",),
    "zstd": (".zst", ".zstd"),
    "lzma": (".xz", ".lzma"),
}
_NAMES: dict[object, str | None] = {
    **{name: name for name in _SUFFIXES},
    **{None: None, "auto": None, "": "uncompressed", "ZLIB": "deflate", "GZIP": "gzip"},
    **{0: "uncompressed", 1: "deflate", 2: "gzip"},
}
_SIZES = {"input_buffer_size": 1, "output_buffer_size": 2}
_ZLIB_OPTIONS: dict[str, tuple[Container[int], str]] = {
    "flush_mode": ((0, 1, 2, 3, 5), "a zlib flush mode other than Z_FINISH"),
    "window_bits": ([*range(8, 16), *range(25, 32)], "8 to 15, or 25 to 31 for GZIP"),
    "compression_level": (range(-1, 10), "-1 to 9"),
    "compression_method": ((8,), "8 (DEFLATED)"),
    "mem_level": (range(1, 10), "1 to 9"),
    "compression_strategy": (range(5), "0 to 4"),
}


class TFRecordOptions:
    """How a TFRecord file is compressed. Each option means what it means in TensorFlow."""

    compression_type_map: ClassVar[dict[int, str]] = {
        TFRecordCompressionType.ZLIB: "ZLIB",
        TFRecordCompressionType.GZIP: "GZIP",
        TFRecordCompressionType.NONE: "",
    }

    def __init__(
        self,
        compression_type: AnyOptions = None,
        flush_mode: int | None = None,
        input_buffer_size: int | None = None,
        output_buffer_size: int | None = None,
        window_bits: int | None = None,
        compression_level: int | None = None,
        compression_method: int | None = None,
        mem_level: int | None = None,
        compression_strategy: int | None = None,
    ) -> None:
        self.compression_type = compression_type
        self.flush_mode = flush_mode
        self.input_buffer_size = input_buffer_size
        self.output_buffer_size = output_buffer_size
        self.window_bits = window_bits
        self.compression_level = compression_level
        self.compression_method = compression_method
        self.mem_level = mem_level
        self.compression_strategy = compression_strategy
        if _is_options(compression_type):
            for name in [*_SIZES, *_ZLIB_OPTIONS]:
                if getattr(self, name) is None:
                    setattr(self, name, getattr(compression_type, name))
        _check(self)

    @classmethod
    def get_compression_type_string(cls, options: AnyOptions) -> str:
        """TensorFlow's name for the compression: "GZIP", "ZLIB" or "". Else Beam's."""
        name = compression_name(options) or "uncompressed"
        return {"uncompressed": "", "deflate": "ZLIB", "gzip": "GZIP"}.get(name, name)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TFRecordOptions) and vars(self) == vars(other)

    def __repr__(self) -> str:
        given = [f"{name}={value!r}" for name, value in vars(self).items() if value is not None]
        return f"TFRecordOptions({', '.join(given)})"


def compression_name(options: AnyOptions) -> str | None:
    """Beam's name for the compression, or None where it is left open."""
    while _is_options(options):
        options = options.compression_type
    if not isinstance(options, str | int | None) or options not in _NAMES:
        raise ValueError(
            f'Not a valid compression_type: "{options}". Use "GZIP", "ZLIB", "", a '
            f"TFRecordCompressionType, or one of auto, {', '.join(_SUFFIXES)}"
        )
    return _NAMES[options]


def zlib_options_set(options: TFRecordOptions) -> list[str]:
    return [name for name in _ZLIB_OPTIONS if getattr(options, name) is not None]


def settle(options: AnyOptions, compression_type: AnyOptions, name: str) -> TFRecordOptions:
    """The options for writing a file called `name`, with Beam's name as their compression type."""
    given = {compression_name(options), compression_name(compression_type)} - {None}
    if len(given) > 1:
        raise ValueError(f"compression_type={compression_type!r} conflicts with {options!r}")
    by_suffix = (kind for kind, ends in _SUFFIXES.items() if name.lower().endswith(ends))
    full = [one for one in (options, compression_type) if _is_options(one)]
    settled = TFRecordOptions(full[0] if full else None)
    settled.compression_type = given.pop() if given else next(by_suffix, "uncompressed")
    _check(settled)  # As in TensorFlow, users also set attributes after construction.
    return settled


def _is_options(value: object) -> TypeGuard[TFRecordOptions]:
    """Ours or TensorFlow's, which have the same attributes."""
    return hasattr(value, "compression_strategy")


def _check(options: TFRecordOptions) -> None:
    compression = compression_name(options)
    for name, least in _SIZES.items():
        if (size := getattr(options, name)) is not None and operator.index(size) < least:
            raise ValueError(f"{name} must be at least {least}, not {size}")
    for name in zlib_options_set(options):
        allowed, expected = _ZLIB_OPTIONS[name]
        if operator.index(value := getattr(options, name)) not in allowed:
            raise ValueError(f"{name} must be {expected}, not {value}")
        if compression in ("bzip2", "zstd", "lzma") and name != "compression_level":
            raise ValueError(f"{name} is a zlib option, and does not apply to {compression}")
    if compression == "deflate" and (options.window_bits or 0) > 15:
        raise ValueError(f"window_bits must be 8 to 15 for ZLIB, not {options.window_bits}")

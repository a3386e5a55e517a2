"""TFRecord and SequenceFile I/O for Apache Beam, with no TensorFlow and no JVM.

Names load on first use, so that local files and the coders do not pay for importing Beam.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from beam_tfrecord.build_check import check_kernels

check_kernels()

if TYPE_CHECKING:
    from beam_tfrecord.core.blocks import Block as Block
    from beam_tfrecord.core.errors import CorruptFileError as CorruptFileError
    from beam_tfrecord.core.errors import Damage as Damage

_EXPORTS = {
    "core.blocks": ["Block"],
    "core.errors": ["CorruptFileError", "Damage"],
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__

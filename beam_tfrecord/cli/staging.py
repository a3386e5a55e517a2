"""Lets a single file appear whole or not at all."""

import contextlib
import os
import tempfile
from collections.abc import Iterator


def is_local(path: str) -> bool:
    return "://" not in path


@contextlib.contextmanager
def staged(path: str) -> Iterator[str]:
    """Gives a hidden path of the same name, whose file replaces `path` if all goes well."""
    if not is_local(path):
        yield path
        return
    if os.path.isdir(path) or not os.path.basename(path):
        raise ValueError(f"{path} is a folder, not the name of a file")
    folder, name = os.path.split(path)
    os.makedirs(folder or ".", exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".beam-tfrecord-", dir=folder or ".") as hidden:
        yield os.path.join(hidden, name)
        os.replace(os.path.join(hidden, name), path)


def same_file(one: str, other: str) -> bool:
    if os.path.exists(one) and os.path.exists(other):
        return os.path.samefile(one, other)
    return os.path.realpath(one) == os.path.realpath(other)

"""Refuses to run kernels that are not compiled, or that are older than their source."""

import os
from glob import escape, glob
from importlib.machinery import EXTENSION_SUFFIXES


def check_kernels() -> None:
    package = os.path.dirname(__file__)
    root = os.path.dirname(package)
    # An installer sets file times as it likes, so only a checkout can be told to be stale.
    in_checkout = os.path.exists(os.path.join(root, "setup.py"))
    headers = glob(os.path.join(escape(package), "*", "*.pxd"))
    for source in glob(os.path.join(escape(package), "*", "_[!_]*.py")):
        built = source.removesuffix(".py") + EXTENSION_SUFFIXES[0]
        if not os.path.exists(built):
            problem = "is not compiled"
        elif in_checkout and os.path.getmtime(built) < max(
            map(os.path.getmtime, [source, *headers])
        ):
            problem = "is newer than its compiled form"
        else:
            continue
        raise ImportError(f"{source} {problem}. To rebuild, run `pip install -e .` in {root}")

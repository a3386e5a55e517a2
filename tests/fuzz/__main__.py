"""Runs one harness under atheris: `python -m tests.fuzz NAME CORPUS_FOLDER [libFuzzer flags]`."""

import importlib
import sys
from pathlib import Path

import atheris

_, name, folder, *flags = sys.argv
with atheris.instrument_imports(include=["beam_tfrecord"]):
    # Small blocks let short inputs reach the code that joins them.
    importlib.import_module("beam_tfrecord.core.blocks").BLOCK_BYTES = 1 << 10
    harness = importlib.import_module(f"tests.fuzz.fuzz_{name}")
    seeds = harness.seeds()
    harness.check(seeds[0])  # The package imports its modules on first use.
Path(folder).mkdir(parents=True, exist_ok=True)
for index, seed in enumerate(seeds):
    Path(folder, f"seed-{index}").write_bytes(seed)
atheris.Setup([sys.argv[0], folder, *flags], harness.check)
atheris.Fuzz()

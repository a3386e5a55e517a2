import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import beam_tfrecord


@pytest.mark.parametrize("name", beam_tfrecord.__all__)
def test_every_public_name_loads(name):
    assert getattr(beam_tfrecord, name).__name__ == name


@pytest.mark.parametrize("fault", ["is not compiled", "is newer than its compiled form"])
def test_a_missing_or_stale_build_says_how_to_rebuild(tmp_path, fault):
    package = shutil.copytree(Path(beam_tfrecord.__file__).parent, tmp_path / "beam_tfrecord")
    (tmp_path / "setup.py").touch()
    if fault == "is not compiled":
        for built in package.glob("tfrecord/_frames.*.*"):
            built.unlink()
    else:
        os.utime(package / "tfrecord/_frames.py")
    command = [sys.executable, "-c", "import beam_tfrecord"]
    error = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr
    assert f"_frames.py {fault}. To rebuild, run `pip install -e .`" in error

"""Installs the package as users and workers get it. It compiles three times, so it is opt-in."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent

pytestmark = [
    pytest.mark.skipif(
        os.environ.get("BEAM_TFRECORD_TEST_INSTALL") != "1",
        reason="set BEAM_TFRECORD_TEST_INSTALL=1",
    ),
    pytest.mark.xdist_group("install"),
]

PROBE = """
import importlib.util, pathlib, sys, beam_tfrecord
home = pathlib.Path(beam_tfrecord.__file__).parent
assert home.is_relative_to(sys.prefix), home
assert (home / "py.typed").exists() and (home / "providers.yaml").exists()
assert not any(map(importlib.util.find_spec, ["tensorflow", "Cython"]))
"""


def run(*command, cwd):
    # What is tested is the packaging, and the optimiser takes most of a build's time.
    environment = {**os.environ, "CFLAGS": "-O0 -g0", "PYTHONPATH": ""}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A clean environment, beside a clone of the last commit."""
    home = tmp_path_factory.mktemp("install")
    run("git", "clone", "--quiet", ROOT, "clone", cwd=home)
    run(sys.executable, "-m", "venv", "clean", cwd=home)
    run(sys.executable, "-m", "venv", "builder", cwd=home)
    run("builder/bin/pip", "install", "build", cwd=home)
    return home


def from_wheel(home):
    run("builder/bin/python", "-m", "build", "--wheel", "--outdir", "dist", "clone", cwd=home)
    return ["--only-binary=beam-tfrecord", *home.glob("dist/*.whl")]


def from_sdist(home):
    run("builder/bin/python", "-m", "build", "--sdist", "--outdir", "dist", "clone", cwd=home)
    return list(home.glob("dist/*.tar.gz"))


def from_git(home):
    return [f"git+{(home / 'clone').as_uri()}"]


@pytest.mark.parametrize("source", [from_wheel, from_sdist, from_git])
def test_convert_works_outside_the_checkout(home, source, tmp_path):
    pip, python, command = (
        home / "clean/bin" / name for name in ("pip", "python", "beam-tfrecord")
    )
    run(pip, "uninstall", "--yes", "beam-tfrecord", cwd=tmp_path)
    run(pip, "install", *source(home), cwd=tmp_path)
    run(python, "-c", PROBE, cwd=tmp_path)
    run(python, home / "clone/pipelines/make_sample_input.py", "in", cwd=tmp_path)
    run(command, "convert", "in", "out/part", "--workers", "2", cwd=tmp_path)
    assert run(command, "count", "out", cwd=tmp_path) == "40000\n"
    (tmp_path / "a.csv").write_text("zip,n\n007,1\n")
    run(command, "convert", "a.csv", "a.tfrecord.gz", cwd=tmp_path)
    printed = run(command, "head", "a.tfrecord.gz", "--json", cwd=tmp_path)
    assert printed == '{"n": [1], "zip": ["007"]}\n'

"""Installs the package as users and workers get it. It compiles three times, so it is opt-in."""

import ast
import json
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
import importlib.util, inspect, pathlib, sys, beam_tfrecord
home = pathlib.Path(beam_tfrecord.__file__).parent
assert home.is_relative_to(sys.prefix), home
assert (home / "py.typed").exists() and (home / "providers.yaml").exists()
assert not any(map(importlib.util.find_spec, ["tensorflow", "Cython"]))

with beam_tfrecord.TFRecordWriter("probe.gz") as writer:
    writer.write(b"a record")
assert list(beam_tfrecord.tf_record_iterator("probe.gz")) == [b"a record"]
assert inspect.isbuiltin(sys.modules["beam_tfrecord.tfrecord._frames"].crc32c)
assert "tensorflow" not in sys.modules
"""
TABLE = """
import pyarrow as pa, pyarrow.parquet as pq
table = pa.table({"id": [2**62, None], "name": ["é", ""], "tokens": [[1, 2], []]})
"""
WRITE_TABLE = TABLE + "pq.write_table(table, 'a.parquet')"
CHECK_TABLE = TABLE + "assert pq.read_table('back.parquet').equals(table)"
# Wheels for these tags install on Linux x86-64 with glibc 2.28, and on macOS 14 for arm64.
PLATFORMS = {
    "linux": ["manylinux2014_x86_64", *(f"manylinux_2_{n}_x86_64" for n in range(17, 29))],
    "macos": ["macosx_14_0_arm64"],
}


def run(*command, cwd, **variables):
    # What is tested is the packaging, and the optimiser takes most of a build's time.
    environment = {**os.environ, "CFLAGS": "-O0 -g0", "PYTHONPATH": "", **variables}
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
    return ["--only-binary=:all:", *home.glob("dist/*.whl")]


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
    compilers = {"CC": "false", "CXX": "false"} if source is from_wheel else {}
    run(pip, "install", *source(home), cwd=tmp_path, **compilers)
    run(python, "-c", PROBE, cwd=tmp_path)
    run(python, home / "clone/pipelines/make_sample_input.py", "in", cwd=tmp_path)
    run(command, "convert", "in", "out/part", "--workers", "2", cwd=tmp_path)
    assert run(command, "count", "out", cwd=tmp_path) == "40000\n"
    (tmp_path / "a.csv").write_text("zip,n\n007,1\n")
    run(command, "convert", "a.csv", "a.tfrecord.gz", cwd=tmp_path)
    printed = run(command, "head", "a.tfrecord.gz", "--json", cwd=tmp_path)
    assert printed == '{"n": [1], "zip": ["007"]}\n'
    run(python, "-c", WRITE_TABLE, cwd=tmp_path)
    run(command, "convert", "a.parquet", "shards/", cwd=tmp_path)
    run(command, "convert", "shards", "back.parquet", "--schema", "a.parquet", cwd=tmp_path)
    run(python, "-c", CHECK_TABLE, cwd=tmp_path)


@pytest.mark.parametrize("platform", PLATFORMS)
def test_the_dependencies_resolve_to_wheels_and_tensorflow_is_not_among_them(home, platform):
    setup = ast.walk(ast.parse((ROOT / "setup.py").read_text()))
    (declared,) = (node.value for node in setup if getattr(node, "arg", "") == "install_requires")
    flags = ["--dry-run", "--quiet", "--report=-", "--only-binary=:all:", "--target=unused"]
    flags += [f"--platform={tag}" for tag in PLATFORMS[platform]]
    report = run("builder/bin/pip", "install", *flags, *ast.literal_eval(declared), cwd=home)
    names = {one["metadata"]["name"].replace("_", "-") for one in json.loads(report)["install"]}
    assert {"apache-beam", "crc32c", "isal"} <= names
    assert {name for name in names if name.startswith("tensorflow")} == {"tensorflow-metadata"}

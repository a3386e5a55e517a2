import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

ROOT = Path(__file__).parent.parent

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_configure(config):
    if not hasattr(config, "workerinput"):  # Only once, where tests run in parallel.
        build = [sys.executable, "setup.py", "-q", "build_ext", "--inplace"]
        subprocess.run(build, cwd=ROOT, check=True)
    # Worker processes import the package and these tests too.
    os.environ["PYTHONPATH"] = str(ROOT)


@pytest.fixture(autouse=True)
def grpc_on_loopback(monkeypatch):
    """Beam's local runner otherwise listens on every interface."""
    import grpc._server

    bind = grpc._server._Server.add_insecure_port
    monkeypatch.setattr(
        grpc._server._Server,
        "add_insecure_port",
        lambda self, address: bind(self, address.replace("[::]", "localhost")),
    )


@pytest.fixture
def small_blocks(monkeypatch):
    """Makes a file of a few kilobytes behave like one of many megabytes."""
    monkeypatch.setattr("beam_tfrecord.core.blocks.BLOCK_BYTES", 500)
    monkeypatch.setattr("beam_tfrecord.tfrecord.boundaries.LOOKAHEAD_BYTES", 1500)
    monkeypatch.setattr("beam_tfrecord.tfrecord.boundaries._STEP_BYTES", 200)
    monkeypatch.setattr("beam_tfrecord.tfrecord.markers._SEARCH_BYTES", 300)

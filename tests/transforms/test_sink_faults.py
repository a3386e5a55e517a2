"""Faults injected into real pipelines, each during a rerun over an earlier output."""

import errno
import os
import subprocess
import sys

import pytest

from beam_tfrecord import WriteToTFRecord, match_files
from beam_tfrecord.sharding import commit
from beam_tfrecord.sharding.storage import LocalStorage
from beam_tfrecord.tfrecord.writer import FrameWriter
from tests.tfrecord.files import read
from tests.transforms.test_sink import everything, run

OLD = sorted(b"old%d" % n for n in range(30))
NEW = sorted(b"new%d" % n for n in range(30))
MODES = pytest.mark.parametrize("mode", [{"num_shards": 3}, {"max_records_per_shard": 10}], ids=str)


@pytest.fixture
def sink(tmp_path):
    def make(**keywords):
        return WriteToTFRecord(tmp_path / "x", file_name_suffix=".gz", **keywords)

    run(OLD, make(num_shards=3))
    return make


def visible(folder):
    """The records at final names. A partial file there would raise."""
    return sorted(r for file in match_files(folder, allow_empty=True) for r in read(file.path))


def fail_on_call(monkeypatch, owner, name, number, when=lambda *arguments: True):
    original, calls = getattr(owner, name), []

    def failing(*arguments, **keywords):
        if when(*arguments):
            calls.append(None)
            if len(calls) == number:
                raise OSError(errno.EIO, "injected")
        return original(*arguments, **keywords)

    monkeypatch.setattr(owner, name, failing)


@MODES
@pytest.mark.parametrize(("owner", "step"), [(FrameWriter, "write_encoded"), (os, "fsync")])
def test_a_write_that_fails_halfway_changes_nothing(tmp_path, monkeypatch, sink, mode, owner, step):
    fail_on_call(monkeypatch, owner, step, 2)
    with pytest.raises(Exception, match="injected"):
        run(NEW, sink(**mode))
    assert visible(tmp_path) == OLD


def test_all_that_a_failed_write_leaves_is_its_pinned_folder(tmp_path, monkeypatch, sink):
    before, failing = set(tmp_path.iterdir()), sink(num_shards=3)
    folder = failing.pin_temp_folder()
    fail_on_call(monkeypatch, os, "fsync", 2)
    with pytest.raises(Exception, match="injected"):
        run(NEW, failing)
    assert list(map(str, set(tmp_path.iterdir()) - before)) == [folder]


@MODES
@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_changes_nothing(tmp_path, monkeypatch, sink, mode):
    monkeypatch.setattr(LocalStorage, "create", lambda self, path: open("/dev/full", "wb"))  # noqa: SIM115
    with pytest.raises(Exception, match="No space left"):
        run(NEW, sink(**mode))
    assert visible(tmp_path) == OLD


@MODES
def test_a_bundle_that_runs_twice_leaves_each_record_once(tmp_path, sink, mode):
    # The runner runs every bundle an extra time, and discards the first output.
    run(NEW, sink(**mode), "FnApiRunner", "--direct_runner_bundle_repeat=1")
    assert everything(tmp_path) == NEW
    assert len(os.listdir(tmp_path)) == 3


@pytest.mark.parametrize(("step", "left"), [("remove", OLD), ("rename", NEW)])
@pytest.mark.parametrize("number", [1, 2, 3])
def test_a_failed_commit_never_mixes_two_runs(tmp_path, monkeypatch, sink, step, left, number):
    with monkeypatch.context() as patch, pytest.raises(Exception, match="injected"):
        fail_on_call(patch, os, step, number, lambda *paths: "x-0000" in str(paths[-1]))
        run(NEW, sink(num_shards=3))
    assert set(visible(tmp_path)) <= set(left)
    assert len(visible(tmp_path)) == 10 * (4 - number if step == "remove" else number - 1)
    run(NEW, sink(num_shards=3))
    assert visible(tmp_path) == NEW


def test_every_step_of_the_commit_can_be_repeated(tmp_path, monkeypatch, sink):
    publish = commit.publish

    def stuttering(plan):
        commit.remove_earlier(plan)
        with monkeypatch.context() as patch, pytest.raises(OSError, match="injected"):
            fail_on_call(patch, os, "rename", 2)
            publish(plan)
        with pytest.raises(OSError, match="is missing"):  # Too late, so it deletes nothing.
            commit.remove_earlier(plan)
        first = publish(plan)
        assert publish(plan) == first
        return first

    monkeypatch.setattr(commit, "publish", stuttering)
    run(NEW, sink(num_shards=3))
    assert everything(tmp_path) == NEW
    assert len(os.listdir(tmp_path)) == 3


def test_a_temporary_shard_that_vanished_fails_the_write(tmp_path, monkeypatch, sink):
    plan = commit.plan
    run(OLD, sink(num_shards=3, compression_type="uncompressed"))  # Sizes tell nothing apart.

    def losing(*arguments):
        made = plan(*arguments)
        os.remove(made.moves[1][0].path)
        return made

    monkeypatch.setattr(commit, "plan", losing)
    with pytest.raises(Exception, match="is missing"):
        run(NEW, sink(num_shards=3, compression_type="uncompressed"))
    assert visible(tmp_path) == OLD


KILLED = """
import os, signal, sys
from beam_tfrecord import WriteToTFRecord
from tests.transforms.test_sink_faults import NEW, run
calls, original = [], getattr(os, sys.argv[2])
def dying(*arguments):
    calls.append(None)
    if len(calls) == 2:
        os.kill(os.getpid(), signal.SIGKILL)
    return original(*arguments)
sink = WriteToTFRecord(sys.argv[1], file_name_suffix=".gz", num_shards=3)
sys.dont_write_bytecode = True
setattr(os, sys.argv[2], dying)
run(NEW, sink)
"""


@pytest.mark.parametrize("step", ["fsync", "rename"])
def test_a_killed_worker_leaves_whole_files_of_one_run(tmp_path, sink, step):
    assert subprocess.run([sys.executable, "-c", KILLED, tmp_path / "x", step]).returncode == -9
    left = visible(tmp_path)
    assert left == OLD if step == "fsync" else len(left) == 10 and set(left) < set(NEW)

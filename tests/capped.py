"""Evaluates an expression on the public API in a process whose memory and CPU time are capped."""

import json
import os
import resource
import subprocess
import sys
from pathlib import Path
from typing import Any, NamedTuple

import beam_tfrecord

HEADROOM_BYTES = 80 << 20  # Above what the process holds after its imports.
CPU_SECONDS = 30
# Pools of threads and arenas reserve address space by the number of cores.
_ONE_POOL = {"OMP_NUM_THREADS": "1", "MALLOC_ARENA_MAX": "1", "ARROW_DEFAULT_MEMORY_POOL": "system"}


class Outcome(NamedTuple):
    value: Any
    error: str  # "Class: message", or empty.
    peak_bytes: int
    modules: list[str]


def capped(expression, path="", *, imports=(), headroom=HEADROOM_BYTES):
    """The expression sees the public names, `path` and `count`. `imports` load before the cap."""
    command = [sys.executable, "-m", __name__, expression, str(path), str(headroom), *imports]
    return Outcome(*json.loads(subprocess.check_output(command, env=os.environ | _ONE_POOL)))


def _status_bytes(field):
    return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0]) << 10


def _main(expression, path, headroom, *imports):
    names = {
        name: getattr(beam_tfrecord, name) for name in beam_tfrecord.__all__ if name in expression
    }
    names |= {module.partition(".")[0]: __import__(module) for module in imports}
    names |= {"path": Path(path), "count": lambda items: sum(1 for _ in items)}
    resource.setrlimit(resource.RLIMIT_AS, (_status_bytes("VmSize") + int(headroom),) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS,) * 2)
    try:
        value, error = eval(expression, names), ""
    except Exception as raised:
        value, error = None, f"{type(raised).__name__}: {raised}"
    print(json.dumps([value, error, _status_bytes("VmHWM"), list(sys.modules)]))


if __name__ == "__main__":
    _main(*sys.argv[1:])

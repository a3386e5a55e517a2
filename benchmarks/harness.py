"""Times this package beside its peers and checks that they agree."""

import gc
import operator
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

REPEATS = 5
CASE_SECONDS = 6  # A slow case gets fewer rounds, on every side alike.


@dataclass
class Side:
    """One way to do a job."""

    run: Callable[[], Any]
    # Gives what this side computes, in a form that compares with the other sides'. Not timed.
    result: Callable[[], Any]
    # The same job on next to no data. Its time, such as a pipeline's start-up, is set aside.
    idle: Callable[[], Any] | None = None
    # For work in another process: `run` returns the CPU seconds that it measured there.
    self_timed: bool = False


@dataclass
class Case:
    name: str
    ours: Side
    peers: dict[str, Side]
    same: Callable[[Any, Any], bool] = operator.eq
    note: str = ""


@dataclass
class Job:
    """A row of the speed table. `cases` gets a scratch folder."""

    name: str
    target: float
    cases: Callable[[Path], Iterable[Case]] = field(repr=False)


def cpu_seconds(run: Callable[[], Any]) -> float:
    """Counts every thread of this process."""
    gc.collect()
    start = time.process_time()
    run()
    return time.process_time() - start


def measure(case: Case, repeats: int = REPEATS) -> dict[str, float]:
    """The least CPU time of each side. The sides take turns, so that noise hits them alike."""
    expected = case.ours.result()
    for name, peer in case.peers.items():
        if not case.same(expected, peer.result()):
            raise AssertionError(f"{case.name}: our result differs from that of {name}")
    del expected
    # Otherwise each side pays for the collector's walks over the benchmark's own inputs.
    gc.collect()
    gc.freeze()
    sides = {"ours": case.ours, **case.peers}
    busy: dict[str, list[float]] = {name: [] for name in sides}
    idle: dict[str, list[float]] = {name: [] for name in sides}
    deadline = time.monotonic() + CASE_SECONDS
    for repeat in range(repeats):
        if repeat and time.monotonic() > deadline:
            break
        for name, side in sides.items():
            busy[name].append(side.run() if side.self_timed else cpu_seconds(side.run))
            idle[name].append(cpu_seconds(side.idle) if side.idle else 0.0)
    gc.unfreeze()
    return {name: min(busy[name]) - min(idle[name]) for name in sides}

"""Shows how many records a local pipeline has read."""

import contextlib
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import apache_beam as beam


@contextlib.contextmanager
def progress() -> Iterator[Callable[[Any], Any]]:
    """Workers append their counts to a file, as Beam's counters arrive only at the end."""
    done, start = threading.Event(), time.monotonic()

    def show(log: Any) -> None:
        records, is_last = 0, False
        while not is_last:
            is_last = done.wait(0.25)
            records += sum(map(int, log.read().split()))
            line = f"{records:,} records read, {time.monotonic() - start:.0f} s"
            print(f"\r{line}\033[K", end="", file=sys.stderr, flush=True)
        print("\r\033[K", end="", file=sys.stderr, flush=True)

    with tempfile.NamedTemporaryFile() as log:
        thread = threading.Thread(target=show, args=(log,), daemon=True)
        thread.start()
        try:
            yield lambda tables: tables | "Progress" >> beam.Map(_logged, log.name)
        finally:
            done.set()
            thread.join()


def _logged(table: Any, path: str) -> Any:
    with open(path, "a") as log:
        log.write(f"{len(table)}\n")
    return table

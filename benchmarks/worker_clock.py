"""Times the bundles of a read inside worker processes, which import this module and no peer."""

import json
import os
import time
from collections import Counter
from typing import NamedTuple

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions


class Run(NamedTuple):
    records: int
    busiest_cpu: float
    wall: float


class _Clock(beam.DoFn):
    def __init__(self, log):
        self._log = log

    def start_bundle(self):
        self._records, self._cpu, self._start = 0, time.process_time(), time.time()

    def process(self, record):
        self._records += 1

    def finish_bundle(self):
        cpu = time.process_time() - self._cpu
        with open(self._log, "a") as log:
            print(json.dumps([os.getpid(), self._records, cpu, self._start, time.time()]), file=log)


def clocked_read(source, workers, scratch):
    log = scratch / "clock.jsonl"
    log.unlink(missing_ok=True)
    flags = ["--direct_running_mode=multi_processing", f"--direct_num_workers={workers}"]
    with beam.Pipeline("FnApiRunner", options=PipelineOptions(flags)) as pipeline:
        pipeline | source | beam.ParDo(_Clock(str(log)))
    pids, records, cpus, starts, ends = zip(
        *map(json.loads, log.read_text().splitlines()), strict=True
    )
    by_process = Counter()
    for pid, cpu in zip(pids, cpus, strict=True):
        by_process[pid] += cpu
    return Run(sum(records), max(by_process.values()), max(ends) - min(starts))

"""Runs the jobs of every `jobs_*` module. Prints a table for each, and one of them all."""

import argparse
import json
import statistics
import sys
import tempfile
import traceback
from importlib import import_module
from pathlib import Path

from benchmarks.chart import draw
from benchmarks.harness import REPEATS, Job, measure

MODULES = ["files", "pipelines", "example", "batching", "sequencefile", "cli", "sizes"]


def all_jobs(modules: list[str]) -> list[Job]:
    return [job for name in modules for job in import_module(f"benchmarks.jobs_{name}").JOBS]


def run_job(job: Job, only_case: str, repeats: int) -> dict:
    print(f"\n### {job.name}\n\n| case | ours, ms | peers, ms | ratio |\n|---|---|---|---|")
    ratios = {}
    with tempfile.TemporaryDirectory() as scratch:
        for case in job.cases(Path(scratch)):
            if only_case not in case.name:
                continue
            peers = measure(case, repeats)
            ours = peers.pop("ours")
            ratios[case.name] = ratio = min(peers.values()) / ours
            others = ", ".join(f"{name} {seconds * 1e3:.1f}" for name, seconds in peers.items())
            label = f"{case.name} ({case.note})" if case.note else case.name
            print(f"| {label} | {ours * 1e3:.1f} | {others} | {ratio:.2f}x |", flush=True)
    mean = statistics.geometric_mean(ratios.values()) if ratios else None
    if mean:
        print(f"\nGeometric mean {mean:.2f}x, target {job.target:g}x.", flush=True)
    return {"job": job.name, "target": job.target, "mean": mean, "ratios": ratios}


def _times(ratio: float) -> str:
    return f"{ratio:.{0 if ratio >= 9.95 else 1 if ratio >= 3 else 2}f}x"


def print_summary(results: list[dict]) -> None:
    print("\n### All jobs\n\n| job | target | geometric mean | cases |\n|---|---|---|---|")
    for result in filter(lambda result: result["mean"], results):
        ratios = result["ratios"]
        cases = "; ".join(f"{name} {_times(ratio)}" for name, ratio in ratios.items())
        if len(ratios) > 13:
            least, most = min(ratios.values()), max(ratios.values())
            cases = f"{len(ratios)} cases, from {_times(least)} to {_times(most)}"
        target, mean = f"{result['target']:g}x", _times(result["mean"])
        print(f"| {result['job']} | {target} | **{mean}** | {cases} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", help="run the jobs whose names hold one of these")
    parser.add_argument("--case", default="", help="run the cases whose names hold this")
    parser.add_argument("--module", choices=MODULES, action="append", help="run only its jobs")
    parser.add_argument("--repeats", type=int, default=REPEATS)
    parser.add_argument("--json", type=Path, help="also write the ratios here")
    parser.add_argument("--chart", type=Path, help="also draw the jobs' ratios here, as SVG")
    args = parser.parse_args()
    jobs = [
        job
        for job in all_jobs(args.module or MODULES)
        if any(word in job.name for word in args.jobs or [""])
    ]
    results = []
    for job in jobs:
        try:
            results.append(run_job(job, args.case, args.repeats))
        except Exception:  # One broken job should not cost the figures of all the others.
            traceback.print_exc()
        if args.json:
            args.json.write_text(json.dumps(results, indent=1))
    print_summary(results)
    if args.chart:
        draw(results, args.chart)
    sys.exit(len(results) < len(jobs))


if __name__ == "__main__":
    main()

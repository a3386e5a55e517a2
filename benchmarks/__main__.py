"""Runs the jobs of every `jobs_*` module and prints a Markdown table."""

import argparse
import importlib
import json
import pkgutil
import statistics
import tempfile
from pathlib import Path

from benchmarks.chart import draw
from benchmarks.harness import REPEATS, Job, measure


def all_jobs(only_module: str) -> list[Job]:
    modules = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])]
    return [
        job
        for module in modules
        if module.startswith(f"jobs_{only_module}")
        for job in importlib.import_module(f"benchmarks.{module}").JOBS
    ]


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", help="run the jobs whose names hold one of these")
    parser.add_argument("--case", default="", help="run the cases whose names hold this")
    parser.add_argument("--module", default="", help="such as files, for jobs_files.py")
    parser.add_argument("--repeats", type=int, default=REPEATS)
    parser.add_argument("--json", type=Path, help="also write the ratios here")
    parser.add_argument("--chart", type=Path, help="also draw the jobs' ratios here, as SVG")
    args = parser.parse_args()
    jobs = [
        job for job in all_jobs(args.module) if any(word in job.name for word in args.jobs or [""])
    ]
    results = []
    for job in jobs:
        results.append(run_job(job, args.case, args.repeats))
        if args.json:
            args.json.write_text(json.dumps(results, indent=1))
    if args.chart:
        draw(results, args.chart)


if __name__ == "__main__":
    main()

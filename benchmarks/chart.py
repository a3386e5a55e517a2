"""Draws each job's geometric mean, its cases and its target."""

import matplotlib
from matplotlib.figure import Figure


def draw(results, path):
    results = [result for result in reversed(results) if result["mean"]]
    figure = Figure(figsize=(9, 1.2 + 0.27 * len(results)), layout="constrained")
    axes, rows = figure.subplots(), range(len(results))
    means = [result["mean"] for result in results]
    axes.barh(rows, [mean - 1 for mean in means], left=1, color="#9ecae1", label="geometric mean")
    cases = [(ratio, row) for row in rows for ratio in results[row]["ratios"].values()]
    axes.scatter(*zip(*cases, strict=True), s=9, color="#08519c", label="one case")
    targets = [result["target"] for result in results]
    axes.scatter(targets, rows, marker="|", s=170, color="#cb181d", label="target")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set_xticks([0.1, 0.5, 1, 2, 5, 10, 20, 50, 100])
    axes.set_yticks(rows, [result["job"] for result in results], fontsize=8)
    axes.set(xlabel="the fastest peer's CPU time over ours", ylim=(-1, len(results)))
    figure.legend(loc="outside upper right", ncols=3, frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}):
        figure.savefig(path, metadata={"Date": None})

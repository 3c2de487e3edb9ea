"""Draws the README's chart. Usage: plot_speed.py OUT.svg GPU.json CPU.json

The files come from `hotloop bench --json`.
"""

import sys
from typing import Any

import matplotlib.pyplot as plt
from tabulate_bench import rows_of

JOBS = {
    "filter-3x3": "3 x 3 filter",
    "filter-7x7": "7 x 7 filter",
    "filter-31x31": "31 x 31 filter",
    "cdist-canberra": "Canberra cdist",
    "cdist-euclidean": "Euclidean cdist",
    "knn-canberra": "Canberra 10-NN",
    "add-rgba": "RGBA add",
}


def draw(axes: Any, title: str, rows: dict[str, Any]) -> None:
    peers = [rows[name]["peers"][0] for name in JOBS]
    ratios = [peer["speed_up"] for peer in peers]
    bars = axes.barh(list(JOBS.values()), ratios, color="#2b6cb0")
    axes.bar_label(bars, [f" {it['speed_up']:.1f}x {it['name']}" for it in peers], fontsize=9)
    axes.axvline(1, color="#a0aec0", linewidth=1, zorder=0)
    axes.set(xlim=(0, 1.9 * max(ratios)), xticks=[1], xticklabels=["1x"])
    axes.set_title(title, fontsize=10, loc="left")
    axes.spines[["top", "right", "bottom"]].set_visible(False)
    axes.tick_params(length=0)


def main(out: str, gpu: str, cpu: str) -> None:
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "hotloop"})
    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 2.5), sharey=True)
    draw(left, "Speed-up over the fastest peer, on an H100", rows_of(gpu))
    draw(right, "On two CPU cores", rows_of(cpu))
    left.invert_yaxis()
    figure.tight_layout()
    figure.savefig(out, metadata={"Date": None, "Creator": None} if out.endswith("svg") else None)


if __name__ == "__main__":
    main(*sys.argv[1:])

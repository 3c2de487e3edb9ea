"""Draws time against filter size, a panel for each device.

Usage: plot_sweep.py OUT.svg SWEEP.json ROWS.json [SWEEP.json ROWS.json ...]
The files come from `hotloop bench --sweep --json` and `hotloop bench filter --json`.
"""

import collections
import json
import re
import sys
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt

CURVES = {
    "direct": {"color": "#9ecae1", "label": "forced direct"},
    "auto": {"color": "#08519c", "label": "hotloop, any filter", "linewidth": 2.2},
    "auto, rank one": {"color": "#238b45", "label": "hotloop, rank one", "linewidth": 2.2},
}
PEER_COLOURS = ["#d94801", "#7a0177", "#636363", "#b8860b", "#c51b8a"]


def draw(axes: Any, sweep: dict[str, Any], rows: dict[str, Any]) -> None:
    squares = [it for it in sweep["results"] if it["size"][0] == it["size"][1]]
    for name, style in CURVES.items():
        points = [(it["size"][0], it["ms"][name]) for it in squares if name in it["ms"]]
        axes.plot(*zip(*points, strict=True), **style)
    peers = collections.defaultdict(list)
    for row in rows["results"]:
        if match := re.fullmatch(r"filter-(\d+)x\d+", row["row"]):
            for peer in row["peers"]:
                peers[peer["name"]].append((int(match[1]), peer["ms"]))
    for (name, points), colour in zip(sorted(peers.items()), PEER_COLOURS, strict=False):
        axes.plot(*zip(*points, strict=True), "o--", color=colour, label=name, markersize=4)
    side = 2048 if sweep["device"] == "cpu" else 8192
    axes.set(xscale="log", yscale="log", xlabel="side of the filter", ylabel="ms")
    axes.set_title(f"{side} x {side} float32, {sweep['device']} ({sweep['model']})", fontsize=10)
    ticks = [1, 3, 7, 15, 31, 63, 127]
    axes.set_xticks(ticks, map(str, ticks))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.tick_params(axis="x", which="minor", bottom=False)
    axes.grid(alpha=0.3)
    axes.legend(fontsize=8, loc="upper left")


def main(out: str, *paths: str) -> None:
    reports = [json.loads(Path(path).read_text()) for path in paths]
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "hotloop"})
    count = len(reports) // 2
    figure, panels = plt.subplots(1, count, figsize=(5.5 * count, 4.4), squeeze=False)
    for axes, sweep, rows in zip(panels[0], reports[::2], reports[1::2], strict=True):
        draw(axes, sweep, rows)
    figure.tight_layout()
    figure.savefig(out, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main(*sys.argv[1:])

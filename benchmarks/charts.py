"""Draws the charts of the manual from recordings, with a panel for CUDA and one for the CPU."""

import collections
import re
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import recordings
import tables
from recordings import Recording

JOBS = {
    "filter-3x3": "3 x 3 filter",
    "filter-7x7": "7 x 7 filter",
    "filter-31x31": "31 x 31 filter",
    "cdist-canberra": "Canberra cdist",
    "cdist-euclidean": "Euclidean cdist",
    "knn-canberra": "Canberra 10-NN",
    "add-rgba": "RGBA add",
}
CURVES: dict[str, dict[str, Any]] = {
    "direct": {"color": "#9ecae1", "label": "hotloop, forced direct"},
    "auto": {"color": "#08519c", "label": "hotloop, any filter", "linewidth": 2.2},
    "auto, rank one": {"color": "#238b45", "label": "hotloop, rank one", "linewidth": 2.2},
}
PEER_COLOURS = ["#d94801", "#7a0177", "#636363", "#b8860b", "#c51b8a"]


def _draw_ratios(axes: Any, recording: Recording) -> None:
    rows, ratios, labels = recordings.rows_of(recording), [], []
    for name in JOBS:
        if name in rows and (peer := tables.fastest_peer(rows[name])):
            ratios.append(tables.ratio(rows[name], peer))
            labels.append(f" {tables.ratio_text(ratios[-1])} {peer['name']}")
        else:
            ratios.append(0)
            labels.append(" not recorded")
    bars = axes.barh(list(JOBS.values()), ratios, color="#2b6cb0")
    axes.bar_label(bars, labels, fontsize=9)
    axes.axvline(1, color="#a0aec0", linewidth=1, zorder=0)
    axes.set(xlim=(0, 2.1 * max(1, *ratios)), xticks=[1], xticklabels=["1x"])
    title = f"{tables.short_name(recording)}: speed-up over the fastest peer"
    axes.set_title(title, fontsize=10, loc="left")
    axes.spines[["top", "right", "bottom"]].set_visible(False)
    axes.tick_params(length=0)


def _draw_times(axes: Any, recording: Recording) -> None:
    """hotloop's curves come from the sweep, or from the filter rows if it was not recorded."""
    curves = collections.defaultdict(list)
    for it in recordings.sweep_of(recording):
        for name in CURVES.keys() & it["ms"] if it["size"][0] == it["size"][1] else ():
            curves[name].append((it["size"][0], it["ms"][name]))
    has_sweep, peers = bool(curves), collections.defaultdict(list)
    for name, row in recordings.rows_of(recording).items():
        if match := re.fullmatch(r"filter-(\d+)x\d+", name):
            if not has_sweep:
                curves["auto"].append((int(match[1]), row["ms"]))
            for peer in row["peers"]:
                peers[peer["name"]].append((int(match[1]), peer["ms"]))

    for name in filter(curves.__contains__, CURVES):
        axes.plot(*zip(*curves[name], strict=True), **CURVES[name])
    for (name, points), colour in zip(sorted(peers.items()), PEER_COLOURS, strict=False):
        axes.plot(*zip(*points, strict=True), "o--", color=colour, label=name, markersize=4)
    side = recording["side"]
    axes.set(xscale="log", yscale="log", xlabel="side of the filter", ylabel="ms")
    axes.set_title(f"{tables.short_name(recording)}: {side} x {side} float32", fontsize=10)
    ticks = [3, 7, 15, 31, 63, 127]
    axes.set_xticks(ticks, map(str, ticks))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.tick_params(axis="x", which="minor", bottom=False)
    axes.grid(alpha=0.3)
    axes.legend(fontsize=8, loc="upper left", bbox_to_anchor=(0, -0.15), ncols=2, frameon=False)


def draw(found: tables.Recordings, speed_path: Path, sizes_path: Path) -> None:
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "hotloop"})
    speed, ratio_panels = plt.subplots(1, 2, figsize=(9, 2.5), sharey=True)
    sizes, time_panels = plt.subplots(1, 2, figsize=(11, 5))
    for kind, ratios, times in zip(("cuda", "cpu"), ratio_panels, time_panels, strict=True):
        if kind in found:
            _draw_ratios(ratios, found[kind])
            _draw_times(times, found[kind])
        else:
            for axes in (ratios, times):
                axes.set_title(f"There is no recording for {kind}.", fontsize=10)
    ratio_panels[0].invert_yaxis()
    metadata = {"Date": None, "Creator": None, "Source": recordings.digest(found)}
    for figure, path in ((speed, speed_path), (sizes, sizes_path)):
        figure.tight_layout()
        figure.savefig(path, metadata=metadata)
        plt.close(figure)

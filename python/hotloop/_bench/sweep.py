"""hotloop bench --sweep: times "auto" beside each forced method, over the filter's size."""

import functools
import statistics
from collections.abc import Sequence
from typing import Any

import numpy as np

import hotloop as hl
from hotloop import _devices
from hotloop._bench import timing
from hotloop._bench.rows import square_side
from hotloop._bench.work import noise

_LARGEST = 129
_FAR_BEHIND = 4  # Once direct sums take this many times the FFT's time, larger filters skip them.


def all_sizes(quick: bool) -> list[tuple[int, int]]:
    if quick:
        return [(3, 3), (2, 9), (16, 16)]
    lengths = (4, 7, 11, 16, 24, 33, 48, 64, 96, _LARGEST)
    oblong = [(short, long) for short in (1, 2, 3, 6, 12, 32) for long in lengths if long > short]
    squares = [(side, side) for side in range(1, _LARGEST + 1)]
    return squares + oblong + [size[::-1] for size in oblong]


def _measure(
    image: Any, out: Any, size: tuple[int, int], device: hl.Device, with_direct: bool
) -> dict[str, Any]:
    dense = noise(size, "float64", 2) - 0.5
    product = np.outer(dense[:, 0], dense[0])
    calls = {
        "auto": (dense, "auto"),
        "auto, rank one": (product, "auto"),
        "separable": (product, "separable"),
        "fft": (dense, "fft"),
    } | ({"direct": (dense, "direct")} if with_direct else {})
    contenders = [
        timing.Contender(
            name,
            functools.partial(hl.correlate, image, weights, method=method, out=out, device=device),
            lambda: _devices.synchronize(device),
        )
        for name, (weights, method) in calls.items()
    ]
    times = dict(zip(calls, timing.interleave(contenders, device, 0, briefly=True), strict=True))
    result: dict[str, Any] = {"size": size}
    result["ms"] = {name: statistics.median(each) * 1e3 for name, each in times.items()}
    for name, forced in (("auto", {"direct", "fft"}), ("auto, rank one", set(calls) - {"auto"})):
        result[name] = {
            "method": hl.explain(hl.correlate, image, calls[name][0], device=device).method,
            "over_best": max(
                statistics.median(a / b for a, b in zip(times[name], times[other], strict=True))
                for other in forced & set(calls) - {name}
            ),
        }
    return result


def run(
    device: hl.Device, dtype: str, sizes: Sequence[tuple[int, int]], quick: bool
) -> list[dict[str, Any]]:
    side = square_side(device, quick)
    pixels = noise((side, side), dtype, 1)
    image, out = (hl.asarray(pixels, device) for _ in range(2))
    print(f"{side} x {side} {dtype}; ms, and auto's choice with its time over the best forced one")
    print(f"{'filter':>9}{'direct':>9}{'separable':>10}{'fft':>9}   {'any':<16}rank one")
    results: list[dict[str, Any]] = []
    too_slow: list[tuple[int, int]] = []
    for size in sizes:
        with_direct = not any(rows <= size[0] and columns <= size[1] for rows, columns in too_slow)
        results.append(result := _measure(image, out, size, device, with_direct))
        ms = result["ms"]
        if with_direct and ms["direct"] > _FAR_BEHIND * ms["fft"]:
            too_slow.append(size)
        direct = f"{ms['direct']:.3f}" if with_direct else "-"
        choices = "".join(
            f"{result[name]['method']:<10}{result[name]['over_best']:<6.2f}"
            for name in ("auto", "auto, rank one")
        )
        times = f"{direct:>9}{ms['separable']:>10.3f}{ms['fft']:>9.3f}"
        print(f"{size[0]:>4} x{size[1]:>3}{times}   {choices.rstrip()}")
    worst = max(it[name]["over_best"] for it in results for name in ("auto", "auto, rank one"))
    print(f"At worst, auto takes {worst:.2f} of the best forced method's time.")
    return results

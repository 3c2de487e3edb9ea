"""The benchmark's rows: sizes and targets for each kind of device."""

import dataclasses
import functools
from collections.abc import Callable

import hotloop as hl
from hotloop._bench.filters import Filter, Gaussian, Holes
from hotloop._bench.work import Add, Cdist, ImageAdd, Paired, Work


@dataclasses.dataclass(frozen=True)
class Target:
    ratio: float
    of_copy: bool = False  # a share of copy bandwidth, not a speed-up over the fastest peer

    def __str__(self) -> str:
        return (
            f"{self.ratio:.0%} of a copy" if self.of_copy else f"{self.ratio:.3g}x the fastest peer"
        )

    def is_met(self, share_of_copy: float, speed_up: float | None) -> bool | None:
        measured = share_of_copy if self.of_copy else speed_up
        return None if measured is None else measured >= self.ratio


@dataclasses.dataclass(frozen=True)
class Row:
    name: str
    make: Callable[[], Work]
    target: Target | None = None


def _filter_rows(side: int, targets: dict[int, Target]) -> list[Row]:
    return [
        Row(f"filter-{taps}x{taps}", functools.partial(Filter, (side, side), taps), target)
        for taps, target in targets.items()
    ]


def _awkward_rows(side: int, k: int) -> list[Row]:
    """Other shapes and borders, and NaN."""
    square = (side, side)
    shapes = {
        "reflect": square,
        "odd": (side - 1, side - 1),
        "1080p": (1080 // k, 1920 // k),
        "batch": (1000 // k, 64, 64),
    }
    rows = []
    for name, shape in shapes.items():
        for taps in (3, 7, 31):
            make = functools.partial(Filter, shape, taps, mode="reflect")
            rows.append(Row(f"{name}-{taps}x{taps}", make))
        rows.append(Row(f"{name}-gaussian", functools.partial(Gaussian, shape, 17, "reflect")))
    return rows + [
        Row(f"nan-{taps}x{taps}", functools.partial(Holes, square, taps), Target(1 / 1.25))
        for taps in (9, 10, 15, 31)
    ]


def _gpu_rows(k: int) -> list[Row]:
    """`k` divides the sizes."""
    near_copy = Target(0.95, of_copy=True)
    side = 8192 // k
    small = {3: Target(1 / 1.1, of_copy=True), 5: Target(1 / 1.15, of_copy=True), 7: Target(6)}
    large = {15: Target(9), 31: Target(9), 63: Target(5.5), 127: Target(1.5)}
    return [
        *_filter_rows(side, small | large),
        # With the default border, as its target was set. CuPy is much quicker with the other.
        Row("filter-gaussian", lambda: Gaussian((side, side), 17, "reflect"), Target(14)),
        Row("filter-gaussian-nearest", lambda: Gaussian((side, side), 17)),
        Row("filter-rgba-5x5", lambda: Filter((4320 // k, 7680 // k, 4), 5, "uint8"), Target(2)),
        *_awkward_rows(side, k),
        Row("paired-16", lambda: Paired(2**23 // k**2, 16), near_copy),
        Row("paired-128", lambda: Paired(2**20 // k**2, 128), near_copy),
        Row("paired-4096", lambda: Paired(2**15 // k**2, 4096), near_copy),
        Row("paired-long", lambda: Paired(8, 2**24 // k**2), near_copy),
        Row("cdist-canberra", lambda: Cdist("canberra", 8192 // k, 256), Target(2.6)),
        Row("cdist-cityblock", lambda: Cdist("cityblock", 8192 // k, 256), Target(5)),
        Row("cdist-braycurtis", lambda: Cdist("braycurtis", 8192 // k, 256)),
        Row("cdist-euclidean", lambda: Cdist("euclidean", 8192 // k, 256)),
        Row("add-int32", lambda: Add(2**27 // k**2), near_copy),
        Row("add-rgba", lambda: ImageAdd(4320 // k, 7680 // k), near_copy),
    ]


def _cpu_rows(k: int) -> list[Row]:
    side, rgb = 2048 // k, (2160 // k, 3840 // k, 3)
    ratios = {3: 2.5, 5: 2.5, 7: 2.5, 15: 4, 31: 3, 63: 3}
    return [
        *_filter_rows(side, {taps: Target(ratio) for taps, ratio in ratios.items()}),
        Row("filter-gaussian", lambda: Gaussian((side, side), 15), Target(2)),
        Row("filter-rgb-3x3", lambda: Filter(rgb, 3, "uint8"), Target(2)),
        Row("filter-rgb-5x5", lambda: Filter(rgb, 5, "uint8"), Target(2)),
        *_awkward_rows(side, k),
        Row("paired-1024", lambda: Paired(16384 // k**2, 1024), Target(15)),
        Row("cdist-canberra", lambda: Cdist("canberra", 2048 // k, 256), Target(8)),
        Row("cdist-canberra-f64", lambda: Cdist("canberra", 2048 // k, 256, "float64"), Target(3)),
        Row("cdist-cityblock", lambda: Cdist("cityblock", 2048 // k, 256), Target(10)),
        Row("cdist-braycurtis", lambda: Cdist("braycurtis", 2048 // k, 256), Target(6)),
        Row("cdist-euclidean", lambda: Cdist("euclidean", 2048 // k, 256)),
        Row("add-int32", lambda: Add(10**7 // k**2), Target(1)),
        Row("add-rgba", lambda: ImageAdd(2160 // k, 3840 // k), Target(1.5)),
    ]


def table(device: hl.Device, quick: bool) -> list[Row]:
    rows = (_gpu_rows if device.is_gpu else _cpu_rows)(16 if quick else 1)
    if quick or device.kind == "opencl":
        # OpenCL's other targets are set against hotloop's CUDA times.
        large = [f"filter-{taps}x{taps}" for taps in (15, 31, 63, 127) if device.is_gpu]
        kept = dict.fromkeys(large, Target(1))
        kept |= {row.name: row.target for row in rows if row.target and row.name.startswith("nan")}
        return [
            dataclasses.replace(row, target=None if quick else kept.get(row.name)) for row in rows
        ]
    return rows

"""The benchmark's rows: sizes and targets for each kind of device."""

import dataclasses
import functools
from collections.abc import Callable, Mapping

import hotloop as hl
from hotloop._bench import formulas
from hotloop._bench.calls import Automatic, HostFilter, TinyAdd, TinyFilter
from hotloop._bench.distance_peers import OWN_CDIST, OWN_CUDA, SCIPY, cuda_twin
from hotloop._bench.distances import Cdist, Knn, NearCosines, Paired, Pdist, SoftmaxCdist
from hotloop._bench.filters import Filter, Gaussian, Holes
from hotloop._bench.first_call import FirstCall
from hotloop._bench.gradients import CanberraGradients
from hotloop._bench.peers import ON_NOISE
from hotloop._bench.real_images import RealImage, WideGaussian
from hotloop._bench.work import Add, Blend, Composite, ImageAdd, Work


@dataclasses.dataclass(frozen=True)
class Target:
    ratio: float
    of_copy: bool = False  # a share of copy bandwidth, not a speed-up over a peer
    peer: str | None = None  # by default the fastest

    def __str__(self) -> str:
        if self.of_copy:
            return f"{self.ratio:.0%} of a copy"
        return f"{self.ratio:.3g}x {self.peer or 'the fastest peer'}"

    def is_met(
        self, ms: float, share_of_copy: float | None, speed_ups: dict[str, float]
    ) -> bool | None:
        over_peer = speed_ups.get(self.peer) if self.peer else min(speed_ups.values(), default=None)
        measured = share_of_copy if self.of_copy else over_peer
        return None if measured is None else measured >= self.ratio


@dataclasses.dataclass(frozen=True)
class TimeTarget:
    ms: float  # on an H100

    def __str__(self) -> str:
        return f"{self.ms:g} ms on an H100"

    def is_met(self, ms: float, share_of_copy: float | None, speed_ups: dict[str, float]) -> bool:
        return ms <= self.ms


@dataclasses.dataclass(frozen=True)
class Row:
    name: str
    make: Callable[[], Work]
    target: Target | TimeTarget | None = None
    other_names: tuple[str, ...] = ()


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


def _real_image_rows(side: int, targets: Mapping[str, Target | TimeTarget]) -> list[Row]:
    """63 x 63, with the weights of the other filter rows and with a PSF; and a wide Gaussian."""
    rows = [
        Row(
            f"real-{kind}{'-psf' * is_psf}",
            functools.partial(RealImage, kind, side, 63, is_psf),
            targets.get(kind),
        )
        for kind in ("nan", "photograph", "mask", "stars")
        for is_psf in (False, True)
    ]
    return [
        *rows,
        Row("real-omit-psf", lambda: RealImage("nan", side, 63, True, True), targets.get("omit")),
        Row("real-gaussian", lambda: WideGaussian(side, 30), targets.get("gaussian")),
    ]


def _matrix_rows(side: int, targets: dict[str, Target], compiled: tuple[str, ...]) -> list[Row]:
    """cdist for every metric, and pdist. `compiled` names those with torch.compile as a peer."""
    beats_scipy = Target(1, peer=SCIPY)
    rows = []
    for metric in formulas.METRICS:
        dtype = "bool" if metric in formulas.BOOLEAN else "float32"
        make = functools.partial(Cdist, metric, side, 256, dtype, metric in compiled)
        rows.append(Row(f"cdist-{metric}", make, targets.get(metric, beats_scipy)))
    return [
        *rows,
        *(
            Row(
                f"softmax-{metric}", functools.partial(SoftmaxCdist, metric, side, 256), beats_scipy
            )
            for metric in ("braycurtis", "canberra", "euclidean")
        ),
        Row("near-cosine", lambda: NearCosines(side, 256), beats_scipy),
        Row("cdist-hamming-bool", lambda: Cdist("hamming", side, 256, "bool"), beats_scipy),
        Row("cdist-cityblock-f16", lambda: Cdist("cityblock", side, 256, "float16"), beats_scipy),
        Row("pdist-canberra", lambda: Pdist("canberra", side, 256), Target(1.8, peer=OWN_CDIST)),
    ]


def _knn_rows(queries: int, rows: int, k: int, target: Target) -> list[Row]:
    queries, rows = queries // k, rows // k
    shape = (queries, rows, 64)
    return [
        Row("knn-canberra", lambda: Knn("canberra", shape, 10, compiles=True), target),
        Row("knn-euclidean", lambda: Knn("euclidean", shape, 10)),
        Row("knn-k100", lambda: Knn("euclidean", shape, 100)),
        Row("knn-3-features", lambda: Knn("euclidean", (queries, rows, 3), 10)),
        Row("knn-one-query", lambda: Knn("euclidean", (1, 10**7 // k**2, 16), 10)),
    ]


def _gpu_rows(k: int) -> list[Row]:
    """`k` divides the sizes."""
    near_copy = Target(0.95, of_copy=True)
    side = 8192 // k
    small = {3: Target(1 / 1.1, of_copy=True), 5: Target(1 / 1.15, of_copy=True), 7: Target(6)}
    large = {15: Target(9), 31: Target(9), 63: Target(5.5), 127: Target(1.5)}
    cdist = {"canberra": Target(2.6), "cityblock": Target(5), "euclidean": Target(1 / 1.25)}
    reflected = "reflect-gaussian"
    return [
        *_filter_rows(side, small | large),
        # With the default border, as its target was set. CuPy is much quicker with the other.
        Row(
            "filter-gaussian",
            lambda: Gaussian((side, side), 17, "reflect"),
            Target(14),
            (reflected,),
        ),
        Row("filter-gaussian-nearest", lambda: Gaussian((side, side), 17)),
        Row("filter-rgba-5x5", lambda: Filter((4320 // k, 7680 // k, 4), 5, "uint8"), Target(2)),
        *(row for row in _awkward_rows(side, k) if row.name != reflected),
        *_real_image_rows(
            side,
            dict.fromkeys(("nan", "photograph", "mask", "stars"), TimeTarget(2))
            | {"omit": TimeTarget(2.5)},
        ),
        Row("paired-16", lambda: Paired(2**23 // k**2, 16), near_copy),
        Row("paired-128", lambda: Paired(2**20 // k**2, 128), near_copy),
        Row("paired-4096", lambda: Paired(2**15 // k**2, 4096), near_copy),
        Row("paired-long", lambda: Paired(8, 2**24 // k**2), near_copy),
        Row("paired-f16", lambda: Paired(2**20 // k**2, 128, "float16")),
        *_matrix_rows(side, cdist, compiled=("canberra", "cityblock")),
        *_knn_rows(10**4, 10**6, k, Target(3.5)),
        Row("add-int32", lambda: Add(2**27 // k**2), near_copy),
        Row("add-rgba", lambda: ImageAdd(4320 // k, 7680 // k), near_copy),
        Row("blend-rgba", lambda: Blend(4320 // k, 7680 // k)),
        Row("composite-rgba", lambda: Composite(4320 // k, 7680 // k)),
    ]


def _cpu_rows(k: int) -> list[Row]:
    side, rgb = 2048 // k, (2160 // k, 3840 // k, 3)
    ratios = {3: 2.5, 5: 2.5, 7: 2.5, 15: 4, 31: 3, 63: 3}
    ratios_of_cdist = {
        "braycurtis": 6,
        "canberra": 8,
        "cityblock": 10,
        "cosine": 1 / 1.5,
        "euclidean": 1 / 2,
        "jensenshannon": 20,
    }
    cdist = {metric: Target(ratio) for metric, ratio in ratios_of_cdist.items()}
    return [
        *_filter_rows(side, {taps: Target(ratio) for taps, ratio in ratios.items()}),
        Row("filter-gaussian", lambda: Gaussian((side, side), 15), Target(2)),
        Row("filter-rgb-3x3", lambda: Filter(rgb, 3, "uint8"), Target(2)),
        Row("filter-rgb-5x5", lambda: Filter(rgb, 5, "uint8"), Target(2)),
        *_awkward_rows(side, k),
        *_real_image_rows(side, dict.fromkeys(("nan", "gaussian"), Target(1 / 3, peer=ON_NOISE))),
        Row("paired-1024", lambda: Paired(16384 // k**2, 1024), Target(15)),
        Row("paired-f16", lambda: Paired(16384 // k**2, 1024, "float16")),
        *_matrix_rows(side, cdist, compiled=("braycurtis", "canberra", "cityblock", "euclidean")),
        Row("cdist-canberra-f64", lambda: Cdist("canberra", side, 256, "float64", True), Target(3)),
        *_knn_rows(1000, 50_000, k, Target(10)),
        Row("add-int32", lambda: Add(10**7 // k**2), Target(1)),
        Row("add-rgba", lambda: ImageAdd(2160 // k, 3840 // k), Target(1.5)),
        Row("blend-rgba", lambda: Blend(2160 // k, 3840 // k)),
        Row("composite-rgba", lambda: Composite(2160 // k, 3840 // k)),
    ]


def _call_rows(device: hl.Device, k: int) -> list[Row]:
    """Gradients, and what a call costs besides its kernels."""
    host = [
        Row(f"host-{n}x{n}", functools.partial(HostFilter, (8192 // k,) * 2, n), Target(4))
        for n in (15, 63)
    ]
    if device.kind == "cuda":
        return [
            Row("gradient-canberra", lambda: CanberraGradients(4096 // k, 256), Target(2)),
            *host,
            Row("tiny-add", TinyAdd, Target(1 / 1.5)),
            Row("first-call", FirstCall, Target(30)),
        ]
    if device.kind == "cpu":
        return [
            Row("gradient-canberra", lambda: CanberraGradients(512 // k, 256)),
            Row("tiny-add", TinyAdd, Target(1 / 2)),
            Row("tiny-filter", TinyFilter, Target(1 / 2)),
        ]
    return host if device.is_gpu else []


def _automatic_rows(k: int) -> list[Row]:
    jobs: dict[str, Callable[[int], Work]] = {
        "3x3": lambda side: Filter((side, side), 3),
        "15x15": lambda side: Filter((side, side), 15),
        "63x63": lambda side: Filter((side, side), 63),
        "gaussian": lambda side: Gaussian((side, side), 17),
        "add": lambda side: Add(side**2),
        "paired": lambda side: Paired(side, side),
        "canberra": lambda side: Cdist("canberra", side, 256),
        "euclidean": lambda side: Cdist("euclidean", side, 256),
    }

    def make(name: str, side: int) -> Work:
        return Automatic(jobs[name](side // k))

    return [
        Row(f"auto-{name}-{side}", functools.partial(make, name, side), Target(1 / 1.2))
        for name in jobs
        for side in (64, 128, 256, 512, 1024, 2048, 4096, 8192)
    ]


def _opencl_target(row: Row, device: hl.Device, has_cuda: bool) -> Target | TimeTarget | None:
    family = row.name.partition("-")[0]
    if family in ("nan", "auto"):
        return row.target
    if device.is_gpu and row.name in [f"filter-{taps}x{taps}" for taps in (15, 31, 63, 127)]:
        return Target(1)
    if has_cuda and family in ("paired", "cdist", "pdist", "knn"):
        return Target(1 / 1.5, peer=OWN_CUDA)
    if device.is_gpu and family in ("cdist", "pdist"):
        return Target(1, peer=SCIPY)
    return None  # the rest are set against hotloop's CUDA times, from a run of their own


def table(device: hl.Device, quick: bool) -> list[Row]:
    k = 16 if quick else 1
    if device.is_gpu:
        rows = _gpu_rows(k) + _call_rows(device, k) + _automatic_rows(k)
    else:
        rows = _cpu_rows(k) + _call_rows(device, k)
    if quick:
        return [dataclasses.replace(row, target=None) for row in rows]
    if device.kind == "opencl":
        has_cuda = cuda_twin(device) is not None
        return [dataclasses.replace(it, target=_opencl_target(it, device, has_cuda)) for it in rows]
    return rows

"""The benchmark's rows: their names, and their sizes on each kind of device.

Throughout, `k` divides the sizes. It is 1 unless the run is a quick one.
"""

import fnmatch
from collections.abc import Callable, Collection, Sequence
from functools import partial

import hotloop as hl
from hotloop._bench import formulas, shapes
from hotloop._bench.arithmetic import Add, Blend, Composite, FortranAdd, ImageAdd
from hotloop._bench.calls import Automatic, HostFilter, TinyAdd, TinyDropIn, TinyFilter, TinyKnn
from hotloop._bench.distances import Cdist, Knn, Paired, Pdist
from hotloop._bench.filters import Filter, Gaussian, WithNan
from hotloop._bench.first_call import FirstCall, FirstFormula
from hotloop._bench.gradients import CanberraGradients, FilterGradients
from hotloop._bench.ranks import Rank
from hotloop._bench.searches import Batched, Clustered, Descending, Indexed, PackedHamming, Radius
from hotloop._bench.user_formulas import TinyMap, UserCdist, UserMap, UserStencil
from hotloop._bench.work import Work

Rows = dict[str, Callable[[], Work]]  # how to make each row's inputs
_QUICK_DIVISOR = 16


def _filter_rows(side: int, k: int, is_gpu: bool) -> Rows:
    square = (side, side)
    sizes = (3, 5, 7, 15, 31, 63, 127) if is_gpu else (3, 5, 7, 15, 31, 63)
    rows: Rows = {f"filter-{n}x{n}": partial(Filter, square, n) for n in sizes}
    if is_gpu:  # Both borders are timed, since CuPy is much quicker with "nearest".
        rows["filter-gaussian"] = partial(Gaussian, square, 17, "reflect")
        rows["filter-gaussian-nearest"] = partial(Gaussian, square, 17)
        for sigma in (8, 30):
            rows[f"filter-gaussian-{sigma}"] = partial(Gaussian, square, 8 * sigma + 1, sigma=sigma)
        rows["filter-rgba-5x5"] = partial(Filter, (4320 // k, 7680 // k, 4), 5, "uint8")
        return rows
    rows["filter-gaussian"] = partial(Gaussian, square, 15)
    for n in (3, 5):
        rows[f"filter-rgb-{n}x{n}"] = partial(Filter, (2160 // k, 3840 // k, 3), n, "uint8")
    for sigma in (1, 5):
        rows[f"filter-rgb-gaussian-{sigma}"] = partial(
            Gaussian, (1080 // k, 1920 // k, 3), 8 * sigma + 1, sigma=sigma, dtype="uint8"
        )
    return rows


def _volume(k: int, is_gpu: bool) -> tuple[int, ...]:
    return tuple(max(n // k, 40) for n in ((256, 512, 512) if is_gpu else (64, 256, 256)))


def _shaped_filter_rows(side: int, k: int, is_gpu: bool) -> Rows:
    """Volumes, sets of filters, boxes, and the drop-ins."""
    volume = _volume(k, is_gpu)
    sizes, batch = ((3, 7, 31), 64 // k) if is_gpu else ((3, 15), max(4 // k, 1))
    return {
        **{f"volume-{n}x{n}x{n}": partial(shapes.Volume, volume, n) for n in sizes},
        "volume-gaussian": partial(shapes.GaussianVolume, volume, 2),
        "volume-laplacian": partial(shapes.LaplacianOfGaussian, volume, 2),
        "set-bank": partial(shapes.FilterSet, (side // 4,) * 2, 32, 15),
        "set-channels-7x7": partial(shapes.FilterSet, (batch, 128 // k, 56, 56), 128 // k, 7),
        "set-channels-31x31": partial(shapes.FilterSet, (batch, 384 // k, 32, 32), 384 // k, 31),
        **{f"box-{n}": partial(shapes.Box, (side, side), n // k | 1) for n in (101, 301, 1001)},
        "cast-gaussian": partial(shapes.TruncatedGaussian, (side, side), 2),
    }


def _rank_rows(side: int, k: int, is_gpu: bool) -> Rows:
    square, sizes = (side, side), (3, 5, 7, 15)
    rows: Rows = {
        f"median-{n}x{n}": partial(Rank, "median", square, n) for n in sizes[: 4 if is_gpu else 3]
    }
    if not is_gpu:
        for n in (*sizes, 51):
            rows[f"median-bytes-{n}x{n}"] = partial(Rank, "median", square, n, "uint8")
    rows["median-3x3x3"] = partial(Rank, "median", _volume(k, is_gpu), 3)
    rows |= {f"maximum-{n}x{n}": partial(Rank, "maximum", square, n) for n in (3, 15, 101)}
    return rows | {"minimum-disk": partial(Rank, "minimum", square, 31, disk=True)}


def _awkward_filter_rows(side: int, k: int, is_gpu: bool) -> Rows:
    """Other shapes and borders, and NaN."""
    images = {
        "reflect": (side, side),
        "odd": (side - 1, side - 1),
        "1080p": (1080 // k, 1920 // k),
        "batch": (1000 // k, 64, 64),
    }
    rows: Rows = {}
    for name, shape in images.items():
        rows |= {f"{name}-{n}x{n}": partial(Filter, shape, n, mode="reflect") for n in (3, 7, 31)}
        rows[f"{name}-gaussian"] = partial(Gaussian, shape, 17, "reflect")
    if is_gpu:
        del rows["reflect-gaussian"]  # It is the same job as filter-gaussian.
    rows |= {f"nan-{n}x{n}": partial(WithNan, (side, side), n) for n in (9, 10, 15, 31)}
    return rows


def _paired_rows(k: int, is_gpu: bool) -> Rows:
    values = (2**27 if is_gpu else 2**24) // k**2
    widths = (16, 128, 4096) if is_gpu else (1024,)
    rows: Rows = {f"paired-{width}": partial(Paired, values // width, width) for width in widths}
    if is_gpu:
        rows["paired-long"] = partial(Paired, 8, values // 8)
    width = 128 if is_gpu else 1024
    rows["paired-f16"] = partial(Paired, values // width, width, "float16")
    return rows


def _matrix_rows(side: int, is_gpu: bool) -> Rows:
    """cdist for every metric, and pdist. The main metrics have torch.compile as a peer."""
    compiled = ["canberra", "cityblock"] + ([] if is_gpu else ["braycurtis", "euclidean"])
    rows: Rows = {}
    for metric in formulas.METRICS:
        dtype = "bool" if metric in formulas.BOOLEAN else "float32"
        rows[f"cdist-{metric}"] = partial(Cdist, metric, side, 256, dtype, metric in compiled)
    rows["cdist-hamming-bool"] = partial(Cdist, "hamming", side, 256, "bool")
    rows["cdist-cityblock-f16"] = partial(Cdist, "cityblock", side, 256, "float16")
    rows["pdist-canberra"] = partial(Pdist, "canberra", side, 256)
    if is_gpu:
        rows["cdist-euclidean-f64"] = partial(Cdist, "euclidean", side, 256, "float64")
        rows["cdist-cosine-f64"] = partial(Cdist, "cosine", side, 256, "float64")
        rows["cdist-cosine-f16"] = partial(Cdist, "cosine", 2 * side, 768, "float16")
    else:
        rows["cdist-canberra-f64"] = partial(Cdist, "canberra", side, 256, "float64", compiles=True)
    return rows


def _knn_rows(k: int, is_gpu: bool) -> Rows:
    queries, rows = (10**4 // k, 10**6 // k) if is_gpu else (1000 // k, 50_000 // k)
    return {
        "knn-canberra": partial(Knn, "canberra", (queries, rows, 64), 10, compiles=True),
        "knn-euclidean": partial(Knn, "euclidean", (queries, rows, 64), 10),
        "knn-k100": partial(Knn, "euclidean", (queries, rows, 64), 100),
        "knn-3-features": partial(Knn, "euclidean", (queries, rows, 3), 10),
        "knn-one-query": partial(Knn, "euclidean", (1, 10**7 // k**2, 16), 10),
    }


def _search_rows(k: int, is_gpu: bool) -> Rows:
    """Embeddings, point clouds, and the searches other than plain `knn`."""
    queries, rows = (10**4 // k, 10**6 // k) if is_gpu else (1000 // k, 10**5 // k)
    wide = (queries, rows // (1 if is_gpu else 2) // k, 768)
    indexed = (10**6 if is_gpu else 200_000) // k**2
    found: Rows = {
        "knn-128": partial(Knn, "euclidean", (queries, rows, 128), 10),
        "knn-clustered": partial(Clustered, (queries, rows, 128)),
        "knn-768": partial(Knn, "euclidean", wide, 10),
        "knn-768-cosine": partial(Knn, "cosine", wide, 10),
        "knn-768-inner": partial(Knn, "neg_inner_product", wide, 10),
        "knn-16-queries": partial(Knn, "euclidean", (16, indexed, 768), 10),
        "knn-index": partial(Indexed, (16, indexed, 768)),
        "knn-index-one-query": partial(Indexed, (1, indexed, 768)),
        "knn-points": partial(Knn, "euclidean", (rows // k, rows // k, 3), 10),
        "knn-radius": partial(Radius, (queries, rows if is_gpu else rows // 2, 64)),
        "knn-packed": partial(PackedHamming, 256 // k, rows, 384),
        "knn-batch": partial(Batched, 32 // k, 2048 // k),
    }
    for metric in ("euclidean", "canberra"):
        found[f"knn-descending-{metric}"] = partial(
            Descending, metric, (queries // 5, rows // 2, 4)
        )
    if is_gpu:
        found["knn-codebook"] = partial(Knn, "euclidean", (10**6 // k**2, 4096, 128), 1)
    return found


def _arithmetic_rows(k: int, device: hl.Device) -> Rows:
    is_gpu = device.is_gpu
    fortran: Rows = {"add-fortran": partial(FortranAdd, (11585 if is_gpu else 3162) // k)}
    height, width = (4320 // k, 7680 // k) if is_gpu else (2160 // k, 3840 // k)
    return {
        "add-int32": partial(Add, (2**27 if is_gpu else 10**7) // k**2),
        **(fortran if device.kind != "opencl" else {}),
        "add-rgba": partial(ImageAdd, height, width),
        "blend-rgba": partial(Blend, height, width),
        "composite-rgba": partial(Composite, height, width),
    }


def _formula_rows(side: int, device: hl.Device) -> Rows:
    first_call: Rows = {"user-first-call": FirstFormula} if device.kind == "cuda" else {}
    return {
        **{f"user-{it}": partial(UserCdist, it, side, 256) for it in ("cityblock", "chisquare")},
        "user-map": partial(UserMap, (side, side)),
        "user-stencil": partial(UserStencil, side),
        **({} if device.kind == "opencl" else {"user-tiny": TinyMap}),
        **first_call,
    }


def _call_rows(device: hl.Device, k: int) -> Rows:
    """Gradients, and what a call costs besides its kernels."""
    host: Rows = {f"host-{n}x{n}": partial(HostFilter, (8192 // k,) * 2, n) for n in (15, 63)}
    if device.kind == "opencl":
        return host if device.is_gpu else {}
    is_cuda = device.kind == "cuda"
    rows: Rows = {
        "gradient-canberra": partial(CanberraGradients, (4096 if is_cuda else 512) // k, 256),
        "gradient-31x31": partial(
            FilterGradients, (16 if is_cuda else 2, 1024 // k, 1024 // k), 31
        ),
    }
    libraries = {"": "torch", "-cupy": "CuPy"} if is_cuda else {"": "NumPy"}
    for suffix, library in (libraries | {"-array": "hl.Array"}).items():
        rows[f"tiny-add{suffix}"] = partial(TinyAdd, library, with_out=False)
        rows[f"tiny-add{suffix}-out"] = partial(TinyAdd, library, with_out=True)
    rows["tiny-knn"] = TinyKnn
    if is_cuda:
        return rows | host | {"first-call": FirstCall}
    return rows | {"tiny-filter": TinyFilter, "tiny-drop-in": TinyDropIn}


def _automatic_rows(k: int) -> Rows:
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

    sides = (64, 128, 256, 512, 1024, 2048, 4096, 8192)
    return {f"auto-{name}-{side}": partial(make, name, side) for name in jobs for side in sides}


def square_side(device: hl.Device, quick: bool) -> int:
    """The side of most images and distance matrices."""
    return (8192 if device.is_gpu else 2048) // (_QUICK_DIVISOR if quick else 1)


def table(device: hl.Device, quick: bool) -> Rows:
    k, is_gpu, side = _QUICK_DIVISOR if quick else 1, device.is_gpu, square_side(device, quick)
    return {
        **_filter_rows(side, k, is_gpu),
        **_shaped_filter_rows(side, k, is_gpu),
        **_rank_rows(side, k, is_gpu),
        **_awkward_filter_rows(side, k, is_gpu),
        **_paired_rows(k, is_gpu),
        **_matrix_rows(side, is_gpu),
        **_knn_rows(k, is_gpu),
        **_search_rows(k, is_gpu),
        **_arithmetic_rows(k, device),
        **_formula_rows(side, device),
        **_call_rows(device, k),
        **(_automatic_rows(k) if is_gpu else {}),
    }


def matching(patterns: Sequence[str], rows: Collection[str]) -> list[str]:
    """The rows that the patterns pick. A pattern is a name, the start of some names, or a glob."""
    names = {"reflect-gaussian": "filter-gaussian"} | {name: name for name in rows}
    chosen: set[str] = set()
    for pattern in patterns:
        matches = [pattern] if pattern in names else fnmatch.filter(names, pattern + "*")
        if not matches:
            raise ValueError(f"bench: no row matches '{pattern}'; the rows are {', '.join(rows)}")
        chosen.update(names[match] for match in matches)
    return [name for name in rows if name in chosen]

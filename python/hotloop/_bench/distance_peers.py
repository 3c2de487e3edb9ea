"""The peers of the distance rows. A slow one does only the first rows, and its time is scaled."""

import dataclasses
import functools
import importlib
import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import hotloop as hl
from hotloop import _devices
from hotloop._bench import formulas
from hotloop._bench.distances import Cdist, Distances, Knn, Paired, Pdist
from hotloop._bench.searches import PackedHamming, Radius
from hotloop._bench.timing import Contender
from hotloop._bench.work import Peers, fetch_tensor

# A peer gets no more rows once a call takes this long. Beside a GPU, such a peer is far behind.
_SLICE_SECONDS = 0.5
_GPU_SLICE_SECONDS = 0.02
_SCIPY_SLICE_SECONDS = 0.1  # It starts no threads, so its time is proportional to its rows.
_FEWEST_ROWS = 2
_CHUNK_DISTANCES = 2**28  # that PyTorch computes for each call of topk
_CHUNKS = 4  # that it is timed on
# PyTorch's forms of these are matrix products.
_PRODUCTS: tuple[str, ...] = (
    "correlation",
    "cosine",
    "euclidean",
    "mahalanobis",
    "seuclidean",
    "sqeuclidean",
)
_PRODUCTS += ("neg_inner_product",)
_POWERS = {"chebyshev": math.inf, "cityblock": 1, "hamming": 0, "minkowski": 3}

_Setup = Callable[[str, Any, hl.Device], Contender]
_Part = tuple[Callable[[], Any], float]  # a call, and the share of the job that it does


def same_card_in_cuda(device: hl.Device) -> hl.Device | None:
    """The CUDA device that is the same card as this OpenCL device, if there is one."""
    if device.kind != "opencl":
        return None
    return next((it for it in hl.devices() if (it.kind, it.model) == ("cuda", device.model)), None)


def _sliced(
    job: Callable[[Any], Any],
    a: Any,
    work: Distances,
    device: hl.Device,
    wait: Callable[[], object] = lambda: None,
    cpu_seconds: float = _SLICE_SECONDS,
) -> _Part:
    """`job` on the first rows of `a`, whose number doubles until the call is slow."""

    def is_slow(rows: int) -> bool:
        start = time.perf_counter()
        job(a[:rows])
        wait()
        return time.perf_counter() - start > (_GPU_SLICE_SECONDS if device.is_gpu else cpu_seconds)

    rows = _FEWEST_ROWS
    # It gets a second try, since a new size may load a kernel.
    while rows < len(a) and not (is_slow(rows) and is_slow(rows)):
        rows *= 2
    return functools.partial(job, a[:rows]), work.share(min(rows, len(a)))


def _own_cdist(name: str, work: Pdist, device: hl.Device) -> Contender:
    a = work.place(work.a, device)
    return Contender(
        name,
        lambda: hl.cdist(a, a, work.metric, device=device),
        lambda: _devices.synchronize(device),
    )


def _own_cuda(name: str, work: Distances, device: hl.Device) -> Contender:
    return dataclasses.replace(work.ours(same_card_in_cuda(device) or device), name=name)


def _scipy(name: str, work: Cdist | Pdist, device: hl.Device) -> Contender:
    from scipy.spatial import distance

    a, b = (it if it.dtype == bool else it.astype(np.float64) for it in (work.a, work.b))

    def job(rows: Any) -> Any:
        if isinstance(work, Pdist):
            return distance.pdist(rows, work.metric)
        return distance.cdist(rows, b, work.metric, **work.parameters)

    call, share = _sliced(job, a, work, device, cpu_seconds=_SCIPY_SLICE_SECONDS)
    return Contender(name, call, share=share)


def _sklearn(name: str, work: Cdist | Knn, device: hl.Device) -> Contender:
    from sklearn.metrics import pairwise_distances
    from sklearn.neighbors import NearestNeighbors

    if isinstance(work, Knn):
        model = NearestNeighbors(
            n_neighbors=work.k, algorithm="brute", metric=work.metric, n_jobs=-1
        )
        job = model.fit(work.b).kneighbors
    else:
        # Its matrix products have their own threads.
        jobs = None if work.metric in ("cosine", "euclidean") else -1
        options = {"metric": work.metric, "n_jobs": jobs, **work.parameters}
        job = functools.partial(pairwise_distances, Y=work.b, **options)
    call, share = _sliced(job, work.a, work, device)
    return Contender(name, call, spins=True, share=share)


def as_array_code(work: Distances, compiles: bool) -> Any:
    import torch

    metric, is_paired = work.metric, isinstance(work, Paired)

    def function(x: Any, y: Any) -> Any:
        return formulas.distances(torch, metric, x if is_paired else x[:, None], y, {})

    if not compiles:
        return function
    torch.compiler.reset()
    return torch.compile(function, dynamic=False)


def _torch_cdist(work: Distances, like: Any) -> Callable[[Any, Any], Any]:
    import torch

    def unit(x: Any) -> Any:
        centred = x - x.mean(1, keepdim=True) if work.metric == "correlation" else x
        return torch.nn.functional.normalize(centred)

    match work.metric:
        case "correlation" | "cosine":
            one = like.new_ones(())
            return lambda x, y: torch.addmm(one, unit(x), unit(y).T, alpha=-1)
        case "hamming":
            return lambda x, y: torch.cdist(x, y, 0).div_(x.shape[1])
        case "mahalanobis":
            factor = like.new_tensor(np.linalg.cholesky(work.parameters["VI"]))
            return lambda x, y: torch.cdist(x @ factor, y @ factor)
        case "neg_inner_product":
            return lambda x, y: -x @ y.T
        case "seuclidean":
            scale = like.new_tensor(work.parameters["V"] ** -0.5)
            return lambda x, y: torch.cdist(x * scale, y * scale)
        case "sqeuclidean":
            return lambda x, y: torch.addmm(
                x.square().sum(1, keepdim=True) + y.square().sum(1), x, y.T, alpha=-2
            )
    return lambda x, y: torch.cdist(x, y, _POWERS.get(work.metric, 2))


def _chunked_topk(function: Any, a: Any, b: Any, work: Knn) -> _Part:
    import torch

    chunk = max(_CHUNK_DISTANCES // len(b), 1)
    queries = a[: _CHUNKS * chunk]

    def call() -> Any:
        found = [function(part, b).topk(work.k, largest=False) for part in queries.split(chunk)]
        return tuple(map(torch.cat, zip(*found, strict=True)))

    return call, work.share(len(queries))


def _torch(name: str, work: Distances, device: hl.Device) -> Contender:
    a, b, wait = work.tensors(device)
    compiles = name.startswith("torch.compile")
    is_array_code = compiles or isinstance(work, Paired)
    function = as_array_code(work, compiles) if is_array_code else _torch_cdist(work, a)
    if isinstance(work, Knn):
        call, share = _chunked_topk(function, a, b, work)
    elif is_array_code or work.metric in _PRODUCTS:
        call, share = functools.partial(function, a, b), 1
    else:
        call, share = _sliced(lambda rows: function(rows, b), a, work, device, wait)
    return Contender(name, call, wait, fetch_tensor, spins=True, share=share)


def _keops(name: str, work: Knn, device: hl.Device) -> Contender:
    lazy = importlib.import_module("pykeops.torch").LazyTensor
    a, b, wait = work.tensors(device)
    x, y = lazy(a[:, None]), lazy(b[None])
    canberra = ((x - y).abs() / (x.abs() + y.abs() + 1e-30)).sum(-1)
    return Contender(name, lambda: tuple(canberra.Kmin_argKmin(work.k, dim=1)), wait, fetch_tensor)


def _knn_candidates(work: Knn, device: hl.Device) -> dict[str, _Setup]:
    found: dict[str, _Setup] = {}
    if isinstance(work, Radius | PackedHamming):
        return found
    if work.metric in _PRODUCTS:
        found["torch + topk"] = _torch
    if not device.is_gpu and work.metric != "neg_inner_product":
        found["scikit-learn"] = _sklearn
    elif work.compiles:
        found |= {"torch.compile + topk": _torch, "KeOps": _keops}
    return found


def _library_candidates(work: Distances, device: hl.Device) -> dict[str, _Setup]:
    """Every peer but SciPy's cdist and pdist."""
    if isinstance(work, Knn):
        return _knn_candidates(work, device)
    found: dict[str, _Setup] = {}
    if isinstance(work, Paired):
        found["torch"] = _torch
    elif isinstance(work, Cdist):
        if not device.is_gpu and work.metric != "jensenshannon":
            found["scikit-learn"] = _sklearn
        if work.metric in (*_PRODUCTS, *(_POWERS if work.a.dtype == np.float32 else ())):
            found["torch"] = _torch
    return found | ({"torch.compile": _torch} if work.compiles else {})


def candidates(work: Distances, device: hl.Device) -> Peers:
    found = _library_candidates(work, device)
    if same_card_in_cuda(device):  # The libraries are then timed in the CUDA rows.
        found = {"hotloop, CUDA": _own_cuda}
    if isinstance(work, Cdist | Pdist):
        found["SciPy"] = _scipy
    if isinstance(work, Pdist):
        found["hotloop, cdist"] = _own_cdist
    return {name: functools.partial(setup, name, work, device) for name, setup in found.items()}

"""The libraries that are built for neighbour searches: FlashLib, FAISS and the k-d trees."""

import functools
import importlib
from collections.abc import Callable
from typing import Any

import numpy as np

import hotloop as hl
from hotloop._bench.distance_peers import same_card_in_cuda
from hotloop._bench.distances import Distances, Knn
from hotloop._bench.searches import PackedHamming, Radius
from hotloop._bench.timing import Contender
from hotloop._bench.work import Peers, cupy_contender, fetch_tensor

_MOST_TREE_FEATURES = 3
# From what FlashLib and FAISS give to the distance. Under cosine they get rows of unit length.
_CONVERSIONS: dict[str, Callable[[Any], Any]] = {
    "euclidean": np.sqrt,
    "cosine": lambda squares: squares / 2,
    "neg_inner_product": np.negative,
}


def _converter(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda found: (function(found[0]), found[1])


def _flashlib(name: str, work: Knn, device: hl.Device) -> Contender:
    import torch

    search = importlib.import_module("flashlib").flash_knn
    a, b, wait = work.tensors(device)
    prepare = torch.nn.functional.normalize if work.metric == "cosine" else lambda rows: rows

    def call() -> Any:
        return search(prepare(a), prepare(b), work.k)

    return Contender(name, call, wait, fetch_tensor, convert=_converter(_CONVERSIONS[work.metric]))


def _faiss(name: str, work: Knn, _: hl.Device) -> Contender:
    """Its index is made beforehand, since that only copies the rows."""
    faiss = importlib.import_module("faiss")
    features, a, b = work.a.shape[1], work.a, work.b
    if isinstance(work, PackedHamming):
        index, convert = faiss.IndexBinaryFlat(8 * features), lambda counts: counts / (8 * features)
    else:
        flat = faiss.IndexFlatIP if work.metric == "neg_inner_product" else faiss.IndexFlatL2
        index, convert = flat(features), _CONVERSIONS[work.metric]
    if work.metric == "cosine":
        a, b = (it / np.linalg.norm(it, axis=1, keepdims=True) for it in (a, b))
    index.add(b)
    return Contender(name, lambda: index.search(a, work.k), spins=True, convert=_converter(convert))


def _scipy_tree(name: str, work: Knn, _: hl.Device) -> Contender:
    """Building the tree is part of the job."""
    from scipy.spatial import KDTree

    return Contender(
        name, lambda: KDTree(work.b, balanced_tree=False).query(work.a, work.k, workers=-1)
    )


def _cupy_tree(name: str, work: Knn, _: hl.Device) -> Contender:
    import cupy
    from cupyx.scipy.spatial import KDTree

    a, b = cupy.asarray(work.a), cupy.asarray(work.b)
    return cupy_contender(name, lambda: KDTree(b).query(a, work.k))


def candidates(work: Distances, device: hl.Device) -> Peers:
    if not isinstance(work, Knn) or isinstance(work, Radius) or same_card_in_cuda(device):
        return {}
    found: dict[str, Callable[[str, Knn, hl.Device], Contender]] = {}
    if isinstance(work, PackedHamming) and not device.is_gpu:
        found["FAISS binary flat"] = _faiss
    elif work.metric == "euclidean" and work.a.shape[1] <= _MOST_TREE_FEATURES:
        found = {"CuPy KDTree": _cupy_tree} if device.is_gpu else {"SciPy KDTree": _scipy_tree}
    elif work.metric in _CONVERSIONS and not device.is_gpu:
        found["FAISS flat"] = _faiss
    elif work.metric in ("cosine", "euclidean"):
        found["FlashLib"] = _flashlib
    return {name: functools.partial(setup, name, work, device) for name, setup in found.items()}

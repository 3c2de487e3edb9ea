"""Differentiable filters, distances and formulas, as PyTorch operators. See docs/torch.md."""

from hotloop._runtime import docstrings
from hotloop.torch._distances import cdist, knn, paired_distances, pdist
from hotloop.torch._filters import convolve, correlate
from hotloop.torch._formulas import map
from hotloop.torch._layers import PairedDistances

__all__ = ["PairedDistances", "cdist", "convolve", "correlate", "knn", "map", "paired_distances"]
__all__ += ["pdist"]

_SHARED_DOCS = """
    image, weights, x, y, queries, data: A tensor, or a list or NumPy array as a constant.
    mode: The border, by SciPy's name. What PyTorch calls "reflect" is "mirror" here.
    cval, origin, extent, axes, method, nan_policy, nodata, dtype, k, p, exclude_self: As in the
        function of the same name in `hotloop`.
    metric: Any metric's name, or a function. Of SciPy's names, only "braycurtis", "canberra",
        "cityblock", "cosine", "euclidean", "minkowski" and "sqeuclidean" have gradients.
    w, V, VI: As in `hotloop.cdist`. A distance with one of these has no gradient.
    returns: A tensor on the inputs' device. If a gradient is needed and there is none, the call
        raises NotImplementedError.
"""
docstrings.complete(__name__, _SHARED_DOCS, "import hotloop.torch as ht")

"""Differentiable filters, distances and formulas, as PyTorch operators. See docs/torch.md."""

from hotloop._runtime import docstrings
from hotloop.torch._distances import cdist, knn, paired_distances, pdist
from hotloop.torch._filters import convolve, correlate, gaussian_filter, uniform_filter
from hotloop.torch._formulas import map, stencil
from hotloop.torch._layers import PairedDistances

__all__ = ["PairedDistances", "cdist", "convolve", "correlate", "gaussian_filter", "knn", "map"]
__all__ += ["paired_distances", "pdist", "stencil", "uniform_filter"]

_SHARED_DOCS = """
    image, weights, x, y, queries, data: A tensor, or a list or NumPy array as a constant.
    mode: The border, by SciPy's name. What PyTorch calls "reflect" is "mirror" here.
    cval, origin, extent, axes, method, nan_policy, nodata, dtype: As in `hotloop`'s function.
    order, truncate, size, k, p, exclude_self: As in `hotloop`'s function.
    metric: Any metric's name, or a function. All but "hamming" and the boolean ones have gradients.
    w, V, VI: As in `hotloop.cdist`. They have gradients too.
    returns: A tensor on the inputs' device. If a gradient is needed and there is none, the call
        raises NotImplementedError.
"""
docstrings.complete(__name__, _SHARED_DOCS, "import hotloop.torch as ht")

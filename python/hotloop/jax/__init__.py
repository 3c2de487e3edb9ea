"""Filters, distances and formulas for jax.jit, grad and vmap. See docs/jax.md."""

from hotloop._runtime import docstrings
from hotloop.jax._distances import cdist, knn, paired_distances, pdist
from hotloop.jax._filters import convolve, correlate, gaussian_filter, uniform_filter
from hotloop.jax._formulas import map, stencil
from hotloop.jax._ranks import maximum_filter, median_filter, minimum_filter, percentile_filter

__all__ = ["cdist", "convolve", "correlate", "gaussian_filter", "knn", "map", "maximum_filter"]
__all__ += ["median_filter", "minimum_filter", "paired_distances", "pdist", "percentile_filter"]
__all__ += ["stencil", "uniform_filter"]

_SHARED_DOCS = """
    image, x, y, queries, data: A JAX array, or anything that `hotloop` takes.
    weights, footprint, w, V, VI: An array. A list or a NumPy array is compiled in, as a constant.
    mode, cval, origin, extent, axes, method, nan_policy, nodata, dtype: As in `hotloop`'s function.
    order, truncate, size, percentile, k, p, packed, exclude_self: As in `hotloop`'s function.
    metric: Any metric's name, or a function. All but "hamming" and the boolean ones have gradients.
    returns: A JAX array. With JAX's 64 bits off, it has at most 32.
"""
docstrings.complete(__name__, _SHARED_DOCS, "import hotloop.jax as hj")

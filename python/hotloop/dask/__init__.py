"""hotloop's filters, distances and formulas on Dask arrays, chunk by chunk.

The functions take the arguments of those in `hotloop`, except `out`. They check them at once, and
compute nothing until Dask is asked to.
"""

from hotloop._runtime import docstrings
from hotloop.dask._distances import cdist, knn, paired_distances, radius_neighbors
from hotloop.dask._filters import convolve, correlate, gaussian_filter, uniform_filter
from hotloop.dask._formulas import map, stencil
from hotloop.dask._ranks import maximum_filter, median_filter, minimum_filter, percentile_filter

__all__ = ["cdist", "convolve", "correlate", "gaussian_filter", "knn", "paired_distances"]
__all__ += ["map", "radius_neighbors", "stencil", "uniform_filter"]
__all__ += ["maximum_filter", "median_filter", "minimum_filter", "percentile_filter"]

_SHARED_DOCS = """
    image, weights, x, y, queries, data: A Dask array, or any array that Dask can wrap.
    sigma, order, truncate, size, mode, cval, origin, extent, axes: As in the function of the same
        name in `hotloop`.
    function, percentile, footprint, method, nan_policy, nodata, dtype: As in the function of the
        same name in `hotloop`.
    k, radius, metric, p, w, V, VI, packed, exclude_self: As in the function of the same name in
        `hotloop`. The default `V` and `VI` come from all chunks together.
    device: Such as "cpu" or "cuda". The worker that runs a chunk looks the name up.
    returns: A Dask array with the image's chunks.
"""
docstrings.complete(__name__, _SHARED_DOCS, "import hotloop.dask as hd")

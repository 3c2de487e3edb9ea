"""hotloop's filters and distances on Dask arrays, chunk by chunk.

The calls take the native ones' arguments but `out`, check them at once, and compute nothing.
`device` is resolved by the worker that runs each chunk.
"""

from hotloop.dask._distances import cdist, knn, paired_distances
from hotloop.dask._filters import convolve, correlate, gaussian_filter

__all__ = ["cdist", "convolve", "correlate", "gaussian_filter", "knn", "paired_distances"]

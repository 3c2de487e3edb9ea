"""Filters, distances, arithmetic and your own formulas on CUDA, OpenCL and SIMD CPUs."""

from hotloop import image
from hotloop._core import DeviceError
from hotloop._core import version as __version__
from hotloop._devices import Device, devices
from hotloop._ops.arithmetic import absdiff, add, divide, maximum, minimum, multiply, subtract
from hotloop._ops.distances import cdist, knn, paired_distances, pdist, radius_neighbors
from hotloop._ops.filters import convolve, correlate, gaussian_filter, uniform_filter
from hotloop._ops.formulas import map, stencil
from hotloop._ops.index import Index
from hotloop._ops.ranks import maximum_filter, median_filter, minimum_filter, percentile_filter
from hotloop._runtime.array import Array, asarray
from hotloop._runtime.explaining import Explanation, explain
from hotloop._runtime.paths import include_dir, library_path
from hotloop._runtime.threads import get_num_threads, set_num_threads

__all__ = [
    "Array",
    "Device",
    "DeviceError",
    "Explanation",
    "Index",
    "__version__",
    "absdiff",
    "add",
    "asarray",
    "cdist",
    "convolve",
    "correlate",
    "devices",
    "divide",
    "explain",
    "gaussian_filter",
    "get_num_threads",
    "image",
    "include_dir",
    "knn",
    "library_path",
    "map",
    "maximum",
    "maximum_filter",
    "median_filter",
    "minimum",
    "minimum_filter",
    "multiply",
    "paired_distances",
    "pdist",
    "percentile_filter",
    "radius_neighbors",
    "set_num_threads",
    "stencil",
    "subtract",
    "uniform_filter",
]

"""The C interface. Codes are those of hotloop.h, and a device is (kind, index)."""

from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any, TypeAlias

_Device: TypeAlias = tuple[int, int]
# Shape, dtype, device, method and two reasons if the call was told to plan, else None.
_Plan: TypeAlias = Any
_Metric: TypeAlias = tuple[str, float, View | None, View | None, View | None]  # name, p, w, V, VI
_Missing: TypeAlias = tuple[int, float | None]  # the NaN policy and the no-data value
# The border, cval, extent, method, origins, axes and missing values.
_Filter: TypeAlias = tuple[int, float, int, int, Sequence[int], Sequence[int], _Missing]

version: str
explaining: ContextVar[bool]

class DeviceError(RuntimeError): ...

class View:
    writable: bool
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def strides(self) -> tuple[int, ...]: ...
    @property
    def span(self) -> tuple[int, int]: ...  # the addresses that bound its bytes
    @property
    def dtype(self) -> int: ...
    @property
    def device(self) -> _Device: ...
    @property
    def on_host(self) -> bool: ...
    @staticmethod
    def of_buffer(owner: object, dtype: int, /) -> View: ...
    @staticmethod
    def of_capsule(capsule: object, /) -> View: ...
    @staticmethod
    def of_cuda_pointer(
        owner: object,
        pointer: int,
        index: int,  # -1 to ask the driver
        dtype: int,
        shape: tuple[int, ...],
        strides: Sequence[int] | None,
        writable: bool,
        /,
    ) -> View: ...
    @staticmethod
    def allocate(kind: int, index: int, dtype: int, shape: tuple[int, ...], /) -> View: ...
    @staticmethod
    def stand_in(dtype: int, shape: tuple[int, ...], /) -> View: ...
    def share(self) -> Any: ...

class Call:
    def __init__(self, device: str | None, stream: int, /) -> None: ...

def device_count(kind: int, /) -> int: ...
def find_device(name: str, /) -> _Device: ...
def describe_device(device: _Device, /) -> tuple[str, str, int, bool, bool]: ...
def synchronize(device: _Device, stream: int, /) -> None: ...
def stream_wait(device: _Device, waiter: int, producer: int, /) -> None: ...
def set_num_threads(count: int, /) -> None: ...
def get_num_threads() -> int: ...
def hold_other_threads(seconds: float, /) -> None: ...
def copy(call: Call, source: View, target: View, /) -> None: ...
def admit_torch(module: object, dtypes: tuple[object, ...], /) -> None: ...
def correlate(
    call: Call, image: View, weights: View, out: View | None, plans: bool, filter: _Filter, /
) -> _Plan: ...
def correlate_gradient(
    call: Call,
    image: View,
    weights: View,
    out: View | None,
    plans: bool,
    filter: _Filter,
    upstream: View,
    of: int,
    /,
) -> _Plan: ...
def gaussian_filter(
    call: Call,
    image: View,
    again: View,
    out: View | None,
    plans: bool,
    border: int,
    cval: float,
    truncate: float,
    sigma: Sequence[float],
    axes: Sequence[int],
    method: int,
    missing: _Missing,
    /,
) -> _Plan: ...
def cdist(
    call: Call, x: View, y: View, out: View | None, plans: bool, metric: _Metric, /
) -> _Plan: ...
def cdist_gradient(
    call: Call,
    x: View,
    y: View,
    out: View | None,
    plans: bool,
    metric: _Metric,
    distances: View,
    upstream: View,
    indices: View | None,
    of: int,
    /,
) -> _Plan: ...
def knn(
    call: Call,
    queries: View,
    data: View,
    distances: View | None,
    plans: bool,
    metric: _Metric,
    k: int,
    indices: View | None,
    /,
) -> _Plan: ...
def add(
    call: Call, a: View, b: View, out: View | None, plans: bool, /, *settings: float
) -> _Plan: ...

# The short cut, with an operation's own settings. It gives the result, or None if it declines.
def add_directly(a: object, b: object, out: object, device: object, /, *settings: Any) -> Any: ...

convolve = correlate
convolve_gradient = correlate_gradient
paired_distances = cdist
pdist = cdist
paired_distances_gradient = cdist_gradient
pdist_gradient = cdist_gradient
knn_gradient = cdist_gradient
subtract = add
multiply = add
divide = add
absdiff = add
minimum = add
maximum = add
weighted_sum = add
image_add = add
image_blend = add
image_composite = add
correlate_directly = add_directly
convolve_directly = add_directly
gaussian_filter_directly = add_directly
paired_distances_directly = add_directly
cdist_directly = add_directly
pdist_directly = add_directly
subtract_directly = add_directly
multiply_directly = add_directly
divide_directly = add_directly
absdiff_directly = add_directly
minimum_directly = add_directly
maximum_directly = add_directly
weighted_sum_directly = add_directly
image_add_directly = add_directly
image_blend_directly = add_directly
image_composite_directly = add_directly

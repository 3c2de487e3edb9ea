"""hotloop's own array."""

import math
import warnings
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from hotloop import _core, _devices
from hotloop._runtime import dtypes

_DLPACK_DEVICE_TYPES = {"cpu": 1, "cuda": 2, "opencl": 4}


class Array(_core.Buffer):
    """A dense array that stays on one device. `hotloop.asarray` makes one.

    Work on it is ordered on CUDA's default stream, or on hotloop's OpenCL queue.
    """

    __slots__ = ()

    def __init__(self, *_: object) -> None:
        raise TypeError("Array: make one with hotloop.asarray")

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def dtype(self) -> np.dtype[Any] | str:
        """A NumPy dtype, or the string "bfloat16"."""
        name = dtypes.NAMES[self._code]
        return name if name == "bfloat16" else np.dtype(name)

    @property
    def device(self) -> _devices.Device:
        return _devices.describe(self._place)

    def to_numpy(self) -> NDArray[Any]:
        """Waits for the data, and copies it to the host. bfloat16 becomes float32."""
        host = np.empty(self.shape, self.dtype if isinstance(self.dtype, np.dtype) else np.float32)
        _core.copy(self, 0, host)
        return host

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("Array: NumPy gets a copy of the data, but copy is False")
        return np.asarray(self.to_numpy(), dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_DEVICE_TYPES[self.device.kind], self._place[1]

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        shared = self
        if dl_device is not None and tuple(dl_device) != self.__dlpack_device__():
            if dl_device[0] != _DLPACK_DEVICE_TYPES["cpu"] or copy is False:
                raise BufferError(f"Array: it is on {self.device}, and copies only to the host")
            shared = asarray(self, "cpu")
        elif copy:
            shared = _core.copy(self, 0, None)
        if _devices.KINDS[shared._place[0]] != "cuda":
            _core.synchronize(shared._place, 0)
        elif stream not in (None, -1, 1):
            _core.stream_wait(shared._place, stream or 0, 0)
        return shared._share().__dlpack__(max_version=max_version)

    def __reduce__(self) -> tuple[Any, ...]:
        return restore, (self.to_numpy(), dtypes.NAMES[self._code], str(self.device))

    def __repr__(self) -> str:
        return f"hotloop.Array(shape={self.shape}, dtype={self.dtype}, device='{self.device}')"


def restore(values: NDArray[Any], dtype: str, device: str) -> Array:
    """Pickles name this function and its module, so neither can move."""
    try:
        place = _core.find_device(device)
    except _core.DeviceError as error:
        warnings.warn(f"An Array of {device} is loaded on the CPU ({error})", stacklevel=2)
        place = _devices.HOST
    array: Array = _core.new_array(place, dtypes.CODES[dtype], values.shape)
    _core.copy(values, 0, array)
    return array


def asarray(x: Any, device: object = None) -> Array:
    """Copies an array to a device, where it stays from call to call.

    Parameters
    ----------
    x
        An array of any kind.
    device
        Such as "cpu", "cuda" or "opencl:1". By default, the one that `x` is on.

    Returns
    -------
    Array
        The copy, or `x` itself if it is an Array on that device already.

    Examples
    --------
    >>> hl.add(hl.asarray([1, 2], "cpu"), 10).to_numpy().tolist()
    [11, 12]
    """
    source = _core.adopt(x, "asarray", "x")
    place = source.device
    if device is not None and str(device) != _devices.KINDS[place[0]]:
        place = _core.find_device(str(device))
    if isinstance(x, Array) and place == source.device:
        return x
    target: Array = _core.new_array(place, source.dtype, source.shape)
    is_direct = place == source.device or _devices.HOST in (place, source.device)
    _core.copy(source if is_direct else asarray(source, "cpu"), 0, target)
    return target

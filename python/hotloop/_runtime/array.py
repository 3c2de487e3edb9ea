"""hotloop's own array."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from hotloop import _core, _devices
from hotloop._runtime import dtypes

_DLPACK_DEVICE_TYPES = {"cpu": 1, "cuda": 2, "opencl": 4}


class Array:
    """A dense array that stays on one device. `hotloop.asarray` makes one.

    Work on it is ordered on CUDA's default stream, or on hotloop's OpenCL queue.
    """

    __slots__ = ("_view",)

    def __init__(self, view: _core.View) -> None:
        if not isinstance(view, _core.View):
            raise TypeError("Array: make one with hotloop.asarray")
        self._view = view

    @property
    def shape(self) -> tuple[int, ...]:
        return self._view.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def dtype(self) -> np.dtype[Any] | str:
        """A NumPy dtype, or the string "bfloat16"."""
        name = dtypes.NAMES[self._view.dtype]
        return name if name == "bfloat16" else np.dtype(name)

    @property
    def device(self) -> _devices.Device:
        return _devices.describe(self._view.device)

    def to_numpy(self) -> NDArray[Any]:
        """Waits for the data, and copies it to the host. bfloat16 becomes float32."""
        host = np.empty(self.shape, self.dtype if isinstance(self.dtype, np.dtype) else np.float32)
        view = _core.View.of_buffer(host, dtypes.code_of_numpy(host.dtype))
        _core.copy(_core.Call(None, 0), self._view, view)
        return host

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("Array: NumPy gets a copy of the data, but copy is False")
        return np.asarray(self.to_numpy(), dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_DEVICE_TYPES[self.device.kind], self._view.device[1]

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        view = self._view
        if dl_device is not None and tuple(dl_device) != self.__dlpack_device__():
            if dl_device[0] != _DLPACK_DEVICE_TYPES["cpu"] or copy is False:
                raise BufferError(f"Array: it is on {self.device}, and copies only to the host")
            view = self._copy_to((0, 0))
        elif copy:
            view = self._copy_to(view.device)
        if _devices.KINDS[view.device[0]] != "cuda":
            _core.synchronize(view.device, 0)
        elif stream not in (None, -1, 1):
            _core.stream_wait(view.device, stream or 0, 0)
        return view.share().__dlpack__(max_version=max_version)

    def _copy_to(self, place: tuple[int, int]) -> _core.View:
        view = _core.View.allocate(*place, self._view.dtype, self.shape)
        _core.copy(_core.Call(None, 0), self._view, view)
        return view

    def __repr__(self) -> str:
        return f"hotloop.Array(shape={self.shape}, dtype={self.dtype}, device='{self.device}')"

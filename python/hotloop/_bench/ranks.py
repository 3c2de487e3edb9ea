"""The benchmark's rank filters."""

import functools
import importlib
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

import hotloop as hl
from hotloop._bench import filter_peers, npp
from hotloop._bench.shapes import Setups, Shaped, words
from hotloop._bench.work import Job, noise

_Call = Callable[[], Any]
_PERCENTILES = {"minimum": 0, "median": 50, "maximum": 100}
_LARGEST_SCIPY_MEDIAN = 27  # pixels. SciPy takes many seconds for more, and is far behind OpenCV.
_LARGEST_FLOAT_MEDIAN = 5  # OpenCV's side


class Rank(Shaped):
    """A median, minimum or maximum, of a box or of a disk that is as wide."""

    def __init__(
        self,
        name: str,
        shape: tuple[int, ...],
        side: int,
        dtype: str = "float32",
        disk: bool = False,
    ) -> None:
        self.name, self.is_box = name, not disk
        steps = np.indices((side,) * len(shape)) - side // 2
        footprint = ((steps**2).sum(axis=0) <= (side // 2) ** 2) | self.is_box
        extent = f"disk of radius {side // 2}" if disk else words(footprint.shape)
        super().__init__(noise(shape, dtype, 1), footprint, len(shape), f"{name.title()}, {extent}")
        self.error_bound = 0

    def extent(self, footprint: Any) -> dict[str, Any]:
        return {"size": len(self.b)} if self.is_box else {"footprint": footprint}

    def job(self, a: Any, b: Any) -> Job:
        return Job(getattr(hl, f"{self.name}_filter"), a, **self.extent(b), **self.options)

    def error_of(self, value: float, pixels: NDArray[Any], weights: NDArray[Any]) -> float:
        ordered = np.sort(pixels[weights > 0])
        rank = min(len(ordered) * _PERCENTILES[self.name] // 100, len(ordered) - 1)
        return abs(float(value) - float(ordered[rank]))

    def setups(self, device: hl.Device) -> Setups:
        def ndimage() -> _Call:
            xp, module = filter_peers.libraries("ndimage", device)
            function, extent = (
                getattr(module, f"{self.name}_filter"),
                self.extent(xp.asarray(self.b)),
            )
            return functools.partial(function, xp.asarray(self.a), **extent, mode=self.mode)

        is_median, is_plane = self.name == "median", self.a.ndim == 2
        if device.is_gpu:
            return {"CuPy": ndimage} | ({"NPP": self._npp} if is_plane else {})
        is_wide_float = self.a.dtype != np.uint8 and len(self.b) > _LARGEST_FLOAT_MEDIAN
        has_opencv = is_plane and not (is_median and is_wide_float)
        is_slow = self.b.size > _LARGEST_SCIPY_MEDIAN and (is_median or not self.is_box)
        found: Setups = {"OpenCV": self._opencv} if has_opencv else {}
        return found if has_opencv and is_slow else found | {"SciPy": ndimage}

    def _npp(self) -> _Call:
        if self.name == "median":
            return npp.median(self.a, len(self.b))
        return npp.maximum(self.a, len(self.b)) if self.is_box else npp.erode(self.a, self.b)

    def _opencv(self) -> _Call:
        cv2 = importlib.import_module("cv2")
        if self.name == "median":
            return lambda: cv2.medianBlur(self.a, len(self.b))
        function, kernel = (
            cv2.erode if self.name == "minimum" else cv2.dilate,
            self.b.view(np.uint8),
        )
        return lambda: function(self.a, kernel, borderType=cv2.BORDER_REPLICATE)

"""The benchmark's filter workloads. Their weights stay on the host."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import hotloop as hl
from hotloop._bench.work import Job, Work, noise

_NUMPY_BORDERS: dict[str, Any] = {"nearest": "edge", "reflect": "symmetric", "mirror": "reflect"}
_CHECKED = 12  # rows and columns at each end and in the middle


def _operations_a_pixel(taps: int) -> float:
    """Of the direct sum, or of overlap-save with the best square tile, two to a complex signal."""
    transforms = [
        # A point takes 3 multiply-adds for each level each way, and 4 to meet the spectrum.
        (3 * 2 * 2 * levels + 4) / 2 * (2**levels / (2**levels - taps + 1)) ** 2
        for levels in range(taps.bit_length(), 14)
    ]
    return float(min(taps**2, *transforms))


class Filter(Work):
    """By default with the border "nearest", which every peer has.

    Three axes are H x W x C for bytes, which give bytes, and otherwise a batch.
    """

    def __init__(
        self, shape: tuple[int, ...], taps: int, dtype: str = "float32", mode: str = "nearest"
    ) -> None:
        self.a, self.b = noise(shape, dtype, 1), noise((taps, taps), "float32", 2) - 0.5
        self.mode = mode
        self.axes = (0, 1) if dtype == "uint8" else (-2, -1)
        if dtype == "uint8":  # so that few outputs saturate
            self.b = (self.b + 0.5) / (self.b + 0.5).sum()
        size = " x ".join(map(str, shape))
        self.description = f"correlate {size} {dtype} with {taps} x {taps}, border {mode}"
        self.bytes_moved = 2 * self.a.nbytes
        self.operations = self.a.size * _operations_a_pixel(taps)
        self.error_bound = 1e-5 + (0.5 / 255 if dtype == "uint8" else 0)

    def place(self, array: NDArray[Any], device: hl.Device) -> Any:
        return array if array is self.b else super().place(array, device)

    def job(self, a: Any, b: Any) -> Job:
        dtype = "uint8" if self.a.dtype == np.uint8 else None
        return Job(hl.correlate, a, b, mode=self.mode, axes=self.axes, dtype=dtype)

    def error(self, result: NDArray[Any], with_border: bool = True) -> float:
        """The largest in a sample of the last plane."""
        image, result = (np.moveaxis(it, self.axes, (-2, -1)) for it in (self.a, result))
        last = (-1,) * (image.ndim - 2)
        image, result = image[last], result[last]
        taps = len(self.b)
        checked, sources = [], []
        for length in image.shape:
            starts = [length // 2] + [0, length - _CHECKED] * with_border
            checked.append(np.add.outer(starts, np.arange(_CHECKED)).ravel() % length)
            sources.append(np.pad(np.arange(length), taps // 2, _NUMPY_BORDERS[self.mode]))
        weights, worst = self.b.astype(np.float64), 0.0
        for y in checked[0]:
            rows = image[sources[0][y : y + taps]]
            for x in checked[1]:
                pixels = rows[:, sources[1][x : x + taps]]
                worst = np.maximum(worst, self.error_of(result[y, x], pixels, weights))
        return float(worst)

    def error_of(self, value: float, pixels: NDArray[Any], weights: NDArray[Any]) -> float:
        """As a share of sum|w| * max|x|."""
        expected = (pixels * weights).sum()
        gap = 0 if np.isnan(expected) and np.isnan(value) else abs(value - expected)
        return float(gap / np.abs(weights).sum() / (255 if pixels.dtype == np.uint8 else 1))


class Gaussian(Filter):
    def __init__(self, shape: tuple[int, ...], taps: int, mode: str = "nearest") -> None:
        super().__init__(shape, taps, mode=mode)
        self.sigma, self.truncate = 2.0, taps // 2 / 2.0
        bell = np.exp(-((np.arange(taps) - taps // 2) ** 2) / (2 * self.sigma**2))
        self.bell = bell / bell.sum()
        self.b = np.outer(self.bell, self.bell)
        self.operations = self.a.size * 2 * taps
        size = " x ".join(map(str, shape))
        self.description = f"Gaussian, sigma 2, {taps} taps, {size} float32, border {mode}"

    def job(self, a: Any, b: Any) -> Job:
        return Job(
            hl.gaussian_filter,
            a,
            self.sigma,
            truncate=self.truncate,
            mode=self.mode,
            axes=self.axes,
        )


class Holes(Filter):
    """An image with 1% NaN, whose peer is hotloop's own direct method."""

    def __init__(self, shape: tuple[int, ...], taps: int) -> None:
        super().__init__(shape, taps)
        self.a[noise(shape, "float32", 3) < 0.01] = np.nan
        self.description += ", 1% NaN"

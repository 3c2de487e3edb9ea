"""The benchmark's filter workloads. Their weights stay on the host."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import hotloop as hl
from hotloop._bench.work import Job, Work, noise

_NUMPY_BORDERS: dict[str, Any] = {"nearest": "edge", "reflect": "symmetric", "mirror": "reflect"}
_CHECKED = 12  # rows and columns at each end and in the middle


class Filter(Work):
    """A square filter, by default with the border "nearest", which every peer has.

    An image of bytes is H x W x C and gives bytes. Any other image with three axes is a batch.
    """

    def __init__(
        self, shape: tuple[int, ...], taps: int, dtype: str = "float32", mode: str = "nearest"
    ) -> None:
        self.a, self.b = noise(shape, dtype, 1), noise((taps, taps), "float32", 2) - 0.5
        self.mode = mode
        self.axes: tuple[int, ...] = (0, 1) if dtype == "uint8" else (-2, -1)
        self.options: dict[str, Any] = {"mode": mode, "axes": self.axes}
        if dtype == "uint8":
            self.options["dtype"] = dtype
            self.b = (self.b + 0.5) / (self.b + 0.5).sum()  # so that few outputs saturate
        self.image_words = f"{' x '.join(map(str, shape))} {dtype}, border {mode}"
        self.description = f"{taps} x {taps} filter, {self.image_words}"
        self.bytes_moved = 2 * self.a.nbytes
        self.error_bound = 1e-5 + (0.5 / 255 if dtype == "uint8" else 0)

    def place(self, array: NDArray[Any], device: hl.Device) -> Any:
        return array if array is self.b else super().place(array, device)

    def job(self, a: Any, b: Any) -> Job:
        return Job(hl.correlate, a, b, **self.options)

    def error(self, result: NDArray[Any], with_border: bool = True) -> float:
        """The largest error in a sample of the last plane."""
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
        """One output's error, as a share of sum|w| * max|x|."""
        expected = (pixels * weights).sum()
        difference = 0 if np.isnan(expected) and np.isnan(value) else abs(value - expected)
        return float(difference / np.abs(weights).sum() / (255 if pixels.dtype == np.uint8 else 1))


def gaussian_taps(count: int, sigma: float) -> NDArray[np.float64]:
    taps = np.exp(-((np.arange(count) - count // 2) ** 2) / (2 * sigma**2))
    return np.asarray(taps / taps.sum())


class Gaussian(Filter):
    def __init__(
        self,
        shape: tuple[int, ...],
        taps: int,
        mode: str = "nearest",
        sigma: float = 2.0,
        dtype: str = "float32",
    ) -> None:
        super().__init__(shape, taps, dtype, mode)
        self.sigma, self.truncate, self.taps = sigma, taps // 2 / sigma, gaussian_taps(taps, sigma)
        self.b = np.outer(self.taps, self.taps)
        self.description = f"Gaussian, sigma {sigma:g}, {taps} taps, {self.image_words}"

    def job(self, a: Any, b: Any) -> Job:
        return Job(hl.gaussian_filter, a, self.sigma, truncate=self.truncate, **self.options)


class WithNan(Filter):
    """An image with 1% NaN, whose peer is hotloop's own direct method."""

    def __init__(self, shape: tuple[int, ...], taps: int) -> None:
        super().__init__(shape, taps)
        self.a = np.where(noise(shape, "float32", 3) < 0.01, np.float32("nan"), self.a)
        self.description += ", 1% NaN"

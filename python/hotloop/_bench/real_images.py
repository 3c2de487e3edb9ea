"""Large filters on images that a transform finds hard: NaN, black regions, masks and stars."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

import hotloop as hl
from hotloop._bench.filters import Filter
from hotloop._bench.work import Job, noise

_Image = NDArray[np.float32]


def _with_nan(side: int) -> _Image:
    image = noise((side, side), "float32", 1)
    image[noise(image.shape, "float32", 3) < 1e-4] = np.nan
    return image


def _with_one_nan(side: int) -> _Image:
    image = noise((side, side), "float32", 1)
    image[side // 3, side // 2] = np.nan
    return image


def _photograph(side: int) -> _Image:
    from skimage import data

    red = data.astronaut()[..., 0].astype(np.float32)
    steps = np.arange(side) % len(red)
    tiled: _Image = red[np.ix_(steps, steps)]
    return tiled


def _mask(side: int) -> _Image:
    return (noise((side, side), "float32", 1) < 1e-3).astype(np.float32)


def _stars(side: int) -> _Image:
    generator = np.random.default_rng(1)
    image: _Image = generator.standard_normal((side, side), np.float32) * 10 + 100
    count = 3 * image.size // 10_000
    image.flat[generator.integers(0, image.size, count)] += 10 ** generator.uniform(2, 6, count)
    return image


_IMAGES: dict[str, tuple[Callable[[int], _Image], str]] = {
    "nan": (_with_nan, "noise with 0.01% NaN"),
    "one-nan": (_with_one_nan, "noise with one NaN"),
    "photograph": (_photograph, "a tiled photograph with black regions"),
    "mask": (_mask, "a mask with 0.1% set"),
    "stars": (_stars, "sky with 0.03% stars, up to 10,000 times as bright"),
}


class RealImage(Filter):
    """The weights are those of `Filter`, or with `is_psf` a Moffat profile that sums to 1."""

    def __init__(self, kind: str, side: int, taps: int, is_psf: bool, omits: bool = False) -> None:
        super().__init__((side, side), taps)
        make, words = _IMAGES[kind]
        self.clean, self.a = self.a, make(side)
        self.has_nan, self.nan_policy = "nan" in kind, "omit" if omits else "propagate"
        if is_psf:
            squares = np.linspace(-1, 1, taps) ** 2
            profile = (1 + 60 * np.add.outer(squares, squares)) ** -2.5
            self.b = (profile / profile.sum()).astype(np.float32)
        self.description += f"{', a PSF' * is_psf}, {words}{', omitted' * omits}"
        self.error_bound = 1e-4

    def job(self, a: Any, b: Any) -> Job:
        return Job(super().job(a, b), nan_policy=self.nan_policy)

    def error_of(self, value: float, pixels: NDArray[Any], weights: NDArray[Any]) -> float:
        """As a share of the output's own sum|w x|."""
        if self.nan_policy == "omit":
            is_valid = ~np.isnan(pixels)
            pixels, weights = (
                pixels[is_valid],
                weights[is_valid] * weights.sum() / weights[is_valid].sum(),
            )
        size = np.abs(pixels * weights).sum()
        gap = abs(value - (pixels * weights).sum())
        if np.isnan(size) or size == 0:
            return 0 if gap == 0 or (np.isnan(size) and np.isnan(value)) else np.inf
        return float(gap / size)


class WideGaussian(RealImage):
    def __init__(self, side: int, sigma: float) -> None:
        radius = int(4 * sigma + 0.5)
        super().__init__("one-nan", side, 2 * radius + 1, False)
        bell = np.exp(-((np.arange(-radius, radius + 1) / sigma) ** 2) / 2)
        self.sigma, self.b = sigma, np.outer(bell, bell) / bell.sum() ** 2
        self.description = f"Gaussian, sigma {sigma:g}, {side} x {side} float32, with one NaN"

    def job(self, a: Any, b: Any) -> Job:
        return Job(hl.gaussian_filter, a, self.sigma, mode=self.mode)

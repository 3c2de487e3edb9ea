"""Large filters on images that an FFT finds hard: NaN, black regions, masks, stars, dead rows."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

import hotloop as hl
from hotloop._bench import filter_peers
from hotloop._bench.filters import Filter, gaussian_taps
from hotloop._bench.rows import Rows
from hotloop._bench.timing import Contender
from hotloop._bench.work import Job, Peers, noise

_Image = NDArray[np.float32]
_ON_NOISE = "hotloop, on noise"


def _with_nan(side: int) -> _Image:
    image = noise((side, side), "float32", 1).copy()
    image[noise(image.shape, "float32", 3) < 1e-4] = np.nan
    return image


def _with_one_nan(side: int) -> _Image:
    image = noise((side, side), "float32", 1).copy()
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


def _dead_rows(side: int) -> _Image:
    return np.where(noise((side, 1), "float32", 3) < 0.01, 0, noise((side, side), "float32", 1))


_IMAGES: dict[str, tuple[Callable[[int], _Image], str]] = {
    "nan": (_with_nan, "noise with 0.01% NaN"),
    "one-nan": (_with_one_nan, "noise with one NaN"),
    "photograph": (_photograph, "a tiled photograph with black regions"),
    "mask": (_mask, "a mask with 0.1% set"),
    "stars": (_stars, "sky with 0.03% stars, up to 10,000 times as bright"),
    "dead-rows": (_dead_rows, "noise with 1% dead rows"),
}


@functools.lru_cache(maxsize=1)  # Two rows in turn filter each image.
def _image(kind: str, side: int) -> _Image:
    return _IMAGES[kind][0](side)


class RealImage(Filter):
    """The weights are those of `Filter`, or with `is_psf` a Moffat profile that sums to 1."""

    def __init__(self, kind: str, side: int, taps: int, is_psf: bool, omits: bool = False) -> None:
        super().__init__((side, side), taps)
        self.clean, self.a = self.a, _image(kind, side)
        self.has_nan, self.nan_policy = "nan" in kind, "omit" if omits else "propagate"
        if is_psf:
            squares = np.linspace(-1, 1, taps) ** 2
            profile = (1 + 60 * np.add.outer(squares, squares)) ** -2.5
            self.b = (profile / profile.sum()).astype(np.float32)
        weights = "PSF" if is_psf else "filter"
        self.description = f"{taps} x {taps} {weights}, {side} x {side}, {_IMAGES[kind][1]}"
        self.description += ", which are omitted" * omits
        self.error_bound = 1e-4

    def job(self, a: Any, b: Any) -> Job:
        return Job(super().job(a, b), nan_policy=self.nan_policy)

    def error_of(self, value: float, pixels: NDArray[Any], weights: NDArray[Any]) -> float:
        """One output's error, as a share of its own sum|w x|."""
        if self.nan_policy == "omit":
            is_valid = ~np.isnan(pixels)
            pixels, weights = (
                pixels[is_valid],
                weights[is_valid] * weights.sum() / weights[is_valid].sum(),
            )
        size = np.abs(pixels * weights).sum()
        difference = abs(value - (pixels * weights).sum())
        if np.isnan(size) or size == 0:
            return 0 if difference == 0 or (np.isnan(size) and np.isnan(value)) else np.inf
        return float(difference / size)

    def own_peers(self, device: hl.Device) -> Peers:
        def on_noise() -> Contender:
            job = Job(self.job(self.place(self.clean, device), self.b), nan_policy="propagate")
            call = Job(job, device=device)
            peer = filter_peers.contender(_ON_NOISE, lambda *_: call, self, device)
            return dataclasses.replace(peer, is_checked=False)

        name = f"{'CuPy' if device.is_gpu else 'SciPy'} fftconvolve"
        fft = _fft_with_nan if self.has_nan else functools.partial(filter_peers.fft, "fftconvolve")
        return {_ON_NOISE: on_noise, name: lambda: filter_peers.contender(name, fft, self, device)}


def _fft_with_nan(work: RealImage, device: hl.Device) -> Callable[[], Any]:
    """Filters the image with zeros in place of NaN, and then the mask of NaN."""
    xp, signal = filter_peers.libraries("signal", device)
    image, weights = xp.asarray(work.a), xp.asarray(np.flip(work.b), np.float32)

    def call() -> Any:
        holes = xp.isnan(image)
        sums = signal.fftconvolve(xp.where(holes, 0, image), weights, "same")
        if work.nan_policy == "omit":
            return sums / signal.fftconvolve((~holes).astype(np.float32), weights, "same")
        reached = signal.fftconvolve(holes.astype(np.float32), xp.ones_like(weights), "same")
        return xp.where(reached > 0.5, np.nan, sums)

    return functools.partial(filter_peers.on_all_cores, call, device)


class WideGaussian(RealImage):
    def __init__(self, side: int, sigma: float) -> None:
        count = 2 * int(4 * sigma + 0.5) + 1
        super().__init__("one-nan", side, count, is_psf=False)
        taps = gaussian_taps(count, sigma)
        self.sigma, self.b = sigma, np.outer(taps, taps)
        self.description = f"Gaussian, sigma {sigma:g}, {side} x {side}, noise with one NaN"

    def job(self, a: Any, b: Any) -> Job:
        return Job(hl.gaussian_filter, a, self.sigma, mode=self.mode)


def table(side: int) -> Rows:
    rows: Rows = {}
    for kind in ("nan", "photograph", "mask", "stars"):
        rows[f"real-{kind}"] = functools.partial(RealImage, kind, side, 63, is_psf=False)
        rows[f"real-{kind}-psf"] = functools.partial(RealImage, kind, side, 63, is_psf=True)
    rows["real-dead-rows"] = functools.partial(RealImage, "dead-rows", side, 63, is_psf=False)
    rows["real-omit-psf"] = functools.partial(RealImage, "nan", side, 63, is_psf=True, omits=True)
    return rows | {"real-gaussian": functools.partial(WideGaussian, side, 30)}

"""The benchmark's filters other than one square on a plane: volumes, sets, boxes and drop-ins."""

import functools
import importlib
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

import hotloop as hl
from hotloop import _devices
from hotloop._bench import filter_peers, npp
from hotloop._bench.filters import Filter, gaussian_taps
from hotloop._bench.timing import Contender
from hotloop._bench.work import Job, Peers, Work, fetch_tensor, noise
from hotloop.scipy import ndimage

_Call = Callable[[], Any]
Setups = dict[str, Callable[[], _Call]]
_MOST_SUMMED_TAPS = 400  # A peer's direct sums of more take seconds, and are far behind its FFT.
_LARGEST_NPP_BOX = 301  # It sums each box, which takes seconds from here on.


def words(shape: tuple[int, ...]) -> str:
    return " x ".join(map(str, shape))


def _outer(*lines: NDArray[Any]) -> NDArray[Any]:
    return functools.reduce(np.multiply.outer, lines)


class Shaped(Filter):
    """`b` filters the last `rank` axes of `a`, with the border "nearest". The others broadcast."""

    def __init__(self, a: NDArray[Any], b: NDArray[Any], rank: int, name: str) -> None:
        self.a, self.b, self.mode, self.axes = a, b, "nearest", tuple(range(-rank, 0))
        self.options = {"mode": self.mode, "axes": self.axes}
        self.description = f"{name}, {words(a.shape)} {a.dtype}"
        self.planes = np.broadcast_shapes(a.shape[:-rank], b.shape[:-rank])
        self.bytes_moved = a.nbytes + a.itemsize * int(np.prod(self.planes + a.shape[-rank:]))
        self.error_bound = 1e-5

    def error(self, result: NDArray[Any], with_border: bool = True) -> float:
        """The largest error in a sample of the last plane or volume."""
        rank = len(self.axes)
        image, weights, result = (it[(-1,) * (it.ndim - rank)] for it in (self.a, self.b, result))
        places = [[n // 2 - 1, n // 2] + [0, n // 3, n - 1] * with_border for n in image.shape]
        worst, weights = 0.0, weights.astype(np.float64)
        for at in itertools.product(*places):
            reach = [
                np.arange(taps) - taps // 2 + k for k, taps in zip(at, weights.shape, strict=True)
            ]
            sources = [np.clip(it, 0, n - 1) for it, n in zip(reach, image.shape, strict=True)]
            worst = np.maximum(worst, self.error_of(result[at], image[np.ix_(*sources)], weights))
        return float(worst)

    def own_peers(self, device: hl.Device) -> Peers:
        def contender(name: str, setup: Callable[[], _Call]) -> Contender:
            return filter_peers.contender(name, lambda *_: setup(), self, device)

        setups = self.setups(device).items()
        return {name: functools.partial(contender, name, setup) for name, setup in setups}

    def setups(self, device: hl.Device) -> Setups:
        return {}

    def in_ndimage(self, device: hl.Device, function: str, *arguments: Any) -> Setups:
        def setup() -> _Call:
            xp, module = filter_peers.libraries("ndimage", device)
            given = [xp.asarray(it) if np.ndim(it) else it for it in (self.a, *arguments)]
            return functools.partial(getattr(module, function), *given, mode=self.mode)

        return {"CuPy" if device.is_gpu else "SciPy": setup}


class Volume(Shaped):
    def __init__(self, shape: tuple[int, ...], taps: int) -> None:
        weights = noise((taps,) * 3, "float32", 2) - 0.5
        super().__init__(noise(shape, "float32", 1), weights, 3, f"{words(weights.shape)} filter")

    def setups(self, device: hl.Device) -> Setups:
        def transform(name: str) -> _Call:
            xp, signal = filter_peers.libraries("signal", device)
            image, weights = xp.asarray(self.a), xp.asarray(np.flip(self.b).copy())
            call = functools.partial(getattr(signal, name), image, weights, "same")
            return functools.partial(filter_peers.on_all_cores, call, device)

        library = "CuPy" if device.is_gpu else "SciPy"
        names = ("fftconvolve", "oaconvolve")
        found: Setups = {f"{library} {name}": functools.partial(transform, name) for name in names}
        is_small = self.b.size <= _MOST_SUMMED_TAPS
        return found | (self.in_ndimage(device, "correlate", self.b) if is_small else {})


class GaussianVolume(Shaped):
    def __init__(self, shape: tuple[int, ...], sigma: int) -> None:
        self.sigma, line = sigma, gaussian_taps(8 * sigma + 1, sigma)
        weights = _outer(line, line, line)
        super().__init__(noise(shape, "float32", 1), weights, 3, f"Gaussian, sigma {sigma}")

    def job(self, a: Any, b: Any) -> Job:
        return Job(hl.gaussian_filter, a, self.sigma, **self.options)

    def setups(self, device: hl.Device) -> Setups:
        return self.in_ndimage(device, "gaussian_filter", self.sigma)


class DropIn(Shaped):
    """A function of the SciPy drop-in, which runs where its array is."""

    function: str
    sigma: int

    def ours(self, device: hl.Device) -> Contender:
        image = self.a if device.kind == "cpu" else hl.asarray(self.a, device)
        call = functools.partial(getattr(ndimage, self.function), image, self.sigma, mode=self.mode)
        return Contender("hotloop", call, lambda: _devices.synchronize(device))

    def setups(self, device: hl.Device) -> Setups:
        return self.in_ndimage(device, self.function, self.sigma)


class LaplacianOfGaussian(DropIn):
    def __init__(self, shape: tuple[int, ...], sigma: int) -> None:
        self.function, self.sigma = "gaussian_laplace", sigma
        line = gaussian_taps(8 * sigma + 1, sigma)
        squares = (np.arange(len(line)) - 4 * sigma) ** 2 / sigma**4 - 1 / sigma**2
        weights = _outer(line, line, line) * np.add.outer(np.add.outer(squares, squares), squares)
        name = f"The drop-in's Laplacian of Gaussian, sigma {sigma}"
        super().__init__(noise(shape, "float32", 1), weights, 3, name)


class TruncatedGaussian(DropIn):
    def __init__(self, shape: tuple[int, ...], sigma: int) -> None:
        self.function, self.sigma = "gaussian_filter", sigma
        line = gaussian_taps(8 * sigma + 1, sigma)
        name = f"The drop-in's Gaussian, sigma {sigma}"
        super().__init__(noise(shape, "uint16", 1), _outer(line, line), 2, name)
        self.error_bound = 0

    def error_of(self, value: float, pixels: NDArray[Any], weights: NDArray[Any]) -> float:
        """In levels. SciPy truncates after each axis."""
        line = weights.sum(axis=0)
        return float(abs(value - np.trunc(np.trunc(line @ pixels) @ line)))


class Box(Shaped):
    def __init__(self, shape: tuple[int, ...], size: int) -> None:
        weights = np.broadcast_to(1 / size**2, (size, size))
        super().__init__(noise(shape, "float32", 1), weights, 2, f"{size} x {size} box")

    def job(self, a: Any, b: Any) -> Job:
        return Job(hl.uniform_filter, a, len(b), **self.options)

    def setups(self, device: hl.Device) -> Setups:
        def opencv() -> _Call:
            cv2 = importlib.import_module("cv2")
            return lambda: cv2.blur(self.a, self.b.shape, borderType=cv2.BORDER_REPLICATE)

        found = self.in_ndimage(device, "uniform_filter", len(self.b))
        if not device.is_gpu:
            return found | {"OpenCV": opencv}
        if len(self.b) <= _LARGEST_NPP_BOX:
            found["NPP"] = lambda: npp.box(self.a, len(self.b))
        return found


class FilterSet(Shaped):
    """A bank on one image, or a filter for each channel. The weights are on the device."""

    def __init__(self, shape: tuple[int, ...], filters: int, taps: int) -> None:
        weights = noise((filters, taps, taps), "float32", 2) - 0.5
        name = f"A bank of {filters} of" if len(shape) == 2 else "For each channel,"
        super().__init__(noise(shape, "float32", 1), weights, 2, f"{name} {taps} x {taps}")

    def place(self, array: NDArray[Any], device: hl.Device) -> Any:
        return Work.place(self, array, device)

    def own_peers(self, device: hl.Device) -> Peers:
        def peer() -> Contender:
            import torch

            torch.backends.cudnn.benchmark = True
            image, weights, wait = self.tensors(device)
            is_bank = image.ndim == 2
            call = functools.partial(
                torch.nn.functional.conv2d,
                image[None] if is_bank else image,
                weights[:, None],
                padding="same",
                groups=1 if is_bank else len(weights),
            )
            return Contender("torch", call, wait, fetch_tensor, spins=True, pads_with_zeros=True)

        return {"torch": peer}

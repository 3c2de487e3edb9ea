"""A forward and a backward pass in PyTorch, with the gradients of both inputs."""

import functools
import importlib
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

import hotloop as hl
from hotloop._bench.distance_peers import as_array_code
from hotloop._bench.distances import Cdist
from hotloop._bench.filters import Filter
from hotloop._bench.timing import Contender
from hotloop._bench.work import Peers, Work, fetch_tensor, noise


def _gradient_error(result: Any, x: NDArray[Any], y: NDArray[Any], upstream: Any) -> float:
    """The error in the first and last rows, as a share of the sum of the terms' magnitudes."""
    ends = [0, -1]
    x, y = x[ends, np.newaxis].astype(np.float64), y.astype(np.float64)
    size = np.maximum(abs(x) + abs(y), 1e-100)
    derivatives = np.sign(x - y) / size - np.sign(x) * abs(x - y) / size**2
    terms = upstream[ends, :, np.newaxis] * derivatives
    return float((abs(result[ends] - terms.sum(1)) / abs(terms).sum(1)).max())


class CanberraGradients(Cdist):
    def __init__(self, rows: int, features: int) -> None:
        super().__init__("canberra", rows, features)
        self.upstream = noise((rows, rows), "float32", 3) - 0.5
        self.description += ", forward and backward"
        self.bytes_moved = 0

    def error(self, result: Any) -> float:
        distances, of_a, of_b = result
        errors = [
            super().error(distances),
            _gradient_error(of_a, self.a, self.b, self.upstream),
            _gradient_error(of_b, self.b, self.a, self.upstream.T),
        ]
        return float(np.max(errors))

    def ours(self, device: hl.Device) -> Contender:
        cdist = importlib.import_module("hotloop.torch").cdist
        canberra = functools.partial(cdist, metric=self.metric)
        return _both_passes("hotloop", canberra, self, self.upstream, device)

    def own_peers(self, device: hl.Device) -> Peers:
        name = "torch.compile"
        return {
            name: lambda: _both_passes(
                name, as_array_code(self, compiles=True), self, self.upstream, device
            )
        }


class FilterGradients(Filter):
    """Its weights are on the device, as a model's are."""

    def __init__(self, shape: tuple[int, int, int], taps: int) -> None:
        super().__init__(shape, taps, mode="mirror")
        self.upstream = noise(shape, "float32", 3) - 0.5
        self.description += ", forward and backward"
        self.bytes_moved = 0

    def error(self, result: Any, with_border: bool = True) -> float:
        """That of a gradient is at a few places, as a share of the sum of its terms' magnitudes."""
        filtered, of_image, of_weights = result
        taps, (rows, columns) = len(self.b), self.a.shape[1:]
        padded = np.pad(self.a, [(0, 0), (taps // 2,) * 2, (taps // 2,) * 2], "reflect")
        sums = [
            (of_weights[i, j], padded[:, i : i + rows, j : j + columns], self.upstream)
            for i, j in [(0, 0), (1, taps - 1), (taps // 2, taps // 2)]
        ]
        y, x = rows // 2 + taps // 2, columns // 2 + taps // 2
        near = self.upstream[-1, y : y - taps : -1, x : x - taps : -1]
        sums.append((of_image[-1, rows // 2, columns // 2], near, self.b))
        errors = [super().error(filtered)]
        for found, first, second in sums:
            terms = first.astype(np.float64) * second
            errors.append(abs(found - terms.sum()) / abs(terms).sum())
        return float(np.max(errors))

    def ours(self, device: hl.Device) -> Contender:
        correlate = functools.partial(
            importlib.import_module("hotloop.torch").correlate, **self.options
        )
        return _both_passes("hotloop", correlate, self, self.upstream, device)

    def own_peers(self, device: hl.Device) -> Peers:
        peers = {"torch conv2d": _by_conv2d, "torch.fft": _by_transforms}
        return {
            name: functools.partial(_both_passes, name, function, self, self.upstream, device)
            for name, function in peers.items()
        }


def _mirrored(images: Any, weights: Any) -> Any:
    import torch

    return torch.nn.functional.pad(images, [len(weights) // 2] * 4, "reflect")


def _by_conv2d(images: Any, weights: Any) -> Any:
    """With a group for each image, which is quicker than a batch of one channel."""
    import torch

    each = weights.expand(len(images), 1, -1, -1)
    return torch.nn.functional.conv2d(_mirrored(images, weights), each, groups=len(images))


def _by_transforms(images: Any, weights: Any) -> Any:
    import torch
    from scipy.fft import next_fast_len

    padded = _mirrored(images, weights)
    sizes = [next_fast_len(it, real=True) for it in padded.shape[1:]]
    product = torch.fft.rfft2(padded, sizes) * torch.fft.rfft2(weights, sizes).conj()
    return torch.fft.irfft2(product, sizes)[:, : images.shape[1], : images.shape[2]]


def _both_passes(
    name: str, function: Callable[..., Any], work: Work, upstream: Any, device: hl.Device
) -> Contender:
    import torch

    a, b, wait = work.tensors(device)
    inputs, upstream = (a.requires_grad_(), b.requires_grad_()), a.new_tensor(upstream)

    def call() -> Any:
        result = function(*inputs)
        return result, *torch.autograd.grad(result, inputs, upstream)

    return Contender(name, call, wait, fetch_tensor, spins=True)

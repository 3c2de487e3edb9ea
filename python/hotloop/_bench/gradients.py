"""Canberra cdist forward and backward in PyTorch, with the gradients of both inputs."""

import functools
import importlib
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

import hotloop as hl
from hotloop._bench.distance_peers import as_array_code
from hotloop._bench.distances import Cdist
from hotloop._bench.timing import Contender
from hotloop._bench.work import Peers, fetch_tensor, noise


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
        return self._contender("hotloop", functools.partial(cdist, metric=self.metric), device)

    def own_peers(self, device: hl.Device) -> Peers:
        name = "torch.compile"
        return {name: lambda: self._contender(name, as_array_code(self, compiles=True), device)}

    def _contender(self, name: str, cdist: Callable[..., Any], device: hl.Device) -> Contender:
        import torch

        a, b, wait = self.tensors(device)
        inputs, upstream = (a.requires_grad_(), b.requires_grad_()), a.new_tensor(self.upstream)

        def call() -> Any:
            distances = cdist(*inputs)
            return distances, *torch.autograd.grad(distances, inputs, upstream)

        return Contender(name, call, wait, fetch_tensor, spins=True)

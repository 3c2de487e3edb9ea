"""What every workload has: random inputs, hotloop's call, and a float64 reference."""

import abc
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

import hotloop as hl
from hotloop import _devices
from hotloop._bench.timing import Contender, copy_of

Job = functools.partial[Any]
Peers = dict[str, Callable[[], Contender]]  # how to set up each


@functools.lru_cache(maxsize=4)
def _random_values(count: int, dtype: str, seed: int) -> NDArray[Any]:
    generator = np.random.default_rng(seed)
    if dtype.startswith("float"):
        values: NDArray[Any] = generator.random(count, np.dtype(dtype))
        return values
    return generator.integers(0, np.iinfo(dtype).max, count, np.dtype(dtype), endpoint=True)


def noise(shape: tuple[int, ...], dtype: str, seed: int) -> NDArray[Any]:
    """Uniform random values. Rows share them to save time, so they must not be changed."""
    return _random_values(math.prod(shape), dtype, seed).reshape(shape)


def cupy_contender(name: str, call: Callable[[], Any]) -> Contender:
    import cupy

    return Contender(name, call, cupy.cuda.runtime.deviceSynchronize, cupy.asnumpy)


def fetch_tensor(tensor: Any) -> Any:
    return tensor.detach().cpu().numpy()


class Work(abc.ABC):
    a: NDArray[Any]
    b: NDArray[Any]
    description: str
    bytes_moved: int  # each input read once, and the output written once; 0 to time no copy
    error_bound: float
    on_host = False  # whether the arrays stay there, whatever the device

    @abc.abstractmethod
    def job(self, a: Any, b: Any) -> Job:
        """hotloop's call, with every argument but `device`."""

    @abc.abstractmethod
    def error(self, result: Any) -> float:
        """The largest error, in the units of `error_bound`."""

    def recall(self, result: Any, exact: Any) -> float | None:
        """For a search, the share of hotloop's neighbours, which are checked, that a peer found."""
        return None

    def place(self, array: NDArray[Any], device: hl.Device) -> Any:
        return array if self.on_host or device.kind == "cpu" else hl.asarray(array, device)

    def tensors(self, device: hl.Device) -> tuple[Any, Any, Callable[[], object]]:
        """The inputs for PyTorch, and how to wait for work on them."""
        import torch

        a, b = torch.from_numpy(self.a), torch.from_numpy(self.b)
        if not device.is_gpu:
            return a, b, lambda: None
        if not torch.cuda.is_available():
            raise ModuleNotFoundError(name="PyTorch for CUDA")
        place = str(device) if device.kind == "cuda" else "cuda"
        return a.to(place), b.to(place), functools.partial(torch.cuda.synchronize, place)

    def ours(self, device: hl.Device) -> Contender:
        job = self.job(self.place(self.a, device), self.place(self.b, device))
        if self.on_host:
            return Contender("hotloop", Job(job, device=device))
        return Contender("hotloop", Job(job, device=device), lambda: _devices.synchronize(device))

    def copy(self, device: hl.Device) -> Contender | None:
        """A plain copy of as many bytes as the job moves."""
        return copy_of(self.bytes_moved, device) if self.bytes_moved else None

    def own_peers(self, device: hl.Device) -> Peers:
        """If there are any, they replace the usual peers of filters or distances."""
        return {}

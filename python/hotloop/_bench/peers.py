"""The other libraries that do each job, at their best settings. None of them is required."""

import contextlib
import functools
import importlib
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

import hotloop as hl
from hotloop import _devices
from hotloop._bench import distance_peers, npp
from hotloop._bench.distances import Distances
from hotloop._bench.filters import Filter, Gaussian, Holes
from hotloop._bench.real_images import RealImage
from hotloop._bench.timing import Contender
from hotloop._bench.work import Add, ImageAdd, Peers, Work, fetch_tensor

# A peer sets itself up, and gives its call.
_Setup = Callable[[Any, hl.Device], Callable[[], Any]]
_DIRECT = "hotloop, direct"
ON_NOISE = "hotloop, on noise"


def _with_image_axes(work: Filter) -> Any:
    return np.expand_dims(work.b, () if work.a.ndim == 2 else 2 if work.axes == (0, 1) else 0)


def _with_ndimage(ndimage: Any, work: Filter, place: Any) -> Callable[[], Any]:
    image, weights = place(work.a), place(_with_image_axes(work))
    if isinstance(work, Gaussian):
        sigma = (0,) * (image.ndim - 2) + (work.sigma,) * 2
        return lambda: ndimage.gaussian_filter(image, sigma, mode=work.mode, truncate=work.truncate)
    return lambda: ndimage.correlate(image, weights, mode=work.mode)


def _on_all_cores(call: Callable[[], Any], device: hl.Device) -> Any:
    with contextlib.nullcontext() if device.is_gpu else sys.modules["scipy.fft"].set_workers(-1):
        return call()


def _fft(name: str, work: Filter, device: hl.Device) -> Callable[[], Any]:
    """It is spared the border, which it lacks."""
    signal = importlib.import_module("cupyx.scipy.signal" if device.is_gpu else "scipy.signal")
    place = sys.modules["cupy"].asarray if device.is_gpu else np.asarray
    image, weights = place(work.a), place(np.flip(_with_image_axes(work)).copy())

    call = functools.partial(getattr(signal, name), image, weights, "same", axes=work.axes)
    return functools.partial(_on_all_cores, call, device)


def _direct(work: Holes, device: hl.Device) -> Callable[[], Any]:
    image = work.place(work.a, device)
    return lambda: hl.correlate(image, work.b, mode=work.mode, method="direct", device=device)


def _on_noise(work: RealImage, device: hl.Device) -> Callable[[], Any]:
    job = work.job(work.place(work.clean, device), work.b)
    return functools.partial(job, nan_policy="propagate", device=device)


def _fft_round_nan(work: RealImage, device: hl.Device) -> Callable[[], Any]:
    """One transform for the valid pixels, and one for where they are."""
    signal = importlib.import_module("cupyx.scipy.signal" if device.is_gpu else "scipy.signal")
    xp = sys.modules["cupy"] if device.is_gpu else np
    image, weights = xp.asarray(work.a), xp.asarray(np.flip(work.b), np.float32)

    def call() -> Any:
        holes = xp.isnan(image)
        sums = signal.fftconvolve(xp.where(holes, 0, image), weights, "same")
        if work.nan_policy == "omit":
            return sums / signal.fftconvolve((~holes).astype(np.float32), weights, "same")
        reached = signal.fftconvolve(holes.astype(np.float32), xp.ones_like(weights), "same")
        return xp.where(reached > 0.5, np.nan, sums)

    return functools.partial(_on_all_cores, call, device)


def _scipy(work: Filter, _: hl.Device) -> Callable[[], Any]:
    from scipy import ndimage

    return _with_ndimage(ndimage, work, np.asarray)


def _opencv(work: Filter | Add | ImageAdd, _: hl.Device) -> Callable[[], Any]:
    import cv2

    if not isinstance(work, Filter):
        return lambda: cv2.add(work.a, work.b)
    border = cv2.BORDER_REPLICATE if work.mode == "nearest" else cv2.BORDER_REFLECT
    if isinstance(work, Gaussian):
        bell = work.bell.astype(np.float32)
        function, weights = cv2.sepFilter2D, [bell, bell]
    else:
        function, weights = cv2.filter2D, [work.b]
    if work.a.ndim == 3 and work.axes != (0, 1):
        return lambda: [function(each, -1, *weights, borderType=border) for each in work.a]
    return lambda: function(work.a, -1, *weights, borderType=border)


def _numpy(work: Add, _: hl.Device) -> Callable[[], Any]:
    return lambda: work.a + work.b


def _cupy(work: Filter | Add, _: hl.Device) -> Callable[[], Any]:
    import cupy
    from cupyx.scipy import ndimage

    if isinstance(work, Filter):
        return _with_ndimage(ndimage, work, cupy.asarray)
    a, b = cupy.asarray(work.a), cupy.asarray(work.b)
    return lambda: a + b


def _formula(work: Work) -> Callable[[Any, Any], Any]:
    """The job as a PyTorch user would write it."""
    import torch

    if isinstance(work, Add):
        return lambda a, b: a + b
    return lambda a, b: a + torch.minimum(b, 255 - a)


def _with_tensors(work: Work, device: hl.Device, function: Any) -> Callable[[], Any]:
    a, b, _ = work.tensors(device)
    return lambda: function(a, b)


def _torch(work: Work, device: hl.Device) -> Callable[[], Any]:
    return _with_tensors(work, device, _formula(work))


def _torch_compile(work: Work, device: hl.Device) -> Callable[[], Any]:
    import torch

    torch.compiler.reset()
    return _with_tensors(work, device, torch.compile(_formula(work), dynamic=False))


def _filter_candidates(work: Filter, device: hl.Device) -> dict[str, _Setup]:
    if isinstance(work, Holes):
        return {_DIRECT: _direct}
    library = "CuPy" if device.is_gpu else "SciPy"
    if isinstance(work, RealImage):
        transform = _fft_round_nan if work.has_nan else functools.partial(_fft, "fftconvolve")
        return {ON_NOISE: _on_noise, f"{library} fftconvolve": transform}
    taps, is_dense = len(work.b), not isinstance(work, Gaussian)
    found: dict[str, _Setup] = {} if device.is_gpu else {"OpenCV": _opencv}
    if device.is_gpu and is_dense and work.mode == "nearest" and work.a.shape[2:] in ((), (4,)):
        found["NPP"] = lambda it, _: npp.correlate(it.a, it.b)
    # Their direct sums of larger filters take seconds, and are far behind their transforms.
    if not is_dense or taps <= 15:
        found[library] = _cupy if device.is_gpu else _scipy
    for name in ("fftconvolve", "oaconvolve") if is_dense and taps >= 15 else ():
        found[f"{library} {name}"] = functools.partial(_fft, name)
    return found


def _candidates(work: Work, device: hl.Device) -> dict[str, _Setup]:
    on_gpu: dict[str, _Setup] = {}
    on_cpu: dict[str, _Setup] = {}
    on_both: dict[str, _Setup] = {"torch": _torch, "torch.compile": _torch_compile}
    if isinstance(work, Filter):
        return _filter_candidates(work, device)
    if isinstance(work, Add):
        on_gpu, on_cpu = {"CuPy": _cupy}, {"NumPy": _numpy}
    elif isinstance(work, ImageAdd):
        on_cpu = {"OpenCV": _opencv}
    return (on_gpu if device.is_gpu else on_cpu) | on_both


def _contender(name: str, setup: _Setup, work: Work, device: hl.Device) -> Contender:
    call = setup(work, device)
    if name in (_DIRECT, ON_NOISE):
        return Contender(name, call, lambda: _devices.synchronize(device))
    pads = name.endswith("convolve")
    if name.startswith("torch"):
        wait = sys.modules["torch"].cuda.synchronize if device.is_gpu else lambda: None
        return Contender(name, call, wait, fetch_tensor, spins=True)
    if device.is_gpu:
        wait = sys.modules["cupy"].cuda.runtime.deviceSynchronize
        return Contender(name, call, wait, lambda result: result.get(), pads_with_zeros=pads)
    return Contender(name, call, pads_with_zeros=pads)


def _usual_peers(work: Work, device: hl.Device) -> Peers:
    if isinstance(work, Distances):
        return distance_peers.candidates(work, device)
    return {
        name: functools.partial(_contender, name, setup, work, device)
        for name, setup in _candidates(work, device).items()
    }


def prepare(work: Work, device: hl.Device) -> tuple[list[Contender], dict[str, str]]:
    """The peers that run here, and why each of the others does not."""
    found, skipped = [], {}
    for name, make in (work.own_peers(device) or _usual_peers(work, device)).items():
        try:
            peer = make()
            peer.call()
            found.append(peer)
        except ModuleNotFoundError as error:
            skipped[name] = f"{error.name} is not installed"
        except Exception as error:  # a peer's failure is reported, and is no reason to stop
            skipped[name] = f"{type(error).__name__}: {error}".splitlines()[0]
    return found, skipped


def versions() -> dict[str, str]:
    names = ("numpy", "scipy", "sklearn", "cv2", "torch", "cupy", "pykeops")
    return {name: str(sys.modules[name].__version__) for name in names if name in sys.modules}

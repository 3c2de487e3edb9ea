"""The other libraries that filter, at their best settings. None of them is required."""

import contextlib
import functools
import importlib
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

import hotloop as hl
from hotloop import _devices
from hotloop._bench import npp
from hotloop._bench.filters import Filter, Gaussian, WithNan
from hotloop._bench.timing import Contender
from hotloop._bench.work import Peers, cupy_contender

_Call = Callable[[], Any]
_Setup = Callable[[Any, hl.Device], _Call]


def libraries(module: str, device: hl.Device) -> tuple[Any, Any]:
    """NumPy and a module of SciPy, or CuPy's versions of them."""
    names = ("cupy", f"cupyx.scipy.{module}") if device.is_gpu else ("numpy", f"scipy.{module}")
    return importlib.import_module(names[0]), importlib.import_module(names[1])


def _with_image_axes(work: Filter) -> Any:
    return np.expand_dims(work.b, () if work.a.ndim == 2 else 2 if work.axes == (0, 1) else 0)


def on_all_cores(call: _Call, device: hl.Device) -> Any:
    with contextlib.nullcontext() if device.is_gpu else sys.modules["scipy.fft"].set_workers(-1):
        return call()


def _ndimage(work: Filter, device: hl.Device) -> _Call:
    xp, ndimage = libraries("ndimage", device)
    image, weights = xp.asarray(work.a), xp.asarray(_with_image_axes(work))
    if isinstance(work, Gaussian):
        sigma = tuple(work.sigma if length > 1 else 0 for length in weights.shape)
        return lambda: ndimage.gaussian_filter(image, sigma, mode=work.mode, truncate=work.truncate)
    return lambda: ndimage.correlate(image, weights, mode=work.mode)


def fft(name: str, work: Filter, device: hl.Device) -> _Call:
    """These functions have no border modes, so they pad with zeros."""
    xp, signal = libraries("signal", device)
    image, weights = xp.asarray(work.a), xp.asarray(np.flip(_with_image_axes(work)).copy())
    call = functools.partial(getattr(signal, name), image, weights, "same", axes=work.axes)
    return functools.partial(on_all_cores, call, device)


def _own_direct(work: WithNan, device: hl.Device) -> _Call:
    image = work.place(work.a, device)
    return lambda: hl.correlate(image, work.b, mode=work.mode, method="direct", device=device)


def _opencv(work: Filter, _: hl.Device) -> _Call:
    import cv2

    border = cv2.BORDER_REPLICATE if work.mode == "nearest" else cv2.BORDER_REFLECT
    if isinstance(work, Gaussian):
        function, weights = cv2.sepFilter2D, [work.taps.astype(np.float32)] * 2
    else:
        function, weights = cv2.filter2D, [work.b]
    if work.a.ndim == 3 and work.axes != (0, 1):
        return lambda: [function(each, -1, *weights, borderType=border) for each in work.a]
    return lambda: function(work.a, -1, *weights, borderType=border)


def _opencv_blur(work: Gaussian, _: hl.Device) -> _Call:
    """For bytes, this has a fixed-point path."""
    import cv2

    border = cv2.BORDER_REPLICATE if work.mode == "nearest" else cv2.BORDER_REFLECT
    return lambda: cv2.GaussianBlur(work.a, work.b.shape, work.sigma, borderType=border)


def _setups(work: Filter, device: hl.Device) -> dict[str, _Setup]:
    if isinstance(work, WithNan):
        return {"hotloop, direct": _own_direct}
    library = "CuPy" if device.is_gpu else "SciPy"
    taps, is_dense = len(work.b), not isinstance(work, Gaussian)
    found: dict[str, _Setup] = {} if device.is_gpu else {"OpenCV": _opencv}
    if not device.is_gpu and not is_dense and work.a.dtype == np.uint8:
        found["OpenCV GaussianBlur"] = _opencv_blur
    if device.is_gpu and is_dense and work.mode == "nearest" and work.a.shape[2:] in ((), (4,)):
        found["NPP"] = lambda it, _: npp.correlate(it.a, it.b)
    # Their direct sums of larger filters take seconds, and are far behind their FFTs.
    if not is_dense or taps <= 15:
        found[library] = _ndimage
    for name in ("fftconvolve", "oaconvolve") if is_dense and taps >= 15 else ():
        found[f"{library} {name}"] = functools.partial(fft, name)
    return found


def contender(name: str, setup: _Setup, work: Filter, device: hl.Device) -> Contender:
    call = setup(work, device)
    if name.startswith("hotloop"):
        return Contender(name, call, lambda: _devices.synchronize(device))
    peer = cupy_contender(name, call) if device.is_gpu else Contender(name, call)
    peer.pads_with_zeros = name.endswith("convolve")
    return peer


def candidates(work: Filter, device: hl.Device) -> Peers:
    setups = _setups(work, device).items()
    return {name: functools.partial(contender, name, it, work, device) for name, it in setups}

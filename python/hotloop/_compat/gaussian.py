"""The weights of a 1-D Gaussian filter."""

from typing import Any

import numpy as np
from numpy.polynomial.hermite_e import hermeval

import hotloop as hl

_CHEAP_RADIUS = 4096  # a Gaussian up to this radius costs little, so it is never shortened


def taps(sigma: float, radius: int, order: int = 0) -> Any:
    """The weights that correlate with a Gaussian's derivative of `order`."""
    steps = np.arange(-radius, radius + 1) * (1 / sigma)
    weights = np.exp(-(steps**2) / 2)
    weights /= weights.sum()
    # Derivative n is He_n(-x / sigma) / sigma^n times the Gaussian. Correlation negates x.
    return weights * hermeval(steps, [0] * order + [1]) / sigma**order if order else weights


def blur_weights(sigma: float, radius: int, length: int, mode: str) -> Any:
    """Centred weights that blur an axis of `length`.

    A Gaussian far longer than the axis is shortened, by adding up the taps that read the same
    pixel. The core does that already, so its impulse response gives the shorter weights.
    """
    if not (sigma > 0 and length > 0 and radius > max(2 * length, _CHEAP_RADIUS)):
        return taps(sigma, radius)

    def response(count: int, pixel: float, **border: Any) -> Any:
        line = np.where(np.arange(count) == count // 2, pixel, 0.0)
        return hl.gaussian_filter(line, sigma, truncate=radius / sigma, device="cpu", **border)

    periods = {"wrap": length, "reflect": 2 * length, "mirror": max(2 * length - 2, 1)}
    if mode in periods:
        return response(periods[mode], 1, mode="wrap")
    # Beyond these, every tap on a side meets the edge pixel or the constant.
    inner = response(2 * length - 1, 1, mode="constant")
    tail = response(2 * length - 1, 0, mode="constant", cval=0.5)[length - 1]
    return np.r_[tail, inner, tail]

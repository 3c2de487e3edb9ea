"""The weights of a Gaussian that is far longer than the axis that it blurs."""

from typing import Any

import numpy as np

import hotloop as hl

# A shorter Gaussian costs little as it is.
_LEAST_FOLDED_RADIUS = 4096


def is_worth_folding(radius: int, length: int) -> bool:
    return length > 0 and radius > max(2 * length, _LEAST_FOLDED_RADIUS)


def folded(sigma: float, radius: int, length: int, mode: str) -> Any:
    """Centred weights that blur an axis of `length` alike, at a cost that sigma does not raise.

    The core adds up the taps that meet the same pixel, so they are its response to one pixel.
    """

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

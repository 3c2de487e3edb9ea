"""Correlation in extended precision, sharing no code with hotloop; and the contract's bound."""

import numpy as np

from support.assertions import assert_within

MODES = {
    "reflect": "symmetric",
    "constant": "constant",
    "nearest": "edge",
    "mirror": "reflect",
    "wrap": "wrap",
}


def correlate_reference(image, weights, mode="reflect", cval=0.0, origin=None, extent="same"):
    """Over as many last axes as `origin` has, or else all of the weights'. The others broadcast.

    Gives the result and, for each output, sum|w| * max|x|.
    """
    image, weights = np.asarray(image, np.longdouble), np.asarray(weights, np.longdouble)
    origin = [0] * weights.ndim if origin is None else origin
    count = len(origin)
    taps, filtered = weights.shape[-count:], tuple(range(-count, 0))
    pads = [(0, 0)] * (image.ndim - count)
    for length, shift in zip(taps, origin, strict=True):
        before = length // 2 + shift
        sides = {"same": (before, length - 1 - before), "valid": (0, 0), "full": (length - 1,) * 2}
        pads.append(sides[extent])
    extra = {"constant_values": cval} if mode == "constant" else {}
    padded = np.pad(image, pads, MODES[mode], **extra)
    outputs = np.maximum(np.subtract(padded.shape[-count:], taps) + 1, 0).tolist()
    others = np.broadcast_shapes(image.shape[:-count], weights.shape[:-count])
    total = np.zeros((*others, *outputs), np.longdouble)
    sizes, largest = np.abs(padded.astype(np.float64)), np.zeros(total.shape)
    with np.errstate(invalid="ignore"):
        for tap in np.argwhere((weights != 0).reshape(-1, *taps).any(0)).tolist():
            window = ..., *(slice(at, at + length) for at, length in zip(tap, outputs, strict=True))
            weight = np.expand_dims(weights[..., *tap], filtered)
            np.add(total, weight * padded[window], out=total, where=weight != 0)
            np.fmax(largest, sizes[window], out=largest, where=weight != 0)
    return total, largest * np.abs(weights).sum(filtered, keepdims=True)


def assert_filtered(result, image, weights, **options):
    expected, scale = correlate_reference(image, weights, **options)
    assert_within(result, expected, scale * (1e-5 if result.dtype == np.float32 else 1e-13))

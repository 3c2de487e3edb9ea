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


def correlate_reference(image, weights, mode="reflect", cval=0.0, origin=(0, 0), extent="same"):
    """Over the last two axes. Gives the result and, for each output, sum|w| * max|x|."""
    image, weights = np.asarray(image, np.longdouble), np.asarray(weights, np.longdouble)
    pads = [(0, 0)] * (image.ndim - 2)
    for taps, shift in zip(weights.shape, origin, strict=True):
        before = taps // 2 + shift
        pads.append(
            {"same": (before, taps - 1 - before), "valid": (0, 0), "full": (taps - 1,) * 2}[extent]
        )
    extra = {"constant_values": cval} if mode == "constant" else {}
    padded = np.pad(image, pads, MODES[mode], **extra)
    rows, columns = np.maximum(np.subtract(padded.shape[-2:], weights.shape) + 1, 0)
    total = np.zeros((*image.shape[:-2], rows, columns), np.longdouble)
    sizes, largest = np.abs(padded.astype(np.float64)), np.zeros(total.shape)
    with np.errstate(invalid="ignore"):
        for i, j in np.argwhere(weights).tolist():
            window = np.s_[..., i : i + rows, j : j + columns]
            total += weights[i, j] * padded[window]
            np.fmax(largest, sizes[window], out=largest)
    return total, largest * np.abs(weights).sum()


def assert_filtered(result, image, weights, **options):
    expected, scale = correlate_reference(image, weights, **options)
    assert_within(result, expected, scale * (1e-5 if result.dtype == np.float32 else 1e-13))

"""From the samples that a file stores to the pixels that a viewer shows."""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

TRANSPOSED = (5, 6, 7, 8)  # the orientations in which rows and columns trade places


def full_scale(dtype: np.dtype[Any]) -> int:
    """The value of white, and of opaque alpha."""
    return 1 if dtype.kind == "f" else int(np.iinfo(dtype).max)


def working_float(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.promote_types(dtype, np.float32)


def rounded(floats: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Converts to `dtype`, rounding and saturating for integers. It overwrites `floats`."""
    if dtype.kind != "f":
        limits = np.iinfo(dtype)
        # The largest 64-bit integer would round up, to a float that does not fit.
        top = np.nextafter(float(limits.max), 0) if dtype.itemsize == 8 else limits.max
        np.clip(np.rint(floats, out=floats), limits.min, top, out=floats)
    return floats.astype(dtype, copy=False)


def stretched(samples: NDArray[Any], bits: int) -> NDArray[Any]:
    """Scales samples that have `bits` bits to the whole range of their dtype."""
    if bits == 8 * samples.itemsize:
        return samples
    levels = rounded(np.linspace(0, full_scale(samples.dtype), 2**bits), samples.dtype)
    return np.asarray(levels[np.minimum(samples, 2**bits - 1)])


def upright(pixels: NDArray[Any], orientation: object) -> NDArray[Any]:
    if orientation in TRANSPOSED:
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return np.ascontiguousarray(pixels)


def _to_srgb(samples: NDArray[Any], profile: bytes, space: str, dtype: Any) -> NDArray[Any]:
    import imagecodecs

    rgb: NDArray[Any] = imagecodecs.cms_transform(
        np.ascontiguousarray(samples),
        profile,
        imagecodecs.cms_profile("srgb"),
        colorspace=space,
        planar=False,
        outcolorspace="rgb",
        outdtype=dtype,
    )
    return rgb


def rgb_of_cmyk(cmyk: NDArray[Any], profile: bytes | None) -> NDArray[Any]:
    """Converts to sRGB by the ICC profile. With no usable profile, each ink is an ideal filter."""
    import imagecodecs

    if profile and cmyk.dtype.kind == "u":
        with contextlib.suppress(imagecodecs.CmsError, ValueError):
            return _to_srgb(cmyk, profile, "cmyk", cmyk.dtype)
    white = full_scale(cmyk.dtype)
    light = (white - cmyk[..., 3]) / working_float(cmyk.dtype).type(white)
    return np.dstack([rounded((white - cmyk[..., ink]) * light, cmyk.dtype) for ink in range(3)])


def rgb_of_lab(samples: NDArray[Any], is_signed: bool) -> NDArray[Any]:
    """Converts to sRGB. The a and b samples are either signed, or offset by half their range."""
    import imagecodecs

    lab = samples.astype(np.float32)
    if samples.dtype.kind != "f":
        half = 2 ** (8 * samples.itemsize - 1)
        lab[..., 0] *= 100 / full_scale(samples.dtype)
        lab[..., 1:] = ((lab[..., 1:] + half * is_signed) % (2 * half) - half) * (128 / half)
    return _to_srgb(lab, imagecodecs.cms_profile("lab4"), "lab", samples.dtype)


def rgb_of_ycbcr(
    samples: NDArray[Any], luma: Sequence[float] | None, reference: Sequence[float] | None
) -> NDArray[Any]:
    """`luma` weighs red, green and blue, and `reference` has each sample's black and white."""
    white = full_scale(samples.dtype)
    half = (white + 1) // 2
    red, green, blue = luma or (0.299, 0.587, 0.114)
    codes = np.reshape(reference or (0, white, half, white, half, white), (3, 2))
    gains = np.array([white, half - 1, half - 1]) / (codes[:, 1] - codes[:, 0])
    y, cb, cr = ((samples[..., i] - np.float32(codes[i, 0])) * float(gains[i]) for i in range(3))
    r, b = y + (2 - 2 * red) * cr, y + (2 - 2 * blue) * cb
    planes = (r, (y - red * r - blue * b) / green, b)
    return np.dstack([rounded(plane, samples.dtype) for plane in planes])


def unpremultiplied(colours: NDArray[Any], alpha: NDArray[Any]) -> NDArray[Any]:
    gain = np.zeros(alpha.shape, working_float(alpha.dtype))
    np.divide(gain.dtype.type(full_scale(alpha.dtype)), alpha, out=gain, where=alpha > 0)
    return np.dstack([rounded(plane * gain, colours.dtype) for plane in np.moveaxis(colours, 2, 0)])

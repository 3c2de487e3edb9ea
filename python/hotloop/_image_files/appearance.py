"""From the samples that a file stores to the pixels that a viewer shows."""

import contextlib
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from PIL import Image

_EXIF_ORIENTATION = 0x0112


def full_scale(dtype: np.dtype[Any]) -> int:
    """White, and opaque."""
    return 1 if dtype.kind == "f" else int(np.iinfo(dtype).max)


def has_alpha(pixels: NDArray[Any]) -> bool:
    return pixels.ndim == 3 and pixels.shape[2] in (2, 4)


def rounded(floats: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """As `dtype`: integers round and saturate. `floats` is used up."""
    if dtype.kind != "f":
        np.clip(np.rint(floats, out=floats), 0, full_scale(dtype), out=floats)
    return floats.astype(dtype, copy=False)


def orientation_of(file: "Image.Image") -> object:
    """The EXIF or XMP orientation. A viewer ignores notes that it cannot read."""
    try:
        return file.getexif().get(_EXIF_ORIENTATION)
    except Exception:
        return None


def upright(pixels: NDArray[Any], orientation: object) -> NDArray[Any]:
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return np.ascontiguousarray(pixels)


def rgb_of_inks(cmyk: NDArray[Any], profile: bytes | None) -> NDArray[Any]:
    """sRGB through the ICC profile. With none that can be used, each ink is an ideal filter."""
    import imagecodecs

    if profile and cmyk.dtype.kind == "u":
        with contextlib.suppress(imagecodecs.CmsError, ValueError):
            rgb: NDArray[Any] = imagecodecs.cms_transform(
                np.ascontiguousarray(cmyk),
                profile,
                imagecodecs.cms_profile("srgb"),
                colorspace="cmyk",
                planar=False,
                outcolorspace="rgb",
            )
            return rgb
    white = full_scale(cmyk.dtype)
    light = (white - cmyk[..., 3]) / np.float32(white)
    return np.dstack([rounded((white - cmyk[..., ink]) * light, cmyk.dtype) for ink in range(3)])


def unpremultiplied(colours: NDArray[Any], alpha: NDArray[Any]) -> NDArray[Any]:
    gain = np.zeros(alpha.shape, np.float32)
    np.divide(np.float32(full_scale(alpha.dtype)), alpha, out=gain, where=alpha > 0)
    return np.dstack([rounded(plane * gain, colours.dtype) for plane in np.moveaxis(colours, 2, 0)])

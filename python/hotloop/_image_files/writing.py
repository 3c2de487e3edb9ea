"""Writing an image."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hotloop import _call
from hotloop._files import replace_file
from hotloop._image_files import jpeg, png, tiff
from hotloop._image_files.appearance import has_alpha

_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".tif": "TIFF", ".tiff": "TIFF"}
ENDINGS = tuple(suffix.removeprefix(".") for suffix in _FORMATS)
_ENCODERS = {"PNG": png.encode, "JPEG": jpeg.encode, "TIFF": tiff.encode}


def format_of(path: str | os.PathLike[str]) -> str:
    suffix = Path(path).suffix.lower()
    if suffix not in _FORMATS:
        raise ValueError(f"image.write: {path} must end in one of {', '.join(_FORMATS)}")
    return _FORMATS[suffix]


def write(path: str | os.PathLike[str], pixels: Any) -> None:
    """Writes an image, from any device, as PNG, JPEG or TIFF by the path's ending.

    PNG and TIFF keep alpha and 16 bits. TIFF holds any floats as float32; for the others they must
    lie in [0, 1], and become 8 bits. The file is replaced atomically.
    """
    replace_file(path, encode(path, pixels))


def encode(path: str | os.PathLike[str], pixels: Any) -> bytes:
    """The bytes that `write` puts in the file."""
    file_format = format_of(path)
    samples = _as_samples(pixels)
    if samples.dtype.kind == "f":
        is_kept = file_format == "TIFF"
        samples = samples.astype(np.float32, copy=False) if is_kept else _as_bytes(samples)
    if file_format == "JPEG" and (has_alpha(samples) or samples.dtype != np.uint8):
        raise ValueError(f"image.write: JPEG holds neither alpha nor 16 bits; make {path} a .png")
    try:
        return _ENCODERS[file_format](samples)
    except (OSError, RuntimeError, ValueError) as error:
        raise ValueError(f"image.write: cannot encode {path}: {error}") from error


def _as_samples(image: Any) -> NDArray[Any]:
    is_plain = type(image) is np.ndarray and image.dtype in (np.uint8, np.uint16, np.float32)
    pixels = image if is_plain else _call.asarray(image, "cpu").to_numpy()
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[:, :, 0]
    if pixels.size == 0 or not (pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] <= 4)):
        raise ValueError(
            "image.write: pixels must be H x W, or H x W x C with 1 to 4 channels, and not empty, "
            f"but has shape {pixels.shape}"
        )
    if pixels.dtype.kind != "f" and pixels.dtype not in (np.uint8, np.uint16):
        raise TypeError(
            f"image.write: pixels has dtype {pixels.dtype}, but must be uint8, uint16, or floats "
            "in [0, 1]"
        )
    samples: NDArray[Any] = np.require(pixels, requirements=["C", "A"])
    return samples


def _as_bytes(floats: NDArray[Any]) -> NDArray[Any]:
    low, high = floats.min(), floats.max()
    if not (low >= 0 and high <= 1):
        raise ValueError(
            f"image.write: float pixels must lie in [0, 1], but span {low} to {high}; use "
            "np.clip(pixels, 0, 1), or for a 0 to 255 scale np.clip(pixels, 0, 255) / 255, "
            "or write a .tif"
        )
    return np.asarray(np.rint(floats * np.float32(255)), np.uint8)

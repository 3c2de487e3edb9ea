"""Writing an image."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hotloop._io.files import replace_file
from hotloop._io.images import jpeg, png, tiff
from hotloop._io.images.pages import Bands, Header, Metadata, Page
from hotloop._runtime.array import asarray

QUALITY = 95

_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".tif": "TIFF", ".tiff": "TIFF"}
EXTENSIONS = tuple(suffix.removeprefix(".") for suffix in _FORMATS)


def format_of(path: str | os.PathLike[str]) -> str:
    suffix = Path(path).suffix.lower()
    if suffix not in _FORMATS:
        raise ValueError(f"image.write: {path} must end in one of {', '.join(_FORMATS)}")
    return _FORMATS[suffix]


def write(
    path: str | os.PathLike[str], pixels: Any, *, stack: bool = False, quality: int = QUALITY
) -> None:
    """Writes an image, from any device, as PNG, JPEG or TIFF by the path's extension.

    TIFF keeps any integers or floats, and any number of bands. PNG keeps alpha and 16 bits. For PNG
    and JPEG, floats must lie in [0, 1], and become 8 bits. The file is replaced atomically.

    Parameters
    ----------
    path : str or os.PathLike
        The file, which ends in .png, .jpg, .jpeg, .tif or .tiff.
    pixels : array
        H x W, or H x W x C.
    stack : bool
        Whether `pixels` has one more axis in front, for the pages of a TIFF.
    quality : int
        The quality of a JPEG, from 1 to 100.

    Examples
    --------
    >>> hl.image.write("stack.tif", np.zeros((5, 64, 48), np.int16), stack=True)
    >>> hl.image.read("stack.tif", page="all").shape
    (5, 64, 48)
    """
    if quality not in range(1, 101):
        raise ValueError(f"image.write: quality must be from 1 to 100, but is {quality!r}")
    samples = _as_samples(pixels, stack)
    if samples.dtype.kind == "f" and format_of(path) != "TIFF":
        samples = _as_bytes(samples)
    total, is_picture = samples.shape[3], samples.dtype.char in "BHfd"
    if not is_picture and format_of(path) != "TIFF":
        raise TypeError(
            f"image.write: pixels has dtype {samples.dtype}, but must be uint8, uint16, or floats "
            "in [0, 1]; or write a .tif"
        )
    bands = Bands.of_picture(total) if is_picture and total <= 4 else Bands(total, 1, None)
    replace_file(path, encode(path, [Page(it, bands, Metadata()) for it in samples], int(quality)))


def check_fits(path: str | os.PathLike[str], headers: Sequence[Header], is_animation: bool) -> None:
    """Refuses a format that would lose pages, bands or precision."""
    if (file_format := format_of(path)) == "TIFF":
        return
    if len(headers) > 1 and not (is_animation and file_format == "PNG"):
        raise ValueError(
            f"{file_format} would lose all but one of {len(headers)} pages; make {path} a .tif"
        )
    bands, dtype = headers[0].bands, headers[0].dtype
    if dtype not in (np.uint8, np.uint16):
        kind = "float" if dtype.kind == "f" else dtype
        raise ValueError(f"only TIFF holds {kind} pixels; make {path} a .tif")
    if not bands.fit_a_picture:
        raise ValueError(f"only TIFF holds {bands.total} bands of data; make {path} a .tif")
    if file_format == "JPEG" and (bands.alpha or dtype != np.uint8):
        raise ValueError(f"JPEG holds neither alpha nor 16 bits; make {path} a .png")


def encode(path: str | os.PathLike[str], pages: Sequence[Page], quality: int) -> bytes:
    """The bytes of a file that holds `pages`, in the format that `path` ends in."""
    file_format = format_of(path)
    try:
        check_fits(path, [page.header for page in pages], pages[0].metadata.plays is not None)
        if file_format == "JPEG":
            return jpeg.encode(pages, quality)
        return png.encode(pages) if file_format == "PNG" else tiff.encode(pages)
    except (OSError, RuntimeError, ValueError) as error:
        raise ValueError(f"image.write: cannot encode {path}: {error}") from error


def _as_samples(image: Any, is_stack: bool) -> NDArray[Any]:
    """The image as a dense NumPy array of pages x H x W x bands."""
    is_plain = type(image) is np.ndarray and image.dtype.kind in "iuf" and image.dtype.isnative
    pixels = image if is_plain else asarray(image, "cpu").to_numpy()
    if pixels.size == 0 or pixels.ndim - is_stack not in (2, 3):
        front = "pages x " * is_stack
        raise ValueError(
            f"image.write: pixels must be {front}H x W or {front}H x W x C, and not empty, "
            f"but has shape {pixels.shape}" + "; for pages, use stack=True" * (pixels.ndim == 4)
        )
    if pixels.dtype.kind not in "iuf" or pixels.itemsize > 8:
        raise TypeError(f"image.write: pixels has dtype {pixels.dtype}, which no format holds")
    pages = pixels if is_stack else pixels[None]
    dtype = np.float32 if pixels.dtype == np.float16 else pixels.dtype
    samples: NDArray[Any] = np.require(pages, dtype, ["C", "A"])
    return samples.reshape(*pages.shape[:3], -1)


def _as_bytes(floats: NDArray[Any]) -> NDArray[Any]:
    low, high = floats.min(), floats.max()
    if not (low >= 0 and high <= 1):
        raise ValueError(
            f"image.write: float pixels must lie in [0, 1], but span {low} to {high}; use "
            "np.clip(pixels, 0, 1), or for a 0 to 255 scale np.clip(pixels, 0, 255) / 255, "
            "or write a .tif"
        )
    return np.asarray(np.rint(floats * np.float32(255)), np.uint8)

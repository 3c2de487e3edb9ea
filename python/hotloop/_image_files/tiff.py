"""TIFF, by tifffile, which gives the samples as they are stored."""

import io
import math
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from hotloop._image_files import appearance
from hotloop._image_files.header import Header

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")

_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB, _PALETTE, _CMYK, _YCBCR = 0, 1, 2, 3, 5, 6
_COLOUR_SAMPLES = {_WHITE_IS_ZERO: 1, _BLACK_IS_ZERO: 1, _RGB: 3, _PALETTE: 1, _CMYK: 4, _YCBCR: 3}
_PREMULTIPLIED, _STRAIGHT = 1, 2  # kinds of extra sample
_FAX_COMPRESSIONS, _JPEG_COMPRESSIONS = (2, 3, 4), (6, 7)
_ORIENTATION_TAG, _PROFILE_TAG = 274, 34675
_LARGEST_CLASSIC = 2**31  # safely within 32-bit offsets, however badly the pixels compress


def _opened(file: BinaryIO) -> Any:
    import tifffile

    return tifffile.TiffFile(file)


def _pages(tiff: Any) -> list[Any]:
    """Those that are not thumbnails, pyramid levels or masks."""
    every = [page.aspage() for page in tiff.pages]
    tiff.filehandle.seek(tiff.pages.next_page_offset)
    if not every or tiff.filehandle.read(tiff.tiff.offsetsize) != bytes(tiff.tiff.offsetsize):
        raise ValueError("the file is truncated or damaged: its list of pages breaks off")
    pages = [page for page in every if not (page.is_reduced or page.is_mask)] or every[:1]
    may_hide_planes = len(every) == 1 and (tiff.is_imagej or tiff.is_shaped or tiff.is_stk)
    if pages[0].imagedepth > 1 or (may_hide_planes and tiff.series[0].size > pages[0].size):
        raise ValueError("it packs a stack into one page; read it with tifffile")
    return pages


def _check(page: Any, file_size: int) -> None:
    """tifffile would only log a missing strip, and fill it with zeros."""
    colours = _COLOUR_SAMPLES.get(page.photometric)
    if colours is None:
        name = getattr(page.photometric, "name", page.photometric)
        raise ValueError(f"its colours are {name}, not grey, palette, RGB or CMYK")
    if page.samplesperpixel < colours:
        raise ValueError("it has too few samples for its colours")
    if colours == 1 and page.samplesperpixel > 1 + (_alpha_of(page) is not None):
        raise ValueError(f"it has {page.samplesperpixel} bands of data; read it with tifffile")
    dtype = page.dtype
    if dtype is None or not (dtype.kind == "f" or (dtype.kind in "bu" and dtype.itemsize <= 2)):
        raise ValueError(
            f"its samples are {dtype}, not uint8, uint16 or floats; read it with tifffile"
        )
    ends = [sum(part) for part in zip(page.dataoffsets, page.databytecounts, strict=False)]
    if len(ends) < math.prod(page.chunked) or max(ends, default=0) > file_size:
        raise ValueError("the file is truncated")


def _alpha_of(page: Any) -> tuple[int, int] | None:
    """The alpha sample's index and kind."""
    colours = _COLOUR_SAMPLES[page.photometric]
    # Some writers, OpenCV among them, leave their alpha unlabelled.
    kinds = page.extrasamples or [_STRAIGHT] * (page.samplesperpixel == colours + 1)
    alphas = [each for each in enumerate(kinds, colours) if each[1] in (_PREMULTIPLIED, _STRAIGHT)]
    return alphas[0] if alphas else None


def header(file: BinaryIO, page: int) -> Header:
    with _opened(file) as tiff:
        pages = _pages(tiff)
        chosen = pages[page]
        _check(chosen, tiff.filehandle.size)
    colours = 1 if chosen.photometric in (_WHITE_IS_ZERO, _BLACK_IS_ZERO) else 3
    alpha = _alpha_of(chosen)
    height, width = chosen.imagelength, chosen.imagewidth
    sample_bytes = 4 if chosen.dtype.kind == "f" else chosen.dtype.itemsize
    segment = math.prod(chosen.chunks) * chosen.dtype.itemsize
    scratch = chosen.nbytes + sum(chosen.databytecounts) + segment
    if chosen.photometric in (_PALETTE, _CMYK, _YCBCR) or alpha is not None:
        scratch += height * width * (8 + 3 * sample_bytes)  # float planes, and the new colours
    return Header(height, width, colours + (alpha is not None), sample_bytes, len(pages), scratch)


def decode(file: BinaryIO, page: int) -> NDArray[Any]:
    with _opened(file) as tiff:
        chosen = _pages(tiff)[page]
        if _is_undecodable_fax(chosen):
            return _decode_fax(file, chosen.index)
        # tifffile's own threads would hold up a program that has been interrupted.
        stored = chosen.asarray(squeeze=False, maxworkers=1).reshape(chosen.shaped)[:, 0]
        samples = stored[0] if len(stored) == 1 else np.moveaxis(stored[..., 0], 0, 2)
        pixels = _pixels_of(samples, chosen)
        orientation = chosen.tags.valueof(_ORIENTATION_TAG)
    return appearance.upright(pixels[:, :, 0] if pixels.shape[2] == 1 else pixels, orientation)


def _is_undecodable_fax(page: Any) -> bool:
    """The releases of imagecodecs that run on Python 3.10 have no fax codec."""
    from tifffile import TIFF

    return page.compression in _FAX_COMPRESSIONS and page.compression not in TIFF.DECOMPRESSORS


def _decode_fax(file: BinaryIO, index: int) -> NDArray[Any]:
    from PIL.TiffImagePlugin import TiffImageFile

    file.seek(0)
    image = TiffImageFile(file)
    image.seek(index)
    return np.array(image.convert("L"))


def _pixels_of(samples: NDArray[Any], page: Any) -> NDArray[Any]:
    scaled = _at_full_scale(samples, page.bitspersample)
    colours = scaled[:, :, : _COLOUR_SAMPLES[page.photometric]]
    index, kind = _alpha_of(page) or (None, None)
    if kind == _PREMULTIPLIED:
        colours = appearance.unpremultiplied(colours, scaled[:, :, index])

    if page.photometric == _WHITE_IS_ZERO:
        colours = appearance.full_scale(colours.dtype) - colours
    elif page.photometric == _PALETTE:
        indices = samples[:, :, 0].view(np.uint8) if samples.dtype == bool else samples[:, :, 0]
        colours = _palette(page.colormap, scaled.dtype)[indices]
    elif page.photometric == _CMYK:
        colours = appearance.rgb_of_inks(colours, page.tags.valueof(_PROFILE_TAG))
    elif page.photometric == _YCBCR and not _is_decoded_to_rgb(page):
        from PIL import Image

        if colours.dtype != np.uint8:
            raise ValueError("its colours are YCbCr of more than 8 bits")
        size = colours.shape[1::-1]
        colours = np.array(Image.frombytes("YCbCr", size, colours.tobytes()).convert("RGB"))
    return colours if index is None else np.dstack([colours, scaled[:, :, index]])


def _is_decoded_to_rgb(page: Any) -> bool:
    is_interleaved: bool = page.planarconfig == 1
    return is_interleaved and page.compression in _JPEG_COMPRESSIONS and not page.extrasamples


def _at_full_scale(samples: NDArray[Any], bits: Any) -> NDArray[Any]:
    """1 to 7 bits are stretched to 8, and 9 to 15 bits to 16."""
    if samples.dtype.kind == "f":
        return samples.astype(np.float32, copy=False)
    if samples.dtype == bool:
        return np.where(samples, np.uint8(255), np.uint8(0))
    if bits == 8 * samples.itemsize or isinstance(bits, tuple):  # tifffile stretches RGB565
        return samples
    levels = np.linspace(0, appearance.full_scale(samples.dtype), 2**bits)
    stretched: NDArray[Any] = appearance.rounded(levels, samples.dtype)[samples]
    return stretched


def _palette(colour_map: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """The format stores 16 bits. Writers make them from 8 by a factor of 257, of 256, or of 1."""
    is_cut = dtype == np.uint8 and colour_map.max() > 255
    return np.asarray(colour_map.T >> (8 if is_cut else 0), dtype)


def encode(samples: NDArray[Any]) -> bytes:
    import tifffile

    channels = samples.shape[2] if samples.ndim == 3 else 1
    encoded = io.BytesIO()
    tifffile.imwrite(
        encoded,
        samples,
        bigtiff=samples.nbytes > _LARGEST_CLASSIC,
        photometric="rgb" if channels > 2 else "minisblack",
        planarconfig="contig" if channels > 1 else None,
        extrasamples=["unassalpha"] if channels % 2 == 0 else None,
        compression="zlib",
        predictor=samples.dtype.kind == "u",  # few readers know the one for floats
        metadata=None,
        maxworkers=1,
    )
    return encoded.getvalue()

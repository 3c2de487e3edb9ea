"""What a TIFF page's samples stand for: a picture, which is converted, or data, which is not."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hotloop._io.images import appearance
from hotloop._io.images.pages import Bands

WHITE_IS_ZERO, BLACK_IS_ZERO, RGB, PALETTE, CMYK, YCBCR, LAB, ICC_LAB = 0, 1, 2, 3, 5, 6, 8, 9
UNSPECIFIED, PREMULTIPLIED, STRAIGHT = 0, 1, 2  # kinds of extra sample
FAX_COMPRESSIONS, JPEG_COMPRESSIONS = (2, 3, 4), (6, 7, 33007, 34892)
PROFILE_TAG, NODATA_TAG = 34675, 42113
PLACE_TAGS = (33550, 33922, 34264)  # GeoTIFF's pixel scale, tie points and transformation

_COLOUR_SAMPLES = {WHITE_IS_ZERO: 1, BLACK_IS_ZERO: 1, PALETTE: 1, CMYK: 4}
_COLOUR_SAMPLES |= dict.fromkeys((RGB, YCBCR, LAB, ICC_LAB), 3)
_PHOTOMETRIC_TAG, _LUMA_TAG, _REFERENCE_TAG = 262, 529, 532
_GEO_TAGS = (*PLACE_TAGS, 34735, 42112, NODATA_TAG, 50844)


def is_scientific(tiff: Any) -> bool:
    """Whether the file comes from a microscope or is a map."""
    is_microscopy = tiff.is_imagej or tiff.is_ome or tiff.is_lsm or tiff.is_stk
    return is_microscopy or any(code in tiff.pages.first.tags for code in _GEO_TAGS)


class Colours:
    def __init__(self, page: Any) -> None:
        self._page, stored, total = page, page.dtype, page.samplesperpixel
        self.photometric = _photometric(page)
        if stored is None or stored.kind not in "buif":
            raise ValueError(f"its samples are {stored or 'of an unknown type'}, not real numbers")
        if self.photometric not in _COLOUR_SAMPLES:
            name = getattr(self.photometric, "name", self.photometric)
            raise ValueError(f"its colours are {name}, not grey, palette, RGB, CMYK, YCbCr or Lab")
        self._count = count = _COLOUR_SAMPLES[self.photometric]
        if total < count:
            raise ValueError("it has too few samples for its colours")

        self._is_shallow = stored.kind in "bu" and stored.itemsize <= 2
        self.extras = [*map(int, page.extrasamples), *[UNSPECIFIED] * total][: total - count]
        is_scientific_file = is_scientific(page.parent)
        is_picture = self._is_shallow and not is_scientific_file
        if is_picture and total == count + 1 and not page.extrasamples:
            self.extras = [STRAIGHT]  # some writers, OpenCV among them, leave alpha unlabelled
        has_bands = count == 1 and UNSPECIFIED in self.extras
        has_lookup = self.photometric == PALETTE and stored.itemsize > 1
        is_data = has_bands or has_lookup or not is_picture
        # Other colour spaces always become RGB.
        self.is_data = is_data and self.photometric <= PALETTE
        self._is_premultiplied = PREMULTIPLIED in self.extras and (
            not is_data or (stored.kind == "f" and not is_scientific_file)
        )
        kind = PREMULTIPLIED if self._is_premultiplied else STRAIGHT
        self._alpha = self.extras.index(kind) if kind in self.extras else None
        if self._is_premultiplied:
            self.extras = [STRAIGHT if it == PREMULTIPLIED else it for it in self.extras]

        colours = 3 if count > 1 or (self.photometric == PALETTE and not self.is_data) else 1
        alpha = None if self._alpha is None else colours + self._alpha
        self.bands = Bands(colours + len(self.extras), colours, alpha)
        self.dtype = np.dtype({"?": "B", "e": "f"}.get(stored.char, stored.char))

    @property
    def is_converted(self) -> bool:
        """Whether converting the samples needs temporary planes of floats."""
        return self._is_premultiplied or (self.photometric > RGB and not self.is_data)

    def pixels_of(self, samples: NDArray[Any]) -> NDArray[Any]:
        page = self._page
        scaled = samples = samples.astype(self.dtype, copy=False)
        # tifffile stretches RGB565 itself.
        if self._is_shallow and not self.is_data and not isinstance(page.bitspersample, tuple):
            scaled = appearance.stretched(samples, page.bitspersample)
        colours, extras = scaled[:, :, : self._count], scaled[:, :, self._count :]
        if self._is_premultiplied and self._alpha is not None:
            colours = appearance.unpremultiplied(colours, extras[:, :, self._alpha])
        elif self.is_data or self.photometric in (BLACK_IS_ZERO, RGB):
            return scaled

        if self.photometric == WHITE_IS_ZERO and not self.is_data:
            colours = appearance.full_scale(self.dtype) - colours
        elif self.photometric == PALETTE and not self.is_data:
            colours = _palette(page.colormap)[samples[:, :, 0]]
        elif self.photometric == CMYK:
            colours = appearance.rgb_of_cmyk(colours, page.tags.valueof(PROFILE_TAG))
        elif self.photometric in (LAB, ICC_LAB):
            colours = appearance.rgb_of_lab(colours, self.photometric == LAB)
        elif self.photometric == YCBCR:
            luma, reference = (_fractions(page, code) for code in (_LUMA_TAG, _REFERENCE_TAG))
            colours = appearance.rgb_of_ycbcr(colours, luma, reference)
        return np.dstack([colours, extras]) if self.extras else colours


def _photometric(page: Any) -> Any:
    """The colour space of tifffile's output. tifffile takes a missing tag for "white is zero"."""
    if page.photometric == YCBCR and page.samplesperpixel == 1:
        return BLACK_IS_ZERO
    if page.photometric == YCBCR and page.compression in JPEG_COMPRESSIONS:
        return RGB if page.planarconfig == 1 and not page.extrasamples else YCBCR
    if _PHOTOMETRIC_TAG not in page.tags and page.compression not in FAX_COMPRESSIONS:
        return RGB if page.samplesperpixel - len(page.extrasamples) == 3 else BLACK_IS_ZERO
    return (
        BLACK_IS_ZERO if page.photometric == PALETTE and page.colormap is None else page.photometric
    )


def _fractions(page: Any, code: int) -> list[float] | None:
    if (tag := page.tags.get(code)) is None:
        return None
    values = np.asarray(tag.value, float)
    is_rational = tag.dtype in (5, 10)
    return list(map(float, values[::2] / values[1::2] if is_rational else values))


def _palette(colour_map: NDArray[Any]) -> NDArray[Any]:
    """The format stores 16 bits. Writers make them from 8 by a factor of 257, of 256, or of 1."""
    return np.asarray(colour_map.T >> (8 if colour_map.max() > 255 else 0), np.uint8)

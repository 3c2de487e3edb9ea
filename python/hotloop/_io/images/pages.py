"""One page of an image file: its header, its pixels and its metadata."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_NOTHING: Mapping[Any, Any] = MappingProxyType({})


class TiffLayout(NamedTuple):
    """How a TIFF stored a page. A result with the same `form` is stored in the same way."""

    form: tuple[int, int, int, str]  # the height, the width, the bands and the dtype
    options: Mapping[str, Any]  # for tifffile: the planes and the extra samples
    byte_order: str
    is_data: bool  # whether the samples are measurements, and not colours


class Stack(NamedTuple):
    """An image description that says how the pages make up a whole."""

    kind: str  # "imagej", "ome" or "shaped", which is tifffile's own
    text: bytes
    pages: int  # how many it describes, or 0 if some of them are not in the file


class Metadata(NamedTuple):
    """What a page holds besides its samples. Each format writes the fields that it can hold."""

    profile: bytes | None = None
    exif: Mapping[int, Any] = _NOTHING  # in Pillow's form, with a dict for each sub-directory
    dpi: tuple[float, float] | None = None  # across and down
    nodata: str | None = None  # as GDAL's tag spells it
    mask: NDArray[Any] | None = None  # GDAL's, which is true at the valid pixels
    tiff_tags: Mapping[int, tuple[int, int, Any]] = _NOTHING  # the type, count and value, by code
    stack: Stack | None = None
    png_chunks: Mapping[bytes, bytes] = _NOTHING  # those that describe the colours
    look_up: Mapping[str, Any] = _NOTHING  # tifffile's options for how data is displayed
    layout: TiffLayout | None = None
    plays: int | None = None  # how often an animated PNG plays; 0 is for ever
    delay: bytes | None = None  # how long this frame is shown, as the file stores it

    def stripped(self) -> "Metadata":
        """A copy with only the fields that are needed to store the same pages."""
        return Metadata(layout=self.layout, plays=self.plays, delay=self.delay)

    def filled_from(self, other: "Metadata") -> "Metadata":
        """A copy that takes any missing profile, EXIF, resolution and tags from `other`."""
        return self._replace(
            profile=self.profile or other.profile,
            exif=self.exif or other.exif,
            dpi=self.dpi or other.dpi,
            nodata=self.nodata or other.nodata,
            tiff_tags={**other.tiff_tags, **self.tiff_tags},
            stack=self.stack or other.stack,
            png_chunks=self.png_chunks or other.png_chunks,
            layout=self.layout or other.layout,
        )


class Bands(NamedTuple):
    total: int
    colours: int  # the first band is grey, or the first three are RGB
    alpha: int | None  # the index of the band of straight alpha

    @staticmethod
    def of_picture(total: int) -> "Bands":
        """Grey, grey and alpha, RGB or RGBA."""
        return Bands(total, 3 if total > 2 else 1, None if total % 2 else total - 1)

    @property
    def fit_a_picture(self) -> bool:
        return self.total <= 4 and self.alpha == Bands.of_picture(self.total).alpha

    def __str__(self) -> str:
        return f"{self.total} band{'s' * (self.total > 1)}" + " with alpha" * bool(self.alpha)


class Header(NamedTuple):
    height: int
    width: int
    bands: Bands
    dtype: np.dtype[Any]
    scratch_bytes: int = 0  # what decoding takes besides the pixels

    @property
    def pixels(self) -> int:
        return self.height * self.width

    @property
    def nbytes(self) -> int:
        return self.pixels * self.bands.total * self.dtype.itemsize


class Page(NamedTuple):
    pixels: NDArray[Any]  # H x W x bands
    bands: Bands
    metadata: Metadata

    @property
    def header(self) -> Header:
        return Header(self.pixels.shape[0], self.pixels.shape[1], self.bands, self.pixels.dtype)

    @property
    def profile(self) -> bytes | None:
        """The ICC profile, unless it is for colours that have since been converted."""
        profile, space = self.metadata.profile, b"RGB " if self.bands.colours == 3 else b"GRAY"
        return profile if profile and profile[16:20] == space else None


def squeezed(pixels: NDArray[Any]) -> NDArray[Any]:
    """Drops the axis of the bands if there is only one."""
    return pixels[:, :, 0] if pixels.shape[2] == 1 else pixels

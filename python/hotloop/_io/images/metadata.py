"""What a page holds besides its samples, in a form that any format can take its share of."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from numpy.typing import NDArray

_NOTHING: Mapping[Any, Any] = MappingProxyType({})


class TiffLayout(NamedTuple):
    """How a TIFF stored a page. It holds for a result with the same `form`."""

    form: tuple[int, int, int, str]  # the height, the width, the bands and the dtype
    options: Mapping[str, Any]  # for tifffile: the planes and the extra samples
    byte_order: str
    is_data: bool  # so its samples have no white


class Stack(NamedTuple):
    """An image description that says how the pages make up a whole."""

    kind: str  # "imagej", "ome" or "shaped", which is tifffile's own
    text: bytes
    pages: int  # that it describes; 0 if some of them are not in the file


class Metadata(NamedTuple):
    profile: bytes | None = None
    exif: Mapping[int, Any] = _NOTHING  # as Pillow has it, with a dict for each inner directory
    dpi: tuple[float, float] | None = None  # across and down
    nodata: str | None = None  # as GDAL's tag spells it
    mask: NDArray[Any] | None = None  # GDAL's, which is true at the valid pixels
    tiff_tags: Mapping[int, tuple[int, int, Any]] = _NOTHING  # the type, count and value, by code
    stack: Stack | None = None
    png_chunks: Mapping[bytes, bytes] = _NOTHING  # those that describe the colours
    look_up: Mapping[str, Any] = _NOTHING  # tifffile's options for how data is displayed
    layout: TiffLayout | None = None
    plays: int | None = None  # of an animated PNG; 0 is for ever
    delay: bytes | None = None  # of its frame, as the file has it

    def stripped(self) -> "Metadata":
        """Only what it takes to store the same pages."""
        return Metadata(layout=self.layout, plays=self.plays, delay=self.delay)

    def filled_from(self, other: "Metadata") -> "Metadata":
        """With `other`'s profile, EXIF, resolution and tags wherever these are missing."""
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

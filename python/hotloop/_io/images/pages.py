"""One page of an image file, before and after it is decoded."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hotloop._io.images.metadata import Metadata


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
    """With no axis for a single band."""
    return pixels[:, :, 0] if pixels.shape[2] == 1 else pixels

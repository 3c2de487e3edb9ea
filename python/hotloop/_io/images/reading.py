"""Reads an image. Its headers come first, so that an unusable file is refused before decoding."""

import contextlib
import contextvars
import io
import logging
import operator
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, Literal

import numpy as np
from numpy.typing import NDArray

from hotloop._io.images import jpeg, png, tiff
from hotloop._io.images.pages import Header, Page, squeezed
from hotloop._runtime import memory

MAX_PIXELS = 2**30

_is_reading = contextvars.ContextVar("is_reading", default=False)


def read(
    path: str | os.PathLike[str],
    *,
    page: int | Literal["all"] | None = None,
    max_pixels: int | None = MAX_PIXELS,
) -> NDArray[Any]:
    """Reads a PNG, JPEG or TIFF file.

    A picture comes as a viewer shows it: upright, in grey or RGB, with any transparency as an alpha
    channel. A scientific TIFF gives its samples as they are, in their own dtype.

    Parameters
    ----------
    path : str or os.PathLike
        The file. Its contents determine the format.
    page : int or "all", optional
        The page of a TIFF stack or the frame of an animated PNG, from 0. A stack requires it.
    max_pixels : int or None
        A larger page is refused before it is decoded. None means no limit.

    Returns
    -------
    numpy.ndarray
        H x W, or H x W x C for more than one band. "all" puts the pages on a new first axis.

    Examples
    --------
    >>> hl.image.write("grey.png", np.uint8([[0, 128, 255]]))
    >>> hl.image.read("grey.png")
    array([[  0, 128, 255]], dtype=uint8)
    """
    if (is_stack := isinstance(page, str)) and page != "all":
        raise ValueError(f'image.read: page must be a number or "all", but is {page!r}')
    index = None if isinstance(page, str) else operator.index(page or 0)
    file = ImageFile(path, index, max_pixels)
    if page and not is_stack and file.count == 1:
        raise ValueError(f"image.read: page is {page}, but {path} has only page 0")
    # An animated PNG is also a valid still image, so it needs no page.
    if page is None and file.count > 1 and not file.is_animation:
        raise ValueError(_choice_of_page(path, file.count, "page=") + ', or take page="all"')
    if len({(it.height, it.width, it.bands.total, it.dtype) for it in file.headers}) > 1:
        raise ValueError(f"image.read: the pages of {path} differ in size or type; read each alone")
    memory.require(file.peak_bytes(is_stack * file.nbytes), f"image.read: {path}")
    pages = [squeezed(pixels) for pixels in file.pixels()]
    return np.stack(pages) if is_stack else pages[0]


def _choice_of_page(path: str | os.PathLike[str], count: int, option: str) -> str:
    return (
        f"image.read: {path} holds {count} pages or frames; "
        f"choose one with {option}N, from 0 to {count - 1}"
    )


class ImageFile:
    """An image file with checked headers. `page` selects one page, if the file has several."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        page: int | None,
        max_pixels: int | None,
        options: tuple[str, str] = ("page=", "max_pixels="),  # their names in messages
    ) -> None:
        self.path = path
        self._piped = None
        with Path(path).open("rb") as file:
            start = file.read(8)
            matches = [each for each in (png, jpeg, tiff) if start.startswith(each.SIGNATURES)]
            if not matches:
                raise ValueError(f"image.read: {path} is not a PNG, JPEG or TIFF file")
            self._format = matches[0]
            if not file.seekable():
                self._piped = start + file.read()

        self._chosen = slice(None) if page is None else slice(max(page, 0), max(page + 1, 0))
        self.count, self.headers = self._read_headers()
        if not self.headers:
            if self.count > 1:
                raise ValueError(_choice_of_page(path, self.count, options[0]))
            self._chosen = slice(None)
            self.count, self.headers = self._read_headers()
        self.is_animation = self.count > 1 and self._format is png
        self.nbytes = sum(header.nbytes for header in self.headers)
        largest = max(self.headers, key=lambda header: header.pixels)
        if max_pixels is not None and largest.pixels > max_pixels:
            raise ValueError(
                f"image.read: {path} is {largest.height} x {largest.width}, past the limit "
                f"of {max_pixels:,} pixels; raise it with {options[1]}{largest.pixels}"
            )

    def peak_bytes(self, work: int = 0) -> int:
        """The peak memory for decoding, followed by a step that needs `work` more bytes."""
        return self.nbytes + max(work, *(header.scratch_bytes for header in self.headers))

    def pixels(self) -> list[NDArray[Any]]:
        """Each page, as H x W x bands."""
        with self._opened() as file:
            return [np.atleast_3d(pixels) for pixels in self._format.decode(file, self._chosen)]

    def decode(self) -> list[Page]:
        with self._opened() as file:
            metadata = self._format.metadata(file, self._chosen)
        bands = [header.bands for header in self.headers]
        return list(map(Page, self.pixels(), bands, metadata))

    def _read_headers(self) -> tuple[int, list[Header]]:
        with self._opened() as file:
            count, headers = self._format.headers(file, self._chosen)
            if any(header.pixels == 0 for header in headers):
                raise ValueError("it has no pixels")
        return count, headers

    @contextlib.contextmanager
    def _opened(self) -> Iterator[BinaryIO]:
        with Path(self.path).open("rb") if self._piped is None else io.BytesIO(self._piped) as file:
            try:
                with _muted_codecs():
                    yield file
            except (MemoryError, ModuleNotFoundError):
                raise
            except Exception as error:  # the codecs raise all kinds of error for a damaged file
                is_clear = type(error) in (ValueError, OSError, NotImplementedError)
                cause = error if is_clear else f"the file is truncated or damaged ({error})"
                raise ValueError(f"image.read: cannot decode {self.path}: {cause}") from error


def _is_from_elsewhere(_: logging.LogRecord) -> bool:
    return not _is_reading.get()


@contextlib.contextmanager
def _muted_codecs() -> Iterator[None]:
    """Mutes the codecs' logs in this thread. What they log is harmless, or is raised as well."""
    for name in ("imagecodecs", "tifffile"):
        logging.getLogger(name).addFilter(_is_from_elsewhere)
    token = _is_reading.set(True)
    try:
        yield
    finally:
        _is_reading.reset(token)

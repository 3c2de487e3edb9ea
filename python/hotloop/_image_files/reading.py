"""Reading an image: first its header, so that a hopeless file is refused at once."""

import contextlib
import contextvars
import io
import logging
import operator
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from numpy.typing import NDArray

from hotloop import _memory
from hotloop._image_files import jpeg, png, tiff
from hotloop._image_files.header import Header

MAX_PIXELS = 2**30

_is_reading = contextvars.ContextVar("is_reading", default=False)


def read(
    path: str | os.PathLike[str], *, page: int | None = None, max_pixels: int | None = MAX_PIXELS
) -> NDArray[Any]:
    """Reads a PNG, JPEG or TIFF file as a viewer shows it: upright, in grey or RGB.

    The result is H x W or H x W x C, of uint8, uint16 or float32. Palettes are looked up, and any
    transparency becomes an alpha channel.

    Args:
        page: Which page of a TIFF stack, which requires it, or frame of an animated PNG, from 0.
        max_pixels: A larger image is refused before it is decoded. None is no limit.
    """
    file = ImageFile(path, page, max_pixels)
    if page and file.header.pages == 1:
        raise ValueError(f"image.read: page is {page}, but {path} has only page 0")
    _memory.require(file.header.peak_bytes(), f"image.read: {path}")
    return file.decode()


class ImageFile:
    """A file whose header has been accepted. `page` is ignored if there is only one."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        page: int | None,
        max_pixels: int | None,
        options: tuple[str, str] = ("page=", "max_pixels="),  # as the caller's user spells them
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

        self._page = 0
        self.header = self._read_header()
        # An animated PNG is also a still one, for readers that know no more.
        if (pages := self.header.pages) > 1 and (page is not None or self._format is not png):
            if page is None or not 0 <= operator.index(page) < pages:
                raise ValueError(
                    f"image.read: {path} holds {pages} pages or frames; "
                    f"choose one with {options[0]}N, from 0 to {pages - 1}"
                )
            self._page = operator.index(page)
            self.header = self._read_header()
        if max_pixels is not None and self.header.pixels > max_pixels:
            raise ValueError(
                f"image.read: {path} is {self.header.height} x {self.header.width}, past the limit "
                f"of {max_pixels:,} pixels; raise it with {options[1]}{self.header.pixels}"
            )

    def decode(self) -> NDArray[Any]:
        with self._opened() as file:
            pixels: NDArray[Any] = self._format.decode(file, self._page)
        return pixels

    def _read_header(self) -> Header:
        with self._opened() as file:
            header: Header = self._format.header(file, self._page)
            if header.pixels == 0:
                raise ValueError("it has no pixels")
        return header

    @contextlib.contextmanager
    def _opened(self) -> Iterator[BinaryIO]:
        with Path(self.path).open("rb") if self._piped is None else io.BytesIO(self._piped) as file:
            try:
                with _muted_codecs():
                    yield file
            except (MemoryError, ModuleNotFoundError):
                raise
            except Exception as error:  # a damaged file brings every kind out of the codecs
                is_clear = type(error) in (ValueError, OSError, NotImplementedError)
                cause = error if is_clear else f"the file is truncated or damaged ({error})"
                raise ValueError(f"image.read: cannot decode {self.path}: {cause}") from error


def _is_from_elsewhere(_: logging.LogRecord) -> bool:
    return not _is_reading.get()


@contextlib.contextmanager
def _muted_codecs() -> Iterator[None]:
    """What they log is either harmless or raised as an error. Their other users still hear it."""
    for name in ("imagecodecs", "tifffile"):
        logging.getLogger(name).addFilter(_is_from_elsewhere)
    token = _is_reading.set(True)
    try:
        yield
    finally:
        _is_reading.reset(token)

"""PNG, JPEG and TIFF files.

Each format is read by a module's `headers`, `decode` and `metadata`, which take a slice of its
pages, and is written by an `encode`.
"""

from hotloop._io.images.pages import Header, Page
from hotloop._io.images.reading import MAX_PIXELS, ImageFile, read
from hotloop._io.images.writing import ENDINGS, QUALITY, check_fits, encode, format_of, write

__all__ = [
    "ENDINGS",
    "MAX_PIXELS",
    "QUALITY",
    "Header",
    "ImageFile",
    "Page",
    "check_fits",
    "encode",
    "format_of",
    "read",
    "write",
]

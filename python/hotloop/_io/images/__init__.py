"""PNG, JPEG and TIFF files.

Each format has a module. Its `headers`, `decode` and `metadata` read a slice of a file's pages, and
its `encode` makes a file's bytes.
"""

from hotloop._io.images.reading import ImageFile, read
from hotloop._io.images.writing import check_fits, encode, format_of, write

__all__ = ["ImageFile", "check_fits", "encode", "format_of", "read", "write"]

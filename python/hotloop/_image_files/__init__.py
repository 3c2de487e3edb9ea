"""PNG, JPEG and TIFF files. Each format's module has `header`, `decode` and `encode`."""

from hotloop._image_files.reading import MAX_PIXELS, ImageFile, read
from hotloop._image_files.writing import ENDINGS, encode, format_of, write

__all__ = ["ENDINGS", "MAX_PIXELS", "ImageFile", "encode", "format_of", "read", "write"]

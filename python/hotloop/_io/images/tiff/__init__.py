"""TIFF, by tifffile, which gives the samples as they are stored."""

from hotloop._io.images.tiff.reading import SIGNATURES, decode, headers, metadata
from hotloop._io.images.tiff.writing import encode

__all__ = ["SIGNATURES", "decode", "encode", "headers", "metadata"]

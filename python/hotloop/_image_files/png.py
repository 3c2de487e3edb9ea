"""PNG, by libpng: Pillow cuts 16-bit colour to 8 bits, and misses colour keys below 8 bits."""

import io
import struct
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from hotloop._image_files.appearance import orientation_of, upright
from hotloop._image_files.header import Header

SIGNATURES = (b"\x89PNG\r\n\x1a\n",)

_CHANNELS = {0: 1, 2: 3, 3: 3, 4: 2, 6: 4}  # by colour type
_LONGEST_SIDE = 1_000_000  # libpng's limit; Pillow takes longer strips of 8 bits


def _chunks(file: BinaryIO) -> dict[bytes, bytes]:
    """The chunks that describe the image. Walking to the last one proves that the file is whole."""
    found: dict[bytes, bytes] = {}
    file.seek(len(SIGNATURES[0]))
    while len(start := file.read(8)) == 8:
        length, name = struct.unpack(">I4s", start)
        if name == b"IEND":
            return found
        end = file.tell() + length + 4  # past the checksum
        if name in (b"IHDR", b"tRNS", b"acTL", b"eXIf"):
            found[name] = file.read(length)
        elif name in (b"IDAT", b"fcTL"):
            found[name] = b""  # only their order matters
        file.seek(end)
    raise ValueError("the file is truncated")


def _frames(chunks: dict[bytes, bytes]) -> int:
    """A still image that comes before the animation's first frame counts as one more."""
    if b"acTL" not in chunks or b"fcTL" not in chunks:
        return 1
    order = list(chunks)
    return int.from_bytes(chunks[b"acTL"][:4], "big") + (
        order.index(b"IDAT") < order.index(b"fcTL")
    )


def header(file: BinaryIO, page: int) -> Header:
    chunks = _chunks(file)
    width, height, bits, colour_type = struct.unpack_from(">IIBB", chunks[b"IHDR"])
    frames = _frames(chunks)
    channels = _CHANNELS[colour_type] + (b"tRNS" in chunks and colour_type < 4)
    found = Header(height, width, channels, 2 if bits == 16 else 1, frames, 0)
    copies = 1 if page == 0 else frames + 3  # a frame is drawn over those before it
    return found._replace(scratch_bytes=file.seek(0, io.SEEK_END) + copies * found.nbytes)


def decode(file: BinaryIO, page: int) -> NDArray[Any]:
    import imagecodecs
    from PIL.PngImagePlugin import PngImageFile

    found, exif = header(file, page), _chunks(file).get(b"eXIf")
    file.seek(0)
    notes = PngImageFile(file)
    if max(found.height, found.width) > _LONGEST_SIDE:
        _check_long_strip(found.sample_bytes)
        notes.seek(page)
        pixels = np.array(notes.convert(("L", "LA", "RGB", "RGBA")[found.channels - 1]))
    else:
        file.seek(0)
        data = file.read()
        pixels = imagecodecs.png_decode(data) if page == 0 else imagecodecs.apng_decode(data)[page]

    # With this key set, Pillow does not decode the pixels again in search of later notes.
    notes.info["exif"] = exif or _exif_in_text(notes.info)
    return upright(pixels, orientation_of(notes))


def _exif_in_text(info: dict[Any, Any]) -> bytes:
    """ImageMagick's form: three lines of heading, and then hexadecimal."""
    try:
        return bytes.fromhex("".join(info.get("Raw profile type exif", "").split("\n")[3:]))
    except ValueError:
        return b""


def encode(samples: NDArray[Any]) -> bytes:
    if max(samples.shape) <= _LONGEST_SIDE:
        import imagecodecs

        return bytes(imagecodecs.png_encode(samples))
    from PIL import Image

    _check_long_strip(samples.itemsize)
    encoded = io.BytesIO()
    Image.fromarray(samples).save(encoded, "PNG")
    return encoded.getvalue()


def _check_long_strip(sample_bytes: int) -> None:
    if sample_bytes > 1:
        raise ValueError(f"a 16-bit PNG's sides are limited to {_LONGEST_SIDE:,} pixels; use TIFF")

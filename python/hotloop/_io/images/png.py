"""PNG, by libpng: Pillow cuts 16-bit colour to 8 bits, and misses colour keys below 8 bits."""

import io
import struct
import zlib
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from hotloop._io.images import exif
from hotloop._io.images.appearance import upright
from hotloop._io.images.pages import Bands, Header, Metadata, Page, squeezed

if TYPE_CHECKING:
    from PIL import Image

SIGNATURES = (b"\x89PNG\r\n\x1a\n",)

_CHANNELS = {0: 1, 2: 3, 3: 3, 4: 2, 6: 4}  # by colour type
_LONGEST_SIDE = 1_000_000  # libpng's limit; Pillow takes longer strips of 8 bits
_COLOUR_CHUNKS = (b"gAMA", b"cHRM", b"sRGB", b"cICP")
_PIXEL_CHUNKS = (b"IDAT", b"fdAT")
_INCH = 0.0254  # metres
_HIGHEST_DPI = 2**31 * _INCH


def _chunks(file: BinaryIO, with_pixels: bool = False) -> Iterator[tuple[bytes, bytes]]:
    """Yields each chunk's name and body, and raises if the file ends before its last chunk."""
    size = file.seek(0, io.SEEK_END)
    file.seek(len(SIGNATURES[0]))
    while len(start := file.read(8)) == 8:
        length, name = struct.unpack(">I4s", start)
        if name == b"IEND":
            return
        if (end := file.tell() + length + 4) > size:  # past the checksum
            break
        yield name, file.read(length) if with_pixels or name not in _PIXEL_CHUNKS else b""
        file.seek(end)
    raise ValueError("the file is truncated")


def _delays(file: BinaryIO) -> list[bytes | None]:
    """Each page's frame delay. A still image, which may come before an animation, has None."""
    chunks = list(_chunks(file))
    names = [name for name, _ in chunks]
    delays = [body[20:24] for name, body in chunks if name == b"fcTL"]
    if b"acTL" not in names[: names.index(b"IDAT")] or not delays:
        return [None]
    return [None, *delays] if names.index(b"IDAT") < names.index(b"fcTL") else [*delays]


def headers(file: BinaryIO, chosen: slice) -> tuple[int, list[Header]]:
    chunks, frames = dict(_chunks(file)), len(_delays(file))
    width, height, bits, colour_type = struct.unpack_from(">IIBB", chunks[b"IHDR"])
    bands = Bands.of_picture(_CHANNELS[colour_type] + (b"tRNS" in chunks and colour_type < 4))
    found = Header(height, width, bands, np.dtype(np.uint16 if bits == 16 else np.uint8))
    copies = 1 if _is_still(frames, chosen) else frames + 3  # each is drawn over those before it
    found = found._replace(scratch_bytes=file.seek(0, io.SEEK_END) + copies * found.nbytes)
    return frames, ([found] * frames)[chosen]


def _is_still(frames: int, chosen: slice) -> bool:
    return range(frames)[chosen] == range(1)


def _opened(file: BinaryIO) -> "Image.Image":
    from PIL.PngImagePlugin import PngImageFile

    block = dict(_chunks(file)).get(b"eXIf")
    file.seek(0)
    image = PngImageFile(file)
    # With this key set, Pillow does not decode the pixels in search of a later EXIF chunk.
    image.info["exif"] = block or _exif_in_text(image.info)
    return image


def _exif_in_text(info: dict[Any, Any]) -> bytes:
    """Reads EXIF from ImageMagick's text chunk: three lines of heading, and then hexadecimal."""
    try:
        return bytes.fromhex("".join(info.get("Raw profile type exif", "").split("\n")[3:]))
    except ValueError:
        return b""


def decode(file: BinaryIO, chosen: slice) -> list[NDArray[Any]]:
    import imagecodecs

    count, (found, *_) = headers(file, chosen)
    image = _opened(file)
    orientation, frames = exif.orientation_of(image), []
    file.seek(0)
    if max(found.height, found.width) > _LONGEST_SIDE:
        _check_long_strip(found.dtype.itemsize)
        mode = ("L", "LA", "RGB", "RGBA")[found.bands.total - 1]
        for index in range(count)[chosen]:
            image.seek(index)
            frames.append(np.array(image.convert(mode)))
    elif _is_still(count, chosen):
        frames = [imagecodecs.png_decode(file.read())]
    else:
        frames = list(imagecodecs.apng_decode(file.read())[chosen])
    return [upright(frame, orientation) for frame in frames]


def metadata(file: BinaryIO, chosen: slice) -> list[Metadata]:
    chunks, delays, image = dict(_chunks(file)), _delays(file), _opened(file)
    # The file counts whole pixels per metre, so 300 dpi comes back as 299.9994.
    dpi = [round(it) if abs(it - round(it)) < _INCH else it for it in image.info.get("dpi", (0, 0))]
    found = Metadata(
        image.info.get("icc_profile"),
        exif.entries_of(image),
        exif.dpi_of(dpi[0], dpi[1], 2),
        png_chunks={name: chunks[name] for name in _COLOUR_CHUNKS if name in chunks},
        plays=int.from_bytes(chunks[b"acTL"][4:], "big") if len(delays) > 1 else None,
    )
    found = exif.turned_upright(found, exif.orientation_of(image))
    return [found._replace(delay=delay) for delay in delays[chosen]]


def encode(pages: Sequence[Page]) -> bytes:
    """The pixels' chunks come from libpng, and the others from Pillow."""
    chunks, number = list[tuple[bytes, bytes]](), 0
    for index, page in enumerate(pages):
        header, *rest = _chunks(io.BytesIO(_encode_pixels(squeezed(page.pixels))), True)
        if index == 0:
            chunks += [header, *_metadata_chunks(page)]
        if index == 0 and len(pages) > 1:
            frames = sum(each.metadata.delay is not None for each in pages)
            chunks.append((b"acTL", struct.pack(">II", frames, page.metadata.plays)))
        if len(pages) > 1 and page.metadata.delay:  # each frame replaces the whole picture
            control = struct.pack(">I8s8x4s2x", number, header[1][:8], page.metadata.delay)
            chunks.append((b"fcTL", control))
            number += 1
        for body in (body for name, body in rest if name == b"IDAT"):
            chunks.append((b"fdAT", struct.pack(">I", number) + body) if index else (b"IDAT", body))
            number += index > 0
    encoded = io.BytesIO()
    encoded.write(SIGNATURES[0])
    for name, body in (*chunks, (b"IEND", b"")):
        checksum = zlib.crc32(body, zlib.crc32(name))
        encoded.writelines(
            [struct.pack(">I4s", len(body), name), body, struct.pack(">I", checksum)]
        )
    return encoded.getvalue()


def _metadata_chunks(page: Page) -> list[tuple[bytes, bytes]]:
    from PIL import Image

    dpi, carrier = page.metadata.dpi, io.BytesIO()
    Image.new("L", (1, 1)).save(
        carrier,
        "PNG",
        icc_profile=page.profile,
        exif=exif.block(page.metadata.exif),
        dpi=dpi if dpi and max(dpi) < _HIGHEST_DPI else None,
    )
    chunks = dict(page.metadata.png_chunks) | dict(_chunks(carrier))
    unwanted = (b"IHDR", b"IDAT", b"sRGB" if page.profile else b"")
    return [(name, body) for name, body in chunks.items() if name not in unwanted]


def _encode_pixels(samples: NDArray[Any]) -> bytes:
    if max(samples.shape) <= _LONGEST_SIDE:
        import imagecodecs

        return bytes(imagecodecs.png_encode(np.ascontiguousarray(samples)))
    from PIL import Image

    _check_long_strip(samples.itemsize)
    encoded = io.BytesIO()
    Image.fromarray(samples).save(encoded, "PNG")
    return encoded.getvalue()


def _check_long_strip(sample_bytes: int) -> None:
    if sample_bytes > 1:
        raise ValueError(f"a 16-bit PNG's sides are limited to {_LONGEST_SIDE:,} pixels; use TIFF")

"""The descriptions of ImageJ and OME stacks, and the size of a microscope's pixels."""

import contextlib
import html
import re
from collections.abc import Sequence
from typing import Any

from hotloop._io.images import exif
from hotloop._io.images.pages import Page, Stack

_MICRONS = ("um", "\u00b5m", "\u03bcm", "\\u00b5m", "micron", "microns")
_CENTIMETRES = {"nm": 1e-7, "mm": 0.1, "cm": 1.0, "m": 100.0, "inch": 2.54, "\u00e5": 1e-8}
_CENTIMETRES |= dict.fromkeys(_MICRONS, 1e-4)
_FILE_REFERENCE = re.compile(rb"<(?:\w+:)?UUID\b[^>]*>([^<]*)</(?:\w+:)?UUID>")
_OWN_REFERENCE = re.compile(rb'\sUUID="[^"]*"')
_IMAGEJ_AXES = re.compile(rb"^(images|channels|slices|frames|hyperstack|mode|loop)=.*\n?", re.M)


def stack_of(tiff: Any, text: bytes, planes: int) -> Stack:
    if not tiff.is_ome:
        return Stack(
            "imagej", text, planes if tiff.imagej_metadata.get("images", 1) == planes else 0
        )
    # OME-XML names the files that hold its planes, so a copy would lead back to the original.
    is_alone = len(set(_FILE_REFERENCE.findall(text))) <= 1 and b"BinaryOnly" not in text
    text = _OWN_REFERENCE.sub(b"", _FILE_REFERENCE.sub(b"", text))
    return Stack("ome", text, planes if is_alone and planes == len(tiff.pages) else 0)


def description(stack: Stack, pages: Sequence[Page], is_unchanged: bool) -> bytes | None:
    """The description to write with `pages`. For part of a stack, it keeps only the pixel size."""
    if stack.pages == len(pages) and (is_unchanged or stack.kind == "imagej"):
        return stack.text
    if stack.kind == "imagej":
        return _IMAGEJ_AXES.sub(b"", stack.text)
    if stack.kind != "ome":
        return None
    import tifffile

    xml, sizes = tifffile.OmeXml(), _physical_sizes(stack.text)
    for page in pages:
        height, width, bands = shape = page.pixels.shape
        stored = (1, 1, 1, height, width, bands)
        axes = "YXS" if bands > 1 else "YX"
        xml.addimage(page.pixels.dtype, shape[: len(axes)], stored, axes=axes, **sizes)
    return str(xml.tostring(declaration=True)).encode()


def _physical_sizes(xml: bytes) -> dict[str, str]:
    """The PhysicalSize attributes of the first image in OME-XML."""
    element = re.search(r"<(?:\w+:)?Pixels\b[^>]*>", xml.decode(errors="replace"))
    found = re.findall(r'(PhysicalSize[XYZ](?:Unit)?)="([^"]*)"', element[0] if element else "")
    return {name: html.unescape(value) for name, value in found}


def dpi_of(tiff: Any, stack: Stack | None) -> tuple[float, float] | None:
    """The resolution that the microscope's own metadata gives."""
    with contextlib.suppress(Exception):  # it is absent, or in a unit that is not a length
        if stack and stack.kind == "ome":
            sizes = _physical_sizes(stack.text)
            x, y = (
                float(sizes[name]) * _CENTIMETRES[sizes.get(f"{name}Unit", "um").lower()]
                for name in ("PhysicalSizeX", "PhysicalSizeY")
            )
        elif tiff.is_lsm:
            x, y = (tiff.lsm_metadata[f"VoxelSize{axis}"] * _CENTIMETRES["m"] for axis in "XY")
        elif tiff.is_stk:
            unit = _CENTIMETRES[tiff.stk_metadata["CalibrationUnits"].lower()]
            x, y = (tiff.stk_metadata[f"{axis}Calibration"] * unit for axis in "XY")
        else:
            unit = _CENTIMETRES[tiff.imagej_metadata["unit"].lower()]
            counts = map(tiff.pages.first.tags.valueof, (exif.X_RESOLUTION, exif.Y_RESOLUTION))
            x, y = (unit * units / pixels for pixels, units in counts)
        return exif.dpi_of(1 / x, 1 / y, 3)
    return None

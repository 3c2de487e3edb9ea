"""Finds arrays that share memory at different addresses, as two mappings of one file do.

The core knows an overlap by its addresses, and so misses these.
"""

import dataclasses
import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from hotloop._core import Operand

# Up to here, copying the result takes less time than reading the process's mappings.
_MOST_COPIED_ELEMENTS = 1 << 18
# A line of /proc/self/maps that has an inode, as all files and shared memory do.
_MAPPING = re.compile(rb"^(\w+)-(\w+) ...(.) (\w+) (\S+ [1-9]\d*)", re.MULTILINE)


@dataclasses.dataclass(frozen=True)
class _Extent:
    """The part of an array that lies in one mapping."""

    file: bytes  # the device and inode
    begin: int  # offsets in the file
    end: int
    shift: int  # from an address to its offset
    is_shared: bool  # whether writes reach the file


def _lender_of(array: Any) -> object | None:
    """The object whose memory a host array borrows, or None if it has allocated its own."""
    while (base := getattr(array, "base", None)) is not None:
        array = base
    if isinstance(array, np.ndarray):
        return None if array.flags.owndata else array
    if hasattr(array, "untyped_storage"):
        storage = array.untyped_storage()
        return None if storage.resizable() and not storage.is_shared() else storage
    lender: object = array
    return lender


def find_hidden_overlap(out: Operand, inputs: Sequence[Operand]) -> list[int] | None:
    """Which inputs are `out` itself in another mapping, or None if the result needs a buffer.

    The core can be told of the former, so arithmetic in place on a file larger than memory takes no
    copy.
    """
    lender = _lender_of(out.source)
    others = (_lender_of(it.source) for it in inputs if it.may_be_mapped)
    if lender is None or all(other is None or other is lender for other in others):
        return []
    if math.prod(out.shape) <= _MOST_COPIED_ELEMENTS:
        return None
    try:
        with open("/proc/self/maps", "rb") as listing:
            mappings = _MAPPING.findall(listing.read())
    except OSError:
        return None
    written = [extent for extent in _extents(out, mappings) if extent.is_shared]
    aliases = []
    for index, operand in enumerate(inputs):
        read = _extents(operand, mappings) if written and operand.may_be_mapped else []
        if any(_is_alias(ours, theirs) for ours in written for theirs in read):
            if not read[0].is_shared or _layout(operand, read) != _layout(out, written):
                return None
            aliases.append(index)
    return aliases


def _extents(operand: Operand, mappings: Sequence[tuple[bytes, ...]]) -> list[_Extent]:
    begin, end = operand.span
    found = []
    for first, last, sharing, offset, file in mappings:
        start, stop = int(first, 16), int(last, 16)
        if start < end and begin < stop:
            shift = int(offset, 16) - start
            part = max(begin, start) + shift, min(end, stop) + shift
            found.append(_Extent(file, *part, shift, sharing == b"s"))
    return found


def _is_alias(one: _Extent, other: _Extent) -> bool:
    meet = one.file == other.file and one.begin < other.end and other.begin < one.end
    return meet and one.shift != other.shift


def _layout(operand: Operand, extents: Sequence[_Extent]) -> tuple[Any, ...]:
    places = [(extent.file, extent.begin, extent.end) for extent in extents]
    return places, operand.dtype, operand.shape, operand.strides

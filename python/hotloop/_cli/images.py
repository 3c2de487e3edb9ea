"""The commands that take and make images."""

import argparse
import contextlib
import math
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import hotloop as hl
from hotloop._cli import combining, filtering, kernels, outputs, volumes
from hotloop._cli.jobs import Commands, add_job, progress
from hotloop._cli.pipeline import Pipeline, in_background
from hotloop._io.images.pages import Page
from hotloop._io.images.reading import MAX_PIXELS, ImageFile
from hotloop._io.images.writing import EXTENSIONS, QUALITY
from hotloop._ops import filters
from hotloop._runtime import memory

# Options whose value may begin with a minus, and yet not be a number.
SIGNED_OPTIONS = ("--kernel", "--offset")

_RESULT_COPIES = 3  # a result, and then either its widened inputs or the encoder's buffers


@contextlib.contextmanager
def _quiet_codecs() -> Iterator[None]:
    """Pillow warns of flaws that do not affect the pixels, such as a bad EXIF block."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


@_quiet_codecs()
def _filter(arguments: argparse.Namespace) -> int:
    kernel = kernels.parse(arguments.kernel, arguments.normalize, 3 if arguments.volume else 2)

    def cost(file: ImageFile) -> int:
        each = [filtering.work_bytes(header, kernel) for header in file.headers]
        work = file.nbytes + sum(each) if arguments.volume else max(each)
        return file.peak_bytes(max(work, file.nbytes))  # the encoded file comes last

    def transform(pages: list[Page]) -> list[Page]:
        if arguments.volume:
            return volumes.filter_volumes(
                pages, kernel, mode=arguments.mode, device=arguments.device
            )
        for i, page in enumerate(pages):  # in place, so that a stack is held only once
            pages[i] = filtering.filter_page(
                page, kernel, mode=arguments.mode, device=arguments.device
            )
        return pages

    return _run(arguments, "filter", _plan(arguments, []), cost, transform)


@_quiet_codecs()
def _combine(operation: Callable[..., Page], option: str, arguments: argparse.Namespace) -> int:
    """Combines the first image, which is decoded once, with each of the others."""
    name, targets = operation.__name__, _plan(arguments, [arguments.first])
    shared = _open(arguments, arguments.first)
    memory.require(shared.peak_bytes(), arguments.first)
    with progress(name, None):
        firsts = in_background(shared.decode).result()

    def cost(file: ImageFile) -> int:
        both = shared.headers + file.headers
        has_alpha = any(each.bands.alpha for each in both)
        bands = max(max(each.bands.total, each.bands.colours + has_alpha) for each in both)
        pixels = max(each.pixels for each in file.headers)
        page = pixels * bands * max(each.dtype.itemsize for each in both)
        pages = max(len(shared.headers), len(file.headers))
        return file.peak_bytes(_RESULT_COPIES * pages * page)

    combine = partial(operation, device=arguments.device, **{option: getattr(arguments, option)})
    return _run(arguments, name, targets, cost, partial(combining.page_by_page, combine, firsts))


def _plan(arguments: argparse.Namespace, shared: list[str]) -> dict[str, Path]:
    targets = outputs.plan(shared, arguments.inputs, arguments.output, arguments.format)
    extensions = {path.suffix.lower() for path in targets.values()}
    if arguments.quality and not extensions & {".jpg", ".jpeg"}:
        raise ValueError("--quality is for JPEG, but no result is one")
    hl.explain(hl.add, [0], [0], device=arguments.device)  # reports a wrong device just once
    if not arguments.overwrite:
        outputs.confirm_replacing(targets.values())
    return targets


def _open(arguments: argparse.Namespace, path: str) -> ImageFile:
    return ImageFile(path, arguments.page, arguments.max_pixels, ("--page ", "--max-pixels "))


def _run(
    arguments: argparse.Namespace,
    name: str,
    targets: dict[str, Path],
    cost: Callable[[ImageFile], int],
    transform: Callable[[list[Page]], list[Page]],
) -> int:
    quality = arguments.quality or QUALITY
    pipeline = Pipeline(partial(_open, arguments), cost, transform, quality, arguments.strip)
    failures = pipeline.run(name, targets)
    if failures and len(targets) > 1:
        print(f"hotloop: {failures} of {len(targets)} images failed", file=sys.stderr)
    return 1 if failures else 0


def _amount(text: str) -> float:
    with contextlib.suppress(ValueError):
        amount = float(text[:-1]) / 100 if text.endswith("%") else float(text)
        if 0 <= amount <= 1:
            return amount
    raise argparse.ArgumentTypeError(f"must be from 0 to 1, such as 0.25 or 25%, but is {text!r}")


def _offset(text: str) -> tuple[int, int]:
    if match := re.fullmatch(r"[(\[ ]*([-+]?\d{1,9}) *[, ] *([-+]?\d{1,9})[)\] ]*", text):
        return int(match[1]), int(match[2])
    raise argparse.ArgumentTypeError(f"must be whole ROW,COL, such as 10,-20, but is {text!r}")


def _quality(text: str) -> int:
    if re.fullmatch(r"[1-9][0-9]?|100", text):
        return int(text)
    raise argparse.ArgumentTypeError(f"must be a whole number from 1 to 100, but is {text!r}")


def _pixel_limit(text: str) -> int:
    with contextlib.suppress(ValueError):
        if 1 <= (limit := float(text.replace(",", ""))) < math.inf:
            return int(limit)
    raise argparse.ArgumentTypeError(f"must be a count, such as 4e9, but is {text!r}")


def _add_image_job(
    commands: Commands, name: str, summary: str, *images: str
) -> argparse.ArgumentParser:
    command = add_job(commands, name, summary)
    if len(images) == 2:
        command.add_argument("first", metavar=images[0], help="a PNG, JPEG or TIFF image")
    command.add_argument("inputs", nargs="+", metavar=images[-1], help="one image, or many")
    command.add_argument("output", metavar="OUT", help="an image, or a folder for many")
    command.add_argument(
        "--format",
        type=lambda text: text.lower().lstrip("."),
        choices=EXTENSIONS,
        help="the file extension of the results in a folder (default: each input's)",
    )
    command.add_argument(
        "--page", type=int, metavar="N", help="take only this page, from 0, of a stack"
    )
    command.add_argument(
        "--max-pixels",
        type=_pixel_limit,
        default=MAX_PIXELS,
        metavar="N",
        help=f"refuse larger images (default: {MAX_PIXELS:,})",
    )
    command.add_argument("--overwrite", action="store_true", help="replace results that exist")
    command.add_argument(
        "--strip", action="store_true", help="drop the profile, EXIF and all other metadata"
    )
    command.add_argument(
        "--quality", type=_quality, metavar="Q", help=f"JPEG's, 1 to 100 (default: {QUALITY})"
    )
    return command


def add_commands(commands: Commands) -> None:
    command = _add_image_job(commands, "filter", "blur, sharpen or find edges in images", "IN")
    command.add_argument("--kernel", required=True, metavar="K", help=kernels.FORMS)
    command.add_argument("--normalize", action="store_true", help="scale the weights to sum to 1")
    command.add_argument("--mode", default="reflect", choices=filters.BORDERS, help="the border")
    command.add_argument("--volume", action="store_true", help="filter a stack in 3-D")
    command.set_defaults(run=_filter)

    command = _add_image_job(commands, "add", "add two images, saturating", "A", "B")
    command.add_argument(
        "--alpha", default="add", choices=hl.image._ALPHA_RULES, help="the result's alpha"
    )
    command.set_defaults(run=partial(_combine, combining.add, "alpha"))

    command = _add_image_job(commands, "blend", "mix two images", "A", "B")
    command.add_argument(
        "--amount", type=_amount, default=0.5, metavar="T", help="0 is A, 1 is B (default: 0.5)"
    )
    command.set_defaults(run=partial(_combine, combining.blend, "amount"))

    command = _add_image_job(commands, "composite", "lay one image over another", "TOP", "BOTTOM")
    command.add_argument(
        "--offset",
        type=_offset,
        default=(0, 0),
        metavar="ROW,COL",
        help="where on BOTTOM the top left pixel of TOP goes (default: 0,0)",
    )
    command.set_defaults(run=partial(_combine, combining.composite, "offset"))

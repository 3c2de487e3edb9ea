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
from typing import Any

import hotloop as hl
from hotloop import _filters, _memory
from hotloop._cli import kernels, outputs
from hotloop._cli.jobs import Commands, add_job, progress
from hotloop._cli.pipeline import Pipeline, in_background
from hotloop._cli.transparency import BLUR_BYTES, filter_image
from hotloop._image_files import ENDINGS, MAX_PIXELS, ImageFile
from hotloop._image_files.appearance import has_alpha

# Options whose value may begin with a minus, and yet not be a number.
SIGNED_OPTIONS = ("--kernel", "--offset")

_RESULT_COPIES = 3  # a result, and then either its widened inputs or the encoder's buffers
_WIDEST_IN_ONE_TRIP = 64  # a wider filter may pass through an image of floats


def _filter(arguments: argparse.Namespace) -> int:
    kernel = kernels.parse(arguments.kernel, arguments.normalize)

    def cost(file: ImageFile) -> int:
        header = file.header
        floats = 4 * header.channels if kernel.side > _WIDEST_IN_ONE_TRIP else 0
        if kernel.blur_gain is not None and header.has_alpha:
            floats = BLUR_BYTES
        return header.peak_bytes(header.nbytes + max(header.nbytes, floats * header.pixels))

    transform = partial(filter_image, kernel=kernel, mode=arguments.mode, device=arguments.device)
    with _quiet_codecs():
        targets = _plan(arguments, [])
        return _run(Pipeline(partial(_open, arguments), cost, transform), "filter", targets)


def _add(arguments: argparse.Namespace) -> int:
    return _combine(arguments, "add", partial(hl.image.add, alpha=arguments.alpha))


def _blend(arguments: argparse.Namespace) -> int:
    return _combine(arguments, "blend", partial(hl.image.blend, t=arguments.amount))


def _composite(arguments: argparse.Namespace) -> int:
    def over(top: Any, bottom: Any, device: object) -> Any:
        result = hl.image.composite(top, bottom, offset=arguments.offset, device=device)
        # Over an opaque bottom, alpha says nothing, and would keep the result out of a JPEG.
        return result[:, :, :-1] if has_alpha(result) and not has_alpha(bottom) else result

    return _combine(arguments, "composite", over)


def _combine(arguments: argparse.Namespace, name: str, operation: Callable[..., Any]) -> int:
    """Applies `operation` to the first image, which is decoded once, and each of the others."""
    with _quiet_codecs():
        targets = _plan(arguments, [arguments.first])
        shared = _open(arguments, arguments.first)
        _memory.require(shared.header.peak_bytes(), arguments.first)
        with progress(name, None):
            first = in_background(shared.decode).result()

        def cost(file: ImageFile) -> int:
            both = (shared.header, file.header)
            colours = 3 if any(each.channels > 2 for each in both) else 1
            channels = colours + any(each.has_alpha for each in both)
            result = file.header.pixels * channels * max(each.sample_bytes for each in both)
            return file.header.peak_bytes(_RESULT_COPIES * result)

        transform = partial(operation, first, device=arguments.device)
        return _run(Pipeline(partial(_open, arguments), cost, transform), name, targets)


def _plan(arguments: argparse.Namespace, shared: list[str]) -> dict[str, Path]:
    targets = outputs.plan(shared, arguments.inputs, arguments.output, arguments.format)
    hl.explain(hl.add, [0], [0], device=arguments.device)  # a wrong device is no file's fault
    return targets


def _open(arguments: argparse.Namespace, path: str) -> ImageFile:
    return ImageFile(path, arguments.page, arguments.max_pixels, ("--page ", "--max-pixels "))


def _run(pipeline: Pipeline, name: str, targets: dict[str, Path]) -> int:
    failures = pipeline.run(name, targets)
    if failures and len(targets) > 1:
        print(f"hotloop: {failures} of {len(targets)} images failed", file=sys.stderr)
    return 1 if failures else 0


@contextlib.contextmanager
def _quiet_codecs() -> Iterator[None]:
    """Pillow warns of flaws that do not affect the pixels, such as a bad EXIF block."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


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
        choices=ENDINGS,
        help="the ending of the results in a folder (default: each input's)",
    )
    command.add_argument(
        "--page", type=int, metavar="N", help="the page, from 0, of inputs that have several"
    )
    command.add_argument(
        "--max-pixels",
        type=_pixel_limit,
        default=MAX_PIXELS,
        metavar="N",
        help=f"refuse larger images (default: {MAX_PIXELS:,})",
    )
    return command


def add_commands(commands: Commands) -> None:
    command = _add_image_job(commands, "filter", "blur, sharpen or find edges in images", "IN")
    command.add_argument("--kernel", required=True, metavar="K", help=kernels.FORMS)
    command.add_argument("--normalize", action="store_true", help="scale the weights to sum to 1")
    command.add_argument("--mode", default="reflect", choices=_filters.BORDERS, help="the border")
    command.set_defaults(run=_filter)

    command = _add_image_job(commands, "add", "add two images, saturating", "A", "B")
    command.add_argument(
        "--alpha", default="add", choices=hl.image._ALPHA_RULES, help="the result's alpha"
    )
    command.set_defaults(run=_add)

    command = _add_image_job(commands, "blend", "mix two images", "A", "B")
    command.add_argument(
        "--amount", type=_amount, default=0.5, metavar="T", help="0 is A, 1 is B (default: 0.5)"
    )
    command.set_defaults(run=_blend)

    command = _add_image_job(commands, "composite", "lay one image over another", "TOP", "BOTTOM")
    command.add_argument(
        "--offset",
        type=_offset,
        default=(0, 0),
        metavar="ROW,COL",
        help="where on BOTTOM the top left pixel of TOP goes (default: 0,0)",
    )
    command.set_defaults(run=_composite)

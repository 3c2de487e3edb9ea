"""The commands that take and make images."""

import argparse

import numpy as np

import hotloop as hl
from hotloop import _filters, _image_files
from hotloop._cli.jobs import Commands, add_job

KERNELS = {
    "sharpen": [[0, -1, 0], [-1, 5, -1], [0, -1, 0]],
    "laplace": [[0, 1, 0], [1, -4, 1], [0, 1, 0]],
    "sobel-x": [[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]],
    "sobel-y": [[-1, -2, -1], [0, 0, 0], [1, 2, 1]],
}


def _filter(arguments: argparse.Namespace) -> int:
    _image_files.format_of(arguments.output)
    image = np.atleast_3d(hl.image.read(arguments.input))
    colours = np.s_[:, :, : 1 if image.shape[2] <= 2 else 3]
    result = image.copy()  # alpha stays as it is
    hl.correlate(
        image[colours],
        KERNELS[arguments.kernel],
        mode=arguments.mode,
        axes=(0, 1),
        out=result[colours],
        device=arguments.device,
    )
    hl.image.write(arguments.output, result)
    return 0


def _add(arguments: argparse.Namespace) -> int:
    _image_files.format_of(arguments.output)
    a, b = hl.image.read(arguments.a), hl.image.read(arguments.b)
    total = hl.image.add(a, b, alpha=arguments.alpha, device=arguments.device)
    hl.image.write(arguments.output, total)
    return 0


def add_commands(commands: Commands) -> None:
    command = add_job(commands, "filter", "filter the colours of a PNG or JPEG image")
    command.add_argument("input", metavar="IN")
    command.add_argument("output", metavar="OUT")
    command.add_argument("--kernel", required=True, choices=KERNELS)
    command.add_argument("--mode", default="reflect", choices=_filters.BORDERS, help="the border")
    command.set_defaults(run=_filter)

    command = add_job(commands, "add", "add two images, saturating")
    command.add_argument("a", metavar="A")
    command.add_argument("b", metavar="B")
    command.add_argument("output", metavar="OUT")
    command.add_argument("--alpha", default="add", choices=hl.image._ALPHA_RULES)
    command.set_defaults(run=_add)

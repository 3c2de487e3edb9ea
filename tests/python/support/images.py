"""Image files made byte by byte, with no codec; and ways to run the command line."""

import contextlib
import itertools
import os
import pty
import shlex
import struct
import subprocess
import sys
import zlib

import numpy as np
from PIL import Image

from hotloop._cli import main

GREY, RGB, PALETTE, GREY_ALPHA, RGBA = 0, 2, 3, 4, 6
# The first row, first column, row step and column step of each interlacing pass.
ADAM7 = [
    (0, 0, 8, 8),
    (0, 4, 8, 8),
    (4, 0, 8, 4),
    (0, 2, 4, 4),
    (2, 0, 4, 2),
    (0, 1, 2, 2),
    (1, 0, 2, 1),
]


def hotloop(command):
    return main(shlex.split(command))


def save(path, pixels):
    Image.fromarray(pixels).save(path)


def load(path):
    with Image.open(path) as file:
        return np.array(file, int)


def png_with(**chunks):
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(body)) + named + struct.pack(">I", zlib.crc32(named))
        for name, body in (chunks | {"IEND": b""}).items()
        for named in [name.encode() + body]
    )


def png_of(samples, colour_type, bits, interlaced=False, after=(), **chunks):
    """`chunks` come before the pixels, and those in `after` behind them."""
    samples = np.asarray(samples)
    passes = [samples[y::dy, x::dx] for y, x, dy, dx in (ADAM7 if interlaced else [(0, 0, 1, 1)])]
    rows = [row.reshape(-1, 1) for each in passes if each.size for row in each]
    raw = b"".join(b"\0" + np.packbits(row >> np.arange(bits)[::-1] & 1).tobytes() for row in rows)
    header = struct.pack(">IIBBBBB", *samples.shape[1::-1], bits, colour_type, 0, 0, interlaced)
    return png_with(IHDR=header, **chunks, IDAT=zlib.compress(raw), **dict(after))


def png_claiming(height, width):
    """An RGBA16 header with next to nothing behind it."""
    header = struct.pack(">IIBBBBB", width, height, 16, RGBA, 0, 0, 0)
    return png_with(IHDR=header, IDAT=zlib.compress(bytes(100)))


def grey_press_profile():
    """An ICC profile in which bare paper is white, black is black, and other inks are grey 119."""
    ramp = bytes(range(256))
    corners = itertools.product((0, 1), repeat=4)
    lab = b"".join(
        bytes([0 if inks[3] else 128 if any(inks) else 255, 128, 128]) for inks in corners
    )
    identity = np.eye(3) * 65536
    table = b"mft1" + bytes([0, 0, 0, 0, 4, 3, 2, 0]) + identity.astype(">i4").tobytes()
    table += 4 * ramp + lab + 3 * ramp
    header = struct.pack(">I4xI12s12x4s", 144 + len(table), 0x02100000, b"prtrCMYKLab ", b"acsp")
    header = header.ljust(68, b"\0") + struct.pack(">3I", 0xF6D6, 0x10000, 0xD32D)  # D50
    return header.ljust(128, b"\0") + struct.pack(">I4sII", 1, b"A2B0", 144, len(table)) + table


def child(prelude, command):
    """The command line of a process that runs `prelude`, and then hotloop."""
    script = f"import os, sys, time, hotloop._cli as cli\n{prelude}\nsys.exit(cli.main())"
    return [sys.executable, "-c", script, *command.split()]


def on_a_terminal(command, typed="", prelude=""):
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    shown = b""
    with subprocess.Popen(
        child(prelude, command), **streams, env=os.environ | {"TERM": "xterm"}
    ) as process:
        os.close(theirs)
        os.write(ours, typed.encode())
        with contextlib.suppress(OSError):  # how a terminal says that it has closed
            while more := os.read(ours, 4096):
                shown += more
    os.close(ours)
    return process.returncode, shown.decode()

"""Times every arithmetic operation on every dtype. Usage: sweep_arithmetic.py DEVICE [LAYOUT ...]

On a GPU a figure is the share of copy bandwidth, and on the CPU the speed-up over NumPy. A name
that ends in "!" saturates, which NumPy cannot, so it is compared with NumPy's wrapping operation.
A figure that ends in "*" is below its target in targets.toml.
"""

import functools
import math
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from judge import TARGETS

import hotloop as hl
from hotloop import _devices
from hotloop._bench import timing, work

DTYPES = [f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("u", "")]
DTYPES += ["float16", "float32", "float64"]
NAMES = [name + end for name in ("add", "subtract", "multiply", "absdiff") for end in ("", "!")]
NAMES += ["divide", "minimum", "maximum"]
# The first operand's width, and the second's shape from the first's.
LAYOUTS: dict[str, tuple[int, Callable[[int, int], tuple[int, ...]]]] = {
    "dense": (8192, lambda rows, width: (rows, width)),
    "row": (8192, lambda _, width: (width,)),
    "odd-row": (8191, lambda _, width: (width,)),
    "narrow-row": (3, lambda _, width: (width,)),
    "scalar": (8192, lambda *_: ()),
    "column": (8192, lambda rows, _: (rows, 1)),
    "narrow-column": (3, lambda rows, _: (rows, 1)),
}
GPU_BYTES, CPU_BYTES = 2**28, 2**26  # of the first operand
GPU_ROUNDS, CPU_ROUNDS = 5, 21


def values(shape: tuple[int, ...], dtype: str, seed: int) -> Any:
    block = work.noise((2**20 + 1,), dtype.replace("float16", "float32"), seed).astype(dtype)
    return np.resize(block, shape)


def seconds(call: Callable[[], Any], device: hl.Device) -> float:
    calls = 8 if device.is_gpu else 1
    start = time.perf_counter()
    for _ in range(calls):
        call()
    _devices.synchronize(device)
    return (time.perf_counter() - start) / calls


def figure(name: str, a: Any, b: Any, device: hl.Device, copy: timing.Contender) -> float:
    options = {"saturate": True} if name.endswith("!") else {}
    name = name.rstrip("!")
    ours = functools.partial(getattr(hl, name), a, b, device=device, **options)
    moved = sum(math.prod(it.shape) * np.dtype(it.dtype).itemsize for it in (a, b, ours()))
    peer, scale = copy.call, moved / (2 * GPU_BYTES)
    if not device.is_gpu:
        peer, scale = functools.partial(getattr(np, name, lambda x, y: abs(x - y)), a, b), 1
    rounds = GPU_ROUNDS if device.is_gpu else CPU_ROUNDS
    return scale * statistics.median(
        seconds(peer, device) / seconds(ours, device) for _ in range(rounds)
    )


def target_for(layout: str, device: hl.Device) -> float:
    targets = TARGETS["arithmetic_sweep"]
    has_target = layout in targets["layouts"] and device.kind in targets
    return float(targets[device.kind]["speed_up"]) if has_target else 0


def main(device_name: str, *layouts: str) -> None:
    device = _devices.find(device_name)
    copy = timing.copy_of(2 * GPU_BYTES, device)
    np.seterr(all="ignore")
    for layout in layouts or LAYOUTS:
        width, shape_of = LAYOUTS[layout]
        least = target_for(layout, device)
        print(f"\n{layout:<14}", *(f"{name:>9}" for name in NAMES))
        for dtype in DTYPES:
            rows = (GPU_BYTES if device.is_gpu else CPU_BYTES) // np.dtype(dtype).itemsize // width
            a, b = values((rows, width), dtype, 1), values(shape_of(rows, width), dtype, 2)
            if device.kind != "cpu":
                a, b = hl.asarray(a, device), hl.asarray(b, device)
            figures = [figure(name, a, b, device, copy) for name in NAMES]
            cells = [f"{it:8.2f}{'*' if it < least else ' '}" for it in figures]
            print(f"{dtype:<14}", *cells, flush=True)


if __name__ == "__main__":
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(LAYOUTS):
        sys.exit(f"{__doc__}\nThe layouts are {', '.join(LAYOUTS)}.")
    main(*sys.argv[1:])

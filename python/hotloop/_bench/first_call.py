"""The first filter call of a process, which loads or compiles its kernels."""

import json
import os
import subprocess
import sys
import tempfile
import time

import hotloop as hl
from hotloop._bench.filters import Filter
from hotloop._bench.timing import Record

_ROUNDS = 3  # each starts two processes


class FirstCall(Filter):
    """Both libraries start alike: imported, with CuPy's context made and the image in it."""

    def __init__(self) -> None:
        super().__init__((1024, 1024), 5)
        self.description += ", as the first call of a process"
        self.bytes_moved = 0


def records(device: hl.Device, with_cupy: bool, quick: bool) -> list[Record]:
    import cupy  # noqa: F401 (without it, the row is skipped)

    found = [Record(name, [], 0) for name in ["hotloop"] + ["CuPy"] * with_cupy]
    for round_number in range(1 if quick else _ROUNDS):
        for record in found[:: (-1) ** round_number]:
            seconds, record.error = _in_fresh_process(record.name, device)
            record.seconds.append(seconds)
    return found


def _in_fresh_process(library: str, device: hl.Device) -> tuple[float, float]:
    index = int(device.partition(":")[2])
    script = f"from {__name__} import report; report({library!r}, {index})"
    with tempfile.TemporaryDirectory() as empty:
        caches = {"CUPY_CACHE_DIR": empty, "CUDA_CACHE_PATH": empty}
        printed = subprocess.check_output([sys.executable, "-c", script], env=os.environ | caches)
    seconds, error = json.loads(printed.splitlines()[-1])
    return seconds, error


def report(library: str, index: int) -> None:
    """Prints the seconds that the library's first call takes, and its error."""
    import cupy
    from cupyx.scipy import ndimage

    work, card = FirstCall(), cupy.cuda.Device(index)
    card.use()
    image = cupy.asarray(work.a)
    correlate = hl.correlate if library == "hotloop" else ndimage.correlate
    weights = work.b if library == "hotloop" else cupy.asarray(work.b)
    card.synchronize()
    start = time.perf_counter()
    result = correlate(image, weights, mode=work.mode)
    card.synchronize()
    seconds = time.perf_counter() - start
    print(json.dumps([seconds, work.error(result.get())]))

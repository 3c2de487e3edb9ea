"""The first call of a process, which loads or compiles its kernels."""

import fnmatch
import json
import os
import subprocess
import sys
import tempfile
import time

import hotloop as hl
from hotloop._bench.filters import Filter
from hotloop._bench.timing import Record
from hotloop._bench.user_formulas import UserCdist
from hotloop._bench.work import Job

_ROUNDS = 3  # each starts two processes


class FirstCall(Filter):
    """Both libraries start alike: imported, with CuPy's context made and the image in it."""

    def __init__(self) -> None:
        super().__init__((1024, 1024), 5)
        self.description += ", as the first call of a process"
        self.bytes_moved = 0


class FirstFormula(UserCdist):
    def __init__(self) -> None:
        super().__init__("cityblock", 1024, 256)
        self.description += ", as the first call of a process"
        self.bytes_moved = 0


def records(
    work: FirstCall | FirstFormula, device: hl.Device, glob: str, quick: bool
) -> list[Record]:
    """`glob` chooses the peers."""
    import cupy  # noqa: F401 (without it, the row is skipped)

    peers = fnmatch.filter(["CuPy"] * isinstance(work, FirstCall), glob)
    found = [Record(name, [], 0) for name in ["hotloop", *peers]]
    for round_number in range(1 if quick else _ROUNDS):
        for record in found[:: (-1) ** round_number]:
            seconds, record.error = _in_fresh_process(type(work).__name__, record.name, device)
            record.seconds.append(seconds)
    return found


def _in_fresh_process(work: str, library: str, device: hl.Device) -> tuple[float, float]:
    index = int(device.partition(":")[2])
    script = f"from {__name__} import report, {work}; report({work}(), {library!r}, {index})"
    with tempfile.TemporaryDirectory() as empty:
        caches = dict.fromkeys(("CUPY_CACHE_DIR", "CUDA_CACHE_PATH", "HOTLOOP_CACHE_DIR"), empty)
        printed = subprocess.check_output([sys.executable, "-c", script], env=os.environ | caches)
    seconds, error = json.loads(printed.splitlines()[-1])
    return seconds, error


def report(work: FirstCall | FirstFormula, library: str, index: int) -> None:
    """Prints the seconds that the library's first call takes, and its error."""
    import cupy
    from cupyx.scipy import ndimage

    card = cupy.cuda.Device(index)
    card.use()
    a, b = cupy.asarray(work.a), cupy.asarray(work.b)
    if isinstance(work, FirstFormula):
        call = work.job(a, b)
    elif library == "hotloop":
        call = Job(hl.correlate, a, work.b, mode=work.mode)
    else:
        call = Job(ndimage.correlate, a, b, mode=work.mode)
    card.synchronize()
    start = time.perf_counter()
    result = call()
    card.synchronize()
    seconds = time.perf_counter() - start
    print(json.dumps([seconds, work.error(result.get())]))

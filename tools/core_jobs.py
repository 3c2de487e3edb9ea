"""Checks an installed hotloop against NumPy. Usage: core_jobs.py [DEVICE ...], or else on all."""

import ctypes
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

import hotloop as hl


def check(device: str) -> None:
    random = np.random.default_rng(0)
    image = random.random((150, 200), np.float32)
    for side in (3, 9, 41):
        weights = random.random((side, side))
        windows = sliding_window_view(np.pad(image, side // 2, "symmetric"), weights.shape)
        expected = np.einsum("yxij,ij->yx", windows, weights)
        assert_allclose(hl.correlate(image, weights, device=device), expected, rtol=1e-5)

    x, y = image[:70, np.newaxis].astype(np.float64), image.astype(np.float64)
    expected = (abs(x - y) / (x + y)).sum(axis=-1)
    assert_allclose(hl.cdist(image[:70], image, "canberra", device=device), expected, rtol=1e-5)

    a, b = random.integers(-(2**31), 2**31, (2, 10_001), np.int32)
    assert_array_equal(hl.add(a, b, device=device), a + b)

    top, bottom = random.integers(0, 256, (2, 90, 70, 4), np.uint8)
    expected = np.minimum(top.astype(int) + bottom, 255)
    assert_array_equal(hl.image.add(top, bottom, device=device), expected)


def check_files() -> None:
    """The package must also serve type checkers, and programs in C."""
    library = Path(hl.library_path())
    ctypes.CDLL(str(library))
    stub, header = Path(hl.__file__).with_name("_core.pyi"), Path(hl.include_dir(), "hotloop")
    for path in (library.with_name("libhotloop.so"), stub, header / "hotloop.h"):
        assert path.is_file(), f"{path} is missing"


def check_pkg_config() -> None:
    """A C program must find the library as it runs, with no help from the environment."""
    if not (shutil.which("cc") and shutil.which("pkg-config")):
        return print("The pkg-config file was not tried: that needs cc and pkg-config")
    described = Path(hl.library_path()).with_name("pkgconfig") / "hotloop.pc"
    flags = subprocess.check_output(["pkg-config", "--cflags", "--libs", described], text=True)
    source = b"#include <hotloop/hotloop.h>\nint main(void) { return hl_get_num_threads() < 1; }"
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "program")
        subprocess.run(["cc", "-xc", "-", "-o", program, *flags.split()], input=source, check=True)
        subprocess.run([program], env={}, check=True)


def main(*devices: str) -> None:
    print(f"hotloop {hl.__version__} in {Path(hl.__file__).parent}")
    check_files()
    check_pkg_config()
    for device in devices or hl.devices():
        check(device)
        print(f"{device}: the filters, Canberra, add and image.add are right")
    maps = Path("/proc/self/maps").read_text()
    print("Loaded:", *sorted(set(re.findall(r"/\S*/lib(?:hwy|cuda|OpenCL)\S*", maps))), sep="\n  ")


if __name__ == "__main__":
    main(*sys.argv[1:])

import os
import re
import shutil
import sys
from pathlib import Path

import pytest

import hotloop as hl
from support import output_of

EXAMPLES = Path(__file__).parents[3] / "examples"
PREFIX = Path(hl.include_dir()).parent  # the package's folder is a CMake install
FILTERED = "2 2 3 1 1\n1 4 3 4 1\n1 2 4 3 3\n1 2 3 4 1\n0 2 2 1 1\n"


def example(name, *arguments, **options):
    return output_of(sys.executable, EXAMPLES / name, *arguments, **options)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    output_of("cmake", "-S", EXAMPLES, "-B", folder, f"-DCMAKE_PREFIX_PATH={PREFIX}")
    output_of("cmake", "--build", folder)
    return folder


def test_c_with_find_package(built, device):
    assert output_of(built / "filter_c", device) == FILTERED


def test_a_formula_from_c(built, device):
    assert output_of(built / "formula_c", device) == "2 1 1\n"


def test_cpp_with_find_package(built, device):
    assert output_of(built / "distances_cpp", device) == "0\n0.5\n1\n"


@pytest.mark.skipif(not shutil.which("pkg-config"), reason="needs pkg-config")
def test_strict_c99_with_pkg_config(tmp_path):
    env = {"PKG_CONFIG_PATH": str(PREFIX / "lib" / "pkgconfig")}
    flags = output_of("pkg-config", "--cflags", "--libs", "hotloop", env=env).split()
    strict = ["-std=c99", "-pedantic", "-Wall", "-Werror"]
    output_of("cc", EXAMPLES / "filter.c", "-o", tmp_path / "filter", *strict, *flags)
    assert output_of(tmp_path / "filter", env={"LD_LIBRARY_PATH": ""}) == FILTERED


def test_ctypes(device):
    assert example("ctypes_add.py", env={"HOTLOOP_DEVICE": device}) == "[0 3 6] 29999997 True\n"


def test_lists_and_numpy():
    expected = "[11 22 33]\n1.5\n[[ 3.  7. 14. 12.]]\n[[[255   2   4 255]]]\n"
    assert example("lists_and_numpy.py") == expected


def test_resident(device):
    assert example("resident.py", device).startswith(f"total heat 1000 on {device}")


def test_digits_knn():
    right, _, total, *_ = example("digits_knn.py", "cpu").split()
    assert int(right) > 0.95 * int(total)


def test_near_duplicates():
    assert example("near_duplicates.py", "cpu") == "kept 5000 of 5500 rows, and 0 of the copies\n"


def test_torch(cuda_torch):
    assert example("torch_stream.py") == "cuda:0 [0, 1, 2]\n"


def test_cupy(cupy):
    assert example("cupy_stream.py") == "cupy 4.0 9.0\n"


@pytest.mark.alone
def test_dask_blurs_a_zarr_image_larger_than_its_workers():
    for name in ("distributed", "zarr"):
        pytest.importorskip(name)
    image, workers, each = map(int, re.findall(r"\d+", example("dask_zarr.py"))[:3])
    assert image > workers * each


def test_command_line(tmp_path):
    env = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    output_of("sh", EXAMPLES / "command_line.sh", "cpu", env=env, cwd=tmp_path)
    assert hl.image.read(tmp_path / "bright.png").shape == (800, 1200, 3)


def test_deconvolve():
    assert float(re.search(r"differ by (\S+)", example("deconvolve.py"))[1]) < 1e-4


@pytest.mark.slow
def test_coins_are_counted_alike_with_and_without_accel():
    pytest.importorskip("skimage")
    plain = example("count_coins.py", "1").splitlines()[1]
    assert plain.startswith("24 coins")
    sped_up = output_of(sys.executable, "-m", "hotloop.accel", EXAMPLES / "count_coins.py", "1")
    assert sped_up.splitlines()[1] == plain

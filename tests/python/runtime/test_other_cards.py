"""Cards that are slow, full, busy or limited, which mock_opencl.c makes out of PoCL's device."""

import contextlib
import ctypes
import io
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import hotloop as hl
from hotloop._cli import main
from support import in_fresh_process, output_of
from support.devices import present

H100, LAPTOP = "9 0 132 1980", "8 6 16 1500"
NOT_AVAILABLE, NO_MEMORY, OUT_OF_RESOURCES, BUILD_FAILURE = -2, -4, -5, -11


@pytest.fixture(scope="module")
def mocked(tmp_path_factory):
    """Calls a function in a process that has the mock, and more variables."""
    present("opencl")
    if all(it.is_gpu for it in hl.devices() if it.kind == "opencl"):
        pytest.skip("the mock needs PoCL")
    if not Path("/usr/include/CL/cl.h").exists():
        pytest.skip("the mock needs OpenCL's headers")
    folder = tmp_path_factory.mktemp("mock")
    real = folder / "libRealOpenCL.so"
    output_of("cc", "-shared", "-xc", os.devnull, "-o", real)
    # The functions that the mock lacks are found in the library that it depends on.
    link = f"-L{folder}", "-Wl,--no-as-needed,-soname,libOpenCL.so.1", "-lRealOpenCL"
    source = Path(__file__).with_name("mock_opencl.c")
    output_of("cc", "-shared", "-fPIC", source, "-o", folder / "libOpenCL.so.1", *link)
    real.unlink()
    real.symlink_to(re.search(r"/\S*/libOpenCL\.so\S*", Path("/proc/self/maps").read_text())[0])
    base = {"LD_LIBRARY_PATH": str(folder), "CUDA_VISIBLE_DEVICES": "", "HOTLOOP_NUM_THREADS": "2"}
    return lambda function, *arguments, **env: in_fresh_process(
        function, *arguments, env=base | env
    )


def counter(name):
    return ctypes.c_long.in_dll(ctypes.CDLL("libOpenCL.so.1"), name)


def fail(function, status, after=0):
    counter("calls").value = counter("failures").value = 0
    os.environ["MOCK_FAIL"] = f"{function} {status} {after}"


def is_for_gpu(operation, *arguments):
    return hl.explain(operation, *arguments).device.is_gpu


def ones(shape, dtype=np.float32):
    return np.broadcast_to(dtype(1), shape)


def jobs_that_outlive_their_card():
    random = np.random.default_rng(0)
    x, image = random.random((700, 200), np.float32), random.random((1500, 1500), np.float32)
    weights = random.random((25, 25))
    jobs = {
        "correlate": lambda **it: [hl.correlate(image, weights, method="direct", **it)],
        "paired": lambda **it: [hl.paired_distances(x[:300, None], x, "canberra", **it)],
        "cdist": lambda **it: [hl.cdist(x, x, "canberra", **it)],
        "pdist": lambda **it: [hl.pdist(x, "canberra", **it)],
        "knn": lambda **it: hl.knn(x, x, 3, "canberra", exclude_self=True, **it),
        "radius": lambda **it: hl.radius_neighbors(x, x, 70, "canberra", **it),
        "Index": lambda **it: hl.Index(x, "canberra", **it).knn(x, 3),
    }
    outlived = []
    for name, job in jobs.items():
        expected = job(device="cpu")
        # The CPU has to read an index's rows back.
        for function in ("clEnqueueNDRangeKernel", "clEnqueueReadBuffer")[: 2 - (name == "Index")]:
            fail(function, NO_MEMORY)
            with pytest.raises(MemoryError, match="OpenCL could not"):
                job(device="opencl")
            fail(function, NO_MEMORY)
            results = job()
            if counter("failures").value and all(map(np.array_equal, results, expected)):
                outlived.append(name)
    return outlived


def test_the_cpu_takes_over_from_an_automatic_card_that_fills_up(mocked):
    names = ["correlate", "paired", "cdist", "pdist", "knn", "radius"]
    assert mocked(jobs_that_outlive_their_card, MOCK_CARD=H100) == [*np.repeat(names, 2), "Index"]


def filter_in_place_as_the_card_fails(side, reads):
    image = np.random.default_rng(0).random((side, side), np.float32)
    weights = np.ones((15, 15)) + np.eye(15)
    expected = hl.correlate(image, weights, method="direct", device="cpu")
    hl.correlate(image[:20, :20], weights, method="direct", device="opencl")
    fail("clEnqueueReadBuffer", OUT_OF_RESOURCES, reads)
    hl.correlate(image, weights, method="direct", out=image)
    assert_array_equal(image, expected)
    return counter("failures").value, is_for_gpu(hl.cdist, ones((30_000, 4096)), ones((9000, 4096)))


@pytest.mark.parametrize(("side", "reads"), [(1000, 0), (4000, 4)])
def test_a_card_that_breaks_midway_spoils_no_input_and_is_then_passed_over(mocked, side, reads):
    assert mocked(filter_in_place_as_the_card_fails, side, reads, MOCK_CARD=H100) == [1, False]


def meet_a_busy_card():
    fail("clCreateContext", NOT_AVAILABLE)
    rows = ones((30_000, 4096))
    assert is_for_gpu(hl.cdist, rows, rows, "canberra")
    index = hl.Index(ones((100_000, 256)), "canberra")
    plan = hl.explain(hl.cdist, rows, rows, "canberra")
    assert (index.device, plan.device, counter("failures").value) == ("cpu", "cpu", 1)
    assert "hotloop devices" in plan.reason
    with pytest.raises(hl.DeviceError, match="could not start the device"):
        hl.add([1], [2], device="opencl")
    with contextlib.redirect_stdout(io.StringIO()) as listing:
        main(["devices"])
    return listing.getvalue()


def test_a_card_that_will_not_start_is_passed_over_unless_it_is_named(mocked):
    listing = mocked(meet_a_busy_card, MOCK_CARD=H100)
    assert re.search("opencl:0 .* not usable now: .*start the device: CL_DEVICE_NOT_AV", listing)


def choices_of_a_card():
    """For each dtype: whether it gets a job before and after compiling, its slices, its method."""
    hl.set_num_threads(16)
    hl.asarray([0], "opencl")
    found = []
    for dtype in (np.float32, np.float64):
        x = ones((2048, 2048), dtype)
        before = is_for_gpu(hl.cdist, x, x, "canberra")
        counter("launches").value = 0
        hl.cdist(x, x, "canberra", device="opencl")
        plan = hl.explain(hl.correlate, ones((4096, 4096), dtype), np.eye(63), device="opencl")
        after = is_for_gpu(hl.cdist, x, x, "canberra")
        found.append((before, after, counter("launches").value, plan.method))
    return found


def test_a_card_that_is_slow_at_float64_gets_less_of_it_and_in_smaller_slices(mocked):
    server, laptop = (mocked(choices_of_a_card, MOCK_CARD=it) for it in (H100, LAPTOP))
    assert [it[:2] for it in server] == [[False, True], [False, True]]
    assert [it[:2] for it in laptop] == [[False, True], [False, False]]
    assert laptop[1][2] > 4 * laptop[0][2] >= 4 * server[0][2]
    assert {it[3] for it in server + laptop} == {"fft"}


def work_within_opencl_s_least_limits():
    random = np.random.default_rng(0)
    image = random.random((60, 50))
    for weights in (random.random((3, 3)), random.random((9, 9))):
        result = hl.correlate(image, weights, method="direct", device="opencl")
        assert_allclose(result, ndimage.correlate(image, weights), rtol=1e-12)
    # Cosine takes a normalised copy of these 20 MB of bytes, in float64.
    data = random.integers(1, 256, (40_000, 512), np.uint8)
    for search in (
        lambda *it: hl.knn(it[0], data, 1, "cosine", device="opencl"),
        lambda *it: hl.Index(data, "cosine", device="opencl").knn(it[0], 1),
    ):
        assert search(data[[7, -1]])[1].tolist() == [[7], [39_999]]
    with pytest.raises(MemoryError, match="one array may have 33554432"):
        hl.asarray(ones(2**24), "opencl")
    return counter("most_argument_bytes").value


def test_opencl_s_limits_on_arguments_and_buffers_are_kept(mocked):
    assert 0 < mocked(work_within_opencl_s_least_limits, MOCK_LARGEST=str(2**25)) <= 1024


def compilations_of_an_add():
    assert hl.add([1, 2], [3, 4], device="opencl").tolist() == [4, 6]
    return counter("compilations").value


def test_programs_are_kept_on_disk_and_a_bad_cache_costs_only_time(mocked, tmp_path):
    def compilations(folder=tmp_path, compiler="1"):
        return mocked(compilations_of_an_add, HOTLOOP_CACHE_DIR=str(folder), MOCK_COMPILER=compiler)

    assert [compilations(), compilations()] == [1, 0]
    (entry,) = (tmp_path / "kernels").iterdir()
    assert entry.parent.stat().st_mode & 0o077 == 0
    whole = entry.read_bytes()
    entry.write_bytes(whole[:-100] + bytes([whole[-100] ^ 1]) + whole[-99:])
    assert [compilations(), compilations(), compilations(compiler="2")] == [1, 0, 1]
    assert compilations(entry / "not a folder") == 1
    entry.parent.chmod(0o777)
    assert compilations() == 1


def drivers_of_a_child():
    hl.devices()
    return subprocess.check_output(["printenv", "OCL_ICD_FILENAMES"], text=True).strip()


def test_child_processes_keep_the_whole_list_of_drivers(mocked):
    assert mocked(drivers_of_a_child, OCL_ICD_FILENAMES="one.so:two.so") == "one.so:two.so"


def add_after_a_spoiled_build():
    fail("clBuildProgram", BUILD_FAILURE)
    return hl.add([1], [2], device="opencl").tolist(), counter("failures").value


def test_a_build_that_a_signal_spoils_is_made_again(mocked):
    assert mocked(add_after_a_spoiled_build, MOCK_ONCE="1") == [[3], 1]

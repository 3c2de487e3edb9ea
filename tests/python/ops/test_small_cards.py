"""The paths for GPUs with little shared memory, which HOTLOOP_SHARED_KB makes any GPU take."""

import numpy as np
import pytest
from scipy import signal
from scipy.spatial.distance import cdist

import hotloop as hl
from support import assert_within, in_fresh_process, python_output
from support.devices import skip_on_pocl

LEAST_KB = {"cuda": "64", "opencl": "32"}


def filters_and_distances(device):
    rng = np.random.default_rng(0)
    for dtype, bound in ((np.float32, 1e-5), (np.float64, 1e-13)):
        image = rng.uniform(-1, 1, (500, 600)).astype(dtype)
        for side, method in ((9, "direct"), (45, "separable"), (31, "fft"), (100, "fft")):
            weights = np.outer(rng.normal(size=side), rng.normal(size=side))
            result = hl.correlate(image, weights, extent="valid", method=method, device=device)
            expected = signal.correlate(image.astype(float), weights, "valid", method="fft")
            assert_within(result, expected, bound * np.abs(weights).sum())
        expected = cdist(image[:150], image, "cityblock")
        nearest, _ = hl.knn(image[:150], image, 9, "cityblock", device=device)
        assert_within(nearest, np.sort(expected)[:, :9], 10 * bound * expected.max())
    return True


def test_the_least_shared_memory_gives_right_results(accelerator, monkeypatch):
    monkeypatch.setenv("HOTLOOP_SHARED_KB", LEAST_KB[accelerator])
    assert in_fresh_process(filters_and_distances, accelerator)


def test_less_shared_memory_cuts_a_filter_differently(accelerator):
    """Or else the test above would prove nothing. Other tiles round differently."""
    skip_on_pocl(accelerator)
    script = f"""
        import zlib, numpy as np, hotloop as hl
        image = np.random.default_rng(0).random((2000, 2000), np.float32)
        weights = np.random.default_rng(1).random((31, 31))
        print(zlib.crc32(hl.correlate(image, weights, method="fft", device="{accelerator}")))
    """
    device = hl.asarray([0], accelerator).device
    if device.is_gpu and "H100" not in device.model:
        pytest.skip("the card may have no more than the least")
    least = python_output(script, env={"HOTLOOP_SHARED_KB": LEAST_KB[accelerator]})
    assert least != python_output(script, env={"HOTLOOP_SHARED_KB": ""})


def test_a_bad_amount_of_shared_memory_is_refused_by_name(accelerator):
    script = f"""
        import hotloop as hl
        try:
            hl.add([1], [2], device="{accelerator}")
        except ValueError as error:
            print(error)
    """
    assert "HOTLOOP_SHARED_KB is '64K'" in python_output(script, env={"HOTLOOP_SHARED_KB": "64K"})

"""What tracing refuses, and what is compiled and cached."""

import inspect
import math
import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import stats

import hotloop as hl

ROWS = np.arange(12.0).reshape(3, 4)
REFUSED = {
    "np.where": lambda u, v: u.sum() if u[0] > v[0] else v.sum(),
    "np.maximum": lambda u, v: max(u[0], v[0]),
    "np.sqrt": lambda u, v: math.sqrt(np.sum(u * v)),
    "np.median": lambda u, v: np.median(u - v),
    "where=mask": lambda u, v: np.sum(u[v > 0]),
    "NumPy's": lambda u, v: stats.wasserstein_distance(u, v),
    "reduce it": lambda u, v: u - v,
    "returns None": lambda u, v: None,
}


@pytest.mark.parametrize("advice", REFUSED)
def test_an_error_shows_the_line_and_what_to_write(advice):
    function = REFUSED[advice]
    with pytest.raises(TypeError, match=r"^cdist: the formula ") as caught:
        hl.cdist(ROWS, ROWS, function)
    assert advice in str(caught.value).splitlines()[0]
    assert f'"{__file__}", line {function.__code__.co_firstlineno}' in str(caught.value)
    assert inspect.getsource(function).strip() in str(caught.value)


@pytest.mark.parametrize(
    "function", [lambda a: a - a.mean(), lambda a: a[1:] - a[:-1], np.transpose, lambda a: a.sum(0)]
)
def test_map_refuses_what_mixes_pixels(function):
    with pytest.raises(TypeError, match="map computes each pixel by itself"):
        hl.map(function, ROWS)


def test_the_function_s_own_errors_are_kept():
    with pytest.raises(IndexError):
        hl.cdist(ROWS, ROWS, lambda u, v: u[4])
    with pytest.raises(ValueError, match="broadcast"):
        hl.cdist(ROWS, ROWS, lambda u, v: np.sum(u * np.ones(5)))
    with pytest.raises(TypeError, match="takes no w"):
        hl.cdist(ROWS, ROWS, lambda u, v: u @ v, w=np.ones(4))


def test_huge_formulas_are_refused():
    def endless(a):
        while True:
            a = a * a

    with pytest.raises(TypeError, match="more than 8192 operations"):
        hl.map(endless, ROWS)
    with pytest.raises(ValueError, match="4096 pixels"):
        hl.stencil(np.sum, ROWS, 65)


def test_a_changed_capture_is_never_stale(device):
    scale, shift = 2.0, np.zeros(4)

    def function(a):
        return a * scale + shift

    assert_array_equal(hl.map(function, ROWS, device=device), 2 * ROWS)
    scale, shift[:] = 3.0, 1
    assert_array_equal(hl.map(function, ROWS, device=device), 3 * ROWS + 1)


def test_dropped_kernels_are_made_again():
    for power in [*range(1, 300), 1]:

        def function(a, power=power):
            return sum([a] * power)

        assert hl.map(function, np.ones(1, np.int32)) == power


SCRIPT = """
import sys, numpy as np, hotloop as hl
for number in map(float, sys.argv[2:]):
    def a_telling_name(a):
        return a * number + 1
    assert hl.map(a_telling_name, np.ones(5, "f4"), device=sys.argv[1]).tolist() == [number + 1] * 5
"""


@pytest.mark.slow
def test_kernels_are_kept_on_disk_and_a_bad_cache_costs_only_time(accelerator, tmp_path):
    if not hl.asarray([0], accelerator).device.is_gpu:
        pytest.skip("PoCL keeps its own cache")

    def run(cache, *numbers):
        environment = os.environ | {"HOTLOOP_CACHE_DIR": str(cache)}
        subprocess.run(
            [sys.executable, "-c", SCRIPT, accelerator, *numbers], env=environment, check=True
        )
        return {it: it.read_bytes() for it in cache.glob("kernels/*")}

    first = run(tmp_path, "2")
    assert first
    assert not any(b"a_telling_name" in it for it in first.values())
    assert run(tmp_path, "3", "4.5") == first
    for path, content in first.items():
        path.write_bytes(content[:-100] + bytes(100))
    assert run(tmp_path, "2").keys() == first.keys()
    (tmp_path / "file").touch()
    assert run(tmp_path / "file" / "cache", "2") == {}

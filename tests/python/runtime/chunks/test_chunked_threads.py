"""Calls that go through a device in chunks, among threads, interrupts and errors."""

import concurrent.futures

import pytest
from numpy.testing import assert_array_equal

import hotloop as hl
from support import python_output
from support.chunks import VARIABLE, array_of, assert_usable, pixels


def inexact_jobs(x, device):
    return [
        hl.correlate(x, x[:12, :15], method="fft", device=device),
        hl.gaussian_filter(x, 1, device=device),
        hl.cdist(x[:300], x[:90], "seuclidean", device=device),
        *hl.knn(x[:9], x, 5, "canberra", device=device),
    ]


def test_the_bits_are_the_same_each_time_and_for_any_thread_count(accelerator, limit, rng):
    limit("1M")
    x = pixels(rng, 801, 907)
    expected = inexact_jobs(x, accelerator)
    try:
        for count in (0, 1, 5):
            hl.set_num_threads(count)
            for result, wanted in zip(inexact_jobs(x, accelerator), expected, strict=True):
                assert_array_equal(result, wanted)
    finally:
        hl.set_num_threads(0)


def test_many_threads_at_once_get_the_bits_that_each_gets_alone(accelerator, limit, rng):
    limit("1M")
    inputs = pixels(rng, 4, 801, 907)
    with concurrent.futures.ThreadPoolExecutor(len(inputs)) as pool:
        together = list(pool.map(lambda x: inexact_jobs(x, accelerator), inputs))
    for x, results in zip(inputs, together, strict=True):
        for result, wanted in zip(results, inexact_jobs(x, accelerator), strict=True):
            assert_array_equal(result, wanted)


def test_ctrl_c_stops_a_call_part_way_and_the_next_one_works(accelerator):
    script = f"""
        import os, signal, threading, time, numpy as np, hotloop as hl
        x, out = np.ones((4096, 2048), np.float32), np.zeros((4096, 4096), np.float32)

        def interrupt():
            while not out.any():
                time.sleep(0.01)
            os.kill(os.getpid(), signal.SIGINT)

        threading.Thread(target=interrupt, daemon=True).start()
        try:
            hl.cdist(x, -x, "cityblock", out=out, device="{accelerator}")
        except KeyboardInterrupt:
            written = np.count_nonzero(out)
            good = hl.cdist(x[:99], -x[:99], "cityblock", device="{accelerator}")
            print(written < out.size, (good == 4096).all(), np.count_nonzero(out) == written)
            print(hl.asarray(x[:30], "{accelerator}").shape)  # nearly the whole limit
    """
    assert python_output(script, env={VARIABLE: "256K"}) == "True True True\n(30, 2048)\n"


def test_an_error_after_reading_every_row_leaves_the_whole_limit(small, rng):
    x = pixels(rng, 5003, 16)
    x[:, 3] = 1
    with pytest.raises(ValueError, match=r"\bVI\b"):
        hl.cdist(x, x[:9], "mahalanobis", device=small)
    assert array_of(60_000, small).size == 60_000
    assert_usable(small)

"""Inputs and checks for the tests of calls that go through a device in chunks."""

import numpy as np
from numpy.testing import assert_array_equal

import hotloop as hl

VARIABLE = "HOTLOOP_DEVICE_MEMORY"
# OpenCL compiles a program for each size of filter, so most tests share this one.
WEIGHTS = np.random.default_rng(0).normal(size=(4, 5))


def pixels(rng, *shape):
    """All near 1 in magnitude, so that every footprint has about the same error bound."""
    return (rng.uniform(0.9, 1, shape) * rng.choice([-1, 1], shape)).astype(np.float32)


def assert_usable(device):
    x = np.arange(100_000, dtype=np.float32)
    assert_array_equal(hl.add(x, x, device=device), 2 * x)


def array_of(count, device):
    """Of `count` bytes."""
    return hl.asarray(np.broadcast_to(np.uint8(1), count), device)

"""What a test does when its device is missing."""

import os

import pytest

import hotloop as hl


def skip_or_fail(kind, reason):
    if kind in os.environ.get("HOTLOOP_REQUIRE", "").replace(" ", "").split(","):
        pytest.fail(f"HOTLOOP_REQUIRE names {kind}, but: {reason}")
    pytest.skip(reason)


def present(kind):
    try:
        hl.asarray([0], kind)
    except hl.DeviceError as error:
        skip_or_fail(kind, str(error))
    return kind


def skip_on_pocl(device, when=True):
    """For a case whose kernels no other test needs: PoCL takes tens of seconds to compile them."""
    if when and device == "opencl" and not hl.asarray([0], device).device.is_gpu:
        pytest.skip("slow to compile for a CPU; it runs on OpenCL GPUs")

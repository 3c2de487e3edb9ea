"""HOTLOOP_DEVICE_MEMORY bounds what arrays and calls take on a device."""

import numpy as np
import pytest

import hotloop as hl
from support.chunks import VARIABLE, array_of, assert_usable, pixels


def out_of_memory():
    return pytest.raises(MemoryError, match=VARIABLE)


@pytest.mark.parametrize(
    "text", ["1048576", "1024K", "1024kb", "1024KiB", "1M", "1m", "1MB", "1mib", "0.0009765625G"]
)
def test_units_are_powers_of_1024_in_any_case(accelerator, limit, text):
    limit(text)
    assert array_of(1_040_000, accelerator).size == 1_040_000
    with out_of_memory():
        array_of(2**20 + 1, accelerator)


@pytest.mark.parametrize("text", ["lots", "-1", "M", "1T", "1MM", "1Mi B", "50%", "nan", "infG"])
def test_a_limit_that_is_no_size_is_named(accelerator, limit, text):
    limit(text)
    with pytest.raises(ValueError, match=VARIABLE):
        assert_usable(accelerator)
    limit("1GiB")
    assert_usable(accelerator)


def test_the_cpu_ignores_the_limit(limit):
    limit("1K")
    row = np.ones(2**18, np.float32)
    assert hl.paired_distances(hl.asarray(row, "cpu"), -row).to_numpy() == 1024


def test_live_arrays_share_the_limit_until_they_are_freed(accelerator, limit):
    limit("1M")
    held = array_of(600_000, accelerator)
    with out_of_memory():
        array_of(600_000, accelerator)
    with out_of_memory():
        hl.correlate(held, [1], dtype=np.uint8)
    assert_usable(accelerator)
    del held
    for _ in range(5):
        assert array_of(600_000, accelerator).to_numpy().all()


def test_live_arrays_leave_less_memory_for_a_call(accelerator, limit):
    limit("4M")
    row = np.ones(2**16, np.float32)
    held = array_of(4 * 2**20 - row.nbytes, accelerator)
    with out_of_memory():
        hl.paired_distances(row, -row, device=accelerator)
    del held
    assert hl.paired_distances(row, -row, device=accelerator) == 512


def test_the_limit_is_read_at_every_call(accelerator, limit):
    held = array_of(600_000, accelerator)
    limit("64K")
    with out_of_memory():
        assert_usable(accelerator)
    limit("1M")
    assert_usable(accelerator)
    assert held.to_numpy().all()


@pytest.mark.parametrize(
    "call",
    [
        lambda x, **where: hl.paired_distances(x, x[::-1], **where),
        lambda x, **where: hl.cdist(x, x, **where),
        hl.pdist,
        lambda x, **where: hl.knn(x, x, 1, **where),
        lambda x, **where: hl.correlate(x.reshape(512, -1), x.reshape(512, -1), **where),
    ],
    ids=["paired", "cdist", "pdist", "knn", "filter"],
)
def test_a_row_or_filter_past_the_limit_is_a_memory_error(small, rng, call):
    with out_of_memory():
        call(pixels(rng, 2, 2**17), device=small)
    assert_usable(small)


def test_a_result_larger_than_the_card_is_a_memory_error(cuda):
    x = hl.asarray(np.ones((2**20, 1), np.float32), cuda)
    with pytest.raises(MemoryError):
        hl.cdist(x, x)  # 4 TiB
    assert (hl.add(x, x).to_numpy() == 2).all()
    assert_usable(cuda)

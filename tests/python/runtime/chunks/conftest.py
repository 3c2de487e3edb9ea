"""Fixtures that limit the memory of a device."""

import functools
import gc

import pytest

from support.chunks import VARIABLE


@pytest.fixture(scope="module", autouse=True)
def _no_arrays_left_over():
    gc.collect()  # other tests' dead arrays would count against the limit


@pytest.fixture
def limit(monkeypatch):
    return functools.partial(monkeypatch.setenv, VARIABLE)


@pytest.fixture
def small(accelerator, limit):
    """A device with 64 KiB."""
    limit("64K")
    return accelerator

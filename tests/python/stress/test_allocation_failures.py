"""When memory runs out, a call is right or raises MemoryError, and the next one works."""

import contextlib
import functools
import resource
import signal
from pathlib import Path

import numpy as np
import pytest

import hotloop as hl
from support import in_fresh_process
from support.distances import is_slow
from support.processes import JOBS, every_job, status_of_fork

KB, MB, GB = 2**10, 2**20, 2**30
ALL_RAN, SOME_REFUSED, WRONG = range(3)


def attempt_every_job(x, device):
    results = [None] * len(JOBS)
    for index, job in enumerate(JOBS):
        with contextlib.suppress(MemoryError):
            results[index] = np.asarray(job(x, device))
    return results


def verdict(while_short, afterwards, expected):
    pairs = zip(while_short + afterwards, expected * 2, strict=True)
    if not all(result is None or np.array_equal(result, wanted) for result, wanted in pairs):
        return WRONG
    return SOME_REFUSED if any(it is None for it in while_short) else ALL_RAN


@contextlib.contextmanager
def address_space_for(budget):
    signal.alarm(60)  # ends a process that hangs
    limits = resource.getrlimit(resource.RLIMIT_AS)
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + budget, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, limits)


def verdicts_with_little_address_space(budgets):
    """Each is from a forked child, which has yet to start its threads."""
    x = np.random.default_rng(0).random((500, 600), np.float32)
    hl.set_num_threads(1)
    expected = every_job(x, "cpu")
    hl.set_num_threads(4)

    def child(budget):
        with address_space_for(budget):
            while_short = attempt_every_job(x, "cpu")
        return verdict(while_short, every_job(x, "cpu"), expected)

    return [status_of_fork(functools.partial(child, budget)) for budget in budgets]


def test_the_cpu_survives_any_limit_on_its_address_space():
    """The limits leave memory for no result, for results but no thread, and for some threads."""
    budgets = [0, 100 * KB, *range(MB, 40 * MB, 1500 * KB), 100 * MB, GB]
    found = dict(
        zip(budgets, in_fresh_process(verdicts_with_little_address_space, budgets), strict=True)
    )
    assert set(found.values()) == {ALL_RAN, SOME_REFUSED}, found
    assert (found[0], found[GB]) == (SOME_REFUSED, ALL_RAN)


def verdicts_with_memory_for_a_stack():
    """And for a few pages more, which a new thread's own variables need."""
    x, weights = np.ones((1500, 1500), np.float32), np.eye(9)
    stack = resource.getrlimit(resource.RLIMIT_STACK)[0]
    stack = 2 * MB if stack == resource.RLIM_INFINITY else stack
    hl.set_num_threads(1)
    out = hl.correlate(x, weights, device="cpu")
    hl.set_num_threads(2)

    def child(pages):
        out[...] = 0
        try:
            with address_space_for(stack + pages * resource.getpagesize()):
                hl.correlate(x, weights, out=out, device="cpu")
        except MemoryError:
            return SOME_REFUSED
        return ALL_RAN if (out == 9).all() else WRONG

    return [status_of_fork(functools.partial(child, pages)) for pages in range(16)]


def test_a_thread_with_memory_for_only_its_stack_does_not_end_the_process():
    assert set(in_fresh_process(verdicts_with_memory_for_a_stack)) <= {ALL_RAN, SOME_REFUSED}


def verdicts_on_a_full_gpu(device):
    """Fills it with ever smaller arrays. Gives nothing if the driver hands out more than it has."""
    x = np.random.default_rng(0).random((3000, 1000), np.float32)
    resident, row = hl.asarray(x, device), hl.asarray(np.ones(MB, np.uint8), device)
    expected = [every_job(it, device) for it in (x, resident)]
    columns = [hl.asarray(np.ones((count, 1), np.uint8), device) for count in (1024, 32, 1)]
    held, budget = [], resident.device.memory + GB
    for column in columns:
        with contextlib.suppress(MemoryError):
            while budget > 0:
                held.append(hl.add(column, row))
                budget -= held[-1].size
    if budget <= 0:
        return None
    while_full = [attempt_every_job(it, device) for it in (x, resident)]
    held.clear()
    afterwards = [every_job(it, device) for it in (x, resident)]
    # Host arrays may go in smaller chunks on a full device, which changes their last bits.
    for index, (result, wanted) in enumerate(zip(while_full[0], expected[0], strict=True)):
        if result is not None and np.allclose(result, wanted, rtol=2e-5, atol=0):
            while_full[0][index] = wanted
    return list(map(verdict, while_full, afterwards, expected))


@pytest.mark.alone
@pytest.mark.large
def test_a_full_gpu_refuses_calls_and_works_again_once_memory_is_free(accelerator):
    if is_slow(accelerator):
        pytest.skip("this device's memory is the host's")
    found = in_fresh_process(verdicts_on_a_full_gpu, accelerator)
    if found is None:
        pytest.skip("the driver moves buffers to the host, and so never runs out")
    of_host_arrays, of_resident_arrays = found
    assert of_host_arrays != WRONG
    assert of_resident_arrays == SOME_REFUSED

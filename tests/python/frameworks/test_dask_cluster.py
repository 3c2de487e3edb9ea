"""hotloop.dask on two worker processes."""

import ctypes
import functools
import os
import signal
import time
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
from dask.utils import key_split
from distributed import Client, Event, LocalCluster, secede

import hotloop as hl
import hotloop.dask as hd
from support import MODES, assert_filtered, assert_within
from support.distance_reference import (
    assert_distances,
    assert_in_bounds,
    default_parameters,
    reference,
)

RNG = np.random.default_rng(3)
TABLE, QUERIES, WEIGHTS = (RNG.normal(size=it) for it in [(3600, 8), (10, 8), (4, 5)])
CHUNKS = (600, 8)


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    ) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    """With both workers up, and holding nothing from another test."""
    with Client(cluster) as client:
        client.wait_for_workers(2, timeout=60)
        wait_until(lambda: not tasks_of(client))
        yield client


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


def tasks_of(client):
    """Each task's state, and the workers that hold its result."""

    def survey(dask_scheduler):
        return [
            (key, task.state, [worker.address for worker in task.who_has or ()])
            for key, task in dask_scheduler.tasks.items()
        ]

    return client.run_on_scheduler(survey)


def filtered(table, mode="wrap"):
    result = hd.correlate(table, WEIGHTS, mode=mode)
    return result, lambda found: assert_filtered(found, TABLE, WEIGHTS, mode=mode)


def blurred(table):
    expected = hl.gaussian_filter(TABLE, 3, device="cpu")
    bound = 1e-13 * np.abs(TABLE).max()
    return hd.gaussian_filter(table, 3), lambda found: assert_within(found, expected, bound)


def paired(table):
    result = hd.paired_distances(table, QUERIES[0], "canberra")
    return result, lambda found: assert_distances(found, TABLE, QUERIES[0], "canberra")


def matrix(table):
    VI = default_parameters("mahalanobis", TABLE, QUERIES)
    result = hd.cdist(table, da.from_array(QUERIES, 6), "mahalanobis")
    return result, lambda it: assert_distances(it, TABLE[:, None], QUERIES, "mahalanobis", **VI)


def nearest(table):
    def verify(found):
        distances = reference(QUERIES[:, None], TABLE, "cityblock")
        assert_in_bounds(found[0], np.sort(distances)[:, :700], "cityblock")
        np.testing.assert_array_equal(found[1], np.argsort(distances)[:, :700])

    return da.stack(hd.knn(da.from_array(QUERIES, 6), table, 700, "cityblock")), verify


@pytest.mark.parametrize("job", [blurred, paired, matrix, nearest])
def test_a_cluster_gives_the_single_machine_s_result(client, job):
    result, verify = job(da.from_array(TABLE, (600, 3)))
    verify(client.compute(result).result())


@pytest.mark.parametrize("mode", MODES)
def test_halos_cross_between_workers(client, mode):
    result, verify = filtered(da.from_array(TABLE, (1200, 3)), mode)
    verify(client.compute(result).result())


def name_device(name):
    os.environ["HOTLOOP_DEVICE"] = name


def has_started(kind):
    if kind == "opencl":
        return "libOpenCL" in Path("/proc/self/maps").read_text()
    # Dask loads CUDA's driver by itself where it finds one, but makes no context.
    flags, is_active = ctypes.c_uint(), ctypes.c_int()
    driver = ctypes.CDLL("libcuda.so.1")
    driver.cuDevicePrimaryCtxGetState(0, ctypes.byref(flags), ctypes.byref(is_active))
    return bool(is_active.value)


def test_each_worker_uses_its_own_device(client, accelerator):
    client.restart()  # with no device started
    first, second = client.nthreads()
    client.run(name_device, "cpu", workers=[first])
    client.run(name_device, accelerator, workers=[second])
    try:
        assert client.run(has_started, accelerator) == {first: False, second: False}
        for worker, job in [(first, blurred), (second, filtered)]:
            result, verify = job(da.from_array(TABLE, CHUNKS))
            verify(client.compute(result, workers=[worker]).result())
        assert client.run(has_started, accelerator) == {first: False, second: True}
    finally:
        client.run(name_device, "")


def test_a_missing_device_is_the_worker_s_error(client):
    result = hd.cdist(da.from_array(QUERIES, 6), QUERIES, device="cuda:99")
    with pytest.raises(hl.DeviceError, match=r"^cdist: "):
        client.compute(result).result()


def hold_the_last(gate, block, block_id=None):
    if block_id[0] == len(TABLE) // CHUNKS[0] - 1:
        secede()  # frees the worker's thread for the other blocks
        Event(f"{gate}-reached").set()
        Event(gate).wait(timeout=120)
    return block


@pytest.mark.parametrize(
    ("job", "step"), [(filtered, "correlate"), (matrix, "moments"), (nearest, "knn")]
)
def test_the_result_is_right_when_a_worker_is_killed_part_way(client, job, step):
    """One chunk is held back, and a worker dies with the only copy of a finished step."""

    def finished_steps():
        tasks = tasks_of(client)
        is_stalled = sum(state in ("processing", "queued") for _, state, _ in tasks) == 1
        held = [(key, who) for key, _, who in tasks if len(who) == 1 and step in key_split(key)]
        return is_stalled and held

    hold = functools.partial(hold_the_last, step)
    result, verify = job(da.from_array(TABLE, CHUNKS).map_blocks(hold, meta=TABLE, name="held"))
    future = client.compute(result)
    try:
        Event(f"{step}-reached").wait(timeout=60)
        lost, (victim,) = wait_until(finished_steps)[0]
        os.kill(client.run(os.getpid)[victim], signal.SIGKILL)
        wait_until(lambda: victim not in client.nthreads())
        assert not future.done()
        wait_until(lambda: any(key == lost and who for key, _, who in tasks_of(client)))
    finally:
        Event(step).set()
    verify(future.result())

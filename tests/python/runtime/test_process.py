"""Devices, threads, fork and signals."""

import concurrent.futures
import importlib.metadata
import re
import signal
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import hotloop as hl
from support import in_fresh_process, python_output
from support.processes import JOBS, every_job, status_of_fork


def test_the_thread_count_changes_no_bit(rng):
    x = rng.normal(size=(700, 900)).astype(np.float32)
    expected = every_job(x, "cpu")
    try:
        for count in (1, 3, 16):
            hl.set_num_threads(count)
            assert hl.get_num_threads() == count
            for result, wanted in zip(every_job(x, "cpu"), expected, strict=True):
                assert_array_equal(result, wanted)
    finally:
        hl.set_num_threads(0)


def test_eight_threads_may_call_at_once(device, rng):
    inputs = list(rng.normal(size=(8, 400, 300)).astype(np.float32))
    inputs[::2] = [hl.asarray(x, device) for x in inputs[::2]]
    all_ready = threading.Barrier(8, timeout=300)

    def call_together(x, first):
        """Each thread starts with another job, so that unlike calls meet too."""
        all_ready.wait()
        order = np.roll(np.arange(len(JOBS)), first).tolist() * 3
        return [(job, np.asarray(JOBS[job](x, device))) for job in order]

    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        together = list(pool.map(call_together, inputs, range(8)))
    for x, results in zip(inputs, together, strict=True):
        expected = every_job(x, device)
        for job, result in results:
            assert_array_equal(result, expected[job])


def test_a_long_chain_of_small_uploads_finishes(accelerator):
    total = hl.asarray(np.zeros(1000), accelerator)
    for step in range(1, 3001):
        total = hl.add(total, np.ones(1000))
        if step % 3 == 0:
            assert total.to_numpy()[-1] == step


def test_a_forked_child_has_the_cpu_and_is_told_of_the_rest(device):
    script = f"""
        import os, numpy as np, hotloop as hl
        hl.set_num_threads(4)
        x = np.ones(10**7, np.int32)
        hl.add(x, x, device="cpu")
        hl.add([1], [1], device="{device}")
        if os.fork() == 0:
            print(hl.add(x, x).sum(), flush=True)
            try:
                hl.add([1], [1], device="{device}")
            except hl.DeviceError as error:
                print(error, flush=True)
            os._exit(0)
        os.wait()
    """
    lines = python_output(script).splitlines()
    assert lines[0] == "20000000"
    assert len(lines) == 1 if device == "cpu" else "start workers with 'spawn'" in lines[1]


def fork_among_calls(forks):
    """The exit status of each child, which repeats its parent's jobs."""
    hl.set_num_threads(4)
    x = np.random.default_rng(0).random((400, 300), np.float32)
    expected, is_done = every_job(x, "cpu"), threading.Event()

    def is_right():
        return all(map(np.array_equal, every_job(hl.asarray(x, "cpu"), "cpu"), expected))

    def keep_calling():
        while not is_done.is_set():
            assert is_right()

    def child():
        signal.alarm(60)  # ends one that hangs
        return int(not is_right())

    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        callers = [pool.submit(keep_calling) for _ in range(3)]
        statuses = [status_of_fork(child) for _ in range(forks)]
        is_done.set()
        for caller in callers:
            caller.result()
    return statuses


def test_a_child_forked_while_other_threads_are_in_calls_has_the_cpu():
    assert in_fresh_process(fork_among_calls, 30) == [0] * 30


@pytest.mark.alone
@pytest.mark.parametrize(
    ("arrays", "call"),
    [
        (
            "x, x[:n // 8, :n // 8], zeros(n)",
            "hl.correlate(a, b, method='direct', out=out, device=d)",
        ),
        ("x.repeat(4, 0), x.repeat(4, 0) + 1, zeros(4 * n)", "hl.cdist(a, b, out=out, device=d)"),
        ("x.repeat(4, 0), x.repeat(16, 0), zeros(1)", "hl.knn(a, b, 5, device=d)"),
        (
            "x.repeat(2, 0).repeat(2, 1), x[:n // 40, :n // 40] > 0.5, zeros(2 * n)",
            "hl.median_filter(a, footprint=b, out=out, device=d)",
        ),
    ],
    ids=["filter", "cdist", "knn", "median"],
)
def test_ctrl_c_stops_a_long_call_within_a_second(device, arrays, call):
    """Zeros left in `out` show that the call did not just finish. knn would take seconds.

    A small call builds most kernels. OpenCL may build more for the large one, and its compiler
    cannot be stopped, so there the call is tried again, with a signal that the compiler ignores.
    """
    script = f"""
        import os, signal, threading, time, numpy as np, hotloop as hl
        d = hl.asarray([0], "{device}").device
        zeros = lambda side: np.zeros((side, side), np.float32)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        stop, tries = (signal.SIGALRM, 5) if d.kind == "opencl" else (signal.SIGINT, 1)
        for n in [160] + tries * [6000 if d.is_gpu else 3000]:
            x = np.random.default_rng(0).random((n, n), np.float32)
            x[0, 0] = 1e30
            a, b, out = {arrays}
            if n > 160:
                threading.Timer(0.5, os.kill, (os.getpid(), stop)).start()
            start = time.monotonic()
            try:
                {call}
            except KeyboardInterrupt:
                if time.monotonic() - start < 1.5:
                    print(hl.add([1], [2], device=d), "in time", out.all())
                    break
    """
    assert python_output(script) == "[3] in time False\n"


def test_importing_and_small_jobs_touch_no_driver():
    script = """
        import sys, hotloop as hl
        hl.correlate([[1.0]], [[2]])
        maps = open("/proc/self/maps").read()
        print([name for name in ("libcuda.", "libOpenCL") if name in maps])
        print([name for name in ("PIL", "scipy", "torch", "cupy") if name in sys.modules])
    """
    assert python_output(script) == "[]\n[]\n"


def test_a_machine_with_no_devices_still_has_the_cpu(tmp_path):
    script = """
        import hotloop as hl
        print(hl.devices(), hl.add([1], [2]))
        for name in ("cuda", "opencl"):
            try:
                hl.add([1], [2], device=name)
            except hl.DeviceError as error:
                print(error)
    """
    (tmp_path / "libOpenCL.so.1").write_text("not a library")
    env = {"CUDA_VISIBLE_DEVICES": "", "LD_LIBRARY_PATH": str(tmp_path)}
    listed, cuda, opencl = python_output(script, env=env).splitlines()
    assert listed == "['cpu'] [3]"
    assert re.fullmatch("add: cuda is not available: .+; .+", cuda)
    assert re.fullmatch("add: opencl is not available: .+; install .+", opencl)


def test_the_environment_chooses_for_host_arrays_only(accelerator, monkeypatch):
    monkeypatch.setenv("HOTLOOP_DEVICE", accelerator)
    assert hl.explain(hl.add, [1], [2]).device.kind == accelerator
    assert hl.explain(hl.add, [1], [2], device="cpu").device == "cpu"
    monkeypatch.setenv("HOTLOOP_DEVICE", "abacus")
    assert hl.add(hl.asarray([1], accelerator), [2]).to_numpy() == [3]
    with pytest.raises(ValueError, match="HOTLOOP_DEVICE is 'abacus'"):
        hl.add([1], [2])


def test_explain_plans_and_does_not_run():
    out = np.zeros((4, 4), np.uint8)
    plan = hl.explain(hl.correlate, np.ones((4, 4)), np.ones((3, 3)), out=out)
    assert (plan.device, plan.method, plan.shape, plan.dtype) == ("cpu", "direct", (4, 4), "uint8")
    assert not out.any()


def test_a_large_job_goes_to_a_gpu_if_there_is_one():
    rows = np.broadcast_to(np.float32(1), (30_000, 4096))
    has_gpu = any(device.is_gpu and device.has_float64 for device in hl.devices())
    assert hl.explain(hl.cdist, rows, rows).device.is_gpu == has_gpu


def test_a_warm_gpu_gets_the_jobs_that_repay_their_transfers(cuda):
    def goes_to_gpu(operation, side, *arguments):
        x = np.broadcast_to(np.float32(1), (side, side))
        return hl.explain(operation, x, *(arguments or [x])).device.is_gpu

    try:
        for threads in (1, 2, 16, 128):
            hl.set_num_threads(threads)
            assert not any(goes_to_gpu(hl.add, side) for side in (64, 1024, 16384))
            assert not goes_to_gpu(hl.correlate, 64, np.eye(3))
            assert [goes_to_gpu(hl.cdist, side) for side in (16, 4096)] == [False, True]
    finally:
        hl.set_num_threads(0)


def test_the_version_is_the_package_s():
    assert hl.__version__ == importlib.metadata.version("hotloop")


def test_pytorch_loads_after_hotloop(torch):
    """In a conda environment, PyTorch needs a later libstdc++ than the system's."""
    assert python_output("import hotloop, torch; print(torch.ones(2).sum().item())") == "2.0\n"

"""A CUDA card that other libraries or processes hold, or that lacks something."""

import gc
import re
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hotloop as hl
from support import in_fresh_process, output_of
from support.processes import every_job

BUSY_CYCLES = 400_000_000  # about a fifth of a second on the GPU
FILL_CUPY = """
import cupy
held, size = [], 2**40
while size >= 2**20:
    try:
        held.append(cupy.empty(size, "u1"))
    except MemoryError:
        size //= 2
"""


def test_dropping_a_shared_array_neither_waits_nor_spoils_work_on_any_stream(cuda_torch):
    torch = cuda_torch
    values, side = np.arange(10**6, dtype=np.float32), torch.cuda.Stream()
    for is_warm in (False, True):  # the first round loads kernels, which may wait
        shared = torch.from_dlpack(hl.asarray(values, "cuda"))
        others = hl.asarray(-values, "cuda")
        torch.cuda.synchronize()
        with torch.cuda.stream(side):  # which DLPack was not told of
            torch.cuda._sleep(BUSY_CYCLES)
            copy = shared.clone()
        del shared
        assert not (is_warm and side.query())
        successors = [hl.add(others, others) for _ in range(4)]  # they would take over the memory
        side.synchronize()
        assert_array_equal(copy.cpu().numpy(), values)
        del successors, copy


def things_to_drop(from_dlpack):
    rows = np.ones((100, 4), np.float32)
    return [
        from_dlpack(hl.asarray(rows, "cuda")),
        hl.asarray(rows, "cuda"),
        hl.Index(rows, device="cuda"),
    ]


def test_arrays_dropped_in_pytorch_s_capture_are_freed_after_it(cuda_torch, monkeypatch):
    torch = cuda_torch
    gc.collect()
    x, things = torch.ones(4, device="cuda"), things_to_drop(torch.from_dlpack)
    things.append(hl.asarray(np.zeros(40 << 20, np.uint8), "cuda"))
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        things.clear()
        result = hl.add(x, x)
    graph.replay()
    assert result.tolist() == [2] * 4
    monkeypatch.setenv("HOTLOOP_DEVICE_MEMORY", "64M")
    assert hl.asarray(np.zeros(40 << 20, np.uint8), "cuda").size == 40 << 20


@pytest.mark.parametrize("non_blocking", [False, True])
def test_cupy_s_capture_outlives_dropped_arrays_and_keeps_its_scratch(cupy, non_blocking):
    values, weights = np.random.default_rng(0).random((2, 64, 64), np.float32)
    x, things = cupy.asarray(values), things_to_drop(cupy.from_dlpack)
    expected = hl.correlate(x, weights, method="fft").get()
    with cupy.cuda.Stream(non_blocking=non_blocking) as stream:
        result = cupy.empty_like(x)
        stream.begin_capture()
        things.clear()
        hl.correlate(x, weights, method="fft", out=result)
        graph = stream.end_capture()
        bystander = cupy.zeros(1 << 20, np.uint8)
        graph.launch()
        assert_array_equal(result.get(), expected)
        assert not bystander.any()


def test_scratch_is_counted_by_the_caller_s_allocator(cuda_torch, cupy):
    torch, weights = cuda_torch, np.ones((63, 63)) + np.eye(63)
    x = torch.rand(2048, 2048, device="cuda")
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    hl.correlate(x, weights, out=x)
    assert torch.cuda.max_memory_allocated() >= before + x.nbytes
    assert torch.cuda.memory_allocated() == before
    y, pool = cupy.asarray(x), cupy.cuda.MemoryPool()
    with cupy.cuda.using_allocator(pool.malloc):
        hl.correlate(y, weights, out=y)
        assert (pool.used_bytes(), pool.total_bytes() >= y.nbytes) == (0, True)
        pool.free_all_blocks()
        pool.set_limit(1 << 20)
        with pytest.raises(MemoryError):
            hl.correlate(y, weights, out=y)


def work_while_a_cache_holds_the_card(name):
    library = __import__(name)
    make = (lambda it: library.tensor(it, device="cuda")) if name == "torch" else library.asarray

    def fill_the_cache():
        held, size = [], 2**40
        while size >= 2**20:
            try:
                where = {"device": "cuda"} if name == "torch" else {}
                held.append(library.empty(size, dtype=library.uint8, **where))
            except (MemoryError, RuntimeError):
                size //= 2

    values = np.random.default_rng(0).random((3000, 3000), np.float32)
    x, out, weights = make(values), make(values), np.ones((63, 63)) + np.eye(63)
    calls = [
        lambda: hl.correlate(x, weights, out=out),
        lambda: hl.knn(x, x, 2)[0],
        lambda: hl.Index(x).knn(x, 2)[0],
        lambda: hl.asarray(values, "cuda"),
        lambda: hl.correlate(values, weights, device="cuda"),
    ]
    results = []
    for call in calls:
        fill_the_cache()
        results.append(hl.asarray(call(), "cpu").to_numpy())
    assert_allclose(results[0], results[4], rtol=1e-4)
    assert_array_equal(results[1], results[2])
    assert_array_equal(results[3], values)
    return len(results)


@pytest.mark.alone
@pytest.mark.parametrize("name", ["torch", "cupy"])
def test_calls_work_while_a_library_s_cache_holds_the_card(cuda_torch, cupy, name):
    assert in_fresh_process(work_while_a_cache_holds_the_card, name) == 5


def meet_an_unusable_card():
    hl.set_num_threads(1)
    x = np.random.default_rng(0).random((4000, 1024), np.float32)
    assert hl.explain(hl.cdist, x, x, "canberra").device.kind == "cuda"
    assert_array_equal(hl.cdist(x, x, "canberra")[:9], hl.cdist(x[:9], x, "canberra", device="cpu"))
    with pytest.raises((hl.DeviceError, MemoryError)) as raised:
        hl.add([1], [2], device="cuda")
    return f"{raised.value}\n{output_of(sys.executable, '-m', 'hotloop', 'devices')}"


def test_a_card_with_no_kernels_is_passed_over(cuda, tmp_path):
    env = {"CUDA_FORCE_PTX_JIT": "1", "CUDA_DISABLE_PTX_JIT": "1", "CUDA_CACHE_DISABLE": "1"}
    said = in_fresh_process(meet_an_unusable_card, env=env | {"OCL_ICD_VENDORS": str(tmp_path)})
    assert re.search("add: .*no kernels.*cuda:0 .*not usable now: .*no kernels", said, re.DOTALL)


@pytest.mark.alone
def test_a_card_that_another_process_has_filled_is_passed_over(cupy):
    script = FILL_CUPY + "print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as holder:
        holder.stdout.readline()
        try:
            said = in_fresh_process(meet_an_unusable_card)
        finally:
            holder.kill()
    assert re.search("add: .*of memory.*cuda:0 .*not usable now: .*of memory", said, re.DOTALL)


def jobs_on_cuda():
    x = np.random.default_rng(0).random((2500, 2000), np.float32)
    return [
        it.sum().item() for y in (x, hl.asarray(x[:300], "cuda")) for it in every_job(y, "cuda")
    ]


def test_a_card_without_memory_pools_gives_the_same_answers(cuda):
    assert in_fresh_process(jobs_on_cuda, env={"HOTLOOP_CUDA_POOLS": "0"}) == jobs_on_cuda()


def contexts_after_work_on_the_second_card():
    import ctypes

    every_job(np.ones((3000, 3000), np.float32), "cuda:1")
    flags, is_active = ctypes.c_uint(), [ctypes.c_int(), ctypes.c_int()]
    for card, answer in enumerate(is_active):
        state = ctypes.CDLL("libcuda.so.1").cuDevicePrimaryCtxGetState
        assert state(card, ctypes.byref(flags), ctypes.byref(answer)) == 0
    return [it.value for it in is_active]


def test_work_on_the_second_card_makes_no_context_on_the_first(cuda):
    if "cuda:1" not in hl.devices():
        pytest.skip("there is only one CUDA card")
    assert in_fresh_process(contexts_after_work_on_the_second_card) == [0, 1]

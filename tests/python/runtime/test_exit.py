"""A program ends cleanly while other threads are in calls."""

import shutil
import sys
import textwrap
import time
from pathlib import Path

import pytest

import hotloop as hl
from support import output_of, run

# Each would take minutes on a CPU, or repeats for ever.
WORK = {
    "long call": "hl.correlate(large, large[:400, :400], method='direct', device=device)",
    "short calls": "hl.add(small, small, device=device)",
    "resident calls": "hl.add(hl.asarray(small, device), small).to_numpy()",
}


def assert_ends_cleanly(*command, env=None):
    start = time.monotonic()
    done = run(*command, env=env)
    assert (done.returncode, done.stdout, done.stderr) == (0, "ending\n", "")
    assert time.monotonic() - start < 60


@pytest.mark.parametrize("work", WORK.values(), ids=WORK)
@pytest.mark.slow
def test_python_exits_while_daemon_threads_are_in_calls(device, work):
    script = f"""
        import threading, time, numpy as np, hotloop as hl
        device, small, large = "{device}", np.ones(1000, "f4"), np.ones((4000, 4000), "f4")
        hl.add(small, small, device=device)
        def work():
            while True:
                {work}
        for _ in range(2):
            threading.Thread(target=work, daemon=True).start()
        time.sleep(0.2)
        print("ending")
    """
    assert_ends_cleanly(sys.executable, "-c", textwrap.dedent(script))


@pytest.mark.parametrize("delay", [0.02, 0.3])
def test_python_exits_while_a_daemon_thread_starts_the_device(accelerator, delay):
    """That thread also imports hotloop, and finds no compiled kernel in a cache."""
    script = f"""
        import threading, time
        imported = threading.Event()
        def work():
            import hotloop as hl
            imported.set()
            while True:
                hl.add([1.0], [2.0], device="{accelerator}")
        threading.Thread(target=work, daemon=True).start()
        imported.wait()
        time.sleep({delay})
        print("ending")
    """
    env = {"POCL_KERNEL_CACHE": "0"}
    assert_ends_cleanly(sys.executable, "-c", textwrap.dedent(script), env=env)


def test_python_exits_while_a_kernel_is_still_queued(accelerator):
    script = f"""
        import time, numpy as np, hotloop as hl
        x = hl.asarray(np.ones((300, 300), "f4"), "{accelerator}")
        y = hl.cdist(x, x)
        time.sleep(0.8)  # PoCL's own threads are then compiling
        print("ending")
    """
    env = {"POCL_KERNEL_CACHE": "0"}
    assert_ends_cleanly(sys.executable, "-c", textwrap.dedent(script), env=env)


@pytest.mark.parametrize("library", ["torch", "cuda_torch"])
@pytest.mark.slow
def test_python_exits_while_daemon_threads_make_calls_on_tensors(request, library):
    request.getfixturevalue(library)
    place = "cpu" if library == "torch" else "cuda"
    script = f"""
        import threading, time, torch, hotloop as hl, hotloop.torch as ht
        x = torch.ones(4, 4, device="{place}")
        def work(call):
            while True:
                call(x, x)
        for call in (hl.add, ht.cdist, lambda x, y: hl.knn(x, y, 1)):
            call(x, x)
            threading.Thread(target=work, args=(call,), daemon=True).start()
        time.sleep(0.1)
        print("ending")
    """
    assert_ends_cleanly(sys.executable, "-c", textwrap.dedent(script))


@pytest.fixture(scope="module")
def c_program(tmp_path_factory):
    if shutil.which("cc") is None:
        pytest.skip("there is no C compiler")
    program, library = tmp_path_factory.mktemp("exit") / "program", Path(hl.library_path())
    source = Path(__file__).parents[2] / "cpp" / "exit_program.c"
    flags = f"-I{hl.include_dir()}", f"-Wl,-rpath,{library.parent}", "-pthread"
    output_of("cc", source, library, *flags, "-o", program)
    return program


@pytest.mark.parametrize("ending", ["main", "thread"])
def test_a_c_program_exits_while_a_thread_is_in_a_call(c_program, device, ending):
    assert_ends_cleanly(c_program, device, ending)


def test_an_exit_handler_may_wait_for_a_thread_that_is_in_a_call(c_program, accelerator):
    assert_ends_cleanly(c_program, accelerator, "join")

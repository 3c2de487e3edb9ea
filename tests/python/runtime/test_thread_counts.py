"""Workers and containers get their share of the cores, and not every one."""

import os

import numpy as np
import pytest
import threadpoolctl

import hotloop as hl
from support import in_fresh_process, python_output

CORES = len(os.sched_getaffinity(0))


@pytest.fixture(autouse=True)
def no_settings(monkeypatch):
    for name in ("HOTLOOP_NUM_THREADS", "OMP_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    hl.set_num_threads(0)
    yield monkeypatch
    monkeypatch.undo()
    hl.set_num_threads(0)


def threads_of_a_call():
    """Those that hotloop says, and those that a large call has used."""
    before = len(os.listdir("/proc/self/task"))
    hl.correlate(np.ones((1000, 1000), np.float32), np.eye(5), device="cpu")
    return hl.get_num_threads(), 1 + len(os.listdir("/proc/self/task")) - before


@pytest.mark.parametrize(
    ("own", "openmp", "expected"), [("", "1", 1), ("", "1,4", 1), ("3", "1", 3)]
)
def test_variables_set_the_default(own, openmp, expected):
    env = {"HOTLOOP_NUM_THREADS": own, "OMP_NUM_THREADS": openmp}
    assert in_fresh_process(threads_of_a_call, env=env) == [expected, expected]


@pytest.mark.parametrize("text", ["9999", "0", "all"])
def test_openmp_s_variable_never_adds_threads(no_settings, text):
    default = hl.get_num_threads()
    no_settings.setenv("OMP_NUM_THREADS", text)
    hl.set_num_threads(0)
    assert hl.get_num_threads() == default <= CORES


@pytest.mark.parametrize("text", ["0", "-2", "two", "2.5", "99999999999"])
def test_a_bad_count_is_named(no_settings, text):
    no_settings.setenv("HOTLOOP_NUM_THREADS", text)
    hl.set_num_threads(0)
    for call in (hl.get_num_threads, lambda: hl.pdist(np.eye(300))):
        with pytest.raises(ValueError, match=f"HOTLOOP_NUM_THREADS is '{text}'"):
            call()


def test_a_forked_child_looks_at_its_own_affinity():
    script = """
        import os, hotloop as hl
        hl.get_num_threads()
        if os.fork() == 0:
            os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
            print(hl.get_num_threads(), flush=True)
            os._exit(0)
        os.wait()
    """
    assert python_output(script) == "1\n"


def test_threadpoolctl_lists_and_limits_the_threads():
    hl.set_num_threads(5)
    (own,) = (it for it in threadpoolctl.threadpool_info() if it["user_api"] == "hotloop")
    assert (own["num_threads"], own["version"]) == (5, hl.__version__)
    with threadpoolctl.threadpool_limits(1):
        assert hl.get_num_threads() == 1
    assert hl.get_num_threads() == 5


@pytest.mark.slow
def test_joblib_s_workers_share_the_cores():
    pytest.importorskip("joblib")
    script = """
        import joblib, hotloop as hl
        count = joblib.delayed(hl.get_num_threads)
        print(*joblib.Parallel(2)([count()]), max(joblib.cpu_count() // 2, 1))
    """
    found, share = python_output(script).split()
    assert found == share


def threads_in_a_data_loader():
    import torch

    def counts(**options):
        options |= {"num_workers": 1, "collate_fn": lambda _: threads_of_a_call()}
        return tuple(*torch.utils.data.DataLoader([0], **options))

    hl.set_num_threads(4)
    return counts(), counts(worker_init_fn=lambda _: hl.set_num_threads(3)), hl.get_num_threads()


@pytest.mark.slow
def test_a_data_loader_s_worker_takes_one_thread_unless_it_asks_for_more(torch):
    assert in_fresh_process(threads_in_a_data_loader) == [[1, 1], [3, 3], 4]

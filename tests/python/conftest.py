import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

from hotloop._compat import peers
from support.devices import present

HERE = Path(__file__).parent
# --quick does not even import these, since their libraries take seconds to load.
NOT_QUICK = ["frameworks", "stress", "release/test_docs.py", "release/test_examples.py"]

settings.register_profile("hotloop", deadline=None, derandomize=True, database=None)
settings.load_profile("hotloop")
os.environ.pop("HOTLOOP_DEVICE", None)
os.environ.pop("HOTLOOP_DEVICE_MEMORY", None)
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # or JAX takes most of a shared card


@pytest.fixture(scope="session", params=["cpu", "cuda", "opencl"])
def device(request):
    return present(request.param)


@pytest.fixture(scope="session", params=["cuda", "opencl"])
def accelerator(request):
    return present(request.param)


@pytest.fixture(scope="session")
def cuda():
    return present("cuda")


@pytest.fixture(scope="session")
def torch():
    return pytest.importorskip("torch")


@pytest.fixture(scope="session")
def cuda_torch(cuda, torch):
    if not torch.cuda.is_available():
        pytest.skip("PyTorch was built without CUDA")
    return torch


@pytest.fixture(scope="session")
def cupy(cuda):
    return pytest.importorskip("cupy")


@pytest.fixture(scope="session")
def jax():
    return pytest.importorskip("jax")


@pytest.fixture(scope="session")
def cuda_jax(cuda, jax):
    if jax.default_backend() != "gpu":
        pytest.skip("JAX has no CUDA plug-in")
    return jax


@pytest.fixture
def without_peers(monkeypatch):
    """The drop-ins pass nothing on, so a test that compares them with a peer tests hotloop."""
    monkeypatch.setattr(peers, "installed", lambda name: None)


@pytest.fixture
def rng():
    return np.random.default_rng(20)


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="run only the CPU's short tests")


def pytest_ignore_collect(collection_path, config):
    is_slow = any(collection_path.is_relative_to(HERE / it) for it in NOT_QUICK)
    return True if is_slow and config.getoption("quick") else None


def _is_quick(item):
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    return (
        parameters.get("device", "cpu") == "cpu"
        and not {"accelerator", "cuda"} & set(item.fixturenames)
        and not any(item.get_closest_marker(it) for it in ("alone", "large", "slow"))
    )


def pytest_collection_modifyitems(config, items):
    if config.getoption("quick"):
        config.hook.pytest_deselected(items=[it for it in items if not _is_quick(it)])
        items[:] = filter(_is_quick, items)


def pytest_terminal_summary(terminalreporter):
    """Adds up the random calls of all workers."""
    totals = {}
    for report in terminalreporter.getreports("passed") + terminalreporter.getreports("failed"):
        if counts := dict(getattr(report, "user_properties", ())).get("random calls"):
            totals[counts[0]] = np.add(totals.get(counts[0], 0), counts[1:])
    for device, (calls, failures) in sorted(totals.items()):
        terminalreporter.write_line(f"{device}: {calls} random calls compared, {failures} failed")

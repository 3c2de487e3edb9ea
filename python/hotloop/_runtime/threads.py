"""How many threads a call on the CPU may use."""

import operator
import os
import sys

import threadpoolctl

from hotloop import _core

_process_that_set: int | None = None


def set_num_threads(n: int) -> None:
    """Sets how many threads a call on the CPU may use.

    Parameters
    ----------
    n
        The number of threads, or 0 for the default, which `get_num_threads` describes.

    Examples
    --------
    >>> hl.set_num_threads(1)
    >>> hl.get_num_threads()
    1
    """
    global _process_that_set
    _core.set_num_threads(min(operator.index(n), 2**16))
    _process_that_set = os.getpid() if n else None


def get_num_threads() -> int:
    """Gives the number of threads that a call on the CPU may use.

    Returns
    -------
    int
        What `set_num_threads` or HOTLOOP_NUM_THREADS has set. Otherwise, one for each core that the
        process's affinity, its cgroup's quota, OMP_NUM_THREADS and a PyTorch DataLoader allow.

    Examples
    --------
    >>> hl.get_num_threads() >= 1
    True
    """
    return worker_threads() or _core.get_num_threads()


def worker_threads() -> int:
    """In a DataLoader's worker, which limits only PyTorch's own threads, that limit. Else 0."""
    find_worker = getattr(sys.modules.get("torch.utils.data"), "get_worker_info", None)
    if find_worker is None or find_worker() is None:
        return 0
    if _process_that_set == os.getpid() or os.environ.get("HOTLOOP_NUM_THREADS"):
        return 0
    return min(int(sys.modules["torch"].get_num_threads()), _core.get_num_threads())


class _Controller(threadpoolctl.LibController):  # type: ignore[misc]
    """Lets threadpoolctl list and limit hotloop's threads."""

    user_api = internal_api = "hotloop"
    filename_prefixes = ("libhotloop",)

    def get_num_threads(self) -> int:
        return get_num_threads()

    def set_num_threads(self, num_threads: int) -> None:
        # A limit ends by setting the old count, which should be the default again if it was.
        set_num_threads(0)
        if num_threads != get_num_threads():
            set_num_threads(num_threads)

    def get_version(self) -> str:
        return _core.version


threadpoolctl.register(_Controller)

"""Refusing work that cannot fit in memory. Linux grants the memory, and kills the process later."""

import resource

from hotloop import _core


def _available() -> int:
    """The bytes that this process can hope for."""
    free, addresses = _core.available_memory(), resource.getrlimit(resource.RLIMIT_AS)[0]
    return free if addresses == resource.RLIM_INFINITY else min(free, addresses)


def require(size: int, what: str) -> None:
    """Raises MemoryError unless `size` bytes fit. `what` is the subject of its message."""
    if size > (free := _available()):
        raise MemoryError(
            f"{what} needs {size / 2**30:,.1f} GiB of memory, but {free / 2**30:,.1f} GiB is free"
        )

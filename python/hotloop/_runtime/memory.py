"""Refusing work that cannot fit in memory. Linux grants the memory, and kills the process later."""

import resource
from pathlib import Path

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def _available() -> int:
    """The bytes that this process can hope for."""
    lines = Path("/proc/meminfo").read_text().splitlines()
    kibibytes = {line.split(":")[0]: int(line.split()[1]) for line in lines}
    limits = [1024 * (kibibytes["MemAvailable"] + kibibytes["SwapFree"])]
    for path in map(Path, _CONTAINER_LIMITS):
        if path.exists() and (text := path.read_text().strip()).isdigit():
            limits.append(int(text))
    if (addresses := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
        limits.append(addresses)
    return min(limits)


def require(size: int, what: str) -> None:
    """Raises MemoryError unless `size` bytes fit. `what` is the subject of its message."""
    if size > (free := _available()):
        raise MemoryError(
            f"{what} needs {size / 2**30:,.1f} GiB of memory, but {free / 2**30:,.1f} GiB is free"
        )

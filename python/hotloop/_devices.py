"""Listing devices, and the CPU's threads.

A pickled estimator may name `Device` by this module, which therefore cannot move.
"""

import operator

from hotloop import _core

KINDS = ("cpu", "cuda", "opencl")  # in the order of hl_device_kind
HOST = (0, 0)  # a device's place is its kind and its index


class Device(str):
    """A device's name, such as "cuda:0", with what its driver says of it."""

    kind: str
    model: str
    memory: int  # bytes
    is_gpu: bool
    has_float64: bool


def describe(place: tuple[int, int]) -> Device:
    name, *facts = _core.describe_device(place)
    device = Device(name)
    device.kind = KINDS[place[0]]
    vars(device).update(zip(("model", "memory", "is_gpu", "has_float64"), facts, strict=True))
    return device


def find(name: object) -> Device:
    return describe(_core.find_device(str(name)))


def named_or_best(name: str | None) -> Device:
    """With no name, the first GPU, or else the CPU."""
    if name is not None:
        return find(name)
    return next((device for device in devices() if device.is_gpu), find("cpu"))


def synchronize(device: Device) -> None:
    """Waits for the work on hotloop's own arrays."""
    _core.synchronize(_core.find_device(device), 0)


def devices() -> list[Device]:
    """Lists every device that hotloop can use: the CPU, then CUDA's, then OpenCL's.

    Returns
    -------
    list of Device
        Names such as "cuda:0", each with `kind`, `model`, `memory`, `is_gpu` and `has_float64`.

    Examples
    --------
    >>> hl.devices()[0]
    'cpu'
    """
    return [
        describe((kind, index))
        for kind in range(len(KINDS))
        for index in range(_core.device_count(kind))
    ]


def set_num_threads(n: int) -> None:
    """Sets how many threads a call on the CPU may use.

    Parameters
    ----------
    n
        The number of threads, or 0 for one for each core.

    Examples
    --------
    >>> hl.set_num_threads(1)
    >>> hl.get_num_threads()
    1
    """
    _core.set_num_threads(min(operator.index(n), 2**16))


def get_num_threads() -> int:
    """Gives the number of threads that a call on the CPU may use.

    Returns
    -------
    int
        One for each core, unless `set_num_threads` has changed it.

    Examples
    --------
    >>> hl.get_num_threads() >= 1
    True
    """
    return _core.get_num_threads()

"""Listing devices.

A pickled estimator may name `Device` by this module, which therefore cannot move.
"""

from hotloop import _core

KINDS = ("cpu", "cuda", "opencl")  # in the order of hl_device_kind
HOST = (0, 0)  # a device's place is its kind and its index
_BOOL = 1  # in hl_dtype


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


def fault_of(device: Device) -> str:
    """Starts the device. If it will not start, or has no memory left, says why."""
    place = _core.find_device(device)
    try:
        _core.synchronize(place, 0)
        _core.new_array(place, _BOOL, ())
    except (_core.DeviceError, MemoryError) as error:
        return str(error).partition(": ")[2]
    return ""


def named_or_best(name: str | None) -> Device:
    """With no name, the first GPU that works, or else the CPU."""
    if name is not None:
        return find(name)
    return next(
        (device for device in devices() if device.is_gpu and not fault_of(device)), find("cpu")
    )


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

"""The few steps on arrays that no native call takes: views, wrapping casts, changes of kind.

NumPy, CuPy and PyTorch take them where the array lies. Any other kind takes them as a NumPy copy.
A dtype is its name here, which all of the libraries agree on.
"""

import functools
import sys
from typing import Any

import numpy as np

import hotloop as hl
from hotloop._runtime import tracing
from hotloop._runtime.operands import is_32_bit, narrowed
from hotloop._runtime.wrappers import refusal, unwrap

_DLPACK_HOST = (1, 3)  # ordinary and pinned memory


def library(x: Any) -> Any:
    """numpy, cupy or torch if `x` is its array, else None."""
    for name, kind in ("numpy", "ndarray"), ("cupy", "ndarray"), ("torch", "Tensor"):
        if isinstance(x, getattr(sys.modules.get(name), kind, ())):
            return sys.modules[name]
    return None


def is_array(x: Any) -> bool:
    """Of any library, as a list or a data frame is not."""
    return hasattr(x, "__dlpack__") or hasattr(x, "__cuda_array_interface__")


def bare(x: Any, name: str) -> Any:
    """The values of `x`, in whatever holds them."""
    try:
        data = unwrap(x, compares_items=False).unmasked()
        tracing.check_if_tensor(data)
    except (TypeError, ValueError) as error:
        raise refusal(error, "hotloop", name) from error
    return data


def unmasked(x: Any, name: str) -> Any:
    """For a peer to read. It has its own rules for a data frame, but would drop a mask."""
    return x if hasattr(x, "columns") else bare(x, name)


def number(x: Any, name: str) -> float:
    """A setting. Its own `float` decides what becomes of a unit, as in the peer."""
    if type(x) not in (int, float):
        bare(x, name)
    return float(x)


def take(x: Any, name: str) -> Any:
    """The argument as an array that has `shape`, `ndim` and `dtype`.

    It loses its unit and labels, as it would in the peer. Masks and traces are refused.
    """
    if type(x) is np.ndarray:
        return x
    x = bare(x, name)
    if not is_array(x) or isinstance(x, np.ndarray | np.generic):
        return np.asarray(x)
    return x if library(x) or hasattr(x, "__array_namespace__") else hl.asarray(x)


@functools.lru_cache(maxsize=64)  # NumPy takes microseconds to spell a name
def name_of(dtype: Any) -> str:
    """For NumPy's dtypes and PyTorch's."""
    return str(getattr(dtype, "name", dtype)).rpartition(".")[2]


def is_complex(dtype: Any) -> bool:
    return name_of(dtype).startswith("complex")


def is_integer(dtype: Any) -> bool:
    """Bool counts."""
    return name_of(dtype).startswith(("int", "uint", "bool"))


def on_gpu(x: Any) -> bool:
    if isinstance(x, np.ndarray):
        return False
    if hasattr(x, "is_cpu"):  # torch.compile fails on a tensor's __dlpack_device__
        return not x.is_cpu
    return x.__dlpack_device__()[0] not in _DLPACK_HOST


def leader(first: Any, second: Any) -> Any:
    """The argument whose kind the result has."""
    return second if on_gpu(second) and not on_gpu(first) else first


def to_numpy(x: Any) -> Any:
    xp = library(x)
    if xp is np:
        return x
    if not is_complex(x.dtype):
        return (x if isinstance(x, hl.Array) else hl.asarray(x, "cpu")).to_numpy()
    if xp is None:
        return np.asarray(x)
    return x.numpy(force=True) if xp.__name__ == "torch" else x.get()


def editable(x: Any) -> Any:
    """`x` as an array that can be sliced, assigned to and computed with."""
    return x if library(x) else to_numpy(x)


def like(x: Any, model: Any) -> Any:
    """`x` as the kind of array that `model` is, on its device."""
    if type(x) is type(model) and on_gpu(x) == on_gpu(model):
        return x
    xp = library(model)
    if is_32_bit(model):
        narrowed(name_of(x.dtype), "hotloop")  # JAX rounds floats itself
    if xp is None and isinstance(x, hl.Array) and on_gpu(x) and not isinstance(model, hl.Array):
        return model.__array_namespace__().from_dlpack(x)
    host = to_numpy(x)
    if xp is np:
        return host
    if isinstance(model, hl.Array):
        if is_complex(host.dtype):
            raise NotImplementedError("the result is complex, which a hotloop.Array cannot hold")
        return hl.asarray(host, model.device)
    if xp is not None and xp.__name__ == "cupy":
        with model.device:
            return xp.asarray(host)
    dense = np.array(host, host.dtype.name, order="C")
    return (xp or model.__array_namespace__()).asarray(dense, device=model.device)


def like_or_scalar(result: Any, model: Any) -> Any:
    """As `like`, but for a NumPy model a scalar stays one, as in SciPy."""
    return result if isinstance(model, np.ndarray) else like(take(result, "result"), model)


def empty(model: Any, shape: tuple[int, ...], dtype: str) -> Any:
    """A new array beside `model`, which is editable."""
    xp = library(model)
    if xp.__name__ == "torch":
        return model.new_empty(shape, dtype=getattr(xp, dtype))
    return xp.empty(shape, dtype)


def wide(x: Any) -> Any:
    """`x` in a kind that can hold 64-bit results, which JAX by default cannot."""
    return hl.asarray(x) if is_32_bit(x) else x


def cast(x: Any, dtype: str) -> Any:
    """As C converts: floats lose their fraction, and integers wrap. It may return `x`."""
    if name_of(x.dtype) == dtype:
        return x
    x = editable(x)
    xp = library(x)
    if xp.__name__ == "torch":
        return x.to(getattr(xp, dtype))
    with np.errstate(invalid="ignore"):
        return x.astype(dtype)


def convert(x: Any, dtype: str, out: Any) -> Any:
    """As the core converts, where `x` lies: integers round and saturate."""
    return hl.correlate(x, [1.0], axes=-1, method="direct", dtype=dtype, out=out)


def native_out(out: Any) -> Any:
    """`out` if a native call can write it as it stands, else None."""
    if isinstance(out, np.ndarray) and not (out.flags.aligned and out.dtype.isnative):
        return None
    return out


def deliver(result: Any, model: Any, out: Any = None) -> Any:
    """Gives `out`, filled with the result if it is not yet; or else the result in model's kind."""
    if out is None:
        return like(result, model)
    if result is not out:
        if library(out):
            out[...] = like(result, out)
        else:
            convert(result, name_of(out.dtype), out)
    return out

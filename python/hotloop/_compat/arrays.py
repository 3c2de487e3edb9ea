"""The array operations that the core lacks: views, wrapping casts, and moves between libraries.

NumPy, CuPy and PyTorch do them on the array's own device. Other arrays are copied to NumPy first.
Dtypes are passed by name, since all of the libraries agree on the names.
"""

import functools
import sys
from typing import Any

import numpy as np

import hotloop as hl
from hotloop._ops.arithmetic import convert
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
    """Whether `x` is an array of any library. A list or a data frame is not."""
    return hasattr(x, "__dlpack__") or hasattr(x, "__cuda_array_interface__")


def bare(x: Any, name: str) -> Any:
    """The values of `x`, without its unit and labels. Masked cells and traces are refused."""
    try:
        data = unwrap(x, compares_items=False).unmasked()
        tracing.check_if_tensor(data)
    except (TypeError, ValueError) as error:
        raise refusal(error, "hotloop", name) from error
    return data


def number(x: Any, name: str) -> float:
    """A scalar setting as a float. As in the peer, its own `__float__` deals with any unit."""
    if type(x) not in (int, float):
        bare(x, name)
    return float(x)


def take(x: Any, name: str) -> Any:
    """The argument's bare values, as an array that has `shape`, `ndim` and `dtype`."""
    if type(x) is np.ndarray:
        return x
    x = bare(x, name)
    if not is_array(x) or isinstance(x, np.ndarray | np.generic):
        return np.asarray(x)
    return x if library(x) or hasattr(x, "__array_namespace__") else hl.asarray(x)


@functools.lru_cache(maxsize=64)  # NumPy takes microseconds to spell a name
def name_of(dtype: Any) -> str:
    """The name of a NumPy or PyTorch dtype."""
    return str(getattr(dtype, "name", dtype)).rpartition(".")[2]


def is_complex(dtype: Any) -> bool:
    return name_of(dtype).startswith("complex")


def is_integer(dtype: Any) -> bool:
    """Whether it is an integer dtype or bool."""
    return name_of(dtype).startswith(("int", "uint", "bool"))


def on_gpu(x: Any) -> bool:
    if isinstance(x, np.ndarray):
        return False
    if hasattr(x, "is_cpu"):  # torch.compile fails on a tensor's __dlpack_device__
        return not x.is_cpu
    return x.__dlpack_device__()[0] not in _DLPACK_HOST


def leader(first: Any, second: Any) -> Any:
    """The argument whose library and device the result gets: the first on a GPU, or the first."""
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
    """A new array of the library and device of `model`, which must be editable."""
    xp = library(model)
    if xp.__name__ == "torch":
        return model.new_empty(shape, dtype=getattr(xp, dtype))
    return xp.empty(shape, dtype)


def wide(x: Any) -> Any:
    """`x` in a kind that can hold 64-bit results, which JAX by default cannot."""
    return x if library(x) else hl.asarray(x)


def cast(x: Any, dtype: str) -> Any:
    """Converts as C does: floats are truncated, and integers wrap. It may return `x` itself."""
    if name_of(x.dtype) == dtype:
        return x
    x = editable(x)
    xp = library(x)
    if xp.__name__ == "torch":
        return x.to(getattr(xp, dtype))
    with np.errstate(invalid="ignore"):
        return x.astype(dtype)


def copy(x: Any, dtype: str) -> Any:
    """As `cast`, but always a new array, which is editable."""
    return deliver(cast(x, dtype), x, empty(editable(x), tuple(x.shape), dtype))


def native_out(out: Any) -> Any:
    """`out` if a native call can write it as it stands, else None."""
    if isinstance(out, np.ndarray) and not (out.flags.aligned and out.dtype.isnative):
        return None
    return out


def deliver(result: Any, model: Any, out: Any = None) -> Any:
    """Returns `out` with the result in it, or with no `out`, the result as `model`'s kind."""
    if out is None:
        return like(result, model)
    if result is not out:
        if library(out):
            out[...] = like(result, out)
        else:
            convert(result, name_of(out.dtype), out)
    return out

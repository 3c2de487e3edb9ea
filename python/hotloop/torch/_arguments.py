"""Converts arguments to the strict types of the operators. torch.compile traces this code."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch.autograd.forward_ad import unpack_dual

import hotloop as hl
from hotloop._runtime import dtypes, tracing
from hotloop._runtime.settings import real_number
from hotloop._runtime.wrappers import check_together, unwrap

# What the conversions below and PyTorch's check of a schema raise. Neither names the argument.
REFUSALS = (RuntimeError, TypeError, ValueError)
_BARE_KINDS = (torch.Tensor, torch.fx.Proxy, int, float, np.generic)


def explain_refusal(native: Callable[..., Any], *arguments: Any, **options: Any) -> None:
    """Raises the native call's error for these arguments, if it has one."""
    tensors = [it for it in (*arguments, *options.values()) if isinstance(it, torch.Tensor)]
    if torch.compiler.is_compiling() or any(it.is_meta or tracing.is_traced(it) for it in tensors):
        return
    device = None if any(tensor.is_cuda for tensor in tensors) else "cpu"
    try:
        with torch.no_grad():
            hl.explain(native, *arguments, **options, device=device)
    except (TypeError, ValueError) as error:
        raise error from None
    except RuntimeError:  # a tensor with no memory, as under torch.func
        return


def check_constants(operation: str, arguments: dict[str, Any]) -> None:
    """Compares the arrays' units and labels, which `tensor_of` drops."""
    if not all(map(_is_plain, arguments.values())):
        check_together(operation, arguments)


def _is_plain(array: Any) -> bool:
    """Whether it surely has no unit or labels. torch.compile cannot trace the full check."""
    if isinstance(array, (list, tuple)):  # PyTorch 2.8 cannot compile `list | tuple`
        return all(map(_is_plain, array))
    return array is None or isinstance(array, _BARE_KINDS) or type(array) is np.ndarray


def tensor_of(array: Any, operation: str, name: str) -> Any:
    """Makes a tensor. Lists and NumPy arrays stay on the host, where the planner can read them."""
    if isinstance(array, torch.fx.Proxy):
        return array
    if isinstance(array, torch.masked.MaskedTensor):
        array = unwrap(array).unmasked()
    if isinstance(array, torch.Tensor):
        # An operator would drop the tangent in silence.
        if unpack_dual(array).tangent is not None:
            raise NotImplementedError(f"{operation}: {name} has no forward-mode derivative")
        return array
    if isinstance(array, (list, tuple)) and array and all(torch.is_tensor(it) for it in array):
        return torch.stack([tensor_of(it, operation, name) for it in array])
    if torch.compiler.is_compiling() and _is_plain(array):
        return torch.as_tensor(np.asarray(array))
    return torch.from_dlpack(hl.asarray(array, "cpu"))


def constant(number: Any, operation: str, name: str) -> Any:
    """Refuses a scalar setting that needs a gradient, which the operator would silently drop."""
    if not isinstance(number, torch.Tensor):
        return number if _is_plain(number) else real_number(number, operation, name)
    has_tangent = unpack_dual(number).tangent is not None
    if has_tangent or (number.requires_grad and torch.is_grad_enabled()):
        raise NotImplementedError(f"{operation}: {name} has no gradient; pass a number")
    return number


def list_of(value: Any, count: int) -> list[Any]:
    """A sequence's items, or one value `count` times."""
    is_sequence = isinstance(value, (Sequence, np.ndarray, torch.Tensor))
    return list(value) if is_sequence and getattr(value, "ndim", 1) > 0 else [value] * count


def window_of(
    operation: str, image: Any, size: Any, mode: str, cval: Any, origin: Any, axes: Any
) -> tuple[Any, ...]:
    """The arguments after `image`, as an operator takes them."""
    named = None if axes is None else list_of(axes, 1)
    count = len(named) if named else max(image.ndim, 1)
    border = constant(cval, operation, "cval")
    return list_of(size, count), mode, border, list_of(origin, count), named


def dtype_of(dtype: Any) -> Any:
    if dtype is None or isinstance(dtype, torch.dtype):
        return dtype
    name = dtype if isinstance(dtype, str) else np.dtype(dtype).name
    return getattr(torch, dtypes.NAMES[dtypes.code_of(name)])

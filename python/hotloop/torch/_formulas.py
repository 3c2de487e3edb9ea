"""The differentiable map and stencil, and the tracing of a function whose arrays are tensors."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from hotloop._autodiff.formulas import text_of
from hotloop._formulas.graph import Shape, describe_array
from hotloop._formulas.tracing import trace_map, trace_metric
from hotloop._ops.formulas import Stencil
from hotloop._runtime import dtypes
from hotloop._runtime.tracing import uncompiled
from hotloop.torch._arguments import check_constants, tensor_of, window_of
from hotloop.torch._operators import OPERATORS


def map(function: Callable[..., Any], *arrays: Any) -> Any:
    """Computes `function(*arrays)` in one pass, with gradients for them and for what it captures.

    function: NumPy code, as in `hotloop.map`.
    arrays: Tensors that broadcast, and other arrays or numbers as constants.
    returns: A tensor on the inputs' device, or a tuple of them.

    >>> import torch
    >>> x = torch.tensor([-1.0, 3.0], requires_grad=True)
    >>> torch.autograd.grad(ht.map(lambda a: np.maximum(a, 0) ** 2, x).sum(), x)
    (tensor([0., 6.]),)
    """
    return uncompiled(_map)(function, arrays)


def stencil(
    function: Callable[[Any], Any],
    image: Any,
    size: int | Sequence[int],
    *,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: int | Sequence[int] = 0,
    axes: int | Sequence[int] | None = None,
) -> Any:
    """Computes a function of each window, with gradients for the image and for what it captures.

    function: NumPy code, as in `hotloop.stencil`.
    returns: A tensor on the inputs' device, or a tuple of them.

    >>> import torch
    >>> x = torch.tensor([1.0, 4.0, 2.0], requires_grad=True)
    >>> torch.autograd.grad(ht.stencil(np.max, x, 3).sum(), x)
    (tensor([0., 3., 0.]),)
    """
    return uncompiled(_stencil)(function, image, size, mode, cval, origin, axes)


def _map(function: Callable[..., Any], arrays: Sequence[Any]) -> Any:
    check_constants("map", {f"array {place}": it for place, it in enumerate(arrays)})
    traced = trace_map(function, arrays, _describe)
    results = OPERATORS["map"](text_of(traced), _tensors("map", traced.formula.arrays))
    return tuple(results) if traced.is_tuple else results[0]


def _stencil(function: Callable[..., Any], image: Any, *window: Any) -> Any:
    name = "stencil"
    size, mode, cval, origin, axes = window
    _, traced = Stencil.traced(function, image, size, mode, cval, origin, axes, _describe)
    arrays = _tensors(name, [image, *traced.formula.arrays])
    results = OPERATORS[name](text_of(traced), arrays, *window_of(name, arrays[0], *window))
    return tuple(results) if traced.is_tuple else results[0]


def distances(name: str, rows: list[Any], metric: Any, k: int, exclude_self: bool) -> Any:
    results = uncompiled(_by_function)(metric, rows, name, k, exclude_self)
    return tuple(results) if name == "knn" else results[0]


def _by_function(function: Callable[..., Any], rows: list[Any], name: str, *rest: Any) -> Any:
    formula = trace_metric(name, function, rows, _describe)
    arrays = rows + _tensors(name, formula.arrays)
    return OPERATORS["formula_distances"](text_of(formula), arrays, name, *rest)


def _tensors(name: str, arrays: Sequence[Any]) -> list[Any]:
    return [tensor_of(it, name, f"array {place}") for place, it in enumerate(arrays)]


def _describe(array: Any, operation: str, name: str) -> tuple[Shape, int]:
    """A tensor is not read, since it may need gradients or have no memory."""
    if not isinstance(array, torch.Tensor):
        return describe_array(array, operation, name)
    code = dtypes.CODES.get(str(array.dtype).removeprefix("torch."))
    if code is None:
        raise TypeError(f"{operation}: {name} has the dtype {array.dtype}, which hotloop lacks")
    return tuple(int(it) for it in array.shape), code

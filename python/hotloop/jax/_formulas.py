"""map and stencil."""

from collections.abc import Callable, Sequence
from typing import Any

from hotloop._autodiff.formulas import Map, Stencil, text_of
from hotloop._autodiff.operation import Operation
from hotloop._formulas.tracing import Traced, trace_map
from hotloop._ops import formulas
from hotloop.jax import _arguments as read
from hotloop.jax._calls import JAX


def map(function: Callable[..., Any], *arrays: Any) -> Any:
    """Computes `function(*arrays)` in one pass, with gradients for them and for what it captures.

    function: NumPy code, as in `hotloop.map`.
    arrays: Arrays that broadcast, and numbers.
    returns: A JAX array, or a tuple of them.

    >>> import jax
    >>> total = lambda x: hj.map(lambda a: np.maximum(a, 0) ** 2, x).sum()
    >>> jax.grad(total)(jax.numpy.array([-1.0, 3.0])).tolist()
    [0.0, 6.0]
    """
    read.check_constants("map", {f"array {place}": it for place, it in enumerate(arrays)})
    traced = trace_map(function, arrays, read.describe)
    return _run(Map(formula=text_of(traced)), [], traced)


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
    returns: A JAX array, or a tuple of them.

    >>> hj.stencil(lambda w: w.max() - w.min(), [1.0, 1.0, 4.0, 1.0, 1.0], 3).tolist()
    [0.0, 3.0, 3.0, 3.0, 0.0]
    """
    settings = read.settings("stencil", locals(), "function", "image")
    pixels = read.operand(image, "stencil", "image")
    _, traced = formulas.Stencil.traced(function, pixels, **settings, describe=read.describe)
    return _run(Stencil(formula=text_of(traced), **settings), [pixels], traced)


def _run(operation: Operation, own: list[Any], traced: Traced) -> Any:
    arrays = [
        read.operand(it, operation.operation, f"array {place}")
        for place, it in enumerate(traced.formula.arrays, len(own))
    ]
    results = JAX.call(operation, own + arrays)
    return tuple(results) if traced.is_tuple else results[0]

"""The operators paired_distances, cdist, pdist, knn and distance_gradient."""

from collections.abc import Callable
from typing import Any

import torch

import hotloop as hl
from hotloop._ops import gradients
from hotloop._ops.distances import ARRAY_PARAMETERS
from hotloop.torch._registry import define, define_gradient, result_device

_SINGLES = (torch.float32, torch.float16, torch.bfloat16)

_backward = define_gradient(
    "distance_gradient",
    "str metric, float? p, Tensor distances, Tensor upstream, Tensor? indices",
    gradients.distance_gradient,
)


def results_like(name: str, rows: list[Any], k: list[Any], others: list[Any]) -> Any:
    """Empty results for an operation. `k` has knn's, and is otherwise empty."""
    labels, shape_of = FORMS[name]
    for label, array in zip(labels, rows, strict=True):
        if array.ndim < 2 and name != "paired_distances":
            raise ValueError(f"{name}: {label} must be 2-D, but has {array.ndim} axes")
    dtype = torch.float32 if all(it.dtype in _SINGLES for it in rows) else torch.float64
    device = result_device(*rows, *others)
    result = rows[0].new_empty(shape_of(*rows, *k), dtype=dtype, device=device)
    return (result, torch.empty_like(result, dtype=torch.int64)) if k else result


def _define(name: str) -> Any:
    native, labels = getattr(hl, name), FORMS[name][0]
    is_knn = name == "knn"

    count = len(labels) + is_knn + 5  # of the arguments up to VI

    def kernel(*arguments: Any, device: str | None) -> Any:
        *leading, p, w, V, VI = arguments[:count]
        flags = {"exclude_self": True} if any(arguments[count:]) else {}
        return native(*leading, p=p, w=w, V=V, VI=VI, device=device, **flags)

    def fake(*arguments: Any) -> Any:
        *leading, _metric, _p, w, V, VI = arguments[:count]
        return results_like(name, leading[: len(labels)], leading[len(labels) :], [w, V, VI])

    def save(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        *_, ctx.metric, ctx.p, w, V, VI = inputs[:count]
        gradients.check_metric(name, ctx.metric)
        for label, array in zip(ARRAY_PARAMETERS, (w, V, VI), strict=True):
            if array is not None:
                raise NotImplementedError(f"{name}: a distance with {label} has no gradient")
        distances, indices = output if is_knn else (output, None)
        ctx.save_for_backward(inputs[0], inputs[len(labels) - 1], distances, indices)

    def backward(ctx: Any, upstream: Any, *_of_indices: Any) -> tuple[Any, ...]:
        x, y, distances, indices = ctx.saved_tensors
        return _backward(ctx, name, x, y, ctx.metric, ctx.p, distances, upstream, indices)

    fields = [f"Tensor {label}" for label in labels] + ["SymInt k"] * is_knn
    fields += ["str metric", "float? p", *(f"Tensor? {label}" for label in ARRAY_PARAMETERS)]
    fields += ["bool exclude_self=False"] * is_knn
    schema = f"({', '.join(fields)}) -> {'(Tensor, Tensor)' if is_knn else 'Tensor'}"
    return define(name, schema, kernel, fake, backward, save)


def _batch_of(x: Any, y: Any) -> Any:
    return torch.broadcast_shapes(x.shape[:-2], y.shape[:-2])


# For each operator, its arrays of rows and the shape of its result from those and knn's k.
FORMS: dict[str, tuple[tuple[str, ...], Callable[..., Any]]] = {
    "paired_distances": (
        ("x", "y"),
        lambda x, y: torch.broadcast_shapes(x.shape[:-1], y.shape[:-1]),
    ),
    "cdist": (("x", "y"), lambda x, y: (*_batch_of(x, y), x.shape[-2], y.shape[-2])),
    "pdist": (("x",), lambda x: (*x.shape[:-2], x.shape[-2] * (x.shape[-2] - 1) // 2)),
    "knn": (("queries", "data"), lambda x, y, k: (*_batch_of(x, y), x.shape[-2], k)),
}
OPERATORS = {name: _define(name) for name in FORMS}

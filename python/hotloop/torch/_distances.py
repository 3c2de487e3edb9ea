"""The differentiable paired_distances, cdist, pdist and knn."""

from typing import Any

import torch

import hotloop as hl
from hotloop._ops.distances import Metric
from hotloop.torch import _formulas
from hotloop.torch._arguments import REFUSALS, check_constants, constant, explain_refusal, tensor_of
from hotloop.torch._operators import OPERATORS


def paired_distances(
    x: Any,
    y: Any,
    metric: Metric = "euclidean",
    *,
    p: float | None = None,
    w: Any = None,
    V: Any = None,
    VI: Any = None,
) -> torch.Tensor:
    """Measures from each row of `x` to the same row of `y`, with gradients for both.

    >>> import torch
    >>> x = torch.tensor([3.0, 4.0], requires_grad=True)
    >>> torch.autograd.grad(ht.paired_distances(x, torch.zeros(2)), x)
    (tensor([0.6000, 0.8000]),)
    """
    return _run("paired_distances", {"x": x, "y": y}, (metric,), p, w, V, VI)


def cdist(
    x: Any,
    y: Any,
    metric: Metric = "euclidean",
    *,
    p: float | None = None,
    w: Any = None,
    V: Any = None,
    VI: Any = None,
) -> torch.Tensor:
    """Measures from each row of `x` to each row of `y`, with gradients for both.

    >>> ht.cdist([[0, 0]], [[3, 4], [0, 1]])
    tensor([[5., 1.]], dtype=torch.float64)
    """
    return _run("cdist", {"x": x, "y": y}, (metric,), p, w, V, VI)


def pdist(
    x: Any,
    metric: Metric = "euclidean",
    *,
    p: float | None = None,
    w: Any = None,
    V: Any = None,
    VI: Any = None,
) -> torch.Tensor:
    """Measures within each pair of rows of `x`, in condensed order, with a gradient for `x`.

    >>> ht.pdist([[0], [1], [5]])
    tensor([1., 5., 4.], dtype=torch.float64)
    """
    return _run("pdist", {"x": x}, (metric,), p, w, V, VI)


def knn(
    queries: Any,
    data: Any,
    k: int,
    metric: Metric = "euclidean",
    *,
    p: float | None = None,
    w: Any = None,
    V: Any = None,
    VI: Any = None,
    exclude_self: bool = False,
) -> tuple[torch.Tensor, torch.Tensor]:
    """Finds the `k` nearest rows of `data` for each query, with gradients for both.

    returns: Tensors of the distances, which are differentiable, and of the int64 indices.

    >>> ht.knn([[4]], [[0], [5], [7]], 2)
    (tensor([[1., 3.]], dtype=torch.float64), tensor([[1, 2]]))
    """
    distances, indices = _run(
        "knn",
        {"queries": queries, "data": data},
        (k, metric),
        p,
        w,
        V,
        VI,
        exclude_self=bool(exclude_self),
    )
    return distances, indices


def _run(
    name: str,
    rows: dict[str, Any],
    settings: tuple[Any, ...],
    p: Any,
    w: Any,
    V: Any,
    VI: Any,
    **flags: bool,
) -> Any:
    check_constants(name, {**rows, "w": w, "V": V, "VI": VI})
    try:
        tensors = [tensor_of(array, name, label) for label, array in rows.items()]
        *k, metric = settings
        if callable(metric) and all(it is None for it in (p, w, V, VI)):
            return _formulas.distances(name, tensors, metric, k[0] if k else 0, any(flags.values()))
        return OPERATORS[name](
            *tensors,
            *settings,
            constant(p, name, "p"),
            None if w is None else tensor_of(w, name, "w"),
            None if V is None else tensor_of(V, name, "V"),
            None if VI is None else tensor_of(VI, name, "VI"),
            *flags.values(),
        )
    except REFUSALS:
        explain_refusal(getattr(hl, name), *rows.values(), *settings, p=p, w=w, V=V, VI=VI, **flags)
        raise

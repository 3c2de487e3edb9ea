"""The differentiable paired_distances, cdist, pdist and knn."""

from typing import Any

import torch

import hotloop as hl
from hotloop.torch._arguments import REFUSALS, check_constants, constant, explain_refusal, tensor_of
from hotloop.torch._distance_operators import OPERATORS


def paired_distances(
    x: Any,
    y: Any,
    metric: str = "euclidean",
    *,
    p: float | None = None,
    w: Any = None,
    V: Any = None,
    VI: Any = None,
) -> torch.Tensor:
    """`hotloop.paired_distances`, with gradients for `x` and `y`.

    Bray-Curtis, Canberra, cityblock, cosine, Euclidean, Minkowski and squared Euclidean have them.
    If one is needed, another metric, or `w`, `V` or `VI`, raises NotImplementedError.
    """
    return _run("paired_distances", {"x": x, "y": y}, (metric,), p, w, V, VI)


def cdist(
    x: Any,
    y: Any,
    metric: str = "euclidean",
    *,
    p: float | None = None,
    w: Any = None,
    V: Any = None,
    VI: Any = None,
) -> torch.Tensor:
    """`hotloop.cdist`, with gradients as in `paired_distances`."""
    return _run("cdist", {"x": x, "y": y}, (metric,), p, w, V, VI)


def pdist(
    x: Any,
    metric: str = "euclidean",
    *,
    p: float | None = None,
    w: Any = None,
    V: Any = None,
    VI: Any = None,
) -> torch.Tensor:
    """`hotloop.pdist`, with gradients as in `paired_distances`."""
    return _run("pdist", {"x": x}, (metric,), p, w, V, VI)


def knn(
    queries: Any,
    data: Any,
    k: int,
    metric: str = "euclidean",
    *,
    p: float | None = None,
    w: Any = None,
    V: Any = None,
    VI: Any = None,
) -> tuple[torch.Tensor, torch.Tensor]:
    """`hotloop.knn`. Its distances have gradients as in `paired_distances`; its indices none."""
    distances, indices = _run("knn", {"queries": queries, "data": data}, (k, metric), p, w, V, VI)
    return distances, indices


def _run(
    name: str, rows: dict[str, Any], settings: tuple[Any, ...], p: Any, w: Any, V: Any, VI: Any
) -> Any:
    check_constants(name, {**rows, "w": w, "V": V, "VI": VI})
    try:
        return OPERATORS[name](
            *[tensor_of(array, name, label) for label, array in rows.items()],
            *settings,
            constant(p, name, "p"),
            None if w is None else tensor_of(w, name, "w"),
            None if V is None else tensor_of(V, name, "V"),
            None if VI is None else tensor_of(VI, name, "VI"),
        )
    except REFUSALS:
        explain_refusal(getattr(hl, name), *rows.values(), *settings, p=p, w=w, V=V, VI=VI)
        raise

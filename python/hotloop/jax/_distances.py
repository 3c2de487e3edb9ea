"""paired_distances, cdist, pdist and knn."""

from typing import Any

import jax

from hotloop._autodiff.distances import Distances, FormulaDistances
from hotloop._autodiff.formulas import text_of
from hotloop._formulas.tracing import trace_metric
from hotloop._ops.distances import ARRAY_PARAMETERS, Metric, describe_metric
from hotloop.jax import _arguments as read
from hotloop.jax._calls import JAX


def paired_distances(
    x: Any,
    y: Any,
    metric: Metric = "euclidean",
    *,
    p: float | None = None,
    w: Any = None,
    V: Any = None,
    VI: Any = None,
    packed: bool = False,
) -> jax.Array:
    """Measures from each row of `x` to the same row of `y`, with gradients for both.

    >>> import jax
    >>> jax.grad(lambda x: hj.paired_distances(x, [0, 0]))(jax.numpy.array([0.0, 4.0])).tolist()
    [0.0, 1.0]
    """
    return _run("paired_distances", ("x", "y"), **locals())[0]


def cdist(
    x: Any,
    y: Any,
    metric: Metric = "euclidean",
    *,
    p: float | None = None,
    w: Any = None,
    V: Any = None,
    VI: Any = None,
    packed: bool = False,
) -> jax.Array:
    """Measures from each row of `x` to each row of `y`, with gradients for both.

    >>> hj.cdist([[0, 0]], [[3, 4], [0, 1]]).tolist()
    [[5.0, 1.0]]
    """
    return _run("cdist", ("x", "y"), **locals())[0]


def pdist(
    x: Any,
    metric: Metric = "euclidean",
    *,
    p: float | None = None,
    w: Any = None,
    V: Any = None,
    VI: Any = None,
    packed: bool = False,
) -> jax.Array:
    """Measures within each pair of rows of `x`, in condensed order, with a gradient for `x`.

    >>> hj.pdist([[0], [1], [5]]).tolist()
    [1.0, 5.0, 4.0]
    """
    return _run("pdist", ("x",), **locals())[0]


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
    packed: bool = False,
    exclude_self: bool = False,
) -> tuple[jax.Array, jax.Array]:
    """Finds the `k` nearest rows of `data` for each query, with gradients for both.

    returns: The distances, which are differentiable, and the indices.

    >>> [it.tolist() for it in hj.knn([[4]], [[0], [5], [7]], 2)]
    [[[1.0, 3.0]], [[1, 2]]]
    """
    distances, indices = _run("knn", ("queries", "data"), **locals())
    return distances, indices


def _run(name: str, labels: tuple[str, ...], metric: Any, **given: Any) -> list[Any]:
    read.check_constants(name, {it: given[it] for it in (*labels, *ARRAY_PARAMETERS)})
    rows = [read.operand(given[it], name, it) for it in labels]
    if name == "knn" and rows[1].shape[-2:-1] > (2**31,) and JAX.widest_float().itemsize == 4:
        raise ValueError("knn: data has more rows than 32 bits can count; turn on jax_enable_x64")
    settings = read.settings(name, given, *labels, *ARRAY_PARAMETERS)
    if not callable(metric):
        describe_metric(name, metric)  # for its errors
        parameters = [read.constant(given[it], name, it) for it in ARRAY_PARAMETERS]
        return JAX.call(Distances(operation=name, metric=metric, **settings), rows + parameters)
    for label in ("p", *ARRAY_PARAMETERS, "packed"):
        if given[label] is not None and given[label] is not False:
            raise TypeError(f"{name}: a function takes no {label}; let it capture what it needs")
    formula = trace_metric(name, metric, rows, read.describe)
    captured = [read.operand(it, name, "an array that the formula uses") for it in formula.arrays]
    operation = FormulaDistances(operation=name, metric=text_of(formula), **settings)
    return JAX.call(operation, rows + captured)

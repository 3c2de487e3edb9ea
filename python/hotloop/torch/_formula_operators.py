"""The operators that run a formula, and their gradients.

An operator takes its formula as text, and all the arrays that it reads as one list.
"""

import functools
import json
from collections.abc import Sequence
from typing import Any

import torch

import hotloop as hl
from hotloop import _core
from hotloop._formulas.graph import Formula
from hotloop._ops import gradients
from hotloop._ops.distances import FORMULA_METRICS
from hotloop._runtime import dtypes
from hotloop.torch._distance_operators import FORMS, results_like
from hotloop.torch._registry import define, refuse_second_derivative, result_device

_decoded = functools.lru_cache(maxsize=256)(json.loads)


def text_of(formula: Formula, forms: Sequence[tuple[Sequence[int], int]] = ()) -> str:
    """For a map, `forms` has each result's channels, and the code of its dtype."""
    return json.dumps([formula.nodes.hex(), formula.results, forms])


def _formula(text: str, arrays: Sequence[Any]) -> Any:
    """`text` may also be a metric's name."""
    if text in FORMULA_METRICS:
        return text
    nodes, results, _ = _decoded(text)
    return Formula(bytes.fromhex(nodes), tuple(results), tuple(arrays))


def _listed(results: Any) -> list[Any]:
    return list(results) if isinstance(results, tuple) else [results]


def _define_gradient(name: str, schema: str, native: Any) -> Any:
    def kernel(text: str, of: int, arrays: list[Any], *rest: Any, device: str | None) -> Any:
        return native(text, of, arrays, *rest, device).to(arrays[of].device, arrays[of].dtype)

    return define(
        f"{name}_gradient",
        f"(str formula, int of, Tensor[] arrays, {schema}) -> Tensor",
        kernel,
        lambda _text, of, arrays, *_: arrays[of].new_empty(arrays[of].shape),
        lambda *_: refuse_second_derivative(name),
    )


def _map_kernel(text: str, arrays: list[Any], device: str | None) -> list[Any]:
    # The core lays its results out as its inputs are, which a fake cannot foretell.
    return [it.contiguous() for it in _listed(_core.map(_formula(text, arrays), None, device))]


def _map_fake(text: str, arrays: list[Any]) -> list[Any]:
    read = _formula(text, arrays).own_axes().items()
    shape = torch.broadcast_shapes(*(arrays[k].shape[: arrays[k].ndim - own] for k, own in read))
    like = functools.partial(arrays[0].new_empty, device=result_device(*arrays))
    return [
        like((*shape, *channels), dtype=getattr(torch, dtypes.NAMES[code]))
        for channels, code in _decoded(text)[2]
    ]


def _map_save(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
    ctx.text, ctx.shapes = inputs[0], [it.shape for it in output]
    ctx.save_for_backward(*inputs[1])


def _map_backward(ctx: Any, upstreams: list[Any]) -> tuple[Any, ...]:
    arrays = list(ctx.saved_tensors)
    # Results of integers or bools have none.
    upstreams = [
        arrays[0].new_zeros(()).expand(shape) if it is None else it
        for it, shape in zip(upstreams, ctx.shapes, strict=True)
    ]
    read = _formula(ctx.text, arrays).own_axes()
    return None, [
        _map_gradient(ctx.text, of, arrays, upstreams) if is_needed and of in read else None
        for of, is_needed in enumerate(ctx.needs_input_grad[1])
    ]


_map_gradient = _define_gradient(
    "map",
    "Tensor[] upstreams",
    lambda text, of, arrays, upstreams, device: _core.map_gradient(
        _formula(text, arrays), tuple(upstreams), of, device
    ),
)
_MAP_SCHEMA = "(str formula, Tensor[] arrays) -> Tensor[]"
MAP = define("map", _MAP_SCHEMA, _map_kernel, _map_fake, _map_backward, _map_save)


def _distances_kernel(
    text: str, arrays: list[Any], name: str, k: int, exclude_self: bool, device: str | None
) -> list[Any]:
    count = len(FORMS[name][0])
    options = {"k": k, "exclude_self": exclude_self} if name == "knn" else {}
    metric = _formula(text, arrays[count:])
    return _listed(getattr(hl, name)(*arrays[:count], metric=metric, device=device, **options))


def _distances_fake(_text: str, arrays: list[Any], name: str, k: int, _: bool) -> list[Any]:
    count = len(FORMS[name][0])
    return _listed(results_like(name, arrays[:count], [k] * (name == "knn"), arrays[count:]))


def _distances_save(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
    ctx.text, arrays, ctx.operation, *_ = inputs
    ctx.save_for_backward(*arrays, *output[1:])


def _distances_backward(ctx: Any, upstreams: list[Any]) -> tuple[Any, ...]:
    """The core differentiates cdist and paired_distances, and the other two are made of those."""
    of_pairs = functools.partial(_of_pairs, ctx.operation)
    find: Any = {"pdist": _of_pdist, "knn": _of_knn}.get(ctx.operation, of_pairs)
    found = find(ctx.text, list(ctx.saved_tensors), upstreams[0], ctx.needs_input_grad[1])
    return None, found, *[None] * (len(ctx.needs_input_grad) - 2)


def _of_pairs(
    name: str, text: str, arrays: list[Any], upstream: Any, is_needed: Sequence[bool]
) -> list[Any]:
    return [
        _distances_gradient(text, of, arrays, upstream, name) if it else None
        for of, it in enumerate(is_needed)
    ]


def _of_pdist(text: str, arrays: list[Any], upstream: Any, is_needed: Sequence[bool]) -> list[Any]:
    count = arrays[0].shape[-2]
    rows, columns = torch.triu_indices(count, count, 1, device=upstream.device)
    square = upstream.new_zeros((*upstream.shape[:-1], count, count))
    square[..., rows, columns] = upstream
    first, second, *rest = _of_pairs(
        "cdist", text, [arrays[0], *arrays], square, [is_needed[0], *is_needed]
    )
    return [first + second if is_needed[0] else None, *rest]


def _of_knn(text: str, arrays: list[Any], upstream: Any, is_needed: Sequence[bool]) -> list[Any]:
    queries, data, *captured, indices = arrays
    # A row's number counts through the batch.
    entries = torch.arange(data.shape[:-2].numel(), device=indices.device)
    numbers = (indices + data.shape[-2] * entries.reshape(*data.shape[:-2], 1, 1)).to(data.device)
    table = data.flatten(0, -2)
    pairs = [queries.unsqueeze(-2), table[numbers], *captured]
    first, second, *rest = _of_pairs("paired_distances", text, pairs, upstream, is_needed)
    if second is not None:
        # Each of these adds in a fixed order only on its own kind of device.
        if table.is_cuda:
            sums = torch.zeros_like(table).index_put((numbers,), second, accumulate=True)
        else:
            sums = torch.zeros_like(table).index_add(0, numbers.flatten(), second.flatten(0, -2))
        second = sums.reshape(data.shape)
    return [None if first is None else first.squeeze(-2), second, *rest]


def _native_distances_gradient(
    text: str, of: int, arrays: list[Any], upstream: Any, name: str, device: str | None
) -> Any:
    """A formula's gradient needs only the shape of the distances, which is the upstream's."""
    x, y, *captured = arrays
    metric = _formula(text, captured)
    return gradients.distance_gradient(
        name, of, x, y, metric, None, upstream, upstream, device=device
    )


_distances_gradient = _define_gradient(
    "formula_distances", "Tensor upstream, str operation", _native_distances_gradient
)
DISTANCES = define(
    "formula_distances",
    "(str formula, Tensor[] arrays, str operation, SymInt k, bool exclude_self) -> Tensor[]",
    _distances_kernel,
    _distances_fake,
    _distances_backward,
    _distances_save,
)

"""map and stencil. The function is traced at once, so only its formula goes to the workers."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import dask.array as da
import numpy as np

from hotloop import _core
from hotloop._formulas.graph import DTYPES, Formula, describe_array
from hotloop._formulas.tracing import Traced, trace_map
from hotloop._ops.filters import MODES
from hotloop._ops.formulas import Stencil
from hotloop.dask._blocks import as_dask, empty, meta_for
from hotloop.dask._checks import check, stand_in
from hotloop.dask._halos import map_with_halos


def map(function: Callable[..., Any], *arrays: Any, device: object = None) -> Any:
    """Computes `function(*arrays)` as `hotloop.map` does, lazily and chunk by chunk.

    arrays: Dask arrays that broadcast, other arrays, and numbers.
    returns: A Dask array, with a chunk boundary wherever an input has one, or a tuple of them.

    >>> hd.map(lambda a, b: np.maximum(a, 2 * b), np.array([1, 9]), np.array([3, 4])).compute()
    array([6, 9])
    """
    traced = trace_map(function, arrays, lambda it, *names: describe_array(stand_in(it), *names))
    given, own_axes = traced.formula.arrays, traced.formula.own_axes()
    read = sorted(own_axes)
    run = functools.partial(_map_blocks, traced.formula._replace(arrays=(None,) * len(given)), read)
    labelled = {f"array {k}": given[k] for k in read}
    check("map", labelled, device, lambda device, **blocks: run(device, *blocks.values()))
    operands = [as_dask(given[k]).rechunk({-1: -1} if own_axes[k] else {}) for k in read]
    inputs = ",".join(f"(c{k})" if own_axes[k] else "()" for k in read)
    outputs = ",".join(f"(r{k})" if it else "()" for k, it in enumerate(traced.channels))
    metas = tuple(meta_for(operands, DTYPES[code]) for code in traced.codes)
    found = da.apply_gufunc(
        functools.partial(run, device and str(device)),
        f"{inputs}->{outputs}",
        *operands,
        output_sizes={f"r{k}": it[0] for k, it in enumerate(traced.channels) if it},
        meta=metas if len(metas) > 1 else metas[0],
        allow_rechunk=True,
    )
    return _packed(traced, found if len(metas) > 1 else [found])


def stencil(
    function: Callable[[Any], Any],
    image: Any,
    size: int | Sequence[int],
    *,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: int | Sequence[int] = 0,
    axes: int | Sequence[int] | None = None,
    device: object = None,
) -> Any:
    """Computes a function of each pixel's window as `hotloop.stencil` does, chunk by chunk.

    returns: A Dask array with the image's chunks, or a tuple of them.

    >>> hd.stencil(lambda w: w.max() - w.min(), np.array([1.0, 1, 4, 1, 1]), 3).compute()
    array([0., 3., 3., 3., 0.])
    """
    job, traced = Stencil.traced(function, stand_in(image), size, mode, cval, origin, axes)
    job = job._replace(formula=job.formula.frozen())
    check("stencil", {"image": image}, device, job.run)
    pixels = as_dask(image)
    depths = np.zeros(pixels.ndim, int)
    reach = np.array(job.window) // 2 + np.abs(origin)
    depths[np.s_[:] if axes is None else np.ravel(axes)] = reach

    def result(node: int, channels: tuple[int, ...], code: int) -> da.Array:
        shape, meta = pixels.shape + channels, meta_for([pixels], DTYPES[code])
        if 0 in shape:
            return empty(meta, shape)
        one = job._replace(formula=job.formula._replace(results=(node,)))
        return map_with_halos(
            "stencil",
            functools.partial(_stencil_block, one, pixels.ndim, device and str(device)),
            pixels[..., np.newaxis] if channels else pixels,
            paired=(),
            depths=np.minimum(depths, pixels.shape).tolist() + [0] * len(channels),
            wraps=MODES[mode] == "wrap",
            shape=shape,
            meta=meta,
        )

    results = zip(traced.nodes, traced.channels, traced.codes, strict=True)
    return _packed(traced, [result(*it) for it in results])


def _packed(traced: Traced, results: Sequence[da.Array]) -> Any:
    return tuple(results) if traced.is_tuple else results[0]


def _map_blocks(formula: Formula, read: Sequence[int], device: object, *blocks: Any) -> Any:
    """The blocks are of the arrays that are `read`. Any block can stand for the others."""
    given = dict(zip(read, blocks, strict=True))
    arrays = tuple(given.get(k, blocks[0]) for k in range(len(formula.arrays)))
    return _core.map(formula._replace(arrays=arrays), None, device)


def _stencil_block(job: Stencil, ndim: int, device: object, block: Any) -> Any:
    return job.run(block.reshape(block.shape[:ndim]), device=device)

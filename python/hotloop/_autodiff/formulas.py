"""The rules of map and stencil. An operation holds its formula as text, apart from the arrays."""

import dataclasses
import functools
import json
from typing import Any

import numpy as np

from hotloop import _core
from hotloop._autodiff.filters import Window
from hotloop._autodiff.operation import (
    Arrays,
    Differentiable,
    Flags,
    Framework,
    Gradient,
    Layout,
    Operation,
    with_sample_rank,
)
from hotloop._formulas.graph import Formula
from hotloop._formulas.tracing import Traced
from hotloop._runtime import dtypes

_decoded = functools.lru_cache(maxsize=256)(json.loads)


def text_of(traced: Formula | Traced) -> str:
    """For a map or a stencil, it also has each result's channels and dtype."""
    if isinstance(traced, Formula):
        return json.dumps([traced.nodes.hex(), traced.results, []])
    forms = list(zip(traced.channels, traced.codes, strict=True))
    return json.dumps([traced.formula.nodes.hex(), traced.formula.results, forms])


def formula_of(text: str, arrays: Arrays) -> Formula:
    nodes, results, _ = _decoded(text)
    return Formula(bytes.fromhex(nodes), tuple(results), tuple(arrays))


def formula_attributes(text: str) -> dict[str, Any]:
    formula = formula_of(text, ())
    return {"nodes": np.frombuffer(formula.nodes, np.int64), "results": formula.results}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Elementwise(Differentiable):
    """Its gradients take its arrays, and then an upstream gradient for each result."""

    formula: str

    def places(self, arrays: Arrays) -> list[int]:
        return list(range(len(arrays) - len(_decoded(self.formula)[1])))

    def _layouts_for(self, shape: Any) -> list[Layout]:
        forms = _decoded(self.formula)[2]
        return [((*shape, *channels), dtypes.NAMES[code]) for channels, code in forms]

    def backward(
        self, framework: Framework, arrays: Arrays, results: Arrays, upstreams: Arrays, needs: Flags
    ) -> list[Any]:
        return [
            framework.one(Gradient(self, of), *arrays, *upstreams) if is_needed else None
            for of, is_needed in enumerate(needs)
        ]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Map(Elementwise):
    """Takes the formula's arrays."""

    operation: str = "map"

    def run(self, arrays: Arrays, device: str | None) -> Any:
        return _core.map(formula_of(self.formula, arrays), None, device)

    def run_gradient(self, of: int, arrays: Arrays, device: str | None) -> Any:
        count = len(self.places(arrays))
        formula = formula_of(self.formula, arrays[:count])
        return _core.map_gradient(formula, tuple(arrays[count:]), of, device)

    def attributes(self) -> dict[str, Any]:
        return formula_attributes(self.formula) | {"handler": "map"}

    def layouts(self, framework: Framework, arrays: Arrays) -> list[Layout]:
        read = formula_of(self.formula, arrays).own_axes().items()
        shapes = (arrays[k].shape[: arrays[k].ndim - own] for k, own in read)
        return self._layouts_for(framework.xp.broadcast_shapes(*shapes))

    def backward(
        self, framework: Framework, arrays: Arrays, results: Arrays, upstreams: Arrays, needs: Flags
    ) -> list[Any]:
        read = formula_of(self.formula, arrays).own_axes()
        needs = [is_needed and of in read for of, is_needed in enumerate(needs)]
        return super().backward(framework, arrays, results, upstreams, needs)

    def aligned(self, arrays: Arrays, is_batched: Flags) -> tuple[Operation, Arrays] | None:
        read = formula_of(self.formula, arrays).own_axes()
        if not any(is_batched[k] for k in read):
            return None
        rank = max(arrays[k].ndim - is_batched[k] - own for k, own in read.items())
        return self, [
            with_sample_rank(array, is_batched[k], rank + read[k]) if k in read else array
            for k, array in enumerate(arrays)
        ]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Stencil(Window, Elementwise):
    """Takes an image, and then the formula's further arrays."""

    operation: str = "stencil"
    size: Any
    origin: Any

    def run(self, arrays: Arrays, device: str | None) -> Any:
        window = self.size, self.origin, self.shared()
        return _core.stencil(arrays[0], formula_of(self.formula, arrays[1:]), *window, None, device)

    def run_gradient(self, of: int, arrays: Arrays, device: str | None) -> Any:
        count, window = len(self.places(arrays)), (self.size, self.origin, self.shared())
        formula, upstreams = formula_of(self.formula, arrays[1:count]), tuple(arrays[count:])
        return _core.stencil_gradient(arrays[0], formula, *window, upstreams, of, device)

    def attributes(self) -> dict[str, Any]:
        return self.shared_attributes() | formula_attributes(self.formula)

    def layouts(self, framework: Framework, arrays: Arrays) -> list[Layout]:
        return self._layouts_for(arrays[0].shape)

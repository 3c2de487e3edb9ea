"""The schemas of the operators. A setting has the name of its field in hotloop._autodiff."""

from typing import Any

from hotloop._autodiff.distances import Distances, FormulaDistances
from hotloop._autodiff.filters import Box, Correlation, Gaussian
from hotloop._autodiff.formulas import Map, Stencil
from hotloop._autodiff.operation import Operation
from hotloop.torch._registry import Operator

OPERATORS: dict[str, Any] = {}

_BORDER = "str mode, float cval"
_MISSING = 'ScalarType? dtype, str nan_policy="propagate", float? nodata=None'
_PAIR = "str operation, int of, Tensor first, Tensor second"
_FILTER = f"{_BORDER}, int[] origin, str extent, int[]? axes, str method"
_GAUSSIAN = f"float[] sigma, int[] order, {_BORDER}, float truncate, int[]? axes, str method"
_WINDOW = f"int[] size, {_BORDER}, int[] origin, int[]? axes"
_METRIC = "str metric, float? p, Tensor? w, Tensor? V, Tensor? VI"
_FOUND = "Tensor distances, Tensor upstream, Tensor? indices"


def _define(
    name: str, arguments: str, kind: type[Operation], results: str = "Tensor", **fixed: str
) -> None:
    OPERATORS[name] = Operator(name, f"({arguments}) -> {results}", kind, **fixed).overload


for _name in ("correlate", "convolve"):
    _define(
        _name, f"Tensor image, Tensor weights, {_FILTER}, {_MISSING}", Correlation, operation=_name
    )
_define("filter_gradient", f"{_PAIR}, Tensor upstream, {_FILTER}", Correlation)
_define("gaussian_filter", f"Tensor image, {_GAUSSIAN}, {_MISSING}", Gaussian)
_define("gaussian_filter_gradient", f"Tensor upstream, {_GAUSSIAN}", Gaussian)
_define("uniform_filter", f"Tensor image, {_WINDOW}, {_MISSING}", Box)
_define("uniform_filter_gradient", f"Tensor upstream, {_WINDOW}", Box)

for _name in ("paired_distances", "cdist"):
    _define(_name, f"Tensor x, Tensor y, {_METRIC}", Distances, operation=_name)
_define("pdist", f"Tensor x, {_METRIC}", Distances, operation="pdist")
_define(
    "knn",
    f"Tensor queries, Tensor data, SymInt k, {_METRIC}, bool exclude_self=False",
    Distances,
    "(Tensor, Tensor)",
    operation="knn",
)
_define(
    "distance_gradient",
    f"{_PAIR}, str metric, float? p, {_FOUND}, Tensor? w=None, Tensor? V=None, Tensor? VI=None",
    Distances,
)

_define(
    "formula_distances",
    "str metric, Tensor[] arrays, str operation, SymInt k, bool exclude_self",
    FormulaDistances,
    "Tensor[]",
)
_define(
    "formula_distances_gradient",
    f"{_PAIR}, str metric, {_FOUND}, Tensor[] arrays",
    FormulaDistances,
)
_define("map", "str formula, Tensor[] arrays", Map, "Tensor[]")
_define("map_gradient", "str formula, int of, Tensor[] arrays", Map)
_define("stencil", f"str formula, Tensor[] arrays, {_WINDOW}", Stencil, "Tensor[]")
_define("stencil_gradient", f"str formula, int of, Tensor[] arrays, {_WINDOW}", Stencil)

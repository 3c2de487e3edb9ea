"""Calls a function on symbols, as a metric, a map or a stencil, and gives its formula."""

import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hotloop._formulas.graph import (
    BFLOAT16,
    BOOL,
    DTYPES,
    FLOAT32,
    FLOAT64,
    Describe,
    DType,
    Formula,
    Graph,
    Shape,
    UntraceableError,
    describe_array,
)
from hotloop._formulas.symbol import Symbol
from hotloop._formulas.values import NUMBERS, Form
from hotloop._runtime import dtypes

Function = Callable[..., Any]
_PACKAGE = str(Path(__file__).parents[1])


def trace_metric(
    operation: str, function: Function, tables: Sequence[Any], describe: Describe = describe_array
) -> Formula:
    """`tables` are the one or two arrays of rows."""
    described = [
        describe(it, operation, name)
        for it, name in zip(tables, _names_of(operation), strict=False)
    ]
    graph = Graph(operation, 2, FLOAT64, describe)
    form = Form.whole(described[0][0][-1:] or (1,))
    rows = [
        _whole(graph, number, FLOAT64, form, code)
        for number, (_, code) in enumerate((described * 2)[:2])
    ]

    def distance() -> int:
        result = rows[0].operand(_checked(function(*rows))).cast(FLOAT64)
        if result.size != 1:
            raise UntraceableError(
                f"returns an array of shape {result.shape}, but a distance is one number; reduce "
                "it with np.sum or np.max"
            )
        return result.picked(result.form.numbers().item()).node if result.shape else result.node

    return graph.finish([_located(operation, function, distance)])


def _names_of(operation: str) -> tuple[str, str]:
    if operation == "Index":
        return "data", "data"
    return ("queries", "data") if operation in ("knn", "radius_neighbors") else ("x", "y")


class Traced:
    """A map's or a stencil's formula, with the shape and dtype of each result's last axes."""

    def __init__(
        self,
        graph: Graph,
        like: Symbol,
        function: Function,
        arguments: Sequence[Any],
        keeps_bfloat16: bool = False,
    ) -> None:
        def results() -> list[Symbol]:
            returned = function(*arguments)
            self.is_tuple = isinstance(returned, (tuple, list))
            given = returned if self.is_tuple else [returned]
            if not given:
                raise UntraceableError("returns an empty tuple")
            values = [like.operand(_checked(it)) for it in given]
            if graph.opened:
                # Beside values for each pixel, one in the shape of the arrays has channels.
                most = max(map(len, graph.shapes))
                values = [it.with_channels() if it.ndim >= most else it for it in values]
            for value in values:
                if len(value.form.inner) > 1:
                    raise UntraceableError(
                        "returns a whole window for each pixel; reduce it with np.sum, or index it"
                    )
            self.nodes = [it.dense_node() for it in values]
            return values

        values = _located(graph.operation, function, results)
        self.channels: list[Shape] = [it.form.inner for it in values]
        self.codes = [dtypes.code_of_numpy(it.dtype) for it in values]
        for number, value in enumerate(values):
            if keeps_bfloat16 and value.dtype == FLOAT32:
                self.codes[number] = BFLOAT16
                self.nodes[number] = graph.add("cast", self.nodes[number], code=BFLOAT16)
        self.formula = graph.finish(self.nodes)

    def packed(self, results: Any) -> Any:
        """What the core gave, in a tuple just if the function returned one."""
        is_alone = self.is_tuple and len(self.nodes) == 1 and not hasattr(results, "method_reason")
        return (results,) if is_alone else results


def trace_map(
    function: Function, arrays: Sequence[Any], describe: Describe = describe_array
) -> Traced:
    """Python's and NumPy's numbers reach the function as they are."""
    graph = Graph("map", 0, None, describe)
    arguments, symbols, codes = list(arrays), [], set()
    for place, array in enumerate(arrays):
        if type(array) in NUMBERS or isinstance(array, np.generic):
            continue
        shape, code = describe(array, "map", f"array {place}")
        dtype = DTYPES[code]
        node = graph.add(
            "input", code=dtypes.code_of_numpy(dtype), index=graph.add_array(array, shape)
        )
        arguments[place] = Symbol(graph, node, dtype, Form(shape))
        symbols.append(arguments[place])
        codes.add(code)
    if not symbols:
        raise TypeError("map: it needs at least one array")
    keeps_bfloat16 = BFLOAT16 in codes and {it for it in codes if DTYPES[it].itemsize > 1} == {
        BFLOAT16
    }
    return Traced(graph, symbols[0], function, arguments, keeps_bfloat16)


def trace_stencil(
    function: Function, window: Shape, code: int, describe: Describe = describe_array
) -> Traced:
    """`code` is that of the image's dtype."""
    real = np.promote_types(DTYPES[code], FLOAT32)
    graph = Graph("stencil", 1, real, describe)
    pixels = _whole(graph, 0, real, Form.whole(window), code)
    return Traced(graph, pixels, function, [pixels])


def _whole(graph: Graph, number: int, real: DType, form: Form, code: int) -> Symbol:
    symbol = Symbol(
        graph, graph.add("vector", code=dtypes.code_of_numpy(real), index=number), real, form
    )
    symbol.is_truth = DTYPES[code] == BOOL
    return symbol


def _checked(result: Any) -> Any:
    if result is None or isinstance(result, (str, dict)):
        raise UntraceableError(f"returns {result!r}; return a number or an array")
    return result


def _located(operation: str, function: Function, trace: Callable[[], Any]) -> Any:
    """Runs the trace. If it cannot be done, the error names the line of the function."""
    if not callable(function):
        raise TypeError(f"{operation}: the formula must be a function, but is {function!r}")
    try:
        return trace()
    except (TypeError, ValueError, RuntimeError) as error:
        own = next(
            (it for it in (error, error.__cause__) if isinstance(it, UntraceableError)), None
        )
        if own is None and "Symbol" not in str(error):
            raise
        cause = own or f"calls a function that cannot be traced ({error}); use NumPy's functions"
        raise UntraceableError(
            f"{operation}: the formula {cause}{_place_of(error, function)}"
        ) from error


def _place_of(error: Exception, function: Function) -> str:
    """The innermost line in the function's own file, or else where it is defined."""
    frames = [
        it
        for it in traceback.extract_tb(error.__traceback__)
        if not it.filename.startswith(_PACKAGE)
    ]
    if frames:
        frame = [it for it in frames if it.filename == frames[0].filename][-1]
    elif code := getattr(function, "__code__", None):
        frame = traceback.FrameSummary(code.co_filename, code.co_firstlineno, code.co_name)
    else:
        return ""
    return f'\n  File "{frame.filename}", line {frame.lineno}' + (
        f"\n    {frame.line}" if frame.line else ""
    )

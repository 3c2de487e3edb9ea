"""The commands that take tables and give distances."""

import argparse
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import hotloop as hl
from hotloop._cli.distance_inputs import metric_of, read_inputs
from hotloop._cli.distance_output import check_outputs, write_outputs
from hotloop._cli.distance_results import Condensed, Matrix, Neighbours, Paired, Result, Within
from hotloop._cli.jobs import Commands, add_job, progress
from hotloop._cli.table_options import add_table_options, table_options
from hotloop._io import files
from hotloop._io.saved_index import is_index, write_index
from hotloop._io.tables import Table
from hotloop._io.tables.matching import check_pairs, match_columns
from hotloop._ops.distances import FORMULA_METRICS, parameters_of
from hotloop._runtime import memory

# Long work is done in chunks of rows, so that the bar can move. Each chunk prepares or uploads the
# other table again, so there are few, and none is small.
_CHUNK_TERMS = 10**10
_CHUNK_ROWS = 256
_MOST_CHUNKS = 20

_Job = Callable[[Table, Table, argparse.Namespace], Result]


def _plan(
    operation: Callable[..., Any],
    operands: tuple[Any, ...],
    arguments: argparse.Namespace,
    **flags: bool,
) -> tuple[hl.Explanation, dict[str, Any]]:
    """Checks the call and that its result fits. Returns its plan, and keywords for that device."""
    keywords = metric_of(arguments) | flags | {"device": arguments.device}
    plan = hl.explain(operation, *operands, **keywords)
    # knn has indices too, and holds each chunk twice.
    item_size = 32 if operation is hl.knn else np.dtype(plan.dtype).itemsize
    shape = " x ".join(f"{length:,}" for length in plan.shape)
    memory.require(math.prod(plan.shape) * item_size, f"a result of {shape} distances")
    return plan, keywords | {"device": plan.device}


def _chunks(a: Table, b: Table, metric: str, is_whole: bool = False) -> Iterator[slice]:
    """Yields slices of `a`'s rows, and advances a progress bar after each."""
    rows = len(a.values)
    count = min(rows * b.values.size // _CHUNK_TERMS, rows // _CHUNK_ROWS, _MOST_CHUNKS)
    # Each chunk would find the default V or VI again, and under cdist from other rows.
    if count < 2 or is_whole or parameters_of(metric) & {"V", "VI"}:
        count = 1
    with progress("Measuring", count if count > 1 else None) as advance:
        for i in range(count):
            yield slice(rows * i // count, rows * (i + 1) // count)
            advance(1)


def _cdist(a: Table, b: Table, arguments: argparse.Namespace) -> Result:
    plan, keywords = _plan(hl.cdist, (a.values, b.values), arguments)
    matrix = np.empty(plan.shape, plan.dtype)
    for chunk in _chunks(a, b, arguments.metric):
        hl.cdist(a.values[chunk], b.values, out=matrix[chunk], **keywords)
    return Matrix(a, b, matrix)


def _pdist(a: Table, _: Table, arguments: argparse.Namespace) -> Result:
    if len(a.values) < 2:
        raise ValueError(f"{a.source} has one row, and so no pairs")
    keywords = _plan(hl.pdist, (a.values,), arguments)[1]
    with progress("Measuring", None):
        return Condensed(a, a, hl.pdist(a.values, **keywords))


def _paired(a: Table, b: Table, arguments: argparse.Namespace) -> Result:
    check_pairs(a, b, arguments.by_position)
    keywords = _plan(hl.paired_distances, (a.values, b.values), arguments)[1]
    with progress("Measuring", None):
        return Paired(a, b, hl.paired_distances(a.values, b.values, **keywords))


def _knn(queries: Table, data: Table, arguments: argparse.Namespace) -> Result:
    k, rows = arguments.k, len(data.values) - arguments.exclude_self
    if not 1 <= k <= rows:
        other = "other " * arguments.exclude_self
        raise ValueError(
            f"-k is {k}, but must be from 1 to {rows}, the {other}rows in {data.source}"
        )
    plan, keywords = _plan(
        hl.knn, (queries.values, data.values, k), arguments, exclude_self=arguments.exclude_self
    )
    found = np.empty(plan.shape, [("index", np.int64), ("distance", plan.dtype)])
    # A shortcut would be built again for each chunk, and a chunk would number its queries from 0.
    is_whole = arguments.exclude_self or plan.method in ("screen", "tree")
    for chunk in _chunks(queries, data, arguments.metric, is_whole):
        distances, indices = hl.knn(queries.values[chunk], data.values, k, **keywords)
        found["distance"][chunk], found["index"][chunk] = distances, indices
    return Neighbours(queries, data, found)


def _radius(queries: Table, data: Table, arguments: argparse.Namespace) -> Result:
    operands = (queries.values, data.values, arguments.radius)
    keywords = _plan(hl.radius_neighbors, operands, arguments, exclude_self=arguments.exclude_self)[
        1
    ]
    with progress("Measuring", None):
        distances, indices, offsets = hl.radius_neighbors(*operands, **keywords)
    found = np.empty(
        len(indices), [("query", np.int64), ("index", np.int64), ("distance", distances.dtype)]
    )
    found["query"] = np.repeat(np.arange(len(queries.values)), np.diff(offsets))
    found["index"], found["distance"] = indices, distances
    return Within(queries, data, found)


def _run(arguments: argparse.Namespace) -> int:
    paths = [path for path in (arguments.a, arguments.b) if path is not None]
    options = table_options(arguments, len(paths))
    check_outputs(arguments, paths)
    a, b = read_inputs(paths, options, arguments)
    write_outputs(
        arguments.job(a, match_columns(a, b, arguments.by_position), arguments), arguments
    )
    return 0


def _save_index(arguments: argparse.Namespace) -> int:
    if not is_index(arguments.output):
        raise ValueError(f"{arguments.output}: an index's name must end in .npz")
    files.check_replaceable(arguments.output)
    table = read_inputs([arguments.a], table_options(arguments, 1), arguments)[0]
    hl.Index(table.values, **metric_of(arguments), device=arguments.device)  # for its errors
    write_index(arguments.output, table, metric_of(arguments))
    return 0


def _add_with_metric(
    commands: Commands, name: str, summary: str, first: str
) -> argparse.ArgumentParser:
    command = add_job(commands, name, summary)
    command.add_argument("a", metavar=first, help="a CSV, TSV or .npy table; - is standard input")
    command.add_argument(
        "--metric",
        help="euclidean (the default), cosine or any other of SciPy's; or neg_inner_product, "
        + ", ".join(FORMULA_METRICS),
    )
    command.add_argument("-p", "--p", type=float, help="the power, for --metric minkowski")
    command.add_argument(
        "--packed",
        action="store_true",
        default=None,
        help="each value is a byte of 8 bits, for hamming (then the default) or a boolean metric",
    )
    return command


def _add(
    commands: Commands, name: str, job: _Job, summary: str, first: str = "A"
) -> argparse.ArgumentParser:
    command = _add_with_metric(commands, name, summary, first)
    command.add_argument(
        "-o",
        "--output",
        default="-",
        metavar="FILE",
        help="a .csv, .tsv or .npy file (default: CSV on standard output)",
    )
    command.add_argument(
        "--exact-names",
        action="store_true",
        help="write names as they are, with no apostrophe to keep them text in a spreadsheet",
    )
    if job is not _radius:
        command.add_argument(
            "--plot", metavar="FILE", help="also save a heat map: .png, .svg or .pdf"
        )
    if job is not _pdist:
        command.add_argument(
            "--by-position", action="store_true", help="match the tables by position, not by names"
        )
    add_table_options(command)
    command.set_defaults(run=_run, job=job, b=None, by_position=False, plot=None)
    return command


def add_commands(commands: Commands) -> None:
    command = _add(commands, "cdist", _cdist, "the distance from every row of A to every row of B")
    command.add_argument("b", metavar="B", nargs="?", help="another table (default: A)")

    _add(commands, "pdist", _pdist, "the distance within each pair of a table's rows")

    command = _add(commands, "paired", _paired, "the distance from each row of A to that row of B")
    command.add_argument("b", metavar="B", help="a table with as many rows, or with one")

    nearest = _add(commands, "knn", _knn, "the rows of a table nearest to each query", "QUERIES")
    nearest.add_argument("-k", type=int, required=True, help="how many neighbours to find")
    within = _add(
        commands, "radius", _radius, "the rows of a table within a radius of each query", "QUERIES"
    )
    within.add_argument("-r", "--radius", type=float, required=True, help="the greatest distance")
    for command in (nearest, within):
        command.add_argument("b", metavar="DATA", help="the table or the index to search")
        command.add_argument(
            "--exclude-self", action="store_true", help="leave out row i of DATA for query i"
        )

    command = _add_with_metric(commands, "index", "save a table and its metric, to search", "DATA")
    command.add_argument("-o", "--output", required=True, metavar="FILE", help="a .npz file")
    add_table_options(command)
    command.set_defaults(run=_save_index)

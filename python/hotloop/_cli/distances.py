"""The commands that take tables and give distances."""

import argparse
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import hotloop as hl
from hotloop._cli.distance_output import check_outputs, write_outputs
from hotloop._cli.distance_results import Condensed, Matrix, Neighbours, Paired, Result
from hotloop._cli.jobs import Commands, add_job, progress
from hotloop._cli.table_options import add_table_options, table_options
from hotloop._cli.table_report import report_reading
from hotloop._io.tables import Table, read_table
from hotloop._io.tables.matching import check_pairs, match_columns
from hotloop._ops.distances import parameters_of
from hotloop._runtime import memory

# Long work is done in chunks of rows, so that the bar can move. Each chunk prepares or uploads the
# other table again, so there are few, and none is small.
_CHUNK_TERMS = 10**10
_CHUNK_ROWS = 256
_MOST_CHUNKS = 20

_Job = Callable[[Table, Table, argparse.Namespace], Result]


def _plan(
    operation: Callable[..., Any], operands: tuple[Any, ...], arguments: argparse.Namespace
) -> tuple[hl.Explanation, dict[str, Any]]:
    """Checks the call and that its result fits. Returns its plan, and keywords for that device."""
    keywords = {"metric": arguments.metric, "p": arguments.p, "device": arguments.device}
    plan = hl.explain(operation, *operands, **keywords)
    # knn has indices too, and holds each chunk twice.
    item_size = 32 if operation is hl.knn else np.dtype(plan.dtype).itemsize
    shape = " x ".join(f"{length:,}" for length in plan.shape)
    memory.require(math.prod(plan.shape) * item_size, f"a result of {shape} distances")
    return plan, keywords | {"device": plan.device}


def _chunks(a: Table, b: Table, metric: str) -> Iterator[slice]:
    """Yields slices of `a`'s rows, and advances a progress bar after each."""
    rows = len(a.values)
    count = min(rows * b.values.size // _CHUNK_TERMS, rows // _CHUNK_ROWS, _MOST_CHUNKS)
    # Each chunk would find the default V or VI again, and under cdist from other rows.
    if count < 2 or parameters_of(metric) & {"V", "VI"}:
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
    k, rows = arguments.k, len(data.values)
    if not 1 <= k <= rows:
        raise ValueError(f"-k is {k}, but must be from 1 to {rows}, the rows in {data.source}")
    plan, keywords = _plan(hl.knn, (queries.values, data.values, k), arguments)
    found = np.empty(plan.shape, [("index", np.int64), ("distance", plan.dtype)])
    for chunk in _chunks(queries, data, arguments.metric):
        distances, indices = hl.knn(queries.values[chunk], data.values, k, **keywords)
        found["distance"][chunk], found["index"][chunk] = distances, indices
    return Neighbours(queries, data, found)


def _run(arguments: argparse.Namespace) -> int:
    paths = [path for path in (arguments.a, arguments.b) if path is not None]
    options = table_options(arguments, len(paths))
    check_outputs(arguments, paths)
    a = b = read_table(paths[0], options[0], progress)
    if (paths[-1], options[-1]) != (paths[0], options[0]):
        b = read_table(paths[-1], options[-1], progress)
    for table in [a] if a is b else [a, b]:
        report_reading(table)
    for flag, columns in (("--ignore", arguments.ignore), ("--keep", arguments.keep)):
        for column in columns:
            if column not in a.found + b.found:
                raise ValueError(f"{flag}: no text table has a column {column!r}")
    b = match_columns(a, b, arguments.by_position)
    write_outputs(arguments.job(a, b, arguments), arguments)
    return 0


def _add(
    commands: Commands, name: str, job: _Job, summary: str, first: str = "A"
) -> argparse.ArgumentParser:
    command = add_job(commands, name, summary)
    command.add_argument("a", metavar=first, help="a CSV, TSV or .npy table; - is standard input")
    command.add_argument(
        "--metric",
        default="euclidean",
        help="euclidean (the default), cityblock, cosine, canberra, or any other of SciPy's",
    )
    command.add_argument("-p", "--p", type=float, help="the power, for --metric minkowski")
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
    command.add_argument("--plot", metavar="FILE", help="also save a heat map: .png, .svg or .pdf")
    if job is not _pdist:
        command.add_argument(
            "--by-position", action="store_true", help="match the tables by position, not by names"
        )
    add_table_options(command)
    command.set_defaults(run=_run, job=job, b=None, by_position=False)
    return command


def add_commands(commands: Commands) -> None:
    command = _add(commands, "cdist", _cdist, "the distance from every row of A to every row of B")
    command.add_argument("b", metavar="B", nargs="?", help="another table (default: A)")

    _add(commands, "pdist", _pdist, "the distance within each pair of a table's rows")

    command = _add(commands, "paired", _paired, "the distance from each row of A to that row of B")
    command.add_argument("b", metavar="B", help="a table with as many rows, or with one")

    command = _add(commands, "knn", _knn, "the rows of a table nearest to each query", "QUERIES")
    command.add_argument("b", metavar="DATA", help="the table to search")
    command.add_argument("-k", type=int, required=True, help="how many neighbours to find")

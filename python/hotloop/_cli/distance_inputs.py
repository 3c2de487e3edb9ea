"""Reading a distance command's tables, and its metric."""

import argparse
from typing import Any

import numpy as np

from hotloop._cli.jobs import progress
from hotloop._cli.table_report import report_reading
from hotloop._io.saved_index import is_index, read_index
from hotloop._io.tables import Options, Table, read_table


def read_inputs(
    paths: list[str], options: list[Options], arguments: argparse.Namespace
) -> tuple[Table, Table]:
    """Returns the first and the last table, and completes the metric in `arguments`."""
    a = b = _read(paths[0], options[0], arguments)
    if (paths[-1], options[-1]) != (paths[0], options[0]):
        b = _read(paths[-1], options[-1], arguments)
    for table in [a] if a is b else [a, b]:
        report_reading(table)
    for flag, columns in (("--ignore", arguments.ignore), ("--keep", arguments.keep)):
        for column in columns:
            if column not in a.found + b.found:
                raise ValueError(f"{flag}: no text table has a column {column!r}")
    if arguments.metric is None:
        arguments.metric = "hamming" if arguments.packed else "euclidean"
    if arguments.metric == "haversine":
        _check_radians(a)
        _check_radians(b)
    return (_as_bytes(a), _as_bytes(b)) if arguments.packed else (a, b)


def metric_of(arguments: argparse.Namespace) -> dict[str, Any]:
    return {"metric": arguments.metric, "p": arguments.p, "packed": bool(arguments.packed)}


def _read(path: str, options: Options, arguments: argparse.Namespace) -> Table:
    if not is_index(path):
        return read_table(path, options, progress)
    table, metric = read_index(path)
    for name, value in metric.items():
        if getattr(arguments, name) not in (None, value):
            raise ValueError(
                f"{path} was made for {name}={value}; leave --{name} out, or make another index"
            )
        setattr(arguments, name, value)
    return table


def _check_radians(table: Table) -> None:
    """Files mostly hold degrees, which would give distances that look right and are not."""
    if table.values.shape[1] != 2:
        return
    if (wrong := np.argwhere(abs(table.values) > [np.pi / 2 + 1e-4, 2 * np.pi + 1e-4])).size:
        row, column = wrong[0]
        raise ValueError(
            f"{table.source}: row {row + 1} holds {table.values[row, column]}, but haversine takes "
            "a latitude and then a longitude, in radians"
        )


def _as_bytes(table: Table) -> Table:
    with np.errstate(invalid="ignore"):
        values = table.values.astype(np.uint8, copy=False)
    if values is not table.values and (wrong := np.argwhere(values != table.values)).size:
        row, column = wrong[0]
        raise ValueError(
            f"{table.source}: row {row + 1} holds {table.values[row, column]}, "
            "but --packed takes bytes, from 0 to 255"
        )
    return table._replace(values=values)

"""Writing a distance command's result: to a file or standard output, and as a heat map."""

import argparse
import codecs
import contextlib
import os
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hotloop._cli import heat_map
from hotloop._cli.distance_results import Dialect, Result
from hotloop._cli.jobs import progress
from hotloop._io import files

_NPY_BATCH = 1 << 24  # bytes written between updates of the bar


def check_outputs(arguments: argparse.Namespace, inputs: Sequence[str]) -> None:
    """Refuses a bad output path before the work starts."""
    if Path(arguments.output).suffix.lower() not in ("", ".csv", ".tsv", ".txt", ".npy"):
        raise ValueError(f"{arguments.output}: the result's name must end in .csv, .tsv or .npy")
    if arguments.plot:
        heat_map.format_of(arguments.plot)
    for path in {arguments.output, arguments.plot} - {"-", None}:
        files.check_replaceable(path)
        if os.path.isfile(path) and os.path.realpath(path) in map(os.path.realpath, inputs):
            raise ValueError(f"{path} is an input, and the result would replace it")


def write_outputs(result: Result, arguments: argparse.Namespace) -> None:
    with contextlib.ExitStack() as stack:  # the picture is kept only if the result is written
        if arguments.plot:
            kind = heat_map.format_of(arguments.plot)
            with progress("Drawing", None):
                picture = heat_map.draw(*result.grid(), arguments.metric, kind)
            file = stack.enter_context(files.replacing(arguments.plot))
            file.write(picture)
            file.flush()
        separator = "\t" if arguments.output.lower().endswith(".tsv") else ","
        dialect = Dialect(separator, arguments.exact_names)
        if arguments.output == "-":
            _print(result, dialect)
        else:
            with contextlib.suppress(BrokenPipeError):
                _save(result, arguments.output, dialect)


def _print(result: Result, dialect: Dialect) -> None:
    # On a terminal the rows themselves show progress, and a bar would break them up.
    quiet = contextlib.nullcontext(lambda _: None)
    try:
        with quiet if sys.stdout.isatty() else progress("Writing", len(result.array)) as advance:
            for text, rows in result.csv(dialect):
                sys.stdout.buffer.write(text.encode())
                advance(rows)
            sys.stdout.buffer.flush()
    except OSError as error:
        with open(os.devnull, "wb") as nowhere:  # or Python's own flush fails again at exit
            os.dup2(nowhere.fileno(), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            raise OSError(error.errno, error.strerror, "standard output") from None


def _save(result: Result, path: str, dialect: Dialect) -> None:
    array = result.array
    with files.replacing(path) as file, progress("Writing", len(array)) as advance:
        if path.lower().endswith(".npy"):
            fields = np.lib.format.header_data_from_array_1_0(array)
            np.lib.format.write_array_header_1_0(file, fields)
            step = max(1, _NPY_BATCH // max(array[:1].nbytes, 1))
            batches = (array[start : start + step] for start in range(0, len(array), step))
            pieces = ((batch.tobytes(), len(batch)) for batch in batches)
        else:
            names = (*(result.a.row_names or ()), *(result.b.row_names or ()))
            if not (dialect.has_exact_names or all(map(str.isascii, names))):
                file.write(codecs.BOM_UTF8)  # without it, Excel assumes a Windows code page
            pieces = ((text.encode(), rows) for text, rows in result.csv(dialect))
        for data, rows in pieces:
            file.write(data)
            advance(rows)

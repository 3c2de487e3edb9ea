"""The file of `hotloop index`: a table with its names and its metric, in NumPy's .npz format.

It holds the array "rows", and in "settings" the JSON of all else. Nothing in it is pickled.
"""

import json
import os
import zipfile
from typing import Any

import numpy as np

from hotloop._io import files
from hotloop._io.tables import Table
from hotloop._runtime import memory

_FORMAT = 1
_METRIC_KEYS = ("metric", "p", "packed")


def is_index(path: str) -> bool:
    return path.lower().endswith(".npz")


def write_index(path: str, table: Table, metric: dict[str, Any]) -> None:
    names = {"row_names": table.row_names, "column_names": table.column_names}
    settings = json.dumps({"hotloop_index": _FORMAT} | names | metric)
    with files.replacing(path) as file:
        np.savez(file, rows=table.values, settings=np.frombuffer(settings.encode(), np.uint8))


def read_index(path: str) -> tuple[Table, dict[str, Any]]:
    """Returns the table, and its metric as keywords."""
    memory.require(os.path.getsize(path), f"reading {path}")
    try:
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file) as stored:
            settings, rows = json.loads(stored["settings"].tobytes()), stored["rows"]
        version = settings["hotloop_index"]
        if version == _FORMAT:
            table = Table(path, rows, settings["row_names"], settings["column_names"])
            metric = {key: settings[key] for key in _METRIC_KEYS}
    except (EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile):
        raise ValueError(f"{path}: it is damaged, or was not made by 'hotloop index'") from None
    if version != _FORMAT:
        raise ValueError(f"{path}: its format is {version!r}; use a later hotloop to read it")
    return table, metric

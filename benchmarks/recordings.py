"""Reads and writes recordings: the JSON files of record.py and of `hotloop bench --json`."""

import hashlib
import json
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).parent / "results"
Recording = dict[str, Any]
Row = dict[str, Any]

_SIGNIFICANT_DIGITS = 4


def load(path: Path) -> Recording:
    recording: Recording = json.loads(path.read_text())
    return recording


def kind_of(recording: Recording) -> str:
    """One of "cpu", "cuda" and "opencl"."""
    return str(recording["device"]).partition(":")[0]


def rows_of(recording: Recording) -> dict[str, Row]:
    return {row["row"]: row for row in recording["results"] if "row" in row}


def sweep_of(recording: Recording) -> list[dict[str, Any]]:
    """The results for each filter size, which are all that `hotloop bench --sweep` saves."""
    return recording.get("sweep") or [it for it in recording["results"] if "size" in it]


def is_right(row: Row) -> bool:
    return bool(row["error"] <= row["error_bound"])


def newest(folder: Path = FOLDER) -> dict[str, Recording]:
    """The latest recording for each kind of device."""
    recordings = sorted(map(load, sorted(folder.glob("*.json"))), key=lambda it: it["date"])
    return {kind_of(recording): recording for recording in recordings}


def digest(found: dict[str, Recording]) -> str:
    """A chart holds this, since the rest of its bytes depend on the version of Matplotlib."""
    return hashlib.sha256(json.dumps(found, sort_keys=True).encode()).hexdigest()


def _compact(value: object) -> str:
    rounded = json.loads(
        json.dumps(value), parse_float=lambda it: float(f"{float(it):.{_SIGNIFICANT_DIGITS}g}")
    )
    return json.dumps(rounded, separators=(",", ":"))


def save(recording: Recording, path: Path) -> None:
    """Gives each result one line, for short diffs. An interruption leaves the old file whole."""
    fields = []
    for key, value in recording.items():
        if key in ("results", "sweep") and value:
            fields.append(f'"{key}":[\n' + ",\n".join(map(_compact, value)) + "\n]")
        else:
            fields.append(f'"{key}":{_compact(value)}')
    draft = path.with_suffix(".tmp")
    draft.write_text("{\n" + ",\n".join(fields) + "\n}\n")
    draft.replace(path)

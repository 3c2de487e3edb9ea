"""Telling the user how a table was read."""

import sys
from collections.abc import Sequence

from hotloop._io.tables import Table

_MOST_LISTED = 8


def report_reading(table: Table) -> None:
    """Prints what was left out, and on a terminal also a summary."""
    notes = []
    if sys.stderr.isatty():
        rows, features = table.values.shape
        size = f"{rows:,} row{'s' * (rows != 1)} of {features:,} feature{'s' * (features != 1)}"
        labels = f"labels in {_listed(table.labels)}" if table.labels else "no labels"
        notes.append(f"{size}, and {labels}")
    else:
        notes += [f"{column} holds labels, and is left out" for column in table.left_out]
    if len(lines := table.unread_lines) == 1:
        notes.append(f"line {lines[0]} is not a row, and is left out")
    elif lines:
        notes.append(f"lines {_listed(lines)} are not rows, and are left out")
    for note in notes:
        print(f"hotloop: {table.source}: {note}", file=sys.stderr)


def _listed(items: Sequence[object]) -> str:
    more = f" and {len(items) - _MOST_LISTED:,} more" if len(items) > _MOST_LISTED else ""
    return ", ".join(map(str, items[:_MOST_LISTED])) + more

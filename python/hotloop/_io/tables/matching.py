"""Checks by their names that the columns, or the rows, of two tables correspond."""

import re
import unicodedata

from hotloop._io.tables.table import Table, shown

_REMEDY = "to go by position, whatever the names, use --by-position"


def _keys(names: list[str] | None) -> list[str]:
    """The names, normalized for case, Unicode form, spaces and underscores."""
    folded = (unicodedata.normalize("NFKC", name).casefold() for name in names or ())
    return [re.sub(r"[\s_]+", " ", name) for name in folded]


def match_columns(a: Table, b: Table, by_position: bool) -> Table:
    """`b`, with its columns in the order of `a`'s."""
    m, n = a.values.shape[1], b.values.shape[1]
    ours, theirs = _keys(a.column_names), _keys(b.column_names)
    is_aligned = by_position or not ours or not theirs or ours == theirs
    for table, keys, other, others in ((a, ours, b, set(theirs)), (b, theirs, a, set(ours))):
        for name, key in zip(table.column_names or (), keys, strict=True):
            if not is_aligned and key not in others:
                remedy = _REMEDY if m == n else "leave it out with --ignore"
                problem = f"{table.source} has a column {shown(name)} that {other.source} lacks"
                raise ValueError(f"{problem}; {remedy}")
    if m != n:
        raise ValueError(f"{a.source} has {m} columns of values and {b.source} has {n}")
    if is_aligned:
        return b
    places = {key: i for i, key in enumerate(theirs)}
    if len(places) < len(theirs):
        raise ValueError(f"{b.source} has its columns in another order, and repeats one; {_REMEDY}")
    return b._replace(values=b.values[:, [places[it] for it in ours]], column_names=a.column_names)


def check_pairs(a: Table, b: Table, by_position: bool) -> None:
    m, n = len(a.values), len(b.values)
    if m != n and 1 not in (m, n):
        sizes = f"{a.source} has {m} rows and {b.source} has {n}"
        raise ValueError(f"{sizes}, but pairs need the same number, or a single row")
    if by_position or a.row_names is None or b.row_names is None:
        return
    ours, theirs = _keys(a.row_names), _keys(b.row_names)
    if ours != theirs and sorted(ours) == sorted(theirs):
        i = next(i for i, key in enumerate(ours) if key != theirs[i])
        raise ValueError(
            f"{a.source} and {b.source} have the same row names in different orders, so "
            f"{shown(a.row_names[i])} would be paired with {shown(b.row_names[i])}; {_REMEDY}"
        )

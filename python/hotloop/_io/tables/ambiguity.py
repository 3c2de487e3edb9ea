"""Refuses to guess about numbers that may not be features: headers, labels and totals."""

import re
import shlex
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hotloop._io.tables.header import Layout
from hotloop._io.tables.labels import called
from hotloop._io.tables.table import Options, TableError, shown
from hotloop._io.tables.titles import TOTAL, may_be_label, mention_genes, words

_MOST_NAMED = 6  # the most columns that one message names


def _is_whole(rows: NDArray[Any]) -> Any:
    return (rows == np.round(rows)).all(axis=-1)


def _has_equal_steps(rows: NDArray[Any]) -> Any:
    steps = np.diff(rows)
    return ((steps == steps[..., :1]) & (steps != 0)).all(axis=-1)


def _stands_out(first: NDArray[Any], rest: NDArray[Any], shortest: int) -> bool:
    """Whether a row or a column rises as names do (0, 1, 2; years; ids), unlike the rest."""
    if len(first) < 2 or not len(rest) or first[0] < 0 or not (np.diff(first) > 0).all():
        return False
    is_alone = len(first) >= 8 and not (np.diff(rest) >= 0).all(axis=1).any()
    is_year = [((it >= 1800) & (it <= 2200)).all(axis=-1).any() for it in (first, rest)]
    is_large = len(rest) >= 2 and first[0] >= max(100, 10 * np.abs(rest).max())
    # Among whole numbers, a short run of equal steps comes by chance.
    is_plain = _is_whole(rest).any()
    fewest = 2 * shortest - 1 if is_plain else shortest
    is_counting = _has_equal_steps(first) and len(first) >= fewest
    is_counting &= not (is_plain and _has_equal_steps(rest).all())
    return bool(is_alone or (_is_whole(first) and (is_year == [1, 0] or is_large or is_counting)))


def check_rows(layout: Layout, values: NDArray[Any], names: list[str], options: Options) -> None:
    """The first row may be a header, and the last a total. Under --transpose any may be labels."""
    if options.header is None and not any(layout.titles) and not layout.header_line:
        top, rest = values[0], values[1 : len(layout.sample[0])]
        has_corner = len(names) > 1 and may_be_label(names[0]) and not may_be_label(names[1])
        shortest = 2 if top[0] == 0 and top[-1] == len(top) - 1 else 3  # pandas counts from 0
        if has_corner or (names and options.transpose) or _stands_out(top, rest, shortest):
            start = shown(", ".join(cells[0] for cells in layout.sample[:12]))
            problem = f"line {layout.lines[0]} ({start}) may hold column names or values"
            raise TableError(problem, "use --header yes or --header no")
    if options.transpose:
        settled = called(names, options.keep + options.ignore, by_number=False)
        rows = [i for i, name in enumerate(names) if i not in settled and may_be_label(name)]
        _refuse({f"line {layout.lines[i]} ({shown(names[i])})": names[i] for i in rows})
    elif options.skip_last is None and len(names) > 2 and TOTAL.fullmatch(words(names[-1])):
        problem = f"line {layout.lines[-1]} ({shown(names[-1])}) may sum up the rows above it"
        raise TableError(problem, "leave it out with --skip-last 1, or keep it with --skip-last 0")


def check_columns(
    layout: Layout, values: NDArray[Any], features: list[int], labels: list[int], options: Options
) -> None:
    columns, ambiguous = values[: len(layout.sample[0])].T, []
    has_genes = mention_genes(layout.titles)
    # Labels come first, so numbers that stand before a column of them may be labels too.
    last_label = max((i for i in labels if i < features[-1]), default=-1)
    wholes, counts = _is_whole(columns), (np.diff(columns) == 1).all(axis=1)
    has_index = len(values) >= 8 and _has_equal_steps(columns).sum() == 1 < len(features)
    for k, i in enumerate(features):
        cells, is_first, is_whole = layout.sample[i], i == layout.columns[0], wholes[k]
        is_distinct = "".join(cells).isdigit() and len(set(cells)) == len(cells) > 2
        is_ordered = is_first and is_whole and _stands_out(columns[0], columns[1:], 3)
        is_padded = is_whole and re.search(r" 0\d", " ".join(("", *cells)))
        is_beside = i < last_label and (is_distinct or (is_first and (is_whole or i + 1 in labels)))
        is_beside = is_beside and (counts[k] or columns[k].min() > 0)
        is_titled = may_be_label(layout.titles[i], is_whole, has_genes)
        is_titled |= (is_first or is_distinct) and layout.titles[i].lower().endswith("id")
        is_ordered |= is_distinct and has_index and counts[k]
        if is_titled or is_beside or is_padded or is_ordered:
            ambiguous.append(i)
    first = min(features + labels)
    kept = called(layout.titles, options.keep) | ({first} if options.row_names is False else set())
    ambiguous = [i for i in ambiguous if i not in kept]
    hint = "for the first column, use --row-names yes or --row-names no; or " * (first in ambiguous)
    _refuse({layout.place(i): layout.titles[i] or str(i + 1) for i in ambiguous}, hint)


def _refuse(names: dict[str, str], hint: str = "") -> None:
    """Raises if `names` is not empty. It maps each ambiguous place to its name for --ignore."""
    if places := list(names)[:_MOST_NAMED]:
        flags = " ".join(f"--ignore {shlex.quote(shown(names[it])[1:-1])}" for it in places)
        problem = f"{', '.join(places)} may hold labels or bookkeeping, and not features"
        raise TableError(problem, f"{hint}leave out with {flags}, or keep with --keep")

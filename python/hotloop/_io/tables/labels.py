"""Which columns hold features, and which hold labels."""

import re
from collections.abc import Sequence

from hotloop._io.tables import titles
from hotloop._io.tables.header import Layout
from hotloop._io.tables.names import from_cell
from hotloop._io.tables.numbers import is_missing, is_number, is_text
from hotloop._io.tables.table import Options, TableError

_DATE = re.compile(r"\d{1,4}([-./])\w{1,3}\1\d{2,4}\b.*")
# Text that stands for a value, and so must not pass for a name: 5 cm, 1.5x, 12%, $3, <0.1, yes.
_VALUE = re.compile(
    r"[-+\u2212]?(\d*[.,]\d+\D*|[\d.,]+(\s\D*|[%$€£¥°-].?(?<!\w)|[kcmµ]?[gm]))"
    r"|-?[$€£¥<>~(]\s?-?[\d.,]+\)?|(?i:yes|no)"
)


def called(names: Sequence[str], words: Sequence[str], by_number: bool = True) -> set[int]:
    """The indices of the names that equal one of `words`. A word may also be a number from 1."""
    places = set()
    for word in words:
        named = {i for i, name in enumerate(names) if name.casefold() == word.casefold()}
        places |= named or {i for i in range(len(names)) if by_number and word == str(i + 1)}
    return places


def is_square(layout: Layout) -> bool:
    """Whether the columns have the rows' names, as in a matrix of distances."""
    names = list(map(from_cell, layout.sample[0]))
    return len(layout.lines) == len(layout.titles) - 1 and layout.titles[1:][: len(names)] == names


def find_columns(layout: Layout, options: Options) -> tuple[list[int], list[int]]:
    """The columns of features, and those of labels, with the best one for row names first."""
    columns = sorted(set(layout.columns) - called(layout.titles, options.ignore))
    given = {} if options.row_names is None else dict.fromkeys(columns[:1], options.row_names)
    given |= dict.fromkeys(called(layout.titles, options.keep), False)
    candidates = columns[:1] if is_square(layout) else columns
    has_genes = titles.mention_genes(layout.titles)
    labels = [i for i in candidates if given.get(i, _holds_labels(layout, i, has_genes))]
    if not (features := sorted(set(columns).difference(labels))):
        raise TableError("it has no columns of values", "name one with --keep")
    if not options.row_names:  # a constant, and the index that pandas or R adds, give way to names
        labels.sort(key=lambda i: len(set(layout.sample[i])) == 1)
        unnamed = [i for i in labels if layout.titles[i] in ("", "Unnamed: 0")]
        labels.sort(key=lambda i: i in unnamed and "".join(layout.sample[i]).isdigit())
    return features, labels


def _holds_labels(layout: Layout, column: int, has_genes: bool) -> bool:
    is_first = column == layout.columns[0]
    title, cells = layout.titles[column], layout.sample[column]
    if titles.is_identifier(title):  # but a bare ID with fractions may be an inner diameter
        return title != "ID" or not any(re.fullmatch(r"\d*[.,]\d+", cell) for cell in cells)
    if titles.may_be_label(title, has_genes=has_genes) and any(map(is_text, cells)):
        return True
    if not is_first and is_number(cells[0]):
        return False
    present = [cell for cell in cells if not is_missing(cell)]
    names = [cell for cell in present if is_text(cell) and not _VALUE.fullmatch(cell)]
    if is_first:
        return 2 * len(names) > len(present) or (bool(layout.header_line) and not title)
    is_sure = all(not name[0].isdigit() or _DATE.fullmatch(name) for name in names)
    return is_sure and 0 < len(names) == len(present)

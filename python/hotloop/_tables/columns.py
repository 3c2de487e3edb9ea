"""Which columns hold values, and which one holds the rows' names."""

import re

from hotloop._tables.header import Head
from hotloop._tables.numbers import is_missing, is_number, is_text
from hotloop._tables.table import Options, TableError

_UNNAMED = "Unnamed: 0"  # what pandas calls its index, once it has read it back as a column
_IDENTIFIER = re.compile(r"(?i:(.*[\W_])?(id|name)|index|idx|#|row_?names?)|.*[a-z]I[dD]")
_DATE = re.compile(r"\d{1,4}([-./])\w{1,3}\1\d{2,4}\b.*")
# Text that stands for a value, and so must not pass for a name: 5 cm, 1.5x, 12%, $3, <0.1, yes.
_VALUE = re.compile(
    r"[-+\u2212]?(\d*[.,]\d+\D*|[\d.,]+(\s\D*|[%$€£¥°-].?(?<!\w)|[kcmµ]?[gm]))"
    r"|-?[$€£¥<>~(]\s?-?[\d.,]+\)?|(?i:yes|no)"
)


def columns_called(head: Head, word: str) -> list[int]:
    """Those with that name or, failing any, with that number."""
    titles = head.header.cells if head.header else []
    named = [i for i, title in enumerate(titles) if title.casefold() == word.casefold()]
    return named or [i for i in head.columns if word == str(i + 1)]


def find_columns(head: Head, options: Options) -> tuple[int | None, list[int], list[int]]:
    """The column of names, if there is one, those of values, and any other columns of labels."""
    ignored = {i for word in options.ignore for i in columns_called(head, word)}
    columns = [i for i in head.columns if i not in ignored]
    labels = [i for i in columns if options.row_names is not False and _holds_names(head, i)]
    if options.row_names and columns and columns[0] not in labels:
        labels.insert(0, columns[0])
    values = sorted(set(columns) - set(labels))
    if len(labels) > 1 and not options.row_names and _is_row_count(head, labels[0]):
        del labels[0]  # pandas's own index, beside real names
    if not values:
        raise TableError(
            "it has no columns of values", "if its names are values, use --row-names no"
        )
    return (labels[0] if labels else None), values, labels[1:]


def _is_row_count(head: Head, column: int) -> bool:
    is_unnamed = head.header is not None and head.title(column) in ("", _UNNAMED)
    return is_unnamed and all(map(str.isdigit, head.cells_of(column)))


def _holds_names(head: Head, column: int) -> bool:
    is_first = column == head.columns[0]
    title, cells = head.title(column), head.cells_of(column)
    # ID may be an inner diameter, but then it has fractions.
    fractions = (is_number(cell) and re.search(r"[.,]\d*[1-9]", cell) for cell in cells)
    if (_IDENTIFIER.fullmatch(title) or title == _UNNAMED) and not any(fractions):
        return True
    if is_first and head.header and not title:
        return True
    if not is_first and is_number(cells[0]):
        return False
    cells = [cell for cell in cells if not is_missing(cell)]
    names = [cell for cell in cells if is_text(cell) and not _VALUE.fullmatch(cell)]
    if is_first:
        return 2 * len(names) > len(cells)
    is_sure = all(not name[0].isdigit() or _DATE.fullmatch(name) for name in names)
    return is_sure and 0 < len(names) == len(cells)

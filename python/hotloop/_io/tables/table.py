"""A table, the options for reading one, and the error that refuses one."""

from typing import Any, NamedTuple

from numpy.typing import NDArray


class Table(NamedTuple):
    source: str  # the file, for messages
    values: NDArray[Any]  # rows x features
    row_names: list[str] | None = None
    column_names: list[str] | None = None
    labels: tuple[str, ...] = ()  # the file's columns of labels, as messages call them
    left_out: tuple[str, ...] = ()  # the columns of labels that are not the row names
    unread_lines: tuple[int, ...] = ()  # skipped lines that may have been meant as rows
    found: tuple[str, ...] = ()  # the names in Options.ignore and Options.keep that the file has


class Options(NamedTuple):
    """The command line's flags of the same names. None means that the contents decide."""

    header: bool | None = None
    row_names: bool | None = None
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    skip_first: int | None = None
    skip_last: int | None = None
    transpose: bool = False
    ignore: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()


class TableError(ValueError):
    """A problem, and the flags that would settle it."""

    def __init__(self, problem: str, remedy: str = "") -> None:
        super().__init__(problem)
        self.remedy = remedy


def shown(cell: str) -> str:
    """A cell as a message quotes it: short, and on one line."""
    return repr(cell if len(cell) <= 40 else cell[:37] + "...")

"""A table, the options for reading one, and the error that refuses one."""

import dataclasses
from typing import Any

from numpy.typing import NDArray


@dataclasses.dataclass(frozen=True)
class Table:
    source: str  # the file, for messages
    values: NDArray[Any]  # rows x columns
    row_names: list[str] | None = None
    column_names: list[str] | None = None
    ignored: tuple[str, ...] = ()  # those of Options.ignore that it had
    notes: tuple[str, ...] = ()  # what its user should be told


@dataclasses.dataclass(frozen=True)
class Options:
    """The flags of the same names. None leaves the matter to the file's contents."""

    header: bool | None = None
    row_names: bool | None = None
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    skip_first: int | None = None
    skip_last: int | None = None
    ignore: tuple[str, ...] = ()


class TableError(ValueError):
    """A problem, and the flags that would settle it."""

    def __init__(self, problem: str, remedy: str = "") -> None:
        super().__init__(problem)
        self.remedy = remedy


def shown(cell: str) -> str:
    """A cell as a message quotes it: short, and on one line."""
    return repr(cell if len(cell) <= 40 else cell[:37] + "...")

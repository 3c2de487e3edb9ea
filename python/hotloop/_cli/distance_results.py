"""The result of each distance command, as an array, as CSV and as a grid for a heat map."""

import abc
import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hotloop._cli.heat_map import Axis, sample
from hotloop._io.tables import Table
from hotloop._io.tables.names import to_cell

_BATCH = 1 << 16  # values turned into text at a time

Grid = tuple[NDArray[Any], Axis, Axis]  # sampled values, their rows and their columns
Pieces = Iterator[tuple[str, int]]  # of text, each with the number of the array's rows in it


@dataclasses.dataclass(frozen=True)
class Dialect:
    separator: str
    has_exact_names: bool

    def cells(self, table: Table) -> list[str]:
        """The table's row names as cells, or the row numbers from 0 if it has no names."""
        if table.row_names is None:
            return list(map(str, range(len(table.values))))
        return [to_cell(name, self.separator, self.has_exact_names) for name in table.row_names]

    def line(self, *cells: str) -> str:
        return self.separator.join(cells) + "\n"


def _axis(table: Table) -> Axis:
    return Axis(table.source, len(table.values), table.row_names)


def _batches(values: NDArray[Any]) -> Iterator[tuple[int, list[Any]]]:
    """Rows as Python numbers, whose repr is the shortest text that reads back exactly."""
    step = max(1, _BATCH * len(values) // max(values.size, 1))
    for start in range(0, len(values), step):
        yield start, values[start : start + step].tolist()


@dataclasses.dataclass(frozen=True)
class Result(abc.ABC):
    a: Table
    b: Table
    array: NDArray[Any]  # what a .npy file gets

    @property
    def is_named(self) -> bool:
        return bool(self.a.row_names or self.b.row_names)

    @abc.abstractmethod
    def csv(self, dialect: Dialect) -> Pieces: ...

    def grid(self) -> Grid:
        raise ValueError("this result has no heat map")

    def _pairs_csv(self, pairs: Iterator[tuple[str, str]], dialect: Dialect) -> Pieces:
        if self.is_named:
            yield dialect.line("a", "b", "distance"), 0
        sep = dialect.separator
        for _, batch in _batches(self.array):
            if self.is_named:
                lines = [f"{a}{sep}{b}{sep}{x!r}" for x, (a, b) in zip(batch, pairs, strict=False)]
            else:
                lines = list(map(repr, batch))
            yield "\n".join(lines) + "\n", len(batch)


class Matrix(Result):
    def csv(self, dialect: Dialect) -> Pieces:
        starts = [[cell] if self.is_named else [] for cell in dialect.cells(self.a)]
        if self.is_named:
            yield dialect.line("", *dialect.cells(self.b)), 0
        for first, rows in _batches(self.array):
            lines = (dialect.line(*starts[i], *map(repr, row)) for i, row in enumerate(rows, first))
            yield "".join(lines), len(rows)

    def grid(self) -> Grid:
        rows, columns = _axis(self.a), _axis(self.b)
        return self.array[sample(rows), sample(columns)], rows, columns


class Condensed(Result):
    def csv(self, dialect: Dialect) -> Pieces:
        return self._pairs_csv(itertools.combinations(dialect.cells(self.a), 2), dialect)

    def grid(self) -> Grid:
        axis = _axis(self.a)
        kept = np.arange(axis.count)[sample(axis)]
        upper = np.triu_indices(len(kept), 1)
        i, j = kept[upper[0]], kept[upper[1]]
        square = np.zeros((len(kept), len(kept)))
        square[upper] = square.T[upper] = self.array[i * (2 * axis.count - i - 1) // 2 + j - i - 1]
        return square, axis, axis


class Paired(Result):
    def csv(self, dialect: Dialect) -> Pieces:
        a, b = dialect.cells(self.a), dialect.cells(self.b)  # a single row goes with every other
        pairs = ((a[i % len(a)], b[i % len(b)]) for i in range(len(self.array)))
        return self._pairs_csv(pairs, dialect)

    def grid(self) -> Grid:
        longer, other = (self.a, self.b) if len(self.a.values) > 1 else (self.b, self.a)
        rows = _axis(longer)
        return self.array[sample(rows), None], rows, Axis("", 1, [other.source])


class Neighbours(Result):
    """Its array has the fields "index" and "distance"."""

    def csv(self, dialect: Dialect) -> Pieces:
        queries, data, sep = dialect.cells(self.a), dialect.cells(self.b), dialect.separator
        yield dialect.line("query", "rank", "neighbour", "distance"), 0
        for first, rows in _batches(self.array):
            lines = (
                f"{queries[i]}{sep}{rank}{sep}{data[index]}{sep}{distance!r}\n"
                for i, row in enumerate(rows, first)
                for rank, (index, distance) in enumerate(row, 1)
            )
            yield "".join(lines), len(rows)

    def grid(self) -> Grid:
        k = self.array.shape[1]
        rows, ranks = _axis(self.a), Axis("rank", k, [str(i + 1) for i in range(k)])
        return self.array["distance"][sample(rows), sample(ranks)], rows, ranks


class Within(Result):
    """Its array has the fields "query", "index" and "distance", with a row for each neighbour."""

    def csv(self, dialect: Dialect) -> Pieces:
        queries, data, sep = dialect.cells(self.a), dialect.cells(self.b), dialect.separator
        yield dialect.line("query", "rank", "neighbour", "distance"), 0
        starts = np.searchsorted(self.array["query"], np.arange(len(queries))).tolist()
        for first, rows in _batches(self.array):
            lines = (
                f"{queries[query]}{sep}{place - starts[query]}{sep}{data[index]}{sep}{distance!r}\n"
                for place, (query, index, distance) in enumerate(rows, first + 1)
            )
            yield "".join(lines), len(rows)

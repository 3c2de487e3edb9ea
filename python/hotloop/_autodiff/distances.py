"""The rules of paired_distances, cdist, pdist and knn."""

import dataclasses
import functools
import itertools
import math
from typing import Any, ClassVar

import numpy as np

import hotloop as hl
from hotloop import _core
from hotloop._autodiff import default_scales
from hotloop._autodiff.formulas import formula_attributes, formula_of
from hotloop._autodiff.operation import (
    Arrays,
    Differentiable,
    Flags,
    Framework,
    Gradient,
    Layout,
    Operation,
    dtype_name,
    sample_ranks,
    sum_to,
    with_sample_rank,
)
from hotloop._ops.distances import ARRAY_PARAMETERS, describe_metric, parameters_of

_SINGLES = ("float32", "float16", "bfloat16")
_FIRST_PARAMETER = 5  # among a gradient's arrays


@dataclasses.dataclass(frozen=True, kw_only=True)
class Distances(Differentiable):
    """Takes one or two arrays of rows, and then w, V and VI.

    A gradient takes two arrays of rows, the distances, their upstream gradient and knn's indices,
    and then those three. Its `of` is 2 for whichever of them is given.
    """

    reads_results: ClassVar[bool] = True

    operation: str
    metric: str
    p: float | None = None
    packed: bool = False
    k: int = 0
    exclude_self: bool = False

    @property
    def tables(self) -> int:
        return 1 if self.operation == "pdist" else 2

    def _metric_keywords(self, parameters: Arrays) -> dict[str, Any]:
        given = dict(zip(ARRAY_PARAMETERS, parameters, strict=True))
        return given | {"metric": self.metric, "p": self.p, "packed": self.packed}

    def run(self, arrays: Arrays, device: str | None) -> Any:
        keywords = self._metric_keywords(arrays[self.tables :])
        if self.operation == "knn":
            keywords |= {"k": self.k, "exclude_self": self.exclude_self}
        return getattr(hl, self.operation)(*arrays[: self.tables], **keywords, device=device)

    def run_gradient(self, of: int, arrays: Arrays, device: str | None) -> Any:
        x, y, distances, upstream, indices, *parameters = arrays
        metric = describe_metric(self.operation, **self._metric_keywords(parameters))
        partners = y if self.tables == 2 else None
        return _core.distance_gradient(
            self.operation, of, x, partners, metric, distances, upstream, indices, device
        )

    def attributes(self) -> dict[str, Any]:
        flags = {"packed": bool(self.packed), "exclude_self": bool(self.exclude_self)}
        return vars(self) | flags | {"handler": "distances", "p": float(self.p or 0)}

    def layouts(self, framework: Framework, arrays: Arrays) -> list[Layout]:
        rows, name = arrays[: self.tables], self.operation
        labels = ("queries", "data") if name == "knn" else ("x", "y")
        own = 1 if name == "paired_distances" else 2
        for label, array in zip(labels, rows, strict=False):
            if array.ndim < own == 2:
                raise ValueError(f"{name}: {label} must be 2-D, but has {array.ndim} axes")
        shape = list(framework.xp.broadcast_shapes(*(it.shape[:-own] for it in rows)))
        if name == "pdist":
            shape += [rows[0].shape[-2] * (rows[0].shape[-2] - 1) // 2]
        elif own == 2:
            shape += [rows[0].shape[-2], self.k if name == "knn" else rows[1].shape[-2]]
        dtype = "float32" if all(dtype_name(it.dtype) in _SINGLES for it in rows) else "float64"
        return [(shape, dtype), (shape, "int64")] if name == "knn" else [(shape, dtype)]

    def _missing_scale(self, parameters: Arrays) -> str | None:
        """The name of V or VI, if that is to come from the rows."""
        if any(map(_is_given, parameters)):
            return None
        return next(iter(parameters_of(self.metric) & {"V", "VI"}), None)

    def aligned(self, arrays: Arrays, is_batched: Flags) -> tuple[Operation, Arrays] | None:
        rows, parameters = arrays[: self.tables], arrays[self.tables :]
        ranks = sample_ranks(rows, is_batched[: self.tables])
        is_paired = self.operation == "paired_distances"
        # Only the other operations find a default V or VI for each entry of a batch.
        is_pooled = is_paired and self._missing_scale(parameters)
        if any(is_batched[self.tables :]) or min(ranks) < 2 - is_paired or is_pooled:
            return None
        pairs = zip(rows, is_batched, strict=False)
        return self, [*(with_sample_rank(*it, max(ranks)) for it in pairs), *parameters]

    def places(self, arrays: Arrays) -> list[int]:
        return [*range(self.tables), *range(_FIRST_PARAMETER, len(arrays))]

    def place_of(self, of: int, arrays: Arrays) -> int:
        given = [it for it in self.places(arrays)[self.tables :] if arrays[it] is not None]
        return of if of < 2 else given[of - 2]

    def check_differentiable(self) -> None:
        try:
            _check_gradient("cdist", self.metric, None, None, 0)
        except NotImplementedError:
            raise NotImplementedError(
                f"{self.operation}: the metric {self.metric} has no gradient"
            ) from None

    def _has_gradient(self, of: int, parameters: Arrays) -> bool:
        """Whether the core has it for pdist or knn."""
        names = itertools.compress(ARRAY_PARAMETERS, map(_is_given, parameters))
        if of >= 2 and self.operation == "pdist":
            return False
        try:
            _check_gradient(self.operation, self.metric, self.p, next(names, None), of)
        except NotImplementedError:
            return False
        return True

    def backward(
        self, framework: Framework, arrays: Arrays, results: Arrays, upstreams: Arrays, needs: Flags
    ) -> list[Any]:
        rows, parameters = arrays[: self.tables], arrays[self.tables :]
        found = [results[0], upstreams[0], results[1] if self.operation == "knn" else None]
        if scale := self._missing_scale(parameters):
            return [*self._with_default(framework, scale, rows, found), *parameters]
        # Absent parameters have no number.
        numbers = [
            *range(self.tables),
            *itertools.accumulate(map(_is_given, parameters), initial=2),
        ]
        return [
            self.gradient(framework, of, rows, found, parameters) if is_needed else None
            for of, is_needed in zip(numbers, needs, strict=False)
        ]

    def gradient(
        self, framework: Framework, of: int, rows: Arrays, found: Arrays, parameters: Arrays
    ) -> Any:
        """`found` has the distances, their upstream gradient and the indices."""
        if self.operation in ("pdist", "knn") and not self._has_gradient(of, parameters):
            by_pairs = self._through_square if self.tables == 1 else self._through_neighbours
            return by_pairs(framework, of, rows, found, parameters)
        return framework.one(Gradient(self, of), rows[0], rows[-1], *found, *parameters)

    def _through_square(
        self, framework: Framework, of: int, rows: Arrays, found: Arrays, parameters: Arrays
    ) -> Any:
        """pdist is the part of cdist that lies above the diagonal."""
        xp, (x,), (distances, upstream, _) = framework.xp, rows, found
        numbers = framework.arange(x.shape[-2], upstream)
        lengths = x.shape[-2] - 1 - numbers
        is_above = numbers[:, None] < numbers
        starts = xp.cumsum(lengths, 0) - lengths - numbers - 1
        places = xp.where(is_above, starts[:, None] + numbers, 0)
        if distances.shape[-1] == 0:
            distances = upstream = xp.broadcast_to(upstream.sum(), (*upstream.shape[:-1], 1))
        square = [distances[..., places], xp.where(is_above, upstream[..., places], 0), None]
        cdist = dataclasses.replace(self, operation="cdist")
        first = cdist.gradient(framework, of, [x, x], square, parameters)
        return (
            first + cdist.gradient(framework, 1, [x, x], square, parameters) if of == 0 else first
        )

    def _through_neighbours(
        self, framework: Framework, of: int, rows: Arrays, found: Arrays, parameters: Arrays
    ) -> Any:
        """knn is paired_distances between each query and its neighbours."""
        (queries, data), (*pairs, indices) = rows, found
        batch = data.shape[:-2]
        # A row's number counts through the batch.
        entries = framework.arange(math.prod(batch), indices).reshape((*batch, 1, 1))
        numbers = framework.beside(indices + data.shape[-2] * entries, data)
        table = data.reshape((math.prod(data.shape[:-1]), data.shape[-1]))
        neighbours = table[numbers]
        if of == 1:
            neighbours = framework.cast(neighbours, framework.real_of(pairs[0]))
        paired = dataclasses.replace(self, operation="paired_distances")
        partners = [queries[..., None, :], neighbours]
        terms = paired.gradient(framework, of, partners, [*pairs, None], parameters)
        if of != 1:
            return terms[..., 0, :] if of == 0 else terms
        sums = framework.add_rows(table, numbers, terms)
        return framework.cast(sums, data.dtype).reshape(data.shape)

    def _with_default(
        self, framework: Framework, scale: str, rows: Arrays, found: Arrays
    ) -> list[Any]:
        """The rows' gradients, where they also set V or VI."""
        if math.prod(found[0].shape) == 0:
            return [framework.xp.zeros_like(it) for it in rows]
        if self.operation != "paired_distances" and max(it.ndim for it in rows) > 2:
            return self._for_each_entry(framework, scale, rows, found)
        wide = [
            framework.cast(framework.beside(it, found[0]), framework.widest_float()) for it in rows
        ]
        sampled = range(self.operation == "knn", self.tables)
        statistics = default_scales.Statistics(framework, scale, wide, sampled)
        parameters = [statistics.value if it == scale else None for it in ARRAY_PARAMETERS]
        sums = [self.gradient(framework, of, wide, found, parameters) for of in range(self.tables)]
        return [
            framework.beside(framework.cast(it, like.dtype), like)
            for it, like in zip(statistics.completed(sums), rows, strict=True)
        ]

    def _for_each_entry(
        self, framework: Framework, scale: str, rows: Arrays, found: Arrays
    ) -> list[Any]:
        xp = framework.xp
        batch = xp.broadcast_shapes(*(it.shape[:-2] for it in rows))
        whole = [xp.broadcast_to(it, (*batch, *it.shape[-2:])) for it in rows]
        entries = [
            None if it is None else it.reshape((math.prod(batch), *it.shape[len(batch) :]))
            for it in (*whole, *found)
        ]
        sums = framework.per_sample(
            lambda it: self._with_default(framework, scale, it[: self.tables], it[self.tables :]),
            entries,
            [it is not None for it in entries],
        )
        return [
            sum_to(it.reshape(each.shape), like.shape)
            for it, each, like in zip(sums, whole, rows, strict=True)
        ]


@dataclasses.dataclass(frozen=True, kw_only=True)
class FormulaDistances(Distances):
    """Its metric is a formula's text, whose further arrays stand in place of w, V and VI."""

    def _metric_keywords(self, parameters: Arrays) -> dict[str, Any]:
        return {"metric": formula_of(self.metric, parameters)}

    def attributes(self) -> dict[str, Any]:
        return super().attributes() | formula_attributes(self.metric) | {"metric": None}

    def _missing_scale(self, parameters: Arrays) -> None:
        return None

    def check_differentiable(self) -> None:
        pass

    def _has_gradient(self, of: int, parameters: Arrays) -> bool:
        return False


def _is_given(array: Any) -> bool:
    return array is not None


@functools.lru_cache(maxsize=256)
def _check_gradient(
    operation: str, metric: str, p: float | None, parameter: str | None, of: int
) -> None:
    """Asks the core for that gradient of no rows."""
    parameter = parameter or next(iter(parameters_of(metric) & {"V", "VI"}), None)
    rows, pairs = np.empty((0, 2)), np.empty((0,) if operation == "pdist" else (0, 0))
    indices = pairs.astype(np.int64) if operation == "knn" else None
    given = [np.ones((2,) * len(it)) if it == parameter else None for it in ARRAY_PARAMETERS]
    arrays = [rows, rows, pairs, pairs, indices, *given]
    Distances(operation=operation, metric=metric, p=p).run_gradient(of, arrays, "cpu")

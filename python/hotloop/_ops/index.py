"""Rows that are prepared once, for many searches."""

import threading
from typing import Any

from hotloop import _core, _devices
from hotloop._formulas.graph import Formula
from hotloop._ops.distances import ARRAY_PARAMETERS, Metric, count_of, describe_metric, in_csr_order
from hotloop._runtime.array import asarray
from hotloop._runtime.explaining import explainable
from hotloop._runtime.meaning import check_agreement
from hotloop._runtime.settings import real_number

_restoring = threading.Lock()


class Index:
    """A copy of some rows on one device, with all that a search would first make of them.

    Its searches give what `hotloop.knn` and `hotloop.radius_neighbors` give. It pickles as its rows
    and parameters, and is prepared again at its first search.

    Parameters
    ----------
    data
        An array with a row for each point and a column for each feature.
    metric, p, w, V, VI, packed
        As in `hotloop.knn`. A function is traced now, with the values that it captures, and pickles
        as that formula.
    device
        Such as "cpu", "cuda" or "opencl:1". By default the index stays with `data`, or for a host
        array goes to the device that is expected to search it soonest.

    Examples
    --------
    >>> import hotloop as hl
    >>> index = hl.Index([[0], [5], [2]], "cityblock")
    >>> index.knn([[4]], 2)[1].tolist()
    [[1, 2]]
    """

    def __init__(
        self,
        data: Any,
        metric: Metric = "euclidean",
        *,
        p: float | None = None,
        w: Any = None,
        V: Any = None,
        VI: Any = None,
        packed: bool = False,
        device: object = None,
    ) -> None:
        rows = _core.adopt(data, "Index", "data")
        described = describe_metric("Index", metric, p, w, V, VI, packed, (rows,))
        self._built: _core.Index | None = _core.Index(rows, described, device)
        self._rows: Any = None  # only until a restored index is prepared
        self._meaning = rows.meaning
        self._shape = rows.shape
        self._device = None if device is None else str(device)
        self._metric: dict[str, Any] = {
            # A pickle names no private class.
            "metric": metric if isinstance(metric, str) else tuple(described[0].frozen()),
            "p": described[1] or None,
            "packed": bool(packed),
        }
        for name, array in zip(ARRAY_PARAMETERS, (w, V, VI), strict=True):
            if array is not None:
                self._metric[name] = asarray(array, "cpu").to_numpy()

    @property
    def shape(self) -> tuple[int, ...]:
        """That of the data."""
        return self._shape

    @property
    def metric(self) -> str:
        """Its name, or "formula" for a function."""
        metric = self._metric["metric"]
        return metric if isinstance(metric, str) else "formula"

    @property
    def device(self) -> _devices.Device:
        return _devices.describe(self._prepared().device())

    @explainable
    def knn(self, queries: Any, k: int, *, exclude_self: bool = False) -> tuple[Any, Any]:
        """Finds the `k` nearest rows for each query.

        Parameters
        ----------
        queries
            An array of n x d, on the host or on the index's device.
        k, exclude_self
            As in `hotloop.knn`.

        Returns
        -------
        tuple
            The distances and the indices, as arrays of the queries' kind.

        Examples
        --------
        >>> hl.Index([[0], [5], [2]]).knn([[0], [5]], 1, exclude_self=True)[1].tolist()
        [[2], [2]]
        """
        found: tuple[Any, Any] = self._prepared().knn(
            self._checked(queries, "knn"), count_of(k), bool(exclude_self)
        )
        return found

    @explainable
    def radius_neighbors(
        self, queries: Any, radius: float, *, exclude_self: bool = False
    ) -> tuple[Any, Any, Any]:
        """Finds the rows that are within `radius` of each query.

        Parameters
        ----------
        queries
            An array of n x d, on the host or on the index's device.
        radius, exclude_self
            As in `hotloop.radius_neighbors`.

        Returns
        -------
        tuple
            The distances, the indices and the offsets, as arrays of the queries' kind.

        Examples
        --------
        >>> hl.Index([[0], [5], [2]]).radius_neighbors([[4]], 2)[1].tolist()
        [1, 2]
        """
        name = "radius_neighbors"
        limit = real_number(radius, name, "radius")
        return in_csr_order(
            self._prepared().radius_neighbors(
                self._checked(queries, name), limit, bool(exclude_self)
            )
        )

    def __len__(self) -> int:
        return self._shape[0]

    def __repr__(self) -> str:
        return f"hotloop.Index(shape={self._shape}, metric={self.metric!r})"

    def __getstate__(self) -> dict[str, Any]:
        with _restoring:
            core, rows = self._built, self._rows
        rows = rows if core is None else core.rows().to_numpy()
        # A unit or labels are kept as their own libraries pickle them.
        return {
            "rows": rows,
            "metric": self._metric,
            "device": self._device,
            "meaning": self._meaning,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._built, self._rows, self._shape = None, state["rows"], state["rows"].shape
        self._metric, self._device, self._meaning = (
            state["metric"],
            state["device"],
            state["meaning"],
        )

    def _prepared(self) -> _core.Index:
        """A restored index waits until now, so that it loads where its device is missing."""
        if (core := self._built) is not None:
            return core
        with _restoring:
            if self._built is None:
                settings = dict(self._metric)
                if not isinstance(settings["metric"], str):
                    settings["metric"] = Formula(*settings["metric"])
                self._built = _core.Index(
                    self._rows, describe_metric("Index", **settings), self._device
                )
                self._rows = None
            return self._built

    def _checked(self, queries: Any, operation: str) -> Any:
        operand = _core.adopt(queries, operation, "queries")
        if operand.meaning is not None or self._meaning is not None:
            check_agreement(operation, {"queries": operand.meaning, "data": self._meaning})
        return operand

"""Distance matrices, square and condensed. A condensed one is the upper triangle, row by row."""

import math
import warnings
from typing import Any

import numpy as np

from hotloop._compat import arrays

_FORCED_AXES = {"tomatrix": 1, "tovector": 2}


def squareform(X: Any, force: str = "no", checks: bool = True) -> Any:
    """Turns condensed distances into the square matrix, or back, and keeps their dtype.

    X: Condensed distances, as `pdist` gives them, or a square distance matrix.
    force: "tomatrix" or "tovector" refuses the other direction.
    checks: Whether to refuse a matrix that is not symmetric with a zero diagonal.
    returns: The distances in the other form.

    >>> distance.squareform([1, 2, 3]).tolist()
    [[0, 1, 2], [1, 0, 3], [2, 3, 0]]
    """
    given = arrays.take(X, "X")
    if given.ndim not in (1, 2):
        raise ValueError(f"X must have 1 or 2 axes, but has {given.ndim}")
    if given.ndim != _FORCED_AXES.get(force.lower(), given.ndim):
        raise ValueError(f"force is {force!r}, but X has shape {tuple(given.shape)}")
    values = arrays.editable(given)
    result = _to_square(values) if given.ndim == 1 else _to_condensed(values, checks)
    return arrays.like(result, given)


def is_valid_dm(
    D: Any, tol: float = 0.0, throw: bool = False, name: str | None = "D", warning: bool = False
) -> bool:
    """Checks that a matrix is square and symmetric, with a zero diagonal.

    tol: The difference that is still accepted.
    returns: Whether it is a distance matrix.

    >>> distance.is_valid_dm([[0, 1], [2, 0]])
    False
    """
    return _verdict(_fault_of_square(arrays.take(D, "D"), tol), name or "D", throw, warning)


def is_valid_y(y: Any, warning: bool = False, throw: bool = False, name: str | None = None) -> bool:
    """Checks that an array is a vector of n (n - 1) / 2 values, for some n.

    returns: Whether it has the shape of condensed distances.

    >>> distance.is_valid_y([1, 2, 3])
    True
    """
    return _verdict(_fault_of_condensed(arrays.take(y, "y")), name or "y", throw, warning)


def num_obs_dm(d: Any) -> int:
    """Counts the points of a square distance matrix.

    returns: The number of points.

    >>> distance.num_obs_dm([[0, 1], [1, 0]])
    2
    """
    matrix = arrays.take(d, "d")
    is_valid_dm(matrix, math.inf, throw=True, name="d")
    return int(matrix.shape[0])


def num_obs_y(Y: Any) -> int:
    """Counts the points whose pairs have these condensed distances.

    returns: The number of points.

    >>> distance.num_obs_y(np.ones(6))
    4
    """
    condensed = arrays.take(Y, "Y")
    is_valid_y(condensed, throw=True, name="Y")
    if condensed.shape[0] == 0:
        raise ValueError("Y is empty, so it may be of one point or of none")
    return _points(condensed.shape[0])


def _points(pairs: int) -> int:
    """The n for which n (n - 1) / 2 is `pairs`, if there is one."""
    return math.isqrt(2 * pairs) + 1


def _above_diagonal(points: int, model: Any) -> Any:
    """A mask of the upper triangle, on `model`'s device. It selects in the condensed order."""
    index = arrays.like(np.arange(points), model)
    return index[:, None] < index


def _to_square(condensed: Any) -> Any:
    is_valid_y(condensed, throw=True, name="X")
    points = _points(condensed.shape[0])
    matrix = arrays.empty(condensed, (points, points), arrays.name_of(condensed.dtype))
    matrix.reshape(-1)[:: points + 1] = 0
    above = _above_diagonal(points, condensed)
    matrix[above] = condensed
    matrix.T[above] = condensed
    return matrix


def _to_condensed(matrix: Any, checks: bool) -> Any:
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"X must be square, but has shape {tuple(matrix.shape)}")
    if checks:
        is_valid_dm(matrix, throw=True, name="X")
    return matrix[_above_diagonal(matrix.shape[0], matrix)]


def _fault_of_square(matrix: Any, tol: float) -> str | None:
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        return f"must be a square matrix, but has shape {tuple(matrix.shape)}"
    matrix = arrays.editable(matrix)
    if tol == 0:
        mirrored, hollow = matrix == matrix.T, matrix.diagonal() == 0
    else:
        mirrored, hollow = matrix - matrix.T <= tol, matrix.diagonal() <= tol
    within = f", within {tol}" if tol else ""
    if not mirrored.all():
        return f"must be symmetric{within}"
    return None if hollow.all() else f"must have zeros on its diagonal{within}"


def _fault_of_condensed(condensed: Any) -> str | None:
    if condensed.ndim != 1:
        return f"must have one axis, but has {condensed.ndim}"
    pairs = condensed.shape[0]
    if math.comb(_points(pairs), 2) != pairs:
        return f"has {pairs} distances, but n points have n (n - 1) / 2"
    return None


def _verdict(fault: str | None, name: str, throw: bool, warning: bool) -> bool:
    if fault and throw:
        raise ValueError(f"{name} {fault}")
    if fault and warning:
        warnings.warn(f"{name} {fault}", stacklevel=3)
    return fault is None

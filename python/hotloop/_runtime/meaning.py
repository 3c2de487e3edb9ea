"""Units and labels, and the check that a call's operands agree in them.

The core pairs values by position and computes on bare numbers. Nothing is converted or aligned:
operands for which that would change the answer are refused.
"""

import dataclasses
import itertools
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

_PURE_NUMBERS = ("", "1", "dimensionless", "1.0 dimensionless")  # as the libraries print no unit
_DISTANCES = ("paired_distances", "cdist", "pdist", "knn", "radius_neighbors", "Index")
_FILTERS: tuple[str, ...] = ("correlate", "convolve")
_FILTERS += ("median_filter", "percentile_filter", "minimum_filter", "maximum_filter")
_PRODUCTS = ("multiply", "divide", *_FILTERS)
# The power of the rows' unit that each of a metric's arrays has.
_POWERS = {"w": 0, "V": 2, "VI": -2}


@dataclasses.dataclass(frozen=True)
class Axis:
    name: Hashable | None = None  # xarray's dimension
    labels: Any = None  # a pandas Index, or a list


@dataclasses.dataclass(frozen=True)
class Meaning:
    unit: Any = None  # a library's object, or the text of an attribute
    axes: tuple[Axis, ...] = ()  # the last ones

    @staticmethod
    def of_unit(unit: Any) -> "Meaning":
        return Meaning(None if unit is None or str(unit) in _PURE_NUMBERS else unit)


_BARE = Meaning()


def common_meaning(items: Sequence[Meaning | None]) -> Meaning | None:
    """That of a list whose items have these."""
    first = next((item for item in items if item is not None), None)
    if first is None:
        return None
    for item in items:
        other = item or _BARE
        if not _is_same_unit(first.unit, other.unit):
            raise ValueError(
                f"its items have different units, {_spelled(first.unit)} and "
                f"{_spelled(other.unit)}; convert them to one"
            )
        if fault := _misplaced_dimension(first, other) or _reordered_axis(first, other):
            raise ValueError(f"its items have {fault}; put them in one order")
    return first


def check_agreement(operation: str, given: Mapping[str, Meaning | None]) -> None:
    """`given` has the call's arrays by name, with the one or two main inputs first."""
    meanings = {name: meaning or _BARE for name, meaning in given.items()}
    inputs = [name for name in meanings if name != "out" and _power_of(name, operation) is None]
    for other in inputs[1:] or inputs:
        _check_units(operation, meanings, inputs[0], other)
    for (one, first), (other, second) in itertools.combinations(meanings.items(), 2):
        if fault := _label_fault(operation, first, second, other):
            raise ValueError(
                f"{operation}: {one} and {other} have {fault}, but values are paired by position; "
                "put them in one order, or pass plain arrays"
            )


def _power_of(name: str, operation: str) -> int | None:
    """None for a main input. The arrays that a metric or a stencil captures are weights."""
    return 0 if name.startswith("array ") and operation != "map" else _POWERS.get(name)


def _is_real(unit: Any) -> bool:
    """Whether it takes part in its library's arithmetic, as the text of an attribute does not."""
    return unit is not None and not isinstance(unit, str)


def _is_same_unit(first: Any, second: Any) -> bool:
    if first is None or second is None:
        return not (_is_real(first) or _is_real(second))
    try:
        return bool(first == second)
    except (TypeError, ValueError):  # they are of different libraries or registries
        return False


def _spelled(unit: Any) -> str:
    return "no unit" if unit is None else f"'{unit}'"


def _check_units(operation: str, meanings: Mapping[str, Meaning], one: str, other: str) -> None:
    units = {name: meaning.unit for name, meaning in meanings.items()}
    first, second = units[one], units[other]
    # A plain factor keeps the other's unit, but a plain term would have to be converted.
    is_scaled = operation in _PRODUCTS and not (_is_real(first) and _is_real(second))
    if not (is_scaled or _is_same_unit(first, second)):
        raise ValueError(
            f"{operation}: {one} and {other} have different units, {_spelled(first)} and "
            f"{_spelled(second)}; convert them to one, or pass plain numbers"
        )
    for name, unit in units.items():
        power = _power_of(name, operation)
        if (
            power is not None
            and _is_real(unit)
            and _is_real(first)
            and not _is_same_unit(unit, first**power)
        ):
            wanted = Meaning.of_unit(first**power).unit
            raise ValueError(
                f"{operation}: {name} has the unit {_spelled(unit)}, but rows in {_spelled(first)} "
                f"need {_spelled(wanted)}; convert it, or pass plain numbers"
            )
    if _is_real(out := units.get("out")):
        is_product = operation in _PRODUCTS and one != other and second is not None
        changes_unit = operation in (*_DISTANCES, "map", "stencil") or is_product
        if changes_unit or not _is_same_unit(out, first):
            raise ValueError(
                f"{operation}: out has the unit {_spelled(out)}, which the result may not have; "
                "pass a plain array"
            )


def _label_fault(operation: str, first: Meaning, second: Meaning, name: str) -> str | None:
    """`name` is the second operand's."""
    if not (first.axes and second.axes):
        return None
    # The coordinates of weights and footprints are offsets, and `axes` places them.
    if operation in (*_FILTERS, "stencil") and (
        name != "out" or operation in ("correlate", "convolve")
    ):
        return _transposed_dimensions(first, second)
    if operation in _DISTANCES:
        features = second.axes if name == "VI" else second.axes[-1:]
        for axis in features:
            if fault := _moved_feature(first.axes[-1].labels, axis.labels):
                return fault
        if name == "VI":
            return None
    if fault := _misplaced_dimension(first, second):
        return fault
    if operation in ("cdist", "knn", "radius_neighbors"):
        # Every row meets every other, but the entries of a batch are paired.
        return _reordered_axis(Meaning(axes=first.axes[:-2]), Meaning(axes=second.axes[:-2]))
    return _reordered_axis(first, second)


def _transposed_dimensions(first: Meaning, second: Meaning) -> str | None:
    ours, theirs = (
        [axis.name for axis in it.axes if axis.name is not None] for it in (first, second)
    )
    if [name for name in ours if name in theirs] == [name for name in theirs if name in ours]:
        return None
    return f"their dimensions in another order, {tuple(ours)} and {tuple(theirs)}"


def _misplaced_dimension(first: Meaning, second: Meaning) -> str | None:
    """Axes are paired from the last, as in broadcasting."""
    ours, theirs = ([axis.name for axis in reversed(it.axes)] for it in (first, second))
    if all(theirs.index(it) == ours.index(it) for it in ours if it is not None and it in theirs):
        return None
    return f"their dimensions in another order, {tuple(ours[::-1])} and {tuple(theirs[::-1])}"


def _reordered_axis(first: Meaning, second: Meaning) -> str | None:
    pairs = zip(reversed(first.axes), reversed(second.axes), strict=False)
    return next(
        filter(None, (_reordered(ours.labels, theirs.labels) for ours, theirs in pairs)), None
    )


def _reordered(first: Any, second: Any) -> str | None:
    """Labels that merely differ, as those of two slices of a series do, are no fault."""
    if first is None or second is None or len(first) != len(second):
        return None
    import pandas as pd

    ours, theirs = (it if isinstance(it, pd.Index) else pd.Index(it) for it in (first, second))
    if ours.equals(theirs):
        return None
    ours, theirs = ours.to_flat_index(), theirs.to_flat_index()
    if not (ours.isin(theirs).all() and theirs.isin(ours).all()):
        return None
    one, other = next(
        (pair for pair in zip(ours, theirs, strict=True) if pair[0] != pair[1]), (0, 0)
    )
    return f"the same labels in another order ({one!r} meets {other!r})"


def _moved_feature(first: Any, second: Any) -> str | None:
    """A named feature must have one place, even if the other features differ."""
    if first is None or second is None:
        return None
    if fault := _reordered(first, second):
        return fault
    names = {label for label in second if isinstance(label, str)}
    for one, other in zip(first, second, strict=False):
        if one in names and one != other:
            return f"their labels in another order ({one!r} meets {other!r})"
    return None

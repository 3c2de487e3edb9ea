"""The default V and VI as functions of the rows, for the gradient that passes through them."""

import math
from typing import Any

from hotloop._autodiff.operation import Arrays, Framework


class Statistics:
    """`scale` is "V" or "VI", and `value` is that array for the rows of the `sampled` tables."""

    def __init__(self, framework: Framework, scale: str, tables: Arrays, sampled: range) -> None:
        xp = self._xp = framework.xp
        first = _as_rows(tables[sampled[0]])[:1].sum(axis=0)
        shifted = [it - first for it in tables]  # which makes a constant feature exactly 0
        rows = xp.concatenate([_as_rows(shifted[it]) for it in sampled])
        mean = rows.mean(axis=0)
        self._deviations, self._sampled = [it - mean for it in shifted], sampled
        self._freedom = max(rows.shape[0] - 1, 1)
        variances = ((rows - mean) ** 2).sum(axis=0) / self._freedom
        if scale == "V":
            self.value = xp.where(variances == 0, math.inf, variances)
        else:
            spreads = xp.sqrt(variances)
            scores = (rows - mean) / spreads
            inverse = xp.linalg.inv(scores.T @ scores / self._freedom)
            self.value = inverse / spreads / spreads[:, None]

    def completed(self, gradients: Arrays) -> list[Any]:
        """The tables' whole gradients, from those that hold `value` fixed.

        Stretching all rows changes no distance, since `value` follows. So the gradient of `value`
        is whatever cancels the rows' own along a stretch, and needs no further pass over the pairs.
        """
        xp = self._xp
        slopes, rows = (
            xp.concatenate([_as_rows(it) for it in each]) for each in (gradients, self._deviations)
        )
        rows = xp.where((slopes == 0).all(axis=1)[:, None], 0, rows)  # an unused one may be NaN
        found = list(gradients)
        for of in self._sampled:
            if self.value.ndim == 1:
                terms = self._deviations[of] * ((slopes * rows).sum(axis=0) / self.value)
            else:
                terms = self._deviations[of] @ (slopes.T @ rows @ self.value)
            found[of] = found[of] - terms / self._freedom
        return found


def _as_rows(table: Any) -> Any:
    return table.reshape((math.prod(table.shape[:-1]), table.shape[-1]))

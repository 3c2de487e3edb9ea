"""The default V and VI as functions of the rows, for the gradient that passes through them."""

import math
from typing import Any

from hotloop._autodiff.operation import Arrays, Framework


class Statistics:
    """`scale` is "V" or "VI", and `value` is that array for all the rows of `tables`."""

    def __init__(self, framework: Framework, scale: str, tables: Arrays) -> None:
        xp = framework.xp
        rows = xp.concatenate(
            [it.reshape((math.prod(it.shape[:-1]), it.shape[-1])) for it in tables]
        )
        shifted = rows - rows[:1]  # which makes a constant feature exactly 0
        mean = shifted.mean(axis=0)
        self._deviations = [it - rows[:1].sum(axis=0) - mean for it in tables]
        self._freedom = max(rows.shape[0] - 1, 1)
        self._is_matrix = scale == "VI"
        variances = ((shifted - mean) ** 2).sum(axis=0) / self._freedom
        if self._is_matrix:
            spreads = xp.sqrt(variances)
            scores = (shifted - mean) / spreads
            inverse = xp.linalg.inv(scores.T @ scores / self._freedom)
            self.value = inverse / spreads / spreads[:, None]
        else:
            self.value = xp.where(variances == 0, math.inf, variances)

    def backward(self, upstream: Any) -> list[Any]:
        """The gradient of each table."""
        if not self._is_matrix:
            return [it * (2 / self._freedom * upstream) for it in self._deviations]
        of_covariance = -self.value @ (upstream + upstream.T) @ self.value
        return [it @ of_covariance / self._freedom for it in self._deviations]

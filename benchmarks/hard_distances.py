"""cdist on data for which the fast formulas are not accurate enough."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hotloop._bench.distances import Cdist
from hotloop._bench.rows import Rows

_LOGIT_RANGE = 60  # The least probability is then about 1e-27.


def _softmax(uniform: NDArray[Any]) -> NDArray[Any]:
    powers = np.exp(_LOGIT_RANGE * (uniform - uniform.max(axis=1, keepdims=True)))
    return np.asarray(powers / powers.sum(axis=1, keepdims=True))


class SoftmaxCdist(Cdist):
    """Rows of probabilities, nearly all of which hold values too small to square in float32."""

    def __init__(self, metric: str, rows: int, features: int) -> None:
        super().__init__(metric, rows, features)
        self.a, self.b = _softmax(self.a), _softmax(self.b)
        self.description += ", softmax rows"


class NearCosines(Cdist):
    """Noisy copies of one row, so that every pair would cancel in 1 - cos."""

    def __init__(self, rows: int, features: int) -> None:
        super().__init__("cosine", rows, features)
        self.a, self.b = (self.a[0] + it * np.float32(1e-3) for it in (self.a, self.b))
        self.description += ", near rows"


def table(side: int) -> Rows:
    rows: Rows = {
        f"softmax-{metric}": functools.partial(SoftmaxCdist, metric, side, 256)
        for metric in ("braycurtis", "canberra", "euclidean")
    }
    return rows | {"near-cosine": functools.partial(NearCosines, side, 256)}

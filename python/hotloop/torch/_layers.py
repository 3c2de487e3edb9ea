"""The operations as torch.nn modules."""

from typing import Any

import torch

from hotloop._core import adopt
from hotloop._ops.distances import Metric
from hotloop.torch._arguments import tensor_of
from hotloop.torch._distances import paired_distances


class PairedDistances(torch.nn.Module):  # type: ignore[misc]
    """`paired_distances` as a layer, in place of `torch.nn.PairwiseDistance`.

    Parameters
    ----------
    metric, p, w, V, VI
        As in `paired_distances`. The arrays move and are saved with it. One that is a
        `torch.nn.Parameter` is also trained.

    Examples
    --------
    >>> import hotloop.torch as ht
    >>> ht.PairedDistances("cityblock")([[0, 0]], [[3, 4]])
    tensor([7.], dtype=torch.float64)
    """

    def __init__(
        self,
        metric: Metric = "euclidean",
        *,
        p: float | None = None,
        w: Any = None,
        V: Any = None,
        VI: Any = None,
    ) -> None:
        super().__init__()
        self.metric, self.p = metric, p
        for name, array in {"w": w, "V": V, "VI": VI}.items():
            if array is not None and not isinstance(array, torch.Tensor):
                adopt(array, "PairedDistances", name)  # for its errors
                array = tensor_of(array, "PairedDistances", name)
            is_learned = isinstance(array, torch.nn.Parameter)
            (self.register_parameter if is_learned else self.register_buffer)(name, array)

    def forward(self, x: Any, y: Any) -> torch.Tensor:
        """Returns the distance from each row of `x` to the same row of `y`."""
        return paired_distances(x, y, self.metric, p=self.p, w=self.w, V=self.V, VI=self.VI)

    def extra_repr(self) -> str:
        return repr(self.metric) + ("" if self.p is None else f", p={self.p}")

"""Differentiable filters and distances, as PyTorch operators. docs/torch.md is the manual."""

from hotloop.torch._distances import cdist, knn, paired_distances, pdist
from hotloop.torch._filters import convolve, correlate
from hotloop.torch._layers import PairedDistances

__all__ = ["PairedDistances", "cdist", "convolve", "correlate", "knn", "paired_distances", "pdist"]

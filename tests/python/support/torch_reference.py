"""The references for hotloop.torch: float64 autograd of plain formulas.

A test module that imports this one is skipped if PyTorch is missing.
"""

import math

import numpy as np
import pytest

import hotloop as hl
from support import MODES

torch = pytest.importorskip("torch")

POWERS = (0.5, 1, 1.5, 2, 3, math.inf)
PLAIN = ("braycurtis", "canberra", "cityblock", "cosine", "euclidean", "sqeuclidean")
METRICS = [(it, None) for it in PLAIN] + [("minkowski", p) for p in POWERS]
CALLS = ("paired_distances", "cdist", "pdist", "knn")

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch has no CUDA device")
each_device = pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=needs_cuda)], indirect=True
)
each_metric = pytest.mark.parametrize(("metric", "p"), METRICS)
each_call = pytest.mark.parametrize("call", CALLS)
each_filter = pytest.mark.parametrize("call", ["correlate", "convolve"])
each_mode = pytest.mark.parametrize("mode", MODES)


def leaf(values, device="cpu", dtype=torch.float64):
    return torch.as_tensor(values, dtype=dtype).detach().to(device, copy=True).requires_grad_()


def normal(rng, shape, device="cpu", dtype=torch.float64):
    return leaf(rng.normal(size=shape), device, dtype)


def assert_rounded(result, expected, bound):
    """Each element is what some value within `bound` of `expected` rounds to."""
    assert result.shape == expected.shape
    result = result.detach().to(expected.device)
    low, high = (expected - bound).to(result.dtype), (expected + bound).to(result.dtype)
    wrong = ~((low <= result) & (result <= high))
    assert not wrong.any(), (
        f"{wrong.sum()} of {tuple(wrong.shape)} wrong, first at {wrong.nonzero()[0].tolist()}: "
        f"{result[wrong][0].item()} for {expected[wrong][0].item()}"
    )


def assert_repeatable(run):
    """`run` gives the same tensors again, whatever the thread count."""
    expected = run()
    try:
        for count in (1, 2, 5):
            hl.set_num_threads(count)
            assert all(map(torch.equal, run(), expected))
    finally:
        hl.set_num_threads(0)


def _ratio(top, bottom):
    """With no gradient where `bottom` is 0."""
    return torch.where(bottom == 0, 0, top / torch.where(bottom == 0, 1, bottom))


def _power(base, exponent):
    """With no gradient where `base` is 0."""
    return torch.where(base == 0, 0, torch.where(base == 0, 1, base) ** exponent)


def _norm(rows, p=2):
    return _power(_power(rows.abs(), p).sum(-1, keepdim=True), 1 / p)


def formula(a, b, metric, p=None):
    """From each row of `a` to the same row of `b`. At 0 / 0, only the gradient is right."""
    diff = (a - b).abs()
    if metric == "braycurtis":
        return _ratio(diff.sum(-1), (a + b).abs().sum(-1))
    if metric == "canberra":
        return _ratio(diff, a.abs() + b.abs()).sum(-1)
    if metric == "cosine":
        return 1 - (_ratio(a, _norm(a)) * _ratio(b, _norm(b))).sum(-1)
    if metric == "sqeuclidean":
        return diff.square().sum(-1)
    if p == math.inf:
        largest = diff.detach().amax(-1, keepdim=True)
        return largest[..., 0] + torch.where(diff == largest, diff - largest, 0).sum(-1)
    return _norm(diff, {"cityblock": 1, "euclidean": 2, "minkowski": p}[metric])[..., 0]


def _gradient_size(a, b, gradient, metric, p):
    """What the error of a pair's gradient is relative to: its terms, before any of them cancel."""
    if metric == "braycurtis":
        return _ratio(1 + formula(a, b, metric), (a + b).abs().sum(-1))[:, None].expand_as(a)
    if metric == "canberra":
        return _ratio(1, a.abs() + b.abs())
    if metric == "cosine":
        return _ratio(_ratio(a, _norm(a)).abs() + _ratio(b, _norm(b)).abs(), _norm(a))
    return gradient.abs()


def _pairs(call, x, y, indices):
    """The rows of x and of y that make each result."""
    if call == "pdist":
        return torch.triu_indices(len(x), len(x), 1, device=x.device)
    i, j = (torch.arange(it[..., 0].numel(), device=it.device).view(it.shape[:-1]) for it in (x, y))
    if call != "paired_distances":
        i, j = i[:, None], (indices if call == "knn" else j)
    return [it.flatten() for it in torch.broadcast_tensors(i, j)]


def distance_gradients(call, x, y, metric, p, upstream, indices=None):
    """For x and, but in pdist, y: the gradient, and the sum of the sizes of its terms."""
    y = x if call == "pdist" else y
    pairs = _pairs(call, x, y, indices)
    tables = [it.detach().double().reshape(-1, it.shape[-1]) for it in (x, y)]
    a, b = (table[rows].requires_grad_() for table, rows in zip(tables, pairs, strict=True))
    gradients = torch.autograd.grad(formula(a, b, metric, p).sum(), (a, b))
    a, b, weight = a.detach(), b.detach(), upstream.double().reshape(-1, 1)
    sums = []
    for side, (own, other) in enumerate([(a, b), (b, a)]):
        size = _gradient_size(own, other, gradients[side], metric, p)
        terms = torch.stack([gradients[side] * weight, size * weight.abs()])
        total = terms.new_zeros(2, *tables[side].shape).index_add(1, pairs[side], terms)
        sums.append(total.view(2, *(x, y)[side].shape))
    return [sums[0] + sums[1]] if call == "pdist" else sums


def filtered(call, image, weights, mode="reflect", cval=0.0, origin=0, extent="same", axes=None):
    """Pads by gathering, and then multiplies spectra."""
    axes = list(range(image.ndim) if axes is None else axes)
    last = list(range(-weights.ndim, 0))
    padded, kept = image.movedim(axes, last), []
    for axis, shift in zip(last, np.broadcast_to(origin, len(last)), strict=True):
        taps, length = weights.shape[axis], padded.shape[axis]
        before = taps // 2 + shift
        same = (before, taps - 1 - before)[:: 1 if call == "correlate" else -1]
        pads = {"same": same, "valid": (0, 0), "full": (taps - 1, taps - 1)}[extent]
        beyond = {"constant_values": length} if mode == "constant" else {}
        places = torch.from_numpy(np.pad(np.arange(length), pads, MODES[mode], **beyond))
        padded = torch.cat([padded, torch.full_like(padded.narrow(axis, 0, 1), cval)], axis)
        padded = padded.index_select(axis, places)
        kept.append(slice(taps - 1, None))
    sizes = padded.shape[-weights.ndim :]
    spectrum = torch.fft.fftn(weights.flip(last) if call == "correlate" else weights, sizes, last)
    whole = torch.fft.ifftn(torch.fft.fftn(padded, sizes, last) * spectrum, sizes, last).real
    return whole[(..., *kept)].movedim(last, axes)


def filter_gradients(call, image, weights, upstream, **options):
    """For the image and the weights: the gradient, and what its error is relative to."""
    image, weights, upstream = leaf(image), leaf(weights), upstream.double().cpu()
    expected = torch.autograd.grad(
        filtered(call, image, weights, **options), (image, weights), upstream
    )
    image_size, weight_sizes = image.detach().abs().max(), weights.detach().abs()
    # A pixel that the border repeats takes some weights many times.
    (taken,) = torch.autograd.grad(filtered(call, image, weight_sizes, **options).sum(), image)
    sizes = (
        taken.clamp(min=weight_sizes.sum()) * upstream.abs().max(),
        upstream.abs().sum() * image_size.clamp(min=abs(options.get("cval", 0))),
    )
    return list(zip(expected, sizes, strict=True))

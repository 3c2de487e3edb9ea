"""The gradients of hotloop.torch's filters."""

import functools

import numpy as np
import pytest

from support.torch_reference import (
    assert_repeatable,
    assert_rounded,
    each_device,
    each_filter,
    each_mode,
    filter_gradients,
    leaf,
    normal,
    torch,
)

ht = pytest.importorskip("hotloop.torch")

# The image's shape, the weights' shape, and the axes.
SMALL = [
    ((7,), (3,), None),
    ((7,), (4,), None),
    ((3,), (10,), None),
    ((1,), (5,), None),
    ((5, 3), (2,), (0,)),
    ((2, 3, 6), (5,), (-1,)),
    ((5, 6), (3, 3), None),
    ((5, 6), (4, 2), None),
    ((2, 3), (7, 8), None),
    ((1, 6), (3, 2), None),
    ((4, 5, 3), (3, 2), (0, 1)),
    ((2, 2, 4, 5), (2, 3), (-2, -1)),
    ((5, 2, 4), (2, 5), (2, 0)),
]
LARGE = [
    ((65, 130), (1, 1), None),
    ((300, 500), (3, 3), None),
    ((130, 301), (7, 4), None),
    ((131, 257), (33, 33), None),
    ((20, 9), (33, 16), None),
    ((65, 67, 3), (5, 5), (0, 1)),
    ((7, 33, 65), (12, 9), (-2, -1)),
    ((5000,), (301,), None),
    ((300, 7), (130,), (0,)),
    ((65, 300), (65,), (1,)),
]


def gradients(call, image, weights, spread=lambda upstream: upstream, **options):
    """With the upstream gradient, which is random but fixed."""
    result = getattr(ht, call)(image, weights, **options)
    upstream = torch.tensor(np.random.default_rng(1).normal(size=result.shape)).to(result)
    return torch.autograd.grad(result, (image, weights), spread(upstream)), upstream


def assert_gradients(call, image, weights, method="auto", dtype=None, **options):
    results, upstream = gradients(call, image, weights, method=method, dtype=dtype, **options)
    if upstream.numel() == 0:
        assert not any(it.any() for it in results)
        return
    tolerance = 1e-13 if upstream.dtype == image.dtype == torch.float64 else 1e-5
    references = filter_gradients(call, image, weights, upstream, **options)
    for result, (expected, size) in zip(results, references, strict=True):
        assert_rounded(result, expected, tolerance * size)


def placings(weights):
    """Every extent, and the two furthest origins, with opposite ones for two axes."""
    ends = np.array([(-(taps // 2), (taps - 1) // 2) for taps in weights.shape])
    ends[1:] = ends[1:, ::-1]
    extents = [{"extent": extent} for extent in ("same", "valid", "full")]
    return extents + [{"origin": origin} for origin in ends.T.tolist()]


@each_device
@each_filter
@each_mode
def test_gradcheck_for_every_extent_origin_and_layout(rng, device, call, mode):
    for image_shape, weights_shape, axes in SMALL:
        image, weights = normal(rng, image_shape, device), normal(rng, weights_shape, device)
        for placing in placings(weights):
            options = {"mode": mode, "cval": 1.5, "axes": axes, **placing}
            assert_gradients(call, image, weights, **options)
            function = functools.partial(getattr(ht, call), **options)
            assert torch.autograd.gradcheck(function, (image, weights), fast_mode=True)


@each_device
@each_mode
@pytest.mark.parametrize("method", ["auto", "direct", "separable", "fft"])
def test_large_images_and_filters_by_every_method(rng, device, mode, method):
    for image_shape, weights_shape, axes in LARGE:
        taps = rng.normal(size=weights_shape)
        if method == "separable" and taps.ndim == 2:
            taps = np.outer(*(rng.choice([-3, -1, 2, 5], length) for length in taps.shape))
        call, placing = rng.choice(["correlate", "convolve"]), rng.choice(placings(taps))
        for dtype in (torch.float32, torch.float64):
            image, weights = normal(rng, image_shape, device, dtype), leaf(taps, device, dtype)
            assert_gradients(call, image, weights, method, mode=mode, cval=-2, axes=axes, **placing)


@each_device
@each_mode
@pytest.mark.parametrize(
    ("of_image", "of_weights", "of_result"),
    [
        (torch.float16, torch.float16, None),
        (torch.bfloat16, torch.bfloat16, None),
        (torch.bfloat16, torch.float32, None),
        (torch.float32, torch.float64, None),
        (torch.float64, torch.float32, None),
        (torch.float16, torch.float32, torch.float32),
        (torch.float32, torch.float32, torch.bfloat16),
    ],
    ids=str,
)
def test_each_input_gets_a_gradient_of_its_own_dtype(
    rng, device, mode, of_image, of_weights, of_result
):
    image = normal(rng, (65, 130), device, of_image)
    weights = normal(rng, (7, 4), device, of_weights)
    assert_gradients("correlate", image, weights, dtype=of_result, mode=mode)


@each_device
@pytest.mark.parametrize("dtype", [torch.uint8, torch.int32], ids=str)
def test_an_integer_image_trains_its_weights(rng, device, dtype):
    image = torch.tensor(rng.integers(0, 256, (33, 65)), dtype=dtype, device=device)
    weights = normal(rng, (3, 4), device, torch.float32)
    result = ht.convolve(image, weights)
    upstream = normal(rng, result.shape, device, result.dtype).detach()
    result.backward(upstream)
    _, (expected, size) = filter_gradients("convolve", image, weights, upstream)
    assert_rounded(weights.grad, expected, 1e-5 * size)


@each_device
@pytest.mark.parametrize("method", ["direct", "fft"])
@pytest.mark.parametrize(("pixels", "taps"), [(1e30, 1e-30), (1e-30, 1e30), (1e-30, 1), (1e30, 1)])
def test_very_large_and_very_small_values(rng, device, method, pixels, taps):
    image = leaf(pixels * rng.normal(size=(40, 70)), device, torch.float32)
    weights = leaf(taps * rng.normal(size=(9, 6)), device, torch.float32)
    assert_gradients("correlate", image, weights, method)


@each_device
@each_mode
def test_a_zero_weight_still_has_a_gradient(rng, device, mode):
    weights = leaf([[0, 1, 0], [0, 0, 0]], device)
    assert_gradients("correlate", normal(rng, (9, 11), device), weights, mode=mode)


@each_device
@pytest.mark.parametrize("extent", ["same", "valid", "full"])
@pytest.mark.parametrize("shape", [(2, 0, 5), (2, 5, 0), (0, 5, 5)])
def test_an_empty_image_gives_the_weights_zero(rng, device, extent, shape):
    image, weights = normal(rng, shape, device), normal(rng, (3, 2), device)
    (of_image, of_weights), _ = gradients("correlate", image, weights, extent=extent, axes=(1, 2))
    assert of_image.shape == shape
    assert torch.equal(of_weights, torch.zeros_like(weights))


@each_device
@each_mode
def test_strides_do_not_change_the_bits(rng, device, mode):
    image = normal(rng, (90, 41), device, torch.float32).T[1:, ::2]
    weights = normal(rng, (4, 10), device, torch.float32)[:, ::2].T
    run = functools.partial(gradients, "convolve", mode=mode)
    expected = run(image.contiguous(), weights.contiguous())[0]
    for spread in (lambda it: torch.stack([it, it], -1)[..., 1], lambda it: it.T.contiguous().T):
        assert all(map(torch.equal, run(image, weights, spread)[0], expected))
    repeated = run(image, weights, lambda it: it.new_ones(()).expand_as(it))[0]
    assert all(map(torch.equal, repeated, run(image, weights, torch.ones_like)[0]))


@each_device
@pytest.mark.parametrize("taps", [(3, 3), (33, 33)], ids=str)
def test_the_bits_are_the_same_on_every_run_and_thread_count(rng, device, taps):
    image, weights = (normal(rng, it, device, torch.float32) for it in [(300, 500), taps])
    assert_repeatable(lambda: gradients("correlate", image, weights)[0])


@pytest.mark.parametrize(("of_image", "of_weights"), [("cuda", "cpu"), ("cpu", "cuda")])
def test_a_host_argument_of_a_cuda_call_gets_its_gradient_on_the_host(
    cuda_torch, rng, of_image, of_weights
):
    image, weights = normal(rng, (33, 65), of_image), normal(rng, (3, 4), of_weights)
    assert ht.correlate(image, weights).is_cuda
    assert_gradients("correlate", image, weights)

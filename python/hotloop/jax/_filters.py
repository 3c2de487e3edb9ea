"""The linear filters."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp

from hotloop._autodiff import learned_gaussian
from hotloop._autodiff.filters import Box, Correlation, Gaussian
from hotloop._runtime.settings import is_sequence
from hotloop.jax import _arguments as read
from hotloop.jax._calls import JAX


def correlate(
    image: Any,
    weights: Any,
    *,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: int | Sequence[int] = 0,
    extent: str = "same",
    axes: int | Sequence[int] | None = None,
    method: str = "auto",
    nan_policy: str = "propagate",
    nodata: float | None = None,
    dtype: Any = None,
) -> jax.Array:
    """Slides `weights` over `image` as `hotloop.correlate` does, with gradients for both.

    >>> import jax
    >>> total = lambda weights: hj.correlate([1.0, 2.0, 4.0], weights, extent="valid").sum()
    >>> jax.grad(total)(jax.numpy.ones(2)).tolist()
    [3.0, 6.0]
    """
    return _filter("correlate", **locals())


def convolve(
    image: Any,
    weights: Any,
    *,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: int | Sequence[int] = 0,
    extent: str = "same",
    axes: int | Sequence[int] | None = None,
    method: str = "auto",
    nan_policy: str = "propagate",
    nodata: float | None = None,
    dtype: Any = None,
) -> jax.Array:
    """Slides the flipped `weights` over `image`, with gradients for both.

    >>> hj.convolve([0.0, 1.0, 0.0], [1, 2, 3]).tolist()
    [1.0, 2.0, 3.0]
    """
    return _filter("convolve", **locals())


def gaussian_filter(
    image: Any,
    sigma: Any,
    *,
    order: int | Sequence[int] = 0,
    mode: str = "reflect",
    cval: float = 0.0,
    truncate: float = 4.0,
    radius: int | Sequence[int] | None = None,
    axes: int | Sequence[int] | None = None,
    method: str = "auto",
    nan_policy: str = "propagate",
    nodata: float | None = None,
    dtype: Any = None,
) -> jax.Array:
    """Blurs `image` as `hotloop.gaussian_filter` does, with gradients for it and for `sigma`.

    sigma: A number or a JAX array, for all of `axes` or for each.
    radius: The filter's radius in pixels, in place of `truncate`. A `sigma` that `jax.jit` or
        `jax.vmap` traces needs one.

    >>> import jax
    >>> peak = lambda sigma: hj.gaussian_filter(np.eye(9)[4], sigma, radius=4)[4]
    >>> round(jax.jit(jax.grad(peak))(1.0).item(), 3)
    -0.399
    """
    given, name = dict(locals()), "gaussian_filter"
    pixels = read.pixels(image, name, nan_policy)
    if radius is None and not any(isinstance(it, jax.core.Tracer) for it in jax.tree.leaves(sigma)):
        return JAX.call(Gaussian(**read.settings(name, given, "image", "radius")), [pixels])[0]
    settings = read.settings(name, given, "image", "sigma")
    radius = settings.pop("radius")
    return _with_own_taps(Gaussian(**settings, sigma=1.0), pixels, sigma, radius)


def uniform_filter(
    image: Any,
    size: int | Sequence[int],
    *,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: int | Sequence[int] = 0,
    axes: int | Sequence[int] | None = None,
    nan_policy: str = "propagate",
    nodata: float | None = None,
    dtype: Any = None,
) -> jax.Array:
    """Takes the mean of a box round each pixel, as `hotloop.uniform_filter` does, with a gradient.

    >>> hj.uniform_filter([0, 0, 8, 0, 0], 2).tolist()
    [0.0, 0.0, 4.0, 4.0, 0.0]
    """
    operation = Box(**read.settings("uniform_filter", locals(), "image"))
    return JAX.call(operation, [read.pixels(image, operation.operation, nan_policy)])[0]


def _filter(name: str, image: Any, weights: Any, **given: Any) -> Any:
    read.check_constants(name, {"image": image, "weights": weights})
    arrays = [
        read.pixels(image, name, given["nan_policy"]),
        read.constant(weights, name, "weights"),
    ]
    return JAX.call(Correlation(operation=name, **read.settings(name, given)), arrays)[0]


def _with_own_taps(gaussian: Gaussian, image: Any, given: Any, radius: Any) -> Any:
    sigma = read.operand(given, gaussian.operation, "sigma")
    # The operation checks the other arguments, and gives the result's dtype.
    checked = dataclasses.replace(gaussian, sigma=(1.0,) * len(sigma) if sigma.ndim else 1.0)
    dtype = jax.eval_shape(lambda it: JAX.call(checked, [it])[0], image).dtype
    learned_gaussian.check_dtype(jnp.issubdtype(dtype, jnp.floating), dtype)
    axes = range(image.ndim) if gaussian.axes is None else _each(gaussian.axes, 1)
    sigmas = _each(sigma, len(axes))
    if radius is None:
        try:
            values = [float(jax.lax.stop_gradient(it)) for it in sigmas]
        except jax.errors.ConcretizationTypeError as error:
            raise TypeError("gaussian_filter: sigma has no value here, so pass radius") from error
        radius = [learned_gaussian.radius_for(it, gaussian.truncate) for it in values]
    radii, orders = _each(radius, len(axes)), _each(gaussian.order, len(axes))
    lines = learned_gaussian.lines_of(axes, sigmas, radii, orders)
    settings = {
        it: getattr(gaussian, it) for it in ("mode", "cval", "method", "nan_policy", "nodata")
    }
    return learned_gaussian.blur(JAX, correlate, image, lines, **settings, dtype=dtype)


def _each(value: Any, count: int) -> list[Any]:
    return list(value) if is_sequence(value) else [value] * count

"""The rules of the filters."""

import dataclasses
import math
from typing import Any, ClassVar, Self

import hotloop as hl
from hotloop import _core
from hotloop._autodiff.operation import (
    Arrays,
    Differentiable,
    Flags,
    Framework,
    Gradient,
    Layout,
    Operation,
    dtype_name,
    sample_ranks,
    with_sample_rank,
)
from hotloop._ops.filters import describe_filter, describe_shared, describe_truncate
from hotloop._runtime.settings import is_sequence


@dataclasses.dataclass(frozen=True, kw_only=True)
class Window:
    """The settings of whatever slides over an image."""

    operation: str
    mode: str
    cval: float
    axes: Any

    def keywords(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "operation"}

    def shared(self) -> Any:
        """As the binding takes them."""
        given: dict[str, Any] = {
            "method": "auto",
            "nan_policy": "propagate",
            "nodata": None,
        } | vars(self)
        names = ("operation", "mode", "cval", "method", "axes", "nan_policy", "nodata")
        return describe_shared(*(given[it] for it in names))

    def shared_attributes(self) -> dict[str, Any]:
        names = ("border", "cval", "method", "axes", "nan_policy", "nodata")
        own = {it: vars(self).get(it) for it in ("origin", "size", "order")}
        return dict(zip(names, self.shared(), strict=True)) | own | {"handler": self.operation}

    def along_last_axes(self, rank: int, may_take_all: bool) -> Self | None:
        """With its axes counted from the end, so that more may come before. None for bad axes."""
        if self.axes is None:
            axes: Any = range(rank if may_take_all else 0)
        else:
            axes = self.axes if is_sequence(self.axes) else [self.axes]
        if not axes or not all(-rank <= it < rank for it in axes):
            return None
        return dataclasses.replace(self, axes=[it % rank - rank for it in axes])

    def aligned(self, arrays: Arrays, is_batched: Flags) -> Any:
        """For one whose further arrays serve all samples alike."""
        rank = arrays[0].ndim - 1
        together = None if any(is_batched[1:]) else self.along_last_axes(rank, rank <= 2)
        return together and (together, arrays)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Linear(Window, Differentiable):
    """Takes an image, and then any weights."""

    dtype: Any = None
    nan_policy: str = "propagate"
    nodata: float | None = None

    def run(self, arrays: Arrays, device: str | None) -> Any:
        return getattr(hl, self.operation)(*arrays, **self.keywords(), device=device)

    def result_dtype(self, image: Any) -> str:
        name = dtype_name(image.dtype if self.dtype is None else self.dtype)
        if self.dtype is not None or "float" in name:
            return name
        return "float32" if image.dtype.itemsize <= 2 else "float64"

    def plain(self, cval: float) -> Self:
        """With no missing values and no cast, and that border."""
        return dataclasses.replace(self, cval=cval, dtype=None, nan_policy="propagate", nodata=None)

    def gradient(self, framework: Framework, of: int, arrays: Arrays, upstream: Any) -> Any:
        """For a plain one."""
        return framework.one(Gradient(self, of), *arrays, upstream)

    def backward(
        self, framework: Framework, arrays: Arrays, results: Arrays, upstreams: Arrays, needs: Flags
    ) -> list[Any]:
        if self.nan_policy == "omit" or self.nodata is not None:
            return self._backward_with_missing(framework, arrays, upstreams[0], needs)
        plain = self.plain(self.cval)
        return [
            plain.gradient(framework, of, arrays, upstreams[0]) if is_needed else None
            for of, is_needed in enumerate(needs)
        ]

    def _backward_with_missing(
        self, framework: Framework, arrays: Arrays, upstream: Any, needs: Flags
    ) -> list[Any]:
        """A missing pixel has no gradient, and a missing output passes none back."""
        xp, (image, *weights) = framework.xp, arrays
        real = framework.real_of(image, upstream)
        is_missing = xp.isnan(image)
        if self.nodata is not None:
            is_missing = is_missing | (image == self.nodata)
        has_border = not (math.isnan(self.cval) or self.cval == self.nodata)
        values = xp.where(is_missing, 0, framework.cast(image, real))
        upstream = framework.cast(upstream, real)
        plain = self.plain(self.cval if has_border else 0.0)
        by_rescaling = 0
        if self.nan_policy == "omit":
            # The result is total * mean, where mean is filtered(values) / filtered(valid).
            ones, of_ones = xp.ones_like(values), self.plain(1.0)
            valid, of_valid = xp.where(is_missing, 0, ones), self.plain(float(has_border))
            coverage = framework.one(of_valid, valid, *weights)
            given = xp.where(coverage == 0, 0, upstream)
            inverse = 1 / xp.where(coverage == 0, 1, coverage)
            upstream = given * inverse * (framework.one(of_ones, ones, *weights) if weights else 1)
            if any(needs[1:]):
                mean = framework.one(plain, values, *weights) * inverse
                by_total = of_ones.gradient(framework, 1, [ones, *weights], given * mean)
                by_coverage = of_valid.gradient(framework, 1, [valid, *weights], upstream * mean)
                by_rescaling = by_total - by_coverage
        else:
            holes = xp.where(is_missing, math.nan, xp.zeros_like(values))
            reached = framework.one(self.plain(0.0 if has_border else math.nan), holes, *weights)
            upstream = xp.where(xp.isnan(reached), 0, upstream)
        found = plain.backward(framework, [values, *weights], [], [upstream], needs)
        if needs[0]:
            found[0] = framework.cast(xp.where(is_missing, 0, found[0]), image.dtype)
        if any(needs[1:]):
            found[1] = found[1] + by_rescaling
        return found


@dataclasses.dataclass(frozen=True, kw_only=True)
class Correlation(Linear):
    """Its gradients take the image, the weights and the upstream gradient."""

    origin: Any
    extent: str
    method: str

    def _described(self) -> Any:
        settings = (self.mode, self.cval, self.origin, self.extent, self.axes, self.method)
        return describe_filter(self.operation, *settings)

    def run_gradient(self, of: int, arrays: Arrays, device: str | None) -> Any:
        image, weights, upstream = arrays
        native = getattr(_core, f"{self.operation}_gradient")
        return native(image, weights, self._described(), upstream, of, device)

    def attributes(self) -> dict[str, Any]:
        return self.shared_attributes() | {"extent": self._described()[1]}

    def layouts(self, framework: Framework, arrays: Arrays) -> list[Layout]:
        image, weights = arrays
        named = self.along_last_axes(image.ndim, True)
        if named is None or len(named.axes) > weights.ndim:
            raise ValueError(
                f"{self.operation}: axes must name an axis of image for each axis of a filter"
            )
        leading = weights.ndim - len(named.axes)
        shape = [1] * (weights.ndim - image.ndim) + list(image.shape)
        others = [it for it in range(-len(shape), 0) if it not in named.axes]
        # The weights' leading axes line up with the last of the others.
        for axis, count in zip(others[::-1], weights.shape[:leading][::-1], strict=False):
            shape[axis] = framework.xp.broadcast_shapes((shape[axis],), (count,))[0]
        for axis, taps in zip(named.axes, weights.shape[leading:], strict=True):
            # There is no branch on the lengths, which may be symbolic.
            if self.extent == "valid":
                shape[axis] = framework.larger(shape[axis] - taps + 1, 0)
            elif self.extent == "full":
                shape[axis] += (taps - 1) * (1 - framework.larger(1 - shape[axis], 0))
        return [(shape, self.result_dtype(image))]

    def aligned(self, arrays: Arrays, is_batched: Flags) -> tuple[Operation, Arrays] | None:
        ranks = sample_ranks(arrays, is_batched)
        together = self.along_last_axes(ranks[0], ranks[0] == ranks[1])
        if together is None or len(together.axes) > ranks[1]:
            return None
        pairs = zip(arrays, is_batched, strict=True)
        return together, [with_sample_rank(*it, max(ranks)) for it in pairs]

    def places(self, arrays: Arrays) -> list[int]:
        return [0, 1]

    def backward_of_gradient(
        self, of: int, framework: Framework, arrays: Arrays, upstream: Any, needs: Flags
    ) -> list[Any]:
        """A filter is linear in each array, so the upstream stands in for the one of `of`."""
        *pair, first_upstream = arrays
        pair[of] = upstream
        # The image's gradient owes nothing to the border, and new weights need not be separable.
        method = "auto" if self.method == "separable" else self.method
        linear = dataclasses.replace(self.plain(self.cval if of == 1 else 0.0), method=method)
        found = [None] * 3
        if needs[1 - of]:
            found[1 - of] = linear.gradient(framework, 1 - of, pair, first_upstream)
        if needs[2]:
            found[2] = framework.one(dataclasses.replace(linear, dtype=first_upstream.dtype), *pair)
        return found


@dataclasses.dataclass(frozen=True, kw_only=True)
class Smoothing(Linear):
    """Has no weights. Its gradient takes only the upstream one."""

    def layouts(self, framework: Framework, arrays: Arrays) -> list[Layout]:
        return [(arrays[0].shape, self.result_dtype(arrays[0]))]

    def places(self, arrays: Arrays) -> list[int]:
        return [0]

    def gradient(self, framework: Framework, of: int, arrays: Arrays, upstream: Any) -> Any:
        wide = framework.cast(upstream, framework.xp.promote_types(upstream.dtype, arrays[0].dtype))
        return framework.cast(framework.one(Gradient(self, 0), wide), arrays[0].dtype)

    def backward_of_gradient(
        self, of: int, framework: Framework, arrays: Arrays, upstream: Any, needs: Flags
    ) -> list[Any]:
        return framework.apply(self.plain(0.0), [upstream])


@dataclasses.dataclass(frozen=True, kw_only=True)
class Gaussian(Smoothing):
    operation: str = "gaussian_filter"
    sigma: Any
    order: Any
    truncate: float
    method: str

    def run_gradient(self, of: int, arrays: Arrays, device: str | None) -> Any:
        settings = (self.sigma, self.order, describe_truncate(self.truncate), self.shared())
        return _core.gaussian_filter_gradient(arrays[0], *settings, 0, None, device)

    def attributes(self) -> dict[str, Any]:
        sigma = [float(it) for it in (self.sigma if is_sequence(self.sigma) else [self.sigma])]
        return self.shared_attributes() | {
            "sigma": sigma,
            "truncate": describe_truncate(self.truncate),
        }


@dataclasses.dataclass(frozen=True, kw_only=True)
class Box(Smoothing):
    operation: str = "uniform_filter"
    size: Any
    origin: Any

    def run_gradient(self, of: int, arrays: Arrays, device: str | None) -> Any:
        settings = (self.size, self.origin, self.shared())
        return _core.uniform_filter_gradient(arrays[0], *settings, 0, None, device)

    def attributes(self) -> dict[str, Any]:
        return self.shared_attributes()


@dataclasses.dataclass(frozen=True, kw_only=True)
class Rank(Window, Operation):
    """Takes an image and a footprint."""

    PERCENTILES: ClassVar = {"minimum_filter": 0, "median_filter": 50, "maximum_filter": 100}

    percentile: float | None = None
    size: Any
    origin: Any
    nan_policy: str
    nodata: float | None

    def run(self, arrays: Arrays, device: str | None) -> Any:
        keywords = self.keywords() | {"footprint": arrays[1], "device": device}
        if self.operation in self.PERCENTILES:
            del keywords["percentile"]
        return getattr(hl, self.operation)(arrays[0], **keywords)

    def attributes(self) -> dict[str, Any]:
        percentile: Any = self.PERCENTILES.get(self.operation, self.percentile)
        own = {"handler": "rank_filter", "percentile": float(percentile), "size": self.size or 1}
        return self.shared_attributes() | own

    def layouts(self, framework: Framework, arrays: Arrays) -> list[Layout]:
        return [(arrays[0].shape, dtype_name(arrays[0].dtype))]

    def check_differentiable(self) -> None:
        raise NotImplementedError(
            f"{self.operation} has no gradient; a stencil of np.max or np.min has one"
        )

    def backward(
        self, framework: Framework, arrays: Arrays, results: Arrays, upstreams: Arrays, needs: Flags
    ) -> list[Any]:
        raise NotImplementedError

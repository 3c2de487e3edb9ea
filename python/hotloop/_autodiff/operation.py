"""An operation apart from its arrays, and what its rules need of a framework."""

import abc
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from hotloop._runtime import dtypes

# None stands for an optional array that is absent, or for a gradient that is not needed.
Arrays = Sequence[Any]
Flags = Sequence[bool]
Layout = tuple[Sequence[Any], str]  # a shape, whose lengths may be symbolic, and a dtype


class Framework(abc.ABC):
    xp: Any  # the module with `where`, `broadcast_to` and so on
    larger: Callable[[Any, Any], Any] = max  # of two lengths

    @abc.abstractmethod
    def apply(self, operation: "Operation", arrays: Arrays) -> list[Any]:
        """Runs the operation, or records it in whatever is being traced."""

    @abc.abstractmethod
    def cast(self, array: Any, dtype: Any) -> Any: ...

    @abc.abstractmethod
    def widest_float(self) -> Any: ...

    @abc.abstractmethod
    def arange(self, count: Any, like: Any) -> Any:
        """The integers below `count`, where `like` is."""

    @abc.abstractmethod
    def beside(self, array: Any, like: Any) -> Any:
        """The array on the device of `like`."""

    @abc.abstractmethod
    def add_rows(self, table: Any, numbers: Any, terms: Any) -> Any:
        """An array like `table`, with the sum of the terms for each row's number."""

    @abc.abstractmethod
    def per_sample(
        self, function: Callable[[Arrays], Arrays], arrays: Arrays, is_batched: Flags
    ) -> list[Any]:
        """Calls the function for each index of the batched arrays' first axis, and stacks."""

    def one(self, operation: "Operation", *arrays: Any) -> Any:
        return self.apply(operation, arrays)[0]

    def real_of(self, *arrays: Any) -> Any:
        """The dtype that their sums are kept in."""
        dtype = self.xp.float32
        for array in arrays:
            dtype = self.xp.promote_types(dtype, array.dtype)
        return dtype


class Operation(abc.ABC):
    """A frozen dataclass of settings. Each subclass says which arrays it takes."""

    operation: str  # the name of the public function
    reads_results: ClassVar[bool] = False  # in its backward pass

    @abc.abstractmethod
    def run(self, arrays: Arrays, device: str | None) -> Any:
        """The native call, which gives an array or a tuple."""

    @abc.abstractmethod
    def attributes(self) -> dict[str, Any]:
        """The name of its "handler" in binding/xla.cpp, and what that reads."""

    @abc.abstractmethod
    def layouts(self, framework: Framework, arrays: Arrays) -> list[Layout]:
        """Those of the results. It checks only what it needs for them."""

    @abc.abstractmethod
    def backward(
        self, framework: Framework, arrays: Arrays, results: Arrays, upstreams: Arrays, needs: Flags
    ) -> list[Any]:
        """The gradient of each array that needs one."""

    @abc.abstractmethod
    def aligned(self, arrays: Arrays, is_batched: Flags) -> "tuple[Operation, Arrays] | None":
        """One call for all samples, if there is one. Batched arrays have those on their first axis.

        So have the call's results.
        """

    def check_differentiable(self) -> None:  # noqa: B027
        """Raises NotImplementedError if the backward pass would."""

    def batch(self, framework: Framework, arrays: Arrays, is_batched: Flags) -> list[Any]:
        """The results for all samples, on their first axis."""
        if count_samples(arrays, is_batched) > 0 and (together := self.aligned(arrays, is_batched)):
            return framework.apply(*together)
        return framework.per_sample(lambda it: framework.apply(self, it), arrays, is_batched)


class Differentiable(Operation):
    """One whose gradients are native calls. Those take its own arrays first, and then others."""

    @abc.abstractmethod
    def run_gradient(self, of: int, arrays: Arrays, device: str | None) -> Any: ...

    @abc.abstractmethod
    def places(self, arrays: Arrays) -> list[int]:
        """Where the operation's own arrays are among a gradient's. The rest are like results."""

    def place_of(self, of: int, arrays: Arrays) -> int:
        """Where the array is that the gradient is like."""
        return of

    def backward_of_gradient(
        self, of: int, framework: Framework, arrays: Arrays, upstream: Any, needs: Flags
    ) -> list[Any]:
        raise NotImplementedError(f"{self.operation}: hotloop has no second derivative")


@dataclasses.dataclass(frozen=True)
class Gradient(Operation):
    """The gradient of an operation's array number `of`, in that array's dtype."""

    forward: Differentiable
    of: int

    def run(self, arrays: Arrays, device: str | None) -> Any:
        return self.forward.run_gradient(self.of, arrays, device)

    def attributes(self) -> dict[str, Any]:
        return self.forward.attributes() | {"of": self.of}

    def like(self, arrays: Arrays) -> Any:
        return arrays[self.forward.place_of(self.of, arrays)]

    def layouts(self, framework: Framework, arrays: Arrays) -> list[Layout]:
        return [(self.like(arrays).shape, dtype_name(self.like(arrays).dtype))]

    def backward(
        self, framework: Framework, arrays: Arrays, results: Arrays, upstreams: Arrays, needs: Flags
    ) -> list[Any]:
        return self.forward.backward_of_gradient(self.of, framework, arrays, upstreams[0], needs)

    def aligned(self, arrays: Arrays, is_batched: Flags) -> tuple[Operation, Arrays] | None:
        places = self.forward.places(arrays)
        together = self.forward.aligned(
            [arrays[it] for it in places], [is_batched[it] for it in places]
        )
        if together is None:
            return None
        forward, own = together
        assert isinstance(forward, Differentiable)
        moved = dict(zip(places, own, strict=True))
        return Gradient(forward, self.of), [moved.get(*it) for it in enumerate(arrays)]

    def batch(self, framework: Framework, arrays: Arrays, is_batched: Flags) -> list[Any]:
        """Each sample has a gradient of its own, even of an array that they share."""
        size = count_samples(arrays, is_batched)
        wanted = self.forward.place_of(self.of, arrays)
        shared = set(self.forward.places(arrays)) - {wanted}
        repeated, flags = list(arrays), list(is_batched)
        for place, array in enumerate(arrays):
            if array is not None and not is_batched[place] and place not in shared:
                repeated[place] = framework.xp.broadcast_to(array, (size, *array.shape))
                flags[place] = True
        if size > 0 and (together := self.aligned(repeated, flags)):
            return [framework.apply(*together)[0].reshape(repeated[wanted].shape)]
        return framework.per_sample(lambda it: framework.apply(self, it), arrays, is_batched)


def dtype_name(dtype: Any) -> str:
    return dtypes.NAMES[dtypes.code_of(dtype)]


def count_samples(arrays: Arrays, is_batched: Flags) -> Any:
    return arrays[list(is_batched).index(True)].shape[0]


def sample_ranks(arrays: Arrays, is_batched: Flags) -> list[int]:
    return [it.ndim - flag for it, flag in zip(arrays, is_batched, strict=True)]


def with_sample_rank(array: Any, is_batched: bool, rank: int) -> Any:
    """Gives a batched array's samples that many axes, so that it broadcasts as they would."""
    if not is_batched:
        return array
    return array.reshape((array.shape[0], *[1] * (rank + 1 - array.ndim), *array.shape[1:]))


def sum_to(array: Any, shape: Sequence[int]) -> Any:
    """Undoes a broadcast from `shape`."""
    extra = array.ndim - len(shape)
    axes = [it for it in range(array.ndim) if it < extra or shape[it - extra] != array.shape[it]]
    return (array.sum(axis=tuple(axes)) if axes else array).reshape(shape)

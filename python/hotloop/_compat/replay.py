"""Makes small drop-in calls cheap.

Reading a peer's arguments and making its weights takes far longer than filtering a small image. So
if a call turns out to be only a chain of native calls, each on the last one's result, that chain is
kept. A later call with the same settings, on an image of the same shape and dtype, runs it at once.
A drop-in must therefore never change a native result in place and then return it.
"""

import contextvars
import functools
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

_DropIn = TypeVar("_DropIn", bound=Callable[..., Any])
_Chain = list[tuple[Callable[..., Any], tuple[Any, ...]]]

_MOST_PIXELS = 2**20
_MOST_WEIGHTS = 1024  # in an argument
_MOST_KEPT_WEIGHTS = 8192
_MOST_CHAINS = 64  # for each drop-in
_SCALARS = frozenset({int, bool, str, type, type(None)})
# The drop-ins choose their calls for wider integers by the range of the pixels.
_DTYPES = frozenset(map(np.dtype, ("float32", "float64", "uint8", "int8", "uint16", "int16")))


class _Step(NamedTuple):
    function: Callable[..., Any]
    image: Any
    settings: tuple[Any, ...]
    result: Any


_steps = contextvars.ContextVar[list[_Step] | None]("steps", default=None)


def call(function: Callable[..., Any], image: Any, *settings: Any) -> Any:
    """Calls a native function, whose last setting is `out`."""
    result = function(image, *settings)
    if (steps := _steps.get()) is not None:
        steps.append(_Step(function, image, settings, result))
    return result


def replayed(drop_in: _DropIn) -> _DropIn:
    """For a drop-in whose first argument is the image, and whose native calls go through `call`."""
    chains: dict[Hashable, _Chain | None] = {}

    @functools.wraps(drop_in)
    def run(*args: Any, **kwargs: Any) -> Any:
        image = args[0] if args else None
        if (
            type(image) is not np.ndarray
            or image.size > _MOST_PIXELS
            or image.dtype not in _DTYPES
            or _steps.get() is not None  # another drop-in is being recorded
        ):
            return drop_in(*args, **kwargs)
        try:
            key = image.shape, image.dtype, *kwargs, _key_of((*args[1:], *kwargs.values()))
        except LookupError:
            key = None
        if chain := chains.get(key):
            for function, settings in chain:
                image = function(image, *settings)
            return image
        if key is None or key in chains:
            return drop_in(*args, **kwargs)
        steps: list[_Step] = []
        token = _steps.set(steps)
        try:
            result = drop_in(*args, **kwargs)
        finally:
            _steps.reset(token)
        if len(chains) >= _MOST_CHAINS:
            chains.clear()
        chains[key] = _chain_of(steps, image, result)
        return result

    return cast(_DropIn, run)


def _key_of(values: Any) -> tuple[Hashable, ...]:
    """Tells apart even values that are equal, as 1 and 1.0 are. Raises LookupError if it cannot."""
    key: list[Any] = []
    for value in values:
        kind = type(value)
        if kind in _SCALARS:
            key += kind, value
        elif kind is float:
            key += kind, value or str(value)  # 0.0 or -0.0
        elif (kind is tuple or kind is list) and len(value) <= _MOST_WEIGHTS:
            key += kind, _key_of(value)
        elif kind is np.ndarray or isinstance(value, np.number):
            if value.size > _MOST_WEIGHTS or value.dtype.hasobject:
                raise LookupError
            key += kind, value.shape, value.dtype, value.tobytes()
        else:
            raise LookupError
    return tuple(key)


def _chain_of(steps: list[_Step], image: Any, result: Any) -> _Chain | None:
    chain: _Chain = []
    for step in steps:
        sizes = [it.size for it in step.settings if isinstance(it, np.ndarray)]
        if step.image is not image or step.settings[-1] is not None:
            return None
        if sum(sizes) > _MOST_KEPT_WEIGHTS:
            return None
        kept = tuple(it.copy() if isinstance(it, np.ndarray) else it for it in step.settings)
        chain.append((step.function, kept))
        image = step.result
    return chain if result is image else None

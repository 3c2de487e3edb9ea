"""Leaves to the installed peer what a drop-in lacks: other names, and calls that it cannot make."""

import functools
import importlib
import importlib.util
import inspect
import sys
from collections.abc import Callable, Iterable
from types import ModuleType
from typing import Any

from hotloop._compat import arrays
from hotloop._runtime import tracing

_Function = Callable[..., Any]
# The functions that hotloop.accel has put in the peers' modules, and the drop-ins that pass calls
# on, each with the function that it wraps.
wrapped: dict[_Function, _Function] = {}


def unwrapped(function: Any) -> Any:
    return wrapped.get(function, function) if inspect.isfunction(function) else function


def own_names(module: ModuleType) -> list[str]:
    """Its `__all__`, less the names that are a peer's."""
    names: list[str] = vars(module).get("_own_names") or vars(module).get("__all__", [])
    return names


def complete(module_name: str, refusals: tuple[type[Exception], ...] = ()) -> None:
    """Completes a drop-in from the peer of the same name.

    A function passes a call on if it raises NotImplementedError, or lacks a parameter. It also
    tries the peer after one of `refusals`, which stands if the peer refuses too.
    """
    members = vars(sys.modules[module_name])
    names = members["_own_names"] = members.pop("__all__", [])
    peer_name = module_name.removeprefix("hotloop.")
    for name in names:
        if inspect.isfunction(members[name]):
            members[name] = _passing_on(members[name], peer_name, refusals)
            members[name].__module__ = module_name  # where pickle looks for it

    def find(name: str) -> Any:
        if name == "__all__":
            return list(dict.fromkeys([*names, *_public_names(peer_name)]))
        missing = f"module {module_name!r} has no attribute {name!r}"
        if name.startswith("_") and name != "__version__":
            raise AttributeError(missing)
        is_package = "__path__" in members and name.isidentifier()
        if is_package and importlib.util.find_spec(f"{module_name}.{name}"):
            return importlib.import_module(f"{module_name}.{name}")
        if (peer := installed(peer_name)) is None:
            raise AttributeError(f"{missing}, and {peer_name}, which may have it, is not installed")
        return getattr(peer, name)

    members["__getattr__"] = find


def installed(name: str) -> ModuleType | None:
    try:
        return importlib.import_module(name)
    except ImportError:
        return None


def _public_names(peer_name: str) -> Iterable[str]:
    peer = installed(peer_name)
    return getattr(peer, "__all__", None) or [it for it in dir(peer) if not it.startswith("_")]


def _lacks_parameter(function: _Function, args: Any, kwargs: Any) -> bool:
    try:
        inspect.signature(function).bind_partial(*args, **kwargs)
    except TypeError:
        return True
    return False


def _passing_on(
    function: _Function, peer_name: str, refusals: tuple[type[Exception], ...]
) -> _Function:
    refused: tuple[type[Exception], ...] = (TypeError, *refusals)
    caught: tuple[type[Exception], ...] = (NotImplementedError, *refused)

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            return tracing.uncompiled(function)(*args, **kwargs)
        except caught as error:
            if isinstance(error, TypeError) and not _lacks_parameter(function, args, kwargs):
                raise
            theirs = _function_for(error, peer_name, function.__name__, [*args, *kwargs.values()])
            if not isinstance(error, NotImplementedError):
                try:
                    return theirs(*args, **kwargs)
                except refused:
                    raise error from None
        return theirs(*args, **kwargs)

    wrapped[call] = function
    return call


def _function_for(error: Exception, peer_name: str, name: str, arguments: list[Any]) -> Any:
    """The peer's function. If that cannot take the call, this raises `error`, and says why."""
    if any(arrays.is_array(it) and arrays.on_gpu(it) for it in arguments):
        reason = f"{peer_name} takes no arrays on a GPU"
    elif (theirs := getattr(installed(peer_name), name, None)) is None:
        reason = f"{peer_name}.{name} is not installed"
    else:
        return unwrapped(theirs)
    if isinstance(error, NotImplementedError):
        error.args = (f"{error}; the call cannot be passed on, since {reason}",)
    raise error

"""Puts hotloop under SciPy and OpenCV, so that a program speeds up with no edit.

Run `python -m hotloop.accel script.py`, or call `install()`. docs/accel.md has the details.
"""

import collections
import functools
import importlib
import threading
from collections.abc import Callable
from types import ModuleType
from typing import Any

import hotloop as hl
from hotloop._compat import peers
from hotloop._runtime import docstrings, tracing
from hotloop.accel import _imports, _rules

__all__ = ["install", "report", "uninstall"]

_Function = Callable[..., Any]
_TAKEN = "taken"
# A drop-in raises these before it writes anything. The peer then answers, or raises its own.
_REFUSALS = (ArithmeticError, LookupError, RuntimeError, TypeError, ValueError)
_MOST_REASONS = 1000
_stand_ins: dict[_Function, _Function] = {}  # for each of the peers' functions
_counts: collections.Counter[tuple[str, str]] = collections.Counter()
_counting = threading.Lock()


def install() -> None:
    """Sends the calls that hotloop does sooner to its drop-ins, from now on, in this process.

    It covers `scipy.ndimage`, `scipy.signal`, `scipy.spatial.distance` and `cv2`, whether they are
    imported before or after, and imports none of them itself.

    >>> accel.install()
    >>> from scipy import ndimage
    >>> print(ndimage.median_filter(np.ones((200, 200)), 5).sum())
    40000.0
    >>> accel.uninstall()
    """
    _imports.watch(_rules.RULES, _put_under)


def uninstall() -> None:
    """Gives the peers their own functions back.

    >>> accel.uninstall()
    >>> print(accel.report(reset=True).splitlines()[0])
    hotloop.accel: calls of the functions that hotloop has
    """
    _imports.unwatch()
    _imports.replace({ours: theirs for theirs, ours in _stand_ins.items()}, _is_ours)
    _stand_ins.clear()


def report(reset: bool = False) -> str:
    """Counts the calls that hotloop took, and those that it passed on.

    reset: Whether to start the counts again.
    returns: A table, with a line for each function and each reason for passing a call on.

    >>> print(accel.report().splitlines()[0])
    hotloop.accel: calls of the functions that hotloop has
    """
    with _counting:
        counts = sorted(_counts.items(), key=lambda it: (it[0][1] != _TAKEN, it[0]))
        if reset:
            _counts.clear()
    width = max((len(name) for (name, _), _ in counts), default=0)
    lines = [f"{count:8}  {name:{width}}  {outcome}" for (name, outcome), count in counts]
    title = "hotloop.accel: calls of the functions that hotloop has"
    return "\n".join([title, *(lines or ["    none"])])


docstrings.complete(__name__, "returns: Nothing.", "from hotloop import accel")


def _is_ours(module: str) -> bool:
    return module.partition(".")[0] == "hotloop"


def _put_under(peer: ModuleType) -> None:
    """The peer's private modules keep their functions, since pickle finds the originals there."""
    found = {}
    for name, rule in _rules.RULES[peer.__name__].items():
        theirs = getattr(peer, name, None)
        if theirs is not None and theirs not in _stand_ins.values():
            found[theirs] = _stand_in(peer.__name__, name, theirs, rule)
    _stand_ins.update(found)
    _imports.replace(found, lambda it: _is_ours(it) or it.startswith(f"{peer.__name__}."))


def _stand_in(peer_name: str, name: str, theirs: _Function, rule: _rules.Rule) -> _Function:
    label = f"{peer_name}.{name}"

    @functools.wraps(theirs)
    def call(*args: Any, **kwargs: Any) -> Any:
        reason = (
            _rules.reason_to_pass(rule, args, kwargs) if theirs in _stand_ins else "uninstalled"
        )
        if reason is None:
            drop_in = importlib.import_module(f"hotloop.{peer_name}")
            ours = tracing.uncompiled(peers.unwrapped(getattr(drop_in, name)))
            try:
                result = ours(*args, **kwargs)
            except hl.DeviceError:
                raise
            except (*_REFUSALS, vars(drop_in).get("error", TypeError)) as error:
                reason = str(error)
            else:
                _count(label, _TAKEN)
                return result
        _count(label, f"passed on: {reason}")
        return theirs(*args, **kwargs)

    call.__module__, call.__qualname__ = peer_name, name
    peers.wrapped[call] = theirs
    return call


def _count(label: str, outcome: str) -> None:
    with _counting:
        is_kept = (label, outcome) in _counts or len(_counts) < _MOST_REASONS or outcome == _TAKEN
        _counts[label, outcome if is_kept else "passed on"] += 1

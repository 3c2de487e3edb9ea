"""Acts on modules whenever they are imported, and on the names that others took from them."""

import importlib.abc
import importlib.machinery
import sys
import threading
import traceback
from collections.abc import Callable, Collection, Iterator, Mapping
from types import ModuleType
from typing import Any

_Action = Callable[[ModuleType], None]


class _Loader(importlib.abc.Loader):
    def __init__(self, inner: Any, action: _Action) -> None:
        self.inner, self.action = inner, action

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("inner"), name)

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> Any:
        return self.inner.create_module(spec)

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        name = module.__name__
        module.__loader__ = module.__spec__.loader = self.inner
        # OpenCV imports its own name again while it loads.
        _busy.names = (before := getattr(_busy, "names", ())) + (name,)
        try:
            self.inner.exec_module(module)
        finally:
            _busy.names = before
        self.action(sys.modules.get(name, module))


class _Finder(importlib.abc.MetaPathFinder):
    def __init__(self, names: Collection[str], action: _Action) -> None:
        self.names, self.action = names, action

    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        if name not in self.names or name in getattr(_busy, "names", ()):
            return None
        others = (it for it in sys.meta_path if it is not self and hasattr(it, "find_spec"))
        spec = next(filter(None, (it.find_spec(name, path, target) for it in others)), None)
        if spec is not None and spec.loader is not None:
            spec.loader = _Loader(spec.loader, self.action)
        return spec


_busy = threading.local()


def watch(names: Collection[str], action: _Action) -> None:
    """Calls action(module) for each of these now if it is loaded, and otherwise once it is."""
    unwatch()
    sys.meta_path.insert(0, _Finder(names, action))
    for name in names:
        if sys.modules.get(name) is not None:
            action(sys.modules[name])


def unwatch() -> None:
    sys.meta_path[:] = [it for it in sys.meta_path if not isinstance(it, _Finder)]


def _namespaces() -> Iterator[tuple[str, dict[str, Any]]]:
    for name, module in list(sys.modules.items()):
        if issubclass(type(module), ModuleType):
            yield name, object.__getattribute__(module, "__dict__")  # or a lazy one would load
    # A debugger's or a console's code has no module.
    for frame, _ in traceback.walk_stack(sys._getframe()):
        yield str(frame.f_globals.get("__name__")), frame.f_globals


def replace(swaps: Mapping[Any, Any], is_skipped: Callable[[str], bool]) -> None:
    """Rebinds each global that is one of the keys, unless its module is skipped."""
    if not swaps:
        return
    by_identity = {id(old): new for old, new in swaps.items()}
    for name, members in _namespaces():
        if is_skipped(name):
            continue
        for label, value in list(members.items()):
            if id(value) in by_identity:
                members[label] = by_identity[id(value)]

"""Gets hold of a library once the project imports it, without ever importing it ourselves."""

import sys
from collections.abc import Callable
from functools import cache
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import CodeType, FrameType, ModuleType
from typing import Any

Callback = Callable[[ModuleType], object]

_waiting: dict[str, list[Callback]] = {}


def when_imported(name: str, callback: Callback) -> None:
    """Calls back once with the module: now if it is there, or else after its body and before its importer goes on."""
    if sys.modules.get(name) is not None:
        callback(import_module(name))  # which waits for a thread that is still importing it
        return
    _waiting.setdefault(name, []).append(callback)
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)


def call_as(caller: FrameType, call: Callable[[], Any]) -> Any:
    """DuckDB finds the `df` of "FROM df" among its caller's variables. `call` must add no frame: use `partial`."""
    return eval(_calling(), caller.f_globals, {**caller.f_locals, "_tidewheel_call": call})


@cache
def _calling() -> CodeType:
    """Not at import: a process's first `compile` takes a millisecond."""
    return compile("_tidewheel_call()", __file__, "eval")


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Any = None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in _waiting:
            return None
        for finder in sys.meta_path[sys.meta_path.index(_Finder) + 1 :]:
            if hasattr(finder, "find_spec") and (spec := finder.find_spec(name, path, target)):
                if hasattr(spec.loader, "exec_module"):
                    spec.loader = _Loader(spec)  # type: ignore[assignment]
                return spec
        return None


class _Loader:
    """Stands in for a module's loader until its body runs."""

    def __init__(self, spec: ModuleSpec) -> None:
        self._spec = spec
        self._loader: Any = spec.loader

    def exec_module(self, module: ModuleType) -> None:
        name = self._spec.name
        module.__loader__ = self._spec.loader = self._loader
        self._loader.exec_module(module)
        for callback in _waiting.pop(name, ()):
            callback(sys.modules.get(name, module))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

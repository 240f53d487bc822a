"""Patches a library whenever the program imports it, so that Belay need not import any itself."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable, Mapping, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from ._errors import log

Patch = Callable[[Any], None]


def when_imported(patches: Mapping[str, Patch]) -> None:
    """Applies each patch to the module of its name: now if that is imported, and otherwise as soon as it is."""
    sys.meta_path.insert(0, _Finder(patches))
    for name, patch in patches.items():
        if sys.modules.get(name) is not None:
            _apply(patch, importlib.import_module(name))  # This waits if another thread is still importing it.


def _apply(patch: Patch, module: ModuleType) -> None:
    try:
        patch(module)
    except AttributeError as error:
        log.warning("this version of %s can't be intercepted, and bypasses Belay: %s", module.__name__, error)


class _Finder:
    def __init__(self, patches: Mapping[str, Patch]) -> None:
        self._patches = patches
        self._finding: set[str] = set()

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        # Another import hook may ask every finder in turn, as this one does.
        if name not in self._patches or name in self._finding:
            return None
        self._finding.add(name)
        try:
            finders = [finder for finder in sys.meta_path if hasattr(finder, "find_spec")]
            spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        finally:
            self._finding.discard(name)
        if spec and hasattr(spec.loader, "exec_module"):
            spec.loader = _Loader(spec, self._patches[name])  # type: ignore[assignment]
        return spec


class _Loader:
    """Stands in for a module's loader until the module runs."""

    def __init__(self, spec: ModuleSpec, patch: Patch) -> None:
        self._spec, self._patch = spec, patch
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        self._spec.loader = module.__loader__ = self._loader
        self._loader.exec_module(module)
        _apply(self._patch, sys.modules.get(self._spec.name, module))

"""Carries the scope into the threads to which its code hands work.

Many frameworks run tools and model requests on threads without copying the context. Only Belay's own variables are
carried, since the program may rely on its others staying behind.
"""

from __future__ import annotations

import contextvars
import functools
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from ._nesting import InnerSteps, enclosing
from ._start import Start, intercepting, scope

_starting_workers = contextvars.ContextVar("belay.starting_workers", default=False)


class _Place(NamedTuple):
    start: Start
    call: InnerSteps | None


def _to_carry() -> _Place | None:
    start = intercepting()
    return _Place(start, enclosing.get()) if start and not _starting_workers.get() else None


def _within(place: _Place, work: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    scope_token, call_token = scope.set(place.start), enclosing.set(place.call)
    try:
        return work(*args, **kwargs)
    finally:
        enclosing.reset(call_token)
        scope.reset(scope_token)


def _outside(work: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Calls code that may start a pool's workers. They will serve other jobs too, so they get no scope."""
    scope_token, token = scope.set(None), _starting_workers.set(True)
    try:
        return work(*args, **kwargs)
    finally:
        _starting_workers.reset(token)
        scope.reset(scope_token)


def patch_threads() -> None:
    start_thread = threading.Thread.start
    submit: Callable[..., Any] = ThreadPoolExecutor.submit

    @functools.wraps(start_thread)
    def start_in_scope(self: threading.Thread) -> None:
        if (place := _to_carry()) and self.ident is None:
            run, was_own = self.run, "run" in vars(self)

            def run_in_scope() -> None:
                # The thread is put back as it was, so that it does not keep itself alive.
                if was_own:
                    vars(self)["run"] = run
                else:
                    vars(self).pop("run", None)
                _within(place, run)

            vars(self)["run"] = run_in_scope
        start_thread(self)

    @functools.wraps(submit)
    def submit_in_scope(self: ThreadPoolExecutor, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        place = _to_carry()
        if not place:
            return submit(self, fn, *args, **kwargs)
        if type(self).__name__ != "InterpreterPoolExecutor":  # That one pickles its work.
            fn = functools.partial(_within, place, fn)
        return _outside(submit, self, fn, *args, **kwargs)

    threading.Thread.start = start_in_scope  # type: ignore[method-assign]
    ThreadPoolExecutor.submit = submit_in_scope  # type: ignore[assignment, method-assign]


def patch_thread_pool(module: Any) -> None:
    """Does for multiprocessing's ThreadPool what is done for an executor."""
    pool, init = module.ThreadPool, module.ThreadPool.__init__

    @functools.wraps(init)
    def init_outside_scope(*args: Any, **kwargs: Any) -> None:
        _outside(init, *args, **kwargs)

    def carrying(method: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(method)
        def in_scope(self: Any, func: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            place = _to_carry()
            return method(self, functools.partial(_within, place, func) if place else func, *args, **kwargs)

        return in_scope

    pool.__init__ = init_outside_scope
    for name in "apply_async", "map", "map_async", "starmap", "starmap_async", "imap", "imap_unordered":
        setattr(pool, name, carrying(getattr(pool, name)))

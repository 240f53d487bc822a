"""Carries the scope into the threads to which its code hands work.

Many frameworks run tools and model requests on threads without copying the context. Only Belay's own variable is
carried, since the program may rely on its others staying behind.
"""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from ._start import Start, in_scope, outlived, scope


def _to_carry() -> Start | None:
    start = in_scope() or outlived()
    return start if start and start.intercept else None


def _within(start: Start | None, work: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    token = scope.set(start)
    try:
        return work(*args, **kwargs)
    finally:
        scope.reset(token)


def patch_threads() -> None:
    start_thread = threading.Thread.start
    submit: Callable[..., Any] = ThreadPoolExecutor.submit

    @functools.wraps(start_thread)
    def start_in_scope(self: threading.Thread) -> None:
        if (start := _to_carry()) and self.ident is None:
            run, was_own = self.run, "run" in vars(self)

            def run_in_scope() -> None:
                # The thread is put back as it was, so that it does not keep itself alive.
                if was_own:
                    vars(self)["run"] = run
                else:
                    vars(self).pop("run", None)
                _within(start, run)

            vars(self)["run"] = run_in_scope
        start_thread(self)

    @functools.wraps(submit)
    def submit_in_scope(self: ThreadPoolExecutor, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        start = _to_carry()
        if not start:
            return submit(self, fn, *args, **kwargs)
        if type(self).__name__ != "InterpreterPoolExecutor":  # That one pickles its work.
            fn = functools.partial(_within, start, fn)
        # A worker that is started now will serve other jobs too, so it is started outside the scope.
        return _within(None, submit, self, fn, *args, **kwargs)

    threading.Thread.start = start_in_scope  # type: ignore[method-assign]
    ThreadPoolExecutor.submit = submit_in_scope  # type: ignore[assignment, method-assign]


def patch_thread_pool(module: Any) -> None:
    """Does for multiprocessing's ThreadPool what is done for an executor."""
    pool, init = module.ThreadPool, module.ThreadPool.__init__

    @functools.wraps(init)
    def init_outside_scope(*args: Any, **kwargs: Any) -> None:
        _within(None, init, *args, **kwargs)

    def carrying(method: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(method)
        def in_scope(self: Any, func: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            start = _to_carry()
            return method(self, functools.partial(_within, start, func) if start else func, *args, **kwargs)

        return in_scope

    pool.__init__ = init_outside_scope
    for name in "apply_async", "map", "map_async", "starmap", "starmap_async", "imap", "imap_unordered":
        setattr(pool, name, carrying(getattr(pool, name)))

"""Sees to it that a program which `belay exec` has started only for an undoing does its part.

An agent with no scope begins with a model request. That is refused, so it ends before it comes to any function.
The undos are therefore made ahead of that request, while the program still has its connections and its event loop.
If the request goes by a way that has no patch, they are made as the program exits.
"""

from __future__ import annotations

import atexit
import contextlib
import os
import sys
import threading
import traceback

from . import _attempt, _background, _start, _undo
from ._errors import Paused, Undone
from ._model_requests import candidate

_pid = 0  # The process that has undos to make. A forked worker has none.


def is_asked_for() -> bool:
    return bool(os.environ.get("BELAY_UNDOING"))


def prepare() -> None:
    """Notes that this process has a function with an undo or a check."""
    global _pid
    if _pid:
        return
    _pid = os.getpid()
    # The hooks of atexit come too late for an undo that needs a thread, as asyncio does to look up a host.
    with contextlib.suppress(RuntimeError):  # The main thread has ended.
        import concurrent.futures.thread  # noqa: F401  Its own hook closes the pools, and hooks run in reverse.

        getattr(threading, "_register_atexit", atexit.register)(_at_exit)


async def before_request(method: str, url: object, *, blocking: bool) -> None:
    if (start := _unscoped()) and str(url).startswith(start.url + "/") and candidate(start, method, url, {}):
        await _take_part(start, blocking)


def _at_exit() -> None:
    if (start := _unscoped()) and not isinstance(getattr(sys, "last_value", None), KeyboardInterrupt):
        _background.finish(_take_part(start, blocking=True))


def _unscoped() -> _start.Start | None:
    if _pid != os.getpid() or _start.in_scope() or _attempt.current.get(None):
        return None
    return _start.for_call()


async def _take_part(start: _start.Start, blocking: bool) -> None:
    try:
        await _undo.take_part(start, None, blocking=blocking)
    except (Paused, Undone):
        pass  # `belay exec` says how the run stands.
    except Exception:
        traceback.print_exc()  # An SDK would hide it, and at the exit it would keep Python from awaiting its threads.

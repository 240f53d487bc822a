"""Keeps a generator in the scope that it has entered.

A generator has no context of its own. Starlette resumes a streaming response in a new one for each item, and two
generators that take turns share one. So such a scope is found by the generator's frame, which is on the stack for as
long as its code runs.
"""

from __future__ import annotations

import inspect
import sys
import threading
from collections.abc import Iterator
from types import FrameType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._start import Start

_scopes: dict[FrameType, tuple[Start, ...]] = {}


def enter(frame: FrameType | None, start: Start) -> FrameType | None:
    """Ties a scope to the code that has entered it, and returns its frame, if that is a generator."""
    # A context manager enters the scope on behalf of its own caller.
    while frame and (_is_contextlib(frame) or (_is_generator(frame) and _is_contextlib(frame.f_back))):
        frame = frame.f_back
    if not frame or not _is_generator(frame):
        return None
    _scopes[frame] = (*_scopes.get(frame, ()), start)
    return frame


def leave(frame: FrameType) -> None:
    if rest := _scopes.pop(frame, ())[:-1]:
        _scopes[frame] = rest


def running() -> Iterator[Start]:
    """Yields the scopes of the generators that the caller is running in, the innermost first."""
    frame = sys._getframe() if _scopes else None
    while frame:
        yield from reversed(_scopes.get(frame, ()))
        frame = frame.f_back


def reader() -> object:
    """Returns the task or thread that is running, whose context a generator shares."""
    try:
        return sys.modules["asyncio"].current_task() or threading.current_thread()
    except (KeyError, AttributeError, RuntimeError):
        return threading.current_thread()


def _is_generator(frame: FrameType) -> bool:
    return bool(frame.f_code.co_flags & (inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR))


def _is_contextlib(frame: FrameType | None) -> bool:
    return frame is not None and frame.f_globals.get("__name__") == "contextlib"

"""Keeps blocking exchanges with the gateway off the event loop."""

from __future__ import annotations

import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar, cast

_T = TypeVar("_T")


def begin(work: Callable[[], _T]) -> Future[_T]:
    """Does the work to its end, on a thread of its own: in a pool, waiting claims could starve reports."""
    done: Future[_T] = Future()
    done.set_running_or_notify_cancel()

    def finish() -> None:
        try:
            done.set_result(work())
        except BaseException as error:
            done.set_exception(error)

    # Not a daemon, so that an outcome is delivered even if the program is on its way out.
    threading.Thread(target=finish, name="belay", daemon=False).start()
    return done


def finish(coroutine: Coroutine[Any, Any, _T]) -> _T:
    """Runs a coroutine that never has to wait, as one that works for blocking code, and so needs no event loop."""
    try:
        coroutine.send(None)
    except StopIteration as stop:
        return cast(_T, stop.value)
    raise AssertionError("a blocking call has waited")


async def wait(done: Future[_T]) -> _T:
    """Waits for work that goes on even if the waiter is cancelled."""
    import asyncio  # It is slow to import, and blocking programs do without it.

    return await asyncio.wrap_future(done)

"""The functions of package belay that talk to the gateway, for asyncio. Each is described under its name there."""

from __future__ import annotations

import contextvars
import datetime
from collections.abc import Collection
from typing import Any

from . import _background, _scope, _waits
from ._errors import Undone
from ._policy import Function
from ._waits import Duration

__all__ = ["ask", "send_signal", "sleep", "undo", "wait_for_signal"]


async def sleep(time: Duration | datetime.datetime, *, name: str = "") -> None:
    """See `belay.sleep`."""
    await _waits.wait(_waits.sleeping(time, name), blocking=False)


async def wait_for_signal(name: str, *, timeout: Duration | None = None) -> Any:
    """See `belay.wait_for_signal`."""
    return await _waits.wait(_waits.awaiting("signal", "name", name, timeout), blocking=False)


async def ask(question: str, *, timeout: Duration | None = None) -> str:
    """See `belay.ask`."""
    answer: str = await _waits.wait(_waits.awaiting("ask", "question", question, timeout), blocking=False)
    return answer


async def send_signal(run_id: str, name: str, value: Any = None, *, id: str = "", scope: str = "") -> None:
    """See `belay.send_signal`."""
    await _background.wait(_background.begin(lambda: _waits.send_signal(run_id, name, value, id=id, scope=scope)))


async def undo(run_id: str, *, scope: str = "", functions: Collection[Function] = ()) -> Undone:
    """See `belay.undo`."""
    context = contextvars.copy_context()
    await _background.wait(_background.begin(lambda: context.run(_scope.ask_undo, run_id, scope)))
    _scope.leave_if_inside(run_id)
    try:
        async with _scope.Run(run_id, intercept=False, scope=scope, functions=functions):
            raise _scope.not_undone(run_id)
    except Undone as undone:
        return undone

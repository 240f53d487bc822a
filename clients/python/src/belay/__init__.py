"""Makes an agent durable: after a crash or an outage it goes on from where it stopped, and repeats no write.

`run` opens a scope, in which model requests and the functions decorated with `tool` or `step` belong to one run. The
Belay gateway keeps the run's journal and makes every decision; this package asks it, and tells it what happened.
"""

from . import aio
from ._attempt import RunInfo, corrections_left, current_run, key
from ._decorators import step, tool
from ._errors import Correct, Fail, NotRun, Paused, Refused, Stop, TimedOut, Unavailable, Undoing, Undone
from ._httpx import async_http_client, http_client
from ._policy import Effect
from ._scope import Run, run, undo
from ._waits import ask, send_signal, sleep, wait_for_signal

__all__ = [
    "Correct",
    "Effect",
    "Fail",
    "NotRun",
    "Paused",
    "Refused",
    "Run",
    "RunInfo",
    "Stop",
    "TimedOut",
    "Unavailable",
    "Undoing",
    "Undone",
    "aio",
    "ask",
    "async_http_client",
    "corrections_left",
    "current_run",
    "http_client",
    "key",
    "run",
    "send_signal",
    "sleep",
    "step",
    "tool",
    "undo",
    "wait_for_signal",
]

# Tracebacks and pickles then name a class as its users do.
for _class in Correct, Fail, NotRun, Paused, Refused, Run, RunInfo, Stop, TimedOut, Unavailable, Undoing, Undone:
    _class.__module__ = __name__

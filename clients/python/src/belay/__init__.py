"""Makes an agent durable: after a crash or an outage it goes on from where it stopped, and repeats no write.

`run` opens a scope, in which model requests and the functions decorated with `tool` or `step` belong to one run. The
Belay gateway keeps the run's journal and makes every decision; this package asks it, and tells it what happened.
"""

from ._call import corrections_left, key
from ._decorators import step, tool
from ._errors import Correct, Fail, NotRun, Paused, Refused, Unavailable
from ._httpx import async_http_client, http_client
from ._policy import Effect
from ._scope import Run, run

__all__ = [
    "Correct",
    "Effect",
    "Fail",
    "NotRun",
    "Paused",
    "Refused",
    "Run",
    "Unavailable",
    "async_http_client",
    "corrections_left",
    "http_client",
    "key",
    "run",
    "step",
    "tool",
]

# Tracebacks and pickles then name a class as its users do.
for _class in Correct, Fail, NotRun, Paused, Refused, Run, Unavailable:
    _class.__module__ = __name__

"""One run of a protected function or of a companion of it, and what its code can ask about that."""

from __future__ import annotations

import contextlib
import contextvars
import inspect
import types
import uuid
from collections.abc import Mapping
from typing import Any, NamedTuple

from . import _start
from ._nesting import InnerSteps, enclosing
from ._outcome import Outcome
from ._policy import Function
from ._start import Start


class RunInfo(NamedTuple):
    """A run's id, and the scope and the metadata that it was begun with. The scope is empty if it has none."""

    id: str
    scope: str
    metadata: Mapping[str, str]

    @classmethod
    def _of(cls, run_id: str, reply: dict[str, Any]) -> RunInfo:
        return cls(run_id, reply.get("scope", ""), types.MappingProxyType(reply.get("metadata", {})))


class Attempt(NamedTuple):
    name: str
    key: str
    corrections_left: int = 0
    checking: bool = False
    undoing: bool = False
    # The start, and the gateway's reply that has allowed the attempt.
    start: Start | None = None
    grant: dict[str, Any] | None = None

    @classmethod
    def of(cls, start: Start | None, grant: dict[str, Any], name: str = "", corrections: int = 0, *,
           undoing: bool = False) -> Attempt:  # fmt: skip
        left = grant.get("corrections_left", 0 if grant.get("step") else corrections)
        key = grant.get("key") or str(uuid.uuid4())
        return cls(grant.get("tool", name), key, left, grant.get("action") == "check", undoing, start, grant)


current: contextvars.ContextVar[Attempt] = contextvars.ContextVar("belay.attempt")


def key() -> str:
    """Returns the running function's idempotency key: the same across retries and crashes, and unique to its call.

    An undo has a key of its own. Without a gateway, each call has a new one.
    """
    return _required("key").key


def corrections_left() -> int:
    """Returns how often the model may still call the running tool wrongly."""
    return _required("corrections_left").corrections_left


def current_run() -> RunInfo | None:
    """Returns the run that the code is working in, or None. It is the same after a restart, and inside an undo."""
    attempt, start = current.get(None), _start.in_scope()
    if attempt and attempt.start and (attempt.undoing or not start):
        return RunInfo._of(attempt.start.run_id, attempt.grant or {})
    return RunInfo._of(start.run_id, start.opening) if start else None


def _required(asker: str) -> Attempt:
    if attempt := current.get(None):
        return attempt
    raise RuntimeError(f"belay.{asker}() works only inside a function decorated with @belay.tool or @belay.step")


async def invoke(
    function: Function,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    attempt: Attempt,
    inner: InnerSteps | None = None,
    *,
    blocking: bool,
) -> Outcome:
    token, inner_token = current.set(attempt), enclosing.set(inner)
    try:
        value = function(*args, **kwargs)
        if not blocking and inspect.iscoroutine(value):
            value = await value
        # Work that has not happened yet must not be reported as done.
        if inspect.isawaitable(value) or inspect.isgenerator(value) or inspect.isasyncgen(value):
            raise TypeError(f"{attempt.name} returned {value!r}, not a result; put Belay's decorator on the def itself")
        return Outcome(value)
    except GeneratorExit:  # This coroutine is being closed, and may not wait for a report.
        raise
    except BaseException as error:
        return Outcome(error=error)
    finally:
        with contextlib.suppress(ValueError):  # The garbage collector closes a coroutine in any context.
            current.reset(token)
            enclosing.reset(inner_token)

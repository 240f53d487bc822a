"""Durable waits, which pause the run and are replayed by its next start, and the sending of signals."""

from __future__ import annotations

import datetime
from typing import Any

from . import _attempt, _background, _call, _start
from ._errors import Refused, TimedOut
from ._exchange import Exchange
from ._function import Protected
from ._gateway import PATIENCE, tenancy_headers
from ._json import to_json
from ._policy import Policy, milliseconds
from ._scope import check_id, find_gateway

Duration = float | datetime.timedelta

# To the rest of the package a wait is a step that reads.
_WAIT = Protected(lambda: None, True, "", "read", frozenset(), None, Policy({}, [], None, False))


def sleep(time: Duration | datetime.datetime, *, name: str = "") -> None:
    """Sleeps for a number of seconds or a timedelta, or until a datetime that has a zone.

    The time to wake is recorded at the first call, so it may be worked out from the clock.

    Args:
        time: How long to sleep, or until when.
        name: Tells this sleep from others. Without it, sleeps are known by their order.

    Raises:
        Paused: Until the time has come. Its `until` says when to enter the scope again.
    """
    _background.finish(wait(sleeping(time, name), blocking=True))


def wait_for_signal(name: str, *, timeout: Duration | None = None) -> Any:
    """Returns the value of the run's next signal with this name, which may have come already.

    Raises:
        Paused: Until the signal has come.
        TimedOut: If it had not come within `timeout` of the first call.
    """
    return _background.finish(wait(awaiting("signal", "name", name, timeout), blocking=True))


def ask(question: str, *, timeout: Duration | None = None) -> str:
    """Returns a person's answer, which `belay answer` gives. The question must be the same in every start.

    Raises:
        Paused: Until the answer has come.
        TimedOut: If it had not come within `timeout` of the first call.
        Refused: If a person has declined to answer.
    """
    answer: str = _background.finish(wait(awaiting("ask", "question", question, timeout), blocking=True))
    return answer


def send_signal(run_id: str, name: str, value: Any = None, *, id: str = "", scope: str = "") -> None:
    """Stores a signal for a run that exists. Entering the run's scope again then goes on with it.

    Args:
        run_id: The run.
        name: The name that its wait has.
        value: Any JSON of up to 256 KiB.
        id: The sender's id of the event. The run stores one signal for each, however often it is sent.
        scope: If it is given, a run of another scope, such as another tenant's, is refused.
    """
    check_id(run_id)
    # With an id, a request that is repeated after a lost reply stores nothing twice.
    body = {"name": _text("name", name), "value": to_json(value), "id": id or _start.random_name()}
    find_gateway().post(run_id, "signal", "", body, PATIENCE, headers=tenancy_headers(scope))


def sleeping(time: Duration | datetime.datetime, name: str) -> dict[str, Any]:
    fields = {"kind": "sleep", "name": name and _text("name", name)}
    if not isinstance(time, datetime.datetime):
        is_past = time < datetime.timedelta() if isinstance(time, datetime.timedelta) else time < 0
        return {**fields, "duration_ms": 0 if is_past else milliseconds("time", time, may_be_zero=True)}
    if time.utcoffset() is None:
        raise ValueError(f"{time!r} has no zone, so it is another time on another machine; use its astimezone()")
    return {**fields, "until": time.astimezone(datetime.timezone.utc).isoformat()}


def awaiting(kind: str, field: str, text: str, timeout: Duration | None) -> dict[str, Any]:
    limit = {} if timeout is None else {"timeout_ms": milliseconds("timeout", timeout, may_be_zero=True)}
    return {"kind": kind, field: _text(field, text), **limit}


def _text(argument: str, value: object) -> str:
    if not isinstance(value, str) or not value:
        raise TypeError(f"{argument} is {value!r}; give a str that is not empty")
    return value


async def wait(fields: dict[str, Any], *, blocking: bool) -> Any:
    if (attempt := _attempt.current.get(None)) and (attempt.undoing or attempt.checking):
        raise Refused("an undo or a check cannot wait")
    if left := _start.outlived():
        raise left.too_late("the wait was not begun")
    if not (start := _start.for_call()):
        raise Refused("only a run can wait durably; do this inside belay.run(id)")
    identity = {field: fields.get(field) for field in ("kind", "name", "question")}
    claim = {"tool": "belay.wait", "effect": "read", "arguments": identity, "wait": fields}
    exchange = Exchange(_WAIT, start, claim, blocking=blocking)
    try:
        grant = await _call.claim(exchange, start, blocking=blocking)
        exchange.finished = True  # One that has timed out counts too, so that the next is a new wait.
    finally:
        exchange.close()
    if grant.get("action") == "replay":
        return grant.get("result")
    raise (TimedOut if grant.get("kind") == "timeout" else Refused)(grant.get("message") or "the wait has failed")

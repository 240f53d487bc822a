"""Tells the gateway how a scope has ended."""

from __future__ import annotations

import re
from concurrent import futures
from typing import Any

from . import _signals
from ._errors import Paused, Refused, Stop, Unavailable, log, text_of
from ._start import Start

_MAX_NOTES = 1000
_ABANDONED_WAIT = 2  # Seconds.

_noted: set[str] = set()


def _stops(error: BaseException | None, depth: int = 8) -> bool:
    """Says whether an error is a Stop, which a framework or a task group may have wrapped."""
    if error is None or not depth:
        return False
    members = (
        error.exceptions if type(error).__name__.endswith("ExceptionGroup") and hasattr(error, "exceptions") else ()
    )
    return isinstance(error, Stop) or any(_stops(inner, depth - 1) for inner in (error.__cause__, *members))


def end(start: Start, error: BaseException | None) -> bool:
    """Tells the gateway how the scope's code went, and raises what the caller must hear in place of that.

    It returns True if the run is being undone, and the program has its part to do.
    """
    if isinstance(error, SystemExit) and error.code in (0, None):
        error = None
    interrupted = error is not None and (not isinstance(error, Exception) or _signals.suspends(error))
    outcome: dict[str, Any] = {} if error is None else {"error": text_of(error, with_class=True)}
    if interrupted:
        outcome["interrupted"] = True
    elif _stops(error):
        outcome["stop"] = True
    try:
        futures.wait(list(start.abandoned), _ABANDONED_WAIT)
        # Hanging up records an interruption as well, so one that has been asked to stop does not wait.
        patience = 0 if interrupted or isinstance(error, Unavailable) else start.patience
        reply = start.gateway.post(start.run_id, "end", start.name, outcome, patience)
    except Refused as refusal:
        start.unfinished = True
        matters = isinstance(refusal, Paused) or (isinstance(refusal, Unavailable) and start.lost_gateway)
        if interrupted or not matters:
            log.warning("the end of run %r is not recorded: %s", start.run_id, refusal)
        elif not isinstance(error, type(refusal)):
            raise refusal from error
        return False

    result = reply.get("result") or {}
    start.status = result.get("status")
    start.unfinished = error is not None or start.status in ("failed", "paused", "cancelled")
    if result.get("undoing"):
        start.unfinished = True
        return not interrupted
    for note in reply.get("notes") or ():
        _warn_once(start.run_id, note)
    if start.status == "paused" and not reply.get("awaiting") and not interrupted:
        if not (isinstance(error, Paused) and error.run_id == start.run_id):
            raise Paused(start.run_id, result.get("pending") or ()) from error
    elif start.status in ("failed", "cancelled") and error is None:
        log.warning(
            "run %r ended as %s, though its code raised nothing: %s", start.run_id, start.status, result.get("reason")
        )
    return False


def _warn_once(run_id: str, note: str) -> None:
    """A service would otherwise log the same advice for every job."""
    kind = re.sub(r"\d+", "", note.replace(f'"{run_id}"', ""))
    if kind not in _noted and len(_noted) < _MAX_NOTES:
        _noted.add(kind)
        log.warning("run %r: %s", run_id, note)

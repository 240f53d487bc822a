"""The scope of a run: `with belay.run(id)` and `async with belay.run(id)`."""

from __future__ import annotations

import re
import sys
from concurrent import futures
from types import FrameType, TracebackType
from typing import Any, cast

from . import _background, _generators, _intercept, _signals, _start
from ._errors import Paused, Refused, Unavailable, log, text_of
from ._gateway import PATIENCE, Gateway, Hold, from_environment
from ._policy import check_patience
from ._start import Start

_MAX_ID = 200  # Bytes.
_MAX_NOTES = 1000
_ABANDONED_WAIT = 2  # Seconds.

# The scopes that need an event loop to run before they can end, each with its loop.
_on_loops: dict[Run, object] = {}
_noted: set[str] = set()


def run(id: str, *, intercept: bool = True, patience: float = PATIENCE) -> Run:
    """Returns the scope of a run, for `with` or `async with`.

    Model requests, tools and steps inside the scope belong to the run. Leaving it ends the run, or records the failure.
    Entering it again goes on from where the run stopped, and replays a run that has succeeded.

    Args:
        id: Names the job, in 1 to 200 bytes. It must be the same when the job is tried again.
        intercept: With False, no library is patched. Give `belay.http_client()` to the model's SDK then.
        patience: For how many seconds to keep trying a gateway that can't be reached.

    Raises:
        Paused: On entering or leaving, if a step has to be settled first.
        Unavailable: If the gateway can't be started or reached.
        Refused: If the run can't be started, as when it has been cancelled.
    """
    return Run(id, intercept=intercept, patience=patience)


class Run:
    """The scope of a run, as `belay.run` returns it."""

    def __init__(self, id: str, *, intercept: bool = True, patience: float = PATIENCE) -> None:
        _check_id(id)
        check_patience(patience)
        self.id = id
        self._intercept, self._patience = intercept, patience
        self._start: Start | None = None
        self._previous: Start | None = None
        self._generator: FrameType | None = None
        self._entered = False
        self._hold: Hold | None = None  # A scope that has joined another has none.

    @property
    def url(self) -> str:
        """The run's address at the gateway."""
        if not self._start:
            raise RuntimeError("a run has a URL only once its scope is entered: use `with belay.run(id) as run:`")
        return self._start.url

    @property
    def mcp_url(self) -> str:
        """Where the gateway serves its configured tools to this run, over MCP."""
        return f"{self.url}/mcp"

    @property
    def status(self) -> str | None:
        """The run's status after the scope, such as "succeeded" or "failed". None until the gateway has told it."""
        return self._start.status if self._start else None

    def __enter__(self) -> Run:
        if hold := self._prepare(blocking=True):
            try:
                self._start = self._open(hold)
            except BaseException:
                self._give_up(hold)
                raise
        self._move_in(sys._getframe().f_back)
        return self

    async def __aenter__(self) -> Run:
        if hold := self._prepare(blocking=False):
            try:
                self._start = await _background.wait(_background.begin(lambda: self._open(hold)))
            except BaseException:
                self._give_up(hold)
                raise
        self._move_in(sys._getframe().f_back)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        if own := self._leave(error):
            _end(*own, error)

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        if own := self._leave(error):
            ending = _background.begin(lambda: _end(*own, error))
            if not isinstance(error, GeneratorExit):  # A coroutine that is being closed may not wait.
                await _background.wait(ending)

    def _prepare(self, *, blocking: bool) -> Hold | None:
        """Returns the hold to acquire, or None after joining a scope of this run that the code is already in."""
        if self._entered:
            raise RuntimeError("this scope is in use; call belay.run(id) for each `with`")
        self._previous, self._hold = _start.scope.get(), None
        self._start = _enclosing(self.id)
        if not self._start:
            if loop := _running_loop():
                if blocking and any(other.id == self.id and its is loop for other, its in _on_loops.copy().items()):
                    raise RuntimeError(
                        f"another task of this event loop is in run {self.id!r}, and a blocking `with` would wait "
                        "for it forever; use `async with belay.run(id)`"
                    )
                _on_loops[self] = loop
            if self._intercept:
                _intercept.install()
            self._hold = Hold()
        self._entered = True
        return self._hold

    def _open(self, hold: Hold) -> Start:
        name = _start.random_name()
        gateway = _find_gateway()
        try:
            hold.acquire(gateway, self.id, name, self._patience)
        except Unavailable:
            if not gateway.death():
                raise
            gateway = _find_gateway()  # The private gateway had only just died.
            hold.acquire(gateway, self.id, name, self._patience)
        return Start(gateway, self.id, name, self._patience, scoped=True, intercept=self._intercept)

    def _move_in(self, caller: FrameType | None) -> None:
        start = cast(Start, self._start)
        outer, beneath = _start.in_scope(), tuple(_generators.running())
        self._generator = _generators.enter(caller, start)
        if self._hold:
            start.outer, start.beneath = outer, beneath
            start.reader = _generators.reader() if self._generator else None
        _start.scope.set(start)

    def _give_up(self, hold: Hold) -> None:
        self._entered = False
        _on_loops.pop(self, None)
        hold.release()

    def _leave(self, error: BaseException | None) -> tuple[Start, Hold] | None:
        """Takes the code out of the scope, and returns what is left to end."""
        start, self._entered = self._start, False
        _on_loops.pop(self, None)
        if self._generator:
            _generators.leave(self._generator)
            self._generator = None
        # A generator may be finished in another context than it began in, where a token could not be reset.
        if _start.scope.get() is start:
            # Generators that take turns do not end in the reverse order of their beginnings.
            ended_meanwhile = self._previous and self._previous.ended and self._previous.reader
            _start.scope.set(None if ended_meanwhile else self._previous)
        if not (start and self._hold and start.is_open):
            return None
        start.unfinished = error is not None  # First, so that no thread finds the scope merely ended.
        start.ended = True
        return start, self._hold


def _check_id(run_id: str) -> None:
    if not isinstance(run_id, str):
        raise TypeError(f"a run's id must be a str, not {type(run_id).__name__}; use belay.run(str(id))")
    try:
        size = len(run_id.encode())
    except UnicodeEncodeError:
        raise ValueError(f"the run id {run_id!r} is not valid Unicode") from None
    if not 0 < size <= _MAX_ID:
        raise ValueError(f"a run's id must have 1 to {_MAX_ID} bytes, and this one has {size}")
    if run_id in (".", ".."):
        raise ValueError(f"a run's id is part of a URL, so it can't be {run_id!r}")


def _enclosing(run_id: str) -> Start | None:
    start = _start.in_scope()
    while start and not (start.run_id == run_id and start.is_open):
        start = start.outer
    return start


def _running_loop() -> object:
    try:
        return sys.modules["asyncio"].get_running_loop()
    except (KeyError, AttributeError, RuntimeError):
        return None


def _find_gateway() -> Gateway:
    if named := from_environment():
        return named[0]
    from . import _private  # A program beside a shared gateway need not import subprocess.

    return _private.gateway()


def _end(start: Start, hold: Hold, error: BaseException | None) -> None:
    """Tells the gateway how the scope's code went, and raises what the caller must hear in place of that."""
    if isinstance(error, SystemExit) and error.code in (0, None):
        error = None
    interrupted = error is not None and (not isinstance(error, Exception) or _signals.suspends(error))
    outcome: dict[str, Any] = {} if error is None else {"error": text_of(error, with_class=True)}
    if interrupted:
        outcome["interrupted"] = True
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
        return
    finally:
        hold.release()

    result = reply.get("result") or {}
    start.status = result.get("status")
    start.unfinished = error is not None or start.status in ("failed", "paused", "cancelled")
    for note in reply.get("notes") or ():
        _warn_once(start.run_id, note)
    if start.status == "paused" and not reply.get("awaiting") and not interrupted:
        if not (isinstance(error, Paused) and error.run_id == start.run_id):
            raise Paused(start.run_id, result.get("pending") or ()) from error
    elif start.status in ("failed", "cancelled") and error is None:
        log.warning(
            "run %r ended as %s, though its code raised nothing: %s", start.run_id, start.status, result.get("reason")
        )


def _warn_once(run_id: str, note: str) -> None:
    """A service would otherwise log the same advice for every job."""
    kind = re.sub(r"\d+", "", note.replace(f'"{run_id}"', ""))
    if kind not in _noted and len(_noted) < _MAX_NOTES:
        _noted.add(kind)
        log.warning("run %r: %s", run_id, note)

"""The scope of a run: `with belay.run(id)` and `async with belay.run(id)`."""

from __future__ import annotations

import sys
from collections.abc import Collection, Mapping
from types import FrameType, TracebackType
from typing import Literal, cast

from . import _background, _ending, _generators, _intercept, _start, _undo
from ._errors import Refused, Unavailable, Undoing, Undone
from ._gateway import PATIENCE, Gateway, Hold, from_environment, tenancy_headers
from ._policy import Function, check_choice, check_patience
from ._start import Start

_MAX_ID = 200  # Bytes.

# The scopes that need an event loop to run before they can end, each with its loop.
_on_loops: dict[Run, object] = {}


def run(
    id: str,
    *,
    scope: str = "",
    metadata: Mapping[str, str] | None = None,
    on_failure: Literal["keep", "undo"] | None = None,
    functions: Collection[Function] = (),
    intercept: bool = True,
    patience: float = PATIENCE,
) -> Run:
    """Returns the scope of a run, for `with` or `async with`.

    Model requests, tools and steps inside the scope belong to the run. Leaving it ends the run, or records the failure.
    Entering it again goes on from where the run stopped, and replays a run that has succeeded.

    Args:
        id: Names the job, in 1 to 200 bytes. It must be the same when the job is tried again.
        scope: Whose run it is, such as a tenant's. `once_by` values are kept apart by it.
        metadata: Text to attach to a new run, which `belay.current_run()` gives back in every start.
        on_failure: With "undo", a final failure such as `belay.Stop` has the run's writes taken back.
        functions: The decorated functions whose undos belong to this run, if they are made anew for each job.
        intercept: With False, no library is patched. Give `belay.http_client()` to the model's SDK then.
        patience: For how many seconds to keep trying a gateway that can't be reached.

    Raises:
        Paused: On entering or leaving, if a step has to be settled first.
        Undone: On entering or leaving, once the run has been undone. If it comes on entering, the code has not run.
        Unavailable: If the gateway can't be started or reached.
        Refused: If the run can't be started, as when it has been cancelled.
    """
    return Run(
        id,
        scope=scope,
        metadata=metadata,
        on_failure=on_failure,
        functions=functions,
        intercept=intercept,
        patience=patience,
    )


def undo(run_id: str, *, scope: str = "", functions: Collection[Function] = ()) -> Undone:
    """Takes back a run's writes, also after a success, and returns what has become of them.

    Raises:
        Paused: If a person has to decide about a write first.
        Undoing: Inside a scope of that run, so that the code leaves it. The scope then raises `Undone`.
    """
    ask_undo(run_id, scope)
    leave_if_inside(run_id)
    try:
        with Run(run_id, intercept=False, scope=scope, functions=functions):
            raise not_undone(run_id)
    except Undone as undone:
        return undone


def ask_undo(run_id: str, scope: str) -> None:
    check_id(run_id)
    if not scope and (inside := _enclosing(run_id)):
        scope = inside.opening.get("scope", "")
    find_gateway().post(run_id, "ask-undo", "", {}, PATIENCE, headers=tenancy_headers(scope))


def leave_if_inside(run_id: str) -> None:
    if _enclosing(run_id):
        raise Undoing(f"run {run_id!r} has asked to be undone")


def not_undone(run_id: str) -> Refused:
    return Refused(f"BELAY_URL does not lead to a Belay gateway: it has not begun to undo run {run_id!r}")


class Run:
    """The scope of a run, as `belay.run` returns it."""

    def __init__(
        self,
        id: str,
        *,
        scope: str = "",
        metadata: Mapping[str, str] | None = None,
        on_failure: Literal["keep", "undo"] | None = None,
        functions: Collection[Function] = (),
        intercept: bool = True,
        patience: float = PATIENCE,
    ) -> None:
        check_id(id)
        self._scope, self._headers = scope, tenancy_headers(scope, metadata)
        self._body = (
            {} if on_failure is None else {"on_failure": check_choice("on_failure", on_failure, ("keep", "undo"))}
        )
        check_patience(patience)
        self._functions = _undo.named(functions)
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
                if self._start.opening.get("undo"):
                    _background.finish(_undo.take_part(self._start, None, blocking=True))
            except BaseException:
                self._give_up(hold)
                raise
        self._move_in(sys._getframe().f_back)
        return self

    async def __aenter__(self) -> Run:
        if hold := self._prepare(blocking=False):
            try:
                self._start = await _background.wait(_background.begin(lambda: self._open(hold)))
                if self._start.opening.get("undo"):
                    await _undo.take_part(self._start, None, blocking=False)
            except BaseException:
                self._give_up(hold)
                raise
        self._move_in(sys._getframe().f_back)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        if own := self._leave(error):
            start, hold = own
            try:
                if _ending.end(start, error):
                    _background.finish(_undo.take_part(start, error, blocking=True))
            finally:
                hold.release()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        if own := self._leave(error):
            start, hold = own
            ending = _background.begin(lambda: _ending.end(start, error))
            try:
                # A coroutine that is being closed may not wait.
                if not isinstance(error, GeneratorExit) and await _background.wait(ending):
                    await _undo.take_part(start, error, blocking=False)
            finally:
                ending.add_done_callback(lambda _: hold.release())

    def _prepare(self, *, blocking: bool) -> Hold | None:
        """Returns the hold to acquire, or None after joining a scope of this run that the code is already in."""
        if self._entered:
            raise RuntimeError("this scope is in use; call belay.run(id) for each `with`")
        self._previous, self._hold = _start.scope.get(), None
        self._start = _enclosing(self.id)
        if self._start and self._scope not in ("", self._start.opening.get("scope")):
            raise Refused(f"run {self.id!r} belongs to another scope; use another run id")
        if self._start:
            self._start.functions.update(self._functions)
        else:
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
        gateway, headers = find_gateway(), {**self._headers, "Belay-Start": name}
        try:
            opening = hold.acquire(gateway, self.id, headers, self._body, self._patience)
        except Unavailable:
            if not gateway.death():
                raise
            gateway = find_gateway()  # The private gateway had only just died.
            opening = hold.acquire(gateway, self.id, headers, self._body, self._patience)
        return Start(
            gateway,
            self.id,
            name,
            self._patience,
            scoped=True,
            intercept=self._intercept,
            opening=opening,
            functions=dict(self._functions),
        )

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


def check_id(run_id: str) -> None:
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


def find_gateway() -> Gateway:
    if named := from_environment():
        return named[0]
    from . import _private  # A program beside a shared gateway need not import subprocess.

    return _private.gateway()

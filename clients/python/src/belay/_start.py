"""A start, which is one life of the program in a run, and the variable that says which one the code is in."""

from __future__ import annotations

import contextlib
import contextvars
import dataclasses
import os
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any

from . import _generators
from ._errors import Refused
from ._gateway import PATIENCE, Gateway, from_environment
from ._nesting import Finished

if TYPE_CHECKING:
    from ._function import Protected


def random_name() -> str:
    return os.urandom(16).hex()


_PROGRAM_NAME = random_name()


class Occurrences:
    """Numbers the equal steps of a start. Each call takes the lowest number that no other has."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._highest: dict[str, int] = {}
        self._given_back: dict[str, set[int]] = {}

    def take(self, step: str) -> int:
        with self._lock:
            if free := self._given_back.get(step):
                free.remove(number := min(free))
                return number
            self._highest[step] = self._highest.get(step, 0) + 1
            return self._highest[step]

    def reserve(self, step: str, number: int) -> None:
        with self._lock:
            highest, free = self._highest.get(step, 0), self._given_back.setdefault(step, set())
            free.update(range(highest + 1, number))
            free.discard(number)
            self._highest[step] = max(highest, number)

    def give_back(self, step: str, number: int) -> None:
        with self._lock:
            self._given_back.setdefault(step, set()).add(number)


@dataclasses.dataclass(eq=False)
class Start:
    gateway: Gateway
    run_id: str
    name: str
    patience: float = PATIENCE
    # The remaining options are those of a scope. The run that BELAY_URL names has a start without one.
    scoped: bool = False
    intercept: bool = False
    opening: dict[str, Any] = dataclasses.field(default_factory=dict)  # The reply that has opened it.
    outer: Start | None = None
    # If a generator has entered the scope, the task or thread that had resumed it.
    reader: object = None
    # The scopes of the generators that were running when this one was entered.
    beneath: tuple[Start, ...] = ()
    ended: bool = False
    # It has ended without success, so the run will be started again, and will redo what it has no record of.
    unfinished: bool = False
    status: str | None = None
    # Some of the scope's work has failed because the gateway could not be reached.
    lost_gateway: bool = False
    # The exchanges that are still going on for callers that were cancelled, each with its step's identity.
    abandoned: dict[Future[Any], str] = dataclasses.field(default_factory=dict)
    occurrences: Occurrences = dataclasses.field(default_factory=Occurrences)
    # The steps that have finished inside a call that then raised, by that call's identity and number.
    left_behind: dict[tuple[str, int], list[Finished]] = dataclasses.field(default_factory=dict)
    # The functions with an undo or a check that it has called, defined or been given, by name.
    functions: dict[str, Protected] = dataclasses.field(default_factory=dict)
    pid: int = dataclasses.field(default_factory=os.getpid)

    @property
    def url(self) -> str:
        return self.gateway.origin + self.gateway.run_path(self.run_id)

    @property
    def is_open(self) -> bool:
        # A forked worker would never learn of the scope's end, and would put later jobs into this run.
        return not self.ended and self.pid == os.getpid()

    @property
    def is_inherited(self) -> bool:
        """Says whether this process was forked inside the scope."""
        return not self.ended and self.pid != os.getpid()

    def too_late(self, work: str) -> Refused:
        return Refused(
            f"{work}, because the scope of run {self.run_id!r} has ended without success and would not know of it "
            "when it is entered again; wait for this work inside the scope"
        )

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """Notes a failure to get a model's answer from the gateway, which the framework may go on to swallow."""
        try:
            yield
        except Exception:
            self.lost_gateway = True
            raise


scope: contextvars.ContextVar[Start | None] = contextvars.ContextVar("belay.scope", default=None)

_unscoped: dict[tuple[str, str, str, int], Start] = {}


def process_name() -> str:
    """Returns a random name that is the same for the whole process, and new after a fork."""
    return f"{_PROGRAM_NAME}-{os.getpid()}"


def latest() -> Start | None:
    """Returns the scope that this code has entered or was started in, which may have ended."""
    start, by_frame = scope.get(), next(_generators.running(), None)
    if start and start.ended and start.reader and start.reader is _generators.reader():
        scope.set(start := None)  # The generator was closed in another context, and could not take it out of this one.
    is_nested = start and not start.reader and by_frame in start.beneath
    return by_frame if by_frame and not is_nested else start


def in_scope() -> Start | None:
    start = latest()
    return start if start and start.is_open else None


def governing() -> Start | None:
    """Returns the scope that has a say in this code's work: to record it, or after a failure to refuse it."""
    return in_scope() or outlived()


def intercepting() -> Start | None:
    start = governing()
    return start if start and start.intercept else None


def outlived() -> Start | None:
    """Returns the scope that this code was started in, if that has since ended without success."""
    start = latest()
    return start if start and start.unfinished else None


def for_call() -> Start | None:
    """Returns the scope's start, else that of the run which BELAY_URL names."""
    if start := in_scope():
        return start
    gateway, run_id = from_environment() or (None, "")
    if not gateway or not run_id:
        return None
    name = "" if os.environ.get("BELAY_RUN_ID") else _PROGRAM_NAME  # `belay exec` names its own starts.
    place = gateway.origin, gateway.path, run_id, os.getpid()
    return _unscoped.get(place) or _unscoped.setdefault(place, Start(gateway, run_id, name))

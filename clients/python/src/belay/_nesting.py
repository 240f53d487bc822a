"""The steps that a protected function calls.

They count among the start's steps. A replay of the outer function does not call them, so it has to count them itself.
A retry calls them again, so it must not count them twice.
"""

from __future__ import annotations

import contextvars
import json
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from ._start import Start

_MAX_MEMO = 1 << 20  # Bytes.


class Finished(NamedTuple):
    identity: str
    occurrence: int
    claim: dict[str, Any] | None  # A read has none, since the gateway does not miss its replay.


class InnerSteps:
    """The steps that have finished inside one call, at any depth."""

    def __init__(self, start: Start) -> None:
        self._start = start
        self.finished: list[Finished] = []
        # Those of equal calls that have raised. This call has taken their place, and is replayed for them too.
        self.inherited: list[Finished] = []
        self.closed = False  # A thread that the call has started may live on.

    def add(self, start: Start, steps: list[Finished]) -> None:
        if start is self._start and not self.closed:
            self.finished.extend(steps)

    def rewind(self) -> None:
        """Makes the next attempt get the results of the earlier attempts' writes. It reads afresh."""
        steps, self.finished = self.finished, []
        for step in steps:
            if step.claim:
                self._start.occurrences.give_back(step.identity, step.occurrence)
            else:
                self.finished.append(step)

    def memo(self) -> dict[str, Any]:
        """Returns what a replay needs. The outer call's own record matters more, so this is cut down to fit."""
        whole = self.inherited + self.finished
        for steps in whole, [step._replace(claim=None) for step in whole]:
            if steps and len(json.dumps(steps)) <= _MAX_MEMO:
                return {"inner": {"steps": list(steps)}}
        return {}

    def restore(self, memo: dict[str, Any]) -> None:
        if inner := memo.get("inner"):  # A result that is another run's, through once_by, comes with no memo.
            self.finished = [Finished(*step) for step in inner["steps"]]
            for step in self.finished:
                self._start.occurrences.reserve(step.identity, step.occurrence)


enclosing: contextvars.ContextVar[InnerSteps | None] = contextvars.ContextVar("belay.enclosing", default=None)

"""The claims and reports of one call."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from concurrent import futures
from typing import Any, TypeVar

from . import _background, _outcome, _start
from ._errors import Refused, Unavailable, log
from ._function import Protected
from ._json import fingerprint
from ._nesting import Finished, InnerSteps, enclosing
from ._outcome import Outcome
from ._session_state import SessionState
from ._start import Start

_T = TypeVar("_T")


class Exchange:
    """One call's requests to the gateway."""

    def __init__(self, protected: Protected, start: Start, claim: dict[str, Any], *, blocking: bool) -> None:
        self._protected, self._start, self._claim, self._blocking = protected, start, claim, blocking
        self.finished = False  # The call has given its caller a result.
        self.inner = InnerSteps(start)
        self._outer = enclosing.get()
        self._step = ""
        if protected.is_step:
            self._step = fingerprint([claim["tool"], claim["arguments"]])
            claim["occurrence"] = start.occurrences.take(self._step)
            claim["process"] = _start.process_name()
            self.inner.inherited = start.left_behind.pop((self._step, claim["occurrence"]), [])

    def close(self) -> None:
        self.inner.closed = True
        steps, claim = list(self.inner.finished), self._claim
        if self._protected.is_step and self.finished:
            steps.append(Finished(self._step, claim["occurrence"], None if claim["effect"] == "read" else claim))
        elif self._protected.is_step:
            if left := self.inner.inherited + steps:
                self._start.left_behind[self._step, claim["occurrence"]] = left
            self._start.occurrences.give_back(self._step, claim["occurrence"])
        if self._outer:
            self._outer.add(self._start, steps)

    async def replay_inner(self, memo: dict[str, Any]) -> None:
        """Claims the writes inside a replayed call. The gateway would otherwise ask before each new one."""
        self.inner.restore(memo)

        def claim_all() -> None:
            for step in self.inner.finished:
                if step.claim:
                    body = {**step.claim, "nonce": _start.random_name(), "process": _start.process_name()}
                    self._hand_back(self._post("claim", body))

        if self.inner.finished:
            await self._perform(claim_all)

    async def claim(self) -> dict[str, Any]:
        body = {**self._claim, "nonce": _start.random_name()}
        # A cancelled call has given this one its number, and may not have told the gateway yet.
        earlier = [rest for rest, step in self._start.abandoned.copy().items() if step and step == self._step]

        def ask() -> dict[str, Any]:
            if earlier:
                futures.wait(earlier)
            return self._post("claim", body)

        return await self._perform(ask, if_abandoned=self._hand_back)

    async def report(self, grant: dict[str, Any], outcome: Outcome, state: SessionState, memo: dict[str, Any]) -> bool:
        """Reports an attempt, and says whether to claim again."""
        if not grant.get("step"):
            return False
        fields = _outcome.report(self._protected, outcome, grant.get("key", ""))
        fields["memo"] = {**fields.get("memo", {}), **self.inner.memo(), **memo}
        with contextlib.suppress(RecursionError):
            if changes := state.changes():
                fields["memo"]["state"] = changes
        again = await self._perform(lambda: self._deliver(grant, fields))
        self.finished = "result" in fields and not again
        return again

    async def report_check(self, grant: dict[str, Any], outcome: Outcome) -> None:
        fields = {**_outcome.report_check(self._protected, outcome), "check": grant.get("check")}
        await self._perform(lambda: self._post("report", _report(grant, fields)))

    def _deliver(self, grant: dict[str, Any], fields: dict[str, Any]) -> bool:
        try:
            return self._post("report", _report(grant, fields)).get("again") is True
        except (Refused, ValueError) as error:
            log.warning("%s ran, but its outcome is not recorded: %s", self._claim["tool"], error)
            return False

    def _hand_back(self, grant: dict[str, Any]) -> None:
        """Gives up an attempt that was granted after its caller had left."""
        if grant.get("action") == "run" and grant.get("step"):
            # A model is told, and decides. A step has to stay open for the code that comes back to it.
            kind = "not_run" if self._protected.is_step else "fail"
            self._deliver(grant, {"error": {"message": "the call was cancelled before it started", "kind": kind}})

    def _post(self, verb: str, body: dict[str, Any]) -> dict[str, Any]:
        start, protected = self._start, self._protected
        patience = start.patience if protected.patience is None else protected.patience
        name = start.name if start.scoped or protected.is_step or "occurrence" in body else ""
        held = sum(protected.policy.fields.get(field, 0) for field in ("max_wait_ms", "cap_ms", "settle_after_ms"))
        try:
            return start.gateway.post(start.run_id, verb, name, body, patience, held / 1000)
        except Unavailable:
            start.lost_gateway |= verb == "claim"
            raise

    async def _perform(self, work: Callable[[], _T], if_abandoned: Callable[[_T], None] | None = None) -> _T:
        if self._blocking:
            return work()
        done = _background.begin(work)
        try:
            return await _background.wait(done)
        except Exception:
            raise
        except BaseException:
            rest: futures.Future[Any] = _background.begin(lambda: if_abandoned(done.result())) if if_abandoned else done
            self._start.abandoned[rest] = self._step
            rest.add_done_callback(self._start.abandoned.pop)
            raise


def _report(grant: dict[str, Any], fields: dict[str, Any]) -> dict[str, Any]:
    body = {"step": grant["step"], "attempt": grant.get("attempt", 0), **fields}
    if not body.get("memo"):
        body.pop("memo", None)
    return body

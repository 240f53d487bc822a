"""The loop of one call: claim, do what the gateway says, report, and claim again if it says so."""

from __future__ import annotations

import inspect
from typing import Any

from . import _arguments, _attempt, _background, _outcome, _start, _undo
from ._attempt import Attempt
from ._errors import Refused, Unavailable, Undoing, log
from ._exchange import Exchange
from ._function import Protected
from ._nesting import InnerSteps, enclosing
from ._outcome import Outcome
from ._policy import Function
from ._session_state import SessionState
from ._start import Start

_DEFAULT_CORRECTIONS = 3


async def claim(exchange: Exchange, start: Start, *, blocking: bool) -> dict[str, Any]:
    """Sends a claim. A program with no scope to end does its part of an undoing as soon as it hears of that."""
    try:
        return await exchange.claim()
    except Undoing:
        if start.scoped or enclosing.get():
            raise
    return await _undo.take_part(start, None, blocking=blocking)


class Call:
    """One call of a protected function.

    The loop is written once, as a coroutine. For a blocking function it never has to wait, and so needs no event loop.
    """

    def __init__(self, protected: Protected, args: tuple[Any, ...], kwargs: dict[str, Any], *, blocking: bool) -> None:
        self._protected, self._args, self._kwargs, self._blocking = protected, args, kwargs, blocking
        self._name = protected.name(args)
        self._start = _start.for_call()
        # The arguments that the gateway was told of, and those that a person has put in their place.
        self._claimed: dict[str, Any] = {}
        self._approved: dict[str, Any] | None = None

    def complete_now(self) -> Outcome:
        return _background.finish(self.complete())

    async def complete(self) -> Outcome:
        protected, start, outer = self._protected, self._start, _attempt.current.get(None)
        if outer and outer.undoing and protected.effect != "read":
            raise Refused(f"{self._name} was not run: an undo is one step, so call the plain function in it")
        if protected.effect != "read" and (left := _start.outlived()):
            raise left.too_late(f"{self._name} was not run")
        # A check must see the world as it is. A replay of an earlier "not found" would have the write made again.
        if protected.effect == "read" and outer and (outer.checking or outer.undoing):
            return await _attempt.invoke(protected.function, self._args, self._kwargs, outer, blocking=self._blocking)
        if not start:
            if await self._needs_approval():
                raise Refused(
                    f"{self._name} needs approval, which only a run can ask for; call it inside belay.run(id)"
                )
            if protected.effect != "read" and (parents := _start.latest()) and parents.is_inherited:
                log.warning(
                    "%s is not protected, because a child process is outside its parent's scope of run %r; "
                    "enter a run of its own there",
                    self._name,
                    parents.run_id,
                )
            return await self._invoke(protected.function, {})

        arguments = protected.bind(self._args, self._kwargs)
        described = protected.describe(self._name, arguments)
        self._claimed = described["arguments"]
        if protected.policy.takes_part_in_undoing:
            start.functions[self._name] = protected
        if policy := protected.policy.fields | ({"approve": True} if await self._needs_approval() else {}):
            described["policy"] = policy
        exchange = Exchange(protected, start, described, blocking=self._blocking)
        try:
            return await self._loop(exchange, start, SessionState(arguments))
        finally:
            exchange.close()

    async def _loop(self, exchange: Exchange, start: Start, state: SessionState) -> Outcome:
        protected, policy = self._protected, self._protected.policy
        last: Outcome | None = None  # The attempt that this call has made most lately.
        while True:
            try:
                grant = await claim(exchange, start, blocking=self._blocking)
            except Unavailable:
                if last:  # Unavailable would say that the function has not run.
                    return last
                raise
            except Refused as refusal:
                raise refusal from last.error if last else refusal.__cause__
            action, routes = grant.get("action"), [protected.function, *policy.fallbacks]

            if action == "error" and last and last.error:
                return last
            if action in ("replay", "error"):
                if not last:
                    memo = grant.get("memo") or {}
                    await exchange.replay_inner(memo)
                    state.restore(memo.get("state", {}))
                exchange.finished = action == "replay"
                return _outcome.replay(protected, grant)
            if action == "check" and policy.check:
                outcome = await self._invoke(policy.check, grant)
                await exchange.report_check(grant, outcome)
                if outcome.interrupted:
                    return outcome
            elif action == "run" and grant.get("route", 0) in range(len(routes)):
                state.remember()
                exchange.inner.rewind()
                last = await self._invoke(routes[grant.get("route", 0)], grant, exchange.inner)
                # The journal has a tool's arguments as the model wrote them, which a framework may convert.
                memo = {"arguments": self._approved or self._claimed} if policy.undo and not protected.is_step else {}
                if not await exchange.report(grant, last, state, memo) or last.interrupted:
                    return last
            else:
                raise Refused(grant.get("message") or f"BELAY_URL does not lead to a Belay gateway: got {action=}")

    async def _needs_approval(self) -> bool:
        approve = self._protected.policy.approve
        if isinstance(approve, bool):
            return approve
        try:
            answer = approve(*self._args, **self._kwargs)
            return bool(await answer if inspect.isawaitable(answer) and not self._blocking else answer)
        except Exception:
            log.warning("the predicate of %s has failed, so the call needs approval", self._name, exc_info=True)
            return True

    async def _invoke(self, function: Function, grant: dict[str, Any], inner: InnerSteps | None = None) -> Outcome:
        args, kwargs = self._args, self._kwargs
        if "arguments" in grant:
            try:
                args, kwargs = _arguments.edited(self._protected, args, kwargs, list(self._claimed), grant["arguments"])
            except Exception as error:
                return _outcome.not_called(error)
            self._approved = self._protected.describe(self._name, self._protected.bind(args, kwargs))["arguments"]
        corrections = self._protected.policy.fields.get("corrections", _DEFAULT_CORRECTIONS)
        attempt = Attempt.of(self._start, grant, self._name, corrections)
        return await _attempt.invoke(function, args, kwargs, attempt, inner, blocking=self._blocking)

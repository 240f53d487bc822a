"""The loop of one call: claim, do what the gateway says, report, and claim again if it says so."""

from __future__ import annotations

import contextlib
import contextvars
import inspect
import uuid
from typing import Any, NamedTuple

from . import _outcome, _start
from ._errors import Refused, Unavailable, log
from ._exchange import Exchange
from ._function import Protected
from ._nesting import InnerSteps, enclosing
from ._outcome import Outcome
from ._policy import Function
from ._session_state import SessionState

_DEFAULT_CORRECTIONS = 3


class _Attempt(NamedTuple):
    key: str
    corrections_left: int
    checking: bool


_attempt: contextvars.ContextVar[_Attempt] = contextvars.ContextVar("belay.attempt")


def key() -> str:
    """Returns the running function's idempotency key: the same across retries and crashes, and unique to its call.

    Without a gateway, each call has a new one.
    """
    return _current("key").key


def corrections_left() -> int:
    """Returns how often the model may still call the running tool wrongly."""
    return _current("corrections_left").corrections_left


def _current(asker: str) -> _Attempt:
    if attempt := _attempt.get(None):
        return attempt
    raise RuntimeError(f"belay.{asker}() works only inside a function decorated with @belay.tool or @belay.step")


class Call:
    """One call of a protected function.

    The loop is written once, as a coroutine. For a blocking function it never has to wait, and so needs no event loop.
    """

    def __init__(self, protected: Protected, args: tuple[Any, ...], kwargs: dict[str, Any], *, blocking: bool) -> None:
        self._protected, self._args, self._kwargs, self._blocking = protected, args, kwargs, blocking
        self._name = protected.name(args)

    def complete_now(self) -> Outcome:
        try:
            self.complete().send(None)
        except StopIteration as stop:
            outcome: Outcome = stop.value
            return outcome
        raise AssertionError("a blocking call has waited")

    async def complete(self) -> Outcome:
        protected, start = self._protected, _start.for_call()
        if protected.effect != "read" and (left := _start.outlived()):
            raise left.too_late(f"{self._name} was not run")
        # A check must see the world as it is. A replay of an earlier "not found" would have the write made again.
        if protected.effect == "read" and (outer := _attempt.get(None)) and outer.checking:
            return await self._invoke(protected.function, {"action": "check", "key": outer.key})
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
        claim = protected.describe(self._name, arguments)
        if policy := protected.policy.fields | ({"approve": True} if await self._needs_approval() else {}):
            claim["policy"] = policy
        exchange = Exchange(protected, start, claim, blocking=self._blocking)
        try:
            return await self._loop(exchange, SessionState(arguments))
        finally:
            exchange.close()

    async def _loop(self, exchange: Exchange, state: SessionState) -> Outcome:
        protected, policy = self._protected, self._protected.policy
        last: Outcome | None = None  # The attempt that this call has made most lately.
        while True:
            try:
                grant = await exchange.claim()
            except Unavailable:
                if last:  # Unavailable would say that the function has not run.
                    return last
                raise
            except Refused as refusal:
                raise refusal from last.error if last else None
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
                if _stops(outcome):
                    return outcome
            elif action == "run" and grant.get("route", 0) in range(len(routes)):
                state.remember()
                exchange.inner.rewind()
                last = await self._invoke(routes[grant.get("route", 0)], grant, exchange.inner)
                if not await exchange.report(grant, last, state) or _stops(last):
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
        corrections = self._protected.policy.fields.get("corrections", _DEFAULT_CORRECTIONS)
        left = grant.get("corrections_left", 0 if grant.get("step") else corrections)
        token = _attempt.set(_Attempt(grant.get("key") or str(uuid.uuid4()), left, grant.get("action") == "check"))
        inner_token = enclosing.set(inner)
        try:
            value = function(*self._args, **self._kwargs)
            if not self._blocking and inspect.iscoroutine(value):
                value = await value
            # Work that has not happened yet must not be reported as done.
            if _is_unfinished(value):
                raise TypeError(
                    f"{self._name} returned {value!r}, not a result; put Belay's decorator on the def itself"
                )
            return Outcome(value)
        except GeneratorExit:  # This coroutine is being closed, and may not wait for a report.
            raise
        except BaseException as error:
            return Outcome(error=error)
        finally:
            with contextlib.suppress(ValueError):  # The garbage collector closes a coroutine in any context.
                _attempt.reset(token)
                enclosing.reset(inner_token)


def _is_unfinished(value: Any) -> bool:
    return inspect.isawaitable(value) or inspect.isgenerator(value) or inspect.isasyncgen(value)


def _stops(outcome: Outcome) -> bool:
    """Says whether the call was interrupted, so that it must not be tried again."""
    return outcome.error is not None and not isinstance(outcome.error, Exception)

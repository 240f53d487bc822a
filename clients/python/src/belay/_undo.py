"""The program's part in undoing a run: it calls the undos and checks that the gateway asks for, and reports."""

from __future__ import annotations

import contextvars
import inspect
from collections.abc import Callable, Iterable
from typing import Any, NoReturn, TypeVar

from . import _arguments, _attempt, _background, _outcome, _start
from ._errors import Paused, Refused, Undone
from ._function import Protected
from ._outcome import Outcome
from ._policy import Function, is_async
from ._start import Start

_T = TypeVar("_T")

_HELD = 3600  # Seconds. The gateway may be sitting out the timeout of a write, or making undos of its own.

# A start that has only to undo does not run its code, so the functions must be found by their names. A name that
# several have maps to None, since each of them may hold another job's credentials.
_by_name: dict[str, Protected | None] = {}


def register(protected: Protected) -> None:
    """Makes a function that has just been decorated known to later undoings."""
    name = protected.name(())
    if start := _start.in_scope():
        start.functions[name] = protected
    elif (earlier := _by_name.setdefault(name, protected)) is not protected:
        _by_name[name] = protected if earlier and _is_reloaded(earlier.function, protected.function) else None


def _is_reloaded(earlier: Function, later: Function) -> bool:
    """Says whether a module or a notebook has defined its function again."""
    places = {(function.__module__, function.__qualname__) for function in (earlier, later)}
    return len(places) == 1 and "<" not in later.__qualname__ and inspect.isfunction(later)


def named(functions: Iterable[Function]) -> dict[str, Protected]:
    """Returns the decorated functions that a scope is given, by their names."""
    found = {}
    for function in functions:
        if not isinstance(protected := getattr(function, "__belay__", None), Protected):
            raise TypeError(f"functions holds {function!r}; give those that @belay.tool or @belay.step has returned")
        found[protected.name((getattr(function, "__self__", None),))] = protected
    return found


async def take_part(start: Start, cause: BaseException | None, *, blocking: bool) -> NoReturn:
    """Takes the undoing as far as it goes, and raises `Undone` or `Paused`."""

    async def perform(work: Callable[[], _T]) -> _T:
        return work() if blocking else await _background.wait(_background.begin(work))

    async def post(verb: str, body: dict[str, Any]) -> dict[str, Any]:
        return await perform(lambda: start.gateway.post(start.run_id, verb, start.name, body, start.patience, _HELD))

    functions = {name: found for name, found in _by_name.copy().items() if found} | start.functions
    offered = {
        name: {"undo": protected.policy.fields.get("undo"), "check": protected.policy.check is not None}
        for name, protected in functions.items()
    }
    while (errand := await post("undo", {"nonce": _start.random_name(), "functions": offered})).get("action") != "done":
        if errand.get("tool") not in functions:
            raise Refused("BELAY_URL does not lead to a Belay gateway: it has asked for an unknown undo")
        outcome = await _run(functions[errand["tool"]], errand, start, blocking=blocking)
        about = {"step": errand["step"], "attempt": errand["attempt"], "check": errand.get("check")}
        await post("report", about | _outcome.report_errand(functions[errand["tool"]], outcome, errand))
        if outcome.interrupted:
            outcome.unwrap()

    result = errand["run"]
    start.status, start.unfinished = result["status"], True
    if start.status == "paused":
        raise Paused(start.run_id, result["pending"]) from cause
    raise Undone(start.run_id, result.get("reason", ""), result["undone"], result.get("standing") or ()) from cause


async def _run(protected: Protected, errand: dict[str, Any], start: Start, *, blocking: bool) -> Outcome:
    policy = protected.policy
    is_undo, checking = bool(errand.get("undoes")), errand["action"] == "check"
    function = (policy.undo_check if checking else policy.undo) if is_undo else policy.check
    try:
        if function is None:
            raise TypeError(f"{errand['tool']} has no such function")
        arguments = _arguments.recorded(protected, (errand.get("memo") or {}).get("arguments", errand["arguments"]))
        args: tuple[Any, ...] = ()
        if is_undo:
            args = (_outcome.replay(protected, {**errand, "action": "replay"}).unwrap(),)
            arguments = _taken_by(function, arguments)
        inspect.signature(function).bind(*args, **arguments)
    except Exception as error:
        return _outcome.not_called(error)

    attempt = _attempt.Attempt.of(start, errand, undoing=True)
    if blocking and is_async(function):
        return _on_own_loop(lambda: _attempt.invoke(function, args, arguments, attempt, blocking=False))
    return await _attempt.invoke(function, args, arguments, attempt, blocking=blocking)


def _taken_by(undo: Function, arguments: dict[str, Any]) -> dict[str, Any]:
    """An undo need name only the arguments that it uses."""
    result, *rest = inspect.signature(undo).parameters.values()
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in rest)
    names = arguments.keys() - {result.name} if takes_any else {parameter.name for parameter in rest}
    return {name: value for name, value in arguments.items() if name in names}


def _on_own_loop(make: Callable[[], Any]) -> Outcome:
    """Runs an async undo for a blocking scope, whose thread may already have an event loop."""
    import asyncio

    context = contextvars.copy_context()
    outcome: Outcome = _background.begin(lambda: context.run(asyncio.run, make())).result()
    return outcome

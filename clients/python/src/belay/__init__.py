"""Runs an agent's own tools under the Belay gateway's journal.

A function decorated with `tool` asks the gateway at BELAY_URL before each call whether to run, and reports how the call
went. The gateway makes every decision. Without BELAY_URL the function is simply called.
"""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import dataclasses
import datetime
import enum
import functools
import http.client
import inspect
import json
import logging
import math
import os
import re
import sys
import threading
import time
import typing
import urllib.parse
import uuid
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import Future
from typing import Any, Literal, TypeVar, cast, overload

__all__ = ["Correct", "Effect", "Fail", "NotRun", "Refused", "Unavailable", "key", "tool"]

Effect = Literal["write", "keyed", "idempotent", "read"]
_F = TypeVar("_F", bound=Callable[..., Any])

_REPLY_TIMEOUT = 120  # Seconds. A claim is held during a backoff, and is safe to repeat.
_key: contextvars.ContextVar[str] = contextvars.ContextVar("belay.key")


class NotRun(Exception):
    """Raised by a tool that provably had no effect, and may be tried again."""


class Fail(Exception):
    """Raised by a tool that had no effect, and should not be tried again. The model is told."""


class Correct(Exception):
    """Raised by a tool that had no effect because its arguments are wrong. The model is asked to fix them."""


class Refused(Exception):
    """The gateway did not allow the call, so the tool was not run."""


class Unavailable(Refused):
    """The gateway could not be reached, so the tool was not run."""


def key() -> str:
    """Returns the running tool's idempotency key: the same across retries and crashes, and unique to its call.

    Without a gateway, each call has a new one.
    """
    try:
        return _key.get()
    except LookupError:
        raise RuntimeError("belay.key() works only inside a function decorated with @belay.tool") from None


@overload
def tool(function: _F, /, *, effect: Effect = ..., name: str = ..., ignore: Collection[str] = ...,
         patience: float = ...) -> _F: ...  # fmt: skip
@overload
def tool(*, effect: Effect = ..., name: str = ..., ignore: Collection[str] = ...,
         patience: float = ...) -> Callable[[_F], _F]: ...  # fmt: skip
def tool(
    function: Any = None,
    /,
    *,
    effect: Effect = "write",
    name: str = "",
    ignore: Collection[str] = (),
    patience: float = 30,
) -> Any:
    """Protects a function, sync or async. Put it below the framework's own decorator.

    Args:
        function: The tool. Its name, signature, annotations and docstring are kept.
        effect: What a repeat would do, and so whether a call of unknown outcome may be repeated.
        name: The name that the model calls, if it is not the function's.
        ignore: Parameters that the model does not supply. The common frameworks' context parameters need no mention.
        patience: For how many seconds to keep trying a gateway that can't be reached.
    """
    if effect not in typing.get_args(Effect):
        raise ValueError(f"effect is {effect!r}; use one of {', '.join(typing.get_args(Effect))}")
    if function is None:
        return functools.partial(tool, effect=effect, name=name, ignore=ignore, patience=patience)
    if not inspect.isroutine(function):
        raise TypeError(f"@belay.tool takes a function, not {function!r}; put it below the framework's decorator")
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError(f"{function.__name__} is a generator; a protected tool must return its result")
    if unknown := set(ignore) - set(inspect.signature(function).parameters):
        raise ValueError(f"ignore names {sorted(unknown)}, which {function.__name__} does not take")
    spec = _Tool(function, name or function.__name__, effect, frozenset(ignore), patience)

    @functools.wraps(function)
    def run(*args: Any, **kwargs: Any) -> Any:
        call = _Call(spec, args, kwargs)
        while call.claim():
            try:
                with _holding(call.key):
                    value = _finished(function(*args, **kwargs))
            except BaseException as error:
                if not call.report_error(error):
                    raise
            else:
                if not call.report_value(value):
                    return value
        return call.replayed

    @functools.wraps(function)
    async def run_async(*args: Any, **kwargs: Any) -> Any:
        call = _Call(spec, args, kwargs)
        while await call.off_loop(call.claim, if_cancelled=call.hand_back):
            try:
                with _holding(call.key):
                    value = await function(*args, **kwargs)
            except BaseException as error:
                if not await call.off_loop(functools.partial(call.report_error, error)):
                    raise
            else:
                if not await call.off_loop(functools.partial(call.report_value, value)):
                    return value
        return call.replayed

    return run_async if inspect.iscoroutinefunction(function) else run


@contextlib.contextmanager
def _holding(call_key: str) -> Iterator[None]:
    token = _key.set(call_key)
    try:
        yield
    finally:
        _key.reset(token)


def _finished(value: Any) -> Any:
    """Keeps work that has not happened yet from being reported as done."""
    if inspect.isawaitable(value) or inspect.isgenerator(value) or inspect.isasyncgen(value):
        raise TypeError(f"the tool returned {value!r}, not a result; put @belay.tool directly on the def or async def")
    return value


@dataclasses.dataclass(frozen=True)
class _Tool:
    function: Callable[..., Any]
    name: str
    effect: Effect
    ignore: frozenset[str]
    patience: float

    @functools.cached_property
    def hints(self) -> dict[str, Any]:
        """The annotations, resolved at the first call because they may name what is defined later."""
        try:
            return typing.get_type_hints(self.function, include_extras=True)
        except (NameError, TypeError):
            return dict(getattr(self.function, "__annotations__", {}))

    def describe(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """Describes a call as the model would have made it."""
        signature = inspect.signature(self.function)
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        arguments: dict[str, Any] = {}
        optional: list[str] = []
        claim = {"tool": self.name, "effect": self.effect, "arguments": arguments, "optional": optional}
        for name, value in bound.arguments.items():
            parameter, hint = signature.parameters[name], self.hints.get(name)
            if name in self.ignore or (parameter.kind is parameter.VAR_POSITIONAL and not value):
                continue
            if _is_context(name, hint, value):
                if call_id := _call_id(hint, value):
                    claim["call_id"] = call_id
            elif parameter.kind is parameter.VAR_KEYWORD:
                arguments.update(_to_json(value))
            else:
                arguments[name] = _to_json(value)
                optional.extend(_defaulted(name, value, parameter.default))
        return claim


class _Call:
    """One call's exchange with the gateway. Without a gateway, it allows one run and reports nothing."""

    def __init__(self, spec: _Tool, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.spec = spec
        self.url = os.environ.get("BELAY_URL", "")
        self.request = spec.describe(args, kwargs) if self.url else {}
        self.grant: dict[str, Any] = {}
        self.key = str(uuid.uuid4())
        self.replayed: Any = None

    def claim(self) -> bool:
        """Says whether to run the tool. If not, `replayed` holds its earlier result."""
        if not self.url:
            return True
        self.grant = self.post("claim", {**self.request, "nonce": uuid.uuid4().hex})
        action = self.grant.get("action")
        if action == "replay":
            self.replayed = _revive(self.grant.get("result"), self.spec.hints.get("return"))
            return False
        if action != "run":
            raise Refused(self.grant.get("message") or f"BELAY_URL does not lead to a Belay gateway: got {action=}")
        self.key = self.grant.get("key") or self.key
        return True

    def report_value(self, value: Any) -> bool:
        """Reports a result, and says whether to claim again."""
        if not self.grant.get("step"):
            return False
        try:
            result = _to_json(value)
        except Exception:  # The effect has happened, so it is recorded in some form.
            result = repr(value)
        return self.report({"result": result})

    def report_error(self, error: BaseException) -> bool:
        """Reports an exception, and says whether to claim again."""
        kinds = {NotRun: "not_run", Fail: "fail", Correct: "correct"}
        kind = next((kind for cls, kind in kinds.items() if isinstance(error, cls)), "unknown")
        # What an inner tool says of itself proves nothing about the tool that called it.
        if vars(error).setdefault("_belay_key", self.key) != self.key:
            kind = "unknown"
        message = f"{type(error).__name__}: {error}" if kind == "unknown" else str(error)
        return self.report({"error": {"message": message, "kind": kind}}) and isinstance(error, Exception)

    def hand_back(self, claim: Future[bool]) -> None:
        """Gives up a claim that was granted after its caller had left."""
        if not claim.exception() and claim.result():
            self.report_error(Fail("the call was cancelled before it started"))

    def report(self, outcome: dict[str, Any]) -> bool:
        if not self.grant.get("step"):
            return False
        try:
            reply = self.post("report", {"step": self.grant["step"], "attempt": self.grant["attempt"], **outcome})
        except Refused as error:
            logging.getLogger("belay").warning("%s ran, but its outcome is not recorded: %s", self.spec.name, error)
            return False
        return reply.get("again") is True

    async def off_loop(
        self, work: Callable[[], bool], if_cancelled: Callable[[Future[bool]], None] | None = None
    ) -> bool:
        """Does blocking work to its end, on a thread of its own: in a pool, waiting claims could starve reports."""
        if not self.url:
            return work()
        done: Future[bool] = Future()
        done.set_running_or_notify_cancel()

        def finish() -> None:
            try:
                done.set_result(work())
            except Exception as error:
                done.set_exception(error)

        threading.Thread(target=finish).start()
        try:
            return await asyncio.wrap_future(done)
        except asyncio.CancelledError:
            if if_cancelled:
                threading.Thread(target=if_cancelled, args=(done,)).start()
            raise

    def post(self, verb: str, body: dict[str, Any]) -> dict[str, Any]:
        """Delivers a request, repeating it while the gateway is out of reach."""
        data, deadline, pause = json.dumps(body).encode(), math.inf, 0.05
        while True:
            try:
                return _exchange(self.url, verb, data)
            except (OSError, http.client.HTTPException) as error:
                deadline = min(deadline, time.monotonic() + self.spec.patience)
                if time.monotonic() + pause > deadline:
                    raise Unavailable(f"the Belay gateway at BELAY_URL can't be reached: {error}") from error
            time.sleep(pause)
            pause = min(2 * pause, 1)


def _exchange(base: str, verb: str, data: bytes) -> dict[str, Any]:
    """Makes one request. Unlike urllib, http.client knows nothing of proxies or redirects."""
    try:
        url = urllib.parse.urlsplit(base)
        if url.scheme not in ("http", "https") or not url.hostname:
            raise ValueError
        connect = http.client.HTTPSConnection if url.scheme == "https" else http.client.HTTPConnection
        connection = connect(url.hostname, url.port or connect.default_port, timeout=_REPLY_TIMEOUT)
    except (ValueError, http.client.InvalidURL):
        raise Refused("BELAY_URL must look like http://HOST:PORT/runs/ID") from None
    headers = {"Content-Type": "application/json"}
    if token := os.environ.get("BELAY_TOKEN", "").strip():
        if not (token.isascii() and token.isprintable()):
            raise Refused("BELAY_TOKEN must be printable ASCII")
        headers["Belay-Token"] = token
    with contextlib.closing(connection):
        connection.request("POST", urllib.parse.quote(f"{url.path.rstrip('/')}/{verb}", safe="/%:@"), data, headers)
        response = connection.getresponse()
        text = response.read()
    if response.status == 429 or response.status >= 500:
        raise ConnectionError(f"HTTP {response.status}")
    with contextlib.suppress(ValueError, TypeError, KeyError):
        reply = dict(json.loads(text))
        if response.status == 200:
            return reply
        raise Refused(reply["error"]["message"])
    raise Refused(f"BELAY_URL does not lead to a Belay gateway: got HTTP {response.status}")


# What frameworks pass to a tool beside the model's arguments: by package and class, or by annotation.
_CONTEXT_CLASSES = {
    "agno": {"Agent", "Team", "RunContext", "FunctionCall", "Image", "Video", "Audio", "File"},
    "agents": {"RunContextWrapper"},
    "pydantic_ai": {"RunContext"},
    "langgraph": {"ToolRuntime"},
}
_CONTEXT_HINTS = re.compile(r"\b(RunnableConfig|Injected(ToolArg|ToolCallId|State|Store))\b")


def _is_context(name: str, hint: Any, value: Any) -> bool:
    if isinstance(value, list | tuple) and value:
        value = value[0]
    return (
        name in ("self", "cls")
        or _CONTEXT_HINTS.search(str(hint)) is not None
        or any(c.__name__ in _CONTEXT_CLASSES.get(c.__module__.partition(".")[0], ()) for c in type(value).__mro__)
    )


def _call_id(hint: Any, context: Any) -> str:
    if "InjectedToolCallId" in str(hint):
        return cast(str, context)
    if not _is_context("", None, context):
        return ""
    return getattr(context, "tool_call_id", None) or getattr(context, "call_id", None) or ""


def _is_pydantic(value: Any) -> bool:
    return hasattr(type(value), "model_fields") and hasattr(value, "model_dump")


def _is_dataclass(value: Any) -> bool:
    return dataclasses.is_dataclass(type(value))


def _to_json(value: Any) -> Any:
    """Reduces a value to JSON's types. Integers keep every digit; a Decimal, a UUID and the like become text."""
    if isinstance(value, enum.Enum):
        return _to_json(value.value)
    if value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    if _is_pydantic(value):
        return _to_json(value.model_dump(mode="json", by_alias=True))
    if _is_dataclass(value):
        return {field.name: _to_json(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {str(_to_json(name)): _to_json(item) for name, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [_to_json(item) for item in value]
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat().replace("+00:00", "Z")
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _defaulted(path: str, value: Any, default: Any = inspect.Parameter.empty) -> Iterator[str]:
    """Yields the paths of what the model may have left out: values that are None or their default."""
    if type(default).__name__ == "FieldInfo":
        default = default.get_default(call_default_factory=True)
    if value is None or value is default or (value == default) is True:
        yield path
    if _is_pydantic(value):
        for name, info in type(value).model_fields.items():
            item = getattr(value, name)
            unset = inspect.Parameter.empty if name in value.model_fields_set else item
            yield from _defaulted(f"{path}.{info.serialization_alias or name}", item, unset)
        yield from (f"{path}.{name}" for name in type(value).model_computed_fields)
    elif _is_dataclass(value):
        for field in dataclasses.fields(value):
            item = getattr(value, field.name)
            given = field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
            yield from _defaulted(f"{path}.{field.name}", item, given if field.init else item)
    elif isinstance(value, Mapping | list | tuple):
        for name, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _defaulted(f"{path}.{name}", item)


def _revive(result: Any, hint: Any) -> Any:
    """Gives a replayed result the type that the tool returns. One that does not fit stays plain JSON."""
    if hint is str and not isinstance(result, str):  # A person settled the call with text that reads as JSON.
        return json.dumps(result)
    with contextlib.suppress(Exception):
        if hint is not None and (pydantic := sys.modules.get("pydantic")):
            return pydantic.TypeAdapter(hint).validate_json(json.dumps(result))
        if isinstance(hint, type) and dataclasses.is_dataclass(hint):
            hints, fields = typing.get_type_hints(hint), dataclasses.fields(hint)
            return hint(**{f.name: _revive(result[f.name], hints[f.name]) for f in fields if f.init})
        if typing.get_origin(hint) is list:
            return [_revive(item, typing.get_args(hint)[0]) for item in result]
        if isinstance(hint, type) and (issubclass(hint, enum.Enum | uuid.UUID) or hint.__name__ == "Decimal"):
            return hint(result)
    return result

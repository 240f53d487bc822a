"""The options of `tool` and `step`: how they are validated, and how the gateway is told of them."""

from __future__ import annotations

import dataclasses
import datetime
import inspect
import math
import typing
from collections.abc import Callable, Collection, Sequence
from typing import Any, Literal, TypedDict

Effect = Literal["write", "keyed", "idempotent", "read"]
Function = Callable[..., Any]

_MAX_COUNT = 1000
_MAX_SECONDS = 10 * 365 * 86400
_MAX_FALLBACKS = 16


class Options(TypedDict, total=False):
    attempts: int
    retries: int
    backoff: float | datetime.timedelta
    max_backoff: float | datetime.timedelta
    max_wait: float | datetime.timedelta
    timeout: float | datetime.timedelta
    fallback: Function | Sequence[Function]
    check: Function
    settle_after: float | datetime.timedelta
    key_ttl: float | datetime.timedelta
    once_by: str | Collection[str]
    on_repeat: Literal["skip", "run", "ask", "never"]
    corrections: int
    approve: bool | Function
    approval_expires: float | datetime.timedelta
    on_exhausted: Literal["tell", "escalate"]
    on_permanent: Literal["tell", "escalate"]
    single_request: bool
    undo: Function | Literal["none"]
    undo_effect: Literal["write", "keyed", "idempotent"]
    undo_check: Function


# Each duration's name in the protocol, and whether it may be zero.
_DURATIONS = {
    "backoff": ("base_ms", False),
    "max_backoff": ("cap_ms", False),
    "max_wait": ("max_wait_ms", True),
    "timeout": ("timeout_ms", False),
    "settle_after": ("settle_after_ms", True),
    "key_ttl": ("key_ttl_ms", False),
    "approval_expires": ("approval_expires_ms", False),
}
# The options that mean nothing for the other effects.
_EFFECTS = {
    "check": ("write", "keyed"),
    "once_by": ("write", "keyed"),
    "on_repeat": ("write", "keyed"),
    "key_ttl": ("keyed",),
    "undo": ("write", "keyed", "idempotent"),
}


@dataclasses.dataclass(frozen=True)
class Policy:
    fields: dict[str, Any]  # What every claim sends as its `policy`.
    fallbacks: list[Function]
    check: Function | None
    approve: bool | Function
    undo: Function | None = None
    undo_check: Function | None = None

    @property
    def takes_part_in_undoing(self) -> bool:
        return "undo" in self.fields or self.check is not None


def parse(function: Function, effect: Effect, ignore: frozenset[str], options: Options) -> Policy:
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    if unknown := sorted(options.keys() - Options.__annotations__.keys()):
        known = ", ".join(["effect", "name", "ignore", "patience", *Options.__annotations__])
        raise TypeError(f"there is no option {unknown[0]!r}; the options are {known}")
    for option, effects in _EFFECTS.items():
        if option in given and effect not in effects:
            raise ValueError(f"{option} needs the effect {' or '.join(effects)}, not {effect}")
    if "settle_after" in given and not {"check", "undo_check"} & given.keys():
        raise ValueError("settle_after is how long a write may take to show up in its check, so it needs check")

    fields: dict[str, Any] = {}
    for option, least in ("attempts", 1), ("corrections", 0):
        if option in given:
            fields[option] = _count(option, given[option], least)
    if "retries" in given:
        if "attempts" in given:
            raise ValueError("retries is attempts less one, so give only one of them")
        fields["attempts"] = _count("retries", given["retries"], 0, _MAX_COUNT - 1) + 1
    for option, (field, may_be_zero) in _DURATIONS.items():
        if option in given:
            fields[field] = milliseconds(option, given[option], may_be_zero)
    if fields.get("base_ms", 0) > fields.get("cap_ms", math.inf):
        raise ValueError("backoff must not be longer than max_backoff")
    if "on_repeat" in given:
        fields["on_repeat"] = check_choice("on_repeat", given["on_repeat"], ("skip", "run", "ask", "never"))
    for option in "on_exhausted", "on_permanent":
        if option in given:
            fields[option] = check_choice(option, given[option], ("tell", "escalate"))
    if "once_by" in given:
        fields["once_by"] = _once_by(function, given["once_by"], ignore)
    if _flag("single_request", given.get("single_request", False)):
        fields["single_request"] = True

    fallback = given.get("fallback", [])
    fallbacks = [_companion("fallback", each, function) for each in _listed(fallback)]
    if len(fallbacks) > _MAX_FALLBACKS:
        raise ValueError(f"fallback takes at most {_MAX_FALLBACKS} functions")
    if fallbacks:
        fields["fallbacks"] = _distinct_names(fallbacks)
    check = _companion("check", given["check"], function) if "check" in given else None
    if check:
        fields["check"] = True
    approve = given.get("approve", False)
    approve = _companion("approve", approve, function) if callable(approve) else _flag("approve", approve)
    if "approval_expires" in given and not approve:
        raise ValueError("approval_expires is how long an approval holds, so it needs approve")
    if undo := _undo_fields(function, ignore, given):
        fields["undo"] = undo
    undo_function = given["undo"] if callable(given.get("undo")) else None
    return Policy(fields, fallbacks, check, approve, undo_function, given.get("undo_check"))


def _undo_fields(function: Function, ignore: frozenset[str], given: dict[str, Any]) -> dict[str, Any]:
    if given.get("undo", "none") == "none":
        if stray := sorted({"undo_effect", "undo_check"} & given.keys()):
            raise ValueError(f"{stray[0]} needs a function as undo")
        return {"none": True} if "undo" in given else {}
    effect = check_choice("undo_effect", given.get("undo_effect", "write"), ("write", "keyed", "idempotent"))
    if "undo_check" in given and effect == "idempotent":
        raise ValueError("undo_check needs the undo_effect write or keyed, not idempotent")
    for option in {"undo", "undo_check"} & given.keys():
        _check_undo(option, given[option], function, ignore)
    return {"effect": effect, "check": "undo_check" in given}


def _check_undo(option: str, undo: Function, function: Function, ignore: frozenset[str]) -> None:
    """Validates a function that gets the protected function's result, and then any of its recorded arguments."""
    wanted = f"a function that takes the result of {function.__name__}, and then any of its parameters by name"
    if not callable(undo):
        raise TypeError(f'{option} is {undo!r}; give {wanted}, or for undo "none"')
    _check_plain(option, undo, function)
    parameters = inspect.signature(function).parameters
    recorded = parameters.keys() - ignore - {"self", "cls"}
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
    own = list(inspect.signature(undo).parameters.values())
    first = own[0] if own else None
    if not first or first.kind in (first.KEYWORD_ONLY, first.VAR_KEYWORD) or first.name in recorded - {"result"}:
        raise TypeError(f"{option} must be {wanted}; give the result a name of its own")
    for p in own[1:]:
        optional = p.default is not p.empty or p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
        if not optional and (p.kind is p.POSITIONAL_ONLY or not (p.name in recorded or takes_any)):
            raise TypeError(f"{option} must be {wanted}, but {p.name!r} is not among those that are recorded")


def check_choice(option: str, value: str, choices: Sequence[str]) -> str:
    if value not in choices:
        raise ValueError(f"{option} is {value!r}; use one of {', '.join(choices)}")
    return value


def check_effect(effect: str) -> None:
    check_choice("effect", effect, typing.get_args(Effect))


def check_patience(patience: float) -> None:
    if not isinstance(patience, int | float) or not patience >= 0:
        raise ValueError(f"patience is {patience!r}; give a number of seconds, 0 or more")


def is_async(function: Function) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Collection) and not isinstance(value, str) else [value]


def _flag(option: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise TypeError(f"{option} is {value!r}; give True or False")
    return value


def _count(option: str, value: object, least: int, most: int = _MAX_COUNT) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or not least <= value <= most:
        raise ValueError(f"{option} is {value!r}; give a whole number from {least} to {most}")
    return value


def milliseconds(option: str, value: object, may_be_zero: bool) -> int:
    seconds = value.total_seconds() if isinstance(value, datetime.timedelta) else value
    if isinstance(seconds, bool) or not isinstance(seconds, int | float):
        raise TypeError(f"{option} is {value!r}; give a number of seconds, or a timedelta")
    if not 0 <= seconds <= _MAX_SECONDS or (seconds == 0 and not may_be_zero):
        raise ValueError(
            f"{option} is {value!r}; it must be {'0 or more' if may_be_zero else 'above 0'}, up to ten years"
        )
    return max(round(seconds * 1000), 1) if seconds else 0


def _once_by(function: Function, value: object, ignore: frozenset[str]) -> list[str]:
    parameters = inspect.signature(function).parameters
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    names = sorted(value) if isinstance(value, set | frozenset) else _listed(value)
    if not names:
        raise ValueError("once_by is empty; name the parameters that identify the write")
    for name in names:
        if not isinstance(name, str) or not (name in parameters or takes_any):
            raise ValueError(f"once_by names {name!r}, which {function.__name__} does not take")
        if name in ignore or name in ("self", "cls"):
            raise ValueError(f"once_by names {name!r}, which is left out of the call's arguments")
    return names


def _companion(option: str, companion: Function, function: Function) -> Function:
    """Validates a function that is called with the protected function's arguments."""
    if not callable(companion):
        raise TypeError(f"{option} is {companion!r}; give a function with the parameters of {function.__name__}")
    _check_plain(option, companion, function)
    if is_async(companion) and not is_async(function):
        raise TypeError(f"{option} is async, so {function.__name__} must be too")
    try:
        signature = inspect.signature(companion)
    except ValueError:  # Some built-in functions do not tell.
        return companion
    parameters = inspect.signature(function).parameters.values()
    positional = [p for p in parameters if p.kind is p.POSITIONAL_ONLY or p.name in ("self", "cls")]
    named = [p for p in parameters if p not in positional and p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
    try:
        signature.bind(*positional, **{p.name: None for p in named})
    except TypeError as error:
        raise TypeError(f"{option} must take the parameters of {function.__name__}: {error}") from None
    return companion


def _check_plain(option: str, companion: Function, function: Function) -> None:
    if getattr(companion, "__belay__", False):
        raise TypeError(f"{option} is part of {function.__name__}'s own call, so give it without Belay's decorator")
    if inspect.isgeneratorfunction(companion) or inspect.isasyncgenfunction(companion):
        raise TypeError(f"{option} is a generator; it must return its result")


def _distinct_names(functions: list[Function]) -> list[str]:
    """Each route has a breaker under its name, so two lambdas must not share one."""
    names = [getattr(function, "__name__", type(function).__name__).strip("<>") for function in functions]
    return [f"{name}-{place}" if names.count(name) > 1 else name for place, name in enumerate(names, 1)]

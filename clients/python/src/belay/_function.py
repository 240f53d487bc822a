"""A protected function, and how a call of it is described to the gateway."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import re
import typing
from collections.abc import Iterator, Mapping
from typing import Any

from ._json import UnstableError, is_dataclass, is_one_of, is_pydantic, to_json
from ._policy import Effect, Function, Policy

# What frameworks pass to a tool beside the model's arguments: by package and class, or by annotation.
_CONTEXT_CLASSES = {
    "agno": {"Agent", "Team", "RunContext", "FunctionCall"},
    "agents": {"RunContextWrapper"},
    "pydantic_ai": {"RunContext"},
    "langgraph": {"ToolRuntime", "Runtime"},
    "semantic_kernel": {"Kernel", "KernelArguments"},
    "autogen_core": {"CancellationToken"},
    "workflows": {"Context"},
}
_CONTEXT_HINTS = re.compile(r"\b(RunnableConfig|Injected(ToolArg|ToolCallId|State|Store))\b")
# agno hands a tool the run's media. To a step they are arguments like any other.
_MEDIA_CLASSES = {"agno": {"Image", "Video", "Audio", "File"}}
# In smolagents, CrewAI and LangChain a tool can be an object with a `name` and one of these methods.
_TOOL_METHODS = ("forward", "_run", "_arun")


@dataclasses.dataclass(eq=False)
class Protected:
    function: Function
    is_step: bool
    given_name: str
    effect: Effect
    ignore: frozenset[str]
    patience: float | None
    policy: Policy
    # Whether a result has been tested for coming back as it is in a replay.
    replay_tested: bool = False

    @functools.cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.function)

    @functools.cached_property
    def hints(self) -> dict[str, Any]:
        """The annotations, resolved at the first call because they may name what is defined later."""
        try:
            return typing.get_type_hints(self.function, include_extras=True)
        except (NameError, TypeError):
            return dict(getattr(self.function, "__annotations__", {}))

    @functools.cached_property
    def recorded_parameters(self) -> list[str]:
        """The parameters that a call's record holds, as far as their annotations tell."""
        contexts = re.compile(rf"\b({'|'.join(set().union(*_CONTEXT_CLASSES.values()))}|ToolContext)\b")
        return [
            name
            for name in self.signature.parameters
            if name not in self.ignore
            and not self._is_context(name, self.hints.get(name), None)
            and not contexts.search(str(self.hints.get(name)))
        ]

    def name(self, args: tuple[Any, ...]) -> str:
        if self.given_name:
            return self.given_name
        if self.function.__name__ in _TOOL_METHODS:
            owner = getattr(self.function, "__self__", args[0] if args else None)
            if isinstance(name := getattr(owner, "name", None), str):
                return name
        return self.function.__name__

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        bound = self.signature.bind(*args, **kwargs)
        bound.apply_defaults()
        return bound.arguments

    def describe(self, tool: str, values: dict[str, Any]) -> dict[str, Any]:
        """Returns a claim's fields. A tool's call is described as the model would have made it."""
        arguments: dict[str, Any] = {}
        optional: list[str] = []
        claim: dict[str, Any] = {"tool": tool, "effect": self.effect, "arguments": arguments, "editable": True}
        for name, value in values.items():
            parameter, hint = self.signature.parameters[name], self.hints.get(name)
            if name in self.ignore or (parameter.kind is parameter.VAR_POSITIONAL and not value):
                continue
            if self._is_context(name, hint, value):
                if not self.is_step and (call_id := _call_id(hint, value)):
                    claim["call_id"] = call_id
            elif parameter.kind is parameter.VAR_KEYWORD:
                arguments.update(self._encode(tool, name, value))
            else:
                arguments[name] = self._encode(tool, name, value)
                if not self.is_step:
                    optional.extend(_defaulted(name, value, parameter.default))
        return claim if self.is_step else {**claim, "optional": optional}

    def _encode(self, tool: str, name: str, value: Any) -> Any:
        try:
            return to_json(value, stable=self.is_step)
        except (UnstableError, RecursionError) as error:
            reason = error if isinstance(error, UnstableError) else "it contains itself"
            raise TypeError(
                f"{tool} was not run, because its argument {name!r} has no JSON that is the same after a restart: "
                f"{reason}. Pass plain data such as its id, or add ignore=[{name!r}] if it does not tell calls apart"
            ) from None

    def _is_context(self, name: str, hint: Any, value: Any) -> bool:
        if isinstance(value, list | tuple) and value:
            value = value[0]
        return (
            name in ("self", "cls")
            or _CONTEXT_HINTS.search(str(hint)) is not None
            or is_one_of(value, _CONTEXT_CLASSES)
            or (not self.is_step and is_one_of(value, _MEDIA_CLASSES))
        )


def _call_id(hint: Any, context: Any) -> str:
    if "InjectedToolCallId" in str(hint):
        return typing.cast(str, context)
    if not is_one_of(context, _CONTEXT_CLASSES):
        return ""
    return getattr(context, "tool_call_id", None) or getattr(context, "call_id", None) or ""


def _defaulted(path: str, value: Any, default: Any = inspect.Parameter.empty) -> Iterator[str]:
    """Yields the paths of what the model may have left out: values that are None or their default."""
    if type(default).__name__ == "FieldInfo":
        default = default.get_default(call_default_factory=True)
    if value is None or value is default or (value == default) is True:
        yield path
    if is_pydantic(value):
        for name, info in type(value).model_fields.items():
            item = getattr(value, name)
            unset = inspect.Parameter.empty if name in value.model_fields_set else item
            yield from _defaulted(f"{path}.{info.serialization_alias or name}", item, unset)
        yield from (f"{path}.{name}" for name in type(value).model_computed_fields)
    elif is_dataclass(value):
        for field in dataclasses.fields(value):
            item = getattr(value, field.name)
            given = field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
            yield from _defaulted(f"{path}.{field.name}", item, given if field.init else item)
    elif isinstance(value, Mapping | list | tuple):
        for name, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _defaulted(f"{path}.{name}", item)

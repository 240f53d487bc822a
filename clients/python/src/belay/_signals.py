"""The exceptions by which a tool steers its framework. They are no failures, and a replay raises them again."""

from __future__ import annotations

import dataclasses
import importlib
from typing import Any

from ._errors import text_of
from ._packing import pack, unpack


@dataclasses.dataclass(frozen=True)
class Signal:
    module: str
    name: str
    kind: str  # The kind of error to report, or "result" if the function has done its work.
    keywords: tuple[str, ...] = ()  # The attributes that its constructor takes, after the first argument.

    @property
    def tag(self) -> str:
        return f"{self.module.partition('.')[0]}.{self.name}"


_AGNO_KEYWORDS = ("user_message", "agent_message", "messages")
_SIGNALS = {
    signal.tag: signal
    for signal in (
        Signal("agno.exceptions", "RetryAgentRun", "correct", _AGNO_KEYWORDS),
        Signal("agno.exceptions", "StopAgentRun", "result", _AGNO_KEYWORDS),
        Signal("pydantic_ai.exceptions", "ModelRetry", "correct"),
        Signal("pydantic_ai.exceptions", "ToolFailed", "fail"),
        Signal("pydantic_ai.exceptions", "ApprovalRequired", "suspended"),
        Signal("pydantic_ai.exceptions", "CallDeferred", "suspended"),
        Signal("langchain_core.tools", "ToolException", "fail"),
        Signal("langgraph.errors", "GraphInterrupt", "suspended"),
        Signal("langgraph.errors", "ParentCommand", "result"),
    )
}


def recognise(error: BaseException) -> Signal | None:
    tags = (f"{str(base.__module__).partition('.')[0]}.{base.__name__}" for base in type(error).__mro__)
    return next((_SIGNALS[tag] for tag in tags if tag in _SIGNALS), None)


def suspends(error: BaseException) -> bool:
    signal = recognise(error)
    return signal is not None and signal.kind == "suspended"


def record(signal: Signal, error: BaseException) -> dict[str, Any]:
    first = error.args[0] if signal.name == "ParentCommand" else text_of(error, with_class=False)
    keywords = {name: getattr(error, name, None) for name in signal.keywords}
    return {"class": signal.tag, "first": pack(first), "keywords": pack(keywords)}


def rebuild(recorded: dict[str, Any]) -> BaseException:
    """Makes a recorded signal again. A subclass comes back as the framework's own class."""
    signal = _SIGNALS[recorded["class"]]
    make = getattr(importlib.import_module(signal.module), signal.name)
    error: BaseException = make(unpack(recorded["first"]), **unpack(recorded["keywords"]))
    return error

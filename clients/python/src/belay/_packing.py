"""Keeps for a replay what plain JSON loses: that a value was a tuple, a Decimal or a framework's own object.

A packed value is JSON in which {"$": TAG, "v": DATA} stands for anything else. A tag is only ever looked up in the
tables below, so the journal can't make the program import or call anything of its own choosing.
"""

from __future__ import annotations

import base64
import dataclasses
import datetime
import decimal
import importlib
import math
import pathlib
import uuid
from collections.abc import Callable
from typing import Any

from ._json import is_pydantic, to_json

# Each type with its tag, what to store of a value, and how to make the value from that.
_BUILT_IN: dict[type, tuple[str, Callable[[Any], Any], Callable[[Any], Any]]] = {
    tuple: ("tuple", list, tuple),
    set: ("set", list, set),
    frozenset: ("frozenset", list, frozenset),
    dict: ("dict", lambda value: [list(pair) for pair in value.items()], dict),
    float: ("float", str, float),
    bytes: ("bytes", lambda value: base64.b64encode(value).decode(), base64.b64decode),
    decimal.Decimal: ("decimal", str, decimal.Decimal),
    uuid.UUID: ("uuid", str, uuid.UUID),
    type(pathlib.Path()): ("path", str, pathlib.Path),
    datetime.datetime: ("datetime", datetime.datetime.isoformat, datetime.datetime.fromisoformat),
    datetime.date: ("date", datetime.date.isoformat, datetime.date.fromisoformat),
    datetime.time: ("time", datetime.time.isoformat, datetime.time.fromisoformat),
    datetime.timedelta: ("timedelta", lambda v: [v.days, v.seconds, v.microseconds], lambda v: datetime.timedelta(*v)),
}
_MAKERS = {tag: make for tag, _, make in _BUILT_IN.values()}

# The objects by which a tool speaks to its framework, each with the module that exports it.
_FRAMEWORK_MODULES = {
    "langgraph.types": ["Command", "Send", "Overwrite"],
    "langchain_core.messages": ["AIMessage", "HumanMessage", "RemoveMessage", "SystemMessage", "ToolMessage"],
    "agno.tools.function": ["ToolResult"],
    "agno.models.message": ["Message"],
    "agno.media": ["Audio", "File", "Image", "Video"],
    "pydantic_ai.messages": ["BinaryContent", "BinaryImage", "DocumentUrl", "ImageUrl", "ToolReturn"],
}
_FRAMEWORK = {
    f"{module.partition('.')[0]}.{name}": module for module, names in _FRAMEWORK_MODULES.items() for name in names
}


class Packer:
    """Packs values, and remembers what it met in them."""

    def __init__(self) -> None:
        self.lossy = False  # An object of an unknown class was reduced to plain JSON.
        self.framework = False

    def pack(self, value: Any) -> Any:
        kind = type(value)
        if value is None or kind in (str, int, bool) or (kind is float and math.isfinite(value)):
            return value
        if kind is list:
            return [self.pack(item) for item in value]
        if kind is dict and "$" not in value and all(type(name) is str for name in value):
            return {name: self.pack(item) for name, item in value.items()}
        if kind in _BUILT_IN:
            tag, stored, _ = _BUILT_IN[kind]
            return {"$": tag, "v": self.pack(stored(value))}
        if (tag := f"{kind.__module__.partition('.')[0]}.{kind.__name__}") in _FRAMEWORK:
            self.framework = True
            return {"$": tag, "v": self.pack(_fields(value))}
        self.lossy = True
        plain = to_json(value)
        return self.pack(plain) if isinstance(plain, dict | list) else plain


def pack(value: Any) -> Any:
    return Packer().pack(value)


def unpack(data: Any) -> Any:
    if isinstance(data, list):
        return [unpack(item) for item in data]
    if not isinstance(data, dict):
        return data
    if "$" not in data:
        return {name: unpack(item) for name, item in data.items()}
    tag, value = data["$"], unpack(data["v"])
    if tag in _MAKERS:
        return _MAKERS[tag](value)
    return getattr(importlib.import_module(_FRAMEWORK[tag]), tag.partition(".")[2])(**value)


def _fields(value: Any) -> dict[str, Any]:
    """Returns the arguments with which a framework's object is made again."""
    if is_pydantic(value):
        return {name: getattr(value, name) for name in sorted(value.model_fields_set)}
    if dataclasses.is_dataclass(value):
        # Pydantic AI stores some arguments in a field whose name has an underscore in front.
        fields = {
            field.name.lstrip("_"): getattr(value, field.name) for field in dataclasses.fields(value) if field.init
        }
    else:
        fields = {name: getattr(value, name) for name in value.__slots__}
    return {name: item for name, item in fields.items() if item is not None or name in ("return_value", "arg", "value")}
